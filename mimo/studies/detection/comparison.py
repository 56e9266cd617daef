"""`mimo compare`: which detector is better, and by how many dB, by a paired sequential test."""

import math
from collections.abc import Iterator, Mapping
from statistics import NormalDist
from typing import Annotated, Any, Unpack

import numpy as np
from pydantic import Field

from mimo.detection.detector import Detector
from mimo.errors import MissingModel, SpecError
from mimo.link.snr import LIMIT_DB
from mimo.link.spec import Link
from mimo.report.comparison import DetectorComparison
from mimo.stats.counted import CountedCrossing
from mimo.stats.crossing_search import STEP_DB, CrossingSearch, Points
from mimo.stats.paired import Gain, paired_gain
from mimo.sttc.design.target import HIGHEST_RATE, LOWEST_RATE
from mimo.studies.detection.curves import DetectOptions
from mimo.studies.detection.detectors import resolve_detectors
from mimo.studies.detection.devices import gpu_detectors
from mimo.studies.detection.groups import Counter, Metric
from mimo.studies.detection.preparation import (
    choose_link,
    link_notes,
    prepared,
    require_priors,
    usual_cap,
)
from mimo.studies.framework.arguments import MOST_FRAMES, Count, Seed, as_list
from mimo.studies.framework.gpus import or_on_cpu
from mimo.studies.framework.study import study
from mimo.studies.sequential import Confidence, PrecisionDb, SequentialTest, ToleranceDb
from mimo.tables.detection_groups import DETECTION_GROUPS

DEFAULT_BER = 1e-3
DEFAULT_BLOCK_ERROR_RATE = 1e-2
CAP_ERRORS = 10_000  # At a low target the default cap rises, to allow about this many errors.
WIDE_DB = 0.5

Rate = Annotated[float, Field(ge=LOWEST_RATE, le=HIGHEST_RATE)]


@study
def compare(
    first: Any,
    second: Any,
    *,
    ber: Rate | None = None,
    ser: Rate | None = None,
    fer: Rate | None = None,
    tolerance_db: ToleranceDb | None = None,
    precision_db: PrecisionDb | None = None,
    confidence: Confidence | None = None,
    frames: Count | None = None,
    held_out: bool = False,
    gpu: bool | None = None,
    seed: Seed = 0,
    **options: Unpack[DetectOptions],
) -> DetectorComparison:
    """Say which of two detectors needs less SNR for a target error rate, and by how many dB.

    The link is 4x4 QPSK on i.i.d. Rayleigh fading, unless flags or a model say otherwise.

    Args:
        first: A detector as `mimo detect` takes it: a baseline such as kbest:k=16, a trained model,
            or your own function as file.py:name.
        second: The detector to compare it with.
        ber: The bit error rate to reach (default 1e-3, without --code).
        ser: A symbol error rate to reach instead.
        fer: A frame error rate to reach instead. A frame is one channel use or, with --code, one
            codeword, for which this is the default target (1e-2).
        tolerance_db: A gain known to be within this is a tie (default 0.05).
        precision_db: Go on until the gain is also known to within this many dB either way.
        confidence: The chance that the interval holds the true gain (default 0.99).
        frames: The most frames at one SNR (default 10,000,000, or 1,000,000 codewords, or
            10,000 / target if that is more).
        held_out: Draw only from the last fifth of --channels, which training never sees. A model
            that was trained on that file implies it.
        gpu: Ask a cluster for GPU tasks, or with --no-gpu stay on the CPU. A local GPU is tried
            without a flag.
        seed: Chooses the draws, which the detectors share.
    """
    given = _resolve(first, second)
    link = choose_link(dict(sorted(given.items())), held_out, options)
    metric, rate = _target({"ber": ber, "ser": ser, "fer": fer}, link)
    search = _search(link, rate)
    start = [search.first_db]
    ready = {
        label: prepared(label, each, link, start, DETECTION_GROUPS) for label, each in given.items()
    }
    detectors = {label: at(start) for label, at in ready.items()}
    require_priors(link, detectors)
    on_gpu = gpu_detectors(detectors, link, search.first_db, gpu)
    cap = frames or min(max(usual_cap(link), round(CAP_ERRORS / rate)), MOST_FRAMES)
    test = SequentialTest.from_flags(cap, confidence, tolerance_db, precision_db)
    labels = next(iter(given)), next(reversed(given))

    def run(uses_gpu: bool) -> tuple[Counter, list[CountedCrossing], Gain]:
        counter = Counter(ready, start, link, seed, metric, on_gpu if uses_gpu else ())
        # One detector under two labels is counted once, so it ties with itself exactly.
        points: Points = {counter.ids[label]: {} for label in labels}

        def look(frames: int, risk: float) -> tuple[list[CountedCrossing], list[Gain]]:
            found = search.look(points, counter.count, frames, risk / 4)
            ours, theirs = curves = [found[counter.ids[label]] for label in labels]
            return curves, [paired_gain(ours, theirs, risk, test.tolerance_db)]

        curves, [gain] = test.run(look)
        return counter, curves, gain

    counter, curves, gain = or_on_cpu(run, bool(on_gpu), "Detection", gpu)
    target = f"{metric.upper()} {np.format_float_scientific(rate, trim='-')}"
    notes = [f"SNR: {link.snr_meaning}.", *test.advice([gain], search.highest_db)]
    if precision_db is None and WIDE_DB < gain.gain_high - gain.gain_low < math.inf:
        notes.append("For a narrower interval, add --precision-db, as in --precision-db 0.1.")
    for label, curve in dict(zip(labels, curves, strict=True)).items():
        notes += _remarks(label, curve, counter)
    return DetectorComparison(
        *gain,
        frames=curves[0].frames,
        first=labels[0],
        second=labels[1],
        first_snr_db=curves[0].snr_db,
        second_snr_db=curves[1].snr_db,
        confidence=test.confidence,
        measure=f"SNR needed for {target} on {link}",
        notes=(*notes, *link_notes(link, detectors)),
    )


def _target(rates: Mapping[Metric, float | None], link: Link) -> tuple[Metric, float]:
    given = [(metric, rate) for metric, rate in rates.items() if rate is not None]
    if len(given) > 1:
        listed = " and ".join(f"--{metric} {rate:g}" for metric, rate in given)
        raise SpecError(f"{listed} are different targets. Give one of them.")
    if not link.outer_code:
        return given[0] if given else ("ber", DEFAULT_BER)
    if rates["ser"]:
        raise SpecError("A decoder decides no symbols, so --code has no --ser. Use --fer or --ber.")
    return given[0] if given else ("fer", DEFAULT_BLOCK_ERROR_RATE)


def _resolve(first: Any, second: Any) -> dict[str, Detector]:
    """Return the two detectors by label, or one if it was given twice."""
    for each in first, second:
        if isinstance(each, Mapping | list | tuple) and len(each) != 1:
            raise SpecError(f"Compare one detector with one other, not with {len(each)}.")
    try:
        return resolve_detectors([*as_list(first), *as_list(second)])
    except MissingModel as error:
        raise MissingModel(f"{error} For codes, use 'mimo sttc compare'.") from None


def _search(link: Link, rate: float) -> CrossingSearch:
    """Start where a lone stream without fading reaches the rate, which a detector seldom beats.

    End 30 dB above where a rate of 1 / SNR, the slowest fall without a floor, would reach it.
    """
    unfaded_db = 10 * math.log10(NormalDist().inv_cdf(rate) ** 2 * link.noise_at_0_db)
    highest_db = min(unfaded_db + 30 - 10 * math.log10(rate), LIMIT_DB + link.path_loss_db)
    limits = unfaded_db, unfaded_db - 40, highest_db
    return CrossingSearch(rate, *(STEP_DB * math.floor(each / STEP_DB) for each in limits))


def _remarks(label: str, curve: CountedCrossing, counter: Counter) -> Iterator[str]:
    if curve.snr_db == math.inf:
        lowest = min(counts.rate for counts in curve.points.values())
        yield f"The lowest {counter.metric.upper()} seen for {label} was {lowest:.1e}."
    near = (curve.nodes or curve.around) if curve.is_bracketed else curve.points
    if any((counter.ids[label], snr_db) in counter.bounded for snr_db in near):
        yield (
            f"In some frames {label} ran out of nodes, so true maximum likelihood may need less "
            "SNR. Allow more, as in ml:nodes=1e8."
        )
