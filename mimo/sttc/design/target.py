"""The measure by which codes are designed: the SNR that they need for a target error rate."""

import math
from dataclasses import dataclass
from typing import Literal

from mimo.errors import SpecError
from mimo.link.spec import Link
from mimo.sttc.link import describe_link

LOWEST_RATE, HIGHEST_RATE = 1e-9, 0.1


@dataclass(frozen=True)
class Target:
    """A frame or bit error rate to reach on a link.

    Example:
        >>> from mimo.sttc.link import trellis_link
        >>> target = Target(trellis_link(), "fer", 0.01)
        >>> str(target), target.snr_db
        ('FER 1e-02', range(-15, 61))
    """

    link: Link
    metric: Literal["fer", "ber"]
    rate: float

    def __post_init__(self) -> None:
        if not LOWEST_RATE <= self.rate <= HIGHEST_RATE:
            raise SpecError(
                f"{self.metric}={self.rate:g} is not supported. "
                f"Use a target from {LOWEST_RATE:g} to {HIGHEST_RATE:g}."
            )

    @classmethod
    def chosen(cls, link: Link, fer: float | None, ber: float | None) -> "Target":
        """Take whichever rate is given, or FER 1e-2."""
        if fer is not None and ber is not None:
            raise SpecError(f"fer={fer:g} and ber={ber:g} are two targets. Give one of them.")
        if ber is not None:
            return cls(link, "ber", ber)
        return cls(link, "fer", 0.01 if fer is None else fer)

    def __str__(self) -> str:
        mantissa, exponent = f"{self.rate:e}".split("e")
        return f"{self.metric.upper()} {float(mantissa):g}e{exponent}"

    @property
    def fer(self) -> float:
        """Roughly the FER at the target: a frame that fails has a few wrong bits."""
        return (
            self.rate
            if self.metric == "fer"
            else min(self.rate * max(self.link.length / 8, 1), 0.5)
        )

    @property
    def in_words(self) -> str:
        return f"{self} with {describe_link(self.link)}"

    @property
    def snr_db(self) -> range:
        """The SNRs at which curves are estimated. A code that needs more never reaches the target.

        They end 40 dB above where a rate of 1 / SNR, the slowest fall there is, would reach it.
        """
        lowest = -15 - round(10 * math.log10(self.link.rx))
        return range(lowest, 41 - round(10 * math.log10(self.rate)))
