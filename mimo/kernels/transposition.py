"""Moving the batch axis between first and last, several times faster than NumPy does."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic
from numpy.typing import NDArray

from mimo.kernels.jit import kernel
from mimo.kernels.lanes import WIDTH, load, store

_ROUNDS = WIDTH.bit_length() - 1


def batch_first(values: NDArray[Any], factors: Any) -> NDArray[np.float64]:
    """Return the values in double precision, times one factor or one for each frame.

    Example:
        >>> batch_first(np.array([[1.0, 2], [3, 4]]), [1, 10]).tolist()
        [[1.0, 3.0], [20.0, 40.0]]
    """
    *shape, count = values.shape
    result, source = np.empty((count, *shape)), np.ascontiguousarray(values).reshape(-1, count)
    _transpose(source, np.full(count, factors, np.float64), result.reshape(count, -1))
    return result


def contiguous(values: NDArray[Any]) -> NDArray[Any]:
    """Return a C-contiguous array. It is quick where the last axis lies first in memory."""
    source = np.moveaxis(values, -1, 0)
    if values.flags.c_contiguous or not source.flags.c_contiguous:
        return np.ascontiguousarray(values)
    result, size = np.empty(values.shape, values.dtype), source[0].size
    _transpose(source.reshape(-1, size), np.ones(size, values.dtype), result.reshape(size, -1))
    return result


@kernel
def _transpose(source: Any, factors: Any, result: Any) -> None:
    """Write source[i, j] * factors[j] to result[j, i], a square tile at a time.

    Interleaving each row of a tile's upper half with its partner in the lower half rotates the bits
    of an entry's place by one. As many rounds as a row's number has bits exchange row and column.
    """
    rows, columns = source.shape
    tiles = np.empty((2, WIDTH, WIDTH), source.dtype)
    for top in range(0, rows, WIDTH):
        height = np.uint64(min(WIDTH, rows - top))
        for left in range(0, columns, WIDTH):
            width = np.uint64(min(WIDTH, columns - left))
            for i in range(height):
                for j in range(width):
                    tiles[0, i, j] = source[np.uint64(top) + i, np.uint64(left) + j]
            for done in range(_ROUNDS):
                side = done & 1
                for k in range(WIDTH // 2):
                    low, high = _interleave(
                        load(tiles, (side, k)), load(tiles, (side, k + WIDTH // 2))
                    )
                    store(tiles, (1 - side, 2 * k), low)
                    store(tiles, (1 - side, 2 * k + 1), high)
            for j in range(width):
                column = np.uint64(left) + j
                factor = factors[column]
                for i in range(height):
                    result[column, np.uint64(top) + i] = tiles[_ROUNDS & 1, j, i] * factor


def _interleaving(typing: Any, first: Any, second: Any) -> Any:
    """Take lanes from two values in turn, and return the two values that they fill."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        order = np.arange(2 * WIDTH).reshape(2, WIDTH).T.reshape(2, WIDTH).tolist()
        masks = (ir.Constant(ir.VectorType(ir.IntType(32), WIDTH), half) for half in order)
        halves = [builder.shuffle_vector(*values, mask) for mask in masks]
        return context.make_tuple(builder, signature.return_type, halves)

    return types.UniTuple(first, 2)(first, second), emit


_interleave = intrinsic(_interleaving)
