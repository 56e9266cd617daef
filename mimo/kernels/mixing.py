"""Weighted sums over a batch of matrices, in one pass and with frames as SIMD lanes."""

import math
from typing import Any

import numpy as np
from numba.extending import intrinsic

from mimo.kernels.elimination import Reals, grouped, ungrouped
from mimo.kernels.jit import kernel
from mimo.kernels.lanes import allocate, groups_of, load, store


def mix(matrix: Reals, values: Reals) -> Reals:
    """Return matrix @ values, shape (n, batch). Unlike BLAS, it rounds alike in any batch.

    Example:
        >>> mix(np.array([[1.0, 0], [1, 1]]), np.array([[1.0], [5.0]])).tolist()
        [[1.0], [6.0]]
    """
    size, batch = values.shape
    result = allocate(size, groups_of(batch), dtype=values.dtype)
    column = allocate(size, dtype=values.dtype)
    _mix(np.ascontiguousarray(matrix, values.dtype), grouped(values), column, result)
    return ungrouped(result, batch)


def autoregress(values: Reals, gains: Reals, correlation: float) -> Reals:
    """Give white values, shape (count, n, batch), the correlation r^|i-j| along their n.

    Each of the `count` is scaled by its gain. Only the result is rounded to the values' precision.
    It may overwrite the values.

    Example:
        >>> autoregress(np.ones((1, 2, 1)), np.array([10.0]), 0.6).round(6).tolist()
        [[[10.0], [14.0]]]
    """
    result = grouped(values)
    _autoregress(result, gains, float(correlation))
    return ungrouped(result, values.shape[-1])


def add_weighted(weight: Any, values: Reals, other_weight: Any, others: Reals) -> Reals:
    """Return weight * values + other_weight * others, in the precision of `values`.

    Each weight is one number, or one for each frame. The batch axis is last.

    Example:
        >>> add_weighted(2, np.ones((1, 3)), [0, 1, 2], np.ones((1, 3))).tolist()
        [[2.0, 3.0, 4.0]]
    """
    batch = values.shape[-1]
    weights = np.empty((2, batch), values.dtype)
    weights[0], weights[1] = weight, other_weight
    result = allocate(values.size // batch, groups_of(batch), dtype=values.dtype)
    first, second = (grouped(each.reshape(-1, batch)) for each in (values, others))
    _add_weighted(grouped(weights), first, second, result)
    return ungrouped(result, batch).reshape(values.shape)


@kernel
def _mix(matrix: Any, values: Any, column: Any, result: Any) -> None:
    size, groups, _ = values.shape
    for group in range(groups):
        for k in range(size):
            store(column, k, load(values, (k, group)))
        for i in range(0, size, 2):  # The sums of two rows fit AVX2's registers.
            second = min(i + 1, size - 1)
            total = below = load(column, 0) * 0
            for k in range(size):
                entry = load(column, k)
                total, below = total + entry * matrix[i, k], below + entry * matrix[second, k]
            store(result, (i, group), total)
            store(result, (second, group), below)


@kernel
def _autoregress(values: Any, gains: Any, correlation: float) -> None:
    count, size, groups, _ = values.shape
    for each in range(count):
        fresh = gains[each] * math.sqrt(1 - correlation**2)
        for group in range(groups):
            total = _converted(load(values, (each, 0, group)), gains) * gains[each]
            store(values, (each, 0, group), _converted(total, values))
            for i in range(1, size):
                value = _converted(load(values, (each, i, group)), gains)
                total = total * correlation + value * fresh
                store(values, (each, i, group), _converted(total, values))


@kernel
def _add_weighted(weights: Any, values: Any, others: Any, result: Any) -> None:
    for i in range(len(values)):
        for group in range(values.shape[1]):
            first = load(weights, (0, group)) * load(values, (i, group))
            second = load(weights, (1, group)) * _converted(load(others, (i, group)), values)
            store(result, (i, group), first + second)


def _converting(typing: Any, lanes: Any, array: Any) -> Any:
    """Give lanes of floats the precision of an array."""
    wanted = type(lanes)(array.dtype)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        convert = builder.fpext if wanted.dtype.bitwidth == 64 else builder.fptrunc
        return convert(values[0], context.get_value_type(wanted))

    return wanted(lanes, array), emit


_converted = intrinsic(_converting)
