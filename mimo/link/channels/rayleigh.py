"""Rayleigh fading: independent Gaussian entries."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

from mimo.link.channels.model import ChannelModel, DrawChannel, Place

if TYPE_CHECKING:
    from mimo.link.spec import Link


@dataclass(frozen=True)
class Rayleigh(ChannelModel):
    name = "iid"
    is_iid_gaussian = True
    can_drift = True

    def sampler(self, link: "Link", rms: float, place: Place) -> DrawChannel:
        deviation = rms / math.sqrt(link.parts)
        return lambda stream: stream.normal(link.rx, link.tx, link.parts, deviation=deviation)
