"""The sequential test that comparisons of codes and of detectors share."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Annotated

from pydantic import Field

from mimo.stats.paired import Gain
from mimo.stats.stopping import ladder

FIRST_LOOK = 256
FRAME_CAP = 2**20
TOLERANCE_DB = 0.05
CONFIDENCE = 0.99

ToleranceDb = Annotated[float, Field(ge=0)]
PrecisionDb = Annotated[float, Field(gt=0)]
Confidence = Annotated[float, Field(ge=0.5, le=0.9999)]


@dataclass(frozen=True)
class SequentialTest:
    """Doubles the frames until every verdict is in.

    Bonferroni's correction divides the risk equally among the pairs and the looks, so all
    intervals hold together, wherever the test stops.
    """

    cap: int
    confidence: float
    tolerance_db: float
    precision_db: float | None

    @classmethod
    def from_flags(
        cls,
        frames: int | None,
        confidence: float | None,
        tolerance_db: float | None,
        precision_db: float | None,
    ) -> "SequentialTest":
        """Take the default for each flag that was not given."""
        tolerance_db = TOLERANCE_DB if tolerance_db is None else tolerance_db
        return cls(frames or FRAME_CAP, confidence or CONFIDENCE, tolerance_db, precision_db)

    def run[Curves](
        self, look: Callable[[int, float], tuple[Curves, list[Gain]]], pairs: int = 1
    ) -> tuple[Curves, list[Gain]]:
        """Return the last look.

        Args:
            look: Given a number of frames and the chance allowed that one interval misses, it
                returns what it measured and the gain of each pair.
            pairs: How many gains that is.
        """
        looks = list(ladder(self.cap, FIRST_LOOK))
        risk = (1 - self.confidence) / (len(looks) * pairs)
        for frames in looks:
            curves, gains = look(frames, risk)
            if all(gain.winner != "undecided" and self._is_precise(gain) for gain in gains):
                break
        return curves, gains

    def advice(self, gains: Sequence[Gain], highest_db: float) -> Iterator[str]:
        """Say what to do about answers that the cap, or the highest SNR tried, cut short."""
        if any(gain.winner == "undecided" and math.isnan(gain.gain_db) for gain in gains):
            yield "The frames are too few to find the SNR needed. Raise --frames, or the target."
        elif any(gain.winner == "undecided" for gain in gains):
            yield "To reach a verdict, raise --frames or --tolerance-db."
        elif not all(map(self._is_precise, gains)):
            yield "The cap came before the gain was known closely. Raise --frames."
        if any(math.isinf(gain.gain_db) or gain.winner == "neither" for gain in gains):
            yield f"SNRs up to {highest_db:g} dB were tried."

    def _is_precise(self, gain: Gain) -> bool:
        if math.isnan(gain.gain_db) and gain.winner != "neither":
            return False
        if self.precision_db is None or not math.isfinite(gain.gain_db):
            return True
        return gain.gain_high - gain.gain_low <= 2 * self.precision_db
