"""Encoding and fading, a lane per frame.

Input symbols are packed eight to a word, four bits each, the earliest lowest. That makes data
cheap to draw, to move and to compare.
"""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from mimo.kernels.jit import kernel
from mimo.kernels.lanes import (
    WIDTH,
    Floats,
    Words,
    allocate,
    bits_of,
    from_bits,
    load,
    splat,
    store,
    where,
)
from mimo.kernels.scratch import scratch
from mimo.sttc.code import Code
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
    signal = allocate(len(symbols), steps, channel.shape[2], 2)
    _transmit(code.bits_per_symbol, *encoder_tables(code), is_triangular, symbols, channel, signal)
    return signal


def identity_channel(code: Code, groups: int) -> Floats:
    """Return the channel through which `transmit` gives what the antennas send."""
    identity = np.zeros((groups, 1, code.tx, code.tx, 2, WIDTH), np.float32)
    identity[..., 0, :] = np.eye(code.tx)[..., None]
    return identity


@lru_cache(maxsize=1024)
def encoder_tables(code: Code) -> tuple[Words, Floats]:
    """Return each nonzero column with its place in the input history, and the constellation.

    A column is one word with four bits an antenna, so one addition serves all antennas.
    """
    bits = code.bits_per_symbol
    taps = [
        (delay * bits + bits - 1 - bit, sum(entry << 4 * i for i, entry in enumerate(column)))
        for bit, columns in enumerate(code.sequences)
        for delay, column in enumerate(columns)
        if any(column)
    ]
    constellation = phasors(code).astype(np.complex64).view(np.float32).reshape(-1, 2)
    return np.array(taps, np.int32).reshape(-1, 2), constellation


@kernel
def _transmit(
    bits: int,
    taps: Words,
    constellation: Floats,
    is_triangular: bool,
    symbols: Words,
    channel: Floats,
    signal: Floats,
) -> None:
    groups, steps, rx = signal.shape[0], signal.shape[1], signal.shape[2]
    tx, psk = channel.shape[3], constellation.shape[0]
    sent = scratch((tx, 2), np.float32)
    for group in range(groups):
        history = splat(0)
        for step in range(steps):
            history = history << bits | (load(symbols, (group, step >> 3)) >> 4 * (step & 7)) & 7
            indices = splat(0)
            for tap in range(taps.shape[0]):
                column = (0 - ((history >> taps[tap, 0]) & 1)) & taps[tap, 1]
                indices = (indices + column) & 0x77777777  # No carry into the next antenna.

            for i in range(tx):
                # The top bit of an index negates the point that the others choose.
                index, sign = (indices >> 4 * i) & (psk // 2 - 1), indices << 32 - bits - 4 * i
                real, imag = splat(constellation[0, 0]), splat(constellation[0, 1])
                for point in range(1, psk // 2):
                    real = where(index == point, constellation[point, 0], real)
                    imag = where(index == point, constellation[point, 1], imag)
                store(sent, (i, 0), from_bits(bits_of(real) ^ sign & -(2**31)))
                store(sent, (i, 1), from_bits(bits_of(imag) ^ sign & -(2**31)))

            fade = step if channel.shape[1] > 1 else 0
            for r in range(rx):
                real, imag = splat(0.0), splat(0.0)
                for i in range(r if is_triangular else 0, tx):
                    h_real = load(channel, (group, fade, r, i, 0))
                    h_imag = load(channel, (group, fade, r, i, 1))
                    real = real + h_real * load(sent, (i, 0)) - h_imag * load(sent, (i, 1))
                    imag = imag + h_real * load(sent, (i, 1)) + h_imag * load(sent, (i, 0))
                store(signal, (group, step, r, 0), real)
                store(signal, (group, step, r, 1), imag)
