"""Maximum-likelihood decoding (Viterbi 1967), a lane per frame: one kernel for every trellis.

The metric of a branch that sends x is |y - Hx|^2, computed as that difference, because expanding
the square would lose deep fades to rounding. Branches that send the same x share a label, and so
a metric: ambiguous paths tie exactly, and the tie always goes to the same one.

The antennas are split in two halves, Hx = H_a x_a + H_b x_b. A half has few distinct values even
when x has thousands, so their tables stay in cache, and fast fading can afford to refill them.
"""

from functools import lru_cache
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
from mimo.sttc.code import Code
from mimo.sttc.encoder import words_of
from mimo.sttc.trellis import build_trellis, phasors

Indices = NDArray[np.uint32]

_RENORMALISE_EVERY = 32  # Steps. Path metrics grow, and float32 would stop resolving them.


class _Tables(NamedTuple):
    halves: Floats  # What each half sends, first halves first: shape (halves, tx, 2).
    starts: Indices  # Labels starts[a] to starts[a + 1] have first half a.
    partners: Indices  # The second half of each label.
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


@lru_cache(maxsize=1024)
def decoder_tables(code: Code) -> _Tables:
    """Arrange the trellis by the branches into each state, and their outputs by halves."""
    trellis, split = build_trellis(code), code.tx // 2
    outputs = list(map(tuple, trellis.output.reshape(-1, code.tx).tolist()))
    labels = {output: label for label, output in enumerate(sorted(set(outputs)))}
    firsts = [output[:split] for output in labels]
    seconds = {half: i for i, half in enumerate(sorted({output[split:] for output in labels}))}
    distinct = sorted(set(firsts))
    indices = np.zeros((len(distinct) + len(seconds), code.tx), int)
    indices[: len(distinct), :split], indices[len(distinct) :, split:] = distinct, list(seconds)

    # A branch into a state is named by its choice: the bits that fall out of the registers.
    state, symbol = np.divmod(np.arange(len(outputs)), code.psk)
    choice, offset = 0 * state, 0
    for bit, memory in enumerate(reversed(code.memories)):
        choice |= ((state >> offset if memory else symbol >> bit) & 1) << bit
        offset += memory
    label = np.array([labels[output] for output in outputs])
    branches = np.empty((2, code.states, code.psk, 2), np.uint32)
    into = trellis.next_state.ravel()
    branches[:, into, choice, 0] = state
    # Ending in state zero does not force a bit with a short memory to be zero all through the
    # tail. So there, branches with any other input get a spare label that is infinitely far.
    branches[:, into, choice, 1] = label, np.where(symbol == 0, label, len(labels))

    return _Tables(
        phasors(code).astype(np.complex64)[indices][..., None].view(np.float32),
        np.array([*map(firsts.index, distinct), len(labels)], np.uint32),
        np.array([len(distinct) + seconds[output[split:]] for output in labels], np.uint32),
        branches.ravel(),
        code.memories[::-1],
    )


@kernel
def _viterbi(
    halves: Floats,
    starts: Indices,
    partners: Indices,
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
    states, labels, field = 1 << sum(memories), partners.shape[0], 1 << len(memories) - 1
    faded = np.empty((channel.shape[2], halves.shape[0], 2, WIDTH), np.float32)
    metrics = np.empty((labels + 1, WIDTH), np.float32)
    paths = np.empty((2, states, WIDTH), np.float32)  # Before and after a step, in turn.
    # A choice takes a field of 1, 2 or 4 bits, so that none straddles two words.
    choices = np.empty((steps, (states * field + 31) // 32, WIDTH), np.int32)
    store(metrics, labels, np.inf)

    for group in range(decided.shape[0]):
        for state in range(states):
            store(paths, (0, state), np.inf if state else 0.0)
        for step in range(steps):
            if step < channel.shape[1]:
                fade_halves(halves, starts.shape[0] - 1, channel, group, step, faded)
            for r in range(faded.shape[0]):
                sigma, real, imag = load(scale, group), (group, step, r, 0), (group, step, r, 1)
                y_real = load(signal, real) + sigma * load(noise, real)
                y_imag = load(signal, imag) + sigma * load(noise, imag)
                add_distances(y_real, y_imag, r, faded, starts, partners, metrics)
            _select(branches, int(step >= length), memories, metrics, step, paths, choices)
            if (step + 1) % _RENORMALISE_EVERY == 0:
                _renormalise(paths, ~step & 1)
        _trace_back(memories, choices, group, decided)


@kernel(inline="always")
def fade_halves(
    halves: Floats, firsts: int, channel: Floats, group: int, step: int, faded: Floats
) -> None:
    """Tabulate what each half contributes at each receive antenna."""
    rx, tx = channel.shape[2], channel.shape[3]
    for r in range(rx):
        for half in range(halves.shape[0]):
            real, imag = splat(0.0), splat(0.0)
            first, last = (0, tx // 2) if half < firsts else (tx // 2, tx)
            for i in range(first, last):
                h_real = load(channel, (group, step, r, i, 0))
                h_imag = load(channel, (group, step, r, i, 1))
                real = real + h_real * halves[half, i, 0] - h_imag * halves[half, i, 1]
                imag = imag + h_real * halves[half, i, 1] + h_imag * halves[half, i, 0]
            store(faded, (r, half, 0), real)
            store(faded, (r, half, 1), imag)


@kernel(inline="always")
def add_distances(
    y_real: Lanes,
    y_imag: Lanes,
    r: int,
    faded: Floats,
    starts: Indices,
    partners: Indices,
    metrics: Floats,
) -> None:
    """Add receive antenna r's share to each label's metric. The first antenna starts the sum."""
    for half in range(starts.shape[0] - 1):
        rest_real = y_real - load(faded, (r, half, 0))
        rest_imag = y_imag - load(faded, (r, half, 1))
        for label in range(starts[half], starts[half + 1]):
            real = rest_real - load(faded, (r, partners[label], 0))
            imag = rest_imag - load(faded, (r, partners[label], 1))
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
