"""Error-rate curves of space-time codes."""

import math
from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, Unpack

from mimo.batch.job import Point, Row
from mimo.errors import SpecError
from mimo.link.snr import parse_snr
from mimo.link.spec import Link
from mimo.report.comparison import SNR_MEANING
from mimo.report.result import Rows
from mimo.report.selection import group
from mimo.report.table import Column
from mimo.stats.draws import fingerprint
from mimo.stats.intervals import count_rates
from mimo.stats.stopping import StopRule
from mimo.stats.weighted import WEIGHT_SUMS, weighted_rates
from mimo.sttc.code import Code
from mimo.sttc.link import (
    AnyCode,
    counts_on_factor,
    describe_link,
    frame_bits,
    link_columns,
    require_estimator,
    require_fit,
    trellis_key,
    why_counted,
)
from mimo.studies.curves import COLUMNS, CurveJob, measure_curves
from mimo.studies.framework.arguments import Count, Fraction, Many, Seed, Snr
from mimo.studies.framework.study import study
from mimo.studies.sttc.code_lists import (
    BITS_PER_USE,
    CodeLike,
    Psk,
    code_notes,
    resolve_any_codes,
    trellis_codes,
)
from mimo.studies.sttc.links import CodeOptions, code_link
from mimo.tables.codes import code_columns
from mimo.tables.sttc import STTC, STTC_FADE

ALGORITHM_VERSION = 1  # Part of every curve_id: raise it when a frame's result changes.
ESTIMATOR_VERSION = 2  # The same for the rare-event estimator alone.
FACTOR_VERSION = 1  # The same for counts on H's triangular factor.


@dataclass(frozen=True, eq=False)
class CodeJob(CurveJob[AnyCode]):
    """The curves of trellis codes and block codes."""

    block = 32  # One group of lanes.

    def __post_init__(self) -> None:
        for code in self.subjects.values():
            require_fit(self.link, code)

    @property
    @abstractmethod
    def version(self) -> tuple[int, ...]:
        """The versions of the algorithms that give this link's results."""

    def curve_id(self, subject: AnyCode) -> str:
        code = (subject.generator, subject.psk) if isinstance(subject, Code) else subject.key
        problem = *code, [*trellis_key(self.link).values()], self.seed
        return fingerprint(self.table.name, *self.version, *problem, "test")

    def measure(self, points: Sequence[Point], trials: range) -> Iterator[tuple[Point, Row]]:
        grids: dict[str, list[float]] = {}
        for curve, snr_db in points:
            grids.setdefault(curve, []).append(snr_db)
        for grid, curves in group(grids, lambda curve: tuple(grids[curve])).items():
            codes = [self.subject(curve) for curve in curves]
            for curve, code, sums in zip(
                curves, codes, self.sums(codes, grid, trials), strict=True
            ):
                about = code_columns(code) | link_columns(self.link)
                about |= {"purpose": "test", "device": "cpu"}
                for snr_db, row in zip(grid, sums, strict=True):
                    ebn0_db = snr_db - 10 * math.log10(code.bits_per_use)
                    yield (curve, snr_db), about | row | {"ebn0_db": ebn0_db}

    @abstractmethod
    def sums(
        self, codes: Sequence[AnyCode], snr_db: Sequence[float], trials: range
    ) -> Iterator[list[Row]]:
        """Yield, for each code, its own columns at each SNR."""


class CountJob(CodeJob):
    """Counts errors."""

    table = STTC

    @property
    def version(self) -> tuple[int, ...]:
        return ALGORITHM_VERSION, *[FACTOR_VERSION] * counts_on_factor(self.link)

    def sums(
        self, codes: Sequence[AnyCode], snr_db: Sequence[float], trials: range
    ) -> Iterator[list[Row]]:
        from mimo.sttc.chain import count_errors

        names = "frame_errors", "bit_errors", "bit_errors_squared"
        counts = count_errors(codes, self.link, snr_db, trials, self.seed)
        for code, curve in zip(codes, counts.tolist(), strict=True):
            bits = len(trials) * frame_bits(self.link, code)
            yield [dict(zip(names, point, strict=True), bits=bits) for point in curve]


class FadeJob(CodeJob):
    """Estimates rare errors, by importance sampling and conditional Monte Carlo."""

    table = STTC_FADE

    @property
    def version(self) -> tuple[int, ...]:
        return ALGORITHM_VERSION, ESTIMATOR_VERSION

    def __post_init__(self) -> None:
        super().__post_init__()
        require_estimator(self.link)

    def sums(
        self, codes: Sequence[AnyCode], snr_db: Sequence[float], trials: range
    ) -> Iterator[list[Row]]:
        from mimo.sttc.families import family_of
        from mimo.sttc.rare_events.estimator import weight_sums
        from mimo.sttc.rare_events.proposal import proposal_at

        for code in codes:
            sums = weight_sums(code, self.link, snr_db, trials, self.seed).reshape(len(snr_db), -1)
            full_rank = family_of(code).has_full_rank(code)
            yield [
                dict(zip(WEIGHT_SUMS, point, strict=True), full_rank=full_rank)
                | {"left_out_weight": len(trials) * proposal_at(code, self.link, snr).left_out}
                for snr, point in zip(snr_db, sums.tolist(), strict=True)
            ]


@study
def sttc_simulate(
    codes: Many[CodeLike],
    *,
    snr: Snr = "0:2:24",
    psk: Psk | None = None,
    estimator: Literal["count", "fade"] = "count",
    frames: Count | None = None,
    errors: Count | None = None,
    precision: Fraction | None = None,
    seed: Seed = 0,
    **options: Unpack[CodeOptions],
) -> Rows:
    """Measure the FER and BER of codes over a fading channel, with 95% intervals.

    Args:
        codes: Catalogue names, generators such as 2013/2201, or files of codes. The block codes
            are alamouti, ostbc-3, ostbc-4 and golden, as in alamouti:modulation=16qam.
        snr: In dB: 10, 5,10,20, 8:13 or 0:2:24.
        psk: The PSK order of generators: 2, 4 (the default) or 8. Names bring their own.
        estimator: count counts errors. fade is importance sampling, and needs far fewer frames at
            low error rates.
        frames: Frames at each SNR (default 1000); with errors or precision, the most (default 1e7).
        errors: Stop an SNR once this many frames have failed.
        precision: Stop an SNR once both intervals are this narrow: 0.1 is 10% either way.
        seed: Chooses the draws, which all codes and SNRs share.
    """
    is_fade = estimator == "fade"
    if is_fade and errors is not None:
        raise SpecError(
            f"The fade estimator counts no errors, so it cannot stop at {errors} of them. "
            f"Ask for a precision instead: {min(2 / errors**0.5, 0.5):.2g} is about as accurate."
        )
    link, resolved = code_link(options), resolve_any_codes(codes, psk)
    job = (FadeJob if is_fade else CountJob)(resolved, link, parse_snr(snr), seed)
    rule = StopRule(frames, errors, precision)
    rows = measure_curves(job, rule, weighted_rates if is_fade else count_rates)
    for row in rows:
        row["bits_per_use"] = resolved[row["curve"]].bits_per_use
    has_blocks = len(trellis_codes(resolved)) < len(resolved)
    shows_bits = has_blocks or len({code.bits_per_use for code in resolved.values()}) > 1
    columns: list[str | Column] = [COLUMNS[0], *[BITS_PER_USE] * shows_bits, *COLUMNS[1:]]
    columns += [*["effective_frames"] * is_fade, *["stopped"] * rule.is_sequential]
    notes = [*_notes(resolved, rows), *(unaided_notes(resolved, link) if is_fade else ())]
    return Rows(rows, columns, f"{describe_link(link)}. {SNR_MEANING}", notes)


def unaided_notes(codes: Mapping[str, AnyCode], link: Link) -> Iterator[str]:
    """Name the codes that are too large for the rare-event estimator, on a link where it holds."""
    from mimo.sttc.families import family_of

    if why_counted(link):
        return
    for label, code in codes.items():
        family = family_of(code)
        is_aided = (
            family.bounds_its_events(code)
            if link.has_gamma_fade
            else family.can_move_noise(code, link)
        )
        if not is_aided:
            yield (
                f"{label} has too many error events for importance sampling on this link, "
                "so it needs about as many frames as counting."
            )


def _notes(codes: Mapping[str, AnyCode], rows: Sequence[Row]) -> Iterator[str]:
    if any(row["fer"] is None or row["ber"] is None for row in rows):
        yield "A rate is unknown where the frames do not bound it. Ask for a --precision."
    yield from code_notes(codes)
