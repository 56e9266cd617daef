"""Maximum-likelihood decoding (Viterbi 1967), a lane per frame: one kernel for every trellis.

The metric of a branch that sends x is |y - Hx|^2, computed as that difference, because expanding
the square would lose deep fades to rounding. Branches that send the same x share a label, and so
a metric: ambiguous paths tie exactly, and the tie always goes to the same one.

The antennas are split in two halves, Hx = H_a x_a + H_b x_b. A half has few distinct values even
when x has thousands, so their tables stay in cache, and fast fading can afford to refill them.
"""

from functools import lru_cache
from itertools import groupby
from typing import NamedTuple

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
    store,
    where,
)
from mimo.kernels.scratch import scratch
from mimo.sttc.code import Code
from mimo.sttc.encoder import words_of
from mimo.sttc.trellis import build_trellis, phasors

Indices = NDArray[np.uint32]

_RENORMALISE_EVERY = 32  # Steps. Path metrics grow, and float32 would stop resolving them.


class _Tables(NamedTuple):
    halves: Floats  # What each half sends, first halves first: shape (tx, halves, 2).
    firsts: int  # How many first halves there are.
    twins: Indices  # Labels 2k and 2k + 1 share a first half. Row k has it, then their second ones.
    branches: Indices  # (previous state, label): (data or tail, states, psk, 2), flattened.
    memories: tuple[int, ...]  # Of each input bit, least significant first.


def viterbi(
    code: Code, length: int, signal: Floats, noise: Floats, scale: Floats, channel: Floats
) -> Words:
    """Find the input whose path, from and to state zero, is nearest to signal + scale * noise.

    The sum is formed here only to spare a pass over memory: nothing else reads its terms.

    Args:
        code: The code.
        length: Data symbols in a frame. The tail follows them.
        signal: Shape (groups, at least length + tail, rx, 2, WIDTH).
        noise: Likewise.
        scale: Shape (groups, WIDTH). Its length decides how many groups are decoded.
        channel: Shape (groups, 1 or at least length + tail, rx, tx, 2, WIDTH).

    Returns:
        Packed symbols, tail included, shape (groups, words, WIDTH).
    """
    steps = length + code.tail
    decided = np.empty((len(scale), words_of(steps), WIDTH), np.int32)
    _viterbi(*decoder_tables(code), length, steps, signal, noise, scale, channel, decided)
    return decided


def branch_labels(code: Code) -> tuple[NDArray[np.intp], list[tuple[int, ...]]]:
    """Return each branch's label, shape (states, psk), and what each label sends.

    Labels come in twins that share a first half. An odd one out is its own twin.
    """
    outputs = list(map(tuple, build_trellis(code).output.reshape(-1, code.tx).tolist()))
    sent: list[tuple[int, ...]] = []
    for _, sharing in groupby(sorted(set(outputs)), lambda output: output[: code.tx // 2]):
        sent += sharing
        sent += sent[-1:] * (len(sent) % 2)
    labels = {output: label for label, output in enumerate(sent)}
    return np.array([labels[output] for output in outputs]).reshape(-1, code.psk), sent


@lru_cache(maxsize=1024)
def decoder_tables(code: Code) -> _Tables:
    """Arrange the trellis by the branches into each state, and their outputs by halves."""
    trellis, split = build_trellis(code), code.tx // 2
    labels, sent = branch_labels(code)
    firsts, first = np.unique([output[:split] for output in sent], axis=0, return_inverse=True)
    seconds, second = np.unique([output[split:] for output in sent], axis=0, return_inverse=True)
    indices = np.zeros((len(firsts) + len(seconds), code.tx), int)
    indices[: len(firsts), :split], indices[len(firsts) :, split:] = firsts, seconds
    twins = np.column_stack([first[::2], len(firsts) + second.reshape(-1, 2)])

    # A branch into a state is named by its choice: the bits that fall out of the registers.
    state, symbol = np.divmod(np.arange(labels.size), code.psk)
    choice, offset = 0 * state, 0
    for bit, memory in enumerate(reversed(code.memories)):
        choice |= ((state >> offset if memory else symbol >> bit) & 1) << bit
        offset += memory
    branches = np.empty((2, code.states, code.psk, 2), np.uint32)
    into = trellis.next_state.ravel()
    branches[:, into, choice, 0] = state
    # Ending in state zero does not force a bit with a short memory to be zero all through the
    # tail. So there, branches with any other input get a spare label that is infinitely far.
    branches[:, into, choice, 1] = labels.ravel(), np.where(symbol == 0, labels.ravel(), len(sent))

    return _Tables(
        np.ascontiguousarray(phasors(code)[indices.T], np.complex64)[..., None].view(np.float32),
        len(firsts),
        twins.astype(np.uint32).ravel(),
        branches.ravel(),
        code.memories[::-1],
    )


@kernel
def _viterbi(
    halves: Floats,
    firsts: int,
    twins: Indices,
    branches: Indices,
    memories: tuple[int, ...],
    length: int,
    steps: int,
    signal: Floats,
    noise: Floats,
    scale: Floats,
    channel: Floats,
    decided: Words,
) -> None:
    states, labels, field = 1 << sum(memories), len(twins) // 3 * 2, 1 << len(memories) - 1
    faded, metrics = working_tables(halves, labels + 1, channel)
    paths = scratch((2, states), np.float32)  # Before and after a step, in turn.
    # A choice takes a field of 1, 2 or 4 bits, so that none straddles two words.
    choices = scratch((steps, (states * field + 31) // 32), np.int32)
    store(metrics, labels, np.inf)

    for group in range(decided.shape[0]):
        for state in range(states):
            store(paths, (0, state), np.inf if state else 0.0)
        for step in range(steps):
            for r in range(channel.shape[2]):
                sigma, real, imag = load(scale, group), (group, step, r, 0), (group, step, r, 1)
                y_real = load(signal, real) + sigma * load(noise, real)
                y_imag = load(signal, imag) + sigma * load(noise, imag)
                table = fade_halves(halves, firsts, channel, group, step, r, faded)
                add_distances(y_real, y_imag, r, faded, table, twins, metrics)
            _select(branches, int(step >= length), memories, metrics, step, paths, choices)
            if (step + 1) % _RENORMALISE_EVERY == 0:
                _renormalise(paths, ~step & 1)
        _trace_back(memories, choices, group, decided)


@kernel(inline="always")
def working_tables(halves: Floats, labels: int, channel: Floats) -> tuple[Floats, Floats]:
    """Return room for the faded halves, and for the labels' metrics."""
    tables = channel.shape[2] if channel.shape[1] == 1 else 1
    return scratch((tables, 2 * halves.shape[1]), np.float32), scratch((labels,), np.float32)


@kernel(inline="always")
def fade_halves(
    halves: Floats, firsts: int, channel: Floats, group: int, step: int, r: int, faded: Floats
) -> int:
    """Tabulate what each half contributes at receive antenna r, and say which table holds it.

    A constant channel keeps a table for each antenna. A changing one refills a single table.
    """
    tx, count, table = halves.shape[0], halves.shape[1], r if channel.shape[1] == 1 else 0
    for i in range(tx if step < channel.shape[1] else 0):
        h_real = load(channel, (group, step, r, i, 0))
        h_imag = load(channel, (group, step, r, i, 1))
        first, last = (0, firsts) if i < tx // 2 else (firsts, count)
        for half in range(first, last):
            real, imag = splat(0.0), splat(0.0)
            if i != 0 and i != tx // 2:
                real, imag = load(faded, (table, 2 * half)), load(faded, (table, 2 * half + 1))
            x_real, x_imag = halves[i, np.uint64(half), 0], halves[i, np.uint64(half), 1]
            store(faded, (table, 2 * half), real + h_real * x_real - h_imag * x_imag)
            store(faded, (table, 2 * half + 1), imag + h_real * x_imag + h_imag * x_real)
    return table


@kernel(inline="always")
def add_distances(
    y_real: Lanes, y_imag: Lanes, r: int, faded: Floats, table: int, twins: Indices, metrics: Floats
) -> None:
    """Add receive antenna r's share to each label's metric. The first antenna starts the sum."""
    for twin in range(len(twins) // 3):
        first = twins[np.uint64(3 * twin)]
        rest_real = y_real - load(faded, (table, 2 * first))
        rest_imag = y_imag - load(faded, (table, 2 * first + 1))
        for k in range(2):
            second, label = twins[np.uint64(3 * twin + 1 + k)], 2 * twin + k
            real = rest_real - load(faded, (table, 2 * second))
            imag = rest_imag - load(faded, (table, 2 * second + 1))
            metric = real * real + imag * imag
            store(metrics, label, metric + load(metrics, label) if r else metric)


@kernel(inline="always")
def _select(
    branches: Indices,
    part: int,
    memories: tuple[int, ...],
    metrics: Floats,
    step: int,
    paths: Floats,
    choices: Words,
) -> None:
    """Add, compare, select. Non-negative floats order like their bits, which compare faster."""
    # A tuple's length is part of its type, so each PSK order gets its loops unrolled.
    states, psk = paths.shape[1], 1 << len(memories)
    old, new, field = step & 1, ~step & 1, psk // 2
    per_word = min(32 // field, states)
    for row in range(choices.shape[1]):
        word = splat(0)
        for state in range((row + 1) * per_word - 1, row * per_word - 1, -1):
            best, choice = splat(0), splat(0)
            for k in range(psk):
                entry = 2 * ((part * states + state) * psk + k)
                before = load(paths, (old, branches[np.uint64(entry)]))
                candidate = bits_of(before + load(metrics, branches[np.uint64(entry + 1)]))
                choice = where(candidate < best, k, choice) if k else choice
                best = where(candidate < best, candidate, best) if k else candidate
            store(paths, (new, state), from_bits(best))
            word = word << field | choice
        store(choices, (step, row), word)


@kernel(inline="always")
def _renormalise(paths: Floats, side: int) -> None:
    least = splat(np.inf)
    for state in range(paths.shape[1]):
        path = load(paths, (side, state))
        least = where(path < least, path, least)
    for state in range(paths.shape[1]):
        store(paths, (side, state), load(paths, (side, state)) - least)


@kernel(inline="always")
def _trace_back(memories: tuple[int, ...], choices: Words, group: int, decided: Words) -> None:
    """Run the registers in reverse from state zero: lanes cannot look states up in a table."""
    state, packed = splat(0), splat(0)
    for step in range(choices.shape[0] - 1, -1, -1):
        position, word = state << len(memories) - 1, load(choices, (step, 0))
        for other in range(1, choices.shape[1]):
            word = where(position >> 5 == other, load(choices, (step, other)), word)
        choice, earlier, offset = word >> (position & 31), splat(0), 0
        packed <<= 4
        for bit in range(len(memories)):
            mask = (1 << memories[bit]) - 1
            window = ((state >> offset) & mask) << 1 | (choice >> bit) & 1
            packed |= (window >> memories[bit]) << bit
            earlier |= (window & mask) << offset
            offset += memories[bit]
        state = earlier
        if step & 7 == 0:
            store(decided, (group, step >> 3), packed)
