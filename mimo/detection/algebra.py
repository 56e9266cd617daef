"""The linear algebra that detectors are written in, with the batch axis last.

Vectors have shape (n, batch) and matrices (rows, columns, batch). NumPy arrays go to our own CPU
kernels and tensors to `torch.linalg`; the detectors themselves never ask which they have.
"""

from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mimo.link.arrays import Array, namespace


class Solution(NamedTuple):
    """For A = G + diag(loading): A^-1 target, diag(A^-1) and diag(A^-1 G)."""

    values: Array
    variance: Array
    gain: Array


def multiply(matrix: Array, vector: Array) -> Array:
    return namespace(matrix).einsum("ijb,jb->ib", matrix, vector)


def diagonal(matrix: Array) -> Array:
    return namespace(matrix).einsum("iib->ib", matrix)


def back_substitute(upper: Array, target: Array) -> Array:
    """Solve Rx = target for an upper triangular R."""
    xp = namespace(upper)
    solution = xp.empty_like(target)
    for i in reversed(range(len(target))):
        known = xp.einsum("jb,jb->b", upper[i, i + 1 :], solution[i + 1 :])
        solution[i] = (target[i] - known) / upper[i, i]
    return solution


def gram(channel: Array, shape: Literal["full", "upper", "lower"] = "full") -> Array:
    """Return F'F. A triangular `shape` lets the CPU skip the zeros."""
    if not isinstance(channel, np.ndarray):
        return namespace(channel).einsum("kib,kjb->ijb", channel, channel)
    from mimo.detection import elimination
    from mimo.link.lanes import allocate

    rows, size, count = channel.shape
    grouped = _grouped(channel)
    result = allocate(size, size, grouped.shape[2], dtype=channel.dtype)
    scratch = allocate(size, rows + 1, dtype=channel.dtype)
    elimination.gram(grouped, {"full": 0, "upper": 1, "lower": -1}[shape], scratch, result)
    return _ungrouped(result, count)


def solve(gram: Array, loading: Array, target: Array) -> Solution:
    """Solve (G + diag(loading)) x = target, for positive semidefinite G and positive loading."""
    if isinstance(gram, np.ndarray):
        return Solution(*_eliminate(gram, loading, target, want_root=False)[0])
    inverted = inverse(gram, loading)
    return Solution(multiply(inverted, target), diagonal(inverted), (inverted * gram).sum(1))


def inverse(matrix: Array, loading: Array) -> Array:
    """Return (G + diag(loading))^-1."""
    if isinstance(matrix, np.ndarray):
        return gram(_eliminate(matrix, loading, loading, want_root=True)[1], "lower")
    torch = namespace(matrix)
    loaded = matrix.permute(2, 0, 1) + torch.diag_embed(loading.T)
    lower = torch.linalg.cholesky_ex(loaded).L  # Unlike cholesky, it does not wait for the GPU.
    identity = torch.eye(len(matrix), dtype=matrix.dtype, device=matrix.device)
    root = torch.linalg.solve_triangular(lower, identity, upper=False)
    return gram(root.permute(1, 2, 0))


def _eliminate(
    matrix: NDArray[Any], loading: NDArray[Any], target: NDArray[Any], want_root: bool
) -> tuple[NDArray[Any], NDArray[Any]]:
    from mimo.detection import elimination
    from mimo.link.lanes import allocate, groups_of

    (size, count), dtype = target.shape, matrix.dtype
    # One spare column keeps the rows of a power-of-two matrix off each other's cache sets.
    scratch = allocate(size, size + 1, dtype=dtype), allocate(4, size, dtype=dtype)
    results = allocate(3, size, groups_of(count), dtype=dtype)
    root = allocate(size * want_root, size, groups_of(count), dtype=dtype)
    elimination.solve(*map(_grouped, (matrix, loading, target)), *scratch, results, root)
    return _ungrouped(results, count), _ungrouped(root, count)


def _grouped(values: NDArray[Any]) -> NDArray[Any]:
    """Split the batch axis into (groups, WIDTH), repeating the last frame in any spare lanes."""
    from mimo.link.lanes import WIDTH

    if spare := -values.shape[-1] % WIDTH:
        values = np.pad(values, [(0, 0)] * (values.ndim - 1) + [(0, spare)], mode="edge")
    return np.ascontiguousarray(values).reshape(*values.shape[:-1], -1, WIDTH)


def _ungrouped(values: NDArray[Any], count: int) -> NDArray[Any]:
    return values.reshape(*values.shape[:-2], values.shape[-2] * values.shape[-1])[..., :count]
