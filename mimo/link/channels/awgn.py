"""No fading: the plain channel with additive white Gaussian noise."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from mimo.link.channels.measured import choose_among
from mimo.link.channels.model import ChannelModel, DrawChannel, Place

if TYPE_CHECKING:
    from mimo.link.spec import Link


@dataclass(frozen=True)
class Awgn(ChannelModel):
    """Receive antenna i hears transmit antenna j only if i = j mod min(tx, rx).

    With rx >= tx the streams are thus parallel channels that do not interfere, and H'H = rx I.
    """

    name = "awgn"
    fades = False
    can_be_real = True

    def __str__(self) -> str:
        return "AWGN"

    def power_transform(self, s: NDArray[np.float64]) -> NDArray[Any]:
        return np.exp(-s)

    def sampler(self, link: "Link", rms: float, place: Place) -> DrawChannel:
        hears = np.subtract.outer(range(link.rx), range(link.tx)) % min(link.tx, link.rx) == 0
        matrix = (hears / np.sqrt(hears.sum(0)))[None, ..., None] * [1, 0][: link.parts]
        return choose_among(place(matrix.astype(np.float32)), rms * math.sqrt(link.rx))
