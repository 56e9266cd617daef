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
