"""GEPNet as its equations read, with a full H, an inverse in each layer and an input for each edge.

y has shape (batch, N, 1), H has shape (batch, N, K), and the noise variance has shape
(batch, 1, 1). All are real.
"""

import torch
from torch.nn.functional import linear


def diagonal(matrix):
    return matrix.diagonal(dim1=1, dim2=2)[..., None]


def correlations(matrix):
    return matrix / (diagonal(matrix) * diagonal(matrix).mT).sqrt()


def moments(logits, levels):
    chances = logits.softmax(2)
    mean = (chances * levels).sum(2, keepdim=True)
    return mean, (chances * (levels - mean) ** 2).sum(2, keepdim=True)


def gepnet(network, y, h, noise, levels):
    """Return each layer's log q, shape (layers, batch, K, levels)."""
    (batch, _, k), energy, outputs = h.shape, levels.square().mean(), []
    lam, gamma = h.new_ones(batch, k, 1) / energy, h.new_zeros(batch, k, 1)
    g = h.new_zeros(batch, k, network.gru.hidden_size)
    weight = torch.cat([*network.ends.weight.chunk(2), network.edge.weight], 1)
    bias = sum(network.ends.bias.chunk(2))
    for layer in range(network.layers):
        gram = h.mT @ h / noise
        s = torch.linalg.inv(gram + torch.diag_embed(lam[..., 0]))
        mu = s @ (h.mT @ y / noise + gamma)
        p = (1 / diagonal(s) - lam).clamp(min=1e-3)
        r = (mu / diagonal(s) - gamma) / p
        cavity = -p * (r - levels) ** 2 / 2
        if layer == 0:
            first = s
        with torch.no_grad():
            mean, variance = moments(cavity, levels)
            residual = h.mT @ (y - h @ levels[cavity.argmax(2, keepdim=True)]) / noise
            a = [mean / energy.sqrt(), 2 * variance, p.log() / 2 - 1, lam.log() / 2]
            a += [3 * ((r - mean) * p.sqrt() / 3).tanh(), 3 * (2 * (mean - mu) / 3).tanh()]
            a += [(residual / diagonal(gram).sqrt()).asinh()]
            a += [(residual.mT @ first @ residual / k + 0.1).log().expand_as(r)]
            f = 2 * torch.stack([correlations(gram), correlations(s)], 3)
        u = network.node(torch.cat(a, 2))
        ends = torch.broadcast_tensors((u + g)[:, None], (u + g)[:, :, None])
        messages = linear(torch.cat([*ends, f], 3), weight, bias).relu()
        inputs = torch.cat([u.relu(), 4 * messages.mean(1)], 2)
        g = network.gru(inputs.flatten(0, 1), g.flatten(0, 1)).view_as(g)
        correction, sharpness, pace = network.readout(g).split([len(levels), 1, 1], 2)
        outputs.append((cavity * sharpness.exp() + 2 * correction).log_softmax(2))
        mean, variance = moments(outputs[-1], levels)
        wanted = (1 / (variance + 2e-3) - p).clamp(min=0.1 / energy)
        rate = (2 * pace - 1.5).sigmoid()
        gamma = (1 - rate) * gamma + rate * (mean * (wanted + p) - r * p)
        lam = (1 - rate) * lam + rate * wanted
    return torch.stack(outputs)


def loss(outputs, x, levels):
    labels = (x == levels).int().argmax(2, keepdim=True)
    surprise = -outputs.gather(3, labels.expand(len(outputs), -1, -1, -1))
    weights = torch.arange(1, len(outputs) + 1) ** 2
    return (8 * (1 + surprise / 8).log().mean((1, 2, 3)) * weights).sum() / weights.sum()
