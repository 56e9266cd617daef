"""Error-rate curves of codes and of detectors: their job, and its loop under a stop rule."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from mimo.batch.job import Job, Point, Row
from mimo.link.spec import Link
from mimo.stats.stopping import StopRule
from mimo.studies.framework.study import active_engine
from mimo.tables.labels import note_labels
from mimo.tables.links import link_settings

Rates = Callable[[Row], Mapping[str, Any]]
COLUMNS = ("curve", "snr_db", "frames", "fer", "fer_low", "fer_high", "ber", "ber_low", "ber_high")


@dataclass(frozen=True, eq=False)
class CurveJob[Subject](Job):
    """Codes or detectors at SNRs, with common random numbers. A point is (curve_id, snr_db).

    Attributes:
        subjects: By label. One that is given twice is run once, under its first label.
    """

    subjects: Mapping[str, Subject]
    link: Link
    snr_db: Sequence[float]
    seed: int = 0

    @abstractmethod
    def curve_id(self, subject: Subject) -> str:
        """Hash all that changes a curve's results."""

    @abstractmethod
    def measure(self, points: Sequence[Point], trials: range) -> Iterable[tuple[Point, Row]]:
        """Yield each point with the columns that are its subject's or its own."""

    @cached_property
    def labels(self) -> dict[str, str]:
        """The label of each curve_id."""
        labels: dict[str, str] = {}
        for label, subject in self.subjects.items():
            labels.setdefault(self.curve_id(subject), label)
        return labels

    def subject(self, curve_id: str) -> Subject:
        return self.subjects[self.labels[curve_id]]

    def points(self) -> list[Point]:
        return [(curve, float(snr_db)) for curve in self.labels for snr_db in self.snr_db]

    def run(self, points: Sequence[Point], trials: range) -> list[Row]:
        shared = {"rx": self.link.rx, "snr_convention": self.link.snr_convention, "seed": self.seed}
        shared |= link_settings(self.link)
        return [
            {"curve_id": curve, "label": self.labels[curve], "snr_db": snr_db} | shared | row
            for (curve, snr_db), row in self.measure(points, trials)
        ]


def measure_curves(job: CurveJob[Any], rule: StopRule, rates: Rates) -> list[Row]:
    """Give each point frames until the rule stops it, and return a row for each label and SNR.

    `rates` turns a point's totals into its rates and intervals, and any further values.
    """
    engine, points = active_engine(), job.points()
    ids = {label: job.curve_id(subject) for label, subject in job.subjects.items()}
    if not engine.dry_run:
        engine.folder.require_writable()
        note_labels(engine.folder, ids)
    stopped: dict[Point, Row] = {}
    for frames in rule.budgets():
        wanted = {point: frames for point in points if point not in stopped}
        if not wanted:
            break
        for point, totals in engine.totals(job, wanted).items():
            derived = rates(totals)
            if reason := rule.reason({**totals, **derived}):
                counts: Row = {
                    key: totals[key] for key in ("frame_errors", "bit_errors") if key in totals
                }
                head = {"snr_db": point[1], "frames": frames}
                stopped[point] = {**head, **derived, **counts, "stopped": reason}
    return [{"curve": label, **stopped[ids[label], snr]} for label in ids for snr in job.snr_db]
