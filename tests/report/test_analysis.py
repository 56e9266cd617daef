import json
import math
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binomtest

import mimo
from mimo.batch.storage.shards import new_shard_name, write_shard
from mimo.errors import SpecError
from mimo.tables.counts import count_table


def test_ranges_add_up_and_the_interval_is_clopper_pearson(results):
    results.code(errors={10: 50, 0: 400})
    results.code(errors={10: 130}, frames=3000, start=1000)
    table = mimo.load()
    assert table[["snr_db", "frames", "frame_errors"]].to_numpy().tolist() == [
        [0, 1000, 400],
        [10, 4000, 180],
    ]
    point = table.iloc[1]
    assert point.ber == 360 / (260 * 4000)
    assert (point.fer_low, point.fer_high) == pytest.approx(binomtest(180, 4000).proportion_ci())


def test_what_a_study_returns_is_what_load_reads_back():
    for estimator in ("count", "fade"):
        ran = mimo.sttc_simulate("baro-4", snr="8,14", frames=256, estimator=estimator).to_pandas()
        loaded = mimo.load(estimator=estimator)
        rates = ["snr_db", "frames", "fer", "fer_low", "fer_high", "ber", "ber_low", "ber_high"]
        np.testing.assert_allclose(loaded[rates].astype(float), ran[rates].astype(float))


def test_counts_and_fade_estimates_of_one_code_stay_apart(results):
    results.code(errors={10: 50})
    results.fade("tarokh-4", {10: 0.04})
    counted, faded = mimo.load().itertuples()
    assert (counted.curve, counted.frames, counted.fer) == (
        "tarokh-4 (estimator=count)",
        1000,
        0.05,
    )
    assert (faded.curve, faded.fer) == ("tarokh-4 (estimator=fade)", pytest.approx(0.04))
    assert faded.frame_errors is pd.NA


def test_whole_numbers_survive_a_column_that_some_curves_lack(results):
    results.code(length=2**60 + 1)
    results.detector()
    assert mimo.load()["length"].max() == 2**60 + 1


def test_namesakes_are_told_apart_by_what_differs_and_by_nothing_else(results):
    results.detector("kbest", settings={"k": 4, "order": "snr"})
    results.detector("kbest", settings={"k": 16, "order": "snr"})
    results.detector("zf", rx=8)
    results.detector("zf", seed=7)
    results.detector("ml", rx=6)
    results.code("mine", generator="[2 0 1 3; 2 2 0 1]")
    results.code("mine")
    assert list(mimo.load()["curve"].unique()) == [
        *("kbest (k=4)", "kbest (k=16)", "ml", "zf (rx=4, seed=7)", "zf (rx=8, seed=0)"),
        *("mine (generator=[0 0 2 1; 2 1 0 0])", "mine (generator=[2 0 1 3; 2 2 0 1])"),
    ]


def test_an_edited_detector_shows_its_newest_version_unless_asked(results, cli):
    first = results.detector("my.py:detect", {0: 100}, version="bbb")
    results.detector("my.py:detect", {0: 10}, version="aaa")
    results.detector("my.py:detect", {0: 50}, version="bbb", rx=8)
    assert list(mimo.load()["frame_errors"]) == [10, 50]
    assert list(mimo.load(all_versions=True)["newest"]) == [False, True, True]
    assert mimo.load(all_versions=True)["curve"].is_unique
    assert list(mimo.load(curves=first[:8])["frame_errors"]) == [100]
    assert list(mimo.load(version="bbb", rx=4)["frame_errors"]) == [100]
    assert "--all-versions" in cli("show").stderr


def test_a_model_trained_again_under_its_name_is_a_new_version(results):
    results.detnet("net", {8: 100}, 1000, model_id="b" * 16)
    results.detnet("net", {8: 10}, 1000, model_id="a" * 16)
    assert list(mimo.load()["frame_errors"]) == [10]


@pytest.mark.parametrize(
    ("names", "where", "expected"),
    [
        (["zf", "tarokh-4"], {"rx": [1, 4]}, ["zf", "tarokh-4"]),
        ("TAROKH*", {"rx": 2}, ["tarokh-4"]),
        ("2013/2201", {}, ["[2 0 1 3; 2 2 0 1]"]),
        ("baro-4", {}, ["[2 0 1 3; 2 2 0 1]"]),
        ("kbest", {}, ["kbest:k=4"]),
        ((), {"k": 4}, ["kbest:k=4"]),
        ((), {"modulation": "QPSK", "tx": 4}, ["kbest:k=4", "zf"]),
    ],
)
def test_curves_are_chosen_by_name_and_trait(results, names, where, expected):
    results.code()
    results.code(rx=2)
    results.code("[2 0 1 3; 2 2 0 1]", generator="[2 0 1 3; 2 2 0 1]")
    results.detector()
    results.detector("kbest:k=4", detector="kbest", settings={"k": 4})
    assert list(mimo.load("results", names, **where)["curve"].unique()) == expected


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["nope"], "'tarokh-4'"),
        (["--where", "rx"], "rx=2"),
        (["--where", "rx=3"], "rx=3"),
        (["--where", "antennas=3"], "They have"),
        (["--snr", "7"], "'0', '10', '20'"),
        (["--out", "elsewhere"], "no results folder"),
        (["--out", "results/sttc/000000.parquet"], "Name a results folder"),
        (["--target", "2"], "--target"),
        (["--target", "0.1", "--rate", "ser"], "only detectors"),
        (["--target", "0.1", "--brief"], "Drop one"),
        (["--rate", "fer"], "--target"),
    ],
)
def test_a_wrong_choice_is_refused_with_a_way_out(results, cli, arguments, message):
    results.code()
    refused = cli("show", *arguments)
    assert (refused.exit_code, refused.stdout) == (2, "")
    assert message in refused.stderr


def test_show_prints_each_link_with_its_convention_and_caveats(results, cli):
    results.code("baro-8", generator="[2 0 2 1 0 2; 2 1 0 0 0 2]")
    results.detnet("net", {8: 100}, 1000)
    results.detector("ml", bounded_frames=2)
    text = cli("show").stdout
    for expected in (
        "per receive antenna",
        "DetNet papers",
        "not checked",
        "own variant",
        "6 frames",
    ):
        assert expected in text
    assert len(json.loads(cli("show", "--json").stdout)) == 7
    assert [row["points"] for row in json.loads(cli("show", "--brief", "--json").stdout)] == [
        3,
        1,
        3,
    ]


def test_a_damaged_shard_is_reported_and_the_rest_is_read(results, cli):
    results.code(errors={10: 50})
    results.code(errors={10: 7}, start=1000)
    Path("results/sttc/000000.parquet").write_bytes(b"PAR1")
    shown = cli("show", "--json")
    assert [row["frame_errors"] for row in json.loads(shown.stdout)] == [7]
    assert "000000.parquet is damaged" in shown.stderr


def test_a_curve_with_frames_stored_twice_is_refused(results, caplog):
    results.code()
    results.code(start=999)
    assert mimo.load().empty
    assert "holds some frames of tarokh-4 twice" in caplog.text


def test_a_users_own_counts_are_curves_and_their_other_files_are_not(results, monkeypatch):
    results.code(errors={3: 10})
    own = count_table("mine", {"relay": "string"})
    stored = pd.read_parquet("results/sttc").to_dict("records")[0] | {"relay": "af", "label": "own"}
    rows = own.conform([{name: stored[name] for name in own.schema.names}])
    write_shard(results.folder, own, new_shard_name(), rows)
    Path("results/notes").mkdir()
    pd.DataFrame({"x": [1]}).to_parquet("results/notes/x.parquet")
    Path("results").rename("moved")
    monkeypatch.setenv("MIMO_OUT", "moved")
    assert list(mimo.load()["curve"]) == ["own", "tarokh-4"]
    assert mimo.plot("own", file="own.svg").curves == ["own"]


def test_an_empty_folder_gives_an_empty_table(cli):
    Path("results").mkdir()
    assert mimo.required_snr(mimo.load(), 0.1).empty
    assert "No curves" in cli("show").stdout


def test_required_snr_is_exact_on_a_straight_line(results):
    results.code(errors={0: 10**6, 10: 10**4, 20: 100}, frames=10**6)
    [found] = mimo.required_snr(mimo.load().iloc[::-1], 10**-2.5, "fer").itertuples()
    assert (found.snr_db, found.note) == (pytest.approx(12.5), "")
    assert 12.3 < found.snr_db_low < 12.5 < found.snr_db_high < 12.7


def test_the_interval_of_the_required_snr_covers_the_truth(results):
    rng = np.random.default_rng(0)
    for seed in range(100):
        errors = {snr: rng.binomial(40_000, 10 ** (-snr / 10)) for snr in (14, 17, 20, 23, 26)}
        results.code(errors=errors, frames=40_000, seed=seed)
    found = mimo.required_snr(mimo.load(), 10**-1.9, "fer")
    assert found.snr_db_low.le(19).mul(found.snr_db_high.ge(19)).mean() >= 0.95
    assert found.snr_db_low.le(20).mul(found.snr_db_high.ge(20)).mean() < 0.5


@pytest.mark.parametrize(
    ("errors", "note", "low", "high"),
    [
        ({0: 900, 5: 500}, "not met by 5 dB", False, False),
        ({0: 2, 5: 1}, "already met at 0 dB", False, False),
        ({0: 500, 5: 0}, "no errors at 5 dB", True, True),
        ({0: 500, 5: 1, 10: 300}, "not met by 10 dB", False, False),
    ],
)
def test_required_snr_never_extrapolates(results, errors, note, low, high):
    results.code(errors=errors)
    [found] = mimo.required_snr(mimo.load(), 0.01, "fer").itertuples()
    assert math.isnan(found.snr_db)
    assert found.note.startswith(note)
    assert (math.isfinite(found.snr_db_low), math.isfinite(found.snr_db_high)) == (low, high)


def test_required_snr_refuses_what_it_cannot_use(results):
    results.code()
    table = mimo.load()
    for arguments in [(table, 0), (table, math.nan), (table, 0.1, "BLER"), (table[["ber"]], 0.1)]:
        with pytest.raises(SpecError):
            mimo.required_snr(*arguments)
    with pytest.raises(SpecError, match="twice"):
        mimo.required_snr(pd.concat([table, table]), 0.1)


@pytest.mark.parametrize(("target", "note"), [(0.01, "already met"), (1e-6, "no errors at 0 dB")])
def test_no_errors_meet_only_a_target_above_their_bound(results, target, note):
    results.code(errors={0: 0, 5: 0})
    assert mimo.required_snr(mimo.load(), target, "fer").note[0].startswith(note)
