"""Which code is better, and by how many dB: a paired sequential test."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal, Unpack

from mimo.batch.job import Row
from mimo.errors import SpecError
from mimo.link.snr import parse_snr
from mimo.link.spec import Link
from mimo.microsim.competition import FACTORS, factors, first_wins
from mimo.report.comparison import SNR_MEANING, Comparison
from mimo.report.result import Rows
from mimo.stats.paired import Gain, Needed, paired_gain
from mimo.stats.stopping import PLAIN_FRAMES
from mimo.sttc.catalogue import entries_of_size
from mimo.sttc.code import PSK_NAMES, Code
from mimo.sttc.design.symmetry import equivalent
from mimo.sttc.design.target import Target
from mimo.sttc.link import AnyCode, describe_link
from mimo.studies.framework.arguments import Count, Seed, flag
from mimo.studies.framework.study import active_engine, study
from mimo.studies.sequential import Confidence, PrecisionDb, SequentialTest, ToleranceDb
from mimo.studies.sttc.code_lists import CodeLike, Psk, code_notes, resolve_any_code, trellis_codes
from mimo.studies.sttc.curves import CountJob, unaided_notes
from mimo.studies.sttc.links import CodeOptions, code_link
from mimo.studies.sttc.targets import Measurement

PAPER_SNR = "0:2:24"

Labelled = tuple[str, AnyCode]


@study
def sttc_compare(
    first: CodeLike,
    second: CodeLike | None = None,
    *,
    against: Literal["catalogue"] | None = None,
    fer: float | None = None,
    ber: float | None = None,
    rule: Literal["snr", "paper"] = "snr",
    psk: Psk | None = None,
    tolerance_db: ToleranceDb | None = None,
    precision_db: PrecisionDb | None = None,
    confidence: Confidence | None = None,
    frames: Count | None = None,
    seed: Seed = 0,
    **options: Unpack[CodeOptions],
) -> Comparison | Rows:
    """Say which of two codes needs less SNR for a target error rate, and by how many dB.

    Args:
        first: A catalogue name such as tarokh-4 or alamouti, or a generator such as 2013/2201.
        second: The code to compare it with.
        against: Instead of a second code, rank the code among the catalogue's codes of its size.
        fer: The frame error rate to reach (default 1e-2).
        ber: A bit error rate to reach instead.
        rule: snr compares the SNR needed. paper is the microsimulation paper's competition between
            two simulated BER curves, which gives no gain and no confidence.
        psk: The PSK order of generators: 2, 4 (the default) or 8. Names bring their own.
        tolerance_db: A gain known to be within this is a tie (default 0.05).
        precision_db: Go on until the gain is also known to within this many dB either way.
        confidence: The chance that the interval holds the true gain (default 0.99).
        frames: The most frames (default 1,048,576); under the paper's rule, the frames (1000).
        seed: Chooses the draws, which the codes share.
    """
    if (second is None) == (against is None):
        raise SpecError("Give either a second code or --against catalogue.")
    link, ours = code_link(options), resolve_any_code(first, psk)
    if rule == "paper":
        _refuse_under_paper_rule(
            against=against, fer=fer, ber=ber,
            tolerance_db=tolerance_db, precision_db=precision_db, confidence=confidence,
        )  # fmt: skip
        return _compete(ours, _opponent(ours, second, psk), link, frames or PLAIN_FRAMES, seed)

    test = SequentialTest.from_flags(frames, confidence, tolerance_db, precision_db)
    measurement = Measurement(Target.chosen(link, fer, ber), seed)
    if against:
        return _rank(ours, measurement, test)
    return _compare(ours, _opponent(ours, second, psk), measurement, test)


def _opponent(first: Labelled, second: object, psk: int | None) -> Labelled:
    label, code = resolve_any_code(second, psk)
    if label == first[0] and code != first[1]:
        raise SpecError(f"Two different codes are named {label!r}. Rename one of them.")
    return label, code


def _gains(
    code: AnyCode, others: Sequence[AnyCode], measurement: Measurement, test: SequentialTest
) -> tuple[list[Needed], list[Gain]]:
    """Return the curves of the code and the others, and its gain over each of them."""
    # Codes that differ only in name share one measurement, so they tie exactly.
    link = measurement.target.link
    trellises = [each for each in (code, *others) if isinstance(each, Code)]
    alike = [each for each in trellises if isinstance(code, Code) and equivalent(code, each, link)]
    entrants = [min(alike) if each in alike else each for each in (code, *others)]
    job = measurement.job(sorted(entrants, key=str))

    def look(frames: int, risk: float) -> tuple[list[Needed], list[Gain]]:
        measured: Mapping[AnyCode, Needed] = job.measure(frames, risk)
        ours, *theirs = curves = [measured[each] for each in entrants]
        return curves, [paired_gain(ours, other, risk, test.tolerance_db) for other in theirs]

    return test.run(look, len(others))


def _compare(
    first: Labelled, second: Labelled, measurement: Measurement, test: SequentialTest
) -> Comparison:
    (ours, theirs), [gain] = _gains(first[1], [second[1]], measurement, test)
    target, codes = measurement.target, dict([first, second])
    remarks = *unaided_notes(codes, target.link), *_remarks(codes)
    return Comparison(
        *gain,
        frames=ours.frames,
        first=first[0],
        second=second[0],
        first_snr_db=ours.snr_db,
        second_snr_db=theirs.snr_db,
        confidence=test.confidence,
        measure=f"SNR needed for {target.in_words}",
        notes=(*test.advice([gain], target.snr_db[-1]), *remarks),
    )


def _rank(ours: Labelled, measurement: Measurement, test: SequentialTest) -> Rows:
    (label, code), target = ours, measurement.target
    if not isinstance(code, Code):
        raise SpecError(
            f"{label} is a block code, and the catalogue ranks trellis codes of equally many "
            "states. Name a second code instead; `mimo sttc codes` lists them."
        )
    size = f"{code.states}-state {PSK_NAMES[code.psk]} code for {code.tx} transmit antenna(s)"
    entries = entries_of_size(code.psk, code.tx, code.states)
    if not (others := [entry for entry in entries if entry.name != label]):
        raise SpecError(
            f"The catalogue has no other {size} to rank {label} against. "
            "Name a second code instead; `mimo sttc codes` lists them."
        )
    curves, gains = _gains(code, [entry.code for entry in others], measurement, test)
    entrants = [(label, code, "yours"), *((e.name, e.code, e.provenance) for e in others)]
    verdicts = [dict.fromkeys(Gain._fields), *(gain._asdict() for gain in gains)]
    rows: list[Row] = [
        {"code": name, "generator": str(each), "snr_db": curve.snr_db, **verdict}
        | {"frames": curve.frames, "provenance": provenance}
        for (name, each, provenance), curve, verdict in zip(entrants, curves, verdicts, strict=True)
    ]
    rows.sort(key=lambda row: (math.isnan(row["snr_db"]), row["snr_db"]))
    ranks = [n if math.isfinite(row["snr_db"]) else None for n, row in enumerate(rows, start=1)]
    title = f"SNR needed for {target.in_words}; {curves[0].frames:,} paired frames."
    legend = (
        f"Each row compares {label} (first) with that row's code (second). "
        f"All intervals hold together with {test.confidence * 100:g}% confidence."
    )
    return Rows(
        [{"rank": rank, **row} for rank, row in zip(ranks, rows, strict=True)],
        ["rank", "code", "snr_db", *Gain._fields, "provenance"],
        title,
        [legend, SNR_MEANING, *test.advice(gains, target.snr_db[-1]), *code_notes({label: code})],
    )


def _refuse_under_paper_rule(**options: object) -> None:
    for name, value in options.items():
        if value is not None:
            raise SpecError(
                f"{flag(name)} {value} has no meaning under --rule paper, which compares the "
                "whole BER curves of two codes. Leave one of them out."
            )


def _compete(first: Labelled, second: Labelled, link: Link, frames: int, seed: int) -> Comparison:
    snr_db, codes = parse_snr(PAPER_SNR), dict([first, second])
    job = CountJob(codes, link, snr_db, seed)
    totals = active_engine().totals(job, frames)
    curves = [[totals[job.curve_id(code), snr] for snr in snr_db] for _, code in (first, second)]
    ours, theirs = factors([[p["bit_errors"] / p["bits"] for p in c] for c in curves], snr_db)
    # Sorted, so that one code under two labels has one winner too.
    entrants: list[Any] = [first[1], second[1]]
    if len(trellis_codes(codes)) < len(codes):  # Only trellis codes have an order of their own.
        entrants = [*map(str, entrants)]
    low, high = entrants if (is_sorted := first[0] <= second[0]) else entrants[::-1]
    wins = (
        first_wins(low, high, dict(zip(entrants, (ours, theirs), strict=True)), seed) == is_sorted
    )
    scores = zip(FACTORS, ours, theirs, strict=True)
    differences = (f"{name}, {a:.3g} against {b:.3g}" for name, a, b in scores if a != b)
    deciding = next(differences, "a coin, since all three factors are equal")
    return Comparison(
        "first" if wins else "second",
        gain_db=math.nan,
        gain_low=math.nan,
        gain_high=math.nan,
        frames=frames,
        first=first[0],
        second=second[0],
        first_snr_db=math.nan,
        second_snr_db=math.nan,
        confidence=None,
        measure=f"The paper's competition at {PAPER_SNR} dB with {describe_link(link)}",
        notes=(f"Decided by {deciding}. Another seed may reverse it.", *_remarks(codes)),
    )


def _remarks(codes: Mapping[str, AnyCode]) -> Iterator[str]:
    rates = [code.bits_per_use for code in codes.values()]
    if len(set(rates)) > 1:
        yield (
            f"These codes carry different numbers of bits a channel use, {rates[0]:.3g} and "
            f"{rates[1]:.3g}, and are compared at equal SNR."
        )
    elif not all(isinstance(code, Code) for code in codes.values()):
        yield f"Both codes carry {rates[0]:.3g} bits a channel use."
    yield from code_notes(codes)
