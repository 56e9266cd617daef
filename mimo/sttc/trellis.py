"""The state diagram of a code, as tables."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from mimo.errors import SpecError
from mimo.sttc.code import PSK_NAMES, Code, bits_per_symbol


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


@lru_cache(maxsize=64)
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


def printed_trellis(code: Code) -> Trellis:
    """Tabulate a code with its states numbered as Tarokh's are: the newest symbol is lowest."""
    trellis, memories = build_trellis(code), code.memories[::-1]
    delays = [delay for memory in memories for delay in range(memory, 0, -1)]
    places = np.argsort(delays, kind="stable")
    state = (np.arange(code.states)[:, None] >> np.arange(len(delays)) & 1) @ (1 << places)
    return Trellis(np.argsort(state)[trellis.next_state[state]], trellis.output[state])


def code_of_table(table: Sequence[Sequence[Sequence[int]]]) -> Code:
    """Find the generator of a trellis that is printed as by Tarokh, Seshadri and Calderbank.

    Args:
        table: What each antenna sends, by state and input. Input u leads from state s to state
            (psk s + u) mod states.

    Example:
        >>> print(code_of_table([[(0, 0), (1, 1)], [(0, 1), (1, 0)]]))
        [1 0; 1 1]
    """
    states, psk = len(table), len(table[0])
    sizes = {(len(row), len(sent)) for row in table for sent in row}
    if len(sizes) > 1 or psk not in PSK_NAMES or states & (states - 1):
        raise SpecError(
            f"This trellis table has {states} rows, and {psk} entries in the first. It needs a "
            "row for each state (2, 4, 8 and so on), an entry for each input (2, 4 or 8) in every "
            "row, and a digit for each antenna in every entry."
        )
    # The bits of a branch's number, psk s + u, are the recent input bits, the newest lowest.
    sent, bits = np.array(table).reshape(states * psk, -1), bits_per_symbol(psk)
    if sent.max() >= psk:
        raise SpecError(
            f"This trellis table holds the symbol {sent.max()}, but with {psk} entries a row it is "
            f"for {PSK_NAMES[psk]}, whose symbols run from 0 to {psk - 1}. Correct it."
        )
    places = np.arange(len(sent).bit_length() - 1)
    columns = sent[1 << places]
    linear = (np.arange(len(sent))[:, None] >> places & 1) @ columns % psk
    if len(wrong := np.flatnonzero((linear != sent).any(axis=1))):
        found, needed = ("".join(map(str, each[wrong[0]])) for each in (sent, linear))
        raise SpecError(
            f"This trellis table has no generator: state {wrong[0] // psk} sends {found} for input "
            f"{wrong[0] % psk}, where a generator that fits the earlier entries sends {needed}. "
            "Look for a misprint. Only codes with a generator can be simulated."
        )
    return Code.from_sequences([columns[bit::bits].tolist() for bit in range(bits)][::-1])


def phasors(code: Code) -> NDArray[np.complex128]:
    """Return what an antenna sends for each PSK index, shape (psk,). Total power is 1."""
    circle = np.exp(2j * np.pi * np.arange(code.psk) / code.psk).round(15)
    return np.asarray(circle / np.sqrt(code.tx))
