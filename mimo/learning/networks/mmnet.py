"""MMNet-iid (Khani, Alizadeh, Hoydis and Fleming, "Adaptive neural signal detection for massive
MIMO", 2020): the form for i.i.d. channels, which is trained once for all of them.

On the real model y = Hx + n with K unknowns, and from x = 0, each layer computes

    z = x + A (y - Hx), where A = theta_1 H'
    v^2 = max(|y - Hx|^2 - K sigma^2, 0) / |H|^2
    x <- E[x | z, theta_2 (|I - AH|^2 v^2 + |A|^2 sigma^2) / K]

with two scalars of its own. Unlike the paper, we take y - Hx within the column space of H: the
rest of y is noise alone. The norms of the matrices follow from tr(H'H) and |H'H|^2, so a layer has
one product of a matrix and a vector.
"""

from typing import Any

import torch
from torch import Tensor, nn

from mimo.learning.least_squares import cholesky_solve
from mimo.learning.networks.unfolded import TINY, Unfolded, Unfolding

FIRST_STEPS = 0.7, 2.0  # Of theta_1. Training ends with short and long steps in turn.


class MmNet(Unfolded):
    """The network. It learns the logarithms of its scalars, which keeps them positive."""

    def __init__(self, architecture: Any) -> None:
        super().__init__(architecture)
        starts = [(FIRST_STEPS[layer % 2], 1.0) for layer in range(architecture.layers)]
        self.log_theta = nn.Parameter(torch.tensor(starts).log())

    def unfold(self, gram: Tensor, matched: Tensor, noise_variance: Tensor) -> Unfolding:
        gram, matched, noise = gram.contiguous(), matched[:, None], noise_variance[:, None, None]
        unknowns, (theta_1, theta_2) = gram.shape[1], self.log_theta.exp().T[..., None, None, None]
        power = gram.diagonal(dim1=1, dim2=2).sum(1)[:, None, None] + TINY  # |H|^2
        squares = torch.linalg.matrix_norm(gram, keepdim=True).square()
        # The variance of z is leak v^2 + floor. These two are found for all layers at once.
        leaks = theta_2 / unknowns * (unknowns - 2 * theta_1 * power + theta_1**2 * squares)
        floors = theta_2 / unknowns * theta_1**2 * power * noise
        least_squares, noise_energy = _least_squares(gram, matched, power), unknowns * noise
        x, estimates = torch.zeros_like(matched), []
        for step, leak, floor in zip(theta_1, leaks, floors, strict=True):
            residual = matched - x.bmm(gram)  # H'(y - Hx)
            energy = ((least_squares - x) * residual).sum(2, keepdim=True)  # |y - Hx|^2
            v2 = (energy - noise_energy).relu() / power
            z, tau2 = x + step * residual, leak * v2 + floor
            x = self.posterior_mean(z, tau2)
            estimates.append(x)
        return Unfolding(estimates, z, tau2)


def _least_squares(gram: Tensor, matched: Tensor, power: Tensor) -> Tensor:
    """Solve H'H x = H'y, with a ridge that outweighs the rounding of a singular H'H."""
    loaded = gram.clone()
    loaded.diagonal(dim1=1, dim2=2).add_(2 * torch.finfo(gram.dtype).eps * power[:, 0])
    return cholesky_solve(loaded, matched.mT).mT
