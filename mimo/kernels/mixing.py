"""One small matrix times a batch of them, several times faster than BLAS at such sizes."""

from typing import Any

import numpy as np

from mimo.kernels.elimination import Reals, grouped, ungrouped
from mimo.kernels.jit import kernel
from mimo.kernels.lanes import WIDTH, allocate, groups_of, load, store

_ROWS = 4  # Of the result, summed at once.


def mix(matrix: Reals, values: Reals, gains: Any = 1.0) -> Reals:
    """Return matrix @ (gains * values), in the precision of `matrix`.

    Args:
        matrix: Shape (n, n). Any zeros at the end of its rows cost nothing.
        values: Shape (count, n, batch).
        gains: One number, or one for each of the `count`.

    Example:
        >>> mix(np.array([[1.0, 0], [1, 1]]), np.ones((2, 2, 1)), [1, 5])[..., 0].tolist()
        [[1.0, 2.0], [5.0, 10.0]]
    """
    (count, size, batch), dtype = values.shape, matrix.dtype
    result = allocate(count, size, groups_of(batch), dtype=dtype)
    scales = np.full(count, np.ravel(gains), dtype)
    _mix(np.ascontiguousarray(matrix), scales, grouped(values), allocate(size, dtype=dtype), result)
    return ungrouped(result, batch)


@kernel
def _mix(matrix: Any, gains: Any, values: Any, column: Any, result: Any) -> None:
    count, size, groups, _ = values.shape
    lengths = np.zeros(size // _ROWS + 1, np.int64)
    for i in range(size):
        for k in range(size):
            if matrix[i, k]:
                lengths[i // _ROWS] = max(lengths[i // _ROWS], k + 1)
    for each in range(count):
        gain = gains[each]
        for group in range(groups):
            for k in range(size):
                for lane in range(WIDTH):
                    column[k, lane] = values[each, k, group, lane] * gain
            for i in range(0, size, _ROWS):
                second, third, last = (
                    min(i + 1, size - 1),
                    min(i + 2, size - 1),
                    min(i + 3, size - 1),
                )
                a = b = c = d = load(column, 0) * 0
                for k in range(lengths[i // _ROWS]):
                    entry = load(column, k)
                    a, b = a + entry * matrix[i, k], b + entry * matrix[second, k]
                    c, d = c + entry * matrix[third, k], d + entry * matrix[last, k]
                store(result, (each, i, group), a)
                store(result, (each, second, group), b)
                store(result, (each, third, group), c)
                store(result, (each, last, group), d)
