"""Codes that differ only in name.

On i.i.d. channels, a code's error rates do not change when its antennas are permuted, its input
bits are permuted, the whole generator is negated (which conjugates the signal), or time is
reversed (if all bits have the same memory). Searches try one code of each such class. Other
channels keep only some of these symmetries.
"""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from mimo.errors import SpecError
from mimo.link.spec import Link
from mimo.sttc.code import MAX_STATES, MAX_TX, Code, bits_per_symbol

Entries = NDArray[np.uint8]


@dataclass(frozen=True)
class Family:
    """All generators with given memories, as arrays of entries, shape (codes, tx, columns).

    The columns run over the first input bit's delays, then the second's, and so on.

    Attributes:
        permutes: Whether the order of the antennas makes no difference.
        mirrors: Whether conjugating the signal makes none, nor reversing time.

    Example:
        >>> family = Family.of_size(psk=4, tx=2, states=4)
        >>> family.size, len(family.classes())
        (65536, 4336)
    """

    tx: int
    memories: tuple[int, ...]
    permutes: bool = True
    mirrors: bool = True

    @classmethod
    def of_size(cls, psk: int, tx: int, states: int) -> "Family":
        """Share the memory among the bits as evenly as possible, as published codes do."""
        if not 2 <= states <= MAX_STATES or states & (states - 1):
            raise SpecError(f"states={states} is not a power of two from 2 to {MAX_STATES}.")
        if not 1 <= tx <= MAX_TX:
            raise SpecError(f"tx={tx} is not supported. Use 1 to {MAX_TX} transmit antennas.")
        bits, memory = bits_per_symbol(psk), states.bit_length() - 1
        return cls(tx, tuple((memory + bit) // bits for bit in range(bits)))

    def on(self, link: Link) -> "Family":
        """Keep only the symmetries that a link has."""
        are_alike = link.model.is_symmetric or link.is_iid_gaussian
        has_order = link.tx_correlation > 0 and self.tx > 2
        return replace(self, permutes=are_alike and not has_order, mirrors=link.model.is_symmetric)

    @property
    def psk(self) -> int:
        """The PSK order."""
        return 1 << len(self.memories)

    @property
    def shape(self) -> tuple[int, int]:
        """The shape of one generator's entries."""
        return self.tx, sum(self.memories) + len(self.memories)

    @property
    def size(self) -> int:
        """The number of generators, with those that use less than all the memory."""
        return int(self.psk ** (self.shape[0] * self.shape[1]))

    def classes(self) -> Entries:
        """Return one generator of each class. Only small families can be listed."""
        places = np.arange(self.shape[0] * self.shape[1], dtype=np.uint32) * len(self.memories)
        digits = np.arange(self.size, dtype=np.uint32)[:, None] >> places[::-1]
        entries = (digits.astype(np.uint8) % self.psk).reshape(-1, *self.shape)
        return np.asarray(entries[(self.canonical(entries) == entries).all(axis=(1, 2))])

    def canonical(self, entries: Entries) -> Entries:
        """Replace each generator by the first of its class in dictionary order."""
        places = np.arange(self.shape[1])[::-1] * len(self.memories)
        variants = [
            signed[..., order] @ (1 << places)
            for signed in (entries, -entries % self.psk)[: 1 + self.mirrors]
            for order in self._column_orders()
        ]
        if self.permutes:  # Each row is now a number, so sorting tries all orders of the antennas.
            variants = [np.sort(rows, axis=1) for rows in variants]
        least, every = variants[0], np.arange(len(entries))
        for rows in variants[1:]:
            deciding = (rows != least).argmax(axis=1)
            least = np.where((rows < least)[every, deciding, None], rows, least)
        return np.asarray((least[..., None] >> places).astype(np.uint8) % self.psk)

    def code(self, entries: Entries) -> Code:
        """Turn one generator's entries into a code."""
        columns = entries.T.tolist()
        return Code.from_sequences([columns[span.start : span.stop] for span in self._spans()])

    def _spans(self) -> list[range]:
        ends = [0, *itertools.accumulate(memory + 1 for memory in self.memories)]
        return [range(start, stop) for start, stop in itertools.pairwise(ends)]

    def _column_orders(self) -> Iterator[list[int]]:
        for spans in itertools.permutations(self._spans()):
            if tuple(len(span) - 1 for span in spans) == self.memories:
                yield [column for span in spans for column in span]
                if self.mirrors and len(set(self.memories)) == 1:
                    yield [column for span in spans for column in reversed(span)]


def equivalent(first: Code, second: Code, link: Link | None = None) -> bool:
    """Say whether a symmetry of a link, or of i.i.d. fading, turns one code into the other.

    Example:
        >>> equivalent(Code(((0, 0, 2, 1), (2, 1, 0, 0))), Code(((2, 3, 0, 0), (0, 0, 2, 3))))
        True
    """
    if (first.tx, sorted(first.memories)) != (second.tx, sorted(second.memories)):
        return False
    entries = [np.concatenate(sorted(code.sequences, key=len)).T for code in (first, second)]
    if np.count_nonzero(entries[0]) != np.count_nonzero(entries[1]):  # No symmetry changes that.
        return False
    family = Family(first.tx, tuple(sorted(first.memories)))
    family = family.on(link) if link else family
    return np.array_equal(*family.canonical(np.array(entries, np.uint8)))
