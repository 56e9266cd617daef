"""The frames of a coded link: each is one codeword, sent over several channel uses.

Detectors meet a batch of frames as one batch of vectors, in which channel use i of frame f is
number i * frames + f. A codeword fills the antennas in order, one channel use after another.
"""

import math
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mimo.coding.ldpc import Ldpc
from mimo.kernels.lanes import Floats, allocate
from mimo.link.fading import Streams, frame_sampler
from mimo.link.mapping import map_bits
from mimo.link.sampler import Draw, Sampler, block_frames, real_shape
from mimo.link.spec import Link
from mimo.stats.draws import block_key
from mimo.stats.streams import BlockStream, FrameStream, in_lanes


def by_vector(values: NDArray[Any], link: Link) -> NDArray[Any]:
    """Deal out a value for each bit, from shape (n, frames) to (link.bits, vectors)."""
    return values.reshape(link.length, link.bits, -1).swapaxes(0, 1).reshape(link.bits, -1)


def by_frame(values: NDArray[Any], link: Link) -> NDArray[Any]:
    """Undo `by_vector`."""
    by_use = values.reshape(link.bits, link.length, -1).swapaxes(0, 1)
    return by_use.reshape(link.length * link.bits, -1)


class CodewordSampler(Sampler):
    """Draws blocks of codewords. Under fast fading, each vector's H is drawn as without a code."""

    def __init__(self, link: Link, code: Ldpc) -> None:
        super().__init__(link)
        self._code, self._frames = code, block_frames(link)

    def rounded(self) -> Sampler | None:
        return super().rounded() if self.link.has_independent_uses else None

    def draw_block(self, seed: int, block: int) -> Draw:
        link, vectors = self.link, self._frames * self.link.length
        bits, fading, noise = self._keys(seed, block)
        message = BlockStream(bits, self._frames).integers(2, self._code.k)
        codewords = self._code.codec().encode(message, link.constellation.bits)
        sent = map_bits(link.constellation, by_vector(codewords, link))
        if link.has_independent_uses:
            channel, error = self._channels(BlockStream(fading, vectors))
        else:
            estimate = block_key(seed, link.key, "test", block, "estimate")
            channel = self._frame_channels(fading)
            error = None if link.knows_channel else self._frame_errors(estimate)
        w = BlockStream(noise, vectors).normal(real_shape(channel)[0])
        return Draw(link, sent, channel, w, error, message=message)

    @cached_property
    def _of_frames(self) -> Callable[[Streams], Floats]:
        return frame_sampler(self.link, self.link.length)

    def _frame_channels(self, key: NDArray[np.uint64]) -> Floats:
        h = self._of_frames(partial(FrameStream, key, range(self._frames)))
        return self._at_each_use(h, 1 / math.sqrt(self.link.rx))

    def _frame_errors(self, key: NDArray[np.uint64]) -> Floats:
        """There is one estimate for each distinct H."""
        link = self.link
        stream = FrameStream(key, range(self._frames), link.distinct_channels(link.length))
        white = in_lanes(stream.normal(link.rx, link.tx, 2))
        return self._at_each_use(white, 1 / math.sqrt(2 * link.rx))

    def _at_each_use(self, entries: Floats, factor: float) -> Floats:
        """Scale shape (groups, 1 or uses, rx, tx, parts, WIDTH), and lay it out as F."""
        groups, _, rx, tx, parts, _ = entries.shape
        result = allocate(rx, tx, parts, self.link.length, groups)
        np.multiply(entries.transpose(2, 3, 4, 1, 0, 5), np.float32(factor), out=result)
        return result.reshape((rx, tx, 2, -1) if parts == 2 else (rx, tx, -1))
