"""Error rates and their 95% intervals, from weights: each frame's own estimate of the rate.

Weights can be heavy-tailed, and a sample that happens to lack the rare large ones looks both low
and precise. So the upper end allows for one more weight, well above those seen, and for what the
error events that are seldom drawn can add. A rate is unknown if that could double it, or if the
effective sample size (sum w)^2 / sum w^2 is under 50.
"""

import math
import sys
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from mimo.stats.intervals import TAIL, mean_bound

LEAST_EFFECTIVE_FRAMES = 50
RATES = ("fer", "ber")
POWERS = ("weight", "weight_squared", "weight_cubed", "weight_fourth")
WEIGHT_SUMS = tuple(f"{rate}_{power}" for rate in RATES for power in POWERS)
LARGEST_WEIGHT = 20
UNSEEN = 8  # The tail beyond the largest weight seen holds several times that weight.


def weighted_rates(totals: Mapping[str, Any]) -> dict[str, Any]:
    """Derive FER and BER with 95% intervals. A rate that is unknown is None, as are its ends.

    Args:
        totals: frames, left_out_weight, and each of `WEIGHT_SUMS`, summed over a point.

    Returns:
        What `count_rates` does, and the smaller of the two rates' `effective_frames`.
    """
    frames, derived, effective = totals["frames"], dict[str, Any](), []
    left_out = left_out_share(totals["left_out_weight"], totals["fer_weight"], LARGEST_WEIGHT)
    for rate in RATES:
        total, squares, _, fourths = (totals[f"{rate}_{power}"] for power in POWERS)
        # Below about 1e-77, fourth powers underflow, and nothing is known of the spread.
        effective.append(total**2 / squares if fourths > sys.float_info.min else 0)
        values: Sequence[float | None] = (None,) * 3
        if effective[-1] >= LEAST_EFFECTIVE_FRAMES and left_out < 1:
            low, high = _interval(frames, total, squares, fourths)
            values = [min(each, 1.0) for each in (total / frames, low, high * (1 + left_out))]
        derived.update(zip((rate, f"{rate}_low", f"{rate}_high"), values, strict=True))
    return {**derived, "effective_frames": int(min(effective))}


def left_out_share(left_out: float, total: float, largest: float) -> float:
    """Return how much the events that are seldom drawn can add to a total, as a share of it.

    Whatever would add more than four of the largest weights has, very probably, been drawn.
    """
    return min(left_out, 4 * largest) / total if total else math.inf


def unseen_weight(squares: Any, fourths: Any, bound: float) -> Any:
    """Return the weight to allow for, from sums that follow the largest but add over ranges."""
    return np.minimum(UNSEEN * np.sqrt(fourths / squares), bound)


def _interval(frames: int, total: float, squares: float, fourths: float) -> tuple[float, float]:
    unseen = float(unseen_weight(squares, fourths, LARGEST_WEIGHT))
    # Far below the ceiling, it plays no part; scaling keeps the Beta's parameters moderate.
    unit = min(1e6 * unseen, LARGEST_WEIGHT)
    total, squares, unseen = total / unit, squares / unit**2, unseen / unit
    return (
        unit * mean_bound(frames, total, squares, 0.0, TAIL),
        unit * mean_bound(frames, total, squares, unseen, 1 - TAIL),
    )
