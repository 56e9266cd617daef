"""Multiplying by a uniformly random unitary matrix, with frames as SIMD lanes.

Q = P_0 P_1 ..., where P_k is a Householder reflection that takes the k-th axis to the direction of
a Gaussian vector in the axes from k on (Stewart 1980). Q is never formed, and P_k leaves alone any
column that is zero from row k on. So QR costs a fraction of what factorising a matrix does.
"""

from functools import partial
from typing import Any

from mimo.kernels.elimination import Reals, grouped, ungrouped
from mimo.kernels.jit import kernel
from mimo.kernels.lanes import allocate, groups_of, load, sqrt, store


def gaussians_needed(rows: int, columns: int) -> int:
    """Return how many complex values make Q's reflections for a matrix of this size."""
    return sum(range(rows, max(rows - columns, 0), -1))


def rotate(upper: Reals, vector: Reals, gaussians: Reals) -> tuple[Reals, Reals]:
    """Return QR, shape (rows, columns, 2, batch), and Q times a vector. All have one precision.

    Args:
        upper: R in the real-valued model, shape (2 columns, 2 columns, batch).
        vector: Shape (2 rows, batch).
        gaussians: Shape (`gaussians_needed`, 2, batch).
    """
    rows, columns, count = len(vector) // 2, len(upper) // 2, vector.shape[-1]
    empty = partial(allocate, dtype=upper.dtype)
    product, turned = empty(rows, columns, 2, groups_of(count)), empty(2 * rows, groups_of(count))
    scratch = empty(len(gaussians), 2), empty(columns, 5), empty(rows, 2)
    _rotate(grouped(upper), grouped(vector), grouped(gaussians), scratch, product, turned)
    return ungrouped(product, count), ungrouped(turned, count)


@kernel
def _rotate(
    upper: Any, vector: Any, gaussians: Any, scratch: Any, product: Any, turned: Any
) -> None:
    normals, heads, column = scratch
    rows, columns, _, groups, _ = product.shape
    rank = min(rows, columns)
    for group in range(groups):
        for i in range(len(normals)):
            store(normals, (i, 0), load(gaussians, (i, 0, group)))
            store(normals, (i, 1), load(gaussians, (i, 1, group)))
        _prepare(normals, rows, rank, heads)
        for j in range(columns):
            height = min(j + 1, rank)
            for i in range(2 * rows):
                if i < 2 * height:
                    store(column, (i >> 1, i & 1), load(upper, (i, 2 * j, group)))
                else:
                    store(column, (i >> 1, i & 1), 0)
            _reflect(normals, heads, height, column)
            for i in range(2 * rows):
                store(product, (i >> 1, j, i & 1, group), load(column, (i >> 1, i & 1)))
        for i in range(2 * rows):
            store(column, (i >> 1, i & 1), load(vector, (i, group)))
        _reflect(normals, heads, rank, column)
        for i in range(2 * rows):
            store(turned, (i, group), load(column, (i >> 1, i & 1)))


@kernel(inline="always")
def _offset(k: int, rows: int) -> int:
    """Entry i of the k-th Gaussian vector, for i from k on, lies at this offset plus i."""
    return k * rows - k * (k + 1) // 2


@kernel
def _prepare(normals: Any, rows: int, rank: int, heads: Any) -> None:
    """For each Gaussian vector g, write the phase p of its first entry, v's first and 2 / |v|^2.

    The reflection is in v = g + p |g| e, where e is the first axis. It takes -pe to g / |g|.
    """
    for k in range(rank):
        at = _offset(k, rows)
        a, b = load(normals, (at + k, 0)), load(normals, (at + k, 1))
        a += 1e-15  # An entry of exactly zero has no phase.
        square = a * a + b * b
        first = sqrt(square)
        for i in range(k + 1, rows):
            c, d = load(normals, (at + i, 0)), load(normals, (at + i, 1))
            square = square + c * c + d * d
        length, inverse = sqrt(square), 1 / first
        store(heads, (k, 0), a * inverse)
        store(heads, (k, 1), b * inverse)
        store(heads, (k, 2), a + a * inverse * length)
        store(heads, (k, 3), b + b * inverse * length)
        store(heads, (k, 4), 1 / (square + first * length))


@kernel
def _reflect(normals: Any, heads: Any, count: int, column: Any) -> None:
    """Multiply a column by the first `count` reflections, the last of them first."""
    rows = len(column)
    for k in range(count - 1, -1, -1):
        at = _offset(k, rows)
        a, b = load(heads, (k, 0)), load(heads, (k, 1))
        c, d = load(column, (k, 0)), load(column, (k, 1))
        top_real, top_imaginary = b * d - a * c, 0 - a * d - b * c
        head_real, head_imaginary = load(heads, (k, 2)), load(heads, (k, 3))
        real = head_real * top_real + head_imaginary * top_imaginary
        imaginary = head_real * top_imaginary - head_imaginary * top_real
        for i in range(k + 1, rows):
            a, b = load(normals, (at + i, 0)), load(normals, (at + i, 1))
            c, d = load(column, (i, 0)), load(column, (i, 1))
            real, imaginary = real + a * c + b * d, imaginary + a * d - b * c
        c, d = real * load(heads, (k, 4)), imaginary * load(heads, (k, 4))
        store(column, (k, 0), top_real - head_real * c + head_imaginary * d)
        store(column, (k, 1), top_imaginary - head_imaginary * c - head_real * d)
        for i in range(k + 1, rows):
            a, b = load(normals, (at + i, 0)), load(normals, (at + i, 1))
            store(column, (i, 0), load(column, (i, 0)) - a * c + b * d)
            store(column, (i, 1), load(column, (i, 1)) - b * c - a * d)
