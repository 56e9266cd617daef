"""The design criteria of a code, minimised over all error events.

With B the difference of an event's two codewords (unit energy on each antenna), the criteria are
the rank and determinant of A = B B^H in quasi-static fading, and the symbol Hamming distance and
product distance in fast fading (Tarokh, Seshadri and Calderbank 1998, "Space-time codes for high
data rate wireless communication: performance criterion and code construction"). With many
antennas, the trace of A matters most (Chen, Yuan and Vucetic 2001, "Improved space-time trellis
coded modulation scheme on slow Rayleigh fading channels").
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from mimo.kernels.jit import kernel
from mimo.sttc.code import Code
from mimo.sttc.design.pairs import ZERO, Complexes, Pairs, hamming_and_product

DEFECTS = {
    "ambiguous": "two different inputs send the same signal, so errors remain at any SNR",
    "catastrophic": "two paths can differ for ever and send the same signal, so errors can last",
    "rank-deficient": "on a quasi-static channel its diversity is less than tx times rx",
}

_MAX_BYTES = 2**28
_MAX_WORK = 4 * 10**9  # Matrix entries touched in one search: a few seconds.
_QUICK_WORK = 4 * 10**8


@dataclass(frozen=True)
class Criteria:
    """What the pairs of paths of a code say about it.

    Attributes:
        rank: The least rank of A, which is the transmit diversity in quasi-static fading.
        min_det: The least determinant of A; 0 unless the rank is full.
        min_trace: The least trace of A, which is the squared free distance.
        min_hamming: The fewest steps in which two paths send different signals, which is the
            transmit diversity in fast fading.
        min_product: Among those events, the least product of those steps' squared distances.
        exact: False if the search hit its limit. `rank` and `min_det` are then lower bounds.
        defects: Those of `DEFECTS` that the code is known to have.
    """

    rank: int
    min_det: float
    min_trace: float
    min_hamming: int
    min_product: float
    exact: bool
    defects: tuple[str, ...]


@lru_cache(maxsize=1024)
def design_criteria(code: Code, known: tuple[int, float] | None = None) -> Criteria:
    """Find a code's design criteria and its defects, given its rank and determinant if `known`.

    Example:
        >>> found = design_criteria(Code(((2, 0, 1, 3), (2, 2, 0, 1))))
        >>> found.rank, found.min_det, found.min_trace, found.min_hamming, found.min_product
        (2, 8.0, 6.0, 2, 8.0)
    """
    pairs = Pairs(code)
    rank, determinant, exact = (
        (*known, True) if known else _least_rank_and_determinant(pairs.next_state, pairs.sent)
    )
    hamming, product = hamming_and_product(pairs.least(pairs.product_costs)[0])
    return Criteria(
        rank=rank,
        min_det=round(determinant, 6),
        min_trace=round(pairs.least(pairs.distances)[0], 6),
        min_hamming=int(hamming),
        min_product=round(float(product), 6) if hamming else 0.0,
        exact=exact,
        defects=_defects(code, rank < code.tx if exact else _is_too_short(code)),
    )


def defect_notes(codes: Mapping[str, Code]) -> Iterator[str]:
    """Name each labelled code's defects. This is far less work than `design_criteria`.

    Example:
        >>> print(*defect_notes({"mine": Code(((2, 1, 0, 0), (2, 1, 0, 0)))}))
        mine is rank-deficient: on a quasi-static channel its diversity is less than tx times rx.
    """
    for label, code in codes.items():
        is_deficient = _is_deficient(code, _QUICK_WORK)
        for defect in _defects(code, bool(is_deficient)):
            yield f"{label} is {defect}: {DEFECTS[defect]}."
        if is_deficient is None:
            yield f"The rank of {label} is too much work to find here. Ask `mimo sttc info`."


def has_full_rank(code: Code) -> bool:
    """Whether every error event is known to have rank tx.

    Example:
        >>> has_full_rank(Code(((2, 1, 0, 0), (2, 1, 0, 0))))
        False
    """
    return _is_deficient(code, _MAX_WORK) is False


@lru_cache(maxsize=1024)
def _defects(code: Code, is_deficient: bool) -> tuple[str, ...]:
    pairs = Pairs(code)
    has_defect = pairs.is_ambiguous(), pairs.is_catastrophic(), is_deficient
    return tuple(name for name, has in zip(DEFECTS, has_defect, strict=True) if has)


def _is_too_short(code: Code) -> bool:
    """Whether the shortest event has too few steps to have full rank."""
    return min(code.memories) + 1 < code.tx


@lru_cache(maxsize=1024)
def _is_deficient(code: Code, work: int) -> bool | None:
    """Whether some event has a rank under tx, or None if telling takes more than the given work."""
    if _is_too_short(code):
        return True
    pairs = Pairs(code)
    for bound in range(1, code.tx + 1):
        rank, _, finished = _least_below(pairs.next_state, pairs.sent, bound, 0.0, work)
        if rank < bound:
            return True
        if not finished:
            return None
    return False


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
                if new_rank > rank or (new_rank == rank and new_determinant >= determinant - ZERO):
                    continue
                one, other = next_state[first, u], next_state[second, v]
                if one == other:
                    rank, determinant = new_rank, new_determinant
                    continue
                node = min(one, other) * states + max(one, other)
                kept = latest[node]
                while kept >= 0 and _factor(gram, grams[kept], scratch)[0] < 0:
                    kept = earlier[kept]
                    work -= 4 * tx * tx
                if count == capacity or work < 0:
                    return rank, determinant, False
                if kept < 0:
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
        if pivot > ZERO:
            rank, determinant = rank + 1, determinant * pivot
            for i in range(k + 1, size):
                for j in range(k + 1, i + 1):
                    work[i, j] -= work[i, k] * work[j, k].conjugate() * (1 / pivot)
        else:
            determinant = 0.0
            for i in range(k, size):
                if work[i, k].real ** 2 + work[i, k].imag ** 2 > ZERO:
                    return -1, 0.0
    return rank, determinant
