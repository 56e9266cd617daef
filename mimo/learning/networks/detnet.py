"""DetNet (Samuel, Diskin and Wiesel, "Deep MIMO detection", 2017) as a plain torch module.

It works on the real model y = Hx + n, with K unknowns on the levels +-1, +-3, ... From x = v = 0,
each layer, with weights of its own, computes

    z = relu(W1 [H'y, v, x, H'H x] + b1)      x <- psi_t(W2 z + b2)      v <- W3 z + b3

where psi_t(a) sums clip((a - c) / |t|, -1, 1) over the midpoints c between the levels. In the tied
form, our own variant, each W is kron(w, I): all unknowns pass through one small network. So that
they look alike to it, each row of H'H and H'y is first divided by its diagonal entry of H'H.

The loss weights layer k's squared error by log(k).
"""

from collections.abc import Callable
from functools import partial
from types import FunctionType

import torch
from torch import Tensor, nn

from mimo.learning.network import Estimate, Network
from mimo.learning.networks.detnet_architecture import Architecture

Weights = tuple[Tensor, Tensor, Tensor, Tensor]
Layer = Callable[[Tensor, Tensor, Tensor, Tensor, Weights, float], tuple[Tensor, Tensor]]

NARROWEST_RAMP = 1e-3  # Training may drive t through zero.
FIRST_GRADIENT_STEP = 0.6


def layer(
    gram: Tensor, matched: Tensor, x: Tensor, v: Tensor, weights: Weights, residual: float
) -> tuple[Tensor, Tensor]:
    """Return the next x and v. The batch axis is last, so the tied form is only a reshape.

    Args:
        gram: H'H, shape (K, K, batch). The first axis is the one that meets x.
        matched: H'y, shape (K, batch).
        x: The estimate so far, shape (K, batch).
        v: The state, shape (state_width, K, batch).
        weights: W1, b1, and one matrix and bias that give each ramp's argument and then v.
        residual: The share of the previous x and v that is kept.
    """
    # Unlike bmm, a product and a sum compile to one fused kernel, and never run in TF32.
    return update(matched, (gram * x[:, None]).sum(0), x, v, weights, residual)


def update(
    matched: Tensor, echo: Tensor, x: Tensor, v: Tensor, weights: Weights, residual: float
) -> tuple[Tensor, Tensor]:
    """Finish a layer, given H'H x as `echo`. `detnet_kernel` traces this function too."""
    hidden_weight, hidden_bias, output_weight, output_bias = weights
    inputs = torch.cat([matched[None], v, x[None], echo[None]])
    z = torch.addmm(hidden_bias, hidden_weight, inputs.view(hidden_weight.shape[1], -1)).relu_()
    outputs = torch.addmm(output_bias, output_weight, z).view(-1, *x.shape)
    ramps, next_v = outputs.split_with_sizes([len(outputs) - len(v), len(v)])
    next_x = nn.functional.hardtanh(ramps).sum(0)
    if residual:
        return next_x.lerp(x, residual), next_v.lerp(v, residual)
    return next_x, next_v


class DetNet(Network):
    """The network. Each parameter holds all layers along its first axis. It ignores the noise.

    Example:
        >>> network = DetNet(Architecture(unknowns=30))
        >>> h, x = torch.randn(5, 60, 30), torch.ones(5, 30, 1)
        >>> network(h.mT @ h, (h.mT @ h @ x)[..., 0]).shape
        torch.Size([5, 30])
    """

    def __init__(self, architecture: Architecture, generator: torch.Generator | None = None):
        super().__init__()
        self.architecture = architecture
        widths = architecture.hidden_width + 2 * architecture.state_width + 6
        self.activations = architecture.layers * architecture.unknowns * widths
        shapes = architecture.weight_shapes()
        spread = 0.03 if architecture.tied else 0.01

        def normal(name: str) -> nn.Parameter:
            return nn.Parameter(spread * torch.randn(shapes[name], generator=generator))

        self.w1, self.b1 = normal("w1"), normal("b1")
        self.w2, self.b2 = normal("w2"), normal("b2")
        self.w3, self.b3 = normal("w3"), normal("b3")
        self.t = nn.Parameter(torch.rand(shapes["t"], generator=generator))
        if architecture.tied:
            self._start_as_gradient_descent()

    @torch.no_grad()
    def _start_as_gradient_descent(self) -> None:
        """Make two hidden units carry plus and minus x + step (H'y - H'H x) into psi."""
        step, state = FIRST_GRADIENT_STEP, [0.0] * self.architecture.state_width
        descent = torch.tensor([step, *state, 1.0, -step])
        self.w1[:, 0], self.w1[:, 1] = descent, -descent
        self.w2[:, 0, 0], self.w2[:, 0, 1] = 1.0, -1.0
        self.t.fill_(1.0)
        for bias in self.b1, self.b2, self.b3:
            bias.zero_()

    def forward(
        self, gram: Tensor, matched: Tensor, noise_variance: Tensor | None = None
    ) -> Tensor:
        """Estimate x, shape (batch, K), from H'H, shape (batch, K, K), and H'y, (batch, K)."""
        return self._estimates(self._layer_weights(), gram, matched, layer)[-1].T

    def by_layer(
        self, gram: Tensor, matched: Tensor, _: Tensor | None = None, layer: Layer = layer
    ) -> Tensor:
        """Return every layer's estimate, shape (layers, batch, K). `layer` may be compiled."""
        return torch.stack(self._estimates(self._layer_weights(), gram, matched, layer)).mT

    def layer_losses(self, estimates: Tensor, sent: Tensor, normalizer: Tensor) -> Tensor:
        depths = torch.arange(1, len(estimates) + 1, device=estimates.device)
        return depths.log() * super().layer_losses(estimates, sent, normalizer)

    @torch.no_grad()
    def frozen(self) -> Estimate:
        """Prepare the weights only once, and on a CPU make one kernel of a tied network."""
        stack = self._layer_weights()
        if self.architecture.has_kernel and self.t.is_cpu and self.t.dtype == torch.float32:
            from mimo.learning.networks.detnet_kernel import kernel_of

            kernel = kernel_of(update, self.architecture, stack)
            return lambda gram, matched, *_: kernel(*self._inputs(gram, matched)).T
        estimates = torch.no_grad()(partial(self._estimates, stack, layer=layer))
        return lambda gram, matched, *_: estimates(gram, matched)[-1].T

    def compiled(self, backend: str = "inductor") -> Estimate:
        """Compile one layer for all of them to use."""
        # Torch refuses a ninth version of one piece of code, so each network compiles a copy.
        copy = FunctionType(layer.__code__.replace(), layer.__globals__)
        fused = torch.compile(copy, backend=backend, fullgraph=True, dynamic=False)
        return partial(self.by_layer, layer=fused)

    def _inputs(self, gram: Tensor, matched: Tensor) -> tuple[Tensor, Tensor]:
        gram, matched = gram.permute(1, 2, 0).contiguous(), matched.T.contiguous()
        if self.architecture.tied:
            gains = gram.diagonal().T.clamp(min=torch.finfo(gram.dtype).tiny).contiguous()
            gram, matched = gram / gains, matched / gains
        return gram, matched

    def _estimates(
        self, stack: list[Weights], gram: Tensor, matched: Tensor, layer: Layer
    ) -> list[Tensor]:
        gram, matched = self._inputs(gram, matched)
        x, estimates = torch.zeros_like(matched), []
        v = matched.new_zeros(self.architecture.state_width, *matched.shape)
        for weights in stack:
            x, v = layer(gram, matched, x, v, weights, self.architecture.residual)
            estimates.append(x)
        return estimates

    def _layer_weights(self) -> list[Weights]:
        """Fold W2, W3, t and the midpoints into one product a layer, for all layers at once."""
        levels = self.architecture.levels
        midpoints = torch.arange(2 - levels, levels - 1, 2, device=self.t.device)
        widths = self.t.abs().clamp(min=NARROWEST_RAMP)[:, None, None]
        ramp_weights = (self.w2 / widths).repeat(1, levels - 1, 1)
        ramp_biases = ((self.b2[:, None] - midpoints[:, None]) / widths).flatten(1)
        output_weights = torch.cat([ramp_weights, self.w3], 1)
        output_biases = torch.cat([ramp_biases, self.b3], 1)
        stacked = self.w1, self.b1[..., None], output_weights, output_biases[..., None]
        return list(zip(*(each.unbind() for each in stacked), strict=True))
