import csv
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.io import loadmat

import mimo

AWKWARD = ["-2", "=1+1", "[2 0; 1 3]", r"\input{x} 5% & $a_b$ #1 ~^ <--|", 'a,"b"', "Z\u00fcrich"]


@pytest.fixture
def awkward(results):
    for seed, label in enumerate(AWKWARD):
        results.code(label, {-2: 500, 10: 50, 20: 0}, seed=seed)


def test_csv_holds_what_load_does_to_the_last_digit(results):
    results.code()
    results.fade("deep", {10: 1e-3}, carriers=10)
    results.detector()
    loaded = mimo.load()
    written = pd.read_csv(mimo.export().file, engine="pyarrow")
    assert list(written) == list(loaded)
    numbers = loaded.select_dtypes("number").astype(float)
    pd.testing.assert_frame_equal(written[list(numbers)].astype(float), numbers, check_exact=True)


def test_csv_has_no_formulas_and_keeps_negative_numbers(awkward):
    mimo.export(file="a.csv", snr=-2)
    with Path("a.csv").open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    assert [row["curve"] for row in rows] == ["'-2", "'=1+1", *AWKWARD[2:]]
    assert {row["snr_db"] for row in rows} == {"-2.0"}


def test_matlab_gets_a_struct_of_double_vectors_for_each_curve(awkward, results):
    results.detector(seed=2**60 + 1)
    mimo.export(file="a.mat")
    detector, *codes = loadmat("a.mat", simplify_cells=True)["curves"]
    assert [code["curve"] for code in codes] == AWKWARD
    assert codes[0]["fer"].tolist() == [0.5, 0.05, 0]
    assert codes[0]["frames"].dtype == np.float64
    assert codes[0]["ser"].size == 0
    assert (detector["seed"], detector["snr_convention"]) == (2**60 + 1, "receive")


def test_latex_gives_rates_with_intervals_bounds_and_gaps(results):
    results.code("a", {10: 50, 20: 0})
    results.code("b", {10: 1}, seed=1)
    mimo.export(file="a.tex", rate="fer")
    lines = Path("a.tex").read_text().splitlines()
    assert r"SNR (dB) & a & b \\" in lines
    assert (
        r"$10$ & $5.00^{+1.54}_{-1.27}\times10^{-2}$ & $1.00^{+4.56}_{-0.97}\times10^{-3}$ \\"
    ) in lines
    assert r"$20$ & $0\;({<}3.7\times10^{-3})$ & -- \\" in lines
    assert any("per receive antenna" in line for line in lines)


def test_latex_without_intervals(results):
    results.detector("a", {10: 50, 20: 0})
    mimo.export(file="a.tex", rate="ser", intervals=False)
    mimo.export(file="b.tex", rate="fer", target=0.05 / 10, snr=10, intervals=False)
    lines = Path("a.tex").read_text().splitlines()
    assert {r"$10$ & $1.25\times10^{-2}$ \\", r"$20$ & $0$ \\"} <= set(lines)
    assert "95" not in Path("a.tex").read_text() + Path("b.tex").read_text()
    assert ["dash" in Path(f"{name}.tex").read_text() for name in "ab"] == [False, True]


@pytest.mark.parametrize(("curves", "snrs", "columns"), [(6, 2, 7), (8, 9, 9), (8, 3, 4)])
def test_one_table_holds_all_curves_of_a_link(results, curves, snrs, columns):
    for seed in range(curves):
        results.code(f"code {seed}", dict.fromkeys(range(snrs), 50), seed=seed)
    text = Path(mimo.export(file="a.tex").file).read_text()
    assert [len(each) for each in re.findall(r"begin{tabular}{(\w+)}", text)] == [columns]
    assert text.count(r"\times") == curves * snrs


def test_latex_escapes_users_text(awkward):
    mimo.export(file="a.tex", target=0.1, rate="fer")
    text = Path("a.tex").read_text(encoding="utf-8")
    assert r"\textbackslash{}input\{x\} 5\% \& \$a\_b\$ \#1" in text
    assert "\n{[}2 0; 1 3{]} & $6.39^{+" in text


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs LaTeX")
def test_latex_compiles_and_fits_a_page(awkward):
    mimo.export(file="rates.tex")
    mimo.export(file="needs.tex", target=0.002)
    mimo.export(file="swept.tex", x="seed", target=0.1, rate="fer")
    Path("paper.tex").write_text(
        r"\documentclass{article}\usepackage{booktabs,graphicx}\textwidth=7.16in"
        r"\begin{document}\input{rates}\input{needs}\input{swept}\end{document}"
    )
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "paper.tex"]
    log = subprocess.run(command, capture_output=True, check=False)
    assert log.returncode == 0, log.stdout
    assert b"Overfull" not in log.stdout


@pytest.mark.parametrize("kind", ["csv", "mat", "tex"])
def test_targets_labels_and_empty_folders_work_in_each_format(results, kind):
    Path("results").mkdir()
    assert Path(mimo.export(file=f"none.{kind}").file).stat().st_size
    results.code()
    mimo.export("tarokh-4", label="Tarokh", target=1e-3, file=f"new/folder/a.{kind.upper()}")
    assert b"Tarokh" in Path(f"new/folder/a.{kind.upper()}").read_bytes()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--file", "a.xlsx"], ".csv, .mat, .tex"),
        (["--file", "results/sttc/000000.parquet/a.csv"], "Choose another --file"),
        (["--label", "x"], "one --label for each"),
        (["--rate", "fer"], "every rate"),
        (["--no-intervals"], "every column"),
    ],
)
def test_bad_exports_are_refused(results, cli, arguments, message):
    results.code()
    refused = cli("export", *arguments)
    assert refused.exit_code == 2
    assert message in refused.stderr
