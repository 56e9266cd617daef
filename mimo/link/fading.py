"""The channel of whole frames, for any model and any way in which H changes within a frame."""

from collections.abc import Callable
from typing import cast

import numpy as np

from mimo.kernels.lanes import WIDTH, Floats, allocate
from mimo.link.blending import blend
from mimo.link.channels.multipath import Multipath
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
    if isinstance(link.model, Multipath) and link.fading == "quasi-static":
        return _subcarrier_sampler(link.model, link, uses)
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


def _subcarrier_sampler(model: Multipath, link: Link, uses: int) -> Callable[[Streams], Floats]:
    """Each subcarrier's H is the sum of the paths, each turned by a phase that its delay sets."""
    paths, phases = model.path_sampler(link), model.phases(uses)
    turns = np.hstack([np.cos(phases), np.sin(phases)], dtype=np.float32)

    def draw(streams: Streams) -> Floats:
        taps = paths(streams(1))[..., 0, :].transpose(4, 3, 0, 1, 2, 5)  # Groups and paths first.
        times_j = taps[..., ::-1, :] * np.array([[-1], [1]], np.float32)
        terms = allocate(len(taps), 2, *taps.shape[1:-1])
        terms[:, 0], terms[:, 1] = taps, times_j
        h = allocate(len(taps), uses, link.rx * link.tx * 2)
        blend(turns, terms.reshape(len(h), -1, *h.shape[2:]), h)
        return h.reshape(len(h), uses, link.rx, link.tx, 2, WIDTH)

    return draw
