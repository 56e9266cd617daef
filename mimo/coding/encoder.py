"""The parity bits of TS 38.212, 5.3.2, by back substitution (Richardson and Urbanke 2001)."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from mimo.coding.graph import CORE_ROWS, Graph
from mimo.kernels.jit import kernel


class Encoder:
    """Completes words by a list of steps, each of which adds one rotated column to another."""

    def __init__(self, graph: Graph) -> None:
        self._graph, first = graph, graph.systematic
        core = [edge for row in graph.rows[:CORE_ROWS] for edge in row]
        # In the sum of the core's rows, one rotation of the first parity column is left.
        shifts = [shift for column, shift in core if column == first]
        odd = next(shift for shift in shifts if shifts.count(shift) % 2)
        steps = [(first, c, (shift - odd) % graph.z) for c, shift in core if c < first]
        # Each other row then ends in one new column, which is not rotated.
        for *known, new in graph.rows[: CORE_ROWS - 1] + graph.rows[CORE_ROWS:]:
            steps += [(new.column, *edge) for edge in known]
        self._steps = np.array(steps)

    def words(self, bits: NDArray[np.uint8]) -> NDArray[np.uint8]:
        """Turn information bits of shape (k, blocks) into words, (columns * Z, blocks)."""
        (k, blocks), z, columns = bits.shape, self._graph.z, self._graph.columns
        words = np.zeros((columns * z, blocks), np.uint8)
        words[:k] = bits
        _add_rotations(words.reshape(columns, z * blocks), self._steps * [1, 1, blocks])
        return words


@kernel(_nrt=False)
def _add_rotations(columns: Any, steps: Any) -> None:
    size = columns.shape[1]
    for step in range(len(steps)):
        target, source, shift = columns[steps[step, 0]], columns[steps[step, 1]], steps[step, 2]
        for i in range(size - shift):
            target[i] ^= source[np.uintp(i + shift)]
        for i in range(shift):
            target[np.uintp(i + size - shift)] ^= source[i]
