"""BPSK and square QAM with Gray labels, in the real-valued model.

A QAM symbol is two independent amplitudes, in-phase and quadrature, each one of the levels
-(m - 1), ..., -1, 1, ..., m - 1. Level number i carries the bits of i ^ (i >> 1).
"""

import itertools
import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mimo.kernels.arrays import Array, namespace


@dataclass(frozen=True)
class Constellation:
    """An alphabet of `size` levels on each of `components` axes (1 for BPSK, 2 for QAM).

    Example:
        >>> qam = CONSTELLATIONS["16qam"]
        >>> qam.levels, qam.bits, qam.energy
        ((-3, -1, 1, 3), 4, 5.0)
    """

    name: str
    size: int
    components: int

    @property
    def levels(self) -> tuple[int, ...]:
        return tuple(range(1 - self.size, self.size, 2))

    @property
    def bits(self) -> int:
        """Bits in one symbol."""
        return self.components * (self.size.bit_length() - 1)

    @property
    def energy(self) -> float:
        """Mean square of the levels."""
        return (self.size**2 - 1) / 3

    @property
    def amplitude(self) -> float:
        """Root mean square of a symbol in levels: divide by it for unit energy."""
        return math.sqrt(self.components * self.energy)

    @property
    def points(self) -> NDArray[Any]:
        """All symbols at unit mean energy, in the order of their bits in 3GPP TS 38.211, 5.1.

        The bits go to the two axes in turn, the most significant first. BPSK is real here.

        Example:
            >>> qam = CONSTELLATIONS["16qam"]
            >>> (qam.points[:5] * qam.amplitude).round().tolist()
            [(1+1j), (1+3j), (3+1j), (3+3j), (1-1j)]
        """
        signs = np.array(list(itertools.product([1, -1], repeat=self.bits)))
        levels = np.zeros((len(signs), self.components))
        for depth, sign in enumerate(np.split(signs, self.bits // self.components, axis=1)[::-1]):
            levels = sign * (2**depth - levels)
        return np.asarray(levels @ [1, 1j][: self.components] / self.amplitude)

    def number(self, estimates: Array) -> Array:
        """Return the number, 0 to size - 1, of the level nearest to each estimate, as a float."""
        xp = namespace(estimates)
        return xp.clip(xp.floor(estimates * 0.5) + self.size // 2, 0, self.size - 1)

    def nearest(self, estimates: Array) -> Array:
        """Return the level nearest to each estimate. Zero goes to +1.

        Example:
            >>> CONSTELLATIONS["16qam"].nearest(np.array([-7.0, -0.1, 0.0, 2.2])).tolist()
            [-3.0, -1.0, 1.0, 3.0]
        """
        return 2 * self.number(estimates) - (self.size - 1)

    def bit_errors(self, estimates: Array, sent: Array) -> Array:
        """Count the wrong bits in each amplitude, given estimates and the levels sent.

        Example:
            >>> CONSTELLATIONS["16qam"].bit_errors(np.array([-3.0, -1, 1, 3]), np.full(4, -3.0))
            array([0, 1, 2, 1], dtype=uint8)
        """
        xp = namespace(estimates)
        decided, true = (xp.asarray(self.number(x), dtype=xp.uint8) for x in (estimates, sent))
        wrong = decided ^ true
        wrong ^= wrong >> 1  # The Gray map is linear over GF(2).
        return wrong - (wrong >> 1) - (wrong >> 2) - (wrong >> 3)  # The ones in four bits.


CONSTELLATIONS = {
    constellation.name: constellation
    for constellation in (
        Constellation("bpsk", 2, 1),
        Constellation("qpsk", 2, 2),
        Constellation("16qam", 4, 2),
        Constellation("64qam", 8, 2),
        Constellation("256qam", 16, 2),
    )
}
