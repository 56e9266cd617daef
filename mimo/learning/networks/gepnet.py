"""GEPNet (Kosasih, Onasis, Hardjawana, Miloslavskaya, Andrean, Leu and Vucetic, "Graph neural
network aided expectation propagation detector for MU-MIMO systems", 2022), in a compact form.

On the real model y = Hx + n, each layer is an iteration of expectation propagation (EP), in which a
graph neural network (GNN) gives the posterior. Its nodes are the K unknowns, and all layers share
its weights. From lambda = 1 / E[x^2] and gamma = g = 0:

    observation   S = (H'H / sigma^2 + diag(lambda))^-1,   mu = S (H'y / sigma^2 + gamma)
                  cavity: precision p = 1 / S_kk - lambda, mean r = (mu / S_kk - gamma) / p
    GNN           u_k = U(a_k),   m_jk = D(u_k + g_k, u_j + g_j, f_jk)
                  g_k <- GRU(g_k, [relu(u_k), the mean of m_jk over j])
                  q_k = the cavity, sharpened and corrected by the readout R(g_k)
    estimation    lambda and gamma move towards those that give the mean and variance of q_k

The paper's GNN is much wider, has two rounds in a layer, and replaces the cavity. Ours corrects it,
so it starts close to EP. It also chooses each node's damping, and its attributes a_k and f_jk are
free of scale and include the residual and S. docs/networks.md lists each departure.
"""

from typing import Any

import torch
from torch import Tensor, nn

from mimo.detection import algebra
from mimo.learning.network import Network
from mimo.learning.networks.unfolded import TINY

NODE_ATTRIBUTES, EDGE_ATTRIBUTES = 8, 2
LEAST_VARIANCE = 2e-3  # Of a posterior.
LEAST_CAVITY = 1e-3  # Of a cavity's precision, which is 0 for a dead antenna.
LEAST_LAMBDA = 0.1  # As a share of its first value.
LEAST_NOISE = 1e-6  # As a share of the mean of diag(H'H): single precision resolves no less.
OUTLIER = 8.0  # Beyond this cross-entropy, the loss grows only as its logarithm.
CACHED_EDGES = 65_536


class GepNet(Network):
    """The network. Within it, the batch axis is last, and any axis of features is first."""

    def __init__(self, architecture: Any) -> None:
        super().__init__()
        state, message, levels = architecture.state, architecture.message, architecture.levels
        unknowns, alphabet = architecture.unknowns, torch.arange(1.0 - levels, levels, 2)
        self.layers, self.energy = architecture.layers, (levels**2 - 1) / 3
        self.activations = self.layers * unknowns * (unknowns * (message + 4) + 16 * state)
        self.levels = nn.Buffer(alphabet[:, None, None], persistent=False)
        self.node = nn.Linear(NODE_ATTRIBUTES, state)
        self.ends = nn.Linear(state, 2 * message)
        self.edge = nn.Linear(EDGE_ATTRIBUTES, message, bias=False)
        self.gru = nn.GRUCell(state + message, state)
        self.readout = nn.Linear(state, levels + 2)
        nn.init.normal_(self.readout.weight, std=0.01)
        nn.init.zeros_(self.readout.bias)

    def by_layer(self, gram: Tensor, matched: Tensor, noise_variance: Tensor) -> Tensor:
        """Return each layer's logits of q, shape (layers, levels, K, batch)."""
        power = gram.diagonal(dim1=1, dim2=2).mean(1)
        noise = noise_variance.maximum(LEAST_NOISE * power + TINY)
        gram = (gram.permute(1, 2, 0) / noise).contiguous()
        matched = (matched.T / noise).contiguous()
        gains = algebra.diagonal(gram).contiguous() + TINY
        ridge = 2 * len(gram) * torch.finfo(gram.dtype).eps * gains  # It outweighs rounding.
        coupling, least_lam = _correlations(gram, gains), LEAST_LAMBDA / self.energy
        lam, gamma = torch.full_like(matched, 1 / self.energy), torch.zeros_like(matched)
        state, outputs = matched.new_zeros(self.gru.hidden_size, matched.numel()), []
        for layer in range(self.layers):
            # Observation
            covariance, mu, spread = _observe(gram, lam + ridge, matched + gamma)
            p = (1 / spread - lam).clamp(min=LEAST_CAVITY)
            r = (mu / spread - gamma) / p
            cavity = -0.5 * p * (r - self.levels).square()
            if layer == 0:
                whitening = covariance

            # GNN
            with torch.no_grad():
                mean, variance = self._moments(cavity)
                decided = (2 * (r / 2).floor() + 1).clamp(self.levels[0], self.levels[-1])
                residual = matched - (gram * decided).sum(1)  # H'(y - Hx) / sigma^2
                misfit = ((whitening * residual).sum(1) * residual).mean(0).abs()
                nodes = [mean / self.energy**0.5, 2 * variance, p.log() / 2 - 1, lam.log() / 2]
                nodes += [_squashed((r - mean) * p.sqrt()), _squashed(2 * (mean - mu))]
                nodes += [(residual * gains.rsqrt()).asinh(), (misfit + 0.1).log().expand_as(r)]
                edges = 2 * torch.stack([coupling, _correlations(covariance, spread)])
            state = self._propagate(state, torch.stack(nodes), edges)
            readout = _dense(self.readout, state).view(-1, *r.shape)
            correction, sharpness, pace = readout.split_with_sizes([len(self.levels), 1, 1])
            outputs.append((2 * correction).addcmul(cavity, sharpness.exp()))

            # Estimation
            mean, variance = self._moments(outputs[-1])
            wanted = (1 / (variance + LEAST_VARIANCE) - p).clamp(min=least_lam)
            rate = (2 * pace[0] - 1.5).sigmoid()
            lam, gamma = lam.lerp(wanted, rate), gamma.lerp(mean * wanted + (mean - r) * p, rate)
        return torch.stack(outputs)

    def _propagate(self, state: Tensor, nodes: Tensor, edges: Tensor) -> Tensor:
        """Do a round of the GNN. D is linear before its ReLU, so an end's term is found once."""
        own = _dense(self.node, nodes.flatten(1))
        target, source = _dense(self.ends, own + state).view(2, -1, *nodes.shape[1:])
        messages = (self.edge.weight @ edges.flatten(1)).view(-1, *edges.shape[1:])
        messages = (messages + target[:, None]).add_(source[:, :, None]).relu_()
        inputs = torch.cat([own.relu(), messages.sum(1).flatten(1) * (4 / len(edges[0]))])
        # This is `self.gru`, with the features first.
        gru, sizes = self.gru, [2 * len(state), len(state)]
        given = torch.addmm(gru.bias_ih[:, None], gru.weight_ih, inputs).split_with_sizes(sizes)
        kept = torch.addmm(gru.bias_hh[:, None], gru.weight_hh, state).split_with_sizes(sizes)
        reset, update = (given[0] + kept[0]).sigmoid_().chunk(2)
        return given[1].addcmul(reset, kept[1]).tanh_().lerp(state, update)

    def _moments(self, logits: Tensor) -> tuple[Tensor, Tensor]:
        chances = logits.softmax(0)
        mean = (chances * self.levels).sum(0)
        return mean, (chances * (self.levels - mean).square()).sum(0)

    def logits(self, gram: Tensor, matched: Tensor, noise_variance: Tensor) -> Tensor:
        size = max(CACHED_EDGES // gram[0].numel(), 32) if gram.is_cpu else len(gram)
        pieces = (torch.split(each, size) for each in (gram, matched, noise_variance))
        return torch.cat([each[-1] for each in map(self.by_layer, *pieces)], 2)

    def forward(self, gram: Tensor, matched: Tensor, noise_variance: Tensor) -> Tensor:
        return self.decide(self.logits(gram, matched, noise_variance))

    def decide(self, outputs: Tensor) -> Tensor:
        return self.levels.flatten()[outputs.max(-3).indices].mT

    def layer_losses(self, estimates: Tensor, sent: Tensor, normalizer: Tensor) -> Tensor:
        """Take the cross-entropy, tempered where it is large. Layer t has a weight of t^2."""
        surprise = -(estimates.log_softmax(1) * (self.levels == sent.T)).sum(1)
        weights = torch.arange(1, len(estimates) + 1, device=sent.device).square()
        return OUTLIER * (surprise / OUTLIER).log1p().mean((1, 2)) * weights / weights.sum()


def _observe(gram: Tensor, lam: Tensor, target: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Return S = (G + diag(lambda))^-1, and with their gradients, S target and diag(S).

    dS = -S diag(d lambda) S, so the gradient need not pass through the inversion.
    """
    fixed = lam.detach()
    arrays = (gram.numpy(), fixed.numpy()) if gram.is_cpu else (gram, fixed)
    inverse, change = torch.as_tensor(algebra.inverse(*arrays)), lam - fixed
    spread = algebra.diagonal(inverse).contiguous()
    if change.requires_grad:
        target = target - change * (inverse * target.detach()).sum(1)
        spread = spread - (inverse.square() * change).sum(1)
    return inverse, (inverse * target).sum(1), spread


def _correlations(matrix: Tensor, diagonal: Tensor) -> Tensor:
    scales = diagonal.rsqrt()
    return matrix * scales * scales[:, None]


def _dense(layer: nn.Linear, features: Tensor) -> Tensor:
    return torch.addmm(layer.bias[:, None], layer.weight, features)


def _squashed(values: Tensor) -> Tensor:
    return 3 * (values / 3).tanh()
