"""The distance spectrum: how many error events a code has at each of its smallest distances.

See Aktas and Fitz 2003, "Distance spectrum analysis of space-time trellis-coded modulations in
quasi-static Rayleigh-fading channels".
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from mimo.errors import SpecError
from mimo.sttc.code import Code
from mimo.sttc.design.pairs import ZERO, Complexes, Indices, Pairs, Reals, hamming_and_product

Distance = Literal["determinant", "trace", "product"]

MAX_STEPS = 130
_MAX_BRANCHES = 2**24  # Pairs of branches to try, times the numbers in a sum: a few seconds.
_CHUNK = 2**11  # Events lengthened at once.
_SLACK = 1 + 1e-7  # An event on the limit stays in, however its sum was rounded.


@dataclass(frozen=True, eq=False)
class Events:
    """Error events, with those that have the same sum as one.

    Attributes:
        sums: For each, the sum over its steps: a cost, or the matrix A.
        multiplicities: The mean number that start at one step of a long, random sent path.
        bit_errors: The same, with each event counted once for every wrong bit.
        steps: If some were left out, the length up to which all are here.
    """

    sums: NDArray[Any]
    multiplicities: Reals
    bit_errors: Reals
    steps: int | None


@dataclass(frozen=True)
class Line:
    """The events at one distance. `diversity` is their rank or their symbol Hamming distance."""

    diversity: int | None
    distance: float
    multiplicity: float
    bit_errors: float


def distance_spectrum(code: Code, by: Distance, within: float) -> tuple[list[Line], int | None]:
    """Count the events of least diversity whose distance is at most `within` times the least.

    Args:
        code: The code.
        by: The product of A's nonzero eigenvalues, A's trace, or the product distance.
        within: At least 1.

    Returns:
        The lines, nearest first, and `Events.steps`.

    Example:
        >>> lines, _ = distance_spectrum(Code(((1, 1, 1), (1, 0, 1)), psk=2), "trace", 1.5)
        >>> [(line.distance, line.multiplicity, line.bit_errors) for line in lines]
        [(20.0, 1.0, 1.0), (24.0, 2.0, 4.0), (28.0, 4.0, 12.0)]
    """
    pairs = Pairs(code)
    if by == "determinant":
        events = events_by_determinant(pairs, within)
        orders, distances = _rank_and_product(np.linalg.eigvalsh(events.sums))
    else:
        costs = pairs.distances if by == "trace" else pairs.product_costs
        least, left = pairs.least(costs)
        limit = least * within * _SLACK if by == "trace" else least + np.log(within * _SLACK)
        events = _walk(pairs, lambda *at: costs[at], lambda sums, *at: sums + left[at] <= limit)
        orders, distances = hamming_and_product(events.sums)
        distances = distances if by == "product" else events.sums
    values, which = np.unique(distances.round(6), return_inverse=True)
    order = int(np.max(orders, initial=0))
    counts = (np.bincount(which, each) for each in (events.multiplicities, events.bit_errors))
    lines = np.column_stack([values * (by == "trace" or order > 0), *counts]).tolist()
    return [Line(None if by == "trace" else order, *line) for line in lines], events.steps


def _rank_and_product(eigenvalues: NDArray[Any]) -> tuple[NDArray[np.int64], Reals]:
    """Count and multiply the nonzero eigenvalues of each A."""
    is_nonzero = eigenvalues > ZERO
    return is_nonzero.sum(axis=1), np.where(is_nonzero, eigenvalues, 1).prod(axis=1)


def events_by_determinant(pairs: Pairs, within: float) -> Events:
    """Find A for the events of least rank whose eigenvalues' product is near the least."""
    from mimo.sttc.design.criteria import design_criteria

    criteria, left = design_criteria(pairs.code), pairs.least(pairs.distances)[1]
    # What the criteria leave open starts loose, and each event that is found tightens it.
    rank, least = pairs.code.tx, np.inf
    if criteria.exact:
        rank, least = criteria.rank, criteria.min_det or np.inf

    def is_near(grams: Complexes, first: Indices, second: Indices) -> NDArray[np.bool_]:
        nonlocal rank, least
        eigenvalues = np.linalg.eigvalsh(grams)
        ranks, products = _rank_and_product(eigenvalues)
        ended = first == second
        rank, least = min([(rank, least), *zip(ranks[ended], products[ended], strict=True)])
        # While the rank stays, adding R multiplies the product by at least 1 + tr R / max(A).
        products *= 1 + left[first, second] / eigenvalues[:, -1].clip(ZERO)
        return np.asarray((ranks < rank) | (ranks == rank) & (products <= least * within * _SLACK))

    events = _walk(pairs, pairs.grams, is_near)
    kept = is_near(events.sums, *np.zeros((2, len(events.sums)), np.intp))
    if not kept.any():
        raise SpecError(
            f"{pairs.code} has too many error events to reach those of least rank. Its spectra by "
            "trace and by product distance, and its bound in fast fading, do not need them."
        )
    return Events(
        events.sums[kept], events.multiplicities[kept], events.bit_errors[kept], events.steps
    )


def events_by_trace(pairs: Pairs, within: float) -> Events:
    """Find A for the events whose trace is at most `within` times the least."""
    least, left = pairs.least(pairs.distances)
    limit = least * within * _SLACK
    return _walk(
        pairs, pairs.grams, lambda grams, *at: np.einsum("kii", grams).real + left[at] <= limit
    )


def _walk(
    pairs: Pairs, term: Callable[..., NDArray[Any]], is_near: Callable[..., NDArray[np.bool_]]
) -> Events:
    """Lengthen all events a step at a time, and drop those that cannot end near enough.

    Args:
        pairs: The diagram.
        term: What pairs of branches add to the sum, given (state, input, other state, its input).
        is_near: Whether to keep events, given (sums, state, other state).
    """
    states, psk = pairs.next_state.shape
    nodes = np.arange(states) * (states + 1)
    sums = term(*np.zeros((4, states), np.intp))
    weights = np.tile([1 / states, 0.0], (states, 1))  # Multiplicities and bit errors.
    ended, budget = [(sums[:0], weights[:0])], _MAX_BRANCHES // max(sums[0].size, 2)
    meets = (pairs.ahead % (states + 1) == 0).swapaxes(1, 2).reshape(-1, psk, psk)
    parting = ~np.eye(psk, dtype=bool)

    for step in range(MAX_STEPS):
        budget -= len(nodes) * psk**2
        # Once the budget is spent, there is still time to end the events that are a step short.
        is_last = budget < 0 or step == MAX_STEPS - 1
        going = np.flatnonzero(meets.any(axis=(1, 2))[nodes] | (not is_last))
        parts = [(nodes[:0], sums[:0], weights[:0])]
        for start in range(0, len(going), _CHUNK):
            chunk = going[start : start + _CHUNK]
            tried = (meets[nodes[chunk]] | (not is_last)) & (parting | (step > 0))
            within_chunk, u, v = np.nonzero(tried)
            old = chunk[within_chunk]
            first, second = np.divmod(nodes[old], states)
            longer = sums[old] + term(first, u, second, v)
            # Swapping the two paths changes no distance, so the order of their states is dropped.
            low, high = np.sort([pairs.next_state[first, u], pairs.next_state[second, v]], axis=0)
            kept = is_near(longer, low, high)
            shares = weights[old[kept]] / psk
            shares[:, 1] += shares[:, 0] * np.bitwise_count(u ^ v)[kept]
            parts.append(((low * states + high)[kept], longer[kept], shares))
        nodes, sums, weights = _merge(*map(np.concatenate, zip(*parts, strict=True)))
        met = nodes % (states + 1) == 0
        ended.append((sums[met], weights[met]))
        nodes, sums, weights = nodes[~met], sums[~met], weights[~met]
        if is_last or not len(nodes):
            break

    sums, weights = map(np.concatenate, zip(*ended, strict=True))
    _, sums, weights = _merge(np.zeros(len(sums), np.intp), sums, weights)
    return Events(sums, weights[:, 0], weights[:, 1], step + 1 if is_last else None)


def _merge(nodes: Indices, sums: NDArray[Any], weights: Reals) -> tuple[Indices, Any, Reals]:
    """Add up the weights of events that have reached the same states with the same sum."""
    numbers = sums.reshape(len(sums), np.prod(sums.shape[1:], dtype=int)).view(np.float64)
    keys = np.column_stack([nodes, np.rint(numbers * 1e7).astype(np.int64)])
    rows = keys.view(f"V{keys.itemsize * keys.shape[1]}").ravel()
    _, first, which = np.unique(rows, return_index=True, return_inverse=True)
    totals = np.column_stack([np.bincount(which, column) for column in weights.T])
    return nodes[first], sums[first], totals.astype(np.float64)
