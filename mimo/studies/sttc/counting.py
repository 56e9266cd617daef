"""The SNR that each code needs, found by counting where the rare-event estimator does not hold.

A curve may then have a floor, and one frame says nothing of another SNR. So errors are counted at
a few SNRs of each code's own, which are chosen as the counts come in.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from mimo.batch.job import Job, Point, Row
from mimo.report.selection import group
from mimo.stats.counted import CountedCrossing, Counts
from mimo.stats.crossing_search import STEP_DB, CrossingSearch, Points
from mimo.stats.draws import fingerprint
from mimo.stats.required_snr import bracket
from mimo.sttc.design.target import Target
from mimo.sttc.link import AnyCode, frame_bits
from mimo.studies.framework.study import active_engine
from mimo.tables.sttc_groups import STTC_GROUPS

if TYPE_CHECKING:
    from mimo.studies.sttc.targets import Measurement

_SCREENING_ERRORS = 8


@dataclass(frozen=True, eq=False)
class GroupsJob(Job):
    """Counts errors by groups of frames. A point is (curve_id, snr_db), at any SNR."""

    measurement: "Measurement"
    codes: Mapping[str, AnyCode]

    table = STTC_GROUPS
    block = 128

    def points(self) -> Sequence[Point]:
        """None in advance: each budget names its own."""
        return []

    def run(self, points: Sequence[Point], trials: range) -> list[Row]:
        from mimo.sttc.chain import count_by_group

        on, own = self.measurement, group(points, lambda point: point[0])
        grids = {self.codes[curve]: [snr_db for _, snr_db in each] for curve, each in own.items()}
        found = count_by_group(grids, on.target.link, trials, on.seed, on.purpose, on.groups)
        rows = []
        for curve, counts in zip(own, found, strict=True):
            columns = on.describe(code := self.codes[curve]).items()
            about = {name: value for name, value in columns if name in STTC_GROUPS.columns}
            rows += [
                {"curve_id": curve, "snr_db": snr_db, **about}
                | dict(zip(STTC_GROUPS.sums, (failed, wrong, int(squared.sum())), strict=True))
                for snr_db, (failed, wrong, squared) in zip(grids[code], counts, strict=True)
            ]
        return rows


class Counting[Entrant: AnyCode]:
    """Measures some codes against a target, with more frames each time."""

    def __init__(self, measurement: "Measurement", codes: Sequence[Entrant]) -> None:
        self._target = measurement.target
        self._codes = {fingerprint(measurement.id, *code.key): code for code in codes}
        self._job = GroupsJob(measurement, self._codes)
        self._points: Points = {curve: {} for curve in self._codes}

    def measure(self, frames: int, risk: float) -> dict[Entrant, CountedCrossing]:
        """Store what is missing, and return what `frames` frames an SNR say of each code.

        `risk` is the chance allowed that the interval of a gain between two of them misses.
        """
        target, grid = self._target, self._target.snr_db
        usual_db = 16 - 15 * math.log10(target.link.rx)
        steps = round(usual_db / STEP_DB), grid[0] // STEP_DB, -(-grid[-1] // STEP_DB)
        search = CrossingSearch(target.rate, *(STEP_DB * each for each in steps))
        found = search.look(self._points, self._count, frames, risk / 4)
        return {self._codes[curve]: crossing for curve, crossing in found.items()}

    def screen(self, frames: int) -> dict[Entrant, float]:
        """Find by bisection about where each code reaches `screening_rate`, to rank the codes.

        One that never does gets the highest SNR plus its rate there, so that a lower floor wins.
        """
        grid, rate = self._target.snr_db, screening_rate(self._target, frames)
        ends = dict.fromkeys(self._codes, (grid[0] - 1, grid[-1] + 1))
        seen: dict[Point, Counts] = {}
        while middles := [(name, (a + b) // 2 * 1.0) for name, (a, b) in ends.items() if b - a > 1]:
            seen |= self._count(middles, frames)
            for curve, snr_db in middles:
                (low, high), middle = ends[curve], int(snr_db)
                ends[curve] = (middle, high) if seen[curve, snr_db].rate > rate else (low, middle)

        def needed(curve: str, low: int, high: int) -> float:
            if high not in grid:
                return low + seen[curve, low].rate
            if low not in grid or not seen[curve, high].total:
                return high
            rates = seen[curve, low].rate, seen[curve, high].rate
            return bracket((low, high), rates, rate).snr_db

        return {self._codes[curve]: needed(curve, *around) for curve, around in ends.items()}

    def _count(self, points: Sequence[Point], frames: int) -> dict[Point, Counts]:
        totals = active_engine().totals(self._job, dict.fromkeys(points, frames))
        return {point: self._counts(self._codes[point[0]], row) for point, row in totals.items()}

    def _counts(self, code: AnyCode, totals: Row) -> Counts:
        if self._target.metric == "fer":
            failed = np.asarray(totals["frame_errors_by_group"], float)
            return Counts(failed, float(failed.sum()), totals["frames"])
        bits, squared = frame_bits(self._target.link, code), totals["bit_errors_squared"]
        return Counts(totals["bit_errors_by_group"] / bits, squared / bits**2, totals["frames"])


def screening_rate(target: Target, frames: int) -> float:
    """Return the target's rate, or a higher one if the frames would hold too few errors at it."""
    return target.rate * max(_SCREENING_ERRORS / (frames * target.fer), 1)
