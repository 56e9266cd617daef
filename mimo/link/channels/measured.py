"""A user's own matrices, of which each draw picks one."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from mimo.errors import SpecError
from mimo.kernels.arrays import Array, namespace
from mimo.link.channels.model import ChannelModel, DrawChannel, Place
from mimo.stats.draws import Stream

if TYPE_CHECKING:
    from mimo.link.spec import Link


@dataclass(frozen=True)
class Measured(ChannelModel):
    name = "file"
    can_be_real = True

    def __str__(self) -> str:
        return "channels from a file"

    def label(self, link: "Link") -> str:
        return link.channels.name(link.part) if link.channels else self.name

    def sampler(self, link: "Link", rms: float, place: Place) -> DrawChannel:
        if link.channels is None:
            raise SpecError("The channel 'file' needs matrices. Give them with --channels.")
        # A view, since the matrices may fill a GiB.
        parts = link.channels.select(link.part)[..., None].view(np.float32)
        return choose_among(place(parts[..., : link.parts]), rms)


def choose_among(matrices: Array, factor: float) -> DrawChannel:
    """Return a function that picks from shape (count, rx, tx, parts), and scales what it picks."""
    if isinstance(matrices, np.ndarray):
        from mimo.kernels.transposition import pick

        listed = np.ascontiguousarray(matrices)
        return lambda stream: pick(listed, stream.integers(len(listed)), factor)

    def draw(stream: Stream) -> Array:
        chosen = matrices[stream.integers(len(matrices))]
        chosen *= factor
        return namespace(chosen).moveaxis(chosen, (-3, -2, -1), (0, 1, 2))

    return draw
