"""One fixed H with (H'H)ij proportional to r^|i-j| (Samuel, Diskin and Wiesel 2017)."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from mimo.errors import SpecError
from mimo.link.channels.kronecker import correlation_root
from mimo.link.channels.measured import choose_among
from mimo.link.channels.model import ChannelModel, DrawChannel, Place

if TYPE_CHECKING:
    from mimo.link.spec import Link


@dataclass(frozen=True)
class Fixed(ChannelModel):
    name = "fixed"
    correlations = ("tx_correlation",)
    fades = False
    omits_rows = True
    can_be_real = True

    def __str__(self) -> str:
        return "a fixed channel"

    def label(self, link: "Link") -> str:
        return f"{self.name}({link.tx_correlation:g})"

    def check(self, link: "Link") -> None:
        if link.rx < link.tx:
            raise SpecError(
                f"The fixed channel has full rank, so it needs rx >= tx, but rx={link.rx} and "
                f"tx={link.tx}. Add receive antennas, or give one matrix with --channels."
            )

    def receive_basis(self, link: "Link") -> NDArray[Any]:
        return np.eye(link.rx, link.tx)

    def sampler(self, link: "Link", rms: float, place: Place) -> DrawChannel:
        matrix = correlation_root(link.tx_correlation, link.tx).T[None, ..., None] * [1, 0]
        return choose_among(place(matrix[..., : link.parts]), rms * math.sqrt(link.rx))
