"""A draw as the antennas see it: the full H and y behind the reduced, real-valued model."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mimo.link.sampler import Draw, Weights
from mimo.link.spec import Link
from mimo.stats.draws import block_rng


@dataclass(frozen=True)
class Antennas:
    """y = Hx + n for symbols x of unit energy, batch axis first. All is real on the DetNet links.

    Detectors get only what `at` returns.

    Attributes:
        sent: x, shape (batch, tx).
        h: Shape (batch, rx, tx). It includes the 1 / sqrt(tx) of each antenna's share of power.
        signal: Hx, shape (batch, rx).
        noise: n at an SNR of 0 dB, shape (batch, rx).
        noise_variance: E|n|^2 at each antenna at 0 dB, shape (batch,).
        error: The draw's `error`, like h.
    """

    link: Link
    sent: NDArray[Any]
    h: NDArray[Any]
    signal: NDArray[Any]
    noise: NDArray[Any]
    noise_variance: NDArray[np.float64]
    error: NDArray[Any] | None = None

    def at(self, snr_db: Any) -> tuple[NDArray[Any], NDArray[Any], NDArray[np.float64]]:
        """Return y, and h and the noise variance as the receiver has them.

        They are new arrays, which the caller may overwrite. `snr_db` is one number, or one for
        each frame.
        """
        power = 1.0 if self.link.knows_channel else np.mean(np.abs(self.sent) ** 2, axis=1)
        weights = Weights.at(self.link, snr_db, power)
        y = _scaled(self.signal, weights.signal) + _scaled(self.noise, np.sqrt(weights.noise))
        h = _scaled(self.h, weights.channel)
        if self.error is not None:
            h += _scaled(self.error, weights.error)
        return y, h, weights.stated * self.noise_variance


def at_antennas(draw: Draw, seed: int = 0, block: int = 0) -> Antennas:
    """Undo the reduction: H'H and H'y stay those of the draw, and H and n get their true laws.

    On an i.i.d. channel the draw holds R of H = QR, and Q is uniform and independent of it. So
    drawing Q now, with fresh noise outside its span, gives an exactly Gaussian H and white noise.
    """
    link, count = draw.link, draw.sent.shape[-1]
    width, rng = link.parts, block_rng(seed, link.key, "test", block, "Q")

    def join(parts: NDArray[Any], width: int = width) -> NDArray[Any]:
        parts = np.moveaxis(parts, -1, 0).astype(np.float64)
        return parts if width == 1 else parts[:, ::2] + 1j * parts[:, 1::2]

    h, noise = join(draw.channel[:, ::width])[:, : link.rx], join(draw.noise)[:, : link.rx]
    error = None if draw.error is None else join(draw.error[:, ::width])
    basis = link.model.receive_basis(link)
    if basis is not None and basis.shape[1] < h.shape[1]:
        basis = None  # The rows that the model omits have been filled in.
    if link.is_triangular:
        basis, upper = np.linalg.qr(join(rng.standard_normal((width * link.rx, h.shape[1], count))))
        basis *= np.sign(upper.diagonal(0, 1, 2).real)[:, None]  # LAPACK's signs are biased.
    if basis is not None:
        h, noise = basis @ h, _apply(basis, noise)
        error = None if error is None else basis @ error
        if basis.shape[-1] < link.rx:
            fresh = join(rng.standard_normal((width * link.rx, count)))
            noise += fresh - _apply(basis, _apply(basis.conj().mT, fresh))

    scale = 1.0 if link.detnet else math.sqrt(link.gain * link.rx / link.tx)
    amplitude = link.constellation.amplitude
    symbols = join(draw.sent, link.constellation.components) / amplitude
    variance = draw.noise_at_0_db.astype(np.float64) * (scale / amplitude) ** 2
    h = h * scale
    stated = variance if link.detnet else np.ones(count)
    error, noise = None if error is None else error * scale, np.sqrt(variance)[:, None] * noise
    return Antennas(link, symbols, h, _apply(h, symbols), noise, stated, error)


def _scaled(values: NDArray[Any], factor: Any) -> Any:
    """Multiply by one number, or by one for each frame."""
    return values * np.reshape(factor, (-1,) + (1,) * (values.ndim - 1))


def _apply(matrices: NDArray[Any], vectors: NDArray[Any]) -> Any:
    return (matrices @ vectors[..., None])[..., 0]
