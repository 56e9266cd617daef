"""The state diagram of a code, as tables."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mimo.sttc.code import Code


@dataclass(frozen=True, eq=False)
class Trellis:
    """What each input symbol does in each state.

    An input symbol is its bits, most significant first. A state is the shift registers of the
    input bits side by side, the first bit's highest; a register's newest entry is its top bit.

    Attributes:
        next_state: Shape (states, psk).
        output: The PSK index that each antenna sends, shape (states, psk, tx).
    """

    next_state: NDArray[np.int64]
    output: NDArray[np.int64]


def build_trellis(code: Code) -> Trellis:
    """Tabulate a code over its real states.

    Example:
        >>> trellis = build_trellis(Code(((0, 0, 2, 1), (2, 1, 0, 0))))
        >>> trellis.next_state[1].tolist(), trellis.output[1].tolist()
        ([0, 1, 2, 3], [[1, 0], [1, 1], [1, 2], [1, 3]])
    """
    state, symbol = np.arange(code.states)[:, None], np.arange(code.psk)
    next_state = np.zeros((code.states, code.psk), np.int64)
    output = np.zeros((code.states, code.psk, code.tx), np.int64)
    offset = 0
    for bit, columns in enumerate(reversed(code.sequences)):
        memory = len(columns) - 1
        window = ((symbol >> bit) & 1) << memory | (state >> offset) & ((1 << memory) - 1)
        next_state |= (window >> 1) << offset
        output += ((window[..., None] >> np.arange(memory, -1, -1)) & 1) @ np.array(columns)
        offset += memory
    return Trellis(next_state, output % code.psk)


def phasors(code: Code) -> NDArray[np.complex128]:
    """Return what an antenna sends for each PSK index, shape (psk,). Total power is 1."""
    circle = np.exp(2j * np.pi * np.arange(code.psk) / code.psk).round(15)
    return np.asarray(circle / np.sqrt(code.tx))
