"""A tally that also deals the frames into groups by their number."""

import numpy as np
from numpy.typing import NDArray

from mimo.detection.chain import Tally


class GroupedTally(Tally):
    """Adds up the errors of the frames whose number is 0, 1, ... mod `groups`.

    Args:
        first: The number of the first frame that will be added.
    """

    def __init__(self, first: int, groups: int) -> None:
        super().__init__()
        self._next, self._groups = first, groups
        self.frame_errors_by_group = np.zeros(groups, np.int64)
        self.symbol_errors_by_group = np.zeros(groups, np.int64)
        self.bit_errors_by_group = np.zeros(groups, np.int64)

    def add_frames(self, bits: NDArray[np.int64], symbols: NDArray[np.int64]) -> None:
        super().add_frames(bits, symbols)
        failed = np.flatnonzero(bits)
        groups = (self._next + failed) % self._groups
        np.add.at(self.frame_errors_by_group, groups, 1)
        np.add.at(self.symbol_errors_by_group, groups, symbols[failed])
        np.add.at(self.bit_errors_by_group, groups, bits[failed])
        self._next += len(bits)
