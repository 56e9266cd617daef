"""OAMP-Net2 (He, Wen, Jin and Li, "Model-driven deep learning for MIMO detection", 2020).

On the real model y = Hx + n with K unknowns, and from x = 0, each layer computes

    v^2 = (|y - Hx|^2 - N sigma^2) / tr(H'H)
    W = v^2 H'(v^2 HH' + sigma^2 I)^-1, scaled so that tr(WH) = K
    r = x + gamma W (y - Hx)
    tau^2 = (|I - theta WH|^2 v^2 + theta^2 |W|^2 sigma^2) / K
    x <- phi (E[x | r, tau^2] - xi r)

with four scalars of its own. They start at the values that make it the baseline `oamp`.

Unlike the paper, we take y - Hx within the column space of H, which has N dimensions: the rest of
y is noise alone. In the basis of the eigenvectors of H'H every matrix above is then diagonal, so
one decomposition serves all layers, and no gradient passes through an inverse.
"""

from typing import Any

import torch
from torch import Tensor, nn

from mimo.detection.classical.message_passing import LEAST_ERROR
from mimo.learning.networks.unfolded import TINY, Unfolded, Unfolding


class OampNet2(Unfolded):
    """The network. Each parameter holds one value for each layer."""

    capturable = False  # The decomposition waits for the GPU.

    def __init__(self, architecture: Any) -> None:
        super().__init__(architecture)
        self.gamma, self.theta, self.phi, self.xi = (
            nn.Parameter(torch.full([architecture.layers], start)) for start in (1.0, 1.0, 1.0, 0.0)
        )

    def unfold(self, gram: Tensor, matched: Tensor, noise_variance: Tensor) -> Unfolding:
        gains, basis = torch.linalg.eigh(gram)
        gains, noise = gains[:, None], noise_variance[:, None, None]
        rounding = 8 * torch.finfo(gram.dtype).eps * gains[..., -1:] + TINY
        passed, gains = (gains > rounding).to(gains), gains.maximum(rounding)
        power, noise_energy = gains.sum(2, keepdim=True), passed.sum(2, keepdim=True) * noise
        target = matched[:, None].bmm(basis)
        x, estimates = torch.zeros_like(target), []
        for gamma, theta, phi, xi in zip(self.gamma, self.theta, self.phi, self.xi, strict=True):
            error = (target - gains * x.bmm(basis)) * (passed / gains)  # y - Hx = H error
            energy = (gains * error * error).sum(2, keepdim=True)
            v2 = ((energy - noise_energy) / power).clamp(min=LEAST_ERROR)
            wh = gains / (gains + noise / v2)
            wh = wh / wh.mean(2, keepdim=True)
            r = x + gamma * (wh * error).bmm(basis.mT)
            kept = theta * wh
            tau2 = ((1 - kept) ** 2 * v2 + kept * kept * (noise / gains)).mean(2, keepdim=True)
            x = phi * (self.posterior_mean(r, tau2) - xi * r)
            estimates.append(x)
        return Unfolding(estimates, r, tau2)
