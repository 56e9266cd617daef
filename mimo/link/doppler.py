"""Clarke's (1968) model of fading in time: Gaussian values with the correlation J0(2 pi d n).

A value is the sum over k of w_k cas(f_k n) / sqrt(K), where the w_k are independent Gaussians and
cas is cos + sin. The K frequencies are the Chebyshev nodes of the Doppler spectrum, so the
correlation is the Gauss-Chebyshev quadrature of J0, and it is exact to 1e-6 over a whole frame.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from mimo.kernels.lanes import WIDTH, Floats, allocate
from mimo.stats.streams import FrameStream, in_lanes

# Turns weights of shape (groups, K, values, WIDTH) into its second argument, with uses for K.
Synthesis = Callable[[Floats, Floats], None]

# A frame's first values must not depend on how long a code's tail is, so K allows for any tail.
LONGEST_TAIL = 32
_MOST_SUMMED = 256  # With more frequencies than this, an FFT is faster than their plain sum.
_REACH = 6  # Grid points on each side of a frequency. It makes the FFT's result good to 1e-5.


@dataclass(frozen=True)
class ClarkeStream:
    """A `FrameStream`'s Gaussian values, but drifting from one channel use to the next.

    Attributes:
        streams: Gives the frames' stream with any number of channel uses.
        length: The channel uses in a frame, without a code's tail.
        uses: The channel uses to draw.
    """

    streams: Callable[[int], FrameStream]
    doppler: float
    length: int
    uses: int

    def normal(self, *shape: int, deviation: float = 1.0) -> Floats:
        count, synthesise = _plan(self.doppler, self.length + LONGEST_TAIL)
        weights = self.streams(count).normal(math.prod(shape), deviation=deviation / count**0.5)
        values = allocate(weights.shape[1], self.uses, len(weights))
        synthesise(in_lanes(weights), values)
        return np.moveaxis(values.reshape(-1, self.uses, *shape, WIDTH), (0, 1), (-3, -2))


@lru_cache(maxsize=4)
def _plan(doppler: float, span: int) -> tuple[int, Synthesis]:
    """Return K and the way to sum. The quadrature's error at the lag n is 2 J_2K(2 pi d n)."""
    angle = 2 * math.pi * doppler * span
    count = 2 * math.ceil((angle + 5.5 * angle ** (1 / 3) + 3) / 4)
    frequencies = 2 * math.pi * doppler * np.cos(math.pi * (np.arange(count) + 0.5) / count)
    times = np.arange(span) - span // 2
    return count, (_summed if count <= _MOST_SUMMED else _transformed)(frequencies, times)


def _summed(frequencies: NDArray[np.float64], times: NDArray[np.int64]) -> Synthesis:
    angles = np.outer(times, frequencies)
    waves = (np.cos(angles) + np.sin(angles)).astype(np.float32)

    def synthesise(weights: Floats, values: Floats) -> None:
        groups, uses = values.shape[:2]
        columns = weights.reshape(groups, len(frequencies), -1)
        np.matmul(waves[:uses], columns, out=values.reshape(groups, uses, -1))

    return synthesise


def _transformed(frequencies: NDArray[np.float64], times: NDArray[np.int64]) -> Synthesis:
    """Find the same sum by the non-uniform FFT of Dutt and Rokhlin (1993).

    Each weight is spread over a regular grid by a Gaussian bell, whose transform is divided out.
    """
    from scipy import fft, sparse

    size = fft.next_fast_len(2 * len(times), real=True)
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
