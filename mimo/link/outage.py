"""Outage probability: the frame error rate that long codes approach under quasi-static fading."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mimo.stats.draws import block_rng
from mimo.stats.gamma import gamma_cdf

_DIRECTIONS = 20_000


def outage_probability(
    tx: int, rx: int, bits_per_use: float, snr_db: ArrayLike
) -> NDArray[np.float64]:
    """Return P(log2 det(I + snr H H' / tx) < bits_per_use) for i.i.d. Rayleigh H, at each SNR.

    Write H = sqrt(g) U with |U| = 1. Each U is in outage below one value of g snr, and g is
    Gamma(tx rx), so only U is sampled, from a fixed seed. With one antenna at either end that
    value is the same for all U, and the result is exact.

    Example:
        >>> outage_probability(2, 1, 2, [10, 20]).round(5).tolist()
        [0.1219, 0.00173]
    """
    shape = (_DIRECTIONS if min(tx, rx) > 1 else 1, min(tx, rx), 2 * max(tx, rx))
    h = block_rng(0, f"outage {tx}x{rx}").normal(size=shape).view(complex)
    shares = np.linalg.eigvalsh(h @ h.conj().mT)
    shares /= shares.sum(axis=1, keepdims=True)

    # Capacity is convex in the log of the level, so Newton's method converges from the level
    # that a channel of rank one needs, which is the highest.
    level = np.full((len(shares), 1), 2.0**bits_per_use - 1)
    for _ in range(12):
        excess = np.log1p(level * shares).sum(axis=1, keepdims=True) - bits_per_use * np.log(2)
        level *= np.exp(-excess / (1 - 1 / (1 + level * shares)).sum(axis=1, keepdims=True))
    snr = 10 ** (np.asarray(snr_db, float) / 10)
    chances = [gamma_cdf(tx * rx, tx * level / each).mean() for each in snr.flat]
    return np.reshape(chances, snr.shape)
