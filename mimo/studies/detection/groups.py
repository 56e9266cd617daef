"""Counting detectors' errors by groups of frames, from which two curves' covariance follows."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import partial
from typing import Literal

from mimo.batch.job import Point, Row
from mimo.link.spec import Link
from mimo.stats.counted import Counts
from mimo.studies.detection.curves import GPU_SHARE, DetectionJob
from mimo.studies.detection.preparation import Prepared, curve_id
from mimo.studies.framework.study import active_engine
from mimo.tables.detection_groups import DETECTION_GROUPS, GROUPS

Metric = Literal["ber", "ser", "fer"]


class GroupsJob(DetectionJob):
    """Counts as `mimo detect` does, on the same frames, but keeps the groups apart."""

    table = DETECTION_GROUPS

    def measure(self, points: Sequence[Point], trials: range) -> Iterator[tuple[Point, Row]]:
        from mimo.detection.grouped import GroupedTally

        new_tally = partial(GroupedTally, trials.start, GROUPS)
        for point, tally in self._chain.count(points, trials, new_tally).items():
            sums = {name: getattr(tally, name) for name in self.table.sums}
            yield point, self.row(point, sums)


class Counter:
    """Counts one kind of error of some detectors, at SNRs that are chosen as it goes.

    Attributes:
        ids: The curve_id of each label.
        bounded: The points at which a search ran out of nodes.
    """

    def __init__(
        self,
        detectors: Mapping[str, Prepared],
        snr_db: Sequence[float],
        link: Link,
        seed: int,
        metric: Metric,
        on_gpu: Collection[str],
    ) -> None:
        self.metric, self.bounded = metric, set[Point]()
        self.ids = {label: curve_id(link, at(snr_db), seed) for label, at in detectors.items()}
        self._detectors, self._link, self._seed, self._on_gpu = detectors, link, seed, on_gpu
        self._points: set[Point] = set()
        self._jobs: list[GroupsJob] = []

    def count(self, points: Sequence[Point], frames: int) -> dict[Point, Counts]:
        """Store what is missing, and return the errors in the first `frames` frames."""
        if not self._points.issuperset(points):
            self._points.update(points)
            self._jobs = [self._job(uses_gpu) for uses_gpu in (True, False)]
        totals: dict[Point, Row] = {}
        for job in self._jobs:
            if wanted := {point: frames for point in points if point[0] in job.labels}:
                totals |= active_engine().totals(job, wanted)
        self.bounded.update(point for point, row in totals.items() if row["bounded_frames"])
        return {point: self._counts(row) for point, row in totals.items()}

    def _job(self, uses_gpu: bool) -> GroupsJob:
        """A job carries a plug-in's probes, so each new SNR needs a new one."""
        subjects = {
            label: at(sorted(snr for curve, snr in self._points if curve == self.ids[label]))
            for label, at in self._detectors.items()
            if (label in self._on_gpu) == uses_gpu
        }
        return GroupsJob(subjects, self._link, (), self._seed, GPU_SHARE if uses_gpu else 0)

    def _counts(self, totals: Row) -> Counts:
        units = {"ber": ("bit", self._link.information_bits), "ser": ("symbol", self._link.tx)}
        unit, in_frame = units.get(self.metric, ("frame", 1))
        by_group = totals[f"{unit}_errors_by_group"]
        squares = by_group.sum() if unit == "frame" else totals[f"{unit}_errors_squared"]
        return Counts(by_group / in_frame, float(squares) / in_frame**2, totals["frames"])
