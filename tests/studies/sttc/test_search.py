from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest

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
    raced = {row["generator"]: row for row in stored if row["purpose"] == "train"}
    assert len(raced) == len(Family.of_size(2, 2, 4).classes())
    fresh = {row["generator"]: row["snr_db"] for row in stored if row["purpose"] == "confirm"}
    assert best["snr_db"] == fresh[best["generator"]] != raced[best["generator"]]["snr_db"]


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


def test_local_search_finds_a_planted_optimum_that_blind_search_would_not():
    family = Family.of_size(psk=4, tx=2, states=32)
    entries = np.random.default_rng(0).integers(1, 4, size=(1, *family.shape), dtype=np.uint8)
    goal = family.code(family.canonical(entries)[0])

    def entries_off(codes, frames):
        return [float(np.sum(np.array(code.generator) != goal.generator)) for code in codes]

    halving = SuccessiveHalving(family, entries_off, first_frames=1)
    list(halving.evolve(8000, seed=0))
    assert len(halving.standings) == 8000
    assert halving.final(1) == [goal]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--states 6", "states=6"),
        ("--states 512", "states=512"),
        ("--tx 0", "tx=0"),
        ("--psk 6", "psk=6"),
        ("--candidates 1e9", "--candidates"),
        ("--fading fast --fer 1e-6", "at least 0.001"),
    ],
)
def test_bad_requests_are_refused(cli, arguments, message):
    result = cli("sttc", "search", *arguments.split())
    assert result.exit_code == 2
    assert message in result.stderr
