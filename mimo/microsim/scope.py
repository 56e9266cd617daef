"""The codes and the link that one microsimulation experiment, and so one gate, covers."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from mimo.errors import SpecError
from mimo.sttc.code import PSK_NAMES, Code, bits_per_symbol


@dataclass(frozen=True)
class Scope:
    """Generators of one shape, on quasi-static Rayleigh channels, at a grid of SNRs.

    Attributes:
        psk: The PSK order.
        tx: Transmit antennas.
        memories: For each input bit, the longest delay that a generator may use.
        rx: Receive antennas.
        snr_db: At least two SNRs, ascending.
    """

    psk: int
    tx: int
    memories: tuple[int, ...]
    rx: int
    snr_db: tuple[float, ...]

    @classmethod
    def around(cls, codes: Sequence[Code], rx: int, snr_db: Sequence[float]) -> "Scope":
        """Return the smallest scope that holds some codes, which must be of one size."""
        model = codes[0]
        for code in codes:
            if (code.psk, code.tx, code.tail) != (model.psk, model.tx, model.tail):
                raise SpecError(
                    f"The champions {model} and {code} differ in PSK order, antennas or longest "
                    "delay. A gate learns one size of code: fit one for each."
                )
        memories = tuple(map(max, zip(*(code.memories for code in codes), strict=True)))
        return cls(model.psk, model.tx, memories, rx, tuple(sorted(snr_db)))

    def __str__(self) -> str:
        return (
            f"{2 ** sum(self.memories)}-state {PSK_NAMES[self.psk]} codes, {self.tx}x{self.rx}, "
            f"{len(self.snr_db)} SNRs from {self.snr_db[0]:g} to {self.snr_db[-1]:g} dB"
        )

    @property
    def tail(self) -> int:
        """The zero symbols that end a frame of any code in scope."""
        return max(self.memories)

    @property
    def size(self) -> int:
        """How many generators it holds."""
        return int(self.psk ** (self.tx * len(self.taps)))

    @cached_property
    def taps(self) -> tuple[tuple[int, int], ...]:
        """The delay and input bit of each column that is not padding, in the generator's order."""
        return tuple(
            (delay, bit)
            for delay in range(self.tail + 1)
            for bit, memory in enumerate(self.memories)
            if delay <= memory
        )

    def admit(self, code: Code) -> Code:
        """Return a code without needless padding, or refuse it if it is of another size."""
        delays = len(code.generator[0]) // code.bits_per_symbol
        if (
            (code.psk, code.tx) != (self.psk, self.tx)
            or delays <= self.tail
            or any(used > most for used, most in zip(code.memories, self.memories, strict=True))
        ):
            raise SpecError(
                f"The gate knows {self}, with memories {self.memories}; {code} is a "
                f"{PSK_NAMES[code.psk]} code for {code.tx} antenna(s) with memories "
                f"{code.memories}. Use `mimo sttc compare`, which takes any codes, or fit a gate "
                "on codes of this size with --champions."
            )
        return self._code(self.entries(code))

    def entries(self, code: Code) -> NDArray[np.int64]:
        """Return a generator without its padding, shape (tx, taps)."""
        return np.array(code.generator, np.int64)[:, self._columns]

    def random_codes(
        self, count: int, rng: np.random.Generator, unlike: Collection[Code]
    ) -> list[Code]:
        """Draw distinct generators uniformly, none among `unlike`. A larger count only appends."""
        seen, codes = set(unlike), list[Code]()
        available = self.size - len(seen)
        if count > available:
            raise SpecError(
                f"{count} random generators are wanted, but only {available} unused ones exist "
                f"among {self}. Ask for fewer opponents or pairs."
            )
        while len(codes) < count:
            code = self._code(rng.integers(self.psk, size=(self.tx, len(self.taps))))
            if code not in seen:
                seen.add(code)
                codes.append(code)
        return codes

    @cached_property
    def _columns(self) -> list[int]:
        return [delay * bits_per_symbol(self.psk) + bit for delay, bit in self.taps]

    def _code(self, entries: NDArray[np.int64]) -> Code:
        bits = bits_per_symbol(self.psk)
        delays = max(self.tail + 1, -(-self.tx // bits))  # Never more rows than columns.
        generator = np.zeros((self.tx, delays * bits), np.int64)
        generator[:, self._columns] = entries
        return Code(tuple(map(tuple, generator.tolist())), self.psk)
