"""The random streams of evaluation, which are always drawn on the host."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mimo.kernels.jit import kernel
from mimo.kernels.lanes import WIDTH, Floats, Words, allocate, groups_of
from mimo.link.sampler import Draw, Sampler, block_size
from mimo.stats.draws import block_key
from mimo.stats.generator import box_muller, fill


def draw_block(sampler: Sampler, seed: int, block: int) -> Draw:
    """Draw one whole block, which depends on nothing but its number, the seed and the link."""
    link = sampler.link
    keys = (block_key(seed, link.key, "test", block, name) for name in ("bits", "channel", "noise"))
    return sampler.draw(block_size(link), *map(HostDice, keys))


class HostDice:
    """One stream, several times faster than a NumPy generator, whose draws would be most of ZF."""

    def __init__(self, key: NDArray[np.uint64]) -> None:
        self._key, self._lanes_used = key, 0

    def normal(self, *shape: int, deviation: float = 1.0) -> Floats:
        words = self._words(2 * WIDTH * groups_of(-(-math.prod(shape) // 2)))
        box_muller(words.reshape(-1, 2, WIDTH))
        values = words.view(np.float32)[: math.prod(shape)].reshape(shape)
        values *= deviation * math.sqrt(2)
        return values

    def integers(self, stop: int, *shape: int) -> NDArray[Any]:
        size = math.prod(shape)
        if stop <= 256 and stop.bit_count() == 1:
            return self._words(-(-size // 4)).view(np.uint8)[:size].reshape(shape) & (stop - 1)
        return self._words(2 * size).view(np.uint64).reshape(shape) % stop

    def gamma(self, orders: NDArray[np.float64], count: int) -> Floats:
        values, done = np.empty((len(orders), count), np.float32), 0
        while done < values.size:
            tries = (values.size - done) * 17 // 16 + 64  # At most one in twenty is rejected.
            done = _accept(orders, self.normal(tries), self._words(tries), values, done)
        return values

    def _words(self, count: int) -> Words:
        words = allocate(1, groups_of(count), dtype=np.int32)
        fill(self._key, self._lanes_used, words)
        self._lanes_used += WIDTH
        return words.reshape(-1)[:count]


@kernel
def _accept(orders: Any, normals: Floats, words: Words, values: Floats, done: int) -> int:
    """Go on filling `values` with gamma variates, by Marsaglia and Tsang's rejection method.

    Row k has the order orders[k], which is 1/2 or at least 1. Returns how many are now filled.
    """
    count, used = values.shape[1], 0
    for row in range(done // count, len(orders)):
        d, column = orders[row] - 1 / 3, done - row * count
        c = 1 / math.sqrt(9 * d)
        while column < count and used < len(normals):
            x, u = float(normals[used]), (words[used] + (2**31 + 0.5)) * 2.0**-32
            v = (1 + c * x) ** 3
            used += 1
            if orders[row] < 1:
                values[row, column] = max(x * x / 2, 1e-30)
                column += 1
            # The first test is a cheap bound on the second, and tight for every order.
            elif v > 0 and (
                u < 1 - x**4 / (108 * d * min(1 + c * x, 1.0))
                or math.log(u) < x * x / 2 + d * (1 - v + math.log(v))
            ):
                values[row, column] = d * v
                column += 1
        done = row * count + column
        if column < count:
            break
    return done
