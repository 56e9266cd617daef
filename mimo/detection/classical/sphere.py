"""The sphere decoder (Agrell, Eriksson, Vardy and Zeger 2002), with a bound on its work."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mimo.detection.classical.triangular import Doubles, copy_columns, factorise, zeros
from mimo.kernels.jit import kernel
from mimo.kernels.lanes import WIDTH, groups_of, load, store
from mimo.link.constellation import Constellation


def sphere_decode(
    problem: Sequence[Doubles],
    constellation: Constellation,
    nodes: int,
    start: Doubles | None = None,
) -> tuple[Doubles, NDArray[np.bool_]]:
    """Return each frame's most likely x, and whether the search ran out of nodes.

    Args:
        problem: G, the loading d, z and the slopes b, with frames first. d and b change only the
            speed: see `_search`.
        nodes: The most to visit in one frame.
        start: An x for each frame. Only cheaper ones are sought, and a frame with none keeps it.
    """
    gram, loading, matched, slopes = problem
    size, chunks = matched.shape[1], groups_of(matched.shape[1])
    decided = np.full_like(matched, math.nan) if start is None else start.copy()
    bounded = np.empty(len(matched), np.bool_)
    levels = np.array(constellation.levels, np.float64)
    scratch = zeros(size + 2, chunks), zeros(size, chunks), zeros(size, chunks)
    _search(gram, loading, matched, slopes, levels, nodes, scratch, decided, bounded)
    return decided, bounded


@kernel
def _search(
    gram: Any,
    loading: Any,
    matched: Any,
    slopes: Any,
    levels: Any,
    most_nodes: int,
    scratch: Any,
    decided: Any,
    bounded: Any,
) -> None:
    """Search depth first in Schnorr-Euchner order, within the cost of the best leaf so far.

    For any b and loading d, |y - Hx|^2 = |u - Rx|^2 + sum(2 b_i x_i - d_i x_i^2) + constant, where
    R'u = z + b. Each term of the sum, less its minimum over the levels, is a penalty on one branch.
    With a good b, the constant takes up much of the noise, which shrinks the
    sphere, and the penalties cut off wrong branches as soon as they are entered.

    `decided` comes in holding each frame's first leaf, or NaN where there is none.
    """
    work, columns, paths = scratch
    (frames, size), count = matched.shape, len(levels)
    flat_columns, flat_paths = columns.reshape(size, -1), paths.reshape(size, -1)
    order, taken = np.empty(size, np.int64), np.empty(size)
    target, bias = np.empty(size), np.empty(size)
    penalties, costs = np.empty((size, count)), np.empty((size, count))
    for frame in range(frames):
        for i in range(size):
            target[i], bias[i] = matched[frame, i] + slopes[frame, i], abs(slopes[frame, i])
        factorise(gram[frame], loading[frame], target, bias, 1.0, work, order)
        copy_columns(work, order, flat_columns)
        for k in range(size):
            flat_paths[size - 1, k], least = target[k], math.inf
            for child in range(count):
                level = levels[child]
                i = order[k]
                penalties[k, child] = level * (2 * slopes[frame, i] - loading[frame, i] * level)
                least = min(least, penalties[k, child])
            for child in range(count):
                penalties[k, child] -= least
        radius = math.inf
        if not math.isnan(decided[frame, 0]):
            radius = 0.0
            for k in range(size):
                miss = target[k]
                for j in range(k, size):
                    miss -= flat_columns[j, k] * decided[frame, order[j]]
                child = int(np.searchsorted(levels, decided[frame, order[k]]))
                radius += penalties[k, child] + miss * miss
        k, cost, nodes, descended = size - 1, 0.0, 0, True
        while k < size and nodes < most_nodes:
            if descended:
                for child in range(count):
                    miss = flat_paths[k, k] - flat_columns[k, k] * levels[child]
                    costs[k, child] = cost + penalties[k, child] + miss * miss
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
