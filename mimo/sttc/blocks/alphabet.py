"""What a block code's real unknowns may be: the levels of one QAM axis, or the points of 8PSK."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mimo.link.constellation import CONSTELLATIONS, Constellation

Digits = NDArray[np.uint8]


@dataclass(frozen=True)
class Alphabet:
    """Points that are numbered by a digit. Digit i carries the Gray label i ^ (i >> 1).

    Attributes:
        constellation: The QAM of which this is one axis, or None for 8PSK.
    """

    constellation: Constellation | None

    @cached_property
    def points(self) -> NDArray[np.float64]:
        """Shape (size, width): a point is one real unknown for QAM, and two for 8PSK."""
        if self.constellation:
            return np.array(self.constellation.levels, float)[:, None]
        return np.array(np.exp(0.25j * math.pi * np.arange(8)))[:, None].view(float)

    @property
    def size(self) -> int:
        return len(self.points)

    @property
    def width(self) -> int:
        return int(self.points.shape[1])

    @property
    def parts(self) -> int:
        """The real unknowns in a symbol: 1 for BPSK, otherwise 2."""
        return self.constellation.components if self.constellation else 2

    def values(self, digits: Digits) -> NDArray[np.float64]:
        """Turn digits of shape (m, batch) into unknowns of shape (m width, batch)."""
        if self.constellation:
            return digits * 2.0 - (self.size - 1)
        values = self.points.T[:, digits].swapaxes(0, 1)
        return values.reshape(len(digits) * self.width, digits.shape[1])

    def nearest(self, values: NDArray[Any]) -> Digits:
        """Undo `values`, for unknowns that may lie between the points."""
        if self.constellation:
            if self.size == 2:
                return (values > 0).view(np.uint8)
            return np.asarray(self.constellation.number(values), np.uint8)
        eighths = np.rint(np.arctan2(values[1::2], values[::2]) * (4 / math.pi))
        return np.asarray(eighths % 8, np.uint8)


def wrong_bits(decided: Digits, sent: Digits) -> NDArray[np.uint8]:
    """Count them in each column. The Gray map is linear over GF(2)."""
    wrong = decided ^ sent
    return np.asarray(np.bitwise_count(wrong ^ wrong >> 1).sum(axis=0, dtype=np.uint8))


ALPHABETS = {name: Alphabet(each) for name, each in CONSTELLATIONS.items()} | {
    "8psk": Alphabet(None)
}
