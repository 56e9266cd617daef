"""A draw as the antennas see it: the full H and y behind the reduced, real-valued model."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mimo.link.sampler import Draw


class Antennas(NamedTuple):
    """y = Hx + n for symbols x of unit energy, batch axis first. All is real on the DetNet links.

    Attributes:
        h: Shape (batch, rx, tx). It includes the 1 / sqrt(tx) of each antenna's share of power.
        signal: Hx, shape (batch, rx).
        noise: n at an SNR of 0 dB, shape (batch, rx).
        noise_variance: E|n|^2 at each antenna at 0 dB, shape (batch,).
    """

    h: NDArray[Any]
    signal: NDArray[Any]
    noise: NDArray[Any]
    noise_variance: NDArray[np.float64]

    def at(self, snr_db: float) -> tuple[NDArray[Any], NDArray[Any], NDArray[np.float64]]:
        """Return y, h and the noise variance, as new arrays that the caller may overwrite."""
        ratio = 10 ** (-snr_db / 10)
        y = self.signal + math.sqrt(ratio) * self.noise
        return y, self.h.copy(), ratio * self.noise_variance


def at_antennas(draw: Draw, rng: np.random.Generator) -> Antennas:
    """Undo the reduction: H'H and H'y stay those of the draw, and H and n get their true laws.

    On an i.i.d. channel the draw holds R of H = QR, and Q is uniform and independent of it. So
    drawing Q now, with fresh noise outside its span, gives an exactly Gaussian H and white noise.
    """
    link, count = draw.link, draw.sent.shape[-1]
    width = link.parts

    def join(parts: NDArray[Any], width: int = width) -> NDArray[Any]:
        parts = np.moveaxis(parts, -1, 0).astype(np.float64)
        return parts if width == 1 else parts[:, ::2] + 1j * parts[:, 1::2]

    h, noise = join(draw.channel[:, ::width])[:, : link.rx], join(draw.noise)[:, : link.rx]
    basis = link.model.receive_basis(link)
    if link.is_triangular:
        basis, upper = np.linalg.qr(join(rng.standard_normal((width * link.rx, h.shape[1], count))))
        basis *= np.sign(upper.diagonal(0, 1, 2).real)[:, None]  # LAPACK's signs are biased.
    if basis is not None:
        h, noise = basis @ h, _apply(basis, noise)
        if basis.shape[-1] < link.rx:
            fresh = join(rng.standard_normal((width * link.rx, count)))
            noise += fresh - _apply(basis, _apply(basis.conj().mT, fresh))

    scale = 1.0 if link.detnet else math.sqrt(link.gain * link.rx / link.tx)
    amplitude = link.constellation.amplitude
    symbols = join(draw.sent, link.constellation.components) / amplitude
    variance = draw.noise_at_0_db().astype(np.float64) * (scale / amplitude) ** 2
    h = h * scale
    stated = variance if link.detnet else np.ones(count)
    return Antennas(h, _apply(h, symbols), np.sqrt(variance)[:, None] * noise, stated)


def _apply(matrices: NDArray[Any], vectors: NDArray[Any]) -> Any:
    return (matrices @ vectors[..., None])[..., 0]
