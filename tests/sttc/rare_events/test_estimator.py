import numpy as np
import pytest

from mimo.sttc.design.criteria import rank_one_directions
from mimo.sttc.design.target import Target
from mimo.sttc.frames import batches
from mimo.sttc.link import (
    frame_bits,
    trellis_link,
)
from mimo.sttc.notation import parse_code
from mimo.sttc.rare_events.estimator import curve_sums
from mimo.sttc.rare_events.importance import LEVELS, bias_channels
from tests.sttc.per_frame import bit_errors

RANK_ONE = parse_code("1203/3122")


def estimate(code, target, frames, snr_db):
    """The mean of the frames' estimates, and the variance of one of them."""
    sums, powers = curve_sums([code], target, range(frames), 0, "test", 1)
    point = target.snr_db.index(snr_db)
    mean = sums[0, 0, point] / frames
    return mean, powers[0, 0, point] / frames - mean**2


@pytest.mark.parametrize("metric", ["fer", "ber"])
@pytest.mark.parametrize(
    ("text", "rx", "snr_db"),
    [("tarokh-4", 1, 12), ("1203/3122", 1, 16), ("1203/3122", 2, 10), ("2130/1022/2130", 1, 14)],
)
def test_estimates_agree_with_counting(text, rx, snr_db, metric):
    code, link, frames = parse_code(text), trellis_link(rx, length=20), 200_000
    errors = bit_errors([code], link, [snr_db, snr_db + 1], range(frames), 1)[0]
    counted, a_db_off = errors > 0 if metric == "fer" else errors / frame_bits(link, code)
    mean, variance = estimate(code, Target(link, metric, 0.01), 30_000, snr_db)
    tolerance = 4 * np.sqrt(counted.var() / frames + variance / 30_000)
    assert abs(mean - counted.mean()) < tolerance < abs(mean - a_db_off.mean())


@pytest.mark.parametrize("metric", ["fer", "ber"])
def test_fast_fading_is_counted_exactly(metric):
    target = Target(trellis_link(length=20, fading="fast"), metric, 0.01)
    errors = bit_errors([RANK_ONE], target.link, target.snr_db, range(300))[0]
    sums, _ = curve_sums([RANK_ONE], target, range(300), 0, "test", 4)
    expected = errors > 0 if metric == "fer" else errors / 40
    np.testing.assert_allclose(sums[0], expected.reshape(-1, 75, 4).sum(axis=1).T)


def test_sums_add_over_any_cut():
    def sums(trials):
        return curve_sums([RANK_ONE], Target(trellis_link(), "fer", 0.01), trials, 0, "test", 32)[0]

    np.testing.assert_allclose(sums(range(77)) + sums(range(77, 200)), sums(range(200)))


def test_tilt_weights_are_bounded_and_average_one():
    [(draws, _, _)] = batches([RANK_ONE], trellis_link(rx=2, length=1), range(8000), 0, "test")
    _, weights = bias_channels(draws, rank_one_directions(RANK_ONE), 1e-4)
    assert weights.max() <= LEVELS
    assert abs(weights.mean() - 1) < 4 * weights.std() / np.sqrt(8000)


def test_tilting_reaches_deep_rates_of_a_rank_one_code():
    mean, variance = estimate(RANK_ONE, Target(trellis_link(), "fer", 1e-6), 4000, 68)
    assert 5e-7 < mean < 2e-6
    assert variance / mean**2 < 50  # Counting would have a million.
