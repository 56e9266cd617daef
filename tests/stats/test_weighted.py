import numpy as np
import pytest

from mimo.stats.intervals import count_rates
from mimo.stats.weighted import WEIGHT_SUMS, weighted_rates


def rates(weights, left_out=0.0):
    sums = [float(np.sum(weights**power)) for power in (1, 2, 3, 4)]
    totals = dict(zip(WEIGHT_SUMS, sums * 2, strict=True))
    frames = len(weights)
    return weighted_rates({"frames": frames, "left_out_weight": left_out * frames, **totals})


def test_weights_of_zero_and_one_get_an_interval_around_that_of_counting():
    counts = {"frame_errors": 70, "bit_errors": 70, "bit_errors_squared": 70}
    expected = count_rates({"frames": 1000, "bits": 1000, **counts})
    found = rates((np.arange(1000) < 70).astype(float))
    assert found["effective_frames"] == 70
    assert found["fer_low"] == pytest.approx(expected["fer_low"], rel=0.01)
    assert expected["fer_high"] < found["fer_high"] < 1.2 * expected["fer_high"]


@pytest.mark.parametrize("weights", [np.arange(1000) < 49, np.zeros(1000), np.full(1000, 1e-90)])
def test_a_rate_is_unknown_on_too_little_evidence(weights):
    found = rates(weights.astype(float))
    assert {value for name, value in found.items() if name != "effective_frames"} == {None}


def test_what_is_left_out_widens_the_interval_or_leaves_the_rate_unknown():
    even = np.full(1000, 1e-6)
    assert rates(even, left_out=5e-7)["fer_high"] == pytest.approx(1.5 * rates(even)["fer_high"])
    assert rates(even, left_out=2e-6)["fer"] is None
    assert rates(np.full(1000, 0.5), left_out=1)["fer_high"] < 0.62  # It would have been drawn.


@pytest.mark.parametrize("scale", [1e-3, 1e-9, 1e-60])
def test_light_tails_get_nearly_the_normal_interval_at_any_scale(scale):
    weights = scale * np.random.default_rng(0).random(100_000)
    found, margin = rates(weights), 1.96 * weights.std() / np.sqrt(len(weights))
    assert (found["fer"] - found["fer_low"]) / margin == pytest.approx(1, abs=0.02)
    assert (found["fer_high"] - found["fer"]) / margin == pytest.approx(1, abs=0.06)


@pytest.mark.parametrize("index", [1.4, 2, 4])
def test_the_intervals_that_are_given_cover_the_mean_of_heavy_tails(index):
    samples = 1e-9 * np.random.default_rng(0).pareto(index, (1000, 1000))
    given = [found for found in map(rates, samples) if found["fer_low"] is not None]
    assert len(given) > 300
    assert np.mean([one["fer_low"] < 1e-9 / (index - 1) < one["fer_high"] for one in given]) > 0.92
