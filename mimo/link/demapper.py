"""The kernels of the soft demapper, with frames as SIMD lanes. See `mapping` for the interface."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from mimo.kernels.elimination import Reals, grouped, ungrouped
from mimo.kernels.jit import kernel
from mimo.kernels.lanes import WIDTH, allocate, count_ones, groups_of, load, store, where
from mimo.kernels.logarithms import log_add
from mimo.link.mapping import CERTAIN

IMPOSSIBLE = -CERTAIN


def from_gaussians(estimates: Reals, precision: Reals, *rest: Any) -> NDArray[np.float32]:
    return _llrs(_lanes(estimates[None]), _lanes(precision), estimates.shape[-1], *rest)


def from_logits(logits: Reals, *rest: Any) -> NDArray[np.float32]:
    return _llrs(_lanes(logits), _NOTHING, logits.shape[-1], *rest)


_NOTHING = np.empty((0, 0, WIDTH), np.float32)


def _lanes(values: Reals) -> Reals:
    return grouped(np.require(values, np.float32, ["C", "W"]))


def _llrs(
    values: Reals, precision: Reals, count: int, labels: Any, components: int, priors: Any,
    exact: bool,
) -> NDArray[np.float32]:  # fmt: skip
    llrs = allocate(values.shape[1] * (len(labels).bit_length() - 1), groups_of(count))
    priors = _NOTHING if priors is None else _lanes(priors)
    _demap(values, precision, labels, components, priors, exact, allocate(len(labels)), llrs)
    return ungrouped(llrs, count)


@kernel
def _demap(
    values: Any, precision: Any, labels: Any, components: int, priors: Any, exact: bool,
    metrics: Any, llrs: Any,
) -> None:  # fmt: skip
    """Write the LLRs of estimates with their precision or, if that is empty, of logits.

    `metrics` is scratch, with a row for each label. Its two halves give the first bit. Summed over
    that bit, they are the metrics of the remaining bits, and so on.
    """
    size, depth = len(labels), count_ones(len(labels) - 1)
    for unknown in range(values.shape[1]):
        first = (unknown & -components) * depth + (unknown & (components - 1))
        for group in range(values.shape[2]):
            spoilt = load(values, (0, unknown, group))  # It ends as 0 or NaN, which max would lose.
            if precision.size:
                weight = load(precision, (unknown, group))
                slope = spoilt * weight
                spoilt = slope * 0
                for i in range(size):
                    level = 2 * i + 1 - size
                    store(metrics, labels[i], slope * level - weight * (level * level / 2))
            else:
                spoilt = where(spoilt < IMPOSSIBLE, IMPOSSIBLE, spoilt) * 0
                for i in range(size):
                    logit = load(values, (i, unknown, group))
                    logit = where(logit < IMPOSSIBLE, IMPOSSIBLE, logit)
                    spoilt += logit * 0
                    store(metrics, labels[i], logit)
            for bit in range(depth if priors.size else 0):
                prior = load(priors, (first + bit * components, group))
                one, zero = where(prior > 0, 0, prior), where(prior < 0, 0, 0 - prior)
                spoilt += prior * 0
                for label in range(size):
                    is_one = label >> (depth - 1 - bit) & 1
                    store(metrics, label, load(metrics, label) + (one if is_one else zero))
            for bit in range(depth):
                half, row = size >> (bit + 1), first + bit * components
                zero, one = load(metrics, 0), load(metrics, half)
                for label in range(1, half):
                    zero = log_add(zero, load(metrics, label), exact)
                    one = log_add(one, load(metrics, half + label), exact)
                llr = one - zero + spoilt
                store(llrs, (row, group), llr - load(priors, (row, group)) if priors.size else llr)
                for label in range(half if half > 1 else 0):
                    both = log_add(load(metrics, label), load(metrics, half + label), exact)
                    store(metrics, label, both)
