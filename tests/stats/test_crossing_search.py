"""The search for a crossing and its intervals, on made-up curves whose crossings are known."""

import math

import numpy as np
import pytest
from scipy.optimize import brentq
from scipy.special import ndtr

from mimo.stats.counted import CountedCrossing, Counts
from mimo.stats.crossing_search import CrossingSearch
from mimo.stats.paired import paired_gain
from mimo.studies.sequential import SequentialTest

RATE, GROUPS = 1e-3, 64


def slow(snr_db):
    return 0.5 / (1 + 10 ** (snr_db / 10))


def steep(snr_db):
    return ndtr(-(10 ** ((snr_db - 3) / 5)))


def floor(level):
    return lambda snr_db: ndtr(-(10 ** (snr_db / 20))) + level


def dip(snr_db):
    """It is below the target only from 13.3 to 14.7 dB."""
    return 6e-4 * (1 + math.log1p(2 * (snr_db - 14) ** 2))


def cliff(snr_db):
    return 0.1 if snr_db < 13.3 else 0.0


def shifted(curve, by_db):
    return lambda snr_db: curve(snr_db - by_db)


def crossing(curve, high=60):
    return brentq(lambda snr_db: curve(snr_db) - RATE, -10, high)


class World:
    """A frame fails on each curve whose rate exceeds the frame's own uniform number."""

    def __init__(self, curves, seed, cap):
        rng = np.random.default_rng(seed)
        # Beyond the first few thousand frames, only those that a rate up to 0.05 fails are drawn.
        later = np.cumsum(rng.geometric(0.05, int(cap * 0.055) + 100)) + 4095
        self.frames = np.concatenate([np.arange(4096), later])
        self.levels = np.concatenate([rng.random(4096), 0.05 * rng.random(len(later))])
        self.curves = curves

    def count(self, points, frames):
        stop = np.searchsorted(self.frames, frames)
        found = {}
        for name, snr_db in points:
            failed = self.frames[:stop][self.levels[:stop] < self.curves[name](snr_db)]
            by_group = np.bincount(failed % GROUPS, minlength=GROUPS).astype(float)
            found[name, snr_db] = Counts(by_group, len(failed), frames)
        return found


def compare(first, second, seed=0, precision_db=None, cap=2**21):
    world, points = World({"a": first, "b": second}, seed, cap), {"a": {}, "b": {}}
    search, test = CrossingSearch(RATE, 8, -32, 68), SequentialTest(cap, 0.99, 0.05, precision_db)

    def look(frames, risk):
        curves = list(search.look(points, world.count, frames, risk / 4).values())
        return curves, [paired_gain(*curves, risk, test.tolerance_db)]

    curves, [gain] = test.run(look)
    return gain, *curves


@pytest.mark.parametrize(
    ("first", "second", "precision_db"),
    [
        (slow, shifted(slow, 0.3), None),
        (steep, slow, None),
        (steep, shifted(steep, 0.37), 0.02),
        (steep, floor(0.8 * RATE), None),
    ],
    ids=["close", "distant", "steep", "low floor"],
)
def test_the_intervals_cover(first, second, precision_db):
    truth = crossing(second) - crossing(first)
    gains = [compare(first, second, seed, precision_db)[0] for seed in range(12)]
    assert all(gain.gain_low <= truth <= gain.gain_high for gain in gains)
    assert all(math.isfinite(gain.gain_high) for gain in gains)


@pytest.mark.parametrize("curve", [steep, floor(0), floor(RATE / 2)])
@pytest.mark.parametrize("shift_db", [0.1, 0.37, 1.9, 3.05])
def test_without_noise_interpolation_is_within_its_allowance(curve, shift_db):
    curve, points = shifted(curve, shift_db), {"": {}}

    def count(wanted, frames):
        totals = {point: curve(point[1]) * frames for point in wanted}
        return {p: Counts(np.full(GROUPS, n / GROUPS), n, frames) for p, n in totals.items()}

    found = CrossingSearch(RATE, 8, -32, 68).look(points, count, 2**25, 1e-4)[""]
    assert abs(found.snr_db - crossing(curve)) <= found.error.bias_db < 0.005


def test_frames_go_near_the_crossing():
    _, curve, _ = compare(slow, steep, precision_db=0.6)
    near = sum(c.frames for snr, c in curve.points.items() if abs(snr - crossing(slow)) < 4)
    assert near > 0.95 * sum(counts.frames for counts in curve.points.values())


def test_a_floor_above_the_target_never_reaches_it():
    gain, _, floored = compare(slow, floor(3 * RATE))
    assert (gain.winner, gain.gain_db, floored.snr_db) == ("first", math.inf, math.inf)
    assert max(floored.points) == 68
    assert max(counts.frames for counts in floored.points.values()) <= 2**15
    assert compare(floor(2 * RATE), floor(3 * RATE))[0].winner == "neither"


@pytest.mark.parametrize("seed", range(4))
def test_a_floor_at_the_target_leaves_the_gain_unbounded(seed):
    gain, *_ = compare(steep, floor(1.001 * RATE), seed, cap=2**19)
    assert (gain.winner, gain.gain_high) == ("first", math.inf)
    assert math.isnan(gain.gain_db)


def test_a_dip_between_two_coarse_steps_is_found():
    gain, *_ = compare(steep, dip)
    assert gain.gain_low <= crossing(dip, high=14) - crossing(steep) <= gain.gain_high < 10


def test_a_cliff_is_bounded_from_both_sides():
    _, _, curve = compare(steep, cliff)
    low, high = curve.interval(1e-3)
    assert low < 13.3 <= high < low + 0.02


def test_a_crossing_below_the_first_guess_is_found():
    gain, *_ = compare(shifted(steep, -20), steep)
    assert gain.gain_low <= 20 <= gain.gain_high < 21


def test_equal_errors_tie_only_once_a_rare_difference_is_ruled_out():
    gain, curve, _ = compare(slow, slow)
    assert (gain.winner, gain.gain_db) == ("tie", 0)
    assert curve.frames * RATE > 500  # One error in 500 is worth 0.01 dB on this curve.


def test_a_few_errors_give_bounds_and_no_estimate():
    counts = {8.0: Counts(np.full(GROUPS, 1.0), 64, 1024), 12.0: Counts(np.zeros(GROUPS), 0, 1024)}
    curve = CountedCrossing(counts, RATE, 1024, 1e-3)
    assert math.isnan(curve.snr_db)
    assert curve.interval(1e-3) == (8, math.inf)
