"""A space-time trellis code: its generator matrix, and the sizes that follow from it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

from mimo.errors import SpecError

PSK_NAMES = {2: "BPSK", 4: "QPSK", 8: "8PSK"}
MAX_TX = 8
MAX_STATES = 256

Matrix = tuple[tuple[int, ...], ...]


def format_matrix(rows: Iterable[Iterable[int]]) -> str:
    """Write a matrix as MATLAB reads it."""
    return "[" + "; ".join(" ".join(map(str, row)) for row in rows) + "]"


def bits_per_symbol(psk: int) -> int:
    """Return log2 of a supported PSK order."""
    if psk not in PSK_NAMES:
        raise SpecError(f"psk={psk} is not supported. Use 2 (BPSK), 4 (QPSK) or 8 (8PSK).")
    return psk.bit_length() - 1


@dataclass(frozen=True, order=True)
class Code:
    """A feed-forward space-time trellis code over M-PSK, with b = log2 M input bits a step.

    Antenna i sends exp(2 pi j x / M), where x is row i times the recent input bits, mod M.

    Attributes:
        generator: A row per transmit antenna. Columns are ordered by delay, then by input bit,
            most significant first: for QPSK, a(t), b(t), a(t-1), b(t-1) and so on.
        psk: The PSK order M.

    Example:
        >>> code = Code(((0, 0, 2, 1, 0, 2), (2, 1, 0, 0, 0, 2)))
        >>> str(code), code.memories, code.states
        ('[0 0 2 1 0 2; 2 1 0 0 0 2]', (1, 2), 8)
    """

    generator: Matrix
    psk: int = 4

    def __post_init__(self) -> None:
        # Lists and NumPy integers would break hashing and JSON later, far from their cause.
        rows = tuple(tuple(_whole(entry) for entry in row) for row in self.generator)
        object.__setattr__(self, "generator", rows)
        self._check_rectangle()
        self._check_symbols()
        self._check_width()
        self._check_size()

    @classmethod
    def from_sequences(cls, sequences: Sequence[Sequence[Sequence[int]]]) -> "Code":
        """Build a code from a list per input bit, of a column (one entry an antenna) per delay."""
        tx, bits = len(sequences[0][0]), len(sequences)
        delays = max(*map(len, sequences), -(-tx // bits))  # Never more rows than columns.
        columns = [
            sequence[delay] if delay < len(sequence) else (0,) * tx
            for delay in range(delays)
            for sequence in sequences
        ]
        return cls(tuple(zip(*columns, strict=True)), 2**bits)

    def __str__(self) -> str:
        return format_matrix(self.generator)

    @property
    def compact(self) -> str:
        """The spelling that needs no quotes in any shell, such as 0021/2100."""
        return "/".join("".join(map(str, row)) for row in self.generator)

    @property
    def as_sequences(self) -> str:
        """Vucetic's spelling, such as [(0,2),(2,0)]; [(0,1),(1,0)]."""
        return "; ".join(
            "[" + ",".join(f"({','.join(map(str, column))})" for column in sequence) + "]"
            for sequence in self.sequences
        )

    @property
    def tx(self) -> int:
        """The number of transmit antennas."""
        return len(self.generator)

    @property
    def bits_per_symbol(self) -> int:
        """The number of input bits a step."""
        return bits_per_symbol(self.psk)

    @cached_property
    def sequences(self) -> tuple[Matrix, ...]:
        """For each input bit, its columns by delay, without the zero columns at the end."""
        columns, bits = list(zip(*self.generator, strict=True)), self.bits_per_symbol
        sequences = [columns[bit::bits] for bit in range(bits)]
        for sequence in sequences:
            while len(sequence) > 1 and not any(sequence[-1]):
                sequence.pop()
        return tuple(tuple(sequence) for sequence in sequences)

    @cached_property
    def memories(self) -> tuple[int, ...]:
        """For each input bit, the longest delay at which it still reaches an antenna."""
        return tuple(len(sequence) - 1 for sequence in self.sequences)

    @property
    def states(self) -> int:
        """The number of real states: columns of zero padding add none."""
        return 1 << sum(self.memories)

    @property
    def tail(self) -> int:
        """The number of zero symbols that bring the encoder back to state zero."""
        return max(self.memories)

    @property
    def key(self) -> tuple[int | str, ...]:
        """The code's part of an id."""
        return self.psk, self.compact

    @property
    def modulation(self) -> str:
        return PSK_NAMES[self.psk].lower()

    @property
    def bits_per_use(self) -> float:
        """The data bits in a channel use, the tail apart."""
        return float(self.bits_per_symbol)

    def steps(self, length: int) -> int:
        """Return the channel uses that a frame of `length` data symbols takes."""
        return length + self.tail

    def frame_bits(self, length: int) -> int:
        """Return the data bits in such a frame."""
        return length * self.bits_per_symbol

    def _check_rectangle(self) -> None:
        widths = [len(row) for row in self.generator]
        if not any(widths):
            raise SpecError("The generator is empty. Write a row per antenna: [0 0 2 1; 2 1 0 0].")
        if len(set(widths)) > 1:
            raise SpecError(
                f"The rows of {self} have {', '.join(map(str, widths))} entries. "
                "Give each antenna the same number, with zeros where needed."
            )
        if self.tx > widths[0]:
            raise SpecError(
                f"{self} has more rows than columns, but rows are antennas. Many papers print "
                f"the transpose: you may mean {format_matrix(zip(*self.generator, strict=True))}. "
                "If the rows really are antennas, append columns of zeros."
            )

    def _check_symbols(self) -> None:
        bits_per_symbol(self.psk)
        entries = [entry for row in self.generator for entry in row]
        wrong = min(entries) if min(entries) < 0 else max(entries)
        if not 0 <= wrong < self.psk:
            larger = [psk for psk in PSK_NAMES if 0 <= wrong < psk]
            advice = f"Correct it, or set psk to {larger[0]}." if larger else "Correct it."
            raise SpecError(
                f"{self} holds the symbol {wrong}, but {PSK_NAMES[self.psk]} symbols run from 0 "
                f"to {self.psk - 1}. {advice}"
            )

    def _check_width(self) -> None:
        width, bits = len(self.generator[0]), self.bits_per_symbol
        if spare := width % bits:
            zeros, cut = (0,) * (bits - spare), width - spare
            first = format_matrix(row + zeros for row in self.generator)
            last = format_matrix(row[:cut] + zeros + row[cut:] for row in self.generator)
            raise SpecError(
                f"{self} has {width} columns, no multiple of the {bits} bits of a "
                f"{PSK_NAMES[self.psk]} symbol, so it is unclear which bits have the longer "
                f"memory. Pad it: {first} if the first, {last} if the last. Or set psk."
            )

    def _check_size(self) -> None:
        if self.tx > MAX_TX:
            raise SpecError(f"{self} has {self.tx} rows. Use at most {MAX_TX} transmit antennas.")
        if self.states > MAX_STATES:
            raise SpecError(
                f"{self} has 2^{sum(self.memories)} states as a {PSK_NAMES[self.psk]} code. "
                f"Use at most {MAX_STATES}."
            )


def _whole(entry: int) -> int:
    try:
        if int(entry) == entry:
            return int(entry)
    except (TypeError, ValueError, OverflowError):
        pass
    raise SpecError(f"The generator holds {entry!r}. Its entries must be whole numbers.")
