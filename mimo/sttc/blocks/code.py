"""A linear space-time block code, given by its dispersion matrices (Hassibi and Hochwald 2002)."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mimo.errors import SpecError
from mimo.stats.draws import fingerprint
from mimo.sttc.blocks.alphabet import ALPHABETS, Alphabet
from mimo.sttc.code import MAX_TX

VERSION = 1  # Raise it when the result of a block code's frame changes.
MAX_SYMBOLS = MAX_USES = 16
MAX_8PSK_SYMBOLS = 4  # No tree search serves 8PSK, so each of the 8^symbols words is tried.

Complexes = NDArray[np.complex128]


@dataclass(frozen=True)
class BlockCode:
    """A code that sends X = sum of x_i D_i, for the real and imaginary parts x_i of its symbols.

    `block_code` makes one.

    Attributes:
        entries: Those of the D_i in turn, scaled to a mean total power of 1 in a channel use.
        uses: The channel uses of a block, which are the rows of X.
        tx: The transmit antennas, which are its columns.
        name: What its curves are called.
        family: The built-in code that it is, whatever the modulation.
    """

    entries: tuple[complex, ...]
    uses: int
    tx: int
    modulation: str
    name: str = field(default="", compare=False)
    family: str = field(default="", compare=False)

    def __str__(self) -> str:
        """Return the name that stands for this code and no other."""
        family = self.family or f"linear-{fingerprint(str(self.entries), self.uses, self.tx)}"
        return family if self.modulation == "qpsk" else f"{family}:modulation={self.modulation}"

    def __repr__(self) -> str:
        return f"<block code {self.name!r}: {self}>"

    @cached_property
    def dispersion(self) -> Complexes:
        """The D_i, shape (unknowns, uses, tx)."""
        return np.reshape(self.entries, (-1, self.uses, self.tx))

    @property
    def key(self) -> tuple[int | str, ...]:
        """The code's part of an id."""
        return VERSION, str(self.entries), self.uses, self.tx, self.modulation

    @property
    def alphabet(self) -> Alphabet:
        return ALPHABETS[self.modulation]

    @property
    def unknowns(self) -> int:
        return len(self.dispersion)

    @property
    def symbols(self) -> int:
        return self.unknowns // self.alphabet.parts

    @property
    def digits(self) -> int:
        """How many points of the alphabet a block carries."""
        return self.unknowns // self.alphabet.width

    @property
    def bits(self) -> int:
        """The data bits in a block."""
        return self.digits * (self.alphabet.size.bit_length() - 1)

    @property
    def bits_per_use(self) -> float:
        return self.bits / self.uses

    def blocks(self, length: int) -> int:
        """Return the blocks in a frame of `length` channel uses, which is rounded up."""
        return -(-length // self.uses)

    def steps(self, length: int) -> int:
        """Return the channel uses that such a frame takes."""
        return self.blocks(length) * self.uses

    def frame_bits(self, length: int) -> int:
        """Return the data bits in such a frame."""
        return self.blocks(length) * self.bits

    def step_bytes(self, rx: int, varies: bool) -> int:
        """Bound the memory that one channel use takes, where H `varies` or is constant."""
        channels = 32 * rx * self.tx + 16 * self.unknowns**2 // self.uses
        return 32 * rx + 48 * self.unknowns // self.uses + varies * channels

    @cached_property
    def is_orthogonal(self) -> bool:
        """Whether X^H X is |x|^2 times one matrix, so that a constant H separates the symbols."""
        products = np.einsum("ita,jtb->ijab", self.dispersion.conj(), self.dispersion)
        wanted = 2 * np.multiply.outer(np.eye(self.unknowns), products[0, 0])
        return bool(np.allclose(products + products.swapaxes(0, 1), wanted, rtol=0, atol=1e-9))


def block_code(
    encoder: Callable[..., ArrayLike], *, modulation: str = "qpsk", name: str | None = None
) -> BlockCode:
    """Make a linear space-time block code, which the `sttc` functions take as they do a name.

    Args:
        encoder: Takes one complex argument for each symbol of a block, and returns what is sent:
            a row for each channel use and a column for each antenna. It may conjugate symbols,
            multiply them by constants and add them. Its scale does not matter.
        modulation: bpsk, qpsk, 8psk, 16qam, 64qam or 256qam.
        name: The label of its curves. By default, the function's name and any modulation but QPSK.

    Example:
        >>> code = block_code(lambda a, b: [[a, b]], modulation="16qam", name="multiplexing")
        >>> code.tx, code.bits_per_use, code.is_orthogonal
        (2, 8.0, False)
    """
    if modulation not in ALPHABETS:
        raise SpecError(f"Unknown modulation {modulation!r}. Use one of {', '.join(ALPHABETS)}.")
    alphabet, dispersion = ALPHABETS[modulation], _dispersion(encoder)
    dispersion = dispersion[:: 2 // alphabet.parts]
    unknowns, uses, tx = dispersion.shape
    if np.linalg.matrix_rank(dispersion.reshape(unknowns, -1).view(float)) < unknowns:
        raise SpecError(
            "The encoder loses a symbol, or a part of one: its blocks do not determine all its "
            "arguments. Use each symbol, and give no more of them than a block has entries."
        )
    power = np.mean(alphabet.points**2) * np.linalg.norm(dispersion) ** 2 / uses
    # Rounding hides the last digits, which differ from one CPU to another, and the sign of zero.
    entries = tuple(((dispersion / np.sqrt(power)).round(12) + 0j).ravel().tolist())
    function = getattr(encoder, "__name__", "")
    code = BlockCode(entries, uses, tx, modulation)
    label = str(replace(code, family=function) if function.isidentifier() else code)
    if modulation == "8psk" and code.symbols > MAX_8PSK_SYMBOLS:
        raise SpecError(
            f"A block of {code.symbols} 8PSK symbols has too many words to try. "
            f"Use at most {MAX_8PSK_SYMBOLS} symbols, or a QAM."
        )
    return replace(code, name=name or label)


def _dispersion(encoder: Callable[..., ArrayLike]) -> Complexes:
    """Find what the real and the imaginary part of each symbol send."""
    parameters = inspect.signature(encoder).parameters.values() if callable(encoder) else ()
    symbols = sum(p.default is p.empty and p.kind <= p.POSITIONAL_OR_KEYWORD for p in parameters)
    if not 1 <= symbols <= MAX_SYMBOLS:
        raise SpecError(
            f"The encoder must be a function with one argument for each of 1 to {MAX_SYMBOLS} "
            "symbols, such as lambda a, b: [[a, b], [-b.conjugate(), a.conjugate()]]."
        )
    probe = np.random.default_rng(0).normal(size=2 * symbols)
    inputs = np.vstack([np.eye(2 * symbols), probe]).view(complex).tolist()
    try:
        sent: list[Any] = [encoder(*each) for each in inputs]
    except Exception as error:
        raise SpecError(
            f"The encoder raised {error!r}. Each of its arguments is one symbol, "
            "and is given as a Python complex number."
        ) from error
    try:
        blocks = np.array(sent, complex)
    except (TypeError, ValueError):
        blocks = np.empty(0, complex)
    if blocks.ndim != 3 or not blocks.size or not np.isfinite(blocks).all():
        raise SpecError(
            f"The encoder returned {sent[0]!r:.80}. It must return a matrix of finite numbers, "
            "with a row for each channel use and a column for each antenna."
        )
    dispersion, (uses, tx) = blocks[:-1], blocks.shape[1:]
    if uses > MAX_USES or tx > MAX_TX:
        raise SpecError(
            f"The encoder's block has {uses} channel uses (rows) and {tx} antennas (columns). "
            f"Use at most {MAX_USES} and {MAX_TX}."
        )
    if np.abs(np.tensordot(probe, dispersion, 1) - blocks[-1]).max() > 1e-5 * np.abs(blocks).max():
        raise SpecError(
            "The encoder is not linear. It may conjugate symbols, multiply them by constants and "
            "add them, but not multiply them together or add a constant."
        )
    return dispersion
