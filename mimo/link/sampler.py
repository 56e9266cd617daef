"""The channel models, written once for evaluation (NumPy) and for training (torch, any device).

Everything is in the real-valued model u = Fx + sigma w, with the batch axis last. x holds the
levels +-1, +-3, ...; w is N(0, I); a complex number a + jb becomes the block [[a, -b], [b, a]],
so unknowns 2k and 2k + 1 belong to antenna k. F is scaled so that diag(F'F) averages 1.

A receiver needs only F'F and F'u. So on i.i.d. channels F is not H but the triangular factor of
H = QR, drawn directly by Bartlett's decomposition: its entries are independent, Gaussian above
the diagonal, with r_kk^2 chi-square of rx - k (complex) degrees of freedom. For the same reason,
receive correlation is drawn in its own eigenbasis, where it only scales each row.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from mimo.errors import SpecError
from mimo.kernels.arrays import Array, like, namespace
from mimo.link.spec import Link

GROUP = 32  # Blocks hold whole groups of this many frames, which suits the SIMD kernels.


class Dice(Protocol):
    """One stream of random arrays."""

    def normal(self, *shape: int, deviation: float = 1.0) -> Array: ...
    def integers(self, stop: int, *shape: int) -> Array: ...
    def gamma(self, orders: Array, count: int) -> Array:
        """Draw `count` standard gamma variates of each order, shape (len(orders), count)."""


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
        link = self.link
        if link.detnet:
            xp = namespace(self.channel)
            return xp.einsum("ijb,ijb->b", self.channel, self.channel) / link.tx
        gain = link.channels.gain if link.channels else 1.0
        received_power = link.tx * link.constellation.amplitude**2 / link.rx
        return namespace(self.noise).full_like(self.noise[0], received_power / (2 * gain))


class Sampler:
    """Draws frames of one link.

    Args:
        place: Moves a constant NumPy array to where the draws are made. It is called only here,
            so that `draw` copies nothing to a device and can be captured in a CUDA graph.
    """

    def __init__(self, link: Link, place: Callable[[NDArray[Any]], Array] = np.asarray) -> None:
        self.link = link
        self.width = 1 if link.detnet else 2  # Real numbers in one entry of H.
        self.deviation = 1 / math.sqrt(self.width * link.rx)
        if link.channel == "iid":
            rank = min(link.tx, link.rx)
            self.above = [place(self.width * i) for i in np.triu_indices(rank, 1, link.tx)]
            self.diagonal = place(np.arange(self.width * rank))
            self.antenna = place(np.arange(self.width * rank) // self.width)
            self.orders = place((link.rx - np.arange(rank)) * self.width / 2)
        elif link.channel == "kronecker":
            powers, _ = receive_modes(link.rx_correlation, link.rx)
            self.rx_gains = place(np.sqrt(powers)[:, None, None] * self.deviation)
            self.tx_root = place(correlation_root(link.tx_correlation, link.tx))
        else:
            self.listed = place(_listed_channels(link)[..., : self.width])

    def draw(self, count: int, bits: Dice, fading: Dice, noise: Dice) -> Draw:
        """Draw `count` frames from three streams, which may be one and the same."""
        link, size = self.link, self.link.constellation.size
        channel = (
            self._factor(count, fading) if link.channel == "iid" else self._whole(count, fading)
        )
        sent = like(bits.integers(size, link.dimensions, count), channel) * 2 - (size - 1)
        return Draw(link, sent, channel, noise.normal(len(channel), count))

    def _factor(self, count: int, dice: Dice) -> Array:
        rows, columns = self.above
        entries = dice.normal(self.width, len(rows), count, deviation=self.deviation)
        factor = _zeros((self.width * self.link.tx,) * 2 + (count,), entries)
        factor[rows, columns] = entries[0]
        if self.width == 2:
            factor[rows + 1, columns + 1] = entries[0]
            factor[rows + 1, columns] = entries[1]
            factor[rows, columns + 1] = -entries[1]
        lengths = (dice.gamma(self.orders, count) * (2 * self.deviation**2)) ** 0.5
        factor[self.diagonal, self.diagonal] = lengths[self.antenna]
        return factor

    def _whole(self, count: int, dice: Dice) -> Array:
        tx, rx, width = self.link.tx, self.link.rx, self.width
        if self.link.channel == "kronecker":
            entries = self.tx_root @ (self.rx_gains * dice.normal(rx, tx, width * count))
            entries = entries.reshape(rx, tx, width, count)
        else:
            chosen = self.listed[dice.integers(len(self.listed), count)]
            if self.link.channels:
                chosen *= 1 / math.sqrt(rx)
            entries = namespace(chosen).moveaxis(chosen, 0, -1)
        channel = _zeros((width * entries.shape[0], width * tx, count), entries)
        channel[::width, ::width] = entries[:, :, 0]
        if width == 2:
            channel[1::2, 1::2] = channel[::2, ::2]
            channel[1::2, ::2] = entries[:, :, 1]
            channel[::2, 1::2] = -channel[1::2, ::2]
        return channel


def correlation_root(correlation: float, size: int) -> NDArray[np.float64]:
    """Return the Cholesky factor L of the matrix correlation^|i-j|, in closed form.

    Example:
        >>> root = correlation_root(0.5, 3)
        >>> (root @ root.T).round(6)[0].tolist()
        [1.0, 0.5, 0.25]
    """
    index = np.arange(size)
    root: NDArray[np.float64] = np.tril(correlation ** np.abs(index[:, None] - index))
    root[:, 1:] *= math.sqrt(1 - correlation**2)
    return root


@cache
def receive_modes(correlation: float, rx: int) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Return the eigenvalues and eigenvectors of the correlation between receive antennas."""
    root = correlation_root(correlation, rx)
    values, vectors = np.linalg.eigh(root @ root.T)
    return values.clip(0), vectors * np.where(vectors[0] < 0, -1, 1)  # LAPACK may give either sign.


def _listed_channels(link: Link) -> NDArray[Any]:
    """Return the matrices to choose from, with real and imaginary parts on a last axis.

    A file's are not copied, since they may fill a GiB. The fixed channel's zero rows are left out.
    """
    if link.channels is None:
        return correlation_root(link.tx_correlation, link.tx).T[None, ..., None] * [1, 0]
    if link.channels.matrices is None:
        raise SpecError("This link's channel file has not been read. Give it with --channels.")
    span = link.channels.span(link.part)
    return link.channels.matrices[span.start : span.stop, ..., None].view(np.float32)


def _zeros(shape: tuple[int, ...], model: Array) -> Array:
    return namespace(model).zeros(shape, dtype=model.dtype, device=model.device)


def block_size(link: Link) -> int:
    """Return the frames in one block of draws: enough to hide Python, few enough for the cache.

    It is an odd number of groups, since a power of two would put a matrix in a few cache sets.
    """
    is_reduced = link.channel in ("iid", "fixed")  # Then only a plug-in needs all rx rows.
    most = min(400_000 // link.tx**2, (800_000 if is_reduced else 200_000) // (link.tx * link.rx))
    return GROUP * max(min(most // GROUP, 125) - 1 | 1, 1)
