"""The link that a code is sent over, and the sizes that we accept."""

from dataclasses import dataclass
from typing import Literal, get_args

from mimo.errors import SpecError
from mimo.sttc.code import Code

Fading = Literal["quasi-static", "fast"]

MAX_RX = 64
MAX_FRAME_BYTES = 2**25  # Frames are decoded 32 at a time, so a worker stays under 1 GiB of them.


@dataclass(frozen=True)
class Link:
    """y = Hx + n, with independent CN(0, 1) entries in H, which the receiver knows.

    The code decides the transmit antennas and the PSK order. Total transmit power is 1, so the
    SNR is one over the noise variance at a receive antenna.

    Attributes:
        rx: Receive antennas.
        length: Data symbols in a frame. A zero tail follows, and is not counted.
        fading: H is drawn for each frame (quasi-static) or for each symbol (fast).
    """

    rx: int = 1
    length: int = 130
    fading: Fading = "quasi-static"

    def __post_init__(self) -> None:
        if not 1 <= self.rx <= MAX_RX:
            raise SpecError(f"rx={self.rx} is not supported. Use 1 to {MAX_RX} receive antennas.")
        if self.length < 1:
            raise SpecError(f"length={self.length} leaves no data. Use 1 symbol or more.")
        if self.fading not in get_args(Fading):
            raise SpecError(f"fading={self.fading!r} is unknown. Use 'quasi-static' or 'fast'.")

    def __str__(self) -> str:
        return f"{self.rx} rx, {self.fading} Rayleigh fading, {self.length} symbols a frame"

    def bits(self, code: Code) -> int:
        """Return the number of data bits in a frame."""
        return self.length * code.bits_per_symbol

    def step_bytes(self, code: Code) -> int:
        """Bound the memory that one symbol of one frame takes while it is simulated."""
        signals = 4 * 8 * self.rx  # The noise, its working copy, and two paths' signals.
        channels = 2 * 8 * self.rx * code.tx if self.fading == "fast" else 0
        return signals + channels + 4 + code.states * code.psk // 16

    def require_quasi_static(self) -> None:
        """Refuse a link whose fade cannot be integrated."""
        if self.fading != "quasi-static":
            raise SpecError(
                f"The fade estimator needs one fade a frame, but fading is {self.fading!r}. "
                "Use estimator 'count'."
            )

    def check(self, code: Code) -> None:
        """Refuse frames that would not fit in memory."""
        longest = MAX_FRAME_BYTES // self.step_bytes(code) - code.tail
        if self.length > longest:
            raise SpecError(
                f"Frames of {self.length:,} symbols would take more than 1 GiB with {code} and "
                f"rx={self.rx}. Use a length of at most {longest:,}."
            )
