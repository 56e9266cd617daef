"""The tapped delay lines of 3GPP TR 38.901, 7.7.2. `tdl.csv` holds their tables.

Each tap of each antenna pair is Gaussian. So one subcarrier has Rayleigh fading, or Rician fading
where there is a line of sight.
"""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from mimo.kernels.arrays import Array
from mimo.link.channels.kronecker import BOTH_ENDS, correlate
from mimo.link.channels.model import DrawChannel, Place
from mimo.link.channels.multipath import Multipath
from mimo.link.channels.rician import Rician
from mimo.stats.draws import Stream

if TYPE_CHECKING:
    from mimo.link.spec import Link


@dataclass(frozen=True)
class Tdl(Multipath):
    correlations = BOTH_ENDS

    @property
    def _one_subcarrier(self) -> Rician:
        direct, scattered = (float(part["power"].sum()) for part in self.profile)
        return Rician(direct / scattered)

    def power_transform(self, s: NDArray[np.float64]) -> NDArray[Any]:
        return self._one_subcarrier.power_transform(s)

    def sampler(self, link: "Link", rms: float, place: Place) -> DrawChannel:
        return self._one_subcarrier.sampler(link, rms, place)

    def path_sampler(self, link: "Link") -> DrawChannel:
        direct, scattered = (part["power"] for part in self.profile)
        deviations = np.sqrt(scattered / 2, dtype=np.float32)

        def draw(stream: Stream) -> Array:
            taps = stream.normal(link.rx, link.tx, 2, len(scattered))
            taps *= deviations.reshape(-1, *[1] * (taps.ndim - 4))
            taps = correlate(taps, link)
            taps[:, :, 0, 0] += math.sqrt(direct.sum())
            return taps

        return draw


class TdlA(Tdl):
    name, is_iid_gaussian = "tdl-a", True


class TdlB(Tdl):
    name, is_iid_gaussian = "tdl-b", True


class TdlC(Tdl):
    name, is_iid_gaussian = "tdl-c", True


class TdlD(Tdl):
    name = "tdl-d"


class TdlE(Tdl):
    name = "tdl-e"


TDL_MODELS = TdlA, TdlB, TdlC, TdlD, TdlE
