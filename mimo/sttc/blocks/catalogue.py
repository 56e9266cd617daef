"""The built-in block codes. A row is a channel use, and a column is an antenna."""

import re
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import NamedTuple

from mimo.errors import SpecError
from mimo.sttc.blocks.code import BlockCode, block_code

Block = list[list[complex]]


def _alamouti(a: complex, b: complex) -> Block:
    return [[a, b], [-b.conjugate(), a.conjugate()]]


def _ostbc_4(a: complex, b: complex, c: complex) -> Block:
    return [
        [a, b, c, 0],
        [-b.conjugate(), a.conjugate(), 0, c],
        [-c.conjugate(), 0, a.conjugate(), -b],
        [0, -c.conjugate(), b.conjugate(), a],
    ]


def _ostbc_3(a: complex, b: complex, c: complex) -> Block:
    return [row[:3] for row in _ostbc_4(a, b, c)]


def _golden(a: complex, b: complex, c: complex, d: complex) -> Block:
    theta, mirrored = (1 + 5**0.5) / 2, (1 - 5**0.5) / 2
    first, second = 1 + 1j * mirrored, 1 + 1j * theta
    return [
        [first * (a + b * theta), 1j * second * (c + d * mirrored)],
        [first * (c + d * theta), second * (a + b * mirrored)],
    ]


class Family(NamedTuple):
    encoder: Callable[..., Block]
    source: str


_RATE_3_4 = "rate-3/4 orthogonal design (Tirkkonen and Hottinen 2002)"
BLOCK_CODES = {
    "alamouti": Family(_alamouti, "Alamouti 1998"),
    "ostbc-3": Family(_ostbc_3, _RATE_3_4),
    "ostbc-4": Family(_ostbc_4, _RATE_3_4),
    "golden": Family(_golden, "Belfiore, Rekaya and Viterbo 2005"),
}


@cache
def built_in(family: str, modulation: str = "qpsk") -> BlockCode:
    """Return one of `BLOCK_CODES`."""
    code = replace(block_code(BLOCK_CODES[family].encoder, modulation=modulation), family=family)
    return replace(code, name=str(code))


def block_code_named(text: str) -> BlockCode | None:
    """Return the built-in block code that `text` names, or None if it names none.

    Example:
        >>> code = block_code_named("Golden:modulation=16QAM")
        >>> str(code), code.bits_per_use
        ('golden:modulation=16qam', 8.0)
    """
    name, _, listed = text.casefold().partition(":")
    family = re.sub(r"(?<=[a-z])[-_ ]?(?=\d)", "-", name.strip())
    if family not in BLOCK_CODES:
        return None
    setting, _, value = (part.strip() for part in (listed or "modulation=qpsk").partition("="))
    if setting != "modulation":
        raise SpecError(
            f"The block code {family} has no setting {setting!r}. "
            f"Its one setting is written {family}:modulation=16qam."
        )
    return built_in(family, value.replace("-", ""))
