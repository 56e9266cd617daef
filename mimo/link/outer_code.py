"""A link's outer code: its notation, its columns, and whether its codewords fit the link."""

from fractions import Fraction
from functools import cache
from typing import TYPE_CHECKING, Any

from mimo.coding.ldpc import Ldpc
from mimo.coding.lengths import nearby_lengths, require_decodable
from mimo.errors import SpecError
from mimo.settings import with_settings

if TYPE_CHECKING:
    from mimo.link.spec import Link

UNCODED = "none"
CODE_SIZES = ("ldpc_k", "ldpc_n", "code_rate")  # The column `code` spells them out.
CODE_SETTINGS = ("code", *CODE_SIZES, "ldpc_iterations", "passes")
MOST_PASSES = 100
# Of H, over one codeword. Frames are drawn 32 at a time, so that each copy then takes 512 MiB.
_MOST_ENTRIES = 2**21


@cache
def parse_outer_code(text: str) -> Ldpc | None:
    """Return the code that a name with settings stands for.

    Example:
        >>> code_text(parse_outer_code("LDPC:n=1024,k=512")), parse_outer_code("none")
        ('ldpc:k=512,n=1024', None)
    """
    if text.strip().lower() == UNCODED:
        return None
    name, _, listed = text.partition(":")
    if name.strip().lower() != Ldpc.name:
        raise SpecError(
            f"Unknown outer code '{text}'. Write it like {code_text(Ldpc())}, or give {UNCODED}."
        )
    code: Ldpc = with_settings(Ldpc, listed, "Code")
    return code


def code_text(code: Ldpc | None, with_decoder: bool = True) -> str:
    """Write a code in one fixed spelling, with or without its decoder's settings."""
    if code is None:
        return UNCODED
    is_stated = with_decoder and code.iterations != Ldpc.iterations
    return f"{code.name}:k={code.k},n={code.n}" + f",iterations={code.iterations}" * is_stated


def code_words(text: str) -> str:
    """Name a code as it stands in a sentence or a legend.

    Example:
        >>> code_words("ldpc:k=512,n=1024,iterations=8"), code_words("none")
        ('LDPC k=512, n=1024, 8 decoder iterations', 'uncoded')
    """
    if (code := parse_outer_code(text)) is None:
        return "uncoded"
    is_stated = code.iterations != Ldpc.iterations
    return f"LDPC k={code.k}, n={code.n}" + f", {code.iterations} decoder iterations" * is_stated


def rate_text(rate: float) -> str:
    """Write a code's rate as a fraction, if it is a simple one.

    Example:
        >>> rate_text(240 / 360), rate_text(100 / 108)
        ('2/3', '0.926')
    """
    simple = Fraction(rate).limit_denominator(16)
    return str(simple) if float(simple) == rate else f"{rate:.3g}"


def code_settings(code: Ldpc) -> dict[str, Any]:
    """Return what a study may sweep, by the names of its columns."""
    sizes = dict(zip(CODE_SIZES, (code.k, code.n, code.rate), strict=True))
    return {
        "code": code_text(code, with_decoder=False),
        **sizes,
        "ldpc_iterations": code.iterations,
    }


def channel_uses(code: Ldpc, link: "Link") -> int:
    """Return how many a codeword fills, or raise SpecError if it does not suit the link."""
    require_decodable(code)
    uses, rest = divmod(code.n, link.bits)
    if rest:
        raise SpecError(
            f"n={code.n} does not fill whole channel uses, each of which carries {link.bits} bits "
            f"({link.tx} tx, {link.modulation}). {nearby_lengths(code, link.bits)}"
        )
    if uses > (most := _MOST_ENTRIES // (link.tx * max(link.tx, link.rx))):
        raise SpecError(
            f"n={code.n} is too long to hold the channels of a {link.tx}x{link.rx} link in memory. "
            f"Use at most n={most * link.bits}."
        )
    return uses
