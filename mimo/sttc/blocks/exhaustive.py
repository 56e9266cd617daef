"""Trying every word of a block code, a lane per block.

A word is two halves, x = (u, v). Its cost x'Gx / 2 - z'x is that of u alone, plus that of v alone,
plus u'Gv. Only the last term is worked out for each word.
"""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from mimo.kernels.jit import kernel
from mimo.kernels.lanes import WIDTH, Lanes, Words, allocate, load, splat, store, to_double, where
from mimo.sttc.blocks.alphabet import Alphabet, Digits
from mimo.sttc.blocks.code import BlockCode
from mimo.sttc.blocks.equivalent import Reals

Places = NDArray[np.intp]


@lru_cache(maxsize=32)
def codebook(alphabet: Alphabet, length: int) -> tuple[Digits, Reals]:
    """Return every word of `length` digits: the digits as columns, and the unknowns as rows."""
    digits = np.indices((alphabet.size,) * length, np.uint8).reshape(length, alphabet.size**length)
    return digits, np.ascontiguousarray(alphabet.values(digits).T)


def try_every_word(code: BlockCode, grams: Reals, matched: Reals, channels: Places) -> Digits:
    """Return each block's best digits. The arguments are those of `Decoder`."""
    half, size = code.digits // 2, code.unknowns
    firsts, seconds = (codebook(code.alphabet, each)[1] for each in (half, code.digits - half))
    g, z, cross, costs = (allocate(n, dtype=float) for n in (size**2, size, size, len(seconds)))
    best = allocate(-(-len(channels) // WIDTH), dtype=np.int32)
    flat = np.ascontiguousarray(grams).reshape(size**2, -1)
    _search(
        flat, np.ascontiguousarray(matched), channels, firsts, seconds, g, z, cross, costs, best
    )
    return codebook(code.alphabet, code.digits)[0].take(best.ravel()[: len(channels)], axis=1)


@kernel
def _search(
    grams: Reals,
    matched: Reals,
    channels: Places,
    firsts: Reals,
    seconds: Reals,
    g: Reals,
    z: Reals,
    cross: Reals,
    second_costs: Reals,
    best: Words,
) -> None:
    """`g` holds the lower triangle of a group's G, and `cross` the second half of Gu."""
    size, split, zero = len(z), firsts.shape[1], to_double(splat(0.0))
    for group in range(len(best)):
        for lane in range(WIDTH):
            block = min(group * WIDTH + lane, len(channels) - 1)
            for i in range(size):
                z[i, lane] = matched[i, block]
                for entry in range(i * size, i * size + i + 1):
                    g[entry, lane] = grams[entry, channels[block]]
        for v in range(len(seconds)):
            store(second_costs, v, _cost(g, z, seconds, v, split))
        least, winner = zero + np.inf, splat(0)
        for u in range(len(firsts)):
            own = _cost(g, z, firsts, u, 0)
            for j in range(size - split):
                total = zero
                for i in range(split):
                    total += load(g, (split + j) * size + i) * firsts[u, i]
                store(cross, j, total)
            for v in range(len(seconds)):
                cost = own + load(second_costs, v)
                for j in range(size - split):
                    cost += load(cross, j) * seconds[v, j]
                winner = where(cost < least, u * len(seconds) + v, winner)
                least = where(cost < least, cost, least)
        store(best, group, winner)


@kernel
def _cost(g: Reals, z: Reals, halves: Reals, row: int, start: int) -> Lanes:
    """Return the cost of a word that is one of `halves` from `start` on, and otherwise zero."""
    cost = to_double(splat(0.0))
    for i in range(halves.shape[1]):
        corner = (start + i) * len(z) + start
        slope = load(g, corner + i) * (halves[row, i] / 2) - load(z, start + i)
        for j in range(i):
            slope += load(g, corner + j) * halves[row, j]
        cost += slope * halves[row, i]
    return cost
