"""Rician fading: a fixed line of sight, equal on all antenna pairs, plus Rayleigh scattering."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from mimo.kernels.arrays import Array
from mimo.link.channels.kronecker import BOTH_ENDS, correlate
from mimo.link.channels.model import ChannelModel, DrawChannel, Place
from mimo.stats.draws import Stream

if TYPE_CHECKING:
    from mimo.link.spec import Link


@dataclass(frozen=True)
class Rician(ChannelModel):
    """k is the power of the line of sight over that of the scattered part."""

    name = "rician"
    correlations = BOTH_ENDS
    is_symmetric = True
    can_drift = True
    limits: ClassVar = {"k": (0, 1e6, "a ratio, not in dB")}
    k: float = 3.0

    def __str__(self) -> str:
        return f"Rician fading with k = {self.k:g}"

    def power_transform(self, s: NDArray[np.float64]) -> NDArray[Any]:
        spread = 1 + self.k + s
        return np.asarray((1 + self.k) / spread * np.exp(-self.k * s / spread))

    def sampler(self, link: "Link", rms: float, place: Place) -> DrawChannel:
        scattered = rms / math.sqrt(self.k + 1)

        def draw(stream: Stream) -> Array:
            h = stream.normal(link.rx, link.tx, 2, deviation=scattered * math.sqrt(0.5))
            h = correlate(h, link)
            h[:, :, 0] += scattered * math.sqrt(self.k)
            return h

        return draw
