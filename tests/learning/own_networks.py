"""Networks as users write them, in each form that `mimo train` takes."""

import numpy as np
import torch
from torch import nn

FILE = __file__


def slope(y, h, x):
    """A step of Jacobi's method for |y - hx|^2."""
    return (h.mH @ (y[..., None] - h @ x[..., None]))[..., 0] / h.abs().square().sum(1)


class Logits(nn.Module):
    """Logits of the real model, for each layer. It starts with steps too short to be of use."""

    real_model = True

    def __init__(self, layers=6):
        super().__init__()
        self.steps = nn.Parameter(0.1 + 0.01 * torch.rand(layers))
        self.sharpness = nn.Parameter(torch.ones(layers))

    def forward(self, y, h, noise_variance, constellation):
        x, logits = torch.zeros_like(h[:, 0]), []
        for step, sharpness in zip(self.steps, self.sharpness.exp(), strict=True):
            r = x + step * slope(y, h, x)
            logits.append(-sharpness * (r[..., None] - constellation) ** 2)
            x = logits[-1].softmax(-1) @ constellation
        return logits


class Complex(nn.Module):
    """The last layer's estimates, with complex and frozen parameters. It starts turned."""

    def __init__(self):
        super().__init__()
        self.turn = nn.Parameter(torch.tensor(0.5j))
        self.step = nn.Parameter(torch.tensor(0.6), requires_grad=False)

    def forward(self, y, h, noise_variance):
        x = torch.zeros_like(h[:, 0])
        for _ in range(6):
            x = x + self.step * slope(y, h, x)
        return self.turn * x


class Symbols(Complex):
    """Logits over the complex constellation while it trains, and estimates afterwards."""

    def forward(self, h, y, *, noise_std, constellation):
        x = super().forward(y, h, noise_std**2)
        return -((x[..., None] - constellation).abs() ** 2) * 4 if self.training else x


class Points(Complex):
    """Logits over the complex constellation."""

    def forward(self, y, h, noise_variance, constellation):
        x = super().forward(y, h, noise_variance) / self.turn
        return -((x[..., None] - constellation).abs() ** 2) * 20 * self.turn.abs()


class Llrs(Points):
    """The max-log LLRs of those logits."""

    def forward(self, y, h, noise_variance, constellation):
        logits = super().forward(y, h, noise_variance, constellation)
        bits = len(constellation).bit_length() - 1
        by_bit = [logits.unflatten(2, (2**bit, 2, -1)).amax((2, 4)) for bit in range(bits)]
        return torch.stack([each[..., 1] - each[..., 0] for each in by_bit], 2)


class Stacked(nn.Module):
    """Estimates of the real model, with the layers along a first axis."""

    real_model = True

    def __init__(self):
        super().__init__()
        self.steps = nn.Parameter(torch.full([5], -0.05))

    def forward(self, y, h, snr_db):
        x = [torch.zeros_like(h[:, 0])]
        for step in self.steps:
            x.append(x[-1] + step * slope(y, h, x[-1]))
        return torch.stack(x[1:])


class Restless(Logits):
    """All that a checkpoint could lose: dropout, running means, a generator and momentum."""

    def __init__(self):
        super().__init__(layers=2)
        self.norm, self.dropout = nn.LazyBatchNorm1d(), nn.Dropout(0.1)
        self.register_buffer("mask", torch.tensor(-torch.inf))

    def forward(self, y, h, noise_variance, constellation, rng):
        y = self.dropout(self.norm(y)) + 0.01 * rng.normal()
        return super().forward(y, h, noise_variance, constellation)

    def loss(self, output, sent, labels):
        return nn.functional.cross_entropy(output[-1].mT, labels)

    def optimizer(self, learning_rate):
        groups = [{"params": [self.steps], "lr": learning_rate / 2}, {"params": [self.sharpness]}]
        return torch.optim.NAdam(groups, learning_rate)


class Annealed(Complex):
    calls = 0

    def forward(self, y, h, noise_variance):
        self.calls += 1
        return super().forward(y, h, noise_variance)


class Dithered(Complex):
    def forward(self, y, h, noise_variance):
        return super().forward(y, h, noise_variance) + 1e-7 * np.random.rand()


class Waiting(Complex):
    """It reads a value on the host, which no CUDA graph can do."""

    def forward(self, y, h, noise_variance):
        return super().forward(y / max(y.abs().max().item() / 100, 1), h, noise_variance)
