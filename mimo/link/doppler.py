"""Clarke's (1968) model of fading in time: Gaussian values with the correlation J0(2 pi d n).

A value is the sum over k of w_k cas(f_k n) / sqrt(K), where the w_k are independent Gaussians and
cas is cos + sin. The K frequencies are the Chebyshev nodes of the Doppler spectrum, so the
correlation is the Gauss-Chebyshev quadrature of J0, and it is exact to 1e-6 over a whole frame.
"""

import math
from collections.abc import Callable
from functools import lru_cache, partial

import numpy as np
from numpy.typing import NDArray

from mimo.kernels.lanes import WIDTH, Floats, allocate
from mimo.link.blending import blend
from mimo.stats.streams import FrameStream, in_lanes

# Turns weights of shape (groups, K, values, WIDTH) into its second argument, with uses for K.
Synthesis = Callable[[Floats, Floats], None]

# A frame's first values must not depend on how long a code's tail is, so K allows for any tail.
LONGEST_TAIL = 32
_MOST_SUMMED = 128  # With more frequencies than this, an FFT is faster than their plain sum.
_REACH = 6  # The neighbours on each side that spreading and interpolation use.
_FASTEST_INTERPOLATED = 0.1  # In cycles a sample. Up to here, that reach is good to 1e-6.


class ClarkeStream:
    """A `FrameStream`'s Gaussian values, but drifting from one channel use to the next.

    Args:
        streams: Gives the frames' stream with any number of channel uses.
        length: The channel uses in a frame, without a code's tail.
        uses: The channel uses to draw.
    """

    def __init__(
        self, streams: Callable[[int], FrameStream], doppler: float, length: int, uses: int
    ) -> None:
        if uses > length + LONGEST_TAIL:
            raise ValueError(f"{uses} channel uses are too many for a frame of {length}.")
        self._count, self._synthesise = _plan(doppler, length + LONGEST_TAIL)
        self._stream, self._uses = streams(self._count), uses

    def normal(self, *shape: int, deviation: float = 1.0) -> Floats:
        weights = self._stream.normal(math.prod(shape), deviation=deviation / self._count**0.5)
        values = allocate(weights.shape[1], self._uses, len(weights))
        self._synthesise(in_lanes(weights), values)
        return np.moveaxis(values.reshape(-1, self._uses, *shape, WIDTH), (0, 1), (-3, -2))


@lru_cache(maxsize=4)
def _plan(doppler: float, span: int) -> tuple[int, Synthesis]:
    """Return K and the way to sum. The quadrature's error at the lag n is 2 J_2K(2 pi d n)."""
    angle = 2 * math.pi * doppler * span
    count = 2 * math.ceil((angle + 5.5 * angle ** (1 / 3) + 3) / 4)
    frequencies = 2 * math.pi * doppler * np.cos(math.pi * (np.arange(count) + 0.5) / count)
    if count <= _MOST_SUMMED:
        return count, _summed(frequencies, span)
    step = min(int(_FASTEST_INTERPOLATED / doppler), 64)
    if step < 2:
        return count, _transformed(frequencies, span)
    return count, _interpolated(_transformed(frequencies * step, span // step + 2 * _REACH), step)


def _summed(frequencies: NDArray[np.float64], span: int) -> Synthesis:
    angles = np.outer(np.arange(span), frequencies)
    return partial(blend, (np.cos(angles) + np.sin(angles)).astype(np.float32))


def _transformed(frequencies: NDArray[np.float64], span: int) -> Synthesis:
    """Find the same sum by the non-uniform FFT of Dutt and Rokhlin (1993).

    Each weight is spread over a regular grid by a Gaussian bell, whose transform is divided out.
    """
    from scipy import fft, sparse

    size, times = fft.next_fast_len(2 * span, real=True), np.arange(span) - span // 2
    variance = 2 * _REACH / (3 * math.pi)
    centres = frequencies[:, None] * size / (2 * math.pi)
    points = np.floor(centres).astype(int) + np.arange(1 - _REACH, 1 + _REACH)
    bells = np.exp((points - centres) ** 2 / (-2 * variance)) / math.sqrt(2 * math.pi * variance)
    places = points.ravel() % size, np.repeat(np.arange(len(frequencies)), 2 * _REACH)
    spread = sparse.csr_array((bells.ravel(), places), (size, len(frequencies)), np.float32)
    gains = np.exp(2 * variance * (math.pi * times / size) ** 2) * (1 + 1j * np.sign(times))
    gains = gains.astype(np.complex64)[:, None]

    def synthesise(weights: Floats, values: Floats) -> None:
        groups, uses, count, _ = values.shape
        for group, value in np.ndindex(groups, count):
            sums = fft.rfft(spread @ weights[group, :, value], axis=0)
            values[group, :, value] = (sums[abs(times[:uses])] * gains[:uses]).real

    return synthesise


def _interpolated(coarse: Synthesis, step: int) -> Synthesis:
    """Sum only at every `step`-th use, and fill in the others by Lagrange's polynomials."""
    nodes = np.arange(1 - _REACH, 1 + _REACH)
    gaps = np.arange(step)[:, None] / step - nodes
    polynomials = [(gaps[:, nodes != n] / (n - nodes[nodes != n])).prod(axis=1) for n in nodes]
    shares = np.stack(polynomials, axis=1, dtype=np.float32)

    def synthesise(weights: Floats, values: Floats) -> None:
        groups, uses, count, _ = values.shape
        samples = allocate(groups, uses // step + len(nodes), count)
        coarse(weights, samples)
        blend(shares, samples, values)

    return synthesise
