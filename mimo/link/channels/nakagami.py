"""Nakagami's (1960) fading: |h|^2 is Gamma(m, 1 / m), and the phase is uniform.

Each entry is a Rayleigh one whose magnitude is moved to the same quantile of this distribution
(Beaulieu and Cheng 2005). So under Doppler it fades when the Rayleigh entry does.
"""

import math
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from mimo.kernels.arrays import Array, namespace
from mimo.link.channels.kronecker import BOTH_ENDS, correlate
from mimo.link.channels.model import ChannelModel, DrawChannel, Place
from mimo.stats.draws import Stream

if TYPE_CHECKING:
    from mimo.link.spec import Link

# The map is tabulated against the log of the Rayleigh power, and interpolated to within 1e-5.
# A power lies outside the table with a probability of 1e-14.
_LOWEST, _HIGHEST, _KNOTS_PER_UNIT = -32, 4, 128


@dataclass(frozen=True)
class Nakagami(ChannelModel):
    """m = 1 is Rayleigh fading, and a greater m fades less."""

    name = "nakagami"
    correlations = BOTH_ENDS
    is_symmetric = True
    can_drift = True
    limits: ClassVar = {"m": (0.5, 1000, "where 1 is Rayleigh fading")}
    m: float = 2.0

    def __str__(self) -> str:
        return f"Nakagami fading with m = {self.m:g}"

    def power_transform(self, s: NDArray[np.float64]) -> NDArray[Any]:
        return np.asarray((1 + s / self.m) ** -self.m)

    def sampler(self, link: "Link", rms: float, place: Place) -> DrawChannel:
        table = rms * _gains(self.m)
        gains = place(table.astype(np.float32))
        slopes = place(np.diff(table, append=table[-1]).astype(np.float32))

        def draw(stream: Stream) -> Array:
            h = stream.normal(link.rx, link.tx, 2, deviation=math.sqrt(0.5))
            xp = namespace(h)
            power = (h[:, :, :1] ** 2 + h[:, :, 1:] ** 2).clip(
                *np.exp([_LOWEST, _HIGHEST]).tolist()
            )
            position = (xp.log(power) - _LOWEST) * _KNOTS_PER_UNIT
            whole = xp.trunc(position)
            knot = xp.asarray(whole, dtype=xp.int64)
            h *= gains[knot] + slopes[knot] * (position - whole)
            return correlate(h, link)

        return draw


@cache
def _gains(m: float) -> NDArray[np.float64]:
    """Return the factor on a Rayleigh entry at each knot. Each tail has its own exact inverse."""
    from scipy.special import gammainccinv, gammaincinv

    power = np.exp(np.linspace(_LOWEST, _HIGHEST, (_HIGHEST - _LOWEST) * _KNOTS_PER_UNIT + 1))
    lower, upper = gammaincinv(m, -np.expm1(-power)), gammainccinv(m, np.exp(-power))
    return np.asarray(np.sqrt(np.where(power < 1, lower, upper) / (m * power)))
