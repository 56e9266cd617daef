"""Importance sampling of the channel's direction, for codes with error events of rank one.

Such an event has A = a d d^H, and causes errors mainly on the rare channels with H d near zero.
Integrating the depth of the fade does not help there. So we draw each row of H with its variance
along one such d shrunk by a factor v, and weight the frame. The direction of that H has the density

    q = v^-rx (1 + (1/v - 1) x)^-(tx rx),    x = |H d|^2 / |H|^2,

relative to a uniform direction. The weight is one over the mean of q over all choices of d and v.
"""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from mimo.kernels.jit import kernel
from mimo.kernels.lanes import WIDTH, Floats, allocate
from mimo.sttc.design.pairs import Complexes
from mimo.sttc.frames import Draws

Reals = NDArray[np.float64]

LEVELS = 4  # Values of v. One of them is 1, so no weight exceeds this number.


def bias_channels(draws: Draws, directions: Complexes, rate: float) -> tuple[Draws, Reals]:
    """Turn a batch's channels towards the blind spots of a code.

    It is always the first column of the drawn H that is shrunk and then turned onto d. So all codes
    meet the same x in the same frame, and their comparison stays paired.

    Args:
        draws: A batch with quasi-static fading.
        directions: The unit vectors d, shape (count, tx).
        rate: The error rate of interest. Any value is unbiased; the right one is efficient.

    Returns:
        The new batch, and each frame's weight.
    """
    deepest = rate ** (1 / draws.link.rx) / 10
    variances = deepest ** (np.arange(LEVELS) / (LEVELS - 1))
    bases = np.ascontiguousarray(np.linalg.qr(directions[..., None], "complete").Q.conj())
    choices = (
        draws.stream("tilt").uniform().ravel()[: len(draws.trials)] * LEVELS * len(directions)
    ).astype(np.int64)
    channel = allocate(*draws.channel.shape[:-1])
    channel[...] = draws.channel
    weights = _turn(channel, directions, bases, variances, choices)
    return replace(draws, channel=channel), weights


@kernel
def _turn(
    channel: Floats,
    directions: Complexes,
    bases: Complexes,
    variances: Reals,
    choices: NDArray[np.int64],
) -> Reals:
    """Replace H by H diag(sqrt v, 1, ..., 1) Q^H, where Q is unitary with first column along d."""
    count, rx, tx = len(directions), channel.shape[2], channel.shape[3]
    weights, turned = np.empty(len(choices)), np.empty((rx, tx), np.complex128)
    for frame in range(len(choices)):
        group, lane = divmod(frame, WIDTH)
        level, chosen = divmod(choices[frame], count)
        power, shrink = 0.0, np.sqrt(variances[level])
        for r in range(rx):
            h = channel[group, 0, r]
            for i in range(tx):
                total = 0j
                for j in range(tx):
                    entry = complex(h[j, 0, lane], h[j, 1, lane])
                    total += (shrink if j == 0 else 1.0) * entry * bases[chosen, i, j]
                turned[r, i] = total
                power += total.real**2 + total.imag**2
            for i in range(tx):
                h[i, 0, lane], h[i, 1, lane] = turned[r, i].real, turned[r, i].imag

        density = 0.0
        for k in range(count):
            x = 0.0
            for r in range(rx):
                total = 0j
                for i in range(tx):
                    total += turned[r, i] * directions[k, i]
                x += (total.real**2 + total.imag**2) / power
            for v in variances:
                ratio = v / (v + (1 - v) * x)
                density += (ratio**tx / v) ** rx
        weights[frame] = count * len(variances) / density
    return weights
