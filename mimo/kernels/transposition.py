"""Moving the batch axis between first and last, several times faster than NumPy does."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray

from mimo.kernels.jit import kernel
from mimo.kernels.lanes import allocate, groups_of

_SIDE = 8  # Of a tile that is transposed in registers.
_INDICES = ir.VectorType(ir.IntType(32), _SIDE)


def batch_first(values: NDArray[Any], factors: Any) -> NDArray[np.float64]:
    """Return the values in double precision, times one factor or one for each frame.

    Example:
        >>> batch_first(np.array([[1.0, 2], [3, 4]]), [1, 10]).tolist()
        [[1.0, 3.0], [20.0, 40.0]]
    """
    *shape, count = values.shape
    source = np.ascontiguousarray(values).reshape(-1, count)
    rows = np.arange(len(source))
    return _transposed(source, rows, np.full(count, factors, np.float64)).reshape(count, *shape)


def pick(choices: NDArray[Any], indices: NDArray[Any], factor: float) -> NDArray[Any]:
    """Return choices[indices] * factor, with the axes of `indices` last.

    Args:
        choices: C-contiguous.
        indices: They are not checked.

    Example:
        >>> pick(np.array([[1.0, 2], [3, 4]]), np.array([1, 1, 0]), 10).tolist()
        [[30.0, 30.0, 10.0], [40.0, 40.0, 20.0]]
    """
    source, rows = choices.reshape(len(choices), -1), indices.astype(np.int64).ravel()
    result = _transposed(source, rows, np.full(source.shape[1], factor, source.dtype))
    return result.reshape(*choices.shape[1:], *indices.shape)


def _transposed(source: NDArray[Any], rows: NDArray[Any], factors: NDArray[Any]) -> NDArray[Any]:
    """Return (source[rows] * factors).T, in the precision of `factors`."""
    size = len(factors) * len(rows)
    result = allocate(groups_of(size), dtype=factors.dtype).reshape(-1)[:size]
    _transpose(source, rows, factors, result)
    return result.reshape(len(factors), len(rows))


@kernel
def _transpose(source: Any, rows: Any, factors: Any, result: Any) -> None:
    height, width = len(rows), len(factors)
    tiled_height, tiled_width = height - height % _SIDE, width - width % _SIDE
    for top in range(0, tiled_height, _SIDE):
        for left in range(0, tiled_width, _SIDE):
            _move_tile(source, rows, factors, result, (top, left, height, width))
    for i in range(height):
        for j in range(tiled_width if i < tiled_height else 0, width):
            result[j * height + i] = source[rows[i], j] * factors[j]


def _moving_tile(typing: Any, source: Any, rows: Any, factors: Any, result: Any, place: Any) -> Any:
    """Transpose one tile. `place` holds its top and left, and the whole's height and width.

    Each round interleaves row k with row k + _SIDE / 2. That turns the bits of an entry's (row,
    column) by one place, so log2(_SIDE) rounds exchange the row and the column.
    """

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        top, left, height, width = cgutils.unpack_tuple(builder, values[4])

        def address(argument: int, start: Any) -> Any:
            kind = signature.args[argument]
            data = context.make_array(kind)(context, builder, values[argument]).data
            vector = ir.VectorType(context.get_value_type(kind.dtype), _SIDE)
            return builder.bitcast(builder.gep(data, [start]), vector.as_pointer())

        tile, picked = [], builder.load(address(1, top), align=4)
        for i in range(_SIDE):
            row = builder.extract_element(picked, top.type(i))
            start = builder.add(builder.mul(row, width), left)
            tile.append(builder.load(address(0, start), align=4))
        orders = np.arange(2 * _SIDE).reshape(2, _SIDE).T.reshape(2, _SIDE).tolist()
        for _ in range(_SIDE.bit_length() - 1):
            pairs = zip(tile[: _SIDE // 2], tile[_SIDE // 2 :], strict=True)
            tile = [builder.shuffle_vector(*pair, _INDICES(o)) for pair in pairs for o in orders]
        scales = builder.load(address(2, left), align=4)
        for j, entries in enumerate(tile):
            scale = builder.shuffle_vector(scales, scales, _INDICES([j] * _SIDE))
            start = builder.add(builder.mul(builder.add(left, left.type(j)), height), top)
            product = builder.fmul(builder.fpext(entries, scale.type), scale)
            builder.store(product, address(3, start), align=4)
        return context.get_dummy_value()

    return types.none(source, rows, factors, result, types.UniTuple(types.intp, 4)), emit


_move_tile = intrinsic(_moving_tile)
