"""Uniform words and Gaussian values, a generator for each SIMD lane.

The generator is Chris Doty-Humphrey's SFC32, the 32-bit sibling of NumPy's SFC64.
"""

import math

import numpy as np
from numpy.typing import NDArray

from mimo.kernels.jit import kernel
from mimo.kernels.lanes import (
    WIDTH,
    Floats,
    Lanes,
    Words,
    bits_of,
    from_bits,
    load,
    splat,
    sqrt,
    store,
    to_float,
    where,
)

_State = tuple[Lanes, Lanes, Lanes]

_ONE, _ROOT_HALF = 0x3F800000, 0x3F3504F3  # The bits of 1 and of sqrt(1/2) in float32.


@kernel
def fill(key: NDArray[np.uint64], first_frame: int, words: Words) -> None:
    """Fill shape (groups, rows, WIDTH). Each lane is seeded by the key and its frame's number."""
    seeds = np.empty((4, WIDTH), np.int32)
    for group in range(words.shape[0]):
        state = _seeded(key, first_frame + group * WIDTH, seeds)
        for row in range(words.shape[1]):
            word, state = _next(state, row)
            store(words, (group, row), word)


@kernel
def fill_normal(key: NDArray[np.uint64], first_frame: int, rms: np.float32, values: Floats) -> None:
    """Fill shape (groups, pairs, 2, WIDTH) with CN(0, rms^2), from the words that `fill` gives."""
    seeds = np.empty((4, WIDTH), np.int32)
    for group in range(values.shape[0]):
        state = _seeded(key, first_frame + group * WIDTH, seeds)
        for pair in range(values.shape[1]):
            first, state = _next(state, 2 * pair)
            second, state = _next(state, 2 * pair + 1)
            real, imag = box_muller(first, second)
            store(values, (group, pair, 0), real * rms)
            store(values, (group, pair, 1), imag * rms)


@kernel
def fill_triangular(key: NDArray[np.uint64], first_frame: int, height: int, values: Floats) -> None:
    """Fill shape (groups, matrices, rows, columns, 2, WIDTH) with R of H = QR (Bartlett 1933).

    H has `height` rows of CN(0, 1), and so has R above its diagonal. The square of R's k-th
    diagonal entry is a sum of height - k exponential values, each minus the log of a uniform one.
    """
    seeds = np.empty((4, WIDTH), np.int32)
    groups, matrices, rows, columns = values.shape[:4]
    for group in range(groups):
        state, used = _seeded(key, first_frame + group * WIDTH, seeds), 0
        for matrix in range(matrices):
            for row in range(rows):
                half_square, product = splat(0.0), splat(1.0)
                for left in range(height - row - 1, -1, -1):
                    word, state = _next(state, used)
                    product *= to_float(word >> 1) * 2.0**-31 + 2.0**-32
                    used += 1
                    if left & 3 == 0:  # Four at a time stay within float32's range.
                        half_square, product = half_square + _half_exponential(product), splat(1.0)
                for column in range(columns):
                    real, imag = splat(0.0), splat(0.0)
                    if column == row:
                        real = sqrt(half_square + half_square)
                    elif column > row:
                        first, state = _next(state, used)
                        second, state = _next(state, used + 1)
                        (real, imag), used = box_muller(first, second), used + 2
                    store(values, (group, matrix, row, column, 0), real)
                    store(values, (group, matrix, row, column, 1), imag)


@kernel(inline="always")
def _seeded(key: NDArray[np.uint64], first_frame: int, seeds: Words) -> _State:
    for lane in range(WIDTH):
        frame = np.uint64(first_frame + lane)
        for half in range(2):  # SplitMix64 is one-to-one, so no two frames start alike.
            z = key[half] + frame * np.uint64(0x9E3779B97F4A7C15)
            z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
            z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
            z ^= z >> np.uint64(31)
            seeds[2 * half, lane] = z
            seeds[2 * half + 1, lane] = z >> np.uint64(32)
    return load(seeds, 0), load(seeds, 1), load(seeds, 2)


@kernel(inline="always")
def _next(state: _State, counter: int) -> tuple[Lanes, _State]:
    a, b, c = state
    word = a + b + counter
    return word, (b ^ (b >> 9), c + (c << 3), ((c << 21) | (c >> 11)) + word)


@kernel(inline="always")
def _half_exponential(u: Lanes) -> Lanes:
    """Return -ln(u) / 2, but not 0: a channel of exactly zero would have no direction."""
    # Write u = m 2^k with m within a factor sqrt(2) of 1; then ln m = 2 atanh((m-1)/(m+1)).
    shifted = bits_of(u) + (_ONE - _ROOT_HALF)
    k, m = to_float((shifted >> 23) - 127), from_bits((shifted & 0x7FFFFF) + _ROOT_HALF)
    s = (m - 1.0) / (m + 1.0)
    s2 = s * s
    half = k * (-math.log(2) / 2) - s * (1.0 + s2 * (1 / 3 + s2 * (1 / 5 + s2 * (1 / 7))))
    return where(half > 2.0**-27, half, splat(2.0**-27))


@kernel(inline="always")
def box_muller(first: Lanes, second: Lanes) -> tuple[Lanes, Lanes]:
    """Turn two uniform words into the parts of CN(0, 1) (Box and Muller 1958).

    The value is sqrt(-ln u) exp(j angle). u has 39 bits, which reach 7.4 standard deviations and
    leave out a probability of 1e-12. The angle has the other 24. Both series are good to float32.
    """
    u = to_float(first >> 1) * 2.0**-31 + (to_float(second & 255) * 2.0**-39 + 2.0**-40)
    radius = sqrt(_half_exponential(u))

    # An angle of pi/4 + t lies in the first quadrant, and two sign bits move it to any other.
    t = to_float((second >> 8) & 0x3FFFFF) * (math.pi / 2**23) + (2.0**-24 - 0.25) * math.pi
    t2 = t * t
    sine = t * (1.0 + t2 * (-1 / 6 + t2 * (1 / 120 + t2 * (-1 / 5040))))
    cosine = 1.0 + t2 * (-1 / 2 + t2 * (1 / 24 + t2 * (-1 / 720 + t2 * (1 / 40320))))
    return (
        from_bits(bits_of(radius * (cosine - sine)) ^ (second & -(2**31))),
        from_bits(bits_of(radius * (cosine + sine)) ^ ((second << 1) & -(2**31))),
    )
