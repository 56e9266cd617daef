"""A user's own channel matrices: their normalisation, identity and held-out part."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from mimo.errors import SpecError
from mimo.stats.draws import fingerprint

Normalize = Literal["ensemble", "each", "none"]
Part = Literal["all", "train", "test"]

MOST_LOSS_DB = 250.0  # Training scales its noise by the gain in single precision.
_UNKNOWN = "unknown"


@dataclass(frozen=True)
class ChannelSet:
    """Channel matrices from which each frame picks one at random.

    Attributes:
        digest: A hash of the normalised matrices.
        count: How many there are.
        gain: Mean |h|^2 that the SNR does not account for: 1 unless `normalize` is "none".
        origin: The file and the flags that read it, so that a model can find it again.
        matrices: Shape (count, rx, tx), scaled to mean |h|^2 = 1. None after a trip through JSON.
        split: A hash of `held_out`, or nothing if the test part is simply the last fifth.
        held_out: Which matrices are the test part, if they are not the last fifth.
    """

    digest: str
    count: int
    normalize: Normalize
    gain: float
    origin: dict[str, Any] = field(default_factory=dict, compare=False)
    matrices: NDArray[np.complex64] | None = field(default=None, compare=False, repr=False)
    split: str = field(default="", compare=False)
    held_out: NDArray[np.bool_] | None = field(default=None, compare=False, repr=False)

    @classmethod
    def of(
        cls, matrices: NDArray[Any], normalize: Normalize = "ensemble", **origin: Any
    ) -> "ChannelSet":
        """Normalise finite matrices of shape (count, rx, tx)."""
        powers = np.square(matrices.real, dtype=np.float64, order="C")
        powers += np.square(matrices.imag, dtype=np.float64)
        powers = powers.mean(axis=(1, 2), keepdims=True)
        power = powers if normalize == "each" else powers.mean()
        least, most = 10 ** (-MOST_LOSS_DB / 10), 10 ** (MOST_LOSS_DB / 10)
        if normalize == "none" and not least <= power <= most:
            raise SpecError(
                f"The channels have mean |h|^2 = {power:.3g}, beyond ±{MOST_LOSS_DB:g} dB. "
                "Check their unit, or drop --normalize none."
            )
        if not np.all((power > 0) & (power < np.inf)):
            raise SpecError("The channels' power is too small or large to compute. Rescale them.")
        scaled = np.empty(matrices.shape, np.complex64)
        np.divide(matrices, np.sqrt(power), out=scaled, casting="same_kind")
        scaled += 0  # Turns -0.0 into 0.0, so that equal values hash alike.
        gain = float(f"{power:.9g}") if normalize == "none" else 1.0
        digest = fingerprint(scaled.tobytes(), scaled.shape)
        return cls(digest, len(scaled), normalize, gain, origin, scaled)

    def split_by(self, draws: NDArray[np.int64] | None) -> "ChannelSet":
        """Hold out whole draws: the last ones, which hold about a fifth of the matrices.

        The test draws are consecutive because neighbours in a measured file are often nearly equal.

        Args:
            draws: The draw that each matrix belongs to, or None if that is not known.
        """
        if self.count == 1:
            return self
        if draws is None:
            return replace(self, split=_UNKNOWN)
        last_fifth = self._last_fifth()
        if draws.min() == draws.max():
            return self
        last_trained = np.sort(draws)[~last_fifth][-1]
        held_out = draws > last_trained if last_trained < draws.max() else draws == last_trained
        if np.array_equal(held_out, last_fifth):
            return self
        return replace(self, split=fingerprint(held_out.tobytes()), held_out=held_out)

    def split_like(self, trained_on: Sequence["ChannelSet"]) -> "ChannelSet":
        """Hold out what the models of these sets have not seen, if they had the same matrices."""
        same = [other for other in trained_on if other.digest == self.digest]
        splits = {other.split for other in same}
        if splits <= {self.split}:
            return self
        if splits != {""}:
            raise SpecError(
                "These channels were divided differently for a model's training. Test each model "
                "by itself, with the --axes that it was trained with."
            )
        cut = {"cut": same[0].origin["cut"]} if "cut" in same[0].origin else {}
        origin = {key: value for key, value in self.origin.items() if key != "cut"} | cut
        return replace(self, origin=origin, split="", held_out=None)

    def _last_fifth(self) -> NDArray[np.bool_]:
        return np.arange(self.count) >= self.count - max(self.count // 5, 1)

    def select(self, part: Part) -> NDArray[np.complex64]:
        """Return the matrices of a part. A single one is a fixed channel, and belongs to all."""
        if self.matrices is None:
            raise SpecError("This link's channel file has not been read. Give it with --channels.")
        self._require_part(part)
        if part == "all" or self.count == 1:
            return self.matrices
        held_out = self._last_fifth() if self.held_out is None else self.held_out
        chosen = np.flatnonzero(held_out == (part == "test"))
        if chosen[-1] - chosen[0] < len(chosen):  # A slice copies nothing of what may be a GiB.
            return self.matrices[chosen[0] : chosen[-1] + 1]
        return self.matrices[chosen]

    def _require_part(self, part: Part) -> None:
        """Refuse to hold out a part where it is not known which axis counts the draws."""
        if part != "all" and self.split == _UNKNOWN:
            raise SpecError(
                f"Several axes of the channels count matrices ({self.origin['axes']}), and a test "
                "set must be held out along the one of independent draws. Name the axes with "
                "--axes, and call only that one 'batch', as in batch,rx,tx,subcarrier."
            )

    def to_json(self, part: Part, origin: bool) -> dict[str, Any]:
        """Describe the set without its matrices. How it is split matters only to a part of it."""
        self._require_part(part)
        names = ["digest", "count", "normalize", "gain"]
        names += ["origin"] * origin + ["split"] * bool(self.split and part != "all")
        return {name: getattr(self, name) for name in names}

    def name(self, part: Part) -> str:
        """The text that is stored with the counts."""
        gain = "" if self.gain == 1 else f", gain {self.gain:g}"
        which = "" if part == "all" else f", {part} {self.split[:4]}".rstrip()
        return f"file({self.digest[:8]}{gain}{which})"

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
        which = {"all": "", "train": "the first {:,} of ", "test": "the held-out last {:,} of "}
        used = f"{which[part].format(len(self.select(part)))}{self.count:,}"
        source = self.origin.get("path", "an array")
        text = f"Channels: {used} from {source} (axes {self.origin.get('axes')}), {scaling}."
        if part != "all" and "cut" in self.origin:
            text += f" The cut is along {self.origin['cut']}."
        if self.matrices is not None and not self.matrices.imag.any():
            text += " They have no imaginary parts."
        return " ".join([text, *self.origin.get("notes", [])])
