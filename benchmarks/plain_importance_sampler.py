"""A plain importance sampler of a trellis code's FER in quasi-static Rayleigh fading.

    python benchmarks/plain_importance_sampler.py 0212/2320 --rx 4 --snr 16

It exists to check the package's rare-event estimator, so it shares nothing with it. Frames go
through the public `mimo.encode` and `mimo.decode`, and each wrong frame counts with the weight
p / q, its true density over the density that it was drawn from. Two things are biased:

- The rows of H come from a mixture of CN(0, (I + f snr A / 4)^-1), over the matrices A = B B^H of
  the likeliest error events, and of isotropic Gaussians.
- In some frames the noise is moved halfway to another path, chosen in proportion to its
  Bhattacharyya bound. Without this, links with a diversity above 8 would need millions of frames.

Both mixtures include the true density, so the estimate is unbiased whichever events are found
(Hesterberg 1995, "Weighted average importance sampling and defensive mixture distributions").
"""

import argparse

import numba
import numpy as np

import mimo
from mimo.sttc.notation import parse_code
from mimo.sttc.trellis import build_trellis

BRANCHES = 2**18  # Pairs of branches tried at each depth of the search for events.
DEPTH = 24
EVENTS = 3000
TILTS = (0.7, 1.5)
MOVED = 0.6  # The share of frames whose noise is moved.
BATCH = 512


def fer(code, rx, snr_db, frames, seed, length=130):
    """Return an estimate of the FER and its standard error.

    `code` is a `Code`, a catalogue name or a QPSK generator.
    """
    code, rng, snr = parse_code(code), np.random.default_rng(seed), 10 ** (snr_db / 10)
    trellis = build_trellis(code)
    sent = np.exp(2j * np.pi * trellis.output / code.psk) * np.sqrt(snr / code.tx)
    signals, labels = np.unique(sent.reshape(-1, code.tx), axis=0, return_inverse=True)
    labels = labels.reshape(code.states, code.psk)
    mixture = channel_mixture(*likeliest_events(trellis.next_state, sent, rx, length, rng))

    scores = []
    for start in range(0, frames, BATCH):
        size = min(BATCH, frames - start)
        h, weights = draw_channels(*mixture, size, rx, rng)
        symbols = rng.integers(code.psk, size=(size, length))
        bits = (symbols[..., None] >> np.arange(code.bits_per_symbol)[::-1] & 1).reshape(size, -1)
        noise = complex_normal(rng, size, length + code.tail, rx)
        faded = np.ascontiguousarray((signals @ h.mT).view(float).mT)
        for frame in range(size):
            weights[frame] /= move_noise(
                trellis.next_state,
                labels,
                faded[frame],
                symbols[frame],
                noise[frame].view(float),
                rng.random(length + code.tail + 2),
            )
        h *= np.sqrt(snr)
        decided = mimo.decode(code, mimo.encode(code, bits) @ h.mT + noise, h)
        scores.append(weights * (decided != bits).any(axis=1))
    scores = np.concatenate(scores)
    return float(scores.mean()), float(scores.std(ddof=1) / np.sqrt(frames))


def complex_normal(rng, *shape):
    return rng.standard_normal((*shape, 2)).view(complex)[..., 0] / np.sqrt(2)


def likeliest_events(next_state, sent, rx, length, rng):
    """Return snr A / 4 and a score for the likeliest events, by a beam search on pairs of states.

    The score is the Chernoff bound det(I + snr A / 4)^-rx, discounted if few frames allow the
    event. Events with the same A are one.
    """
    states, psk, tx = sent.shape
    probe, width = complex_normal(rng, tx, tx) / abs(sent).max() ** 2, BRANCHES // psk**2

    def best(grams, nodes, counts, bounds, number):
        keys = (grams * probe).real.sum(axis=(1, 2)).round(9) + np.pi * 1e3 * nodes
        _, first, which = np.unique(keys, return_index=True, return_inverse=True)
        counts = np.bincount(which, counts)
        order = np.argsort(-score(counts, bounds[first]))[:number]
        return grams[first[order]], nodes[first[order]], counts[order], bounds[first[order]]

    def score(counts, bounds):
        return bounds * counts / (1 + counts)

    grams, nodes = np.zeros((states, tx, tx), complex), np.arange(states) * (states + 1)
    counts, found, floor = np.full(states, length / states), None, 0.0
    for depth in range(DEPTH):
        first, second = np.divmod(nodes, states)
        bounds = longer_determinants(grams, sent[first], sent[second]) ** -float(rx)
        if depth == 0:
            bounds[:, np.arange(psk), np.arange(psk)] = 0
        scores = score(counts[:, None, None] / psk, bounds) * rng.uniform(0.9, 1, bounds.shape)
        met = next_state[first][:, :, None] == next_state[second][:, None, :]
        groups = []
        for ended, number in (True, EVENTS), (False, width):
            chosen = np.flatnonzero((met == ended) & (scores > floor))
            if len(chosen) > 4 * number:
                chosen = chosen[np.argpartition(-scores.flat[chosen], 4 * number)[: 4 * number]]
            old, u, v = np.unravel_index(chosen, scores.shape)
            step = (sent[first[old], u] - sent[second[old], v]) / 2
            ahead = np.sort([next_state[first[old], u], next_state[second[old], v]], axis=0)
            group = (
                grams[old] + step[:, :, None] * step[:, None].conj(),
                (ahead[0] * states + ahead[1]) * (not ended),
                counts[old] / psk,
                bounds.flat[chosen],
            )
            if ended and found:
                group = map(np.concatenate, zip(found, group, strict=True))
            groups.append(best(*group, number))
        found, (grams, nodes, counts, _) = groups
        scores = score(*found[2:])
        floor = scores[-1] if len(scores) == EVENTS else 1e-6 * scores.max(initial=0)
        if not len(nodes):
            break
    return found[0], scores


@numba.njit(fastmath=True)
def longer_determinants(grams, first, second):
    """det(I + snr A / 4) of each event, once it is longer by each pair of branches."""
    events, psk, tx = first.shape
    determinants, solved = np.empty((events, psk, psk)), np.empty(tx, np.complex128)
    for event in range(events):
        lower = np.linalg.cholesky(np.eye(tx) + grams[event])
        before = np.prod(np.diag(lower).real) ** 2
        for u in range(psk):
            for v in range(psk):
                growth = 1.0  # det(M + d d^H) = det(M) (1 + d^H M^-1 d).
                for i in range(tx):
                    rest = (first[event, u, i] - second[event, v, i]) * 0.5
                    for j in range(i):
                        rest -= lower[i, j] * solved[j]
                    solved[i] = rest * (1 / lower[i, i].real)
                    growth += solved[i].real ** 2 + solved[i].imag ** 2
                determinants[event, u, v] = before * growth
    return determinants


def channel_mixture(grams, scores):
    """Return the inverse covariance and the share of each Gaussian that rows of H come from."""
    identity = np.eye(grams.shape[1])
    tilted = np.concatenate([identity + tilt * grams for tilt in TILTS])
    shares = np.tile(np.sqrt(scores) / np.sqrt(scores).sum() + scores / scores.sum(), len(TILTS))
    # Deep fades of the whole of H, which cover the many long events that the search leaves out.
    typical = np.linalg.det(identity + grams[0]).real ** (1 / len(identity))
    deepest = 1 + np.trace(grams[0]).real / len(identity)
    fades = np.geomspace(max(typical / 2, 1), 1.5 * deepest, 16)[:, None, None] * identity
    return (
        np.concatenate([identity[None], fades, tilted]),
        np.concatenate([[0.05], np.full(16, 0.25 / 16), 0.7 * shares / shares.sum()]),
    )


def draw_channels(precisions, shares, frames, rx, rng):
    """Draw H, of density det(P)^rx exp(-tr H P H^H) for a random P, and return p / q with it."""
    lower = np.linalg.cholesky(precisions)
    chosen = rng.choice(len(shares), frames, p=shares)
    h = complex_normal(rng, frames, rx, lower.shape[1]) @ np.linalg.inv(lower[chosen])
    excess = (precisions - np.eye(lower.shape[1])).reshape(len(shares), -1).view(float)
    offsets = np.log(shares) + 2 * rx * np.log(np.einsum("kii->ki", lower).real).sum(axis=1)
    logs = offsets - (h.conj().mT @ h).reshape(frames, -1).view(float) @ excess.T
    peak = logs.max(axis=1, keepdims=True)
    terms = np.exp((logs - peak).clip(-80).astype(np.float32))
    return h, np.exp(-peak[:, 0]) / terms.sum(axis=1, dtype=float)


@numba.njit
def move_noise(next_state, labels, faded, symbols, noise, uniforms):
    """Perhaps move one frame's noise halfway to an event, in place, and return q / p of the noise.

    With D the event's difference at the receiver, it is chosen in proportion to exp(-|D|^2 / 4).
    The density of the moved noise n over the true one is then the sum of exp(n.D - |D|^2 / 2)
    over all events, divided by the sum of those bounds.
    """
    steps, psk = len(noise), labels.shape[1]
    path, inputs = np.zeros(steps + 1, np.int64), np.zeros(steps, np.int64)
    inputs[: len(symbols)] = symbols
    for t in range(steps):
        path[t + 1] = next_state[path[t], inputs[t]]
    frame = next_state, labels, faded, path, inputs, len(symbols)
    starts, branches, ahead = sum_over_events(*frame, np.zeros_like(noise), 0.25)
    bound = starts.sum()
    if not 1e-100 < bound < 1e30:
        return 1.0
    if uniforms[-1] < MOVED:
        start = pick(starts, uniforms[-2])
        state = path[start]
        for t in range(start, steps):
            odds = branches[t][labels[state]] * ahead[t + 1][next_state[state]]
            odds[psk if t < len(symbols) else 1 :] = 0
            if t == start:
                odds[inputs[t]] = 0
            other = pick(odds, uniforms[t])
            noise[t] += (faded[:, labels[state, other]] - faded[:, labels[path[t], inputs[t]]]) / 2
            state = next_state[state, other]
            if state == path[t + 1]:
                break
    return 1 - MOVED + MOVED * sum_over_events(*frame, noise, 0.5)[0].sum() / bound


@numba.njit
def pick(odds, uniform):
    totals = np.cumsum(odds)
    return np.searchsorted(totals, uniform * totals[-1], side="right")


@numba.njit(fastmath=True)
def sum_over_events(next_state, labels, faded, path, inputs, length, noise, penalty):
    """Sum exp(n.D - penalty |D|^2) over the events that leave the sent path, from the end back.

    Returns:
        The sum by the step at which events start, the factor of each step and label, and the sum
        over the ways to finish from each step and state.
    """
    steps, (states, psk) = len(noise), labels.shape
    starts, ahead = np.zeros(steps), np.zeros((steps + 1, states))
    branches = np.zeros((steps, faded.shape[1]))
    ahead[steps, 0] = 1
    for t in range(steps - 1, -1, -1):
        factors, later = branches[t], ahead[t + 1]
        for axis in range(len(faded)):
            own, n = faded[axis, labels[path[t], inputs[t]]], noise[t, axis]
            for label in range(len(factors)):
                difference = faded[axis, label] - own
                factors[label] += difference * (n - penalty * difference)
        for label in range(len(factors)):
            factors[label] = np.exp(factors[label]) if factors[label] > -200 else 0.0
        for state in range(states):
            total = 0.0
            for u in range(psk if t < length else 1):
                if state != path[t] or u != inputs[t]:
                    total += factors[labels[state, u]] * later[next_state[state, u]]
            ahead[t, state] = total if total > 1e-150 else 0.0
        starts[t], ahead[t, path[t]] = ahead[t, path[t]], 1.0
    return starts, branches, ahead


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("code")
    parser.add_argument("--psk", type=int)
    parser.add_argument("--rx", type=int, default=1)
    parser.add_argument("--snr", type=float, required=True)
    parser.add_argument("--frames", type=int, default=4096)
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    code = parse_code(given.code, given.psk)
    estimate, error = fer(code, given.rx, given.snr, given.frames, given.seed)
    print(f"FER {estimate:.3e}, standard error {error:.1e}")
