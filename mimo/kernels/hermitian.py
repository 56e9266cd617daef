"""The kernels of `elimination` for complex matrices, of shape (rows, columns, 2, batch).

They take half the memory of the real-valued model, and a factorisation half its arithmetic.
Vectors stay in the real-valued model. Products add their terms in the order that `elimination`
does, so they round alike.
"""

from typing import Any

import numpy as np

from mimo.kernels.elimination import Reals, grouped, ungrouped
from mimo.kernels.jit import kernel
from mimo.kernels.lanes import allocate, groups_of, load, sqrt, store, where

# A band of this many columns, within a slab of this many rows, stays in the first-level cache.
_BAND, _SLAB = 4, 16


def multiply(matrix: Reals, vector: Reals, transposed: bool) -> Reals:
    count = vector.shape[-1]
    result = allocate(2 * matrix.shape[transposed], groups_of(count), dtype=matrix.dtype)
    _multiply(grouped(matrix), grouped(vector), transposed, result)
    return ungrouped(result, count)


def gram(channel: Reals) -> Reals:
    """Return H'H. With three axes, H is upper triangular and in the real-valued model."""
    count, is_upper = channel.shape[-1], channel.ndim == 3
    rows, size = (length // (1 + is_upper) for length in channel.shape[:2])
    steps = (4 * size, 2, 2 * size) if is_upper else (2 * size, 2, 1)
    entries = grouped(channel.reshape(-1, count))
    result = allocate(size, size, 2, groups_of(count), dtype=channel.dtype)
    columns = allocate(size, min(rows, _SLAB) + 1, 2, dtype=channel.dtype)
    sums = allocate(size * (size + 1) // 2, 2, dtype=channel.dtype)
    _gram(entries, steps, is_upper, columns, sums, result)
    return ungrouped(result, count)


def powers(channel: Reals) -> Reals:
    """Return the diagonal of H'H, shape (columns, batch)."""
    count = channel.shape[-1]
    result = allocate(channel.shape[1], groups_of(count), dtype=channel.dtype)
    result[:] = 0
    _powers(grouped(channel), result)
    return ungrouped(result, count)


def solve(matrix: Reals, loading: Reals, target: Reals) -> Reals:
    size, count = len(matrix), target.shape[-1]
    scratch = allocate(size + 3, size + 1, 2, dtype=matrix.dtype)
    results = allocate(3, 2 * size, groups_of(count), dtype=matrix.dtype)
    inputs = grouped(matrix), grouped(loading), grouped(target)
    _solve(*inputs, scratch[:size], scratch[size:], results)
    return ungrouped(results, count)


@kernel
def _multiply(matrix: Any, vector: Any, transposed: bool, result: Any) -> None:
    rows, columns, _, groups, _ = matrix.shape
    for i in range(len(result)):
        for group in range(groups):
            store(result, (i, group), 0)
    for i in range(rows):
        for j in range(columns):
            to, of, sign = (2 * j, 2 * i, -1) if transposed else (2 * i, 2 * j, 1)
            for group in range(groups):  # Innermost, so that the matrix is read in order.
                a, b = load(matrix, (i, j, 0, group)), load(matrix, (i, j, 1, group)) * sign
                c, d = load(vector, (of, group)), load(vector, (of + 1, group))
                store(result, (to, group), load(result, (to, group)) + a * c - b * d)
                store(result, (to + 1, group), load(result, (to + 1, group)) + b * c + a * d)


@kernel
def _gram(entries: Any, steps: Any, is_upper: bool, columns: Any, sums: Any, result: Any) -> None:
    """Write H'H to `result`, from `_SLAB` rows of H at a time. `columns` and `sums` are scratch.

    `steps` lead through the `entries` of H to the next row, column and part.
    """
    (size, _, _, groups, _), rows = result.shape, len(entries) // steps[0]
    for group in range(groups):
        for top in range(0, rows, _SLAB):
            height = min(_SLAB, rows - top)
            for k in range(height):
                for i in range(top + k if is_upper else 0, size):
                    at = (top + k) * steps[0] + i * steps[1]
                    store(columns, (i, k, 0), load(entries, (at, group)))
                    store(columns, (i, k, 1), load(entries, (at + steps[2], group)))
            for first in range(0, size, _BAND):
                stop = min(first + _BAND, size)
                for j in range(top if is_upper else 0, stop):
                    for i in range(max(first, j), stop):
                        at = i * (i + 1) // 2 + j
                        real = imaginary = load(columns, (j, 0, 0)) * 0
                        if top:
                            real, imaginary = load(sums, (at, 0)), load(sums, (at, 1))
                        for k in range(min(height, j + 1 - top) if is_upper else height):
                            a, b = load(columns, (i, k, 0)), load(columns, (i, k, 1))
                            c, d = load(columns, (j, k, 0)), load(columns, (j, k, 1))
                            real, imaginary = real + a * c + b * d, imaginary + a * d - b * c
                        store(sums, (at, 0), real)
                        store(sums, (at, 1), imaginary)
        for i in range(size):
            for j in range(size):
                at = max(i, j) * (max(i, j) + 1) // 2 + min(i, j)
                store(result, (i, j, 0, group), load(sums, (at, 0)))
                store(result, (i, j, 1, group), load(sums, (at, 1)) * np.sign(i - j))


@kernel
def _solve(gram: Any, loading: Any, target: Any, lower: Any, vectors: Any, results: Any) -> None:
    """With A = G + diag(loading) = LL', write A^-1 target, diag(A^-1) and diag(A^-1 G).

    An unknown's two parts have one loading. `lower`, of shape (n, n, 2), and `vectors`, of shape
    (3, n, 2), are scratch.
    """
    size, groups = len(gram), target.shape[1]
    pivots, forward, column = 0, 1, 2  # The pivots are G's own, then 1 / L_ii.
    for group in range(groups):
        for i in range(size):
            for j in range(i + 1):  # Fetched first, so that the cache misses overlap.
                store(lower, (i, j, 0), load(gram, (i, j, 0, group)))
                store(lower, (i, j, 1), load(gram, (i, j, 1, group)))
            pivot = load(lower, (i, i, 0))
            rest_real, rest_imaginary = (
                load(target, (2 * i, group)),
                load(target, (2 * i + 1, group)),
            )
            for j in range(i):
                real, imaginary = load(lower, (i, j, 0)), load(lower, (i, j, 1))
                for k in range(j):
                    a, b = load(lower, (i, k, 0)), load(lower, (i, k, 1))
                    c, d = load(lower, (j, k, 0)), load(lower, (j, k, 1))
                    real, imaginary = real - a * c - b * d, imaginary - b * c + a * d
                scale = load(vectors, (pivots, j, 1))
                a, b = real * scale, imaginary * scale
                store(lower, (i, j, 0), a)
                store(lower, (i, j, 1), b)
                pivot = pivot - a * a - b * b
                c, d = load(vectors, (forward, j, 0)), load(vectors, (forward, j, 1))
                rest_real = rest_real - a * c + b * d
                rest_imaginary = rest_imaginary - b * c - a * d
            pivot = where(pivot > 0, pivot, 0)  # Only rounding makes it negative.
            scale = 1 / sqrt(pivot + load(loading, (2 * i, group)))
            store(vectors, (pivots, i, 0), pivot)
            store(vectors, (pivots, i, 1), scale)
            store(vectors, (forward, i, 0), rest_real * scale)
            store(vectors, (forward, i, 1), rest_imaginary * scale)
        for j in range(size):
            diagonal = load(vectors, (pivots, j, 1))
            value_real = diagonal * load(vectors, (forward, j, 0))
            value_imaginary, below = diagonal * load(vectors, (forward, j, 1)), diagonal * 0
            for i in range(j + 1, size):
                real = load(lower, (i, j, 0)) * diagonal
                imaginary = load(lower, (i, j, 1)) * diagonal
                for k in range(j + 1, i):
                    a, b = load(lower, (i, k, 0)), load(lower, (i, k, 1))
                    c, d = load(vectors, (column, k, 0)), load(vectors, (column, k, 1))
                    real, imaginary = real + a * c - b * d, imaginary + b * c + a * d
                scale = 0 - load(vectors, (pivots, i, 1))
                a, b = real * scale, imaginary * scale
                store(vectors, (column, i, 0), a)
                store(vectors, (column, i, 1), b)
                c, d = load(vectors, (forward, i, 0)), load(vectors, (forward, i, 1))
                value_real = value_real + a * c + b * d
                value_imaginary = value_imaginary + a * d - b * c
                below = below + a * a + b * b
            square = diagonal * diagonal
            # This is 1 - loading * diag(A^-1), arranged so that a huge loading cancels nothing.
            gain = load(vectors, (pivots, j, 0)) * square - load(loading, (2 * j, group)) * below
            store(results, (0, 2 * j, group), value_real)
            store(results, (0, 2 * j + 1, group), value_imaginary)
            for part in 2 * j, 2 * j + 1:
                store(results, (1, part, group), square + below)
                store(results, (2, part, group), gain)


@kernel
def _powers(channel: Any, result: Any) -> None:
    rows, columns, _, groups, _ = channel.shape
    for i in range(rows):
        for j in range(columns):
            for group in range(groups):
                a, b = load(channel, (i, j, 0, group)), load(channel, (i, j, 1, group))
                store(result, (j, group), load(result, (j, group)) + a * a + b * b)
