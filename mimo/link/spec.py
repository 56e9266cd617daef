"""What a link is: antennas, constellation, channel model, frame and SNR convention."""

import json
import math
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

from mimo.coding.ldpc import Ldpc
from mimo.errors import SpecError
from mimo.link.channels.channel_set import ChannelSet, Part
from mimo.link.channels.model import ChannelModel
from mimo.link.channels.models import parse_model
from mimo.link.checks import FRACTIONS, Fading, require_consistent, require_symbols
from mimo.link.constellation import CONSTELLATIONS, Constellation
from mimo.link.outer_code import (
    UNCODED,
    channel_uses,
    code_settings,
    code_text,
    code_words,
    parse_outer_code,
)

if TYPE_CHECKING:
    from mimo.link.samples import Sample

# Every key holds these. A later field joins a key only when it is not at its default, or adding it
# would change every draw and id.
VERSION_1_FIELDS = (
    "tx", "rx", "modulation", "channel", "tx_correlation", "rx_correlation", "detnet", "channels",
    "part",
)  # fmt: skip
# The settings that are 0 unless given. Results leave them out then.
OPTIONAL_SETTINGS = (*FRACTIONS, "pilots")
CHANNEL_WORDS = {
    "iid": "i.i.d. Rayleigh",
    "detnet": "the detnet link",
    "detnet-fixed": "the detnet-fixed link",
}
_SETTING_WORDS = {"doppler": "Doppler {:g}", "csi_error": "CSI error {:g}", "pilots": "{} pilots"}
SNR_MEANINGS = {
    "receive": "mean received signal power over noise power, per receive antenna",
    "transmit": "total transmit power over noise power, with the channels' own gains",
    "detnet": "trace(H'H) / (tx x noise variance) for each draw, as in the DetNet papers",
}


@dataclass(frozen=True)
class Link:
    """The link y = Hx + n, and what the receiver knows of H. It knows the noise variance.

    Attributes:
        channel: A model of `channels/`, with any settings: "iid" Rayleigh; "kronecker", which adds
            correlations r^|i-j| at each end; "rician:k=3"; "nakagami:m=2"; "tdl-a" to "tdl-e";
            "cdl-a" to "cdl-e"; "awgn"; "fixed", one H with (H'H)ij proportional to
            tx_correlation^|i-j|; or "file", drawn from `channels`.
        detnet: The DetNet papers' model: H and n are real, and each draw's noise variance is
            trace(H'H) / (tx snr).
        part: Which of `channels` are drawn.
        length: The channel uses in a frame. A detector's frame is one, or a codeword's worth.
        fading: H is drawn for each frame (quasi-static) or for each channel use (fast).
        doppler: If not 0, H instead drifts within a frame as in Clarke's model. It is the greatest
            Doppler shift times the duration of a channel use.
        csi_error: The variance of the error of the receiver's estimate of H, for mean |h|^2 = 1.
        pilots: If not 0, the channel uses from which the receiver estimates H instead.
        code: An outer code, such as "ldpc:k=1152,n=2304". It sets `length`.
        passes: How often a detector that takes priors and that code's decoder take turns.

    Example:
        >>> link = Link(4, 8, "16qam")
        >>> str(link), link.dimensions, link.bits
        ('4x8 16qam, i.i.d. Rayleigh', 8, 16)
        >>> str(Link(2, 2, channel="rician", pilots=4))
        '2x2 qpsk, rician:k=3, 4 pilots'
        >>> Link.from_json(link.to_json()) == link
        True
    """

    tx: int
    rx: int
    modulation: str = "qpsk"
    channel: str = "iid"
    tx_correlation: float = 0.0
    rx_correlation: float = 0.0
    detnet: bool = False
    channels: ChannelSet | None = None
    part: Part = "all"
    length: int = 1
    fading: Fading = "quasi-static"
    doppler: float = 0.0
    csi_error: float = 0.0
    pilots: int = 0
    code: str = UNCODED
    passes: int = 1

    def __post_init__(self) -> None:
        require_symbols(self)
        object.__setattr__(self, "code", code_text(code := self.outer_code))
        if code:
            object.__setattr__(self, "length", channel_uses(code, self))
        object.__setattr__(self, "channel", self.model.key)
        for name in FRACTIONS:  # So that 0 and 0.0 give one key.
            object.__setattr__(self, name, float(getattr(self, name)))
        require_consistent(self)

    @cached_property
    def model(self) -> ChannelModel:
        return parse_model(self.channel)

    @property
    def outer_code(self) -> Ldpc | None:
        return parse_outer_code(self.code)

    @property
    def uncoded(self) -> "Link":
        """The link of one channel use, without any outer code."""
        return replace(self, code=UNCODED, passes=1, length=1, fading=Link.fading, doppler=0)

    @property
    def is_iid_gaussian(self) -> bool:
        """Whether each single H has independent Gaussian entries of mean zero."""
        return self.model.is_iid_gaussian and not (self.tx_correlation or self.rx_correlation)

    @property
    def is_triangular(self) -> bool:
        """Whether detectors get H as its triangular factor, by Bartlett's decomposition."""
        return self.is_iid_gaussian and self.has_independent_uses

    @property
    def has_independent_uses(self) -> bool:
        """Whether each channel use's H, and any estimate of it, can be drawn alone."""
        return self.length == 1 or self.fading == "fast"

    @property
    def has_convex_decisions(self) -> bool:
        """Whether a frame that maximum likelihood gets right stays right with less of its noise.

        That needs a receiver with the true H.
        """
        return self.knows_channel

    @property
    def knows_channel(self) -> bool:
        return not (self.csi_error or self.pilots)

    def estimation_error(self, snr: Any) -> Any:
        """Return e at a stated SNR, given as a ratio: a number, an array or a tensor.

        The receiver has (1 - e)(H + W), where W is white with variance e / (1 - e). On Rayleigh
        fading that is the LMMSE estimate, and e the variance of its error.
        """
        if not self.pilots:
            return self.csi_error
        return 1 / (1 + self.pilots * snr * self.gain / self.tx)

    @property
    def has_gamma_fade(self) -> bool:
        """Whether a frame fails exactly when a Gamma-distributed |H|^2 is under a threshold."""
        return self.is_iid_gaussian and self.has_convex_decisions and not self.varies_in_frame

    @property
    def has_rayleigh_outage(self) -> bool:
        """Whether `outage_probability` is this link's: one known, i.i.d. Rayleigh H a frame."""
        return self.has_gamma_fade

    @property
    def has_independent_rayleigh_uses(self) -> bool:
        """Whether each channel use has its own i.i.d. Rayleigh H, which the receiver knows."""
        return self.is_iid_gaussian and self.knows_channel and self.fading == "fast"

    @property
    def varies_in_frame(self) -> bool:
        return self.fading != "quasi-static" or self.doppler > 0 or self.model.has_subcarriers

    def distinct_channels(self, uses: int) -> int:
        """Return how many H a frame of that many channel uses has: one, or one for each use."""
        return uses if self.varies_in_frame else 1

    @property
    def parts(self) -> int:
        """Real numbers in one entry of H or y: 1 on a real link, 2 on a complex one."""
        return 1 if self.detnet else 2

    @property
    def gain(self) -> float:
        """Mean |h|^2 that the SNR does not account for."""
        return self.channels.gain if self.channels else 1.0

    @property
    def path_loss_db(self) -> float:
        """How far the mean received SNR lies below the stated one."""
        return -10 * math.log10(self.gain)

    @property
    def noise_at_0_db(self) -> float:
        """The mean noise variance at an SNR of 0 dB, in the real-valued model of `sampler`."""
        received_power = self.tx * self.constellation.amplitude**2 / self.rx
        return 1.0 if self.detnet else received_power / (2 * self.gain)

    @property
    def snr_over_ebn0_db(self) -> float:
        """Eb/N0 is per receive antenna. A real link's noise variance is N0 / 2."""
        return 10 * math.log10((2 * self.rx if self.detnet else self.bits) * self.code_rate)

    @property
    def array_gain(self) -> int:
        """The power of H'H over the noise at an SNR of 0 dB, up to a constant."""
        return self.tx if self.detnet else self.rx

    @property
    def constellation(self) -> Constellation:
        return CONSTELLATIONS[self.modulation]

    @property
    def dimensions(self) -> int:
        """Real unknowns in a channel use: tx for BPSK, 2 tx for QAM."""
        return self.tx * self.constellation.components

    @property
    def bits(self) -> int:
        """Bits in a channel use."""
        return self.tx * self.constellation.bits

    @property
    def information_bits(self) -> int:
        """Those of a detector's frame, which is one channel use or one codeword."""
        return code.k if (code := self.outer_code) else self.bits

    @property
    def code_rate(self) -> float:
        return code.rate if (code := self.outer_code) else 1.0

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
        return self.model.label(self)

    @property
    def settings(self) -> dict[str, Any]:
        """The numbers that a study may sweep, besides the antennas, by their names as columns.

        Example:
            >>> Link(2, 2, channel="kronecker", rx_correlation=0.5, pilots=4).settings
            {'rx_correlation': 0.5, 'pilots': 4}
        """
        given = {name: value for name in OPTIONAL_SETTINGS if (value := getattr(self, name))}
        coded = code_settings(code) | {"fading": self.fading} if (code := self.outer_code) else {}
        return self.model.settings | given | coded

    def __str__(self) -> str:
        channel = CHANNEL_WORDS["iid"] if self.channel_name == "iid" else self.channel_name
        others = [
            words.format(value)
            for name, words in _SETTING_WORDS.items()
            if (value := getattr(self, name))
        ]
        if self.outer_code:
            is_plain = self.fading == "fast" or not self.varies_in_frame
            pace = [f"{self.fading} fading"] * (is_plain and self.model.fades)
            others = [*pace, *others, code_words(self.code)]
        return ", ".join([f"{self.tx}x{self.rx} {self.modulation}", channel, *others])

    def channel_flags(self) -> dict[str, Any]:
        """Return the flags that ask for this link's channel model, unless that needs none."""
        names = () if self.channel in ("iid", "file") else ("channel", *self.model.correlations)
        return {name: getattr(self, name) for name in names}

    def with_flags(self, **given: Any) -> "Link":
        """Change an i.i.d. link as flags do. A correlation alone implies the Kronecker model."""
        if str(given.get("channel")).lower() == "rayleigh":
            del given["channel"]
        correlations = [given[name] for name in given if name.endswith("_correlation")]
        channel = given.setdefault("channel", "kronecker" if correlations else self.channel)
        if channel == "fixed":
            given.setdefault("tx_correlation", NAMED_LINKS["detnet-fixed"].tx_correlation)
        if channel == "kronecker" and not correlations:
            raise SpecError("--channel kronecker needs --tx-correlation, --rx-correlation or both.")
        if channel == "kronecker" and not any(correlations):
            given["channel"] = "iid"  # A sweep's first point: the same link, so the same counts.
        return replace(self, **given)

    def for_part(self, part: Part) -> "Link":
        """Restrict a file's channels to one part. Other links have no parts, and stay as is."""
        return replace(self, part=part) if self.channels and self.channels.count > 1 else self

    def sample(self, count: int, snr: Any, *, seed: int = 0, device: Any = None) -> "Sample":
        """Return y, h, noise_variance, x and bits of the frames that detectors meet with this seed.

        Args:
            count: How many frames.
            snr: In dB: a number, a range (low, high) from which each frame draws its own
                uniformly, or an array with one for each frame.
            seed: Chooses the draws.
            device: Return single-precision tensors on this torch device, and not NumPy arrays.
        """
        from mimo.link.samples import sample

        return sample(self, count, snr, seed, device)

    def to_json(self, origin: bool = True) -> dict[str, Any]:
        """Describe the link in JSON values. A file's matrices are left out, but not their hash.

        Args:
            origin: Whether to say where the file was, which changes no result.
        """
        plain = {
            each.name: getattr(self, each.name)
            for each in fields(self)
            if each.name in VERSION_1_FIELDS or getattr(self, each.name) != each.default
        }
        if self.channels:
            plain["channels"] = self.channels.to_json(self.part, origin)
        return plain

    @classmethod
    def from_json(cls, plain: dict[str, Any]) -> "Link":
        others = {name: value for name, value in plain.items() if name != "channels"}
        return cls(**others, channels=plain["channels"] and ChannelSet(**plain["channels"]))

    @cached_property
    def key(self) -> str:
        """All that changes a draw, as text: the link's part of a random address or a curve_id."""
        drawn = replace(self, code=code_text(self.outer_code, with_decoder=False), passes=1)
        return json.dumps(drawn.to_json(origin=False), sort_keys=True)


NAMED_LINKS = {
    "detnet": Link(30, 60, "bpsk", detnet=True),
    "detnet-fixed": Link(30, 60, "bpsk", "fixed", tx_correlation=0.55, detnet=True),
}
