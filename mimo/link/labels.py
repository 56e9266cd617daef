"""The labels of symbols: their places in `Constellation.points`, and those numbers' bits."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from mimo.link.constellation import Constellation


def nearest_labels(constellation: Constellation, symbols: NDArray[Any]) -> NDArray[np.intp]:
    """Return the label of the point nearest to each estimate of a unit-energy symbol.

    Example:
        >>> from mimo.link.constellation import CONSTELLATIONS
        >>> nearest_labels(CONSTELLATIONS["qpsk"], np.array([2 + 1j, 0.1 - 3j])).tolist()
        [0, 1]
    """

    def cells(values: NDArray[Any]) -> Any:
        parts = (values.real, values.imag)[: constellation.components]
        numbers = [constellation.number(part * constellation.amplitude) for part in parts]
        return sum(n.astype(np.intp) * constellation.size**axis for axis, n in enumerate(numbers))

    return np.asarray(np.argsort(cells(constellation.points))[cells(symbols)])


def label_bits(constellation: Constellation, labels: NDArray[np.intp]) -> NDArray[np.uint8]:
    """Return each label's bits along a new last axis, the most significant first."""
    return (labels[..., None] >> np.arange(constellation.bits)[::-1] & 1).astype(np.uint8)
