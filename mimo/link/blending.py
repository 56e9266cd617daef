"""Each channel use's value as a weighted sum of a frame's own values.

A BLAS would round a frame differently according to its place in a batch, and counts would then
depend on how the work is shared out.
"""

from mimo.kernels.jit import kernel
from mimo.kernels.lanes import Floats, allocate, load, splat, store


def blend(weights: Floats, terms: Floats, sums: Floats) -> None:
    """Fill `sums` with the product of `weights` and `terms`.

    When the rows of weights run out, they start again one term later, as an interpolator's do.

    Args:
        weights: Shape (rows, some terms).
        terms: Shape (groups, terms, values, WIDTH).
        sums: Shape (groups, uses, values, WIDTH).
    """
    _blend(weights, terms, allocate(terms.shape[1], 2), sums)


@kernel
def _blend(weights: Floats, terms: Floats, pairs: Floats, sums: Floats) -> None:
    groups, uses, values, _ = sums.shape
    for group in range(groups):
        for value in range(0, values, 2):  # Two sums at once hide an addition's latency.
            other = min(value + 1, values - 1)
            for term in range(len(pairs)):  # Side by side, they stay in the first-level cache.
                store(pairs, (term, 0), load(terms, (group, term, value)))
                store(pairs, (term, 1), load(terms, (group, term, other)))
            for use in range(uses):
                start, row = divmod(use, len(weights))
                first = second = splat(0.0)
                for term in range(weights.shape[1]):
                    first += weights[row, term] * load(pairs, (start + term, 0))
                    second += weights[row, term] * load(pairs, (start + term, 1))
                store(sums, (group, use, value), first)
                store(sums, (group, use, other), second)
