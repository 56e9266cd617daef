"""Error rates and their 95% intervals, from weights: each frame's own estimate, in [0, 1].

Weights can be heavy-tailed, and a sample that happens to lack the rare large ones looks both low
and precise. Two guards keep the intervals honest: none is given below an effective sample size
(sum w)^2 / sum w^2 of 50, and the upper end allows for one more weight, well above those seen.

Without full rank, the rate is decided by rare frames with weights near 1, however small the others
are, and a sample without them gives no hint of it. The effective size is then at most the sum of
the FER weights: the errors that counting would expect to have seen.
"""

import sys
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from mimo.stats.intervals import TAIL, mean_bound

LEAST_EFFECTIVE_FRAMES = 50
RATES = ("fer", "ber")
POWERS = ("weight", "weight_squared", "weight_cubed", "weight_fourth")
WEIGHT_SUMS = tuple(f"{rate}_{power}" for rate in RATES for power in POWERS)

# The tail beyond the largest weight holds several times that weight. Without this factor, printed
# intervals of some 4-state codes on 2 or 4 receive antennas missed the truth more often than not.
UNSEEN = 8


def weighted_rates(totals: Mapping[str, Any]) -> dict[str, Any]:
    """Derive FER and BER with 95% intervals, whose ends are None where they cannot be trusted.

    Args:
        totals: full_rank, frames, and each of `WEIGHT_SUMS`, summed over a point.

    Returns:
        What `count_rates` does, and the smaller of the two rates' `effective_frames`.
    """
    frames, derived, effective = totals["frames"], {}, []
    most = frames if totals["full_rank"] else totals["fer_weight"]
    for rate in RATES:
        sums = [totals[f"{rate}_{power}"] for power in POWERS]
        # Below about 1e-77, fourth powers underflow, and nothing is known of the spread.
        effective.append(min(sums[0] ** 2 / sums[1], most) if sums[3] > sys.float_info.min else 0)
        is_trusted = effective[-1] >= LEAST_EFFECTIVE_FRAMES
        low, high = _interval(frames, sums) if is_trusted else (None, None)
        derived.update({rate: sums[0] / frames, f"{rate}_low": low, f"{rate}_high": high})
    return {**derived, "effective_frames": int(min(effective))}


def unseen_weight(squares: Any, fourths: Any, bound: float) -> Any:
    """Return the weight to allow for, from sums that follow the largest but add over ranges."""
    return np.minimum(UNSEEN * np.sqrt(fourths / squares), bound)


def _interval(frames: int, sums: Sequence[float]) -> tuple[float, float]:
    total, squares, _, fourths = sums
    unseen = float(unseen_weight(squares, fourths, 1.0))
    # Far below 1, that ceiling plays no part; scaling keeps the Beta's parameters moderate.
    unit = min(1e6 * unseen, 1.0)
    total, squares, unseen = total / unit, squares / unit**2, unseen / unit
    return (
        unit * mean_bound(frames, total, squares, 0.0, TAIL),
        unit * mean_bound(frames, total, squares, unseen, 1 - TAIL),
    )
