"""A job's stored trials are used again exactly while it still gives them."""

import os
import time

import numpy as np
import pandas as pd
import pytest

import mimo
from mimo.studies import own_jobs

JOB = """
class Coin(mimo.Job):
    columns = {"x": "float64", "errors": "int64", "decoding_seconds": "float64"}
    table = mimo.Table("coin", columns, key=("x",), sums=("errors", "decoding_seconds"))
    block = 1000

    def points(self):
        return [(0.0,), (1.0,)]

    def run(self, points, trials):
        parts = mimo.blocks(trials, 1000)
        draws = np.concatenate([mimo.block_rng(0, "c", block=b).random(1000)[p] for b, p in parts])
        return [
            {"x": x, "errors": int(np.sum(ERROR)), "decoding_seconds": time.time_ns() % 997.5}
            for (x,) in points
        ]
"""


def collect(error, frames):
    scope = {"mimo": mimo, "np": np, "os": os, "time": time, "__name__": "__main__"}
    exec(JOB.replace("ERROR", error), scope)
    return [row["errors"] for row in mimo.collect(scope["Coin"](), frames=frames, backend="inline")]


def stored():
    return pd.read_parquet("results/coin")[["frames", "errors"]].sum().tolist()


@pytest.mark.parametrize("edit", ["draws < 0.01", "draws < 0.501", "draws < 0.5 - x / 100"])
@pytest.mark.parametrize("frames", [500, 10_000, 20_000])
def test_an_edited_job_is_refused_and_loses_nothing(edit, frames):
    first = collect("draws < 0.5", 10_000)
    before = stored()
    with pytest.raises(mimo.SpecError, match=r"Coin now gives errors = .* has changed"):
        collect(edit, frames)
    assert stored() == before
    assert collect("draws < 0.5", 10_000) == first


def test_an_edit_that_changes_no_outcome_goes_on_with_the_stored_trials():
    collect("draws < 0.5", 10_000)
    assert collect("2 * draws < 1", 20_000) == pytest.approx([10_000] * 2, abs=4 * 71)
    assert stored()[0] == 2 * 20_000


def test_a_change_outside_the_code_shows_even_in_rare_errors(monkeypatch):
    monkeypatch.setattr(own_jobs, "PROBE_SECONDS", 0)
    error = "draws < float(os.environ['CHANCE'])"
    monkeypatch.setenv("CHANCE", "2e-5")
    assert collect(error, 1000) == [0, 0]
    assert min(collect(error, 500_000)) > 0
    monkeypatch.setenv("CHANCE", "1e-9")
    with pytest.raises(mimo.SpecError, match="has changed"):
        collect(error, 500_000)


def test_a_job_with_unseeded_draws_is_told_the_cause():
    error = "np.random.default_rng().integers(10**9) * (draws < 1)"
    collect(error, 1000)
    with pytest.raises(mimo.SpecError, match="block_rng"):
        collect(error, 2000)


def test_a_job_that_exits_is_a_failed_run():
    with pytest.raises(mimo.RunError, match=r"(?s)Coin failed on trials.*SystemExit"):
        collect("__import__('sys').exit()", 1000)
