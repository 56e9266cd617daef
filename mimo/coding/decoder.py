"""Layered belief propagation (Hocevar 2004) in 16-bit integers, one block at a time.

A belief is log P(0) / P(1) in units of 1 / SCALE, so its sign bit is the decided bit. Messages are
bounded so that no sum overflows: a column has at most 30 edges.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mimo.coding.layout import Layout
from mimo.kernels.jit import kernel
from mimo.kernels.lanes import WIDTH
from mimo.kernels.shorts import (
    Shorts,
    any_negative,
    excess,
    load,
    magnitude,
    maximum,
    minimum,
    store,
)

SCALE = 32
LIMIT = 20 * SCALE  # Of a message, and of what the channel says of a bit.
CERTAIN = 2**15 - 1 - 30 * LIMIT  # What is known of a filler.
KNEE = 5 * SCALE // 2
MAX_DEGREE = 19


class Decoded(NamedTuple):
    """What the decoder made of a batch.

    Attributes:
        bits: The decided information bits, shape (k, blocks).
        solved: Whether each block ended on a codeword, though perhaps not the one sent.
        iterations: How many each block took.
        posteriors: The LLRs of the bits sent, shape (n, blocks), or no rows if not asked for.
    """

    bits: NDArray[np.uint8]
    solved: NDArray[np.bool_]
    iterations: NDArray[np.int32]
    posteriors: NDArray[np.float32]


@kernel(_nrt=False)
def decode_blocks(
    layout: Layout,
    iterations: int,
    received: Any,
    bounds: Any,
    wanted: Any,
    memories: Any,
    keep: bool,
    prefixes: Any,
    result: Decoded,
) -> None:
    """Decode each row of `received` into that row of each array of `result`.

    Args:
        received: What the channel says of each entry of the home slots, in units of belief.
        bounds: The least and the most that it may say of each.
        wanted: The addresses of the beliefs that go into `result.posteriors`, in those units.
        memories: With `keep`, one for each block, which holds all but the channel's share before
            and after. Otherwise one for all.
        prefixes: Room for `MAX_DEGREE` SIMD values.
    """
    for block in range(len(received)):
        memory = memories[block if keep else 0]
        for i in range(0 if keep else layout.size):
            memory[i] = 0
        _add_channel(memory, received[block], bounds, 1)
        taken, solved = 0, False
        while taken < iterations and not solved:
            _iterate(layout.z, layout.degrees, layout.reads, layout.writes, memory, prefixes)
            taken, solved = taken + 1, _is_codeword(layout.z, layout.degrees, layout.rests, memory)
        result.iterations[block], result.solved[block] = taken, solved
        for i in range(result.bits.shape[1]):
            result.bits[block, i] = memory[layout.homes[i]] < 0
        for i in range(len(wanted)):
            result.posteriors[block, i] = -memory[wanted[i]]
        if keep:
            _add_channel(memory, received[block], bounds, -1)


@kernel(_nrt=False)
def _add_channel(memory: Any, received: Any, bounds: Any, sign: int) -> None:
    beliefs = memory[len(memory) - len(received) :]
    for i in range(len(received)):
        value = np.int32(np.rint(min(max(received[i], bounds[0, i]), bounds[1, i])))
        beliefs[i] += sign * value


@kernel(_nrt=False)
def _iterate(z: int, degrees: Any, reads: Any, writes: Any, memory: Any, prefixes: Any) -> None:
    """Update every check once, by a forward and a backward pass over its edges."""
    first = 0
    for degree in degrees:
        top = first
        for _ in range(0, z, WIDTH):
            last = first + degree - 1
            head = signs = _incoming(memory, reads, first)
            forward = magnitude(head)
            for step in range(first + 1, last):
                store(prefixes, (step - first) * WIDTH, forward)
                value = _incoming(memory, reads, step)
                signs, forward = signs ^ value, _box_plus(forward, magnitude(value))
            value = _incoming(memory, reads, last)
            signs, backward = signs ^ value, magnitude(value)
            _answer(memory, writes, last, value, signs, forward)
            for step in range(last - 1, first, -1):
                value = _incoming(memory, reads, step)
                others = _box_plus(load(prefixes, (step - first) * WIDTH), backward)
                _answer(memory, writes, step, value, signs, others)
                backward = _box_plus(backward, magnitude(value))
            _answer(memory, writes, first, head, signs, backward)
            first = last + 1
        for step in range(top, top + degree):
            slot = writes[np.uintp(step)]
            store(memory, slot + z, load(memory, slot))


@kernel(_nrt=False, forceinline=True)
def _incoming(memory: Any, reads: Any, step: int) -> Shorts:
    """Return the bits' beliefs without what these checks last told them."""
    return load(memory, reads[np.uintp(step)]) - load(memory, step * WIDTH)


@kernel(_nrt=False, forceinline=True)
def _answer(
    memory: Any, writes: Any, step: int, incoming: Shorts, signs: Shorts, size: Shorts
) -> None:
    """Send messages of this size, with the product of the other edges' signs."""
    negative = (signs ^ incoming) >> 15
    message = (minimum(size, LIMIT) ^ negative) - negative
    store(memory, step * WIDTH, message)
    store(memory, writes[np.uintp(step)], incoming + message)


@kernel(_nrt=False, forceinline=True)
def _box_plus(a: Shorts, b: Shorts) -> Shorts:
    """Return the reliability of the sum of two bits whose reliabilities are a and b.

    That is min(a, b) + c(a + b) - c(|a - b|) with c(x) = log(1 + exp(-x)), for which we take
    max(0, 5/8 - x/4) (Richter, Schmidt, Bossert and Costa 2005).
    """
    low = minimum(a, b)
    return low - minimum(excess(KNEE, maximum(a, b) - low) >> 2, low >> 1)


@kernel(_nrt=False)
def _is_codeword(z: int, degrees: Any, rests: Any, memory: Any) -> bool:
    first = 0
    for degree in degrees:
        for _ in range(0, z, WIDTH):
            signs = load(memory, rests[first])
            for step in range(first + 1, first + degree):
                signs = signs ^ load(memory, rests[np.uintp(step)])
            if any_negative(signs):
                return False
            first += degree
    return True
