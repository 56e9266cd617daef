"""Small-matrix kernels for the CPU, with frames as SIMD lanes.

LAPACK takes one matrix at a time, and on an 8 x 8 matrix spends most of it on overhead. Here each
operation of the textbook algorithm works on `WIDTH` frames. See `algebra` for the interface.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from mimo.kernels.jit import kernel
from mimo.kernels.lanes import WIDTH, allocate, groups_of, load, sqrt, store, where

Reals = NDArray[Any]


def multiply(matrix: Reals, vector: Reals, transposed: bool, upper: bool) -> Reals:
    count = vector.shape[-1]
    result = allocate(matrix.shape[transposed], groups_of(count), dtype=matrix.dtype)
    _multiply(grouped(matrix), grouped(vector), transposed, upper, result)
    return ungrouped(result, count)


def back_substitute(upper: Reals, target: Reals) -> Reals:
    solution = grouped(target.copy())
    _back_substitute(grouped(upper), solution)
    return ungrouped(solution, target.shape[-1])


def gram(channel: Reals, shape: int, paired: bool) -> Reals:
    rows, size, count = channel.shape
    result = allocate(size, size, groups_of(count), dtype=channel.dtype)
    _gram(grouped(channel), shape, paired, allocate(size, rows + 1, dtype=channel.dtype), result)
    return ungrouped(result, count)


def solve(matrix: Reals, loading: Reals, target: Reals, want_root: bool) -> tuple[Reals, Reals]:
    (size, count), dtype = target.shape, matrix.dtype
    # One spare column keeps the rows of a power-of-two matrix off each other's cache sets.
    scratch = allocate(size + 4, size + 1, dtype=dtype)
    results = allocate(3, size, groups_of(count), dtype=dtype)
    root = np.empty((size * want_root, size, groups_of(count), WIDTH), dtype)
    inputs = grouped(matrix), grouped(loading), grouped(target)
    _solve(*inputs, scratch[:size], scratch[size:], results, root)
    return ungrouped(results, count), ungrouped(root, count)


def grouped(values: Reals) -> Reals:
    """Split the batch axis into (groups, WIDTH), repeating the last frame in any spare lanes."""
    if spare := -values.shape[-1] % WIDTH:
        values = np.pad(values, [(0, 0)] * (values.ndim - 1) + [(0, spare)], mode="edge")
    return np.ascontiguousarray(values).reshape(
        *values.shape[:-1], values.shape[-1] // WIDTH, WIDTH
    )


def ungrouped(values: Reals, count: int) -> Reals:
    return values.reshape(*values.shape[:-2], values.shape[-2] * WIDTH)[..., :count]


@kernel
def _multiply(matrix: Any, vector: Any, transposed: bool, upper: bool, result: Any) -> None:
    rows, columns, groups, _ = matrix.shape
    for i in range(len(result)):
        for group in range(groups):
            store(result, (i, group), 0)
    for i in range(rows):
        for j in range(i if upper else 0, columns):
            to, of = (j, i) if transposed else (i, j)
            for group in range(groups):  # Innermost, so that the matrix is read in order.
                product = load(matrix, (i, j, group)) * load(vector, (of, group))
                store(result, (to, group), load(result, (to, group)) + product)


@kernel
def _back_substitute(upper: Any, values: Any) -> None:
    size, groups, _ = values.shape
    for i in range(size - 1, -1, -1):
        for j in range(i + 1, size):
            for group in range(groups):
                product = load(upper, (i, j, group)) * load(values, (j, group))
                store(values, (i, group), load(values, (i, group)) - product)
        for group in range(groups):
            store(values, (i, group), load(values, (i, group)) / load(upper, (i, i, group)))


@kernel
def _gram(channel: Any, shape: int, paired: bool, columns: Any, result: Any) -> None:
    """Write F'F to `result`. F is upper triangular if `shape` is 1, lower if -1, full if 0."""
    rows, size, groups, _ = channel.shape
    for group in range(groups):
        for i in range(size):
            first, stop = i if shape < 0 else 0, i + 1 if shape > 0 else rows
            for k in range(first, stop):
                store(columns, (i, k), load(channel, (k, i, group)))
            if paired and i % 2:
                store(result, (i, i - 1, group), 0)
                store(result, (i - 1, i, group), 0)
                continue
            for j in range(i + 1):
                total = load(columns, (i, first)) * load(columns, (j, first))
                for k in range(first + 1, j + 1 if shape > 0 else rows):
                    total += load(columns, (i, k)) * load(columns, (j, k))
                store(result, (i, j, group), total)
                store(result, (j, i, group), total)
                if paired:
                    total = 0 - total if j % 2 else total
                    store(result, (i + 1, j ^ 1, group), total)
                    store(result, (j ^ 1, i + 1, group), total)


@kernel
def _solve(
    gram: Any, loading: Any, target: Any, lower: Any, vectors: Any, results: Any, root: Any
) -> None:
    """With A = G + diag(loading) = LL', write A^-1 target, diag(A^-1) and diag(A^-1 G).

    `root` receives the lower triangle of L^-1, unless it is empty. `lower`, of shape (n, n), and
    `vectors`, of shape (4, n), are scratch.
    """
    size, groups, _ = target.shape
    own, scale, forward, column = 0, 1, 2, 3
    for group in range(groups):
        for i in range(size):
            for j in range(i + 1):  # Fetched first, so that the cache misses overlap.
                store(lower, (i, j), load(gram, (i, j, group)))
            pivot, rest = load(lower, (i, i)), load(target, (i, group))
            for j in range(i):
                entry = load(lower, (i, j))
                for k in range(j):
                    entry -= load(lower, (i, k)) * load(lower, (j, k))
                entry *= load(vectors, (scale, j))
                store(lower, (i, j), entry)
                pivot -= entry * entry
                rest -= entry * load(vectors, (forward, j))
            pivot = where(pivot > 0, pivot, 0)  # Only rounding makes it negative.
            inverse = 1 / sqrt(pivot + load(loading, (i, group)))
            store(vectors, (own, i), pivot)
            store(vectors, (scale, i), inverse)
            store(vectors, (forward, i), rest * inverse)
        for j in range(size):
            diagonal = load(vectors, (scale, j))
            store(vectors, (column, j), diagonal)
            solution, below = diagonal * load(vectors, (forward, j)), diagonal * 0
            for i in range(j + 1, size):
                entry = load(lower, (i, j)) * diagonal
                for k in range(j + 1, i):
                    entry += load(lower, (i, k)) * load(vectors, (column, k))
                entry *= 0 - load(vectors, (scale, i))
                store(vectors, (column, i), entry)
                solution += entry * load(vectors, (forward, i))
                below += entry * entry
            square = diagonal * diagonal
            store(results, (0, j, group), solution)
            store(results, (1, j, group), square + below)
            # This is 1 - loading * diag(A^-1), arranged so that a huge loading cancels nothing.
            gain = load(vectors, (own, j)) * square - load(loading, (j, group)) * below
            store(results, (2, j, group), gain)
            if root.size:
                for i in range(j, size):
                    store(root, (i, j, group), load(vectors, (column, i)))
