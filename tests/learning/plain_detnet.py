"""The slow, obvious DetNet: the notebook's equations, with dense matrices and the batch first."""

import math

import torch


def psi(a, t):
    return -1 + (torch.relu(a + t) - torch.relu(a - t)) / abs(t)


def plain_estimates(network, gram, matched):
    """Return the list of every layer's x."""
    shape = network.architecture
    copies = shape.unknowns if shape.tied else 1
    if shape.tied:
        scale = torch.diag_embed(1 / gram.diagonal(dim1=1, dim2=2))
        gram, matched = scale @ gram, (scale @ matched[..., None])[..., 0]

    def affine(weight, bias, inputs):
        dense = torch.kron(weight, torch.eye(copies, dtype=weight.dtype))
        return inputs @ dense.T + bias.repeat_interleave(copies)

    x = torch.zeros_like(matched)
    v = x.repeat(1, shape.state_width)
    estimates, kept = [], shape.residual
    for k in range(shape.layers):
        inputs = torch.cat([matched, v, x, (gram @ x[..., None])[..., 0]], 1)
        z = torch.relu(affine(network.w1[k], network.b1[k], inputs))
        a = affine(network.w2[k], network.b2[k], z)
        midpoints = {2: [0], 4: [-2, 0, 2], 8: [-6, -4, -2, 0, 2, 4, 6]}[shape.levels]
        x = kept * x + (1 - kept) * sum(psi(a - c, network.t[k]) for c in midpoints)
        v = kept * v + (1 - kept) * affine(network.w3[k], network.b3[k], z)
        estimates.append(x)
    return estimates


def plain_loss(network, gram, matched, sent):
    zero_forced = torch.linalg.solve(gram, matched)
    return sum(
        math.log(k) * ((sent - x).square().sum(1) / (sent - zero_forced).square().sum(1)).mean()
        for k, x in enumerate(plain_estimates(network, gram, matched), 1)
    )
