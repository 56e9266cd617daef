"""What a detection link is: antennas, constellation, channel model and SNR convention."""

import json
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Literal

from mimo.errors import SpecError
from mimo.link.channels.channel_set import ChannelSet, Part
from mimo.link.constellation import CONSTELLATIONS, Constellation

MAX_TX, MAX_RX = 256, 1024
SNR_MEANINGS = {
    "receive": "mean received signal power over noise power, per receive antenna",
    "transmit": "total transmit power over noise power, with the channels' own gains",
    "detnet": "trace(H'H) / (tx x noise variance) for each draw, as in the DetNet papers",
}


@dataclass(frozen=True)
class Link:
    """The link y = Hx + n, where the receiver knows H and the noise variance.

    Attributes:
        channel: "iid" Rayleigh; "kronecker", with correlations r^|i-j| at each end; "fixed", one
            H with (H'H)ij proportional to tx_correlation^|i-j|; or "file", drawn from `channels`.
        detnet: The DetNet papers' model: H and n are real, and each draw's noise variance is
            trace(H'H) / (tx snr).
        part: Which of `channels` are drawn.

    Example:
        >>> link = Link(4, 8, "16qam")
        >>> str(link), link.dimensions, link.bits
        ('4x8 16qam, i.i.d. Rayleigh', 8, 16)
        >>> Link.from_json(link.to_json()) == link
        True
    """

    tx: int
    rx: int
    modulation: str = "qpsk"
    channel: Literal["iid", "kronecker", "fixed", "file"] = "iid"
    tx_correlation: float = 0.0
    rx_correlation: float = 0.0
    detnet: bool = False
    channels: ChannelSet | None = None
    part: Part = "all"

    def __post_init__(self) -> None:
        for name, value, limit in (("tx", self.tx, MAX_TX), ("rx", self.rx, MAX_RX)):
            if not 1 <= value <= limit:
                raise SpecError(f"{name}={value} is out of range: use 1 to {limit} antennas.")
        if self.modulation not in CONSTELLATIONS:
            raise SpecError(
                f"Unknown modulation '{self.modulation}'. Use one of {', '.join(CONSTELLATIONS)}."
            )
        if self.detnet and self.modulation != "bpsk":
            raise SpecError(
                f"The DetNet links are real and carry bpsk, not '{self.modulation}'. "
                "Drop --link, and give --tx, --rx and --modulation."
            )
        if self.channel not in ("iid", "kronecker", "fixed", "file"):
            raise SpecError(f"Unknown channel '{self.channel}'. Use iid, kronecker or fixed.")
        if (self.channel == "file") != (self.channels is not None):
            raise SpecError("The channel 'file' and a set of channels go together: give both.")
        if self.channel == "fixed" and self.rx < self.tx:
            raise SpecError(
                f"The fixed channel has full rank, so it needs rx >= tx, but rx={self.rx} and "
                f"tx={self.tx}. Add receive antennas, or give one matrix with --channels."
            )
        self._check_correlation("tx_correlation", used=self.channel in ("kronecker", "fixed"))
        self._check_correlation("rx_correlation", used=self.channel == "kronecker")

    def _check_correlation(self, name: str, used: bool) -> None:
        value = float(getattr(self, name))
        object.__setattr__(self, name, value)  # So that 0 and 0.0 give one key.
        if not 0 <= value < 1:
            raise SpecError(f"{name}={value} is out of range: use a value from 0 to below 1.")
        if value and not used:
            raise SpecError(
                f"{name}={value} has no meaning on the channel '{self.channel}'. "
                "Drop it, or use --channel kronecker."
            )

    @property
    def constellation(self) -> Constellation:
        return CONSTELLATIONS[self.modulation]

    @property
    def dimensions(self) -> int:
        """Real unknowns in a frame: tx for BPSK, 2 tx for QAM."""
        return self.tx * self.constellation.components

    @property
    def bits(self) -> int:
        """Bits in a frame."""
        return self.tx * self.constellation.bits

    @property
    def snr_convention(self) -> str:
        """The convention's name, as stored with the counts."""
        if self.detnet:
            return "detnet"
        return "transmit" if self.channels and self.channels.normalize == "none" else "receive"

    @property
    def snr_meaning(self) -> str:
        """The convention in words, to print with every table."""
        return SNR_MEANINGS[self.snr_convention]

    @property
    def channel_name(self) -> str:
        """The channel model with its parameters, as stored with the counts."""
        if self.detnet:
            return "detnet" if self.channel == "iid" else f"detnet-{self.channel}"
        if self.channels:
            part = "" if self.part == "all" else f", {self.part}"
            gain = "" if self.channels.gain == 1 else f", gain {self.channels.gain:g}"
            return f"file({self.channels.digest[:8]}{gain}{part})"
        if self.channel == "kronecker":
            return f"kronecker({self.tx_correlation:g}, {self.rx_correlation:g})"
        return f"fixed({self.tx_correlation:g})" if self.channel == "fixed" else "iid"

    def __str__(self) -> str:
        channel = "i.i.d. Rayleigh" if self.channel_name == "iid" else self.channel_name
        return f"{self.tx}x{self.rx} {self.modulation}, {channel}"

    def for_part(self, part: Part) -> "Link":
        """Restrict a file's channels to one part. Other links have no parts, and stay as is."""
        return replace(self, part=part) if self.channels and self.channels.count > 1 else self

    def to_json(self, origin: bool = True) -> dict[str, Any]:
        """Describe the link in JSON values. A file's matrices are left out, but not their hash.

        Args:
            origin: Whether to say where the file was, which changes no result.
        """
        plain = {field.name: getattr(self, field.name) for field in fields(self)}
        if self.channels:
            names = ["digest", "count", "normalize", "gain", *(["origin"] if origin else [])]
            plain["channels"] = {name: getattr(self.channels, name) for name in names}
        return plain

    @classmethod
    def from_json(cls, plain: dict[str, Any]) -> "Link":
        others = {name: value for name, value in plain.items() if name != "channels"}
        return cls(**others, channels=plain["channels"] and ChannelSet(**plain["channels"]))

    @cached_property
    def key(self) -> str:
        """All that changes a draw, as text: the link's part of a random address or a curve_id."""
        return json.dumps(self.to_json(origin=False), sort_keys=True)


NAMED_LINKS = {
    "detnet": Link(30, 60, "bpsk", detnet=True),
    "detnet-fixed": Link(30, 60, "bpsk", "fixed", tx_correlation=0.55, detnet=True),
}
