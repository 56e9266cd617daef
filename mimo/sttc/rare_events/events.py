"""The error events that matter most on a quasi-static channel, found by a random beam search.

An error event is two paths that part and meet again. It is known by A = D D^H, where D is the
difference of their signals. The search walks the graph of pairs of states, a step at a time. Where
more unfinished events compete than the beam holds, it keeps them by priority sampling (Duffield,
Lund and Thorup 2007), favouring those with a large Chernoff bound. So it knows the chance with
which it found each event, and from that how much it has missed.
"""

from typing import Any, NamedTuple

import numpy as np

from mimo.kernels.jit import kernel
from mimo.sttc.code import Code
from mimo.sttc.design.pairs import Complexes, Reals
from mimo.sttc.trellis import build_trellis, phasors


class Events(NamedTuple):
    """Events with distinct A.

    Attributes:
        grams: A, for a total transmit power of 1, shape (events, tx, tx).
        counts: How many of the events found start at one step of a frame, averaged over the data.
        totals: The same, with each divided by its chance of being found. Their sum estimates that
            of all events without bias (Horvitz and Thompson 1952).
        chances: The probability that the search finds that A by any of those events.
        bounds: det(I + snr A / 4)^-rx, the Chernoff bound on one such event.
    """

    grams: Complexes
    counts: Reals
    totals: Reals
    chances: Reals
    bounds: Reals


def weak_events(code: Code, rx: int, snr: float, beam: int, steps: int) -> Events:
    """Search the events of at most `steps` steps, the tail included."""
    trellis = build_trellis(code)
    # Two paths meet when the XOR of their states has been shifted out.
    to_zero, state = np.zeros(code.states, np.int64), np.arange(code.states)
    for _ in range(code.tail):
        to_zero, state = to_zero + (state > 0), trellis.next_state[state, 0]
    signals = phasors(code)[trellis.output]
    return Events(*_search(trellis.next_state, signals, to_zero, rx, snr / 4, beam, steps))


@kernel
def _search(
    next_state: Any, signals: Complexes, to_zero: Any, rx: int, c: float, beam: int, steps: int
) -> Any:
    """Nodes `first` to `last` are the beam. Finished events are nodes whose two states are -1."""
    np.random.seed(0)  # Numba's own generator. The search is the same for every seed of a study.
    states, psk, tx = signals.shape
    size = states + 2 * beam * steps
    pairs, grams = np.empty((size, 2), np.int64), np.zeros((size, tx, tx), np.complex128)
    counts, chances, bounds = np.full(size, 1 / states), np.ones(size), np.ones(size)
    totals = counts.copy()
    for state in range(states):
        pairs[state, 0] = pairs[state, 1] = state
    stir, known = np.random.random((tx, tx, 2)), {(-2, -2, 0): 0}
    first, last = 0, states
    for step in range(steps):
        found = _extend(signals, pairs, grams, first, last, rx, c)
        priority, ends = np.zeros(len(found)), np.zeros(len(found), np.bool_)
        for child in range(len(found)):
            node, u, v = first + child // psk**2, child // psk % psk, child % psk
            apart = next_state[pairs[node, 0], u] ^ next_state[pairs[node, 1], v]
            if pairs[node, 0] >= 0 and (step or v < u) and step + to_zero[apart] < steps:
                priority[child] = found[child] * counts[node] / psk ** to_zero[apart]
                ends[child] = apart == 0
        kept = priority_sample(priority * ends, beam) + priority_sample(priority * ~ends, beam)
        end = last
        for child in range(len(kept)):
            if not kept[child]:
                continue
            node, u, v = first + child // psk**2, child // psk % psk, child % psk
            one, other, digest = pairs[node, 0], pairs[node, 1], 0.0
            for i in range(tx):
                for j in range(tx):
                    gap = signals[one, u, j] - signals[other, v, j]
                    entry = (signals[one, u, i] - signals[other, v, i]) * gap.conjugate()
                    grams[end, i, j] = entry = entry + grams[node, i, j]
                    digest += entry.real * stir[i, j, 0] + entry.imag * stir[i, j, 1]
            one, other = (-1, -1) if ends[child] else (next_state[one, u], next_state[other, v])
            key = min(one, other), max(one, other), round(digest * 1e9)
            share = (1 if step else 2) / psk
            count, total = counts[node] * share, totals[node] * share / kept[child]
            chance = chances[node] * kept[child]
            if key in known:  # This also ends the silent cycles of a catastrophic code.
                same = known[key]
                counts[same] += count
                totals[same] += total
                chances[same] += chance * (1 - chances[same])
            else:
                known[key], pairs[end, 0], pairs[end, 1] = end, one, other
                counts[end], totals[end] = count, total
                chances[end], bounds[end] = chance, found[child]
                end += 1
        first, last = last, end
    events = np.flatnonzero(pairs[:last, 0] < 0)
    return grams[events], counts[events], totals[events], chances[events], bounds[events]


@kernel
def _extend(
    signals: Complexes, pairs: Any, grams: Complexes, first: int, last: int, rx: int, c: float
) -> Reals:
    """Return the Chernoff bound of each node after each pair of inputs, as one vector.

    With I + c A = L L^H, a step d multiplies the determinant by 1 + c |L^-1 d|^2.
    """
    _, psk, tx = signals.shape
    found = np.zeros((last - first, psk, psk))
    lower, whitened = np.empty((tx, tx), np.complex128), np.empty((2, psk, tx), np.complex128)
    for node in range(first, last):
        if pairs[node, 0] < 0:
            continue
        determinant = 1.0
        for i in range(tx):
            for j in range(i + 1):
                entry = c * grams[node, i, j] + (i == j)
                for k in range(j):
                    entry -= lower[i, k] * lower[j, k].conjugate()
                if j < i:
                    lower[i, j] = entry * lower[j, j].real
                else:  # The diagonal is kept inverted.
                    determinant *= max(entry.real, 1.0)
                    lower[i, i] = max(entry.real, 1.0) ** -0.5
            for side in range(2):
                for u in range(psk):
                    entry = signals[pairs[node, side], u, i]
                    for k in range(i):
                        entry -= lower[i, k] * whitened[side, u, k]
                    whitened[side, u, i] = entry * lower[i, i].real
        for u in range(psk):
            for v in range(psk):
                energy = 0.0
                for i in range(tx):
                    gap = whitened[0, u, i] - whitened[1, v, i]
                    energy += gap.real**2 + gap.imag**2
                found[node - first, u, v] = max((1 / determinant / (1 + c * energy)) ** rx, 1e-250)
    return found.ravel()


@kernel
def priority_sample(priority: Reals, most: int) -> Reals:
    """Keep `most` items at random. Return the chance that each had, or 0 where it was not kept."""
    alive = np.flatnonzero(priority)
    keys, kept = priority[alive] / (1 - np.random.random(len(alive))), np.zeros(len(priority))
    threshold = np.partition(keys, len(keys) - most - 1)[-most - 1] if len(keys) > most else 0.0
    for place, item in enumerate(alive):
        if keys[place] > threshold:
            kept[item] = min(priority[item] / threshold, 1.0)
    return kept
