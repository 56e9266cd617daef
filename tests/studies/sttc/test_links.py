"""The link flags of the sttc commands, and the counting that replaces the estimator."""

import math

import pyarrow.parquet as pq
import pytest

import mimo
from mimo.sttc.design.criteria import design_criteria
from mimo.sttc.notation import parse_code

RANK_ONE = "2100/2100"
QUICK = {"length": 10, "backend": "inline"}


def test_each_setting_has_its_own_curve():
    for name in "csi_error", "doppler", "tx_correlation", "rx_correlation":
        mimo.sttc_simulate("tarokh-4", snr=5, frames=32, rx=2, **QUICK, **{name: 0.25})
    stored = pq.read_table("results/sttc").to_pydict()
    assert len(set(stored["curve_id"])) == len(set(stored["link_settings"])) == 4


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("simulate tarokh-4 --estimator fade --pilots 2", "a receiver that estimates H"),
        ("simulate tarokh-4 --estimator fade --fading fast --csi-error 0.1", "estimates H"),
        ("simulate tarokh-4 --estimator fade --doppler 0.01", "neither constant"),
        ("simulate tarokh-4 --estimator fade --channel tdl-a", "neither constant"),
        ("simulate tarokh-4 --estimator fade --rx-correlation 0.5", "not independent"),
        ("simulate tarokh-4 --estimator fade --fading fast --channel rician:k=1", "Rayleigh"),
        ("simulate tarokh-4 chen-trace-4-3tx --pilots 2", "Use 3 or more"),
        ("compare tarokh-4 baro-4 --pilots 1", "Use 2 or more"),
        ("search --csi-error 0.01 --fer 1e-6", "too rare"),
    ],
)
def test_what_would_be_wrong_is_refused(cli, arguments, message):
    result = cli("sttc", *arguments.split())
    assert result.exit_code == 2
    assert message in " ".join(result.stderr.split())


@pytest.mark.parametrize(
    ("link", "metric"),
    [({"pilots": 2}, "fer"), ({"csi_error": 0.003}, "ber"), ({"channel": "rician:k=3"}, "fer")],
    ids=str,
)
def test_a_counted_comparison_finds_where_the_curves_cross_the_target(link, metric):
    options = {**link, **QUICK}
    found = mimo.sttc_compare(
        "tarokh-4", "tarokh-16", precision_db=0.3, **{metric: 0.01}, **options
    )
    assert found.gain_low < found.second_snr_db - found.first_snr_db < found.gain_high
    for code, snr_db in (found.first, found.first_snr_db), (found.second, found.second_snr_db):
        (row,) = mimo.sttc_simulate(code, snr=round(snr_db, 2), frames=100_000, seed=1, **options)
        assert row[metric] == pytest.approx(0.01, rel=0.2)


def floors(codes, **options):
    rows = mimo.sttc_simulate(codes, snr=60, frames=20_000, seed=1, **options, **QUICK)
    return [row["fer"] for row in rows]


def test_a_floor_above_the_target_is_never_reached():
    codes = "tarokh-4", RANK_ONE
    assert floors(codes, csi_error=0.017)[0] < 0.01 < floors(codes, csi_error=0.017)[1]
    found = mimo.sttc_compare(*codes, csi_error=0.017, **QUICK)
    assert (found.winner, found.second_snr_db) == ("first", math.inf)
    assert mimo.sttc_compare(*codes, csi_error=0.3, **QUICK).winner == "neither"


def test_a_counted_search_finds_full_rank_and_says_at_what_rate_it_screened():
    [best] = mimo.sttc_search(psk=2, states=4, finalists=1, csi_error=0.01, **QUICK)
    assert design_criteria(parse_code(best["generator"], 2)).rank == 2
    assert best["snr_low"] < best["snr_db"] < best["snr_high"] < best["snr_low"] + 1.5
    stored = pq.read_table("results/sttc_search").to_pylist()
    assert {row["target"] for row in stored if row["frames"] == 128} == {8 / 128}


def test_a_search_in_which_no_code_reaches_the_target_finds_the_lowest_floor():
    [best] = found = mimo.sttc_search(psk=2, states=2, finalists=1, csi_error=0.3, **QUICK)
    assert best["snr_db"] == math.inf
    assert "No finalist reaches it" in str(found)
    every = sorted(set(pq.read_table("results/sttc_search")["generator"].to_pylist()))
    floor = dict(zip(every, floors(every, psk=2, csi_error=0.3), strict=True))
    assert floor[best["generator"]] < 1.05 * min(floor.values())
