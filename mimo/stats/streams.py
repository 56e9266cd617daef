"""The random streams of evaluation, several times faster than NumPy's. Both are a `Stream`."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mimo.kernels.jit import kernel
from mimo.kernels.lanes import WIDTH, Floats, Words, allocate, groups_of
from mimo.stats.generator import fill, fill_normal, fill_triangular


class BlockStream:
    """The values of a block of frames that is always drawn whole. The batch is one axis."""

    def __init__(self, key: NDArray[np.uint64], frames: int) -> None:
        self._key, self._frames, self._lanes_used = key, frames, 0

    def normal(self, *shape: int, deviation: float = 1.0) -> Floats:
        return self._normal(math.prod(shape) * self._frames, deviation).reshape(
            *shape, self._frames
        )

    def integers(self, stop: int, *shape: int) -> NDArray[Any]:
        size = math.prod(shape := (*shape, self._frames))
        if stop <= 256 and stop.bit_count() == 1:
            return self._words(-(-size // 4)).view(np.uint8)[:size].reshape(shape) & (stop - 1)
        return self._words(2 * size).view(np.uint64).reshape(shape) % stop

    def gamma(self, orders: NDArray[np.float64]) -> Floats:
        values, done = np.empty((len(orders), self._frames), np.float32), 0
        while done < values.size:
            tries = (values.size - done) * 17 // 16 + 64  # At most one in twenty is rejected.
            done = _accept(orders, self._normal(tries, 1.0), self._words(tries), values, done)
        return values

    def _normal(self, count: int, deviation: float) -> Floats:
        values = allocate(1, groups_of(-(-count // 2)), 2)
        fill_normal(self._key, self._fresh_lanes(), _rms(deviation), values)
        return values.reshape(-1)[:count]

    def _words(self, count: int) -> Words:
        words = allocate(1, groups_of(count), dtype=np.int32)
        fill(self._key, self._fresh_lanes(), words)
        return words.reshape(-1)[:count]

    def _fresh_lanes(self) -> int:
        self._lanes_used += WIDTH
        return self._lanes_used - WIDTH


class FrameStream:
    """The values of long frames. The batch axes are (groups, channel uses, WIDTH).

    Each frame has a generator of its own, seeded by the key and the frame's number. So any range
    costs only its own frames, and a longer frame only appends.
    """

    def __init__(self, key: NDArray[np.uint64], trials: range, uses: int = 1) -> None:
        self._key, self._trials, self._uses = key, trials, uses

    def words(self, *shape: int) -> Words:
        """Draw uniform 32-bit words, laid out for kernels: shape (groups, uses, *shape, WIDTH)."""
        words = allocate(groups_of(len(self._trials)), self._uses, *shape, dtype=np.int32)
        fill(self._fresh_key(), self._trials.start, words.reshape(len(words), -1, WIDTH))
        return words

    def uniform(self, *shape: int) -> NDArray[np.float64]:
        return _batch_last((self.words(*shape) + (2**31 + 0.5)) / 2**32)

    def normal(self, *shape: int, deviation: float = 1.0) -> Floats:
        size, groups = math.prod(shape), groups_of(len(self._trials))
        values = allocate(groups, self._uses, size + size % 2)
        pairs = values.reshape(groups, -1, 2, WIDTH)
        fill_normal(self._fresh_key(), self._trials.start, _rms(deviation), pairs)
        return _batch_last(values[:, :, :size].reshape(groups, self._uses, *shape, WIDTH))

    def integers(self, stop: int, *shape: int) -> NDArray[Any]:
        high, low = np.moveaxis(self.words(2, *shape).view(np.uint32).astype(np.uint64), 2, 0)
        return _batch_last((high << 32 | low) % stop)

    def gamma(self, orders: NDArray[np.float64]) -> NDArray[Any]:
        from scipy.special import gammaincinv

        return np.asarray(gammaincinv(orders[:, None, None, None], self.uniform(len(orders))))

    def triangular(self, height: int, width: int) -> Floats:
        """Draw the nonzero rows of R, where QR is a matrix of CN(0, 1), laid out for kernels."""
        values = allocate(groups_of(len(self._trials)), self._uses, min(height, width), width, 2)
        fill_triangular(self._fresh_key(), self._trials.start, height, values)
        return values

    def _fresh_key(self) -> NDArray[np.uint64]:
        key, self._key = self._key, self._key.take((3, 0, 1, 2)) + np.uint64(1)
        return key


def in_lanes(values: NDArray[Any]) -> Floats:
    """Lay a `FrameStream`'s values out as kernels read them. Untouched values are not copied."""
    return np.ascontiguousarray(values.transpose(-3, -2, *range(values.ndim - 3), -1), np.float32)


def _batch_last(values: NDArray[Any]) -> NDArray[Any]:
    return values.transpose(*range(2, values.ndim - 1), 0, 1, -1)


def _rms(deviation: float) -> np.float32:
    """Return that of a complex value whose parts have this deviation."""
    return np.float32(deviation * math.sqrt(2))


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
