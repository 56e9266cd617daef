import json
import math
from dataclasses import fields
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import brentq

import mimo
from mimo.link.constellation import CONSTELLATIONS
from mimo.link.theory import zf_ber
from mimo.report.comparison import Comparison

SMALL = {"tx": 2, "rx": 2, "ber": 1e-2, "backend": "inline"}
[MODEL] = Path(__file__).parents[2].glob("formats/version-1/results/models/*.npz")
PLUGIN = """
import numpy as np

def detect(y, h, noise_variance):
    loading = float(open("loading.txt").read()) * noise_variance[:, None, None]
    gram = h.conj().mT @ h + loading * np.eye(h.shape[-1])
    return np.linalg.solve(gram, h.conj().mT @ y[..., None])[..., 0]
"""


def stored():
    return pd.read_parquet("results/detection_groups")


def test_the_snr_needed_is_that_of_the_closed_form():
    found = mimo.compare("ml", "zf", **SMALL, precision_db=0.2)
    exact = brentq(lambda snr: zf_ber(2, 2, CONSTELLATIONS["qpsk"], snr) - 1e-2, 0, 40)
    assert found.winner == "first"
    assert found.second_snr_db == pytest.approx(exact, abs=0.15)
    assert found.gain_db == found.second_snr_db - found.first_snr_db
    assert 0 < found.gain_low < found.gain_db < found.gain_high <= found.gain_low + 0.4


@pytest.mark.parametrize("metric", ["ber", "ser", "fer"])
def test_detect_measures_the_target_at_the_snr_needed(metric):
    link = {"tx": 2, "rx": 4, "modulation": "16qam", "rx_correlation": 0.5, "pilots": 4}
    found = mimo.compare("sic", "zf", **link, **{metric: 0.03}, precision_db=0.3, backend="inline")
    [row] = mimo.detect("zf", **link, snr=found.second_snr_db, frames=found.frames, out=None)
    assert row[metric] == pytest.approx(0.03, rel=0.03)


def test_the_groups_hold_the_errors_that_detect_counts():
    mimo.compare("lmmse", "zf", **SMALL, frames=5000, precision_db=0.01)
    rows = stored().query("label == 'zf'")
    rows = rows[rows.snr_db == rows.snr_db[rows.start.idxmax()]]
    settings = {"tx": 2, "rx": 2, "snr": rows.snr_db.iloc[0], "out": None}
    [whole] = mimo.detect("zf", frames=5000, **settings)
    for unit in ("frame", "symbol", "bit"):
        assert rows[f"{unit}_errors_by_group"].sum().sum() == whole[f"{unit}_errors"]
    assert not Path("results/detection").exists()


def test_swapping_mirrors_and_computes_nothing():
    forth, rows = mimo.compare("lmmse", "ep", **SMALL), len(stored())
    back = mimo.compare("ep", "lmmse", **SMALL)
    assert (forth.winner, back.winner) == ("second", "first")
    assert (back.gain_db, back.gain_low) == (-forth.gain_db, -forth.gain_high)
    assert (back.frames, back.first_snr_db) == (forth.frames, forth.second_snr_db)
    assert len(stored()) == rows


def test_the_answer_does_not_depend_on_what_is_stored():
    fresh = mimo.compare("lmmse", "zf", **SMALL, precision_db=0.5, out=None)
    mimo.compare("lmmse", "ml", **SMALL, frames=3000)
    mimo.compare("zf", "sic", **SMALL | {"ber": 0.02}, frames=70_001, precision_db=0.01)
    assert mimo.compare("lmmse", "zf", **SMALL, precision_db=0.5) == fresh


def test_ray_gives_the_same_answer(ray_cluster):
    Path("mine.py").write_text(PLUGIN.replace('float(open("loading.txt").read())', "1"))
    flags = SMALL | {"ber": 0.05, "out": None}
    inline = mimo.compare("mine.py:detect", "ml", **flags)
    assert mimo.compare("mine.py:detect", "ml", **flags | {"backend": "ray"}) == inline


def test_pairing_resolves_a_gain_that_separate_intervals_cannot():
    found = mimo.compare("ep:iterations=3", "ep", **SMALL, precision_db=0.1, tolerance_db=0)
    row, _ = mimo.detect(["ep", "zf"], tx=2, rx=2, snr=found.second_snr_db, frames=found.frames)
    # The curve falls by less than a factor of ten in 5 dB, so this understates one 95% interval.
    assert found.gain_high - found.gain_low < 5 * math.log10(row["ber_high"] / row["ber_low"])


def test_one_detector_twice_ties_exactly():
    found = mimo.compare("ep", "ep:iterations=10", **SMALL)
    assert (found.winner, found.gain_low, found.gain_high) == ("tie", 0, 0)
    assert stored().curve_id.nunique() == 1


def test_a_gain_that_rounds_to_zero_has_no_sign():
    tie = Comparison("tie", -0.001, -0.02, 0.02, 256, "a", "b", 9.001, 9.0, 0.99, "", ())
    assert "a gains 0.00 dB over b (99% interval: -0.02 to 0.02 dB)" in str(tie)


def test_a_floor_never_reaches_the_target_and_costs_few_frames():
    found = mimo.compare("mf", "lmmse", **SMALL)
    assert (found.winner, found.gain_db, found.first_snr_db) == ("second", -math.inf, math.inf)
    assert "lmmse wins: mf does not reach the target." in str(found)
    assert "The lowest BER seen for mf" in str(found)
    assert stored().query("label == 'mf'").groupby("snr_db").frames.sum().max() == 256
    assert "Neither detector" in str(mimo.compare("zf", "ml", **SMALL, csi_error=0.3))


def test_a_curve_that_rises_again_is_judged_where_it_first_reaches_the_target():
    def plain(y, h, noise_variance):
        return np.linalg.solve(h, y[..., None])[..., 0]

    def fragile(y, h, noise_variance):
        return plain(y, h, noise_variance) * (1j if 1e-4 < noise_variance[0] < 2e-3 else 1)

    found = mimo.compare(fragile, {"mine": plain}, **SMALL, tolerance_db=0.5)
    assert (found.first, found.second, found.winner, found.gain_db) == ("fragile", "mine", "tie", 0)


def test_a_plugin_that_behaves_otherwise_gets_new_counts():
    Path("mine.py").write_text(PLUGIN)
    Path("loading.txt").write_text("0")
    as_zf = mimo.compare("mine.py:detect", "ml", **SMALL)
    assert as_zf.first_snr_db == pytest.approx(mimo.compare("zf", "ml", **SMALL).first_snr_db)
    probed = {float(file.name.split("_")[1]) for file in Path("results/probes").glob("*/*.npy")}
    assert probed >= set(stored().query("label == 'mine.py:detect'").snr_db)
    rows = len(stored())
    assert mimo.compare("mine.py:detect", "ml", **SMALL) == as_zf
    assert len(stored()) == rows
    Path("loading.txt").write_text("1")
    assert mimo.compare("mine.py:detect", "ml", **SMALL).first_snr_db < as_zf.first_snr_db - 1


def test_a_model_brings_its_link_and_a_record_repeats():
    found = mimo.compare("lmmse", MODEL, ber=0.1, frames=2048, gpu=False)
    assert str(mimo.load_model(MODEL).link) in found.measure
    [record] = Path("results/runs").glob("compare-*.json")
    mimo.run(record, out="again")
    [again] = Path("again/runs").glob("compare-*.json")
    assert json.loads(again.read_text())["record"]["result"] == found.to_json()
    assert [run["state"] for run in mimo.status().runs] == ["finished"]


def test_path_loss_moves_the_snr_and_not_the_gain():
    rng = np.random.default_rng(0)
    channels = rng.normal(size=(500, 4, 2, 2)) @ [1, 1j]
    flags = {"normalize": "none", "axes": "batch,rx,tx", "ber": 1e-2, "precision_db": 0.2}
    near, far = (mimo.compare("ml", "zf", channels=channels * k, **flags) for k in (1, 1e-6))
    assert far.first_snr_db - near.first_snr_db == pytest.approx(120, abs=0.4)
    assert far.gain_db == pytest.approx(near.gain_db, abs=0.3)


def test_the_report_lists_verdicts_with_and_without_a_gain():
    found = [mimo.compare(first, "zf", **SMALL) for first in ("ml", "mf")]
    mimo.write_report()
    page = Path("results/report.html").read_text()
    assert f"{found[0].gain_db:+.2f}" in page
    assert "The lowest BER seen for mf" in page


def test_the_json_has_the_keys_of_a_comparison_of_codes(cli):
    ours = json.loads(cli("compare", "zf", "ml", "--fer", "0.1", "--tx", "2", "--json").stdout)
    assert list(ours) == [field.name for field in fields(Comparison)]
    assert (ours["winner"], ours["confidence"]) == ("second", 0.99)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("zf ml --ber 0.01 --ser 0.01", "different targets"),
        ("zf ml --ber 0.6", "--ber cannot be"),
        ("zf ml --tx 8", "needs rx >= tx"),
        ("tarokh-4 hong-4", "mimo sttc compare"),
    ],
)
def test_bad_input_gets_one_error(cli, words, message):
    result = cli("compare", *words.split())
    assert (result.exit_code, message in result.stderr) == (2, True)


def test_lists_of_detectors_are_refused():
    with pytest.raises(mimo.SpecError, match="one detector with one other"):
        mimo.compare(["zf", "ml"], "ep")
