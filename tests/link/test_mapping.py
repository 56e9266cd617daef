"""The mapper and the demapper, against sums over the points of TS 38.211."""

import numpy as np
import pytest
from scipy.special import expit, logsumexp

from mimo.link.constellation import CONSTELLATIONS
from mimo.link.labels import label_bits
from mimo.link.mapping import demap, llrs_from_logits, logits_from_llrs, map_bits

every_modulation = pytest.mark.parametrize("alphabet", CONSTELLATIONS.values(), ids=CONSTELLATIONS)


def table(alphabet):
    """Each point's levels (points, components), and its bits (points, bits)."""
    points = alphabet.points * alphabet.amplitude
    levels = np.stack([points.real, points.imag][: alphabet.components], axis=1).round()
    return levels, label_bits(alphabet, np.arange(len(points)))


@every_modulation
def test_bits_fill_the_antennas_with_the_standard_labels(alphabet):
    levels, bits = table(alphabet)
    labels = np.random.default_rng(0).integers(len(levels), size=(500, 3))
    mapped = map_bits(alphabet, bits[labels].reshape(500, -1).T)
    assert np.array_equal(mapped.T, levels[labels].reshape(500, -1))


@every_modulation
@pytest.mark.parametrize("exact", [True, False])
@pytest.mark.parametrize("has_priors", [False, True])
def test_llrs_equal_brute_force(alphabet, exact, has_priors):
    rng, (levels, bits), count = np.random.default_rng(1), table(alphabet), 45
    estimates = rng.normal(0, alphabet.size, (2 * alphabet.components, count))
    precision = 10 ** rng.uniform(-2, 1, estimates.shape)
    priors = rng.normal(0, 4, (2 * alphabet.bits, count)) * has_priors
    t, p, a = (each.T.reshape(count, 2, -1) for each in (estimates, precision, priors))
    metrics = a @ bits.T - (p[:, :, None] * (t[:, :, None] - levels) ** 2).sum(-1) / 2
    total = logsumexp if exact else np.max
    sides = [total(np.where(b == bits.T, metrics[:, :, None], -np.inf), axis=-1) for b in (0, 1)]
    expected = (sides[1] - sides[0] - a).reshape(count, -1).T

    given = priors if has_priors else None
    logits = -precision * (estimates - np.array(alphabet.levels)[:, None, None]) ** 2 / 2
    for llrs in (
        demap(alphabet, estimates, precision, given, exact),
        llrs_from_logits(alphabet, logits, given, exact),
    ):
        assert llrs.dtype == np.float32
        np.testing.assert_allclose(llrs, expected, rtol=1e-4, atol=2e-5 * alphabet.size**2)


@every_modulation
def test_independent_bits_survive_the_way_through_logits(alphabet):
    llrs = np.random.default_rng(2).normal(0, 20, (3 * alphabet.bits, 40))
    back = llrs_from_logits(alphabet, logits_from_llrs(alphabet, llrs))
    np.testing.assert_allclose(back, llrs, atol=1e-4)


def test_exact_llrs_are_calibrated_and_max_log_ones_are_not():
    alphabet, rng = CONSTELLATIONS["64qam"], np.random.default_rng(3)
    bits = rng.integers(2, size=(6, 100_000))
    seen = map_bits(alphabet, bits) + rng.normal(0, 3, (2, 100_000))

    def worst_deviation(exact):
        llrs = demap(alphabet, seen, 1 / 9, exact=exact).ravel().astype(float)
        bins, share = np.digitize(llrs, np.arange(-4, 4.1, 0.5)), expit(llrs)
        excess = np.bincount(bins, bits.ravel() - share)
        return np.abs(excess / np.sqrt(np.bincount(bins, share * (1 - share)))).max()

    assert worst_deviation(True) < 4 < worst_deviation(False)


@pytest.mark.parametrize("exact", [True, False])
def test_certainty_stays_finite_and_nan_is_not_lost(exact):
    alphabet = CONSTELLATIONS["16qam"]
    logits = np.where(np.eye(4), 0, -np.inf)[:, None].repeat(2, axis=1)
    llrs = llrs_from_logits(alphabet, logits, exact=exact)
    assert np.isfinite(llrs).all()
    assert map_bits(alphabet, llrs > 0).tolist() == [list(alphabet.levels)] * 2
    assert np.isfinite(demap(alphabet, np.ones((2, 1)), 1.0, np.full((4, 1), np.inf), exact)).all()

    logits[np.arange(4), 0, np.arange(4)] = np.nan
    assert np.isnan(llrs_from_logits(alphabet, logits, exact=exact)[::2]).all()
    assert np.isnan(demap(alphabet, np.full((2, 1), np.nan), 1.0, exact=exact)).all()
