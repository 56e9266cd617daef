"""What the networks that unfold message passing have in common: the denoiser and the loss."""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from mimo.learning.network import Network

TINY = 1e-12


class Unfolding(NamedTuple):
    """Each layer's estimate, and what the last layer's denoiser was given."""

    estimates: list[Tensor]
    observed: Tensor
    variance: Tensor


class Unfolded(Network):
    """A network whose layers alternate between a linear estimate and the constellation.

    Within it, vectors are rows of shape (batch, 1, K), and scalars have shape (batch, 1, 1).
    """

    def __init__(self, architecture: Any) -> None:
        super().__init__()
        levels = torch.arange(1.0 - architecture.levels, architecture.levels, 2)
        self.levels = nn.Buffer(levels.view(-1, 1, 1, 1), persistent=False)

    def unfold(self, gram: Tensor, matched: Tensor, noise_variance: Tensor) -> Unfolding:
        """Run the layers on the fields of a `Batch`."""
        raise NotImplementedError

    def by_layer(self, gram: Tensor, matched: Tensor, noise_variance: Tensor) -> Tensor:
        return torch.stack(self.unfold(gram, matched, noise_variance).estimates).squeeze(2)

    def logits(self, gram: Tensor, matched: Tensor, noise_variance: Tensor) -> Tensor:
        """Return those of the posterior that the last denoiser averages over."""
        _, observed, variance = self.unfold(gram, matched, noise_variance)
        logits = (observed - self.levels).square() / (-2 * variance.clamp(min=TINY))
        return logits.squeeze(2).mT

    def posterior_mean(self, observed: Tensor, variance: Tensor) -> Tensor:
        """Return E[x | x + n = observed], shape (batch, 1, K), for Gaussian n of this variance."""
        variance = variance.clamp(min=TINY)
        # A dead antenna stays at 0, where the slopes of all layers would multiply to infinity.
        observed = nn.functional.hardshrink(observed, TINY)
        if len(self.levels) == 2:
            return (observed / variance).tanh()
        logits = (observed - self.levels / 2) * (self.levels / variance)
        return (logits.softmax(0) * self.levels).sum(0)

    def layer_losses(self, estimates: Tensor, sent: Tensor, normalizer: Tensor) -> Tensor:
        """Count only the last layer, which leaves the others free to overshoot."""
        last = super().layer_losses(estimates[-1:], sent, normalizer)
        return nn.functional.pad(last, (len(estimates) - 1, 0))
