from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from mimo.errors import SpecError
from mimo.studies.detection.channel_files import read_channels

H = np.array([[0.5, -1.25], [2e-3, 0.75], [-0.125, 1.5]])
Z = np.random.default_rng(0).normal(size=(3, 4, 4, 2)) @ [1, 1j]
ENTRIES = pd.DataFrame(
    [(t + 1, b, r + 1, z.real, z.imag) for (b, r, t), z in np.ndenumerate(Z)],
    columns=["tx", "snapshot", "rx", "real", "imag"],
).sample(frac=1, random_state=0)


def read(axes="rx,tx"):
    found = read_channels("h.csv", axes, normalize="none")
    return found.matrices * found.gain**0.5


@pytest.mark.parametrize(
    "text",
    [
        "0.5,-1.25\n2e-3,0.75\n-0.125,1.5\n",
        "\ufeff0.5, -1.25,\r\n2E-03, .75,\r\n\r\n\u22120.125, +1.5,\r\n,,\r\n",
        "sep=;\n0,5;-1,25\n0,002;0,75\n-0,125;1,5",
        '"0,5","-1,25"\n"0,002","0,75"\n"-0,125","1,5"',
        "0.5\t-1.25\n2e-3\t0.75\n-0.125\t1.5",
        "# rx by tx\n   0.5  -1.25\n  2e-3   0.75\n-0.125    1.5",
        "# Roof measurement\n0.5 -1.25\n2e-3 0.75\n-0.125 1.5",
        "# 0.25,1\n0.5,-1.25\n2e-3,0.75\n-0.125,1.5",
        "0,5 -1,25\n0,002 0,75\n-0,125 1,5",
        "Roof, 3 May\n\ntx1,tx2\n0.5,-1.25\n2e-3,0.75\n-0.125,1.5\nEnd of data",
        ",tx1,tx2\nrx1,0.5,-1.25\nrx2,2e-3,0.75\nrx3,-0.125,1.5",
        "rx,tx1,tx2\n1,0.5,-1.25\n2,2e-3,0.75\n3,-0.125,1.5",
        "tx10,tx9,Remarks\n-1.25,0.5,loose cable\n0.75,2e-3\n1.5,-0.125,",
        ",0,1\n0,0.5,-1.25\n1,2e-3,0.75\n2,-0.125,1.5",
    ],
)
def test_one_matrix_as_people_save_it(text):
    Path("h.csv").write_bytes(text.encode())
    np.testing.assert_allclose(read(), [H], rtol=1e-6)


@pytest.mark.parametrize(
    "save",
    [
        lambda z: np.savetxt("h.csv", z, delimiter=","),
        lambda z: np.savetxt("h.csv", z),
        lambda z: pd.DataFrame(z).to_csv("h.csv"),
        lambda z: pd.DataFrame(z).to_csv("h.csv", index=False),
        lambda z: pd.DataFrame(z).to_csv("h.csv", header=False),
        lambda z: Path("h.csv").write_text(
            "\n".join(",".join(f"{x.real} + {x.imag}i" for x in row) for row in z)
        ),
        lambda z: pd.DataFrame(
            z.view(float), columns=[f"h{i}_{part}" for i in range(4) for part in ("re", "im")]
        ).to_csv("h.csv"),
    ],
)
def test_complex_matrices(save):
    save(Z[0])
    np.testing.assert_allclose(read(), Z[:1], rtol=1e-6)


@pytest.mark.parametrize("separator", [",", " "])
@pytest.mark.parametrize("comments", ["# ", ""])
@pytest.mark.parametrize(
    "headings",
    ["re1 im1 re2 im2", "I1 Q1 I2 Q2", "H1_r H1_i H2_r H2_i", "H1real H1imag H2real H2imag"],
)
def test_headings_of_parts_as_savetxt_writes_them(headings, comments, separator):
    z, header = Z[0, :, :2].copy(), headings.replace(" ", separator)
    np.savetxt("h.csv", z.view(float), delimiter=separator, header=header, comments=comments)
    np.testing.assert_allclose(read(), [z], rtol=1e-6)


def test_a_line_for_each_entry_as_savetxt_writes_it():
    np.savetxt("h.csv", ENTRIES, header="tx_idx snapshot rx_idx re im")
    np.testing.assert_allclose(read(None), Z, rtol=1e-6)


def test_blank_lines_separate_equal_matrices():
    Path("h.csv").write_text(
        "\n".join(pd.DataFrame(z).to_csv(header=False, index=False) for z in Z)
    )
    np.testing.assert_allclose(read("batch,rx,tx"), Z, rtol=1e-6)
    with pytest.raises(SpecError, match="3 names"):
        read()


@pytest.mark.parametrize("index", [False, True])
def test_a_line_for_each_entry_in_any_order(index):
    ENTRIES.to_csv("h.csv", index=index)
    np.testing.assert_allclose(read(None), Z, rtol=1e-6)
    with pytest.raises(SpecError, match="header names the axes tx,snapshot,rx"):
        read("batch,rx,tx")
    ENTRIES[1:].to_csv("h.csv", index=index)
    with pytest.raises(SpecError, match="47 lines do not give each"):
        read(None)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "No line holds numbers"),
        ("0.5,1.5\n0.25\n", "Line 2, column 2 is empty"),
        ("N/A,N/A\n0.5,1.5\n", "Line 1, column 1 holds 'N/A'"),
        ("0.5,1.5\n0.25,x\n", "Line 2, column 2 holds 'x'"),
        ("(0.5),(1.5)\n0.25,1\n", r"holds '\(0.5\)'"),
        ("0.5,1.5\nnan,1\n", "NaN"),
        ("0,1\n0.5,1.5\n0.25,2.5\n", "Line 1 reads 0, 1"),
        ("1,0.5,1.5\n2,0.25,2.5\n", "first column reads 1, 2"),
        ("0,52\n-1,25\n3,5\n", "decimal comma"),
        ("1,250;2,500\n3,125;4,000\n", "mark decimals or separate thousands"),
        ("1.250;987\n3.125;4.000\n", "mark decimals or separate thousands"),
        ("1 250,5;987,5\n3,5;4,5\n", "column 1 holds '1 250,5'"),
        ("tx1,tx2,tx3\n0.5,1.5,\n0.25,1,\n", "Line 2, column 3 is empty"),
        ("a,0.5,1.5\nb,0.25,1\nTotal,0.75,2.5\n", "Line 3 is a summary"),
        ("time,h1,h2\n0.1,0.5,1.5\n0.2,0.25,1\n", "several kinds"),
        ("# time,h1,h2\n0.1,0.5,1.5\n0.2,0.25,1\n", "several kinds"),
        ("# magnitude phase\n0.5 1.5\n0.25 1\n", "several kinds"),
        ("# Columns: real, imaginary\n0.5 1.5\n0.25 1\n", "no header says which columns"),
        ("rx,tx,magnitude,phase\n1,1,0.5,90\n", "needs the columns re and im"),
    ],
)
def test_what_could_be_misread_is_refused(text, message):
    Path("h.csv").write_text(text)
    with pytest.raises(SpecError, match=f"{message}"):
        read()
