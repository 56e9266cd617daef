"""The K-best search: extend every path by every symbol, and keep the k cheapest."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from mimo.detection.classical.triangular import Doubles, copy_columns, factorise, zeros
from mimo.kernels.jit import kernel
from mimo.kernels.lanes import WIDTH, Floats, count_ones, groups_of, load, pack, store, where
from mimo.kernels.logarithms import exp
from mimo.link.constellation import Constellation


def k_best(problem: Sequence[Doubles], constellation: Constellation, k: int) -> Doubles:
    """Return the best path of each frame, shape (frames, n).

    Args:
        problem: G, the loading of its diagonal and z, with frames first.
    """
    gram, loading, matched = problem
    decided = np.empty_like(matched)
    _search(gram, loading, matched, *_tools(constellation, decided.shape[1], k), decided)
    return decided


def list_weights(
    problem: Sequence[Doubles], noise: Doubles, constellation: Constellation, k: int, exact: bool,
    is_loaded: bool,
) -> Floats:  # fmt: skip
    """Weigh each level of each unknown by the leaves that have it: all children of the last k.

    A leaf's weight is its likelihood over that of the best leaf, and at least e^-40. A level gets
    the sum, or unless `exact` the greatest. The shape is (levels, n, frames).

    Args:
        is_loaded: Whether the loading is large enough that it must be taken out of the costs.
    """
    gram, loading, matched = problem
    frames, size = matched.shape
    weights = np.zeros((frames, size, constellation.size), np.float32)
    sums = zeros(2 * constellation.size + 1, dtype=np.float32)
    tools = _tools(constellation, size, k)
    _list(gram, loading, matched, noise, *tools, exact, is_loaded, sums, weights)
    return weights.T.copy()


def _tools(constellation: Constellation, size: int, k: int) -> tuple[Floats, int, Any]:
    """Return the levels, the axes in a symbol, and the scratch space of a search."""
    chunks = groups_of(size)
    scratch = (
        zeros(size + 2, chunks),
        zeros(size, chunks, dtype=np.float32),
        zeros(2, k, chunks, dtype=np.float32),
        zeros(3, groups_of(k), dtype=np.float32),
        zeros(groups_of(k) * 2**constellation.bits + 1, dtype=np.float32),
    )
    return np.array(constellation.levels, np.float32), constellation.components, scratch


@kernel(inline="always")
def _sorted_tree(
    gram: Any, loading: Any, matched: Any, components: int, work: Any, bias: Any, order: Any,
    columns: Any, target: Any,
) -> None:  # fmt: skip
    """Factorise one frame, with the weakest antenna at the root. `work` and `bias` are scratch."""
    for i in range(len(target)):
        target[i], bias[i] = matched[i], -gram[i & -components, i & -components]
    factorise(gram, loading, target, bias, 0.0, work, order)
    copy_columns(work, order, columns.reshape(len(target), -1))


@kernel
def _search(
    gram: Any, loading: Any, matched: Any, levels: Any, components: int, scratch: Any, decided: Any
) -> None:
    """Search within the cost of the greedy path, which at a high SNR leaves few paths to extend.

    Dearer paths and their children rank below all others, so dropping them changes no decision,
    unless no path is left. Then the search is made again without the limit.
    """
    work, columns, paths, heads, costs = scratch
    (frames, size), most = matched.shape, paths.shape[1]
    order, bias, chosen = np.empty(size, np.int64), np.empty(size), np.zeros(most + 1, np.int64)
    best = paths.reshape(2, most, -1)[size // components % 2, 0]
    for frame in range(frames):
        target, ridge = decided[frame], loading[frame]
        _sorted_tree(
            gram[frame], ridge, matched[frame], components, work, bias, order, columns, target
        )
        limit = math.inf
        for attempt in range(3):
            kept = most if attempt else 1
            cost = _walk(
                target, levels, components, kept, limit, columns, paths, heads, costs, chosen
            )
            if kept == most and cost < math.inf:
                break
            limit = cost * (1 + 1e-6) + 1e-30
        for i in range(size):
            target[order[i]] = best[i]


@kernel
def _list(
    gram: Any, loading: Any, matched: Any, noise: Any, levels: Any, components: int, scratch: Any,
    exact: bool, is_loaded: bool, sums: Any, weights: Any,
) -> None:  # fmt: skip
    """Walk without a limit, and weigh the leaves whose costs and parents the walk leaves behind.

    `sums` is scratch, with parents as lanes. It has a row for each level of each of the last
    symbol's axes, and one for all children.
    """
    work, columns, paths, heads, costs = scratch
    (frames, size), most, count = matched.shape, paths.shape[1], len(levels)
    order, bias, chosen = np.empty(size, np.int64), np.empty(size), np.zeros(most + 1, np.int64)
    parents, target = paths.reshape(2, most, -1)[(size // components - 1) % 2], np.empty(size)
    children, alive, whole = count**components, 1, len(sums) - 1
    for _ in range(size // components - 1):
        alive = min(alive * children, most)
    shift, found = count_ones(count - 1), np.empty(size * count, np.float32)
    for frame in range(frames):
        ridge = loading[frame]
        _sorted_tree(
            gram[frame], ridge, matched[frame], components, work, bias, order, columns, target
        )
        least = _walk(
            target, levels, components, most, math.inf, columns, paths, heads, costs, chosen
        )
        if is_loaded:
            least = _unload(ridge[order], levels, components, parents[:alive], costs)
        best, scale = np.float32(least), np.float32(0.5 / noise[frame])
        found[:] = 0
        for group in range((alive + WIDTH - 1) // WIDTH):
            for row in range(len(sums)):
                store(sums, row, 0)
            for child in range(children):
                weight = exp((best - load(costs, group * children + child)) * scale)
                for row in child & (count - 1), count + (child >> shift), whole:
                    old = load(sums, row)
                    store(sums, row, old + weight if exact else where(old > weight, old, weight))
            for lane in range(min(WIDTH, alive - group * WIDTH)):
                for row in range(components * count):
                    _add(found, row, sums[row, lane], exact)
                parent, weight_of_all = np.uint64(group * WIDTH + lane), sums[whole, lane]
                for i in range(components, size):
                    # The mask keeps the index in bounds even if costs have overflowed.
                    level = (int(parents[parent, np.uint64(i)]) + count >> 1) & (count - 1)
                    _add(found, i * count + level, weight_of_all, exact)
        for i in range(size):
            for level in range(count):
                weights[frame, order[i], level] = found[i * count + level]


@kernel
def _unload(loading: Any, levels: Any, components: int, parents: Any, costs: Any) -> float:
    """Take the loading out of the leaves' costs, and return the least of them.

    It steers the search, but is no part of a likelihood.
    """
    count, children, least = len(levels), len(levels) ** components, math.inf
    for path in range(len(parents)):
        above = 0.0
        for i in range(components, len(loading)):
            above += loading[i] * parents[path, i] ** 2
        for child in range(children):
            energy = levels[child % count] ** 2 + (components - 1) * levels[child // count] ** 2
            place = path // WIDTH * children + child, path % WIDTH
            costs[place] -= above + loading[0] * energy
            least = min(least, costs[place])
    return least


@kernel(forceinline=True)
def _add(totals: Any, place: int, weight: Any, exact: bool) -> None:
    old = totals[np.uint64(place)]  # Numba would test a signed index for a negative value.
    totals[np.uint64(place)] = old + weight if exact else max(old, weight)


@kernel
def _walk(
    target: Any, levels: Any, components: int, most: int, limit: float, columns: Any, paths: Any,
    heads: Any, costs: Any, chosen: Any,
) -> Any:  # fmt: skip
    """Walk down the tree, and return the best leaf's cost: infinity if none is under `limit`.

    Entry j of a path holds its residual until x_j is chosen, and x_j from then on. `paths` has two
    sides, parents and children in turn. `heads` holds, with paths as lanes, their costs and their
    residuals for the next symbol. `costs` has a row for each child of each group of paths.
    """
    size, bits, children = len(target), count_ones(len(levels) - 1), len(levels) ** components
    flat_columns, flat_paths = columns.reshape(size, -1), paths.reshape(2, paths.shape[1], -1)
    flat_heads, flat_costs = heads.reshape(3, -1), costs.reshape(-1)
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
        alive, gap = _select(costs, groups * children, most if low else 1, limit, gap, chosen)
        if not alive:
            return math.inf
        for path in range(alive):
            row, lane = divmod(chosen[path], WIDTH)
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
    return float(flat_heads[0, 0])


@kernel(inline="always")
def _count_below(costs: Any, rows: int, threshold: Any) -> int:
    count = 0
    for row in range(rows):
        count += count_ones(pack(load(costs, row) < threshold))
    return count


@kernel(inline="always")
def _select(costs: Any, rows: int, wanted: int, limit: float, gap: float, chosen: Any) -> Any:
    """List the places of the `wanted` least costs under `limit`, by searching for a threshold.

    Returns how many there are, and how far the threshold lies above the least cost, of which `gap`
    is a guess. The last row of `costs` is scratch.
    """
    flat = costs.reshape(-1)
    high: Any = np.float32(limit)
    over = _count_below(costs, rows, high)
    low, under = high, over
    if over > wanted:
        least = load(costs, 0)
        for row in range(1, rows):
            least = where(load(costs, row) < least, load(costs, row), least)
        store(costs, len(costs) - 1, least)
        first = high
        for lane in range(WIDTH):
            first = min(first, flat[flat.size - 1 - lane])
        low, under, high, over = first, 0, first, 0
        step = np.float32(max(gap if wanted > 1 else 0.0, first * 2e-7, 1e-30))
        while over < wanted:
            low, under, high = high, over, high + step
            over, step = _count_below(costs, rows, high), step * np.float32(2)
        while over > wanted:
            share = min(max((wanted - under + 0.25) / (over - under), 0.2), 0.8)
            middle = np.float32(low + (high - low) * share)
            if not low < middle < high:
                break  # Equal costs: any of them will do.
            count = _count_below(costs, rows, middle)
            if count < wanted:
                low, under = middle, count
            else:
                high, over = middle, count
        gap = high - first
    spare, found = wanted - under, 0
    for row in range(rows):
        bits = pack(load(costs, row) < high)
        while bits:
            place = row * WIDTH + count_ones(~bits & (bits - 1))
            bits &= bits - 1
            doubtful = not flat[place] < low
            chosen[found] = place
            found += (spare > 0) | (not doubtful)
            spare -= doubtful
    return found, gap
