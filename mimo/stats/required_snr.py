"""The SNR at which an error-rate curve reaches a target."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike


class Bracket(NamedTuple):
    """The last SNR with a rate above the target, the next one, and the crossing between them.

    An end that the points do not reach is infinite. The crossing is then NaN, as it is where the
    second rate is zero or unknown, and so has no logarithm.
    """

    above_db: float
    below_db: float
    snr_db: float


def bracket(snr_db: Sequence[float], rates: ArrayLike, target: float) -> Bracket:
    """Find where a curve comes down to a target for good, taking its logarithm as straight.

    Example:
        >>> bracket([10, 11, 12], [1, 0.1, 0.001], 0.01), bracket([10, 11], [0.1, 0], 0.01)[2]
        (Bracket(above_db=11, below_db=12, snr_db=11.5), nan)
    """
    curve = np.asarray(rates, float)
    if not len(above := np.flatnonzero(curve > target)):
        return Bracket(-math.inf, snr_db[0], math.nan)
    if (last := int(above[-1])) == len(curve) - 1:
        return Bracket(snr_db[last], math.inf, math.nan)
    left, right, before, after = snr_db[last], snr_db[last + 1], curve[last], curve[last + 1]
    share = math.log(before / target) / math.log(before / after) if after > 0 else math.nan
    return Bracket(left, right, left + (right - left) * share)


def knee_db(snr_db: Sequence[float], rates: ArrayLike, target: float) -> float:
    """Return by how much `bracket` may be too early, if the curve has a knee there, or else 0.

    At a knee, such as the top of a decoder's waterfall, the logarithm falls over twice as fast as
    in the step before. It is taken to be concave, and so to lie under the lines through the steps
    on either side.

    Example:
        >>> knee_db([9, 10, 11, 12], [1, 1, 1e-2, 1e-6], 0.1), knee_db([9, 10], [0.5, 0.05], 0.1)
        (0.25, 0.0)
    """
    left, right, crossing = bracket(snr_db, rates, target)
    if math.isnan(crossing):
        return 0.0
    step = snr_db.index(left)
    with np.errstate(divide="ignore", invalid="ignore"):
        excess = np.log10(np.asarray(rates, float) / target)
        # A curve that starts where nearly every frame fails was flat before.
        first = 0.0 if 10 ** excess[0] * target > 0.9 else math.nan
        slopes = np.r_[first, -np.diff(excess) / np.diff(snr_db), math.nan]
    before, within, after = slopes[step : step + 3]
    if not within > 2 * before:
        return 0.0
    latest = right + excess[step + 1] / after if after > within else right
    if before > 0:
        latest = min(latest, left + excess[step] / before)
    return float(latest - crossing)
