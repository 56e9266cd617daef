import numba
import numpy as np
import pytest
from scipy import stats

from mimo.kernels.lanes import bits_of, from_lanes, load, store, to_lanes
from mimo.stats.draws import block_key
from mimo.stats.generator import box_muller
from mimo.stats.streams import FrameStream, in_lanes


def stream(trials=range(4096), uses=1, name="noise", seed=0, purpose="test"):
    return FrameStream(block_key(seed, "sttc 2x1 quasi-static", purpose, stream=name), trials, uses)


def noise(trials=range(4096), steps=128, **address):
    values = in_lanes(stream(trials, steps, **address).normal(2, deviation=0.5**0.5))
    return from_lanes(values, len(trials)).astype(float) @ [1, 1j]


def test_every_kind_of_value_has_its_law_and_calls_are_independent():
    source = stream(uses=3)
    first, second = source.normal(3).ravel(), source.normal(3).ravel()
    assert stats.kstest(second, "norm").pvalue > 1e-4
    assert abs(np.mean(first * second)) < 4.5 / np.sqrt(len(first))
    assert stats.chisquare(np.bincount(source.integers(7, 2).astype(int).ravel())).pvalue > 1e-4
    assert stats.kstest(source.gamma(np.array([1, 2.5]))[1].ravel(), "gamma", (2.5,)).pvalue > 1e-4


@numba.njit
def transform(pairs):
    for row in range(len(pairs)):
        real, imag = box_muller(load(pairs, (row, 0)), load(pairs, (row, 1)))
        store(pairs, (row, 0), bits_of(real))
        store(pairs, (row, 1), bits_of(imag))


def test_box_muller_matches_its_formula_into_both_tails():
    rng = np.random.default_rng(0)
    words = rng.integers(0, 2**32, (64_000, 2))
    words[:32_000, 0] >>= rng.integers(0, 33, 32_000)
    words[:2] = [[0, 0], [2**32 - 1, 2**32 - 1]]
    first, second = words.T
    u = ((first >> 1) + ((second & 255) + 0.5) / 256) / 2**31
    angle = ((second >> 8 & 0x3FFFFF) + 0.5) * np.pi / 2**23
    signs = 1 - 2 * np.stack([second >> 31, second >> 30 & 1], axis=1)

    lanes = to_lanes(words.astype(np.uint32).view(np.int32), np.int32)
    transform(lanes)

    values = from_lanes(lanes.view(np.float32), len(words))
    radius = np.hypot(*values.T)
    np.testing.assert_allclose(radius**2, -np.log(u), rtol=2e-6, atol=1e-7)
    direction = signs * np.stack([np.cos(angle), np.sin(angle)], axis=1)
    np.testing.assert_allclose(values / radius[:, None], direction, atol=1e-6)
    assert radius.min() > 0
    assert radius.max() * np.sqrt(2) > 7.4


def test_noise_is_circular_gaussian():
    values = noise().ravel()
    assert stats.kstest(values.real * np.sqrt(2), "norm").pvalue > 1e-4
    assert stats.kstest(abs(values) ** 2, "expon").pvalue > 1e-4
    assert stats.kstest(np.angle(values), "uniform", (-np.pi, 2 * np.pi)).pvalue > 1e-4
    for power in 5, 9:
        beyond = int((abs(values) ** 2 > power).sum())
        assert stats.binomtest(beyond, len(values), np.exp(-power)).pvalue > 1e-4


def test_neighbouring_steps_frames_and_addresses_are_independent():
    values = noise()
    others = [
        *(np.roll(values, lag, axis) for lag in (1, 2, 32) for axis in (0, 1)),
        noise(name="channel"),
        noise(seed=1),
        noise(purpose="confirm"),
    ]
    for other in others:
        for a, b in (values, other), (abs(values) ** 2 - 1, abs(other) ** 2 - 1):
            assert abs(np.mean(a * b.conj())) < 4.5 / np.sqrt(values.size)


@pytest.mark.parametrize("shift", [0, 8, 16, 24])
def test_a_frames_first_words_are_already_uniform(shift):
    words = stream(range(2**16), name="bits").words(2)[:, 0] >> shift & 255
    for cells in words[:, 0], words[:, 0] ^ words[:, 1]:
        assert stats.chisquare(np.bincount(cells.ravel(), minlength=256)).pvalue > 1e-4


def test_a_frame_is_the_same_in_any_range_and_longer_frames_only_append():
    part = noise(trials=range(45, 150), steps=200)
    np.testing.assert_array_equal(part[:, :128], noise()[45:150])


def test_frame_numbers_beyond_32_bits_are_new_frames():
    far = noise(trials=range(2**32, 2**32 + 64))
    assert not np.any(far == noise()[:64])
