import json
import math
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy import optimize, stats

from mimo.studies.sttc.comparison import sttc_compare
from mimo.studies.sttc.curves import sttc_simulate

MIRROR = {"first": "second", "second": "first"}


def compare(*codes, **options):
    return sttc_compare(*codes, **{"out": None, "backend": "inline"} | options)


def test_the_gain_matches_an_independent_implementation():
    # A float64 prototype found liao-4 at 20.45 dB and tarokh-4 0.26 dB behind.
    result = compare("liao-4", "tarokh-4", precision_db=0.03)
    assert result.winner == "first"
    assert result.gain_low < 0.26 < result.gain_high < result.gain_low + 0.06
    assert result.first_snr_db == pytest.approx(20.45, abs=0.04)


@pytest.mark.parametrize(
    ("first", "second", "options", "winner"),
    [
        ("tarokh-4", "1203/3122", {}, "first"),
        ("1203/3122", "tarokh-4", {"fer": 1e-6}, "second"),
        ("tarokh-4", "chen-trace-4", {"rx": 2, "ber": 1e-3}, "second"),
        ("tarokh-4", "tarokh-16", {"fading": "fast", "length": 20}, "second"),
        ("tarokh-4", "tarokh-8-8psk", {}, "first"),
        ("tarokh-4", "2300/0023", {}, "tie"),
        ("0012/2100", "0012/2300", {"tolerance_db": 0.2}, "tie"),
        ("0012/2100", "0012/2300", {"frames": 700}, "undecided"),
        ("tarokh-4", "liao-4", {"frames": 3}, "undecided"),
        ("1203/3122", "2200/2200", {}, "first"),
        ("0000/0000", "2200/2200", {}, "neither"),
        ("tarokh-4", "1203/3122", {"rule": "paper"}, "first"),
    ],
)
def test_verdicts_and_their_mirrors(first, second, options, winner):
    forth, back = compare(first, second, **options), compare(second, first, **options)
    assert (forth.winner, back.winner) == (winner, MIRROR.get(winner, winner))
    assert [forth.gain_db, forth.gain_low, forth.frames] == pytest.approx(
        [-back.gain_db, -back.gain_high, back.frames], nan_ok=True
    )
    assert "nan" not in str(forth)


def test_the_papers_coin_belongs_to_the_pair():
    pair, options = ("tarokh-4", "0021/2100"), {"rule": "paper", "frames": 10}
    assert compare(*pair, **options).winner != compare(*pair[::-1], **options).winner


def test_the_snr_needed_gives_the_target_when_counted():
    snr_db = compare("1203/3122", "tarokh-4", ber=0.01, length=20, precision_db=0.1).first_snr_db
    on, off = sttc_simulate(
        "1203/3122", snr=[snr_db, snr_db + 1], length=20, frames=10**5, out=None
    )
    assert off["ber_high"] < 0.01
    assert abs(on["ber"] - 0.01) < on["ber_high"] - on["ber_low"]


def test_a_second_run_computes_nothing(cli):
    arguments = "sttc", "compare", "tarokh-4", "0000/0000", "--json"
    first, shards = cli(*arguments).stdout, list(Path("results/sttc_targets").glob("*.parquet"))
    assert json.loads(first)["winner"] == "first"
    assert json.loads(first)["gain_db"] is None
    assert cli(*arguments).stdout == first
    assert list(Path("results/sttc_targets").glob("*.parquet")) == shards


def test_ranking_against_the_catalogue():
    rows = compare("0012/2100", against="catalogue")
    assert [row["rank"] for row in rows] == list(range(1, 10))
    assert [(row["code"], row["winner"]) for row in rows[:3]] == [
        ("0012/2100", None), ("liao-4", "tie"), ("tarokh-4", "first")
    ]  # fmt: skip
    assert all(0 < row["gain_low"] < row["gain_high"] < math.inf for row in rows[2:])
    assert "not checked against print" in str(rows)


@pytest.mark.parametrize("link", [{"pilots": 2, "fer": 1e-5}, {"csi_error": 0.5}])
def test_a_code_whose_snr_is_unknown_or_infinite_has_no_rank(link):
    rows = compare("tarokh-4", against="catalogue", frames=256, **link)
    assert {row["rank"] for row in rows} == {None}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("tarokh-4", "either a second code or"),
        ("tarokh-4 liao-4 --against catalogue", "either a second code or"),
        ("tarokh-4 liao-4 --fer 0.01 --ber 0.01", "two targets"),
        ("tarokh-4 liao-4 --fer 0", "fer=0"),
        ("tarokh-4 liao-4 --ber nan", "--ber"),
        ("tarokh-4 liao-4 --rule paper --fer 0.01", "--fer 0.01 has no meaning"),
        ("tarokh-4 liao-4 --length 1e9", "length"),
        ("2100/1200 --against catalogue", "no other 1-state QPSK"),
    ],
)
def test_bad_requests_are_refused_before_any_work(cli, arguments, message):
    result = cli("sttc", "compare", *arguments.split())
    assert result.exit_code == 2
    assert message in result.stderr
    assert not list(Path().rglob("*.parquet"))


def test_a_comparison_imports_nothing_slow():
    script = (
        "import sys, mimo; mimo.sttc_compare('tarokh-4', '1203/3122');"
        "print({'sklearn', 'scipy.stats', 'ray', 'torch'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"


def test_the_rare_events_of_a_code_of_low_rank_count_at_a_deep_target():
    """Its diversity is 2 against 3, yet uniform directions put it 2 dB ahead at any depth."""
    verdict = compare("10202221/13131123/32033110", "321203/021000/011320", fer=1e-9, seed=1)
    assert -math.inf < verdict.gain_low < verdict.gain_high < 2


DEEP = {"psk": 8, "rx": 3, "fer": 1e-9}


def test_a_close_deep_pair_gets_the_right_winner():
    verdict = compare("247360004/402767004", "004241/245004", **DEEP, seed=15)
    assert verdict.winner == "second"
    assert verdict.gain_low < -0.25 < verdict.gain_high
    assert "catastrophic" in str(verdict)


@pytest.mark.parametrize("seed", range(24))
def test_deep_intervals_cover(seed):
    verdict = compare("247360004/402767004", "tarokh-8-8psk", **DEEP, frames=131_072, seed=seed)
    assert verdict.winner == "first"
    assert verdict.gain_low < 1.0 < verdict.gain_high


def test_a_deep_target_under_fast_fading():
    verdict = compare("tarokh-4", "tarokh-16", fading="fast", fer=1e-8, precision_db=0.2)
    assert (verdict.winner, verdict.frames < 20_000) == ("second", True)
    link = {"fading": "fast", "estimator": "fade", "precision": 0.05, "out": None}
    (row,) = sttc_simulate("tarokh-16", snr=verdict.second_snr_db, **link)
    assert row["fer"] == pytest.approx(1e-8, rel=0.15)


def uncoded_snr_db(psk, rx, ber):
    """Solve for the SNR at which uncoded BPSK, or QPSK labelled 0, 1, 2, 3, reaches a BER."""
    gains = np.geomspace(1e-15, 300, 20_000)
    shares = stats.gamma.pdf(gains, rx) * gains

    def excess(snr_db):
        q = stats.norm.sf(np.sqrt(4 / psk * 10 ** (snr_db / 10) * gains))
        return np.average(q if psk == 2 else 1.5 * q - q * q, weights=shares) - ber

    return optimize.brentq(excess, -20, 100)


@pytest.mark.parametrize(
    ("fading", "rx", "length", "precision_db"),
    [("fast", 1, 130, 1), ("fast", 2, 130, 0.5), ("quasi-static", 64, 4, 0.06)],
)
def test_deep_ber_targets_match_the_closed_form(fading, rx, length, precision_db):
    """Antennas that all send the same symbol act as one, so both codes are uncoded PSK."""
    link = {"fading": fading, "rx": rx, "length": length, "precision_db": precision_db}
    verdict = compare("0o1", "[(2,2,2)]; [(1,1,1)]", ber=1e-9, frames=8192, **link)
    bpsk, qpsk = (uncoded_snr_db(psk, rx, 1e-9) for psk in (2, 4))
    assert verdict.gain_low < qpsk - bpsk < verdict.gain_high <= verdict.gain_low + 2 * precision_db
    assert verdict.second_snr_db == pytest.approx(qpsk, abs=precision_db)
