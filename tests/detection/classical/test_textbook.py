"""Each baseline against a slow, obvious version that works on the full complex H and y."""

import itertools

import numpy as np
import pytest

from mimo.detection.chain import Chain
from mimo.detection.classical.baselines import parse_baseline
from mimo.detection.detector import Detector
from mimo.link.spec import Link
from mimo.studies.detection.plugins import plugin_from_object


class Recorded(Detector):
    """Keeps the levels that another detector decides."""

    kind = "recorded"

    def __init__(self, inner):
        self.inner, self.needs_antennas = inner, inner.needs_antennas

    def build(self, link, device):
        decide = self.inner.build(link, device)

        def record(reception):
            decision = decide(reception)
            self.levels = link.constellation.nearest(decision.estimates)
            return decision

        return record


def assert_same_decisions(text, plain, link, snr_db, frames=96, has_errors=True):
    def each_frame(y, h, noise_variance, constellation):
        return [plain(*frame, constellation) for frame in zip(y, h, noise_variance, strict=True)]

    pair = {"ours": parse_baseline(text), "plain": plugin_from_object(each_frame)}
    pair = {key: Recorded(detector) for key, detector in pair.items()}
    tallies = Chain(link, pair).count([(key, snr_db) for key in pair], range(frames))
    assert tallies["plain", snr_db].bit_errors >= has_errors  # Or agreement would prove little.
    np.testing.assert_array_equal(pair["ours"].levels, pair["plain"].levels)


def nearest(estimate, points):
    return points[np.abs(points - estimate).argmin()]


def real_model(y, h, points):
    """Stack real and imaginary parts, and return the levels of one axis."""
    columns = np.hstack([h, 1j * h]) if points.imag.any() else h
    stacked = np.vstack([columns.real, columns.imag]), np.concatenate([y.real, y.imag])
    return *stacked, np.unique(points.real.round(12))


def to_symbols(x, tx):
    return x[:tx] + 1j * x[tx:] if len(x) > tx else x + 0j


def moments(observed, variance, levels):
    logits = -((observed[:, None] - levels) ** 2) / (2 * variance[:, None])
    weights = np.exp(logits - logits.max(1, keepdims=True))
    weights /= weights.sum(1, keepdims=True)
    mean = weights @ levels
    return mean, (weights * (levels - mean[:, None]) ** 2).sum(1)


def mf(y, h, noise, points):
    return h.conj().T @ y / (np.abs(h) ** 2).sum(0)


def zf(y, h, noise, points):
    return np.linalg.pinv(h) @ y


def lmmse(y, h, noise, points):
    filters = h.conj().T @ np.linalg.inv(h @ h.conj().T + noise * np.eye(len(y)))
    return filters @ y / np.diag(filters @ h).real


def biased_mmse(y, h, noise, points):
    return h.conj().T @ np.linalg.solve(h @ h.conj().T + noise * np.eye(len(y)), y)


def sic(y, h, noise, points):
    left, decided = list(range(h.shape[1])), np.zeros(h.shape[1], complex)
    while left:
        error = np.linalg.inv(h[:, left].conj().T @ h[:, left] + noise * np.eye(len(left)))
        best = np.diag(error).real.argmin()
        symbol = nearest(lmmse(y, h[:, left], noise, points)[best], points)
        stream = left.pop(best)
        decided[stream], y = symbol, y - h[:, stream] * symbol
    return decided


def ep(y, h, noise, points):
    a, b, levels = real_model(y, h, points)
    lam, gamma = np.full(a.shape[1], 1 / levels.var(ddof=1)), np.zeros(a.shape[1])
    for _ in range(10):
        covariance = np.linalg.inv(a.T @ a / (noise / 2) + np.diag(lam))
        mu, sigma = covariance @ (a.T @ b / (noise / 2) + gamma), np.diag(covariance)
        cavity = 1 / (1 / sigma - lam)
        observed = cavity * (mu / sigma - gamma)
        mean, variance = moments(observed, cavity, levels)
        variance = np.maximum(variance, 1e-6)
        new_lam, new_gamma = 1 / variance - 1 / cavity, mean / variance - observed / cavity
        gamma = np.where(new_lam > 0, 0.9 * gamma + 0.1 * new_gamma, gamma)
        lam = np.where(new_lam > 0, 0.9 * lam + 0.1 * new_lam, lam)
    return to_symbols(observed, h.shape[1])


def amp(y, h, noise, points):
    a, b, levels = real_model(y, h, points)
    power, mean, residual = (a**2).sum(0), 0, b
    interference = power.sum() * (levels**2).mean() / len(b)
    for _ in range(5):
        observed, total = mean + a.T @ residual / power, noise / 2 + interference
        mean, variance = moments(observed, total / power, levels)
        left = power @ variance / len(b)
        residual = b - a @ mean + left / total * residual
        interference = (interference + left) / 2
    return to_symbols(observed, h.shape[1])


def oamp(y, h, noise, points):
    a, b, levels = real_model(y, h, points)
    q, a = np.linalg.qr(a)
    b, noise, (rows, size) = q.T @ b, noise / 2, a.shape
    x = np.zeros(size)
    for _ in range(4):
        v2 = max((np.sum((b - a @ x) ** 2) - rows * noise) / np.trace(a.T @ a), 1e-9)
        w = v2 * a.T @ np.linalg.inv(v2 * a @ a.T + noise * np.eye(rows))
        w *= size / np.trace(w @ a)
        r, c = x + w @ (b - a @ x), np.eye(size) - w @ a
        tau2 = (np.trace(c @ c.T) * v2 + np.trace(w @ w.T) * noise) / size
        x, _ = moments(r, np.full(size, tau2), levels)
    return to_symbols(r, h.shape[1])


def k_best(k):
    def search(y, h, noise, points):
        order = np.argsort(-np.linalg.norm(h, axis=0))
        columns = h[:, order]
        if not points.imag.any():
            columns, y, _ = real_model(y, columns, points)
        q, r = np.linalg.qr(columns)
        target, paths = q.conj().T @ y, np.zeros((1, 0))
        for row in reversed(range(len(order))):
            paths = np.column_stack([np.tile(points, len(paths)), paths.repeat(len(points), 0)])
            costs = np.linalg.norm(target[row:] - paths @ r[row:, row:].T, axis=1)
            paths = paths[costs.argsort()[:k]]
        return paths[0][order.argsort()]

    return search


def brute_force(y, h, noise, points):
    every = points[np.indices([len(points)] * h.shape[1]).reshape(h.shape[1], -1)]
    return every[:, np.linalg.norm(y[:, None] - h @ every, axis=0).argmin()]


QAM_LINKS = [
    Link(4, 4, "16qam"),
    Link(3, 5, "64qam", "kronecker", 0.6, 0.3),
    Link(2, 3, "qpsk", "fixed", 0.55),
    Link(17, 20),
]
COMPLEX_BPSK, REAL_BPSK = Link(5, 5, "bpsk"), Link(7, 9, "bpsk", detnet=True)
CASES = [
    *itertools.product([("mf", mf), ("zf", zf), ("lmmse", lmmse)], [COMPLEX_BPSK, REAL_BPSK]),
    *itertools.product([("mf", mf), ("zf", zf), ("lmmse", lmmse), ("sic", sic)], QAM_LINKS),
    *itertools.product([("ep", ep), ("amp:iterations=5", amp)], [*QAM_LINKS, COMPLEX_BPSK]),
    *itertools.product([("lmmse", lmmse), ("sic", sic), ("ep", ep)], [Link(5, 3)]),
    *itertools.product(
        [("mmse-biased", biased_mmse), ("oamp:iterations=4", oamp)],
        [*QAM_LINKS, COMPLEX_BPSK, Link(5, 3)],
    ),
    (("sic", sic), REAL_BPSK),
]


@pytest.mark.parametrize(
    ("pair", "link"), CASES, ids=lambda v: v[0] if type(v) is tuple else str(v)
)
def test_equals_the_textbook(pair, link):
    assert_same_decisions(*pair, link, 2.0 if link.constellation.size == 2 else 15.0, frames=64)


@pytest.mark.parametrize("k", [1, 5, 40])
@pytest.mark.parametrize("link", [*QAM_LINKS[:2], QAM_LINKS[3], COMPLEX_BPSK, REAL_BPSK], ids=str)
def test_k_best_equals_sorting_every_child(link, k):
    assert_same_decisions(f"kbest:k={k}", k_best(k), link, 0.0, frames=32)


SMALL = [
    Link(tx, rx, modulation)
    for modulation, most in [("bpsk", 8), ("qpsk", 5), ("16qam", 3), ("64qam", 2)]
    for tx in range(1, most + 1)
    for rx in sorted({1, max(tx - 1, 1), tx, tx + 2})
] + [Link(9, 5, "bpsk", detnet=True), Link(10, 12, "bpsk", "fixed", 0.55, detnet=True)]


@pytest.mark.parametrize("link", [*SMALL, Link(3, 3, "16qam", "kronecker", 0.95, 0.9)], ids=str)
def test_ml_equals_brute_force(link):
    assert_same_decisions("ml", brute_force, link, -5.0, frames=64)
    assert_same_decisions("ml", brute_force, link, 12.0, frames=64, has_errors=False)


def test_ml_equals_brute_force_where_the_noise_is_weak():
    assert_same_decisions("ml", brute_force, Link(3, 1, "16qam"), 40.0)
    assert_same_decisions("ml", brute_force, Link(2, 2, "64qam"), 25.0)


def test_a_bounded_search_says_so_and_still_answers():
    link = Link(16, 16, "16qam")
    detectors = {text: parse_baseline(text) for text in ("ml:nodes=1000", "ml", "lmmse")}
    short, full, linear = (
        Chain(link, detectors).count([(d, 20.0) for d in detectors], range(64)).values()
    )
    assert 0 < short.bounded_frames < 64
    assert full.bounded_frames == linear.bounded_frames == 0
    assert full.bit_errors <= short.bit_errors < linear.bit_errors


@pytest.mark.parametrize(
    ("ml", "link", "snr_db", "frames"),
    [
        ("ml", Link(32, 32, "64qam"), 32.0, 1000),
        ("ml:nodes=10000", Link(32, 32, "64qam"), 28.0, 256),
        ("ml:nodes=10000", Link(32, 32, "qpsk"), 6.0, 256),  # Lower metrics have more errors here.
        ("ml:nodes=1000", Link(12, 10, "16qam"), 24.0, 1000),
    ],
)
def test_a_search_that_runs_out_of_nodes_is_no_worse_than_ep(ml, link, snr_db, frames):
    chain = Chain(link, {text: parse_baseline(text) for text in (ml, "ep")})
    ours, ep = chain.count([(ml, snr_db), ("ep", snr_db)], range(frames)).values()
    assert ours.bit_errors <= ep.bit_errors
    assert ours.frame_errors <= ep.frame_errors


def test_a_search_that_starts_from_ep_is_still_exact(monkeypatch):
    monkeypatch.setattr("mimo.detection.classical.tree_search.FIRST_NODES", 1)
    assert_same_decisions("ml", brute_force, Link(3, 3, "16qam"), 10.0)
    assert_same_decisions("ml", brute_force, Link(6, 4, "bpsk"), 0.0)


def test_a_bounded_frame_does_not_depend_on_its_neighbours():
    chain, point = (
        Chain(Link(16, 16, "16qam"), {"ml": parse_baseline("ml:nodes=1000")}),
        ("ml", 16.0),
    )
    whole, *parts = (
        chain.count([point], r)[point] for r in (range(200), range(70), range(70, 200))
    )
    assert whole.bit_errors == sum(part.bit_errors for part in parts)
    assert whole.bounded_frames == sum(part.bounded_frames for part in parts) > 0
