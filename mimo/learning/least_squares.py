"""Least squares in torch, without waiting for the device."""

import torch
from torch import Tensor

from mimo.link.batches import Batch

# Where H'H is singular, this leaves zero forcing's error in the directions that H does pass. On the
# notebook's link it moves that error by about 0.1%.
RIDGE = 1e-4


def cholesky_solve(matrices: Tensor, columns: Tensor) -> Tensor:
    """Solve positive definite systems. Torch's own solvers would wait to check for failure."""
    lower = torch.linalg.cholesky_ex(matrices).L
    half = torch.linalg.solve_triangular(lower, columns, upper=False)
    solution: Tensor = torch.linalg.solve_triangular(lower.mT, half, upper=True)
    return solution


def zero_forcing_error(batch: Batch) -> Tensor:
    """Return |x - x_zf|^2 / K, shape (batch,)."""
    gram = batch.gram.clone()
    diagonal = gram.diagonal(dim1=1, dim2=2)
    diagonal += RIDGE * diagonal.mean(1, keepdim=True).clamp(min=1)
    # Solving for the error itself keeps the ridge's bias away from high SNRs.
    residue = batch.matched - (batch.gram * batch.sent[:, None]).sum(2)
    error = cholesky_solve(gram, residue[..., None])
    # With one or two unknowns the reciprocal would otherwise have no finite mean.
    return error.square().mean((1, 2)).maximum(batch.noise_variance / 10)
