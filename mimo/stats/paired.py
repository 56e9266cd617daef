"""Where error-rate curves cross a target, and paired intervals for the gap between two of them.

Frames are dealt into groups by their number. Curves have common random numbers, so the
differences between their groups give the variance of any gap, with no sums kept for each pair.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from mimo.stats.required_snr import Bracket, bracket
from mimo.stats.weighted import LEAST_EFFECTIVE_FRAMES, left_out_share, unseen_weight

Reals = NDArray[np.float64]
Winner = Literal["first", "second", "tie", "undecided", "neither"]


class Error(NamedTuple):
    """The error of an SNR, or of a gap between two, to first order.

    Attributes:
        by_group: What each group of frames adds to it.
        unseen_db: How much higher the truth may be, through frames too rare to have been seen.
        grain_db: What one counted error adds. Few of them have a variance that is itself unsure.
        bias_db: How far interpolating between SNRs may have moved it, either way.
    """

    by_group: Reals
    unseen_db: float
    grain_db: float = 0.0
    bias_db: float = 0.0

    def margin(self, risk: float) -> float:
        """How far the truth may lie to one side, by Student's t, without `unseen_db`."""
        from scipy.special import stdtrit

        groups = len(self.by_group)
        t = -float(stdtrit(groups - 1, risk))
        variance = float(self.by_group @ self.by_group) * groups / (groups - 1)
        # With t^2 more errors in the variance, this covers a Poisson count down to zero.
        return t * math.sqrt(variance + (t * self.grain_db) ** 2) + self.bias_db

    def interval(self, snr_db: float, risk: float) -> tuple[float, float]:
        """Bound an SNR that has this error. Each end is wrong with probability `risk`."""
        margin = self.margin(risk)
        return snr_db - margin, snr_db + margin + self.unseen_db


class Needed(Protocol):
    """The SNR that a curve needs for a target, as `Crossing` describes it."""

    @property
    def frames(self) -> int: ...

    @property
    def snr_db(self) -> float: ...

    @property
    def reached_db(self) -> float: ...

    @property
    def error(self) -> Error | None: ...

    def interval(self, risk: float) -> tuple[float, float]: ...


def group_deviations(sums: Reals, frames: int) -> Reals:
    """Return each group's share of the total less its share of the frames, shape (groups, SNRs)."""
    groups = len(sums)
    sizes = frames // groups + (np.arange(groups) < frames % groups)
    return np.asarray(sums / sums.sum(axis=0) - sizes[:, None] / frames)


@dataclass(frozen=True, eq=False)
class Crossing:
    """A falling curve, estimated as a mean over frames, and the SNR at which it meets a rate.

    Attributes:
        grid_db: The curve's SNRs. Between them, its logarithm is taken as straight.
        sums: The frames' estimates, added by frame number mod groups, shape (groups, SNRs).
        powers: The sums of their squares and of their fourth powers, shape (2, SNRs).
        frames: How many frames were added.
        rate: The target.
        largest: A bound on one frame's estimate.
        left_out: A bound on what events that are seldom drawn can add, as a share of the rate.
    """

    grid_db: range
    sums: Reals
    powers: Reals
    frames: int
    rate: float
    largest: float
    left_out: float = 0.0

    @cached_property
    def curve(self) -> Reals:
        """The estimated rate at each SNR."""
        return np.asarray(self.sums.sum(axis=0) / self.frames)

    @cached_property
    def snr_db(self) -> float:
        """The SNR needed: infinite if the curve never falls that far, NaN if it has no bound."""
        low, high = self.interval(0.025)
        above_db, below_db, snr_db = self._bracket
        if math.isinf(below_db - above_db):
            snr_db = below_db
        return snr_db if high < math.inf or low == math.inf else math.nan

    @cached_property
    def _bracket(self) -> Bracket:
        return bracket(self.grid_db, self.curve, self.rate)

    @property
    def reached_db(self) -> float:
        """An SNR that seems to suffice, however few the frames. A search ranks codes by it."""
        return self._bounds(self.rate)[1]

    def _bounds(self, rate: float) -> tuple[float, float]:
        above_db, below_db, snr_db = bracket(self.grid_db, self.curve, rate)
        if math.isnan(snr_db):
            return (above_db if below_db < math.inf else math.inf), below_db
        return snr_db, snr_db

    @cached_property
    def error(self) -> Error | None:
        """The error of `snr_db` to first order, or None where that would mislead."""
        expected = self.rate * self.frames
        left_out = left_out_share(self.left_out * expected, expected, self.largest)
        if not self._bracket.snr_db < self.grid_db[-1] or self.curve[-1] > self.rate / 2:
            return None
        point, beyond = divmod(self._bracket.snr_db - self.grid_db.start, 1)
        around = slice(int(point), int(point) + 2)
        rates, totals = self.curve[around], self.curve[around] * self.frames
        squares, fourths = self.powers[:, around]
        if (totals**2 <= LEAST_EFFECTIVE_FRAMES * squares).any() or left_out >= 1:
            return None
        relative = group_deviations(self.sums[:, around], self.frames)
        # A sample that lacks the rare large estimates looks both low and precise: allow for one.
        unseen = unseen_weight(squares, fourths, self.largest) / totals
        to_db = np.array([1 - beyond, beyond]) / math.log(rates[0] / rates[1])
        return Error(relative @ to_db, float(np.log((1 + unseen) / (1 - left_out)) @ to_db))

    def interval(self, risk: float) -> tuple[float, float]:
        """Bound the SNR needed. Each end is wrong with probability `risk` at most.

        With few effective frames we use Bernstein's inequality, which holds for any bounded
        estimates: at the true SNR the curve is unlikely to be outside two rates around the target.
        """
        if self.error:
            return self.error.interval(self._bracket.snr_db, risk)
        spread = -math.log(risk) * self.largest / self.frames
        most = self.rate + spread / 3 + math.sqrt(spread**2 / 9 + 2 * spread * self.rate)
        least = self.rate - math.sqrt(2 * spread * self.rate)
        return self._bounds(most)[0], self._bounds(least)[1] if least > 0 else math.inf


class Gain(NamedTuple):
    """How much less SNR the first of two curves needs, with its interval. NaN where unknown."""

    winner: Winner
    gain_db: float
    gain_low: float
    gain_high: float


def paired_gain(first: Needed, second: Needed, risk: float, tolerance_db: float) -> Gain:
    """Compare two curves that were measured on the same frames.

    Args:
        first: One curve.
        second: The other.
        risk: The chance allowed that the interval misses. A sequential test divides its own
            among its looks.
        tolerance_db: A gain known to be within this of zero is a tie.
    """
    gain = second.snr_db - first.snr_db
    if first is second and first.reached_db < math.inf:
        gain = low = high = 0.0
    elif (ours := first.error) and (theirs := second.error):
        grain_db, bias_db = max(ours.grain_db, theirs.grain_db), ours.bias_db + theirs.bias_db
        margin = Error(theirs.by_group - ours.by_group, 0.0, grain_db, bias_db).margin(risk / 2)
        low, high = gain - margin - ours.unseen_db, gain + margin + theirs.unseen_db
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
