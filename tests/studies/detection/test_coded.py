"""`detect` and `compare` with an outer code, and how its curves are stored and shown."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import mimo
from mimo.link.sampler import block_size

CODE = "ldpc:k=64,n=128"
RUN = {"tx": 2, "rx": 2, "backend": "inline", "gpu": False}


def counts(rows):
    return [(row["frame_errors"], row["bit_errors"]) for row in rows]


def test_a_coded_curve_from_the_shell(cli):
    line = f"detect lmmse pic --code {CODE} --passes 2 --snr 4 --frames 300 --backend inline"
    text = cli(*line.split()).stdout
    assert "i.i.d. Rayleigh, fast fading, LDPC k=64, n=128" in text
    assert "lmmse takes no priors, so it makes one pass" in text
    assert "ser" not in text.split()
    plain, iterated = json.loads(cli(*line.split(), "--json").stdout)
    assert plain["fer"] > iterated["fer"] > 0
    assert plain["ber"] == plain["bit_errors"] / (300 * 64)
    assert not {"ser", "symbol_errors"} & plain.keys()

    rows = pd.read_parquet("results/detection")
    assert rows.symbol_errors.isna().all()
    assert rows.groupby("label").bits.sum().tolist() == [300 * 64] * 2
    np.testing.assert_allclose(rows.ebn0_db, 4 - 10 * np.log10(8 / 2))


def test_a_curve_resumes_and_only_a_detector_with_priors_has_passes():
    run = RUN | {"code": CODE, "snr": 5}
    mimo.detect(["lmmse", "pic"], frames=100, **run)
    mimo.detect(["lmmse", "pic"], frames=100, passes=3, **run)
    resumed = mimo.detect(["lmmse", "pic"], frames=700, passes=3, **run)
    afresh = mimo.detect(["lmmse", "pic"], frames=700, passes=3, out=None, **run)
    assert counts(resumed) == counts(afresh)
    table = mimo.load()
    assert sorted(table.curve) == ["lmmse", "pic (1 pass)", "pic (3 passes)"]
    assert sorted(table.frames) == [100, 700, 700]
    assert not {"ser", "symbol_errors"} & set(table)


@pytest.mark.usefixtures("ray_cluster")
def test_ray_gives_the_same_counts():
    run = {"code": CODE, "passes": 2, "snr": 4, "frames": 600, "channel": "tdl-a", "out": None}
    on_ray = mimo.detect("pic", backend="ray", gpu=False, **run)
    assert counts(on_ray) == counts(mimo.detect("pic", backend="inline", gpu=False, **run))


@pytest.mark.parametrize(
    ("flags", "fading"),
    [
        ({}, "fast"),
        ({"fading": "quasi-static"}, "quasi-static"),
        ({"doppler": 0.01}, "quasi-static"),
        ({"channel": "tdl-b"}, "quasi-static"),
        ({"channel": "tdl-b", "fading": "fast"}, "fast"),
    ],
)
def test_fading_is_fast_unless_the_link_says_how_h_changes(flags, fading):
    mimo.detect("lmmse", code=CODE, snr=4, frames=1, **RUN, **flags)
    assert mimo.load().fading.tolist() == [fading]


@pytest.mark.parametrize(
    "flags",
    [{}, {"modulation": "256qam"}, {"channel": "awgn"}, {"rx": 8}, {"fading": "quasi-static"}],
    ids=str,
)
def test_the_default_snrs_hold_the_waterfall(flags):
    first, *_, last = mimo.detect("lmmse", code=CODE, frames=256, out=None, **RUN | flags)
    assert first["fer"] > 0.5 > 0.1 > last["fer"]


def test_a_sequential_rule_stops_at_a_million_codewords(monkeypatch):
    monkeypatch.setattr("mimo.studies.detection.preparation.CODEWORD_CAP", 2000)
    rows = mimo.detect("lmmse", code=CODE, snr="0,30", errors=50, out=None, **RUN)
    assert [(row["stopped"], row["frames"]) for row in rows] == [("errors", 1024), ("frames", 2000)]


@pytest.mark.parametrize("flags", [{}, {"fading": "quasi-static", "pilots": 2}], ids=str)
def test_a_plugin_meets_the_frames_of_a_baseline_in_pieces_of_the_usual_size(flags):
    link, sizes = mimo.Link(2, 2), []
    lmmse = mimo.detector("lmmse", link, output="llrs")

    def mine(y, h, noise_variance):
        sizes.append(len(y))
        return lmmse(y, h, noise_variance)

    run = RUN | flags | {"code": "ldpc:k=256,n=512", "snr": 4, "frames": 64, "out": None}
    ours, theirs = mimo.detect(["lmmse", mine], **run)
    assert theirs["bit_errors"] == pytest.approx(ours["bit_errors"], rel=0.02)
    assert ours["frame_errors"] == theirs["frame_errors"] > 0
    assert max(sizes) == block_size(link)


def test_compare_finds_the_gain_of_passes_in_block_error_rate():
    verdict = mimo.compare("pic", "lmmse", code=CODE, passes=3, **RUN)
    assert verdict.winner == "first"
    assert "FER 1e-02" in verdict.measure
    curve = mimo.detect("lmmse", code=CODE, snr=verdict.second_snr_db, frames=20_000, seed=1, **RUN)
    assert curve[0]["fer"] == pytest.approx(1e-2, rel=0.35)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (f"detect lmmse zf --code {CODE} --passes 2", "lmmse and zf cannot take them"),
        (f"compare lmmse zf --code {CODE} --passes 2", "cannot take them"),
        (f"compare lmmse zf --code {CODE} --ser 1e-2", "has no --ser"),
        (f"detect sic --code {CODE}", "only hard decisions"),
        ("detect lmmse --fading fast", "without --code a frame is one channel use"),
        ("detect lmmse --doppler 0.1", "without --code a frame is one channel use"),
        (f"detect lmmse --code {CODE} --fading fast --doppler 0.1", "Drop one"),
        ("detect lmmse --code ldpc:k=64,n=130", "Use n=128 or n=136"),
    ],
)
def test_refusals(cli, words, message):
    result = cli(*words.split(), "--backend", "inline")
    assert result.exit_code == 2
    assert message in result.stderr
    assert not Path("results/detection").exists()


STUDY = """
command = "detect"
detectors = ["lmmse", "pic"]
tx = 2
rx = 2
snr = "2:2:8"
frames = 256

[[step]]
code = ["none", "ldpc:k=64,n=128", "ldpc:k=96,n=128", "ldpc:k=128,n=256", "ldpc:k=192,n=256"]

[[step]]
code = "ldpc:k=64,n=128"
passes = [2, 3]
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    (path := tmp_path_factory.mktemp("coded") / "study.toml").write_text(STUDY)
    mimo.run(path, out=str(path.with_name("results")), backend="inline")
    return str(path.with_name("results"))


def lines(rows, x):
    found = {}
    for row in rows:
        found.setdefault(row["curve"], []).append(row[x])
    return found


def test_settings_of_the_code_go_on_the_x_axis(folder):
    def along(x, name, *where):
        return lines(mimo.show(name, x=x, snr=4, where=where, out=folder), x)

    assert along("passes", "*", "code=ldpc:k=64,n=128") == {"pic": [1, 2, 3], "lmmse": [None]}
    assert along("code_rate", "lmmse") == {
        "lmmse (LDPC n=128)": [0.5, 0.75],
        "lmmse (LDPC n=256)": [0.5, 0.75],
        "lmmse (uncoded)": [None],
    }
    assert along("ldpc_n", "lmmse", "fading=fast") == {
        "lmmse (LDPC k/n=0.5)": [128, 256],
        "lmmse (LDPC k/n=0.75)": [128, 256],
    }


def test_legends_tell_coded_from_uncoded_and_theory_stays_with_the_uncoded(folder):
    where = ["code=none", f"code={CODE}"]
    plot = mimo.plot(where=where, theory="mrc", axis="ebn0", out=folder, file="both.svg")
    assert set(plot.curves) >= {"lmmse (uncoded)", "pic (LDPC k=64, n=128, 3 passes)"}
    legend = [text.get_text() for text in plot.figure.findobj() if hasattr(text, "get_text")]
    assert {text for text in legend if "bound" in text} == {
        "matched-filter bound, 2x2 QPSK, uncoded"
    }
    for theory in "mrc", "zf", "alamouti":
        with pytest.raises(mimo.SpecError, match="It is for uncoded"):
            mimo.plot(where=where[1], theory=theory, out=folder, file="coded.svg")
    with pytest.raises(mimo.SpecError, match="without an outer code"):
        mimo.plot(where=where, rate="ser", out=folder, file="ser.svg")


def test_a_sweep_of_the_rate_has_fractions_on_its_axis():
    for k in 40, 80:
        mimo.detect("lmmse", code=f"ldpc:k={k},n=120", snr="-2:2:10", frames=64, backend="inline")
    (axes,) = mimo.plot(x="code_rate", rate="fer", target=0.5, file="rates.svg").figure.axes
    assert [label.get_text() for label in axes.get_xticklabels()] == ["1/3", "2/3"]
    assert "BLER" in axes.get_ylabel()


def test_the_needed_snr_allows_for_a_waterfall_between_two_points():
    run = {"tx": 1, "rx": 1, "channel": "awgn", "code": "ldpc:k=512,n=1024", "frames": 4096}
    coarse, fine = (
        mimo.required_snr(rows.to_pandas(), 0.2, "fer").iloc[0]
        for snr in ("-1.25:1.5:3.25", "1:0.1:1.3")
        for rows in [mimo.detect("lmmse", snr=snr, out=None, backend="inline", **run)]
    )
    assert coarse.snr_db + 0.15 < fine.snr_db_low < fine.snr_db_high < coarse.snr_db_high
    assert (coarse.note, fine.note) == ("it bends between 0.25 and 1.75 dB: add SNRs there", "")


def test_a_note_says_when_a_model_decodes_below_its_training_range():
    model = mimo.train("oampnet2:layers=2", tx=2, rx=2, snr="15:20", steps=1, batch=4).model
    low, high = (
        str(mimo.detect({"net": model}, code=CODE, snr=snr, frames=32, backend="inline", out=None))
        for snr in ("-5,10,12", "-5,15")
    )
    assert "net was trained at 15 to 20 dB, but already decodes at 10 dB" in low
    assert "trained at" not in high


def test_outage_bounds_a_coded_link_at_its_own_rate():
    rows = mimo.detect("lmmse", code=CODE, fading="quasi-static", snr="5,10", **RUN)
    plot = mimo.plot(rate="fer", theory="outage", file="outage.svg")
    (axes,) = plot.figure.axes
    assert axes.get_ylabel() == "Block error rate"
    assert "outage, 2x2, 2 bit/s/Hz" in [
        t.get_text() for t in plot.figure.findobj(type(axes.title))
    ]
    assert 0 < axes.lines[-1].get_ydata()[0] < rows[0]["fer"]


def test_exports_and_the_report(folder):
    mimo.export(out=folder, file="all.csv")
    table = pd.read_csv("all.csv")
    assert (table.ser.notna() == (table.code == "none")).all()
    mimo.export(where="passes=3", rate="fer", out=folder, file="one.tex")
    assert "pic (3 passes)" in Path("one.tex").read_text()

    mimo.detect("pic", code=CODE, passes=2, snr="2,4", frames=64, **RUN)
    page = Path(mimo.write_report().file).read_text()
    assert "2x2 QPSK, fast Rayleigh fading, LDPC k=64, n=128" in page
    assert "A frame is one codeword." in page
    assert "pic (2 passes)" in page
    assert ">SER<" not in page
