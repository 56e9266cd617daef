"""Tree searches over the triangular form of |y - Hx|^2, one frame at a time.

With R'R = G + diag(loading), columns permuted, and R'u = z, the cost |u - Rx|^2 is a sum whose
term k involves only x_k, ..., x_n. So x is chosen from its last entry to its first. A path is
one row of numbers, u less the columns of R chosen so far, and is extended by SIMD operations:
here the lanes hold a frame's unknowns or paths, not different frames.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mimo.jit import kernel
from mimo.link.constellation import Constellation
from mimo.link.lanes import WIDTH, allocate, count_ones, groups_of, load, pack, store, where

Doubles = NDArray[np.float64]
import os

SWEEPS = int(os.environ.get("SWEEPS", 4))


def k_best(
    gram: Doubles, loading: Doubles, matched: Doubles, constellation: Constellation, k: int
) -> Doubles:
    """Return the best path of each frame, shape (frames, n), from inputs with frames first."""
    size, chunks = matched.shape[1], groups_of(matched.shape[1])
    decided = np.empty_like(matched)
    _k_best(
        gram, loading, matched, np.array(constellation.levels, np.float32),
        constellation.components, k, _zeros(size + 2, chunks), _zeros(size, chunks, dtype=np.float32),
        _zeros(2, k, chunks, dtype=np.float32), _zeros(3, groups_of(k), dtype=np.float32),
        _zeros(groups_of(k) * len(constellation.points) + 1, dtype=np.float32), decided,
    )  # fmt: skip
    return decided


def sphere_decode(
    gram: Doubles, loading: Doubles, matched: Doubles, constellation: Constellation, nodes: int
) -> tuple[Doubles, NDArray[np.bool_]]:
    """Return each frame's most likely x, and whether the search ran out of nodes.

    The loading changes only the speed: its effect on the cost is taken out again.
    """
    size, chunks = matched.shape[1], groups_of(matched.shape[1])
    decided, bounded = np.empty_like(matched), np.empty(len(matched), np.bool_)
    levels = np.array(constellation.levels, np.float64)
    scratch = _zeros(size + 2, chunks), _zeros(size, chunks), _zeros(size, chunks)
    _sphere_decode(gram, loading, matched, levels, nodes, SWEEPS, *scratch, decided, bounded)
    return decided, bounded


def _zeros(*shape: int, dtype: type = np.float64) -> NDArray[Any]:
    values = allocate(*shape, dtype=dtype)
    values[:] = 0
    return values


@kernel
def _factorise(
    gram: Any, loading: Any, target: Any, bias: Any, weight: float, work: Any, order: Any
) -> None:
    """Factorise G + diag(loading) by Cholesky, and turn `target` from z into u.

    The next pivot is the unknown with the least weight * pivot + bias. `order[k]` receives the
    k-th pivot, and row k of `work` row k of R, with its columns in their original order.
    """
    size, chunks = len(target), work.shape[1]
    rows = work.reshape(size + 2, -1)
    left, rest = size, size + 1
    for i in range(size):
        rows[left, i], rows[rest, i], order[i] = gram[i, i], target[i], i
    for k in range(size):
        best, least = k, math.inf
        for place in range(k, size):
            score = weight * rows[left, order[place]] + bias[order[place]]
            if score < least:
                best, least = place, score
        pivot = order[best]
        for place in range(best, k, -1):  # Shifted, not swapped: ties must stay in their order.
            order[place] = order[place - 1]
        order[k] = pivot
        length = math.sqrt(max(rows[left, pivot], 0.0) + loading[pivot])
        inverse = 1 / length
        target[k] = value = rows[rest, pivot] * inverse
        for i in range(size):
            rows[k, i] = gram[pivot, i]
        for chunk in range(chunks):
            row = load(work, (k, chunk))
            for j in range(k):
                row -= load(work, (j, chunk)) * rows[j, pivot]
            row *= inverse
            store(work, (k, chunk), row)
            store(work, (left, chunk), load(work, (left, chunk)) - row * row)
            store(work, (rest, chunk), load(work, (rest, chunk)) - row * value)
        rows[k, pivot] = length


@kernel(inline="always")
def _copy_columns(work: Any, order: Any, columns: Any) -> None:
    """Write each column of R to a row of `columns`, in the order of the pivots."""
    rows = work.reshape(len(work), -1)
    for k in range(len(order)):
        for j in range(k + 1):
            columns[k, j] = rows[j, order[k]]


@kernel(inline="always")
def _count_below(costs: Any, groups: int, threshold: float) -> int:
    count = 0
    for group in range(groups):
        count += count_ones(pack(load(costs, group) < threshold))
    return count


@kernel
def _select(costs: Any, groups: int, wanted: int, gap: float, chosen: Any) -> float:
    """List the places of the `wanted` least costs, without sorting: search for their threshold.

    `gap` guesses how far that lies above the least cost, and its true value is returned.
    """
    flat = costs.reshape(-1)
    least = load(costs, 0)
    for group in range(1, groups):
        least = where(load(costs, group) < least, load(costs, group), least)
    store(costs, len(costs) - 1, least)
    first = np.float32(math.inf)
    for lane in range(WIDTH):
        first = min(first, flat[flat.size - 1 - lane])
    low, under, high, over = first, 0, first, 0
    step = np.float32(max(gap, first * 1e-6, 1e-30))
    while over < wanted and high < math.inf:
        low, under, high = high, over, high + step
        over, step = _count_below(costs, groups, high), step * np.float32(2)
    while over > wanted:
        share = min(max((wanted - under + 0.25) / (over - under), 0.2), 0.8)
        middle = np.float32(low + (high - low) * share)
        if not low < middle < high:
            break  # Equal costs: any of them will do.
        count = _count_below(costs, groups, middle)
        if count < wanted:
            low, under = middle, count
        else:
            high, over = middle, count
    spare, found = wanted - under, 0
    for group in range(groups):
        bits = pack(load(costs, group) < high)
        while bits:
            place = group * WIDTH + count_ones(~bits & (bits - 1))
            bits &= bits - 1
            doubtful = not flat[place] < low
            chosen[found] = place
            found += (spare > 0) | (not doubtful)
            spare -= doubtful
    return high - first


@kernel
def _k_best(
    gram: Any, loading: Any, matched: Any, levels: Any, components: int, most: int, work: Any,
    columns: Any, paths: Any, heads: Any, costs: Any, decided: Any,
) -> None:  # fmt: skip
    """Entry j of a path holds its residual until x_j is chosen, and x_j from then on."""
    frames, size = matched.shape
    bits = count_ones(len(levels) - 1)
    children = len(levels) ** components
    flat_columns, flat_paths = columns.reshape(size, -1), paths.reshape(2, most, -1)
    flat_heads, flat_costs = heads.reshape(3, -1), costs.reshape(-1)
    order, chosen = np.empty(size, np.int64), np.zeros(most + 1, np.int64)
    bias = np.empty(size)
    for frame in range(frames):
        target = decided[frame]
        for i in range(size):
            target[i], bias[i] = matched[frame, i], -gram[frame, i & -components, i & -components]
        _factorise(gram[frame], loading[frame], target, bias, 0.0, work, order)
        _copy_columns(work, order, flat_columns)
        for i in range(size):
            flat_paths[0, 0, i] = target[i]
        flat_heads[0, 0], flat_heads[1, 0], flat_heads[2, 0] = 0, target[-1], target[-components]
        alive, side, gap = 1, 0, 1.0
        for top in range(size - 1, -1, -components):
            low = top + 1 - components
            groups = (alive + WIDTH - 1) // WIDTH
            for spare in range(alive, groups * WIDTH):
                flat_heads[0, spare] = math.inf
            # A symbol's two columns are orthogonal, so its two axes cost separately.
            for group in range(groups):
                place = group * children
                for level in levels:
                    miss = load(heads, (1, group)) - flat_columns[top, top] * level
                    cost = load(heads, (0, group)) + miss * miss
                    for other in range(children >> bits):
                        miss = load(heads, (2, group)) - flat_columns[low, low] * levels[other]
                        store(costs, place, cost + miss * miss if low < top else cost)
                        place += 1
            alive = min(alive * children, most) if low else 1
            gap = _select(costs, groups * children, alive, gap, chosen)
            for path in range(alive):
                row, lane = chosen[path] >> 5, chosen[path] & 31
                parent = (row >> (bits * components)) * WIDTH + lane
                upper = levels[(row & (children - 1)) >> (bits * (components - 1))]
                lower = levels[row & (len(levels) - 1)]
                for chunk in range(paths.shape[2]):
                    values = load(paths, (side, parent, chunk))
                    values -= load(columns, (top, chunk)) * upper
                    if low < top:
                        values -= load(columns, (low, chunk)) * lower
                    store(paths, (1 - side, path, chunk), values)
                flat_paths[1 - side, path, top], flat_paths[1 - side, path, low] = upper, lower
                flat_heads[0, path] = flat_costs[chosen[path]]
                flat_heads[1, path] = flat_paths[1 - side, path, max(low - 1, 0)]
                flat_heads[2, path] = flat_paths[1 - side, path, max(low - components, 0)]
            side = 1 - side
        for i in range(size):
            target[order[i]] = flat_paths[side, 0, i]


@kernel
def _box_multipliers(
    gram: Any, loading: Any, matched: Any, edge: float, sweeps: int, relaxed: Any, slopes: Any
) -> None:
    """Write the cost's half gradient where x, relaxed to |x_i| <= edge, presses on the box.

    A few sweeps of coordinate descent are enough, since any values keep the search exact.
    """
    size = len(matched)
    for i in range(size):
        relaxed[i], slopes[i] = 0.0, -matched[i]
    for _ in range(sweeps):
        for i in range(size):
            step = (slopes[i] + loading[i] * relaxed[i]) / (gram[i, i] + loading[i])
            move = min(max(relaxed[i] - step, -edge), edge) - relaxed[i]
            if move:
                relaxed[i] += move
                for j in range(size):
                    slopes[j] += move * gram[i, j]
    for i in range(size):
        slope = slopes[i] + loading[i] * relaxed[i]
        slopes[i] = slope if abs(relaxed[i]) >= edge * (1 - 1e-9) and slope * relaxed[i] < 0 else 0


@kernel
def _sphere_decode(
    gram: Any, loading: Any, matched: Any, levels: Any, most_nodes: int, sweeps: int, work: Any,
    columns: Any, paths: Any, decided: Any, bounded: Any,
) -> None:  # fmt: skip
    """Search depth first, cheapest child first, within the cost of the best leaf so far.

    For any b and loading d, |y - Hx|^2 = |u - Rx|^2 + sum(2 b_i x_i - d_i x_i^2) + constant, where
    R'u = z + b. Each term of the sum, less its minimum over the levels, is a toll on one branch.
    With b from the box relaxation, the constant takes up much of the noise, which shrinks the
    sphere, and the tolls cut off wrong branches as soon as they are entered.
    """
    frames, size = matched.shape
    count = len(levels)
    flat_columns, flat_paths = columns.reshape(size, -1), paths.reshape(size, -1)
    order, taken = np.empty(size, np.int64), np.empty(size)
    target, slopes, bias = np.empty(size), np.empty(size), np.empty(size)
    tolls, costs = np.empty((size, count)), np.empty((size, count))
    for frame in range(frames):
        _box_multipliers(
            gram[frame], loading[frame], matched[frame], levels[-1], sweeps, target, slopes
        )
        for i in range(size):
            target[i], bias[i] = matched[frame, i] + slopes[i], abs(slopes[i])
        _factorise(gram[frame], loading[frame], target, bias, 1.0, work, order)
        _copy_columns(work, order, flat_columns)
        for k in range(size):
            flat_paths[size - 1, k], least = target[k], math.inf
            for child in range(count):
                level = levels[child]
                tolls[k, child] = level * (2 * slopes[order[k]] - loading[frame, order[k]] * level)
                least = min(least, tolls[k, child])
            for child in range(count):
                tolls[k, child] -= least
        k, cost, radius, nodes, descended = size - 1, 0.0, math.inf, 0, True
        while k < size and nodes < most_nodes:
            if descended:
                for child in range(count):
                    miss = flat_paths[k, k] - flat_columns[k, k] * levels[child]
                    costs[k, child] = cost + tolls[k, child] + miss * miss
            best, cost = 0, costs[k, 0]
            for child in range(1, count):
                if costs[k, child] < cost:
                    best, cost = child, costs[k, child]
            descended = cost < radius and k > 0
            costs[k, best], taken[k] = math.inf, levels[best]
            if descended:
                for chunk in range((k + WIDTH - 1) // WIDTH):
                    rest = load(paths, (k, chunk)) - load(columns, (k, chunk)) * taken[k]
                    store(paths, (k - 1, chunk), rest)
                k, nodes = k - 1, nodes + 1
                continue
            if cost < radius:
                radius = cost
                for i in range(size):
                    decided[frame, order[i]] = taken[i]
            k += 1
        bounded[frame] = k < size
