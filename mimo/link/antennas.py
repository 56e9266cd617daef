"""A draw as the antennas see it: the full H and y behind the reduced, real-valued model."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mimo.link.sampler import Draw, Weights, with_rows
from mimo.stats.draws import block_key


@dataclass(frozen=True)
class Antennas:
    """y = Hx + n for symbols x of unit energy, batch axis first. All is real on the DetNet links.

    Detectors get only what `at` returns.

    Attributes:
        gaussians: On i.i.d. channels, what Q is made of.
        outside: Noise for the directions that the draw leaves out.
        precision: That of the arithmetic. `at` returns double precision either way.
    """

    draw: Draw
    gaussians: NDArray[Any]
    outside: NDArray[Any]
    precision: type = np.float64

    def mapped(self, function: Callable[..., NDArray[Any]], *others: "Antennas") -> "Antennas":
        """Do as `Draw.mapped` does. All of these arrays have the batch axis last."""
        return Antennas(
            self.draw.mapped(function, *(each.draw for each in others)),
            function(self.gaussians, *(each.gaussians for each in others)),
            function(self.outside, *(each.outside for each in others)),
            self.precision,
        )

    @cached_property
    def sent(self) -> NDArray[Any]:
        """x, shape (batch, tx)."""
        constellation = self.draw.link.constellation
        levels: NDArray[Any] = self.draw.sent.T.astype(float) / constellation.amplitude
        return levels if constellation.components == 1 else levels[:, ::2] + 1j * levels[:, 1::2]

    def at(self, snr_db: Any) -> tuple[NDArray[Any], NDArray[Any], NDArray[np.float64]]:
        """Return y, and h and the noise variance as the receiver has them.

        They are new arrays, which the caller may overwrite. h includes the 1 / sqrt(tx) of each
        antenna's share of power. `snr_db` is one number, or one for each frame.
        """
        from mimo.kernels.transposition import batch_first

        draw, link = self._full, self.draw.link
        weights = Weights.at(link, snr_db, draw.power())
        received, variance = draw.received(self._signal, weights)
        scale = 1.0 if link.detnet else math.sqrt(link.gain * link.rx / link.tx)
        unit = scale / link.constellation.amplitude
        y, h = batch_first(received, unit), batch_first(draw.estimate(weights), scale)
        if link.parts == 2:
            y, h = y.view(complex), h.view(complex)[..., 0]
        return y, h, variance.astype(float) * (link.parts * unit**2)

    @cached_property
    def _signal(self) -> NDArray[Any]:
        from mimo.kernels import elimination, hermitian

        channel, inputs = self._full.channel, self._full.inputs()
        if self.draw.link.parts == 2:
            return hermitian.multiply(channel, inputs, transposed=False)
        return elimination.multiply(channel, inputs, transposed=False, upper=False)

    @cached_property
    def _full(self) -> Draw:
        """The draw with a row of F for each antenna."""
        link, own = self.draw.link, self.mapped(lambda v: v.astype(self.precision, copy=False))
        noise = np.concatenate([own.draw.noise[: link.parts * link.rx], own.outside])
        draw = replace(own.draw, noise=noise)
        return _unfactorised(draw, own.gaussians) if link.is_triangular else _turned_back(draw)


def at_antennas(draw: Draw, seed: int = 0, block: int = 0) -> Antennas:
    """Undo the reduction: H'H and H'y stay those of the draw, and H and n get their true laws."""
    from mimo.kernels.reflections import gaussians_needed
    from mimo.stats.streams import BlockStream

    link = draw.link
    stream = BlockStream(block_key(seed, link.key, "test", block, "Q"), draw.sent.shape[-1])
    gaussians = stream.normal(gaussians_needed(link.rx, link.tx) * link.is_triangular, link.parts)
    outside = stream.normal(max(link.parts * link.rx - len(draw.noise), 0))
    return Antennas(draw, gaussians, outside)


def _unfactorised(draw: Draw, gaussians: NDArray[Any]) -> Draw:
    """The draw holds R of H = QR, and Q is uniform and independent of it.

    So a Q that is drawn now gives an exactly Gaussian H, and leaves the noise white.
    """
    from mimo.kernels.reflections import rotate

    if draw.link.parts == 2:
        channel, noise = rotate(draw.channel, draw.noise, gaussians)
        return replace(draw, channel=channel, noise=noise)
    # Real reflections are complex ones without imaginary parts.
    upper = _with_zeros(_with_zeros(draw.channel, 0), 1)
    channel, noise = rotate(upper, _with_zeros(draw.noise, 0), _with_zeros(gaussians, 1))
    return replace(draw, channel=channel[:, :, 0], noise=noise[::2])


def _turned_back(draw: Draw) -> Draw:
    """The draw may hold U'H for a real, orthogonal U, and omit rows that are zero."""
    from mimo.kernels.mixing import mix

    link = draw.link
    draw = replace(draw, channel=with_rows(draw.channel, link.rx))
    if (basis := link.model.receive_basis(link)) is None or link.model.omits_rows:
        return draw

    def turn(values: NDArray[Any]) -> Any:
        return mix(basis, values.reshape(link.rx, -1)).reshape(values.shape)

    error = None if draw.error is None else turn(draw.error)
    return replace(draw, channel=turn(draw.channel), noise=turn(draw.noise), error=error)


def _with_zeros(values: NDArray[Any], axis: int) -> NDArray[Any]:
    """Put a zero after each value along an axis."""
    return np.insert(values, range(1, values.shape[axis] + 1), 0, axis)
