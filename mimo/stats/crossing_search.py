"""Choosing the SNRs at which to count errors, so that frames go near a curve's crossing.

The choice depends only on that curve's counts. So it is the same on any backend, against any
rival, and after an interruption.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from mimo.stats.counted import CountedCrossing, Counts

STEP_DB = 4.0
FINEST_DB = 1 / 64  # Halving keeps every SNR exact in binary, and within a grid's six decimals.

Point = tuple[str, float]  # A curve's name, and an SNR in dB.
Points = Mapping[str, dict[float, Counts]]
Count = Callable[[Sequence[Point], int], Mapping[Point, Counts]]


@dataclass(frozen=True)
class CrossingSearch:
    """Walks up from a first guess in coarse steps, and then bisects as the errors allow.

    A point gets no more frames once it is known to be above or below the rate, unless the crossing
    is interpolated from it.

    Attributes:
        first_db: The guess. Like the limits, it is a multiple of `STEP_DB`.
    """

    rate: float
    first_db: float
    lowest_db: float
    highest_db: float

    def look(
        self, points: Points, count: Count, frames: int, risk: float
    ) -> dict[str, CountedCrossing]:
        """Locate each curve's crossing as closely as `frames` frames a point allow.

        Args:
            points: Each curve's counts from earlier looks. They are added to.
            count: Returns the errors in the first so many frames of some points. It is given the
                points of all curves together, so that they can share their draws.
            frames: The most frames for a point.
            risk: The chance allowed that a point is placed on the wrong side of the rate.
        """
        while True:
            curves = {
                name: CountedCrossing(dict(own), self.rate, frames, risk)
                for name, own in points.items()
            }
            wanted = [(name, snr) for name, curve in curves.items() for snr in self._wanted(curve)]
            if not wanted:
                return curves
            for (name, snr_db), counts in count(wanted, frames).items():
                points[name][snr_db] = counts

    def _wanted(self, curve: CountedCrossing) -> list[float]:
        """Return the SNRs that should next have the curve's frames, or none if that is all."""
        if not curve.points:
            return [self.first_db]
        middle = _middle(curve)
        unsettled = [snr for snr in curve.points if snr <= curve.around[1] and curve.is_open(snr)]
        needs = (
            [*unsettled, *(() if middle else curve.nodes)],
            self._lower(curve),
            self._higher(curve)[:1],
            _around_dip(curve),
            middle,
            self._past(curve),
        )
        for snr_db in needs:
            if short := sorted({snr for snr in snr_db if _is_short(curve, snr)}):
                return short
        return []

    def _lower(self, curve: CountedCrossing) -> list[float]:
        """A step down, until the lowest point is above the rate."""
        lowest = min(curve.points)
        if lowest <= self.lowest_db or curve.points[lowest].is_above(curve.rate, curve.risk):
            return []
        return [STEP_DB * math.ceil(lowest / STEP_DB - 1)]

    def _higher(self, curve: CountedCrossing) -> list[float]:
        """The coarse steps that have not been taken, up to the first that reaches the rate."""
        last = min(curve.around[1], self.highest_db)
        steps = range(math.ceil(min(curve.points) / STEP_DB), math.floor(last / STEP_DB) + 1)
        return [STEP_DB * step for step in steps if STEP_DB * step not in curve.points]

    def _past(self, curve: CountedCrossing) -> list[float]:
        """A point that can show that the curve falls below the rate, and has no floor at it."""
        reached = curve.around[1]
        past = {snr: counts for snr, counts in sorted(curve.points.items()) if snr >= reached}
        if not past or any(counts.is_below(curve.rate, curve.risk) for counts in past.values()):
            return []
        for snr_db, counts in past.items():
            if curve.is_open(snr_db) and _is_short(curve, snr_db):
                return [snr_db]
            if counts.rate < curve.rate / 2:
                return []  # It lacks only frames.
        if (last := max(past)) >= self.highest_db:
            return []
        further = last + max(last - reached, STEP_DB)
        return [min(STEP_DB * math.floor(further / STEP_DB), self.highest_db)]


def _is_short(curve: CountedCrossing, snr_db: float) -> bool:
    return snr_db not in curve.points or curve.points[snr_db].frames < curve.frames


def _around_dip(curve: CountedCrossing) -> list[float]:
    """If no coarse step reaches the rate, each whole dB between the best one and its neighbours."""
    if curve.around[1] < math.inf:
        return []
    coarse = [snr for snr in curve.points if snr % STEP_DB == 0]
    best = min(coarse, key=lambda snr: (curve.points[snr].rate, snr))
    near = (best + offset for offset in range(1 - int(STEP_DB), int(STEP_DB)))
    return [snr for snr in near if min(coarse) < snr < max(coarse) and snr not in curve.points]


def _middle(curve: CountedCrossing) -> list[float]:
    """Halve the step around the crossing, if the rate's logarithm falls too far across it.

    With n errors the fall is kept near n^(-1/3). The slope then becomes exact as n grows, and the
    bias of interpolating, which goes as the fall squared, shrinks faster than the interval.
    """
    before, after = curve.around
    if not curve.is_bracketed or after - before <= FINEST_DB:
        return []
    above, below = curve.points[before], curve.points[after]
    fall = math.log(above.rate / (below.rate + above.burst / below.frames))
    return [(before + after) / 2] if fall > 4 * curve.errors ** (-1 / 3) else []
