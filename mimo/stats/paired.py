"""Where error-rate curves cross a target, and paired intervals for the gap between two of them.

Frames are dealt into groups by their number. Codes meet common random numbers, so the
differences between their groups give the variance of any gap, with no sums kept for each pair.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mimo.stats.required_snr import bracket
from mimo.stats.weighted import LEAST_EFFECTIVE_FRAMES, unseen_weight

Reals = NDArray[np.float64]
Winner = Literal["first", "second", "tie", "undecided", "neither"]


class _Error(NamedTuple):
    by_group: Reals
    unseen_db: float


@dataclass(frozen=True, eq=False)
class Crossing:
    """A falling curve, estimated as a mean over frames, and the SNR at which it meets a rate.

    Attributes:
        grid_db: The curve's SNRs. Between them, its logarithm is taken as straight.
        sums: The frames' estimates, added by frame number mod groups, shape (groups, SNRs).
        powers: The sums of their squares and of their fourth powers, shape (2, SNRs).
        frames: How many frames were added.
        largest: A bound on one frame's estimate.
        rate: The target.
        may_hide_errors: Whether rare frames with large estimates can decide the rate, with no sign
            of them in the other frames.
    """

    grid_db: range
    sums: Reals
    powers: Reals
    frames: int
    largest: float
    rate: float
    may_hide_errors: bool = False

    @property
    def frames_to_trust(self) -> int:
        """With fewer frames than this, the SNR needed may be any amount above `snr_db`."""
        return round(LEAST_EFFECTIVE_FRAMES / self.rate) if self.may_hide_errors else 0

    @cached_property
    def curve(self) -> Reals:
        """The estimated rate at each SNR."""
        return np.asarray(self.sums.sum(axis=0) / self.frames)

    @cached_property
    def snr_db(self) -> float:
        """The SNR needed; infinite if the curve never falls that far, NaN if errors are too few."""
        above_db, below_db, snr_db = bracket(self.grid_db, self.curve, self.rate)
        return below_db if math.isinf(below_db - above_db) else snr_db

    @property
    def reached_db(self) -> float:
        """The least SNR that is known to suffice."""
        return self._bounds(self.rate)[1]

    def _bounds(self, rate: float) -> tuple[float, float]:
        above_db, below_db, snr_db = bracket(self.grid_db, self.curve, rate)
        if math.isnan(snr_db):
            return (above_db if below_db < math.inf else math.inf), below_db
        return snr_db, snr_db

    @cached_property
    def error(self) -> _Error | None:
        """The error of `snr_db` to first order, or None where that would mislead."""
        if not self.grid_db[0] < self.snr_db < self.grid_db[-1] or self.curve[-1] > self.rate / 2:
            return None
        point, beyond = divmod(self.snr_db - self.grid_db.start, 1)
        around = slice(int(point), int(point) + 2)
        rates, totals = self.curve[around], self.curve[around] * self.frames
        squares, fourths = self.powers[:, around]
        if (totals**2 <= LEAST_EFFECTIVE_FRAMES * squares).any():
            return None
        groups = len(self.sums)
        sizes = self.frames // groups + (np.arange(groups) < self.frames % groups)
        relative = self.sums[:, around] / totals - sizes[:, None] / self.frames
        # A sample that lacks the rare large estimates looks both low and precise: allow for one.
        unseen = unseen_weight(squares, fourths, self.largest) / totals
        to_db = np.array([1 - beyond, beyond]) / math.log(rates[0] / rates[1])
        is_trusted = self.frames >= self.frames_to_trust
        return _Error(relative @ to_db, float(np.log1p(unseen) @ to_db) if is_trusted else math.inf)

    def interval(self, risk: float) -> tuple[float, float]:
        """Bound the SNR needed. Each end is wrong with probability `risk` at most.

        With few effective frames we use Bernstein's inequality, which holds for any bounded
        estimates: at the true SNR the curve is unlikely to be outside two rates around the target.
        """
        if self.error:
            margin = _margin(self.error.by_group, risk)
            return self.snr_db - margin, self.snr_db + margin + self.error.unseen_db
        spread = -math.log(risk) * self.largest / self.frames
        most = self.rate + spread / 3 + math.sqrt(spread**2 / 9 + 2 * spread * self.rate)
        least = self.rate - math.sqrt(2 * spread * self.rate)
        return self._bounds(most)[0], self._bounds(least)[1] if least > 0 else math.inf


class Gain(NamedTuple):
    """How much less SNR the first of two codes needs, with its interval. NaN where unknown."""

    winner: Winner
    gain_db: float
    gain_low: float
    gain_high: float


def paired_gain(first: Crossing, second: Crossing, risk: float, tolerance_db: float) -> Gain:
    """Compare two curves that were measured on the same frames.

    Args:
        first: One curve.
        second: The other.
        risk: The chance allowed that the interval misses. A sequential test divides its own
            among its looks.
        tolerance_db: A gain known to be within this of zero is a tie.
    """
    gain = second.snr_db - first.snr_db
    if first is second and math.isfinite(first.snr_db):
        low = high = 0.0
    elif first.error and second.error:
        margin = _margin(second.error.by_group - first.error.by_group, risk / 2)
        low, high = gain - margin - first.error.unseen_db, gain + margin + second.error.unseen_db
    else:
        first_low, first_high = first.interval(risk / 4)
        second_low, second_high = second.interval(risk / 4)
        if first_low == second_low == math.inf:
            return Gain("neither", math.nan, math.nan, math.nan)
        low = second_low - first_high if first_high < math.inf else -math.inf
        high = second_high - first_low if second_high < math.inf else math.inf
    if -tolerance_db <= low and high <= tolerance_db:
        return Gain("tie", gain, low, high)
    return Gain("first" if low > 0 else "second" if high < 0 else "undecided", gain, low, high)


def _margin(deviations: Reals, risk: float) -> float:
    from scipy.special import stdtrit

    groups = len(deviations)
    variance = float(deviations @ deviations) * groups / (groups - 1)
    return -float(stdtrit(groups - 1, risk)) * math.sqrt(variance)
