"""The channel of whole frames, for any model and any way in which H changes within a frame."""

from collections.abc import Callable
from typing import cast

import numpy as np

from mimo.kernels.lanes import Floats
from mimo.link.doppler import ClarkeStream
from mimo.link.spec import Link
from mimo.stats.draws import Stream
from mimo.stats.streams import FrameStream, in_lanes

Streams = Callable[[int], FrameStream]  # Gives a batch's stream with that many channel uses.


def frame_sampler(link: Link, uses: int) -> Callable[[Streams], Floats]:
    """Return a function that draws H, with mean |h|^2 = 1, for frames of `uses` channel uses.

    Its result is in lanes, of shape (groups, link.distinct_channels(uses), rx, tx, 2, WIDTH).
    A frame's H depends neither on its batch nor on how far `uses` exceeds `link.length`.

    Example:
        >>> from functools import partial
        >>> from mimo.stats.draws import block_key
        >>> draw = frame_sampler(Link(2, 3, length=130, doppler=0.01), 131)
        >>> draw(partial(FrameStream, block_key(0, "example"), range(64))).shape
        (2, 131, 3, 2, 2, 32)
    """
    entries = link.model.sampler(link, 1.0, np.asarray)

    def draw(streams: Streams) -> Floats:
        if link.doppler:
            h = entries(cast(Stream, ClarkeStream(streams, link.doppler, link.length, uses)))
        else:
            h = entries(streams(link.distinct_channels(uses)))
        if len(h) < link.rx:  # A receiver's estimate of the omitted rows is not zero.
            h = np.concatenate([h, np.zeros((link.rx - len(h), *h.shape[1:]), h.dtype)])
        return in_lanes(h)

    return draw
