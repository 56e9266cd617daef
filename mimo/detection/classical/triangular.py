"""The triangular form of |y - Hx|^2 that both tree searches walk, one frame at a time.

With R'R = G + diag(loading), columns permuted, and R'u = z, the cost |u - Rx|^2 is a sum whose
term k involves only x_k, ..., x_n. So x is chosen from its last entry to its first. A path is
one row of numbers, u less the columns of R chosen so far, and is extended by SIMD operations:
here the lanes hold a frame's unknowns or paths, not different frames.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mimo.kernels.jit import kernel
from mimo.kernels.lanes import allocate, load, store

Doubles = NDArray[np.float64]


def zeros(*shape: int, dtype: type = np.float64) -> NDArray[Any]:
    """Return scratch space of shape (*shape, WIDTH)."""
    values = allocate(*shape, dtype=dtype)
    values[:] = 0
    return values


@kernel
def factorise(
    gram: Any, loading: Any, target: Any, bias: Any, weight: float, work: Any, order: Any
) -> None:
    """Factorise G + diag(loading) by Cholesky, and turn `target` from z into u.

    The next pivot is the unknown with the least weight * pivot + bias. `order[k]` receives the
    k-th pivot, and row k of `work` row k of R, with its columns in their original order.
    """
    size, chunks = len(target), work.shape[1]
    rows = work.reshape(size + 2, -1)
    left, rest = size, size + 1
    for i in range(size):
        rows[left, i], rows[rest, i], order[i] = gram[i, i], target[i], i
    for k in range(size):
        best, least = k, math.inf
        for place in range(k, size):
            score = weight * rows[left, order[place]] + bias[order[place]]
            if score < least:
                best, least = place, score
        pivot = order[best]
        for place in range(best, k, -1):  # Shifted, not swapped: ties must stay in their order.
            order[place] = order[place - 1]
        order[k] = pivot
        length = math.sqrt(max(rows[left, pivot], 0.0) + loading[pivot])
        inverse = 1 / length
        target[k] = value = rows[rest, pivot] * inverse
        for i in range(size):
            rows[k, i] = gram[pivot, i]
        for chunk in range(chunks):
            row = load(work, (k, chunk))
            for j in range(k):
                row -= load(work, (j, chunk)) * rows[j, pivot]
            row *= inverse
            store(work, (k, chunk), row)
            store(work, (left, chunk), load(work, (left, chunk)) - row * row)
            store(work, (rest, chunk), load(work, (rest, chunk)) - row * value)
        rows[k, pivot] = length


@kernel(inline="always")
def copy_columns(work: Any, order: Any, columns: Any) -> None:
    """Write each column of R to a row of `columns`, in the order of the pivots."""
    rows = work.reshape(len(work), -1)
    for k in range(len(order)):
        for j in range(k + 1):
            columns[k, j] = rows[j, order[k]]
