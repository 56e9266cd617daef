"""Error-rate curves of space-time trellis codes."""

import math
from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import astuple, dataclass
from functools import cached_property
from typing import Annotated, Literal, Unpack

from pydantic import Field

from mimo.batch.job import Job, Point, Row
from mimo.errors import SpecError
from mimo.link.snr import parse_snr
from mimo.report.comparison import SNR_MEANING
from mimo.report.result import Rows
from mimo.stats.draws import Purpose, fingerprint
from mimo.stats.intervals import count_rates
from mimo.stats.stopping import StopRule
from mimo.stats.weighted import LEAST_EFFECTIVE_FRAMES, WEIGHT_SUMS, weighted_rates
from mimo.sttc.catalogue import provenance_notes
from mimo.sttc.code import Code
from mimo.sttc.link import MAX_RX, Fading, Link
from mimo.studies.curves import measure_curves
from mimo.studies.framework.arguments import Count, Fraction, Many, RunOptions, Seed, Snr
from mimo.studies.framework.study import study
from mimo.studies.sttc.code_lists import CodeLike, Psk, resolve_codes
from mimo.tables.sttc import STTC, STTC_FADE

ALGORITHM_VERSION = 1  # Part of every curve_id: raise it when a frame's result changes.


@dataclass(frozen=True)
class CurveJob(Job):
    """Codes at SNRs, all on the same draws.

    Attributes:
        codes: By label. A code that is given twice is run once, under its first label.
    """

    codes: Mapping[str, Code]
    link: Link
    snr_db: Sequence[float]
    seed: int = 0
    purpose: Purpose = "test"

    block = 32  # One group of lanes.

    def __post_init__(self) -> None:
        for code in self.codes.values():
            self.link.check(code)

    def curve_id(self, code: Code) -> str:
        """Name all that decides a code's results."""
        problem = code.generator, code.psk, astuple(self.link), self.seed, self.purpose
        return fingerprint(self.table.name, ALGORITHM_VERSION, *problem)

    @cached_property
    def curves(self) -> dict[str, str]:
        """The label of each curve_id."""
        labels: dict[str, str] = {}
        for label, code in self.codes.items():
            labels.setdefault(self.curve_id(code), label)
        return labels

    def points(self) -> list[Point]:
        return [(curve, float(snr_db)) for curve in self.curves for snr_db in self.snr_db]

    def run(self, points: Sequence[Point], trials: range) -> list[Row]:
        grids: dict[str, list[float]] = {}
        for curve, snr_db in points:
            grids.setdefault(curve, []).append(snr_db)
        sharing: dict[tuple[float, ...], list[str]] = {}
        for curve, snrs in grids.items():
            sharing.setdefault(tuple(snrs), []).append(curve)

        rows = {}
        for grid, curves in sharing.items():
            codes = [self.codes[self.curves[curve]] for curve in curves]
            for curve, results in zip(curves, self.measure(codes, grid, trials), strict=True):
                shared = self._describe(curve)
                rate_db = 10 * math.log10(math.log2(shared["psk"]))
                for snr_db, result in zip(grid, results, strict=True):
                    place = {"snr_db": snr_db, "ebn0_db": snr_db - rate_db}
                    rows[curve, snr_db] = shared | place | result
        return [rows[point] for point in points]

    @abstractmethod
    def measure(
        self, codes: Sequence[Code], snr_db: Sequence[float], trials: range
    ) -> Iterator[list[Row]]:
        """Yield, for each code, its own columns at each SNR."""

    def _describe(self, curve: str) -> Row:
        code = self.codes[self.curves[curve]]
        return {
            "curve_id": curve,
            "label": self.curves[curve],
            "generator": str(code),
            "psk": code.psk,
            "tx": code.tx,
            "rx": self.link.rx,
            "channel": "rayleigh",
            "fading": self.link.fading,
            "length": self.link.length,
            "snr_convention": "receive",
            "seed": self.seed,
            "purpose": self.purpose,
            "device": "cpu",
        }


class CountJob(CurveJob):
    """Counts errors."""

    table = STTC

    def measure(
        self, codes: Sequence[Code], snr_db: Sequence[float], trials: range
    ) -> Iterator[list[Row]]:
        from mimo.sttc.chain import count_errors

        names = "frame_errors", "bit_errors", "bit_errors_squared"
        counts = count_errors(codes, self.link, snr_db, trials, self.seed, self.purpose)
        for code, curve in zip(codes, counts.tolist(), strict=True):
            bits = len(trials) * self.link.bits(code)
            yield [dict(zip(names, point, strict=True), bits=bits) for point in curve]


class FadeJob(CurveJob):
    """Integrates the depth of the fade."""

    table = STTC_FADE

    def __post_init__(self) -> None:
        super().__post_init__()
        self.link.require_quasi_static()

    def measure(
        self, codes: Sequence[Code], snr_db: Sequence[float], trials: range
    ) -> Iterator[list[Row]]:
        from mimo.sttc.design.criteria import has_full_rank
        from mimo.sttc.rare_events.conditional import weight_sums

        sums = weight_sums(codes, self.link, snr_db, trials, self.seed, self.purpose)
        curves = sums.reshape(len(codes), len(snr_db), -1).tolist()
        for is_full, curve in zip(map(has_full_rank, codes), curves, strict=True):
            yield [dict(zip(WEIGHT_SUMS, point, strict=True), full_rank=is_full) for point in curve]


@study
def sttc_simulate(
    codes: Many[CodeLike],
    *,
    snr: Snr = "0:2:24",
    rx: Annotated[int, Field(ge=1, le=MAX_RX)] = 1,
    psk: Psk | None = None,
    length: Count = 130,
    fading: Fading = "quasi-static",
    estimator: Literal["count", "fade"] = "count",
    frames: Count | None = None,
    errors: Count | None = None,
    precision: Fraction | None = None,
    seed: Seed = 0,
    **_: Unpack[RunOptions],
) -> Rows:
    """Measure the FER and BER of codes over Rayleigh fading, with 95% intervals.

    Args:
        codes: Catalogue names, generators such as 2013/2201, or files of codes.
        snr: In dB: 10, 5,10,20, 8:13 or 0:2:24.
        rx: Receive antennas.
        psk: The PSK order of generators: 2, 4 (the default) or 8. Names bring their own.
        length: Data symbols in a frame.
        fading: One channel for each frame, or a new one for each symbol.
        estimator: count counts errors. fade integrates the depth of a quasi-static fade, and
            needs far fewer frames at low error rates.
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
    link, resolved = Link(rx, length, fading), resolve_codes(codes, psk)
    job = (FadeJob if is_fade else CountJob)(resolved, link, parse_snr(snr), seed)
    title = f"{link}. {SNR_MEANING}"
    measured = measure_curves(
        job,
        {label: job.curve_id(code) for label, code in resolved.items()},
        StopRule(frames, errors, precision),
        title,
        rates=weighted_rates if is_fade else count_rates,
        columns=["effective_frames"] if is_fade else [],
    )
    return Rows(measured, measured.columns, title, list(_notes(resolved, measured)))


def _notes(codes: Mapping[str, Code], rows: Sequence[Row]) -> Iterator[str]:
    if any(row["fer_low"] is None or row["ber_low"] is None for row in rows):
        yield (
            f"No interval (-) where fewer than {LEAST_EFFECTIVE_FRAMES} effective frames carry an "
            "estimate: it may be far too low. Run more frames, or ask for a precision."
        )
    yield from provenance_notes(codes)
