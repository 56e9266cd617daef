"""The Kronecker model (Kermoal et al. 2002), with the correlation r^|i-j| at each end.

H is drawn in the eigenbasis of the receive correlation, which there only scales each row.
"""

import math
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from mimo.kernels.arrays import Array
from mimo.link.channels.model import ChannelModel, DrawChannel, Place
from mimo.stats.draws import Stream

if TYPE_CHECKING:
    from mimo.link.spec import Link

BOTH_ENDS = ("tx_correlation", "rx_correlation")


@dataclass(frozen=True)
class Kronecker(ChannelModel):
    name = "kronecker"
    correlations = BOTH_ENDS
    is_symmetric = True
    can_drift = True
    can_be_real = True

    def __str__(self) -> str:
        return "Rayleigh fading"

    def receive_basis(self, link: "Link") -> NDArray[Any] | None:
        return receive_modes(link.rx_correlation, link.rx)[1] if link.rx_correlation else None

    def sampler(self, link: "Link", rms: float, place: Place) -> DrawChannel:
        rx_gains = place(_row_gains(link, rms)[:, None, None])
        tx_root = place(correlation_root(link.tx_correlation, link.tx))

        def draw(stream: Stream) -> Array:
            white = stream.normal(link.rx, link.tx, link.parts)
            return (tx_root @ (rx_gains * white.reshape(link.rx, link.tx, -1))).reshape(white.shape)

        return draw

    def rounded_sampler(self, link: "Link", rms: float) -> DrawChannel:
        from mimo.kernels.mixing import autoregress

        rx_gains = _row_gains(link, rms)

        def draw(stream: Stream) -> Array:
            white = stream.normal(link.rx, link.tx, link.parts)
            rows = white.reshape(link.rx, link.tx, -1)
            return autoregress(rows, rx_gains, link.tx_correlation).reshape(white.shape)

        return draw


def _row_gains(link: "Link", rms: float) -> NDArray[np.float64]:
    powers, _ = receive_modes(link.rx_correlation, link.rx)
    return np.sqrt(powers / link.parts) * rms


def correlate(h: Array, link: "Link") -> Array:
    """Give independent entries, shape (rx, tx, ...), the link's correlations, in place.

    Along each axis, this recursion is the product with `correlation_root`.
    """
    for correlation, lines in (link.rx_correlation, h), (link.tx_correlation, h.swapaxes(0, 1)):
        if correlation:
            lines[1:] *= math.sqrt(1 - correlation**2)
            for i in range(1, len(lines)):
                lines[i] += correlation * lines[i - 1]
    return h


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
