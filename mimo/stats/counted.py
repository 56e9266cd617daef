"""The SNR at which a curve of counted errors first comes down to a rate, and its uncertainty."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mimo.stats.intervals import mean_bound
from mimo.stats.paired import Error, Reals, group_deviations
from mimo.stats.required_snr import bracket

LEAST_ERRORS = 100
# A detector that seldom fails may then get half of a frame wrong. The errors at the target must
# amount to this many whole frames, so that bursts which have not been seen yet matter little.
LEAST_WHOLE_FRAMES = 16


@dataclass(frozen=True, eq=False)
class Counts:
    """The errors at one SNR. A frame's error is the fraction of it that is wrong.

    Attributes:
        by_group: The frames' errors, added by frame number mod groups.
        squares: The sum of their squares.
    """

    by_group: Reals
    squares: float
    frames: int

    @cached_property
    def total(self) -> float:
        return float(self.by_group.sum())

    @property
    def rate(self) -> float:
        return self.total / self.frames

    @property
    def burst(self) -> float:
        """The error of the frame in which a typical wrong bit or symbol lies."""
        return self.squares / self.total if self.total else 1.0

    def is_above(self, rate: float, risk: float) -> bool:
        """Whether the true rate is above `rate`. A yes is wrong with probability `risk`."""
        return self.rate > rate and self._bound(0.0, risk) > rate

    def is_below(self, rate: float, risk: float) -> bool:
        """The same for below, allowing for one more frame that is wholly wrong."""
        return self.rate < rate and self._bound(1.0, 1 - risk) < rate

    def _bound(self, extra: float, level: float) -> float:
        return mean_bound(self.frames, self.total, self.squares, extra, level)


@dataclass(frozen=True, eq=False)
class CountedCrossing:
    """What counts at some SNRs say of the lowest SNR at which the curve reaches a rate.

    It takes a parabola through the logarithms of three rates, where they are enough and lie nearly
    on a line. Otherwise it gives only bounds, which assume nothing of the curve's shape but that
    it has no dip between two points.

    Attributes:
        points: By SNR in dB. Those near the crossing have `frames` frames, and others fewer.
        risk: The chance allowed that a point is placed on the wrong side of the rate.
    """

    points: Mapping[float, Counts]
    rate: float
    frames: int
    risk: float

    @cached_property
    def around(self) -> tuple[float, float]:
        """The first SNR that seems to reach the rate, after the one before it. Or infinities."""
        reaching = (snr for snr, counts in self.points.items() if counts.rate <= self.rate)
        after = min(reaching, default=math.inf)
        return max((snr for snr in self.points if snr < after), default=-math.inf), after

    @property
    def is_bracketed(self) -> bool:
        return all(map(math.isfinite, self.around))

    @property
    def errors(self) -> float:
        """How many independent errors the frames are worth at the crossing."""
        return self.rate * self.frames / self.points[self.around[0]].burst

    @cached_property
    def nodes(self) -> tuple[float, ...]:
        """Three equally spaced SNRs to interpolate between, or none while errors are too few."""
        is_enough = self.is_bracketed and self.errors >= LEAST_ERRORS
        if not is_enough or self.rate * self.frames < LEAST_WHOLE_FRAMES:
            return ()
        before, after = self.around
        lower, higher = 2 * before - after, 2 * after - before
        if higher in self.points and lower not in self.points:
            return before, after, higher
        return lower, before, after

    @cached_property
    def snr_db(self) -> float:
        """The SNR needed: infinite if no point reaches the rate, NaN while that is not known."""
        low, high = self._bounds(self.risk)
        if low == math.inf:
            return math.inf
        if not self.nodes or math.isinf(high - low):
            return math.nan
        if self._parabola:
            return self._parabola[0]
        rates = [self.points[snr].rate for snr in self.around]
        return bracket(self.around, rates, self.rate).snr_db if rates[1] else sum(self.around) / 2

    @property
    def reached_db(self) -> float:
        """An SNR that is known to suffice."""
        return math.inf if math.isnan(self.snr_db) else self.snr_db

    @property
    def error(self) -> Error | None:
        """The error of `snr_db` to first order, or None where that would mislead."""
        return self._parabola[1] if self._parabola else None

    def interval(self, risk: float) -> tuple[float, float]:
        """Bound the SNR needed. Each end is wrong with probability `risk` at most."""
        return self.error.interval(self.snr_db, risk) if self.error else self._bounds(risk)

    def is_open(self, snr_db: float) -> bool:
        """Whether a point could still be on either side of the rate."""
        counts, test = self.points[snr_db], (self.rate, self.risk)
        return not (counts.is_above(*test) or counts.is_below(*test))

    def _bounds(self, risk: float) -> tuple[float, float]:
        """The last SNR up to which all points are above the rate, and the first that is below."""
        ordered, low = sorted(self.points.items()), -math.inf
        for snr_db, counts in ordered:
            if not counts.is_above(self.rate, risk):
                below = (snr for snr, each in ordered if each.is_below(self.rate, risk))
                return low, next(below, math.inf)
            low = snr_db
        return math.inf, math.inf

    @cached_property
    def _parabola(self) -> tuple[float, Error] | None:
        points = [self.points[snr] for snr in self.nodes]
        if not (points and all(counts.total for counts in points)):
            return None
        first, middle, _ = self.nodes
        logs = np.log([counts.rate / self.rate for counts in points])
        falls = -np.diff(logs)
        if falls.min() < max(falls.max() / 2, 3 / math.sqrt(self.errors)):
            return None  # The curve bends too much, as into a floor, or its slope is not known.
        unsettled = (snr for snr in self.points if snr < first and self.is_open(snr))
        if next(unsettled, None) is not None or self._bounds(self.risk)[1] == math.inf:
            return None  # The crossing may be elsewhere, or nowhere.

        # In steps u from the middle, the logarithm is logs[1] - fall u + bend u^2.
        fall, bend, step_db = falls.mean(), (falls[0] - falls[1]) / 2, middle - first
        slope = math.sqrt(fall**2 - 4 * bend * logs[1])
        u, straight = 2 * logs[1] / (fall + slope), logs[1] / falls[int(logs[1] > 0)]
        weights = np.array([u * (u - 1) / 2, 1 - u**2, u * (u + 1) / 2])
        sums = np.stack([counts.by_group for counts in points], axis=1)
        to_db, total = step_db / slope, self.rate * self.frames
        return float(middle + u * step_db), Error(
            group_deviations(sums, self.frames) @ weights * to_db,
            unseen_db=math.log1p(1 / total) * to_db,
            grain_db=to_db / self.errors,
            # The parabola's own error is of a higher order than its distance from the line.
            bias_db=float(abs(u - straight) * step_db),
        )
