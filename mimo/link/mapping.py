"""From bits to levels, and from beliefs about levels back to the LLRs of bits.

Levels have shape (dimensions, batch). Bits and LLRs have shape (tx * bits in a symbol, batch):
antenna by antenna, each symbol's bits in the order of 3GPP TS 38.211, 5.1, which gives them to the
two axes in turn. An LLR is log P(1) / P(0).
"""

from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mimo.kernels.arrays import Array, like, namespace, to_host
from mimo.link.constellation import Constellation

Llrs = NDArray[np.float32]

# A stronger prior counts as this. Taking it out of the posterior again would leave no digits.
MOST_PRIOR = 1e3
CERTAIN = 1e30  # It stands for infinity in logits and LLRs, so that no two infinities meet.


def map_bits(constellation: Constellation, bits: NDArray[Any]) -> NDArray[np.float32]:
    """Return the levels that carry these bits.

    Example:
        >>> from mimo.link.constellation import CONSTELLATIONS
        >>> map_bits(CONSTELLATIONS["16qam"], np.array([[0], [1], [1], [0]])).tolist()
        [[3.0], [-1.0]]
    """
    signs = 1 - 2 * _by_depth(constellation, bits.astype(np.int8))
    levels = signs[-1]
    for depth, sign in enumerate(signs[-2::-1], 1):
        levels = sign * (2**depth - levels)
    return np.asarray(levels, np.float32).reshape(-1, bits.shape[-1])


def demap(
    constellation: Constellation,
    estimates: Array,
    precision: Array,
    priors: Array | None = None,
    exact: bool = True,
) -> Llrs:
    """Return the extrinsic LLRs of levels that are seen in Gaussian noise, as an array on the host.

    Args:
        precision: One over the noise's variance on each axis. It broadcasts with `estimates`.
        priors: The bits' LLRs beforehand. Each helps the others of its level, and not itself.
        exact: Sum over the levels. Otherwise take the likeliest of each bit's two sets (max-log).

    Example:
        >>> from mimo.link.constellation import CONSTELLATIONS
        >>> demap(CONSTELLATIONS["qpsk"], np.array([[0.5], [-2.0]]), 3.0).tolist()
        [[-3.0], [12.0]]
    """
    from mimo.link.demapper import from_gaussians

    estimates = to_host(estimates)
    precision = np.broadcast_to(to_host(precision), estimates.shape)
    return from_gaussians(estimates, precision, *_labels(constellation, priors), exact)


def llrs_from_logits(
    constellation: Constellation, logits: Array, priors: Array | None = None, exact: bool = True
) -> Llrs:
    """Return the extrinsic LLRs of levels whose log-likelihoods are known but for a constant.

    Args:
        logits: Shape (levels, dimensions, batch), from the lowest level up. They may be minus
            infinity, and they leave the `priors` out. The other arguments are those of `demap`.
    """
    from mimo.link.demapper import from_logits

    return from_logits(to_host(logits), *_labels(constellation, priors), exact)


def llrs_from_symbol_logits(
    constellation: Constellation, logits: Array, priors: Array | None = None
) -> Llrs:
    """Do as `llrs_from_logits` does, for logits (points, tx, batch) of `constellation.points`."""
    from mimo.link.demapper import from_logits

    known = _labels(constellation, priors)[-1]
    return from_logits(to_host(logits), np.arange(2**constellation.bits), 1, known, True)


def logits_from_llrs(constellation: Constellation, llrs: Array) -> Array:
    """Return the log-probabilities, but for a constant, of levels whose bits are independent.

    The result has shape (levels, dimensions, batch). A level whose bits are all likely has 0.
    """
    xp, by_depth = namespace(llrs), _by_depth(constellation, llrs)
    signs = like(2.0 * level_bits(constellation) - 1, llrs)[..., None, None, None]
    logits = (signs * by_depth).clip(-MOST_PRIOR, 0).sum(1)
    return xp.reshape(logits, (constellation.size, -1, llrs.shape[-1]))


@cache
def level_bits(constellation: Constellation) -> NDArray[np.int64]:
    """Return the bits of each level, from the lowest level up. The first bit is the sign.

    Example:
        >>> from mimo.link.constellation import CONSTELLATIONS
        >>> level_bits(CONSTELLATIONS["16qam"]).tolist()
        [[1, 1], [1, 0], [0, 0], [0, 1]]
    """
    depth = constellation.bits // constellation.components
    bits = np.arange(constellation.size)[:, None] >> np.arange(depth)[::-1] & 1
    axis = Constellation(constellation.name, constellation.size, 1)
    return np.asarray(bits[map_bits(axis, bits.T)[0].argsort()])


def _by_depth(constellation: Constellation, bits: Array) -> Array:
    """Return a view of shape (bits in a level, tx, components, batch)."""
    depth = constellation.bits // constellation.components
    return bits.reshape(-1, depth, constellation.components, bits.shape[-1]).swapaxes(0, 1)


def _labels(constellation: Constellation, priors: Array | None) -> tuple[Any, int, Any]:
    """Return each level's bits as one number, the axes in a symbol, and the priors on the host."""
    bits = level_bits(constellation)
    labels = bits @ (1 << np.arange(bits.shape[1])[::-1])
    known = None if priors is None else np.clip(to_host(priors), -MOST_PRIOR, MOST_PRIOR)
    return labels, constellation.components, known
