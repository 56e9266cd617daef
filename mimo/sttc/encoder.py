"""Encoding and fading, a lane per frame.

Input symbols are packed eight to a word, four bits each, the earliest lowest. That makes data
cheap to draw, to move and to compare.
"""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from mimo.kernels.lanes import WIDTH, Floats, Words, allocate
from mimo.kernels.tracing import Complex, Rows, Trace, Traced, Value
from mimo.sttc.code import Code, bits_per_symbol
from mimo.sttc.trellis import phasors


def words_of(steps: int) -> int:
    """Return the number of words that hold this many symbols."""
    return -(-steps // 8)


def pack(symbols: NDArray[np.uint8]) -> Words:
    """Pack symbols of shape (frames, steps) into words of shape (frames, words)."""
    padded = np.zeros((len(symbols), 8 * words_of(symbols.shape[1])), np.uint8)
    padded[:, : symbols.shape[1]] = symbols
    return (padded[:, ::2] | padded[:, 1::2] << 4).view("<i4")


def unpack(words: Words) -> NDArray[np.uint8]:
    """Undo `pack`, up to the zeros that fill the last word."""
    pairs = np.ascontiguousarray(words, "<i4").view(np.uint8)
    return np.stack([pairs & 15, pairs >> 4], axis=-1).reshape(len(words), 8 * words.shape[1])


def transmit(
    code: Code, symbols: Words, channel: Floats, steps: int, *, is_triangular: bool = False
) -> Floats:
    """Return Hx, the signal that arrives before noise.

    Args:
        code: The code.
        symbols: Packed input symbols, tail included, shape (groups, words, WIDTH).
        channel: Shape (groups, 1 or at least `steps`, rx, tx, 2, WIDTH).
        steps: Symbols in a frame, tail included.
        is_triangular: Whether H is zero below its diagonal, which saves work.

    Returns:
        Shape (groups, steps, rx, 2, WIDTH).
    """
    (columns, points), (_, uses, rx, tx) = encoder_tables(code), channel.shape[:4]
    signal, history = allocate(len(symbols), steps, rx, 2), np.empty(WIDTH, np.int32)
    run = _transmitter(points, len(columns), rx, tx, uses == 1, is_triangular)
    run((columns, symbols, channel, signal, history), (len(symbols), steps, symbols.shape[1], uses))
    return signal


def identity_channel(code: Code, groups: int) -> Floats:
    """Return the channel through which `transmit` gives what the antennas send."""
    identity = np.zeros((groups, 1, code.tx, code.tx, 2, WIDTH), np.float32)
    identity[..., 0, :] = np.eye(code.tx)[..., None]
    return identity


@lru_cache(maxsize=1024)
def encoder_tables(code: Code) -> tuple[Words, tuple[complex, ...]]:
    """Return the column that each recent input bit adds, the newest first, and the constellation.

    A column is one word with four bits an antenna, so one addition serves all antennas.
    """
    bits = code.bits_per_symbol
    columns = np.zeros((code.tail + 1, bits, WIDTH), np.int32)
    for bit, sequence in enumerate(reversed(code.sequences)):
        for delay, column in enumerate(sequence):
            columns[delay, bit] = sum(entry << 4 * i for i, entry in enumerate(column))
    return columns.reshape(-1, WIDTH), tuple(phasors(code).astype(np.complex64).tolist())


@lru_cache(maxsize=64)
def _transmitter(
    points: tuple[complex, ...], taps: int, rx: int, tx: int, is_constant: bool, is_triangular: bool
) -> Traced:
    """Trace the encoder and the channel. It reads the columns as it runs, so codes share it."""
    trace, bits = Trace(arrays=5, integers=4), bits_per_symbol(len(points))
    columns, symbols, channel, signal, history = trace.arrays
    groups, steps, words, uses = trace.integers
    with trace.loop(groups) as group:
        history[0] = 0
        with trace.loop(steps) as step:
            use = group if is_constant else group * uses + step
            for lanes in trace.registers():
                word = symbols.at(group * words + (step >> 3), *lanes).words(0)
                own, indices = history.at(0, *lanes), word.like(0)
                own[0] = recent = own.words(0) << bits | word >> (step & 7) * 4 & 7
                for tap in range(taps):
                    column = (recent << 31 - tap).is_("<", 0) & columns.at(0, *lanes).words(tap)
                    indices = indices + column & 0x77777777  # No carry into the next antenna.
                sent = [_point(points, indices >> 4 * i) for i in range(tx)]
                h = channel.at(use * rx * tx * 2, *lanes)
                y = signal.at((group * steps + step) * rx * 2, *lanes)
                if is_triangular:
                    for r in range(rx):
                        y[2 * r], y[2 * r + 1] = _dot(h.at((r * tx + r) * 2), sent[r:])
                else:
                    with trace.loop(rx) as row:
                        y[row * 2], y[row * 2 + 1] = _dot(h.at(row * tx * 2), sent)
    return trace.compile()


def _point(points: tuple[complex, ...], index: Value) -> Complex:
    """Look up the lowest bits of each lane, by halving the constellation."""
    if not (half := len(points) // 2):
        return index.bits().like(points[0].real), index.bits().like(points[0].imag)
    (a, b), (c, d) = _point(points[half:], index), _point(points[:half], index)
    is_upper = index << 32 - half.bit_length()
    return is_upper.choose(a, c), is_upper.choose(b, d)


def _dot(h: Rows, sent: list[Complex]) -> Complex:
    real = imag = h.constant(0.0)
    for i, (p, q) in enumerate(sent):
        a, b = h.floats(2 * i), h.floats(2 * i + 1)
        real = (-b).times_plus(q, a.times_plus(p, real))
        imag = b.times_plus(p, a.times_plus(q, imag))
    return real, imag
