"""The linear algebra that detectors are written in, with the batch axis last.

Vectors have shape (n, batch) and matrices (rows, columns, batch). NumPy arrays go to our own CPU
kernels and tensors to `torch.linalg`; the detectors themselves never ask which they have.
On the CPU a matrix may also be in the complex form of `mimo.link.sampler`, shape (rows, columns,
2, batch). `diagonal`, `multiply`, `gram` and `solve` take that, with vectors that stay real.
"""

from importlib import import_module
from types import ModuleType
from typing import Literal, NamedTuple

import numpy as np

from mimo.kernels.arrays import Array, namespace

Shape = Literal["full", "upper", "lower"]  # A triangular shape lets the CPU skip the zeros.


class Solution(NamedTuple):
    """For A = G + diag(loading): A^-1 target, diag(A^-1) and diag(A^-1 G)."""

    values: Array
    variance: Array
    gain: Array


def diagonal(matrix: Array) -> Array:
    """Return the diagonal, not to be written to. That of a complex matrix must be real."""
    if matrix.ndim == 4:
        return diagonal(matrix[:, :, 0]).repeat(2, axis=0)
    return matrix.diagonal(0, 0, 1).T


def column(matrix: Array, index: Array) -> Array:
    """Return column index[b] of each frame b's matrix."""
    rows, columns, count = matrix.shape
    flat = matrix.reshape(rows, columns * count)
    places = index * count + namespace(matrix).arange(count, device=matrix.device)
    return flat.take(places, axis=1) if isinstance(flat, np.ndarray) else flat[:, places]


def multiply(
    matrix: Array, vector: Array, shape: Shape = "full", transposed: bool = False
) -> Array:
    """Return Mv, or M'v."""
    if matrix.ndim == 4:
        return _kernels("hermitian").multiply(matrix, vector, transposed)
    if isinstance(matrix, np.ndarray):
        return _kernels().multiply(matrix, vector, transposed, shape == "upper")
    return (matrix * vector[:, None]).sum(0) if transposed else (matrix * vector).sum(1)


def back_substitute(upper: Array, target: Array) -> Array:
    """Solve Rx = target for an upper triangular R."""
    if isinstance(upper, np.ndarray):
        return _kernels().back_substitute(upper, target)
    solve_triangular = namespace(upper).linalg.solve_triangular
    return solve_triangular(upper.permute(2, 0, 1), target.T[..., None], upper=True)[..., 0].T


def gram(channel: Array, shape: Shape = "full", paired: bool = False) -> Array:
    """Return F'F. If F is `paired`, made of blocks [[a, -b], [b, a]], half of that is copied."""
    if channel.ndim == 4:
        return _kernels("hermitian").gram(channel)
    if isinstance(channel, np.ndarray):
        return _kernels().gram(channel, {"full": 0, "upper": 1, "lower": -1}[shape], paired)
    return namespace(channel).einsum("kib,kjb->ijb", channel, channel).contiguous()


def complex_gram(upper: Array) -> Array:
    """Return R'R for an upper triangular, paired R. On the CPU it is in the complex form."""
    return _kernels("hermitian").gram(upper) if isinstance(upper, np.ndarray) else gram(upper)


def solve(matrix: Array, loading: Array, target: Array) -> Solution:
    """Solve (G + diag(loading)) x = target, for positive semidefinite G and positive loading."""
    if matrix.ndim == 4:  # An unknown's two parts must then have one loading.
        return Solution(*_kernels("hermitian").solve(matrix, loading, target))
    if isinstance(matrix, np.ndarray):
        return Solution(*_kernels().solve(matrix, loading, target, want_root=False)[0])
    root = _inverse_root(matrix, loading)
    # Two triangular products lose far fewer digits to a singular G than one with the inverse.
    values = multiply(root, multiply(root, target), transposed=True)
    inverted = gram(root)
    return Solution(values, diagonal(inverted), (inverted * matrix).sum(1))


def inverse(matrix: Array, loading: Array) -> Array:
    """Return (G + diag(loading))^-1."""
    return gram(_inverse_root(matrix, loading), "lower")


def _inverse_root(matrix: Array, loading: Array) -> Array:
    """Return L^-1, where LL' = G + diag(loading). The CPU leaves its upper triangle unset."""
    if isinstance(matrix, np.ndarray):
        return _kernels().solve(matrix, loading, loading, want_root=True)[1]
    torch = namespace(matrix)
    loaded = matrix.permute(2, 0, 1) + torch.diag_embed(loading.T)
    lower = torch.linalg.cholesky_ex(loaded).L  # Unlike cholesky, it does not wait for the GPU.
    identity = torch.eye(len(matrix), dtype=matrix.dtype, device=matrix.device)
    return torch.linalg.solve_triangular(lower, identity, upper=False).permute(1, 2, 0)


def _kernels(name: str = "elimination") -> ModuleType:
    """Import Numba only once there is work, so that naming a detector stays quick."""
    return import_module(f"mimo.kernels.{name}")
