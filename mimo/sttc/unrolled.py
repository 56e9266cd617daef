"""The decoder of `viterbi.py` written out for one code, which pays once that code has run a while.

The general kernel reads the trellis from tables, so every metric passes through memory. Here the
tables are read while tracing: metrics stay in registers, and terms that are zero are left out.
Both round alike at every operation, so no result depends on which of them decodes a frame.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, lru_cache, reduce
from itertools import product
from operator import add, or_

import numpy as np

from mimo.kernels.lanes import WIDTH, Floats, Words, allocate
from mimo.kernels.tracing import Complex, Rows, Trace, Value
from mimo.sttc.code import Code
from mimo.sttc.encoder import words_of
from mimo.sttc.viterbi import RENORMALISE_EVERY, decoder_tables, upper_rows, viterbi

Metrics = Callable[[int], Value]

PAYS_AFTER = 2**25  # Symbols. By then the general kernel has lost about the time of compiling.
_MOST_TERMS = 1024  # Branches times rows of H. Larger codes gain too little.


@dataclass
class Decoder:
    """Decodes frames of one form, and unrolls itself when that is worth it."""

    code: Code
    length: int
    rows: int  # Of H.
    is_constant: bool
    is_triangular: bool
    symbols: int = 0  # How many the general kernel has decoded.
    unrolled: "_Unrolled | None" = None

    def __call__(self, signal: Floats, noise: Floats, scale: Floats, channel: Floats) -> Words:
        """Do as `viterbi` does."""
        code, frames = self.code, (signal, noise, scale, channel)
        if not self.unrolled:
            if self.symbols < PAYS_AFTER or code.states * code.psk * self.rows > _MOST_TERMS:
                self.symbols += scale.size * self.length
                return viterbi(code, self.length, *frames, is_triangular=self.is_triangular)
            self.unrolled = _Unrolled(self)
        return self.unrolled(*frames)


decoder_for = lru_cache(maxsize=64)(Decoder)


class _Unrolled:
    """A traced decoder. It works in rows that hold the paths, the faded halves and the choices."""

    def __init__(self, form: Decoder) -> None:
        self.form, self.code, self.tables = form, form.code, decoder_tables(form.code)
        self.steps, self.pairs = form.length + self.code.tail, self.tables.labels.halves.shape[1]
        self.field = self.code.psk // 2  # The bits that a choice takes.
        self.words = -(-self.code.states * self.field // 32)
        self.first_choice = 2 * self.code.states + 2 * form.rows * self.pairs
        self.trace = Trace(arrays=6, integers=4)
        self._write()
        self.function = self.trace.compile()

    def __call__(self, signal: Floats, noise: Floats, scale: Floats, channel: Floats) -> Words:
        decided = np.empty((len(scale), words_of(self.steps), WIDTH), np.int32)
        room = allocate(self.first_choice + self.steps * self.words)
        sizes = len(scale), signal.shape[1], noise.shape[1], channel.shape[1]
        self.function((signal, noise, channel, scale, decided, room), sizes)
        return decided

    def _write(self) -> None:
        trace, form, states = self.trace, self.form, self.code.states
        (*frames, scale, decided, paths), (groups, *lengths) = trace.arrays, trace.integers
        faded, choices = paths.at(2 * states), paths.at(self.first_choice)
        sizes = 2 * form.rows, 2 * form.rows, 2 * form.rows * self.code.tx

        def at(group: Value, step: Value | int, lanes: tuple[Value, int]) -> list[Rows]:
            layouts = zip(frames, lengths, sizes, strict=True)
            return [each.at((group * n + step) * size, *lanes) for each, n, size in layouts]

        def advance(group: Value, step: Value, lanes: tuple[Value, int], is_tail: bool) -> None:
            (signal, noise, h), sigma = at(group, step, lanes), scale.at(group, *lanes).floats(0)
            y = [sigma.times_plus(noise.floats(k), signal.floats(k)) for k in range(sizes[0])]
            metrics = self._metrics(y, faded.at(0, *lanes) if form.is_constant else h, is_tail)
            old, new = (paths.at((side & 1) * states, *lanes) for side in (step, step + 1))
            self._select(is_tail, metrics, old, new, choices.at(step * self.words, *lanes))

        with trace.loop(groups) as group:
            for state in range(states):
                paths[state] = np.inf if state else 0.0
            for lanes in trace.registers() if form.is_constant else ():
                for row, place in enumerate(product(range(form.rows), range(self.pairs))):
                    table = faded.at(2 * row, *lanes)
                    table[0], table[1] = self._fade(at(group, 0, lanes)[2], *place)
            for is_tail, ends in (False, (0, form.length)), (True, (form.length, self.steps)):
                with trace.loop(ends[1], start=ends[0]) as step:
                    for lanes in trace.registers():
                        advance(group, step, lanes, is_tail)
                    with trace.only_if((step + 1 & RENORMALISE_EVERY - 1).is_("==", 0)):
                        self._renormalise(paths)
            self._trace_back(choices, paths, decided.at(group * words_of(self.steps)))

    def _fade(self, h: Rows, r: int, pair: int) -> Complex:
        """What a half contributes at receive antenna r."""
        real = imag = h.constant(0.0)
        for i, (p, q) in enumerate(self.tables.labels.halves[:, pair, :2].tolist()):
            for part, (to_real, to_imag) in enumerate([(p, q), (-q, p)]):
                if not self.form.is_triangular or i >= r + part:  # R's diagonal is real.
                    entry = h.floats(2 * (r * self.code.tx + i) + part)
                    real = entry.times_plus(to_real, real) if to_real else real
                    imag = entry.times_plus(to_imag, imag) if to_imag else imag
        return real, imag

    def _metrics(self, y: list[Value], h: Rows, is_tail: bool) -> Metrics:
        """Return each label's metric. `h` holds H, or the faded halves if H is constant."""
        form, parts = self.form, self.tables.labels.parts.reshape(-1, 2).tolist()
        upper, fade = upper_rows(self.code, form.rows, form.is_triangular), cache(self._fade)

        @cache
        def miss(r: int, *halves: int) -> Complex:
            if not halves:
                return y[2 * r], y[2 * r + 1]
            (real, imag), (pair, is_negative) = miss(r, *halves[:-1]), divmod(halves[-1], 2)
            row = 2 * (r * self.pairs + pair)
            a, b = (h.floats(row), h.floats(row + 1)) if form.is_constant else fade(h, r, pair)
            return (real + a, imag + b) if is_negative else (real - a, imag - b)

        @cache
        def distance(rows: range, *halves: int) -> Value:
            misses = (miss(r, *halves) for r in rows)
            return reduce(add, (real.times_plus(real, imag * imag) for real, imag in misses))

        @cache
        def metric(label: int) -> Value:
            if label == len(parts):
                return h.constant(np.inf)
            total, lower = distance(range(upper), *parts[label]), range(upper, form.rows)
            return total + distance(lower, parts[label][1]) if lower else total

        if not is_tail and (form.rows > 1 or not form.is_constant):
            for label in range(len(parts)):  # Neighbours share terms, so fewer are kept at once.
                metric(label)
        return metric

    def _select(self, is_tail: bool, metric: Metrics, old: Rows, new: Rows, choices: Rows) -> None:
        code, per_word = self.code, min(32 // self.field, self.code.states)
        branches = self.tables.branches.reshape(2, code.states, code.psk, 2)[int(is_tail)].tolist()
        for row in range(self.words):
            word = old.constant(0)
            for state in reversed(range(row * per_word, (row + 1) * per_word)):
                sums = [old.floats(before) + metric(label) for before, label in branches[state]]
                new[state], masks = _least([each.bits() for each in sums])
                word = (word << self.field) - reduce(lambda high, low: high + high + low, masks)
            choices[row] = word

    def _renormalise(self, paths: Rows) -> None:
        for lanes in self.trace.registers():
            own, states = paths.at(0, *lanes), range(self.code.states)
            least = reduce(Value.minimum, map(own.words, states)).bits()
            for state in states:
                own[state] = own.floats(state) - least

    def _trace_back(self, choices: Rows, room: Rows, decided: Rows) -> None:
        """Run the registers in reverse. The state and the latest symbols are kept in `room`."""
        room[0] = room[1] = 0
        with self.trace.loop(self.steps) as back:
            step, state = back.like(self.steps - 1) - back, room.words(0)
            own, position = choices.at(step * self.words), state * self.field
            word = own.words(0)
            for other in range(1, self.words):
                word = (position >> 5).is_("==", other).choose(own.words(other), word)
            choice, offset, inputs, oldest, newer = word >> (position & 31), 0, [], [], 0
            for bit, memory in enumerate(self.tables.memories):
                if memory:
                    inputs.append(_moved(state, offset + memory - 1, bit))
                    oldest.append(_moved(choice, bit, offset))
                    newer |= (1 << memory) - 2 << offset
                else:
                    inputs.append(_moved(choice, bit, bit))
                offset += memory
            packed = reduce(or_, inputs) | room.words(1) << 4
            room[0] = reduce(or_, oldest, state << 1 & newer)
            room[1] = decided[step >> 3] = packed


def _least(values: list[Value]) -> tuple[Value, list[Value]]:
    """Return the first of the least, and a mask for each bit of its place, the highest first."""
    if len(values) == 1:
        return values[0], []
    (a, in_a), (b, in_b) = _least(values[: len(values) // 2]), _least(values[len(values) // 2 :])
    is_b = a.is_(">", b)
    return a.minimum(b), [is_b, *map(is_b.choose, in_b, in_a)]


def _moved(word: Value, source: int, place: int) -> Value:
    """Return one bit of a word, at another place."""
    return (word >> source - place if source > place else word << place - source) & 1 << place
