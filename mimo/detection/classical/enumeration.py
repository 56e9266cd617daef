"""The likelihood of every x, summed for each level of each unknown, with frames as SIMD lanes.

It walks the whole tree of `triangular`, so all frames take the same steps. The last symbol's two
columns are orthogonal, so its axes are summed one at a time: 2m terms in place of m^2.
"""

from typing import Any

import numpy as np

from mimo.kernels.elimination import Reals, grouped, ungrouped
from mimo.kernels.jit import kernel
from mimo.kernels.lanes import allocate, groups_of, load, store
from mimo.kernels.logarithms import log_add
from mimo.link.constellation import Constellation
from mimo.link.demapper import IMPOSSIBLE


def marginals(
    gram: Reals, ridge: Reals, matched: Reals, noise: Reals, constellation: Constellation,
    priors: Reals | None, exact: bool,
) -> Reals:  # fmt: skip
    """Return each level's log-likelihood, given the logits `priors` of the other unknowns.

    Both have shape (levels, n, batch). Unless `exact`, each sum is its greatest term.
    """
    (size, count), levels = matched.shape, np.array(constellation.levels, np.float32)
    if priors is None:
        priors = np.zeros((len(levels), size, count), np.float32)
    # Scaled so, a log-likelihood is -|u - Rx|^2, in which single precision cancels no large terms.
    factor = (_factorised(gram, ridge, matched) / np.sqrt(2 * noise)).astype(np.float32)
    logits = allocate(len(levels), size, groups_of(count))
    scratch = allocate(size + 1, size + 2), allocate(size, size), allocate(3, size, len(levels))
    inputs = grouped(factor), grouped(priors.astype(np.float32, copy=False))
    _enumerate(*inputs, levels, constellation.components, exact, scratch, logits)
    return np.asarray(ungrouped(logits, count) - priors)


def _factorised(gram: Reals, ridge: Reals, matched: Reals) -> Reals:
    """Return R with u as a last column, where R'R = G + diag(ridge) and R'u = z."""
    rows = np.concatenate([gram, matched[:, None]], axis=1, dtype=np.float64)
    for k, row in enumerate(rows):
        row[k:] -= np.einsum("jb,jib->ib", rows[:k, k], rows[:k, k:])
        row[k] = row[k].clip(0) + ridge[k]
        row[k:] /= np.sqrt(row[k])
    return rows


@kernel
def _enumerate(
    factor: Any, priors: Any, levels: Any, components: int, exact: bool, scratch: Any, logits: Any
) -> None:
    """Walk depth first. On the way up, each branch adds the sum of its leaves to its own level's.

    Row k of `nodes` is the node at which the unknowns from k on are chosen: its residuals, its
    metric, and the sum over its finished children.
    """
    nodes, upper, cells = scratch
    (count, size, groups, _), chosen = logits.shape, np.zeros(len(factor), np.int64)
    metric, finished, prior, branch, summed = size, size + 1, 0, 1, 2
    for group in range(groups):
        for i in range(size):
            store(nodes, (size, i), load(factor, (i, size, group)))
            for j in range(i, size):
                store(upper, (j, i), load(factor, (i, j, group)))
            for level in range(count):
                store(cells, (prior, i, level), load(priors, (level, i, group)))
                store(cells, (summed, i, level), IMPOSSIBLE)
        store(nodes, (size, metric), 0)
        k = size
        while True:
            while k > components:
                k -= 1
                x = levels[chosen[k]]
                for i in range(k + 1):
                    store(nodes, (k, i), load(nodes, (k + 1, i)) - load(upper, (k, i)) * x)
                miss = load(nodes, (k, k))
                above = load(nodes, (k + 1, metric)) + load(cells, (prior, k, chosen[k]))
                store(nodes, (k, metric), above - miss * miss)

            for axis in range(components):
                total = load(nodes, (k, axis))
                for level in range(count):
                    miss = load(nodes, (k, axis)) - load(upper, (axis, axis)) * levels[level]
                    own = load(cells, (prior, axis, level)) - miss * miss
                    store(cells, (branch, axis, level), own)
                    total = log_add(total, own, exact) if level else own
                store(nodes, (axis, finished), total)
            for axis in range(components):
                rest = load(nodes, (k, metric))
                if components == 2:
                    rest += load(nodes, (1 - axis, finished))
                for level in range(count):
                    own = rest + load(cells, (branch, axis, level))
                    own = log_add(load(cells, (summed, axis, level)), own, exact)
                    store(cells, (summed, axis, level), own)
                total = rest + load(nodes, (axis, finished))

            while k < size:
                place = summed, k, chosen[k]
                store(cells, place, log_add(load(cells, place), total, exact))
                if chosen[k]:
                    total = log_add(load(nodes, (k + 1, finished)), total, exact)
                chosen[k] = (chosen[k] + 1) & (count - 1)
                k += 1
                if chosen[k - 1]:
                    store(nodes, (k, finished), total)
                    break
            else:
                break
        for i in range(size):
            for level in range(count):
                store(logits, (level, i, group), load(cells, (summed, i, level)))
