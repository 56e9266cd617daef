"""A user's own channel matrices: their normalisation, identity and held-out part."""

import math
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from mimo.errors import SpecError
from mimo.stats.draws import fingerprint

Normalize = Literal["ensemble", "each", "none"]
Part = Literal["all", "train", "test"]


@dataclass(frozen=True)
class ChannelSet:
    """Channel matrices from which each frame picks one at random.

    Attributes:
        digest: A hash of the normalised matrices.
        count: How many there are.
        gain: Mean |h|^2 that the SNR does not account for: 1 unless `normalize` is "none".
        origin: The file and the flags that read it, so that a model can find it again.
        matrices: Shape (count, rx, tx), scaled to mean |h|^2 = 1. None after a trip through JSON.
    """

    digest: str
    count: int
    normalize: Normalize
    gain: float
    origin: dict[str, Any] = field(default_factory=dict, compare=False)
    matrices: NDArray[np.complex64] | None = field(default=None, compare=False, repr=False)

    @classmethod
    def of(
        cls, matrices: NDArray[Any], normalize: Normalize = "ensemble", **origin: Any
    ) -> "ChannelSet":
        """Normalise matrices of shape (count, rx, tx)."""
        finite = np.isfinite(matrices).all(axis=(1, 2))
        if not finite.all():
            raise SpecError(
                f"{np.count_nonzero(~finite)} of the {len(finite)} channels hold NaN or infinity, "
                f"first the one at index {finite.argmin()}. Remove them from the file."
            )
        powers = np.square(matrices.real, dtype=np.float64, order="C")
        powers += np.square(matrices.imag, dtype=np.float64)
        powers = powers.mean(axis=(1, 2), keepdims=True)
        power = powers if normalize == "each" else powers.mean()
        if np.any(power == 0):
            raise SpecError(
                f"The channel at index {powers.argmin()} is all zeros, so it cannot be scaled to "
                "unit power. Remove the empty channels from the file."
            )
        scaled = np.empty(matrices.shape, np.complex64)
        np.divide(matrices, np.sqrt(power), out=scaled, casting="same_kind")
        scaled += 0  # Turns -0.0 into 0.0, so that equal values hash alike.
        gain = float(f"{power:.9g}") if normalize == "none" else 1.0
        digest = fingerprint(scaled.tobytes(), scaled.shape)
        return cls(digest, len(scaled), normalize, gain, origin, scaled)

    def is_same_data(self, other: "ChannelSet") -> bool:
        """Whether both hold the same channels, even if they are normalised differently."""
        same_file = "path" in self.origin and all(
            self.origin[key] == other.origin.get(key) for key in ("path", "variable")
        )
        return same_file or self.digest == other.digest

    def describe(self, part: Part) -> str:
        """Say how the file was read, so that nothing about it is left to guess."""
        gain_db = 10 * math.log10(self.gain)
        scaling = {
            "ensemble": "scaled together to mean |h|^2 = 1",
            "each": "each scaled to mean |h|^2 = 1",
            "none": f"as given, with mean |h|^2 = {self.gain:.4g}, which is {gain_db:.1f} dB",
        }[self.normalize]
        which = {"all": "", "train": "the first {:,} of ", "test": "the held-out last {:,} of "}[
            part
        ]
        used = f"{which.format(len(self.span(part)))}{self.count:,}"
        source = self.origin.get("path", "an array")
        text = f"Channels: {used} from {source} (axes {self.origin.get('axes')}), {scaling}."
        if part != "all" and "cut" in self.origin:
            text += f" The cut is along {self.origin['cut']}."
        if self.matrices is not None and not self.matrices.imag.any():
            text += " They have no imaginary parts."
        return text

    def span(self, part: Part) -> range:
        """Return the indices of a part: the last fifth is held out for testing.

        The cut is contiguous because neighbours in a measured file are often nearly equal. A
        single matrix is a fixed channel, and belongs to both parts.
        """
        if part == "all" or self.count == 1:
            return range(self.count)
        cut = self.count - max(self.count // 5, 1)
        return range(cut) if part == "train" else range(cut, self.count)
