"""When a point has had enough frames."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

PLAIN_FRAMES = 1000
DEFAULT_CAP = 10_000_000
CODEWORD_CAP = 1_000_000  # It finds 100 errors at a rate of 1e-4.
FIRST_RUNG = 1024


def ladder(cap: int, first: int = FIRST_RUNG) -> Iterator[int]:
    """The budgets at which a sequential rule looks. They are fixed, so timing never matters.

    Example:
        >>> list(ladder(5000))
        [1024, 2048, 4096, 5000]
    """
    frames = first
    while frames < cap:
        yield frames
        frames *= 2
    yield cap


@dataclass(frozen=True)
class StopRule:
    """Stops a point at the first rung where any of its conditions holds.

    Attributes:
        frames: Alone, the exact number of frames; with another condition, the cap.
        errors: The frame errors that are enough.
        precision: How far, relative to the rate, either end of the 95% intervals of both FER and
            BER may lie from it. A rate that is unknown never meets it.
        usual_cap: The cap where `frames` gives none.
    """

    frames: int | None = None
    errors: int | None = None
    precision: float | None = None
    usual_cap: int = DEFAULT_CAP

    @property
    def is_sequential(self) -> bool:
        """Whether results decide how many frames are run."""
        return self.errors is not None or self.precision is not None

    @property
    def cap(self) -> int:
        """The most frames that a point gets."""
        return self.frames or (self.usual_cap if self.is_sequential else PLAIN_FRAMES)

    def budgets(self) -> Iterator[int]:
        """The numbers of frames after which to look."""
        return ladder(self.cap, FIRST_RUNG if self.is_sequential else self.cap)

    def reason(self, point: Mapping[str, Any]) -> str | None:
        """Why a point with these totals and rates stops: errors, precision, frames, or None."""
        if self.errors is not None and point["frame_errors"] >= self.errors:
            return "errors"
        if self.precision and all(_within(point, rate, self.precision) for rate in ("fer", "ber")):
            return "precision"
        return "frames" if point["frames"] >= self.cap else None


def _within(point: Mapping[str, Any], rate: str, precision: float) -> bool:
    value, low, high = (point[f"{rate}{end}"] for end in ("", "_low", "_high"))
    return None not in (value, low, high) and max(high - value, value - low) < precision * value
