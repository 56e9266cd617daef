"""The verdict of a comparison of two codes or detectors, and how it reads."""

import math
from dataclasses import dataclass
from typing import ClassVar

from mimo.link.spec import SNR_MEANINGS
from mimo.report.result import Result
from mimo.stats.paired import Winner

SNR_MEANING = f"SNR: {SNR_MEANINGS['receive']}."


def decibels(value: float) -> str:
    """Write a number of dB to a hundredth."""
    return f"{value:z.2f}"


def needed(snr_db: float) -> str:
    """Write the SNR that a code needs."""
    return "unknown" if math.isnan(snr_db) else f"{snr_db:.2f} dB" if snr_db < math.inf else "never"


@dataclass(frozen=True)
class Comparison(Result):
    """Which of two codes is better.

    Attributes:
        winner: `undecided` is the answer at the frame cap; `neither` reaches the target.
        gain_db: Positive when the first needs less SNR. It is infinite against a code that never
            reaches the target, and NaN where it has no meaning; JSON has null for both.
        gain_low: With `gain_high`, an interval that is valid although the test stops early.
        frames: The frames that each code met.
        first: The first code's label.
        first_snr_db: The SNR that it needs, or NaN while the frames do not bound it.
        measure: What was compared, in words.
    """

    winner: Winner
    gain_db: float
    gain_low: float
    gain_high: float
    frames: int
    first: str
    second: str
    first_snr_db: float
    second_snr_db: float
    confidence: float | None
    measure: str
    notes: tuple[str, ...]

    _subject: ClassVar[str] = "code"
    _conventions: ClassVar[tuple[str, ...]] = (SNR_MEANING,)

    def __str__(self) -> str:
        lines = [self._verdict(), f"{self.measure}; {self.frames:,} paired frames."]
        if self.confidence is not None:
            needs = (self.first, self.first_snr_db), (self.second, self.second_snr_db)
            for label, snr_db in needs:
                shown = needed(snr_db)
                lines.append(f"  {shown:>9}  {label}")
        return "\n".join([*lines, *self._conventions, *self.notes])

    def _verdict(self) -> str:
        if self.winner == "neither":
            return f"Neither {self._subject} reaches the target."
        leader, other, gains = (
            self.first,
            self.second,
            [self.gain_db, self.gain_low, self.gain_high],
        )
        if self.winner == "second":
            leader, other, gains = other, leader, [-gains[0], -gains[2], -gains[1]]
        if self.confidence is None:
            return f"{leader} wins."
        gain, low, high = map(decibels, gains)
        interval = f"({self.confidence * 100:g}% interval: {low} to {high} dB)"
        amount = f"{gain} dB" if math.isfinite(gains[0]) else "an unknown amount"
        if self.winner in ("tie", "undecided"):
            verdict = "A tie" if self.winner == "tie" else "Undecided at the frame cap"
            return f"{verdict}: {leader} gains {amount} over {other} {interval}."
        if math.isinf(gains[0]):
            return f"{leader} wins: {other} does not reach the target."
        return f"{leader} wins by {amount} {interval}."


class DetectorComparison(Comparison):
    """Which of two detectors is better. The SNR's meaning depends on the link, so it is a note."""

    _subject = "detector"
    _conventions = ()
