"""Layered belief propagation (Hocevar 2004) in 16-bit integers, one block at a time.

A belief is log P(0) / P(1) in units of 1 / SCALE, so its sign bit is the decided bit. Messages are
bounded so that no sum overflows: a column has at most 30 edges.
"""

from typing import Any

import numpy as np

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


@kernel(_nrt=False)
def decode_blocks(
    layout: Layout, iterations: int, selected: Any, sent: Any, received: Any, channel: Any,
    prefixes: Any, memories: Any, keep: bool, bits: Any, posteriors: Any, taken: Any, solved: Any,
) -> None:  # fmt: skip
    """Decode each row of `received` into the same row of the last four arrays."""
    for block in range(len(received)):
        memory = memories[block if keep else 0]
        if not keep:
            for i in range(len(memory)):
                memory[i] = 0
        for i in range(len(selected)):
            channel[selected[i]] = 0
        for i in range(len(selected)):
            value = np.int32(np.rint(min(max(received[block, i], -LIMIT), LIMIT)))
            channel[selected[i]] = min(max(channel[selected[i]] + value, -LIMIT), LIMIT)
        for i in range(len(layout.entries)):
            memory[layout.entries[i]] += channel[layout.owners[i]]
        taken[block], solved[block] = 0, False
        while taken[block] < iterations and not solved[block]:
            _iterate(layout.z, layout.degrees, layout.reads, layout.writes, memory, prefixes)
            taken[block] += 1
            solved[block] = _is_codeword(layout.z, layout.degrees, layout.rests, memory)
        for i in range(bits.shape[1]):
            bits[block, i] = memory[layout.homes[i]] < 0
        for i in range(posteriors.shape[1]):
            posteriors[block, i] = -memory[sent[i]]
        if keep:
            for i in range(len(layout.entries)):
                memory[layout.entries[i]] -= channel[layout.owners[i]]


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
