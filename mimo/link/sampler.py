"""The frames that detectors meet, for evaluation (NumPy) and for training (torch, any device).

Everything is in the real-valued model u = Fx + sigma w, with the batch axis last. x holds the
levels +-1, +-3, ...; w is N(0, I); a complex number a + jb becomes the block [[a, -b], [b, a]],
so unknowns 2k and 2k + 1 belong to antenna k. F is scaled so that diag(F'F) averages 1.
A full complex F is not written out, but kept in the complex form (rows / 2, tx, 2, batch), with
a and b along the third axis. That takes half the memory.

A receiver needs only F'F and F'u. So on i.i.d. channels F is not H but the triangular factor of
H = QR, drawn directly by Bartlett's decomposition: its entries are independent, Gaussian above
the diagonal, with r_kk^2 chi-square of rx - k (complex) degrees of freedom.

A receiver that estimates H gets its estimate in place of F. On i.i.d. channels the estimate is
itself i.i.d. Gaussian, and independent of its error E = H - estimate. So the factor that is drawn
is the estimate's, and Ex, which given x is white and Gaussian, joins the noise. On other channels
the error is drawn entry by entry.
"""

import copy
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mimo.kernels.arrays import Array, like, namespace
from mimo.link.channels.model import Place
from mimo.link.spec import Link
from mimo.stats.draws import Stream, block_key

GROUP = 32  # Blocks hold whole groups of this many frames, which suits the SIMD kernels.


class Weights(NamedTuple):
    """What a draw's parts are multiplied by at one SNR. Each is a number, or one for each frame.

    Attributes:
        channel: F's weight in the receiver's estimate.
        error: The weight of the draw's `error` in that estimate.
        signal: The weight of Fx in u.
        noise: The variance of the rest of u, over the noise variance at 0 dB.
        stated: The noise variance that the receiver reckons with, in the same unit.
    """

    channel: Any
    error: Any
    signal: Any
    noise: Any
    stated: Any

    @classmethod
    def at(cls, link: Link, snr_db: Any, power: Any) -> "Weights":
        """Return the weights for frames whose |x|^2 is `power` times the mean."""
        thermal = 10 ** (-snr_db / 10)
        if link.knows_channel:
            return cls(1.0, 0.0, 1.0, thermal, thermal)
        e = link.estimation_error(1 / thermal)
        stated = thermal + e * link.gain
        if link.is_triangular:
            return cls((1 - e) ** 0.5, 0.0, (1 - e) ** 0.5, thermal + e * power, stated)
        return cls(1 - e, (e * (1 - e)) ** 0.5, 1.0, thermal, stated)


@dataclass(frozen=True)
class Draw:
    """A batch of frames, before an SNR is chosen.

    Attributes:
        sent: x, shape (link.dimensions, batch).
        channel: F, shape (rows, columns, batch), or in the complex form.
        noise: w, shape (rows, batch).
        error: An i.i.d. Gaussian matrix of F's shape and power, if the estimate of F needs one.
        rounded: F in single precision, if that was drawn by another route.
        message: On a coded link, the information bits, shape (k, frames). The other arrays then
            have a vector for each channel use of each frame, in the order of `codewords`.
    """

    link: Link
    sent: Array
    channel: Array
    noise: Array
    error: Array | None = None
    rounded: Array | None = None
    message: Array | None = None

    @property
    def frames(self) -> int:
        return int((self.sent if self.message is None else self.message).shape[-1])

    def mapped(self, function: Callable[..., Array], *others: "Draw") -> "Draw":
        """Replace each array by `function` of it, and of the same array of any others."""
        arrays = {
            name: function(*(getattr(draw, name) for draw in (self, *others)))
            for name in ("sent", "channel", "noise", "error", "rounded", "message")
            if getattr(self, name) is not None
        }
        return Draw(self.link, **arrays)

    def for_precision(self, precision: type) -> "Draw":
        """Keep only the form of F that arithmetic of this precision starts from."""
        if self.rounded is None:
            return self
        channel = self.rounded if precision is np.float32 else self.channel
        return replace(self, channel=channel, rounded=None)

    def inputs(self) -> Array:
        """Return x with an entry for each column of F. BPSK sends nothing in quadrature."""
        if (columns := real_shape(self.channel)[1]) == len(self.sent):
            return self.sent
        padded = _zeros((columns, self.sent.shape[-1]), self.sent)
        padded[::2] = self.sent
        return padded

    def power(self) -> Any:
        """Return |x|^2 over its mean, shape (batch,), where the estimation error depends on it."""
        if self.link.knows_channel:
            return 1.0
        return (self.sent * self.sent).mean(0) / self.link.constellation.energy

    def estimate(self, weights: Weights) -> Array:
        """Return what the receiver takes for F."""
        if self.link.knows_channel:
            return self.channel
        if self.error is None:
            return weights.channel * self.channel
        if isinstance(self.channel, np.ndarray):
            from mimo.kernels.mixing import add_weighted

            return add_weighted(weights.channel, self.channel, weights.error, self.error)
        return weights.channel * self.channel + weights.error * self.error

    def received(self, signal: Array, weights: Weights) -> tuple[Array, Array]:
        """Return u, given Fx, and the noise variance that the receiver reckons with."""
        at_0_db = self.noise_at_0_db
        noise = namespace(signal).sqrt(at_0_db * weights.noise) * self.noise
        return weights.signal * signal + noise, at_0_db * weights.stated

    @cached_property
    def noise_at_0_db(self) -> Array:
        """sigma^2 at an SNR of 0 dB, shape (batch,)."""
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

    def rounded(self) -> "Sampler | None":
        """Return a quicker sampler of the same arrays in single precision, if the model has one."""
        link, quicker = self.link, copy.copy(self)
        draw = link.model.rounded_sampler(link, 1 / math.sqrt(link.rx))
        if link.is_triangular or draw is None:
            return None
        quicker._entries = draw
        return quicker

    def draw(self, bits: Stream, fading: Stream, noise: Stream) -> Draw:
        """Draw a batch from three streams, which may be one and the same."""
        link, size = self.link, self.link.constellation.size
        channel, error = self._channels(fading)
        sent = like(bits.integers(size, link.dimensions), channel) * 2 - (size - 1)
        return Draw(link, sent, channel, noise.normal(real_shape(channel)[0]), error)

    def draw_block(self, seed: int, block: int) -> Draw:
        """Draw one whole block, which depends on nothing but its number, the seed and the link."""
        from mimo.stats.streams import BlockStream

        size = block_size(self.link)
        return self.draw(*(BlockStream(key, size) for key in self._keys(seed, block)))

    def _keys(self, seed: int, block: int) -> list[NDArray[np.uint64]]:
        names = "bits", "channel", "noise"
        return [block_key(seed, self.link.key, "test", block, name) for name in names]

    def _channels(self, stream: Stream) -> tuple[Array, Array | None]:
        """Return an independent F for each vector, and the error that its estimate needs."""
        link = self.link
        channel = self._factor(stream) if link.is_triangular else self._whole(stream)
        if link.knows_channel or link.is_triangular:
            return channel, None
        return channel, stream.normal(link.rx, link.tx, 2, deviation=1 / math.sqrt(2 * link.rx))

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
        link, entries = self.link, self._entries(stream)
        if not link.knows_channel:  # An estimate omits no rows.
            entries = with_rows(entries, link.rx)
        if isinstance(entries, np.ndarray):
            entries = np.ascontiguousarray(entries)
        return entries if link.parts == 2 else entries[:, :, 0]


def keeps_complex(link: Link) -> bool:
    """Whether the link's F is drawn in the complex form."""
    return link.parts == 2 and not link.is_triangular


def real_shape(matrix: Array) -> tuple[int, int]:
    """Return the rows and columns that a matrix of either form has in the real-valued model."""
    parts = matrix.ndim - 2
    return parts * matrix.shape[0], parts * matrix.shape[1]


def as_real(matrix: Array) -> Array:
    """Write a matrix of either form out in the real-valued model.

    Example:
        >>> as_real(np.array([[[[1.0], [2.0]]]]))[..., 0].tolist()
        [[1.0, -2.0], [2.0, 1.0]]
    """
    if matrix.ndim == 3:
        return matrix
    shape = *real_shape(matrix), matrix.shape[-1]
    blocks = namespace(matrix).empty(shape, dtype=matrix.dtype, device=matrix.device)
    blocks[::2, ::2] = blocks[1::2, 1::2] = matrix[:, :, 0]
    blocks[1::2, ::2] = matrix[:, :, 1]
    blocks[::2, 1::2] = -matrix[:, :, 1]
    return blocks


def with_rows(matrix: Array, rows: int) -> Array:
    """Append any rows of zeros that a channel model has omitted."""
    if len(matrix) == rows:
        return matrix
    omitted = _zeros((rows - len(matrix), *matrix.shape[1:]), matrix)
    return namespace(matrix).concatenate([matrix, omitted])


def _zeros(shape: tuple[int, ...], model: Array) -> Array:
    return namespace(model).zeros(shape, dtype=model.dtype, device=model.device)


def block_size(link: Link) -> int:
    """Return the vectors in one block of draws: enough to hide Python, few enough for the cache.

    It is an odd number of groups, since a power of two would put a matrix in a few cache sets.
    """
    # Of a reduced H, only a plug-in needs all rx rows.
    is_reduced = link.is_triangular or (link.model.omits_rows and link.knows_channel)
    most = min(400_000 // link.tx**2, (800_000 if is_reduced else 200_000) // (link.tx * link.rx))
    return GROUP * max(min(most // GROUP, 125) - 1 | 1, 1)


def block_frames(link: Link) -> int:
    """Return the frames in one block of draws. A coded chain has more steps, so more to hide."""
    if not link.outer_code:
        return block_size(link)
    return GROUP * min(max(3 * block_size(link) // (GROUP * link.length), 1), 8)
