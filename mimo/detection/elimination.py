"""Small-matrix kernels for the CPU, with frames as SIMD lanes.

LAPACK takes one matrix at a time, and on an 8 x 8 matrix spends most of it on overhead. Here each
operation of the textbook algorithm works on `WIDTH` frames. Arrays end in (groups, WIDTH).
"""

from typing import Any

from mimo.jit import kernel
from mimo.link.lanes import load, sqrt, store, where


@kernel
def gram(channel: Any, shape: int, columns: Any, result: Any) -> None:
    """Write F'F to `result`. F is upper triangular if `shape` is 1, lower if -1, full if 0."""
    rows, size, groups, _ = channel.shape
    for group in range(groups):
        for i in range(size):
            first, stop = i if shape < 0 else 0, i + 1 if shape > 0 else rows
            for k in range(first, stop):
                store(columns, (i, k), load(channel, (k, i, group)))
            for j in range(i + 1):
                total = load(columns, (i, first)) * load(columns, (j, first))
                for k in range(first + 1, j + 1 if shape > 0 else rows):
                    total += load(columns, (i, k)) * load(columns, (j, k))
                store(result, (i, j, group), total)
                store(result, (j, i, group), total)


@kernel
def solve(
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
