"""The frames that detectors meet, for evaluation (NumPy) and for training (torch, any device).

Everything is in the real-valued model u = Fx + sigma w, with the batch axis last. x holds the
levels +-1, +-3, ...; w is N(0, I); a complex number a + jb becomes the block [[a, -b], [b, a]],
so unknowns 2k and 2k + 1 belong to antenna k. F is scaled so that diag(F'F) averages 1.

A receiver needs only F'F and F'u. So on i.i.d. channels F is not H but the triangular factor of
H = QR, drawn directly by Bartlett's decomposition: its entries are independent, Gaussian above
the diagonal, with r_kk^2 chi-square of rx - k (complex) degrees of freedom.
"""

import math
from dataclasses import dataclass

import numpy as np

from mimo.kernels.arrays import Array, like, namespace
from mimo.link.channels.model import Place
from mimo.link.spec import Link
from mimo.stats.draws import Stream, block_key

GROUP = 32  # Blocks hold whole groups of this many frames, which suits the SIMD kernels.


@dataclass(frozen=True)
class Draw:
    """A batch of frames, before an SNR is chosen.

    Attributes:
        sent: x, shape (link.dimensions, batch).
        channel: F, shape (rows, columns, batch). BPSK on a complex channel uses the even columns.
        noise: w, shape (rows, batch).
    """

    link: Link
    sent: Array
    channel: Array
    noise: Array

    def noise_at_0_db(self) -> Array:
        """Return sigma^2 at an SNR of 0 dB, shape (batch,)."""
        xp = namespace(self.channel)
        if self.link.detnet:
            return xp.einsum("ijb,ijb->b", self.channel, self.channel) / self.link.tx
        return xp.full_like(self.noise[0], self.link.noise_at_0_db)


class Sampler:
    """Draws frames of one link. `place` moves a constant to the device that makes the draws."""

    def __init__(self, link: Link, place: Place = np.asarray) -> None:
        self.link, parts = link, link.parts
        if link.is_triangular:
            rank = min(link.tx, link.rx)
            self._above = [place(parts * i) for i in np.triu_indices(rank, 1, link.tx)]
            self._diagonal = place(np.arange(parts * rank))
            self._antenna = place(np.arange(parts * rank) // parts)
            self._orders = place((link.rx - np.arange(rank)) * parts / 2)
        else:
            self._entries = link.model.sampler(link, 1 / math.sqrt(link.rx), place)

    def draw(self, bits: Stream, fading: Stream, noise: Stream) -> Draw:
        """Draw a batch from three streams, which may be one and the same."""
        link, size = self.link, self.link.constellation.size
        channel = self._factor(fading) if link.is_triangular else self._whole(fading)
        sent = like(bits.integers(size, link.dimensions), channel) * 2 - (size - 1)
        return Draw(link, sent, channel, noise.normal(len(channel)))

    def draw_block(self, seed: int, block: int) -> Draw:
        """Draw one whole block, which depends on nothing but its number, the seed and the link."""
        from mimo.stats.streams import BlockStream

        link, names = self.link, ("bits", "channel", "noise")
        keys = (block_key(seed, link.key, "test", block, name) for name in names)
        return self.draw(*(BlockStream(key, block_size(link)) for key in keys))

    def _factor(self, stream: Stream) -> Array:
        (rows, columns), parts = self._above, self.link.parts
        deviation = 1 / math.sqrt(parts * self.link.rx)
        entries = stream.normal(parts, len(rows), deviation=deviation)
        factor = _zeros((parts * self.link.tx,) * 2 + entries.shape[-1:], entries)
        factor[rows, columns] = entries[0]
        if parts == 2:
            factor[rows + 1, columns + 1] = entries[0]
            factor[rows + 1, columns] = entries[1]
            factor[rows, columns + 1] = -entries[1]
        lengths = (stream.gamma(self._orders) * (2 * deviation**2)) ** 0.5
        factor[self._diagonal, self._diagonal] = lengths[self._antenna]
        return factor

    def _whole(self, stream: Stream) -> Array:
        entries = self._entries(stream)
        rows, tx, parts, count = entries.shape
        channel = _zeros((parts * rows, parts * tx, count), entries)
        channel[::parts, ::parts] = entries[:, :, 0]
        if parts == 2:
            channel[1::2, 1::2] = channel[::2, ::2]
            channel[1::2, ::2] = entries[:, :, 1]
            channel[::2, 1::2] = -channel[1::2, ::2]
        return channel


def _zeros(shape: tuple[int, ...], model: Array) -> Array:
    return namespace(model).zeros(shape, dtype=model.dtype, device=model.device)


def block_size(link: Link) -> int:
    """Return the frames in one block of draws: enough to hide Python, few enough for the cache.

    It is an odd number of groups, since a power of two would put a matrix in a few cache sets.
    """
    # Of a reduced H, only a plug-in needs all rx rows.
    is_reduced = link.is_triangular or link.model.omits_rows
    most = min(400_000 // link.tx**2, (800_000 if is_reduced else 200_000) // (link.tx * link.rx))
    return GROUP * max(min(most // GROUP, 125) - 1 | 1, 1)
