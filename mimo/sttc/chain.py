"""The whole link, counted: draw, encode, fade, decode, count.

A decision region is convex, so a frame that is decoded correctly stays correct when the same
noise is scaled down. We go up the SNRs and drop such frames. The counts are exactly those of
decoding every frame at every SNR.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from mimo.kernels.lanes import Words
from mimo.link.spec import Link
from mimo.stats.draws import Purpose
from mimo.sttc.code import Code
from mimo.sttc.frames import Draws, Frames, batches

_SETTLES_FROM_DB = -30  # Far below, float32 loses the signal in the noise: right may be luck.


def count_errors(
    codes: Sequence[Code],
    link: Link,
    snr_db: Sequence[float],
    trials: range,
    seed: int = 0,
    purpose: Purpose = "test",
) -> NDArray[np.int64]:
    """Simulate the frames numbered by `trials`, with every code at every SNR on the same draws.

    Returns:
        Frame errors, bit errors, and the sum of each frame's bit errors squared:
        shape (codes, SNRs, 3).

    Example:
        >>> from mimo.sttc.link import trellis_link
        >>> delay = Code(((0, 0, 2, 1), (2, 1, 0, 0)))
        >>> count_errors([delay], trellis_link(rx=2), [-10, 60], range(100))[0, :, 0].tolist()
        [100, 0]
    """
    counts = np.zeros((len(codes), len(snr_db), 3), np.int64)
    for draws, sharing, _ in batches(codes, link, trials, seed, purpose):
        for position in sharing:
            errors = sweep(codes[position], draws, snr_db)
            counts[position, :, 0] += np.count_nonzero(errors, axis=1)
            counts[position, :, 1] += errors.sum(axis=1)
            counts[position, :, 2] += np.einsum("sf,sf->s", errors, errors, dtype=np.int64)
    return counts


def sweep(code: Code, draws: Draws, snr_db: Sequence[float]) -> Words:
    """Count the bit errors of one batch: shape (SNRs, frames)."""
    frames = Frames(code, draws)
    errors = np.zeros((len(snr_db), len(frames.index)), np.int32)
    rising = sorted(range(len(snr_db)), key=lambda point: snr_db[point])
    for point in rising:
        wrong = frames.bit_errors(frames.decode(10 ** (-snr_db[point] / 20)))
        errors[point][frames.index] = wrong
        may_settle = draws.link.has_convex_decisions and snr_db[point] >= _SETTLES_FROM_DB
        if may_settle and point != rising[-1]:
            frames.keep(wrong > 0)
            if not len(frames.index):
                break
    return errors
