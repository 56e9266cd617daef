"""The whole link, counted: draw, encode, fade, decode, count.

A decision region is convex. So where the receiver has the true H, a frame that is decoded correctly
stays correct when the same noise is scaled down, and we go up the SNRs and drop such frames. The
counts are exactly those of decoding every frame at every SNR, which is what we do where the
receiver only estimates H.
"""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from mimo.kernels.jit import kernel
from mimo.kernels.lanes import Words
from mimo.link.spec import Link
from mimo.stats.draws import Purpose
from mimo.sttc.code import Code
from mimo.sttc.families import family_of
from mimo.sttc.frames import Draws, Frames, batches
from mimo.sttc.link import AnyCode, counts_on_factor

_SETTLES_FROM_DB = -30  # Far below, float32 loses the signal in the noise: right may be luck.


def count_errors(
    codes: Sequence[AnyCode],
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
    grids = dict.fromkeys(codes, snr_db)
    counts = dict(zip(grids, count_by_group(grids, link, trials, seed, purpose, 1), strict=True))
    return np.array([counts[code][..., 0] for code in codes], np.int64)


def count_by_group(
    grids: Mapping[AnyCode, Sequence[float]],
    link: Link,
    trials: range,
    seed: int,
    purpose: Purpose,
    groups: int,
) -> list[NDArray[np.int64]]:
    """Count likewise, but each code at its own SNRs, and add by frame number mod `groups`.

    Each code's result has the shape (SNRs, 3, groups).
    """
    codes = list(grids)
    counts = [np.zeros((len(grids[code]), 3, groups), np.int64) for code in codes]
    drawn = batches(codes, link, trials, seed, purpose, is_triangular=counts_on_factor(link))
    for draws, sharing, _ in drawn:
        for position in sharing:
            code = codes[position]
            errors = family_of(code).sweep(code, draws, grids[code])
            _add(errors, draws.trials.start % groups, counts[position])
    return counts


def sweep(code: Code, draws: Draws, snr_db: Sequence[float]) -> Words:
    """Count the bit errors of one batch: shape (SNRs, frames)."""
    frames = Frames(code, draws)
    errors = np.zeros((len(snr_db), len(frames.index)), np.int32)
    rising = sorted(range(len(snr_db)), key=lambda point: snr_db[point])
    for point in rising:
        estimate = None if draws.link.knows_channel else draws.estimate(snr_db[point])
        wrong = frames.bit_errors(frames.decode(10 ** (-snr_db[point] / 20), estimate))
        errors[point][frames.index] = wrong
        may_settle = draws.link.has_convex_decisions and snr_db[point] >= _SETTLES_FROM_DB
        if may_settle and point != rising[-1]:
            frames.keep(wrong > 0)
            if not len(frames.index):
                break
    return errors


@kernel
def _add(errors: Words, first_group: int, counts: NDArray[np.int64]) -> None:
    groups = counts.shape[2]
    for point in range(len(errors)):
        for offset in range(groups):
            failed = wrong = squared = 0
            for each in errors[point, offset::groups]:
                failed, wrong, squared = failed + (each > 0), wrong + each, squared + each * each
            for kind, total in enumerate((failed, wrong, squared)):
                counts[point, kind, (first_group + offset) % groups] += total
