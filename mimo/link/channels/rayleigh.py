"""Rayleigh fading: independent Gaussian entries."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from mimo.link.channels.model import ChannelModel, DrawChannel, Place

if TYPE_CHECKING:
    from mimo.link.spec import Link


@dataclass(frozen=True)
class Rayleigh(ChannelModel):
    name = "iid"
    is_iid_gaussian = True
    is_symmetric = True
    can_drift = True
    can_be_real = True

    def __str__(self) -> str:
        return "Rayleigh fading"

    def power_transform(self, s: NDArray[np.float64]) -> NDArray[Any]:
        return 1 / (1 + s)

    def sampler(self, link: "Link", rms: float, place: Place) -> DrawChannel:
        deviation = rms / math.sqrt(link.parts)
        return lambda stream: stream.normal(link.rx, link.tx, link.parts, deviation=deviation)
