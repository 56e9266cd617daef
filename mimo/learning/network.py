"""What the trainer and the detector ask of a network."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

Estimate = Callable[[Tensor, Tensor, Tensor], Tensor]


class Network(nn.Module):
    """A detector for the real model y = Hx + n, with K unknowns on the levels +-1, +-3, ...

    A subclass writes `by_layer`. All else has a default.

    Attributes:
        activations: How many values the backward pass keeps for one vector, if that is so many
            that a batch should be cut into pieces.
        capturable: Whether to try to hold a training step in a CUDA graph.
    """

    activations = 1
    capturable = True

    def by_layer(self, gram: Tensor, matched: Tensor, noise_variance: Tensor) -> Tensor:
        """Estimate x in each layer, shape (layers, batch, K), from the fields of a `Batch`."""
        raise NotImplementedError

    def forward(self, gram: Tensor, matched: Tensor, noise_variance: Tensor) -> Tensor:
        """Return the last layer's estimate, shape (batch, K)."""
        return self.decide(self.by_layer(gram, matched, noise_variance))[-1]

    def logits(self, gram: Tensor, matched: Tensor, noise_variance: Tensor) -> Tensor:
        """Return the last layer's logits, shape (levels, K, batch), if it is listed as soft."""
        raise NotImplementedError

    def decide(self, outputs: Tensor) -> Tensor:
        """Turn what `by_layer` returns into estimates, if it is something else, such as logits."""
        return outputs

    def layer_losses(self, estimates: Tensor, sent: Tensor, normalizer: Tensor) -> Tensor:
        """Return each layer's term of the loss: the mean of |x - x_k|^2 / K / `normalizer`."""
        errors = (estimates.mT - sent.T.contiguous()).square().mean(1)
        return (errors / normalizer).mean(1)

    def frozen(self) -> Estimate:
        """Return `forward` for weights that no longer change."""
        return torch.no_grad()(self.eval().forward)

    def compiled(self, backend: str = "inductor") -> Estimate:
        """Return `by_layer`, to be compiled on its first call for exactly that call's shapes."""
        return torch.compile(self.by_layer, backend=backend, dynamic=False)
