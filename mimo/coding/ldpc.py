"""The sizes of one code block of the 5G NR LDPC code (3GPP TS 38.212)."""

from dataclasses import dataclass
from functools import lru_cache
from numbers import Integral
from typing import TYPE_CHECKING, ClassVar

from mimo.errors import SpecError

if TYPE_CHECKING:
    from mimo.coding.codec import Codec

# Table 5.3.2-1: each lifting size, with the set whose shifts it takes.
LIFTING_SETS = {
    base << doublings: index
    for index, base in enumerate((2, 3, 5, 7, 9, 11, 13, 15))
    for doublings in range(8)
    if base << doublings <= 384
}
_LIMITS = {"k": (12, 8448), "n": (13, 2**17), "iterations": (1, 1000)}


@dataclass(frozen=True)
class Ldpc:
    """One code block at redundancy version 0, with no CRC and no segmentation.

    Attributes:
        k: Information bits.
        n: Bits sent.
        iterations: The most layered iterations that one decoding may take.

    Example:
        >>> code = Ldpc(k=1152, n=2304)
        >>> code.rate, code.base_graph, code.lifting_size
        (0.5, 2, 120)
    """

    name: ClassVar[str] = "ldpc"
    k: int = 1152
    n: int = 2304
    iterations: int = 20

    def __post_init__(self) -> None:
        for setting, (low, high) in _LIMITS.items():
            value = getattr(self, setting)
            if not isinstance(value, Integral) or not low <= int(value) <= high:
                raise SpecError(
                    f"The LDPC code's {setting} must be a whole number from {low} to {high}, "
                    f"not {value!r}."
                )
            object.__setattr__(self, setting, int(value))
        if 20 * self.k > 19 * self.n:  # TS 38.214, 5.1.3.
            raise SpecError(
                f"k={self.k} and n={self.n} give a rate of {self.rate:.3f}, but the rate of a 5G "
                f"LDPC code is at most 0.95. Raise n to {-(-20 * self.k // 19)} or more."
            )
        if self.base_graph == 2 and self.k > 3840:
            raise SpecError(
                f"At a rate of 1/4 or less, one 5G code block holds at most 3840 bits, but "
                f"k={self.k}. Lower k, or keep n below {4 * self.k}."
            )

    @property
    def rate(self) -> float:
        return self.k / self.n

    @property
    def base_graph(self) -> int:
        """1 or 2, by 7.2.2."""
        short = self.k <= 292 or (self.k <= 3824 and 100 * self.k <= 67 * self.n)
        return 2 if short or 4 * self.k <= self.n else 1

    @property
    def lifting_size(self) -> int:
        """Z, by 5.2.2."""
        k = self.k
        columns = 10 if k > 640 else 9 if k > 560 else 8 if k > 192 else 6
        return min(z for z in LIFTING_SETS if (22 if self.base_graph == 1 else columns) * z >= k)

    def codec(self) -> "Codec":
        """Return the encoder and decoder, which are built once in each process."""
        return _codec(self)


@lru_cache(maxsize=16)
def _codec(code: Ldpc) -> "Codec":
    from mimo.coding.codec import Codec  # Checking sizes should not wait for Numba.

    return Codec(code)
