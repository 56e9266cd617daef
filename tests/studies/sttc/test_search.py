from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest

import mimo
from mimo.sttc.design.criteria import design_criteria
from mimo.sttc.design.search import SuccessiveHalving
from mimo.sttc.design.symmetry import Family
from mimo.sttc.notation import parse_code
from mimo.studies.sttc.search import sttc_search

SMALL = {"psk": 2, "states": 4, "length": 10, "finalists": 2}


def test_a_small_family_is_searched_in_full_and_stored():
    best, _ = sttc_search(**SMALL, backend="inline")
    assert design_criteria(parse_code(best["generator"], 2)).rank == 2
    stored = pq.read_table("results/sttc_search").to_pylist()
    screened = {row["generator"]: row for row in stored if row["purpose"] == "train"}
    assert len(screened) == len(Family.of_size(2, 2, 4).classes())
    fresh = {row["generator"]: row["snr_db"] for row in stored if row["purpose"] == "confirm"}
    assert best["snr_db"] == fresh[best["generator"]] != screened[best["generator"]]["snr_db"]


def test_min_rank_admits_only_sound_finalists():
    def sound(**flags):
        rows = sttc_search(**SMALL | {"finalists": 8}, **flags, backend="inline")
        return [not design_criteria(parse_code(row["generator"], 2)).defects for row in rows]

    assert not all(sound(rx=8))
    assert all(sound(rx=8, min_rank=2))
    with pytest.raises(mimo.SpecError, match="rank above 2"):
        sound(min_rank=3)


def test_a_search_resumes_and_is_the_same_on_ray(ray_cluster):
    options = {**SMALL, "states": 8, "candidates": 40}
    inline, shards = sttc_search(**options, backend="inline"), set(Path().rglob("*.parquet"))
    again = sttc_search(**options, backend="inline")
    assert set(Path().rglob("*.parquet")) == shards
    for other in again, sttc_search(**options, backend="ray", out="other"):
        assert list(other) == [pytest.approx(row) for row in inline]


def test_finalists_meet_the_catalogue_on_fresh_draws():
    [row] = found = sttc_search(candidates=30, finalists=1, length=10, out=None, backend="inline")
    assert row["gain_low"] <= row["gain_db"] <= row["gain_high"]
    assert row["gain_db"] == pytest.approx(row["rival_snr_db"] - row["snr_db"])
    assert "chen-trace-4: recalled by a model, not checked against print" in str(found)


def test_a_deep_search_has_finite_intervals():
    options = {"states": 16, "tx": 3, "fer": 1e-6, "candidates": 32, "finalists": 1}
    [row] = sttc_search(**options, length=20, out=None, backend="inline")
    assert row["snr_low"] < row["snr_db"] < row["snr_high"] < row["snr_low"] + 1.5
    link = {"length": 20, "estimator": "fade", "precision": 0.1, "seed": 5, "out": None}
    (check,) = mimo.sttc_simulate(row["rival"], snr=row["rival_snr_db"], **link)
    assert check["fer"] == pytest.approx(1e-6, rel=0.3)


def test_progress_is_that_of_the_whole_search(monkeypatch):
    done = []
    monkeypatch.setattr("mimo.batch.meter._Progress.add", lambda p, n: done.append((p.total, n)))
    sttc_search(**SMALL, fading="fast", fer=1e-6, candidates=10, out=None, backend="inline")
    (total,) = {total for total, _ in done}
    assert 0.8 * total < sum(amount for _, amount in done) <= total


def test_local_search_finds_a_planted_optimum_that_blind_search_would_not():
    family = Family.of_size(psk=4, tx=2, states=32)
    entries = np.random.default_rng(0).integers(1, 4, size=(1, *family.shape), dtype=np.uint8)
    goal = family.code(family.canonical(entries)[0])

    def entries_off(codes, frames):
        return [float(np.sum(np.array(code.generator) != goal.generator)) for code in codes]

    halving = SuccessiveHalving(family, entries_off)
    halving.evolve(8000, seed=0)
    assert len(halving.standings) == 8000
    assert halving.final(1, lambda code: True) == [goal]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--states 6", "states=6"),
        ("--states 512", "states=512"),
        ("--tx 0", "tx=0"),
        ("--psk 6", "psk=6"),
        ("--candidates 1e9", "--candidates"),
        ("--fer 1e-10", "fer=1e-10"),
    ],
)
def test_bad_requests_are_refused(cli, arguments, message):
    result = cli("sttc", "search", *arguments.split())
    assert result.exit_code == 2
    assert message in result.stderr
