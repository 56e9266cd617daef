"""OAMP-Net2 and MMNet-iid as their papers write them, with every matrix formed in every layer.

Both take y of shape (batch, N, 1), H of shape (batch, N, K) and the noise variance of shape
(batch, 1, 1), which are all real or all complex. `points` is the alphabet of one entry of x.
"""

import torch


def trace(matrix):
    return matrix.diagonal(dim1=1, dim2=2).sum(1).real[:, None, None]


def squared_norm(matrix):
    return (matrix * matrix.conj()).real.sum((1, 2), keepdim=True)


def posterior_mean(r, variance, points):
    width = variance if r.is_complex() else 2 * variance
    distances = ((r - points) * (r - points).conj()).real
    return ((-distances / width).softmax(2) * points).sum(2, keepdim=True)


def oampnet2(network, y, h, noise, points):
    _, n, k = h.shape
    x, estimates = h.new_zeros(len(h), k, 1), []
    for t in range(len(network.gamma)):
        gamma, theta, phi, xi = network.gamma[t], network.theta[t], network.phi[t], network.xi[t]
        v2 = ((squared_norm(y - h @ x) - n * noise) / squared_norm(h)).clamp(min=1e-9)
        w = v2 * h.mH @ torch.linalg.inv(v2 * h @ h.mH + noise * torch.eye(n))
        w = k / trace(w @ h) * w
        r = x + gamma * (w @ (y - h @ x))
        c = torch.eye(k) - theta * (w @ h)
        tau2 = (squared_norm(c) * v2 + theta**2 * squared_norm(w) * noise) / k
        x = phi * (posterior_mean(r, tau2, points) - xi * r)
        estimates.append(x)
    return torch.stack(estimates)


def mmnet(network, y, h, noise, points):
    _, n, k = h.shape
    x, estimates = h.new_zeros(len(h), k, 1), []
    for theta_1, theta_2 in network.log_theta.exp():
        a = theta_1 * h.mH
        z = x + a @ (y - h @ x)
        v2 = (squared_norm(y - h @ x) - n * noise).relu() / squared_norm(h)
        variance = theta_2 / k * (squared_norm(torch.eye(k) - a @ h) * v2 + squared_norm(a) * noise)
        x = posterior_mean(z, variance, points)
        estimates.append(x)
    return torch.stack(estimates)
