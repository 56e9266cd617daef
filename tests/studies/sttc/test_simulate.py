import json
from pathlib import Path

import pandas as pd
import pytest

import mimo
from mimo.sttc.chain import count_errors
from mimo.sttc.link import trellis_link
from mimo.sttc.notation import parse_code
from mimo.studies.sttc.curves import sttc_simulate


def simulate(codes="tarokh-4", **options):
    return sttc_simulate(codes, **{"backend": "inline", "out": "results", **options})


def test_the_command_reports_and_stores_the_chains_counts(cli):
    flags = "--snr 4,8 --frames 700 --rx 2 --length 40 --fading fast --seed 3 --json"
    result = cli("sttc", "simulate", "tarokh-8-8psk", *flags.split())

    code, link = parse_code("tarokh-8-8psk"), trellis_link(2, 40, "fast")
    counts = count_errors([code], link, [4, 8], range(700), seed=3)[0]
    for row, (failed, wrong, _) in zip(json.loads(result.stdout), counts, strict=True):
        assert row["curve"] == "tarokh-8-8psk"
        assert row["fer_low"] < row["fer"] == failed / 700 <= row["fer_high"]
        assert row["ber_low"] < row["ber"] == wrong / (700 * 120) < row["ber_high"]
    stored = pd.read_parquet("results/sttc")
    sums = stored.groupby("snr_db")[["frame_errors", "bit_errors", "bit_errors_squared"]].sum()
    assert sums.to_numpy().tolist() == counts.tolist()
    assert set(stored.generator) == {"[0 0 0 4 2 5; 4 2 1 0 0 0]"}
    assert (stored.snr_db - stored.ebn0_db).round(2).unique() == [4.77]


@pytest.mark.parametrize(("estimator", "table"), [("count", "sttc"), ("fade", "sttc_fade")])
def test_growing_grids_and_budgets_store_no_draw_twice(estimator, table):
    simulate(snr="6,10", frames=333, estimator=estimator)
    simulate("baro-4", snr=14, frames=50, estimator=estimator)
    options = {"codes": ["tarokh-4", "baro-4"], "snr": "10,14", "estimator": estimator}

    resumed, fresh = simulate(**options, frames=900), simulate(**options, frames=900, out=None)

    assert resumed == [pytest.approx(row) for row in fresh]
    frames = pd.read_parquet(f"results/{table}").groupby(["label", "snr_db"]).frames.sum()
    assert frames.tolist() == [900, 900, 333, 900, 900]
    assert [path.name for path in Path("results").glob("sttc*")] == [table]


def test_each_setting_that_changes_results_makes_a_new_curve():
    changes = [{}, {"rx": 2}, {"length": 9}, {"fading": "fast"}, {"seed": 1}, {"psk": 8}]
    for change in changes:
        simulate("002102/210002", snr=10, frames=32, **change)
    assert pd.read_parquet("results/sttc").curve_id.nunique() == len(changes)


def test_one_code_under_two_names_is_run_once_and_reported_twice():
    first, _, again = simulate(["tarokh-4", "baro-4", "0021/2100"], snr=10)
    assert again == {**first, "curve": "0021/2100"}
    assert pd.read_parquet("results/sttc").frames.sum() == 2000


def test_each_point_stops_for_its_own_reason():
    easy, hard = simulate(snr="10,30", errors=100, frames=5000)
    assert (easy["stopped"], easy["frames"]) == ("errors", 1024)
    assert (hard["stopped"], hard["frames"]) == ("frames", 5000)


def test_fade_reaches_a_precision_where_counting_sees_nothing():
    (row,) = simulate(snr=46, estimator="fade", precision=0.1)
    assert row["stopped"] == "precision"
    assert row["frames"] < 10_000
    assert row["fer"] < 2e-7
    assert 0.9 * row["fer"] < row["fer_low"] < row["fer_high"] < 1.1 * row["fer"]


def test_a_rate_that_the_frames_do_not_bound_is_unknown():
    rows = simulate("2100/2100", snr=40, estimator="fade", frames=40)
    assert rows.to_json()[0]["fer"] is rows.to_json()[0]["fer_high"] is None
    assert "unknown" in str(rows)


def test_the_rare_events_of_low_rank_are_in_every_output():
    """Uniform directions give a steady 2.5e-8 and 2e-14 here."""
    simulate("0212/2320/2332/0221", rx=2, snr="22,30", estimator="fade", frames=4096)
    assert list(mimo.load().fer) == [pytest.approx(each, rel=0.15) for each in (1.25e-6, 7.9e-10)]
    assert mimo.show(target=1e-8, rate="fer")[0]["snr_db"] == pytest.approx(27.25, abs=0.15)


def test_simulate_names_a_codes_defects():
    assert "catastrophic" in str(simulate("2020/0101", snr=10, frames=32))


def test_an_unchecked_generator_shows_its_provenance():
    assert "not checked against print" in str(simulate("chen-8", snr=10, frames=32))


def test_ray_gives_the_same_counts(ray_cluster):
    options = {"codes": ["tarokh-4", "chen-trace-4-3tx"], "frames": 5000, "out": None}
    assert simulate(**options, backend="ray") == simulate(**options)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--rx 0", "--rx"),
        ("--rx 65", "64"),
        ("--length 0", "--length"),
        ("--length 1e9", "length of at most"),
        ("--frames 0", "--frames"),
        ("--estimator fade --errors 100", "precision"),
    ],
)
def test_bad_requests_are_refused_before_any_work(cli, flags, message):
    result = cli("sttc", "simulate", "tarokh-4", *flags.split())
    assert result.exit_code == 2
    assert message in result.stderr
    assert not list(Path().glob("**/*.parquet"))
