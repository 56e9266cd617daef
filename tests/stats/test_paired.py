import math

import numpy as np
import pytest
from scipy import stats

from mimo.stats.paired import Crossing, paired_gain

GRID = range(40)
FALL = 10 ** (-np.arange(40) / 10)


def crossing(estimates):
    """Summarise estimates of shape (frames, SNRs), for the rate 0.01."""
    sums = np.array([estimates[group::32].sum(axis=0) for group in range(32)])
    powers = np.array([(estimates**2).sum(axis=0), (estimates**4).sum(axis=0)])
    return Crossing(GRID, sums, powers, len(estimates), 0.01, 1.0)


def others(rng, gain_db, frames=500):
    """Two curves with a shared and a private error, the first better by `gain_db`."""
    shared, private = rng.uniform(0, 0.5, (frames, 1)), rng.uniform(0.8, 1.2, (2, frames, 1))
    first, second = shared * private * FALL
    return crossing(first), crossing(second * 10 ** (gain_db / 10))


def test_paired_intervals_cover_and_use_the_pairing():
    rng = np.random.default_rng(0)
    gains = [paired_gain(*others(rng, 0.5, 4000), 0.05, 0) for _ in range(100)]
    misses = sum(not gain.gain_low <= 0.5 <= gain.gain_high for gain in gains)
    assert stats.binomtest(misses, 100, 0.05, alternative="greater").pvalue > 1e-3
    low, high = others(rng, 0, 4000)[0].interval(0.025)
    assert gains[0].gain_high - gains[0].gain_low < 0.7 * (high - low)


def test_intervals_from_a_few_counted_errors_cover():
    rng = np.random.default_rng(0)
    bounds = [crossing(rng.random((1000, 1)) < FALL).interval(0.025) for _ in range(200)]
    assert np.median([high - low for low, high in bounds]) < 15
    assert sum(not low <= 20 <= high for low, high in bounds) <= 10


@pytest.mark.parametrize(
    ("gain_db", "tolerance_db", "winner"),
    [(1, 0.05, "first"), (-1, 0.05, "second"), (0, 0.05, "undecided"), (0, 1, "tie")],
)
def test_verdicts(gain_db, tolerance_db, winner):
    assert paired_gain(*others(np.random.default_rng(0), gain_db), 0.01, tolerance_db)[0] == winner


def test_a_floor_above_the_target_loses():
    good, _ = others(np.random.default_rng(0), 0)
    floors = [crossing(np.full((500, 40), level)) for level in (0.5, 0.2, 0.011)]
    assert paired_gain(floors[0], good, 0.01, 0.05)[:2] == ("second", -math.inf)
    assert paired_gain(floors[0], floors[1], 0.01, 0.05).winner == "neither"
    assert paired_gain(floors[0], floors[2], 0.01, 0.05).winner == "undecided"
