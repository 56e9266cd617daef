"""Maximum-likelihood decoding (Viterbi 1967), a lane per frame: one kernel for every trellis.

The metric of a branch that sends x is |y - Hx|^2, computed as that difference, because expanding
the square would lose deep fades to rounding. Branches that send the same x share a label, and so
a metric: ambiguous paths tie exactly, and the tie always goes to the same one.

The antennas are split in two halves, Hx = H_a x_a + H_b x_b. A half has few distinct values even
when x has thousands, so their tables stay in cache, and fast fading can afford to refill them.

Reading and writing those tables is most of the cost. So each half is faded together with its
negative, two antennas at a time, and labels that share halves are measured together.
"""

from functools import lru_cache
from itertools import groupby
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mimo.kernels.fused import multiply_add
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

RENORMALISE_EVERY = 32  # Steps. Path metrics grow, and float32 would stop resolving them.


class Labels(NamedTuple):
    """What the branches send, arranged by halves. Half 2k + 1 is the negative of half 2k."""

    halves: Floats  # What antennas i and i + 1 send in half 2k, at [i, k]: shape (tx, pairs, 4).
    firsts: int  # How many of those pairs are first halves. They come first.
    parts: Indices  # Each label's first half, then its second.
    # The first 4 * quads labels come in fours: a + b, a - b, -a + b, -a - b. The others come in
    # twos that share a first half.
    quads: int


class _Tables(NamedTuple):
    labels: Labels
    of_branch: NDArray[np.intp]  # Each branch's label, shape (states, psk).
    branches: Indices  # (previous state, label): (data or tail, states, psk, 2), flattened.
    memories: tuple[int, ...]  # Of each input bit, least significant first.


def viterbi(
    code: Code,
    length: int,
    signal: Floats,
    noise: Floats,
    scale: Floats,
    channel: Floats,
    *,
    is_triangular: bool = False,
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
        is_triangular: Whether H is zero below its diagonal, which saves work.

    Returns:
        Packed symbols, tail included, shape (groups, words, WIDTH).
    """
    steps = length + code.tail
    decided = np.empty((len(scale), words_of(steps), WIDTH), np.int32)
    labels, _, branches, memories = decoder_tables(code)
    lower = upper_rows(code, channel.shape[2], is_triangular)
    frames = signal, noise, scale, channel
    _viterbi(*labels, branches, memories, length, steps, lower, *frames, decided)
    return decided


def upper_rows(code: Code, rows: int, is_triangular: bool) -> int:
    """Return how many rows of H the first half of the antennas reaches."""
    return min(code.tx // 2, rows) if is_triangular and code.tx > 1 else rows


def _labels(code: Code) -> tuple[Labels, NDArray[np.intp]]:
    """Return the labels, and that of each branch. One that lacks a partner is listed twice."""
    outputs, split = build_trellis(code).output.reshape(-1, code.tx).tolist(), code.tx // 2
    pairs: dict[tuple[int, ...], int] = {}

    def half(output: list[int], start: int, stop: int) -> int:
        is_negative = int(2 * output[start] >= code.psk)
        own = ((index + is_negative * code.psk // 2) % code.psk for index in output[start:stop])
        key = (*[code.psk] * start, *own, *[code.psk] * (code.tx + 1 - stop))  # psk is silence.
        return 2 * pairs.setdefault(key, len(pairs)) + is_negative

    first = [half(output, 0, split) for output in outputs]
    firsts, second = len(pairs), [half(output, split, code.tx) for output in outputs]
    sent = list(zip(first, second, strict=True))
    fours = groupby(sorted(set(sent), key=lambda ab: (*_unsigned(ab), ab)), _unsigned)
    listed = [ab for _, group in fours if len(four := list(group)) == 4 for ab in four]
    quads = len(listed) // 4
    for _, sharing in groupby(sorted(set(sent) - set(listed)), lambda ab: ab[0]):
        listed += sharing
        listed += listed[-1:] * (len(listed) % 2)
    label = {ab: number for number, ab in enumerate(listed)}

    x = np.append(phasors(code), 0).astype(np.complex64)[np.array(list(pairs)).T]
    halves = np.ascontiguousarray(np.stack([x[:-1], x[1:]], axis=-1)).view(np.float32)
    labels = Labels(halves, firsts, np.array(listed, np.uint32).ravel(), quads)
    return labels, np.array([label[ab] for ab in sent])


def _unsigned(halves: tuple[int, int]) -> tuple[int, int]:
    return halves[0] // 2, halves[1] // 2


@lru_cache(maxsize=1024)
def decoder_tables(code: Code) -> _Tables:
    """Arrange the trellis by the branches into each state."""
    labels, label = _labels(code)

    # A branch into a state is named by its choice: the bits that fall out of the registers.
    state, symbol = np.divmod(np.arange(len(label)), code.psk)
    choice, offset = 0 * state, 0
    for bit, memory in enumerate(reversed(code.memories)):
        choice |= ((state >> offset if memory else symbol >> bit) & 1) << bit
        offset += memory
    branches = np.empty((2, code.states, code.psk, 2), np.uint32)
    into, spare = build_trellis(code).next_state.ravel(), len(labels.parts) // 2
    branches[:, into, choice, 0] = state
    # Ending in state zero does not force a bit with a short memory to be zero all through the
    # tail. So there, branches with any other input get a spare label that is infinitely far.
    branches[:, into, choice, 1] = label, np.where(symbol == 0, label, spare)
    return _Tables(labels, label.reshape(-1, code.psk), branches.ravel(), code.memories[::-1])


@kernel
def _viterbi(
    halves: Floats,
    firsts: int,
    parts: Indices,
    quads: int,
    branches: Indices,
    memories: tuple[int, ...],
    length: int,
    steps: int,
    lower: int,
    signal: Floats,
    noise: Floats,
    scale: Floats,
    channel: Floats,
    decided: Words,
) -> None:
    """Decode. Rows of H from `lower` on are zero in the first half, so only the second matters."""
    states, labels, field = 1 << sum(memories), len(parts) // 2, 1 << len(memories) - 1
    faded, metrics = working_tables(halves, labels + 1, channel)
    paths = scratch((2, states), np.float32)  # Before and after a step, in turn.
    # A choice takes a field of 1, 2 or 4 bits, so that none straddles two words.
    choices = scratch((steps, (states * field + 31) // 32), np.int32)
    below = scratch((2 * halves.shape[1],), np.float32)  # The lower rows' metric of each half.
    store(metrics, labels, np.inf)

    for group in range(decided.shape[0]):
        for state in range(states):
            store(paths, (0, state), np.inf if state else 0.0)
        for step in range(steps):
            for r in range(channel.shape[2]):
                sigma, real, imag = load(scale, group), (group, step, r, 0), (group, step, r, 1)
                y_real = load(signal, real) + sigma * load(noise, real)
                y_imag = load(signal, imag) + sigma * load(noise, imag)
                first = 0 if r < lower else halves.shape[0] // 2
                table = fade_halves(halves, firsts, channel, (group, step, r, first), faded)
                if r < lower:
                    add_distances(y_real, y_imag, r, faded, table, parts, quads, metrics)
                else:
                    for half in range(2 * firsts, len(below)):
                        miss_real = y_real - load(faded, (table, 2 * half))
                        miss_imag = y_imag - load(faded, (table, 2 * half + 1))
                        _add_square(miss_real, miss_imag, r - lower, below, half)
            if lower < channel.shape[2]:
                for label in range(labels):
                    second = parts[np.uint64(2 * label + 1)]
                    store(metrics, label, load(metrics, label) + load(below, second))
            _select(branches, int(step >= length), memories, metrics, step, paths, choices)
            if (step + 1) % RENORMALISE_EVERY == 0:
                _renormalise(paths, ~step & 1)
        _trace_back(memories, choices, group, decided)


@kernel(inline="always")
def working_tables(halves: Floats, labels: int, channel: Floats) -> tuple[Floats, Floats]:
    """Return room for the faded halves, and for the labels' metrics."""
    tables = channel.shape[2] if channel.shape[1] == 1 else 1
    return scratch((tables, 4 * halves.shape[1]), np.float32), scratch((labels,), np.float32)


@kernel(inline="always")
def fade_halves(
    halves: Floats, firsts: int, channel: Floats, place: tuple[int, ...], faded: Floats
) -> int:
    """Tabulate what each half contributes at receive antenna r, and say which table holds it.

    `place` is the group, the step, r and the first transmit antenna that matters.
    A constant channel keeps a table for each antenna. A changing one refills a single table.
    """
    group, step, r, i = place
    tx, count, table = halves.shape[0], halves.shape[1], r if channel.shape[1] == 1 else 0
    while i < tx and step < channel.shape[1]:  # Two antennas at a time.
        is_first, j = i < tx // 2, min(i + 1, tx - 1)
        a, b = load(channel, (group, step, r, i, 0)), load(channel, (group, step, r, i, 1))
        c, d = load(channel, (group, step, r, j, 0)), load(channel, (group, step, r, j, 1))
        for pair in range(0 if is_first else firsts, firsts if is_first else count):
            real, imag, k = splat(0.0), splat(0.0), np.uint64(pair)
            if i != 0 and i != tx // 2:
                real, imag = load(faded, (table, 4 * pair)), load(faded, (table, 4 * pair + 1))
            p, q, u, v = halves[i, k, 0], halves[i, k, 1], halves[i, k, 2], halves[i, k, 3]
            real = real + a * p - b * q + c * u - d * v
            imag = imag + a * q + b * p + c * v + d * u
            store(faded, (table, 4 * pair), real)
            store(faded, (table, 4 * pair + 1), imag)
            store(faded, (table, 4 * pair + 2), 0.0 - real)
            store(faded, (table, 4 * pair + 3), 0.0 - imag)
        i = min(i + 2, tx // 2) if is_first else i + 2
    return table


@kernel(inline="always")
def add_distances(
    y_real: Lanes,
    y_imag: Lanes,
    r: int,
    faded: Floats,
    table: int,
    parts: Indices,
    quads: int,
    metrics: Floats,
) -> None:
    """Add receive antenna r's share to each label's metric. The first antenna starts the sum."""
    for quad in range(quads):
        a, b = parts[np.uint64(8 * quad)], parts[np.uint64(8 * quad + 1)]
        a_real, a_imag = load(faded, (table, 2 * a)), load(faded, (table, 2 * a + 1))
        b_real, b_imag = load(faded, (table, 2 * b)), load(faded, (table, 2 * b + 1))
        for k in range(4):
            real = y_real + a_real if k & 2 else y_real - a_real
            imag = y_imag + a_imag if k & 2 else y_imag - a_imag
            real, imag = (real + b_real, imag + b_imag) if k & 1 else (real - b_real, imag - b_imag)
            _add_square(real, imag, r, metrics, 4 * quad + k)
    for pair in range(2 * quads, len(parts) // 4):
        a = parts[np.uint64(4 * pair)]
        rest_real = y_real - load(faded, (table, 2 * a))
        rest_imag = y_imag - load(faded, (table, 2 * a + 1))
        for k in range(2):
            b = parts[np.uint64(4 * pair + 2 * k + 1)]
            real = rest_real - load(faded, (table, 2 * b))
            imag = rest_imag - load(faded, (table, 2 * b + 1))
            _add_square(real, imag, r, metrics, 2 * pair + k)


@kernel(inline="always")
def _add_square(real: Lanes, imag: Lanes, terms: int, sums: Floats, row: int) -> None:
    """Add a squared magnitude to a sum that has `terms` so far."""
    square = multiply_add(real, real, imag * imag)
    store(sums, row, square + load(sums, row) if terms else square)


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
