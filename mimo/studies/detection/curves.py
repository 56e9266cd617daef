"""`mimo detect`: error-rate curves of detectors on one link, all on the same draws."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Unpack

from mimo.batch.job import Point, Row
from mimo.detection.detector import Detector
from mimo.detection.portions import least_frames
from mimo.link.snr import parse_snr
from mimo.link.spec import Link
from mimo.report.result import Rows
from mimo.stats.stopping import StopRule
from mimo.studies.curves import COLUMNS, CurveJob, measure_curves
from mimo.studies.detection.detectors import resolve_detectors
from mimo.studies.detection.devices import gpu_detectors
from mimo.studies.detection.links import CodedLinkFlags, default_snr
from mimo.studies.detection.preparation import (
    choose_link,
    curve_id,
    link_notes,
    passes_of,
    prepared,
    require_priors,
    training_notes,
    usual_cap,
)
from mimo.studies.framework.arguments import Count, Fraction, Many, RunOptions, Seed, Snr, as_list
from mimo.studies.framework.gpus import or_on_cpu
from mimo.studies.framework.study import study
from mimo.tables.detection import DETECTION, SYMBOL_SUMS, detection_rates
from mimo.tables.links import link_settings

if TYPE_CHECKING:
    from mimo.detection.chain import Chain

GPU_SHARE = 0.25  # Frames are drawn on the host, so one task alone cannot keep a GPU busy.


class DetectOptions(CodedLinkFlags, RunOptions, total=False):
    pass


@dataclass(frozen=True, eq=False)
class DetectionJob(CurveJob[Detector]):
    """Counts the errors of detectors. It carries their code, weights and channels."""

    gpus: float = 0

    table = DETECTION

    @property
    def block(self) -> int:  # type: ignore[override]
        return least_frames(self.link, self.subjects.values())

    def curve_id(self, subject: Detector) -> str:
        return curve_id(self.link, subject, self.seed)

    @cached_property
    def _chain(self) -> "Chain":
        from mimo.detection.chain import Chain

        by_curve = {curve: self.subject(curve) for curve in self.labels}
        return Chain(self.link, by_curve, self.seed, "cuda" if self.gpus else None)

    def __reduce__(self) -> tuple[Any, ...]:
        """Leave behind the detectors that were built here."""
        return type(self), (self.subjects, self.link, self.snr_db, self.seed, self.gpus)

    def measure(self, points: Sequence[Point], trials: range) -> Iterator[tuple[Point, Row]]:
        bits = len(trials) * self.link.information_bits
        for point, tally in self._chain.count(points, trials).items():
            yield point, self.row(point, {"bits": bits} | asdict(tally))

    def row(self, point: Point, sums: Row) -> Row:
        """Add the columns that say what was counted."""
        (curve, snr_db), link = point, self.link
        detector = self.subject(curve)
        meaningless = sums.keys() & SYMBOL_SUMS if link.outer_code else ()
        return {
            **sums,
            **dict.fromkeys(meaningless),
            **link_settings(link, **passes_of(link, detector)),
            "detector": detector.kind,
            "settings": json.dumps(detector.settings, sort_keys=True),
            "version": detector.version_on(link),
            "source_hash": detector.source_hash,
            "tx": link.tx,
            "modulation": link.modulation,
            "channel": link.channel_name,
            "ebn0_db": snr_db - link.snr_over_ebn0_db,
            "device": self._chain.device_of(curve) or "cpu",
        }


@study
def detect(
    detectors: Many[Any],
    *,
    snr: Snr | None = None,
    frames: Count | None = None,
    errors: Count | None = None,
    precision: Fraction | None = None,
    held_out: bool = False,
    gpu: bool | None = None,
    seed: Seed = 0,
    **options: Unpack[DetectOptions],
) -> Rows:
    """Measure the error rates of detectors on one link, all on the same draws.

    A frame is one channel use or, with --code, one codeword. The link is 4x4 QPSK on i.i.d.
    Rayleigh fading, unless flags or a model say otherwise.

    Args:
        detectors: mf, zf, lmmse, sic, pic, amp, oamp, ep, kbest or ml, with settings as in
            kbest:k=16; a trained model; or your own function, as file.py:name, module:name or
            file.py:Net:layers=5.
        snr: SNRs in dB, such as 8:13, 0:2:24 or 5,10,20. Default: 8:13 on the DetNet links, and
            0:4:24 on others, raised by any path loss. With --code, it starts near capacity.
        frames: Exactly this many frames a point (default 1000), or with --errors or --precision
            the most (default 10,000,000, or 1,000,000 codewords).
        errors: Stop a point once it has this many frame errors.
        precision: Stop a point once FER and BER are known to within this fraction, such as 0.1.
        held_out: Draw only from the last fifth of --channels, which training never sees. A model
            that was trained on that file implies it.
        gpu: Ask a cluster for GPU tasks, or with --no-gpu stay on the CPU. A local GPU is tried
            without a flag.
        seed: Chooses the draws.
    """
    given = resolve_detectors(as_list(detectors))
    link = choose_link(given, held_out, options)
    snr_db = parse_snr(snr or default_snr(link), link.path_loss_db)
    ready = {
        label: prepared(label, each, link, snr_db, DETECTION)(snr_db)
        for label, each in given.items()
    }
    require_priors(link, ready)
    on_gpu = gpu_detectors(ready, link, snr_db[0], gpu)
    on_cpu = {label: detector for label, detector in ready.items() if label not in on_gpu}

    rule = StopRule(frames, errors, precision, usual_cap(link))

    def rates(totals: Row) -> Row:
        return detection_rates(link.settings | totals)

    def measure(group: Mapping[str, Detector], uses_gpu: bool) -> list[Row]:
        job = DetectionJob(group, link, snr_db, seed, GPU_SHARE if uses_gpu else 0)
        return list(measure_curves(job, rule, rates)) if group else []

    rows = or_on_cpu(partial(measure, on_gpu), bool(on_gpu), "Detection", gpu)
    rows += measure(on_cpu, False)
    rows.sort(key=lambda row: list(ready).index(row["curve"]))
    return _present(rows, link, ready, rule)


def _present(
    rows: list[Row], link: Link, detectors: Mapping[str, Detector], rule: StopRule
) -> Rows:
    columns = [name for name in (*COLUMNS, "ser", "us_per_vector") if name in rows[0]]
    columns += ["stopped"] * rule.is_sequential
    notes = link_notes(link, detectors)
    if link.outer_code:
        falling = sorted(rows, key=lambda row: -row["snr_db"])
        lowest = {row["curve"]: row["snr_db"] for row in falling if row["fer"] < 0.5}
        notes += training_notes(detectors, lowest)
        notes.append(
            f"A frame is one codeword of {link.length} channel uses, so fer is the block error "
            "rate. ber counts information bits, and the time includes decoding."
        )
    if any(row["bounded_frames"] for row in rows):
        columns.append("bounded_frames")
        notes.append(
            "In bounded frames the search ran out of nodes, so those points may lie above true "
            "maximum likelihood. Allow more, as in ml:nodes=1e8."
        )
    return Rows(rows, columns, f"{link}. SNR: {link.snr_meaning}.", notes)
