"""The design criteria of a code, minimised over all pairs of paths.

An error event is two paths that part and meet again. With B the difference of their codewords
(unit energy on each antenna), the criteria are the rank, determinant and trace of A = B B^H.
Many codes are not geometrically uniform, so comparing with the zero path would not do: we walk
the graph whose nodes are pairs of states.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from mimo.kernels.jit import kernel
from mimo.sttc.code import Code
from mimo.sttc.trellis import build_trellis, phasors

Complexes = NDArray[np.complex128]

_ZERO = 1e-9
_MAX_BYTES = 2**28
_MAX_WORK = 4 * 10**9  # Matrix entries touched in one search: a few seconds.


@dataclass(frozen=True)
class Criteria:
    """What the pairs of paths of a code say about it.

    Attributes:
        rank: The least rank of A, which is the transmit diversity.
        min_det: The least determinant of A; 0 unless the rank is full.
        min_trace: The least trace of A, which is the squared free distance.
        catastrophic: Two paths can stay apart for ever and send the same signal.
        exact: False if the search hit its limit. `rank` and `min_det` are then lower bounds.
    """

    rank: int
    min_det: float
    min_trace: float
    catastrophic: bool
    exact: bool


def design_criteria(code: Code) -> Criteria:
    """Find a code's rank, minimum determinant and minimum trace.

    Example:
        >>> design_criteria(Code(((2, 0, 1, 3), (2, 2, 0, 1))))
        Criteria(rank=2, min_det=8.0, min_trace=6.0, catastrophic=False, exact=True)
    """
    next_state, sent = _branches(code)
    rank, determinant, exact = _least_rank_and_determinant(next_state, sent)
    trace, catastrophic = _least_trace(next_state, sent)
    return Criteria(rank, round(determinant, 6), round(trace, 6), catastrophic, exact)


@lru_cache(maxsize=1024)
def has_full_rank(code: Code) -> bool:
    """Whether every error event is known to have rank tx. This is far less work than `min_det`.

    Example:
        >>> has_full_rank(Code(((2, 1, 0, 0), (2, 1, 0, 0))))
        False
    """
    branches = _branches(code)
    return all(
        _least_below(*branches, rank, 0.0, _MAX_WORK) == (rank, 0.0, True)
        for rank in range(1, code.tx + 1)
    )


def rank_one_directions(code: Code) -> Complexes:
    """Return each unit vector d for which some error event has A = a d d^H, shape (count, tx).

    A channel with H d = 0 cannot tell such an event's two paths apart.

    Example:
        >>> abs(rank_one_directions(Code(((2, 1, 0, 0), (0, 0, 0, 0))))).round(3).tolist()
        [[1.0, 0.0]]
    """
    return _lines(*_branches(code))


def _branches(code: Code) -> tuple[NDArray[np.int64], Complexes]:
    trellis = build_trellis(code)
    return trellis.next_state, (phasors(code) * np.sqrt(code.tx))[trellis.output]


def _least_trace(next_state: NDArray[np.int64], sent: Complexes) -> tuple[float, bool]:
    """Run Bellman-Ford back from the nodes where paths meet, and look for a silent cycle."""
    states, psk, tx = sent.shape
    signals = sent.reshape(-1, tx)
    lengths = (2 * tx - 2 * (signals @ signals.conj().T).real).reshape(states, psk, states, psk)
    lengths[lengths < _ZERO] = 0
    ahead = next_state[:, :, None, None] * states + next_state
    met = np.eye(states, dtype=bool)

    left, before = np.where(met, 0, np.inf), None
    while not np.array_equal(left, before):  # type: ignore[arg-type]
        before, through = left, lengths + left.ravel()[ahead]
        left = through.min(axis=1).min(axis=2)
    parting = np.einsum("susv->suv", through)[:, ~np.eye(psk, dtype=bool)]

    silent = np.flatnonzero(lengths == 0)
    source = silent // (psk * states * psk) * states + silent // psk % states
    target = ahead.ravel()[silent]
    lasting = ~met.ravel()[source]
    while lasting.any() and not lasting.all():
        source, target = source[lasting], target[lasting]
        lasting = np.isin(target, source)
    return float(parting.min()), bool(lasting.any())


def _least_rank_and_determinant(
    next_state: NDArray[np.int64], sent: Complexes
) -> tuple[int, float, bool]:
    """Raise a bound on (rank, determinant) until some event lies below it."""
    tx = sent.shape[2]
    proven, bound = (0, 0.0), (1, 0.0)
    while True:
        rank, determinant, finished = _least_below(next_state, sent, *bound, _MAX_WORK)
        if not finished:
            return *proven, False
        if (rank, determinant) != bound:
            return rank, determinant, True
        proven = bound
        bound = (rank + 1, 0.0) if rank < tx else (tx, max(determinant * 2 ** (tx / 4), 4.0))


@kernel
def _least_below(
    next_state: NDArray[np.int64], sent: Complexes, rank: int, determinant: float, work: int
) -> tuple[int, float, bool]:
    """Return the least (rank, determinant) of an event, or the given bound if none is below it.

    Both only grow as an event goes on. So an unfinished event is dropped once it reaches the
    bound, or when an earlier one came to the same pair of states with a smaller A (in the
    positive semidefinite order), which also ends every cycle.
    """
    states, psk, tx = sent.shape
    capacity = _MAX_BYTES // (16 * tx * tx + 16)
    grams = np.empty((capacity, tx, tx), np.complex128)
    nodes, earlier = np.empty(capacity, np.int64), np.empty(capacity, np.int64)
    latest = np.full(states * states, -1)
    gram, scratch = np.empty((tx, tx), np.complex128), np.empty((tx, tx), np.complex128)
    zero, step = np.zeros((tx, tx), np.complex128), np.empty(tx, np.complex128)

    count, index = 0, -states  # Negative indices stand for the states in which two paths part.
    while index < count:
        first, second = (-1 - index, -1 - index) if index < 0 else divmod(nodes[index], states)
        so_far = zero if index < 0 else grams[index]
        for u in range(psk):
            for v in range(u if index < 0 else psk):
                for i in range(tx):
                    step[i] = sent[first, u, i] - sent[second, v, i]
                    for j in range(i + 1):
                        gram[i, j] = so_far[i, j] + step[i] * step[j].conjugate()
                work -= 4 * tx * tx
                new_rank, new_determinant = _factor(gram, zero, scratch)
                if new_rank > rank or (new_rank == rank and new_determinant >= determinant - _ZERO):
                    continue
                one, other = next_state[first, u], next_state[second, v]
                if one == other:
                    rank, determinant = new_rank, new_determinant
                    continue
                node = min(one, other) * states + max(one, other)
                rival = latest[node]
                while rival >= 0 and _factor(gram, grams[rival], scratch)[0] < 0:
                    rival = earlier[rival]
                    work -= 4 * tx * tx
                if count == capacity or work < 0:
                    return rank, determinant, False
                if rival < 0:
                    for i in range(tx):
                        for j in range(i + 1):
                            grams[count, i, j] = gram[i, j]
                    nodes[count], earlier[count], latest[node] = node, latest[node], count
                    count += 1
        index += 1
    return rank, determinant, True


@kernel(inline="always")
def _factor(left: Complexes, right: Complexes, work: Complexes) -> tuple[int, float]:
    """Return the rank and determinant of left - right; rank -1 if it is not semidefinite.

    This is the L D L^H factorisation of a Hermitian matrix, given by its lower triangle.
    """
    size, rank, determinant = len(left), 0, 1.0
    for i in range(size):
        for j in range(i + 1):
            work[i, j] = left[i, j] - right[i, j]
    for k in range(size):
        pivot = work[k, k].real
        if pivot > _ZERO:
            rank, determinant = rank + 1, determinant * pivot
            for i in range(k + 1, size):
                for j in range(k + 1, i + 1):
                    work[i, j] -= work[i, k] * work[j, k].conjugate() * (1 / pivot)
        else:
            determinant = 0.0
            for i in range(k, size):
                if work[i, k].real ** 2 + work[i, k].imag ** 2 > _ZERO:
                    return -1, 0.0
    return rank, determinant


@kernel
def _lines(next_state: NDArray[np.int64], sent: Complexes) -> Complexes:
    """For each line that an event can start along, see whether one can also end along it.

    Line 0 is the origin. Walking it finds the first nonzero step of every event.
    """
    states, psk, tx = sent.shape
    lines, closed = [np.zeros(tx, np.complex128)], [False]
    seen, step = np.full((states, states), -1), np.empty(tx, np.complex128)
    line = 0
    while line < len(lines):
        pending = [(state, state) for state in range(states)]
        while pending and not (line > 0 and closed[line]):
            first, second = pending.pop()
            for u in range(psk):
                for v in range(u if first == second else psk):
                    for i in range(tx):
                        step[i] = sent[first, u, i] - sent[second, v, i]
                    one, other = next_state[first, u], next_state[second, v]
                    if _energy_off(lines[line], step) < _ZERO:
                        closed[line] |= one == other
                        if one != other and seen[one, other] != line:
                            seen[one, other] = line
                            pending.append((one, other))
                    elif line == 0:
                        for known in lines:
                            if _energy_off(known, step) < _ZERO:
                                break
                        else:
                            lines.append(step * _energy_off(lines[0], step) ** -0.5)
                            closed.append(False)
        line += 1

    found, count = np.empty((len(lines), tx), np.complex128), 0
    for line in range(1, len(lines)):
        if closed[line]:
            for i in range(tx):
                found[count, i] = lines[line][i]
            count += 1
    return found[:count]


@kernel(inline="always")
def _energy_off(unit: Complexes, vector: Complexes) -> float:
    """Return the energy of the part of `vector` that does not lie along `unit`."""
    energy, along = 0.0, 0j
    for i in range(len(unit)):
        energy += vector[i].real ** 2 + vector[i].imag ** 2
        along += unit[i].conjugate() * vector[i]
    return energy - along.real**2 - along.imag**2
