"""Reads a code in any of the ways that people write one."""

import difflib
import re
import unicodedata
from typing import Any

from mimo.errors import SpecError
from mimo.sttc.blocks.catalogue import BLOCK_CODES, block_code_named
from mimo.sttc.blocks.code import BlockCode
from mimo.sttc.catalogue import CATALOGUE, entry_named
from mimo.sttc.code import PSK_NAMES, Code, Matrix, bits_per_symbol
from mimo.sttc.trellis import code_of_table

SPELLINGS = "a catalogue name (tarokh-4), a matrix in quotes ('[0 0 2 1; 2 1 0 0]') or 0021/2100"

_NOT_A_TRELLIS = (
    "{} is a block code, but a trellis code is needed here. "
    "Block codes go to `sttc simulate`, `sttc compare` and `sttc info`."
)

_ASSIGNMENT = re.compile(r"[^\W\d][\w^{}]*\s*=")
_SEQUENCE = re.compile(r"\[((?:\s*\([^][()]*\)\s*,?)+)\s*\]")
_INNERMOST = re.compile(r"[\[(]([^][()]*)[\])]")
_TRANSPOSE = re.compile(r"(?<=[\])])\s*(\.?['\u2019\u2032]|[.^]?T|\^\{T\})[\s;]*$")
# What MATLAB, NumPy, LaTeX and PDF readers put around the numbers, and what it stands for.
_DECORATION = [
    (r"\r\n?", "\n"),
    (r"\.\.\.[ \t]*\n", " "),
    (r"\b(?:(?:np|numpy|torch)\.)?(?:array|matrix|tensor)(?=\()|,\s*dtype=[\w.]+", ""),
    (r"\\(?:begin|end)\{[bp]?matrix\}|[&$\u239b-\u23a6\u200b\ufeff]", " "),
    (r"\\\\", ";"),
    ("\u2212", "-"),
]


def parse_code(code: object, psk: int | None = None) -> Code:
    """Read a code from text, from an array with a row per antenna, or from a `Code`.

    Args:
        code: A catalogue name, a matrix as pasted from MATLAB, NumPy, LaTeX or a PDF, Vucetic's
            sequences (a list per input bit, a tuple per delay), digits such as 2013/2201, octal
            polynomials for BPSK, or a trellis table (a row per state, an entry per input).
        psk: The PSK order. Names, sequences and tables bring their own, and so does octal that
            is marked with 0o. A matrix is QPSK by default.

    Example:
        >>> {str(parse_code(text)) for text in ("baro-4", "2013/2201", "[2,0,1,3; 2,2,0,1]")}
        {'[2 0 1 3; 2 2 0 1]'}
        >>> print(parse_code("[(2,2),(1,0)]; [(0,2),(3,1)]"))
        [2 0 1 3; 2 2 0 1]
        >>> print(parse_code("[15; 17]", psk=2))
        [1 1 0 1; 1 1 1 1]
    """
    if psk is not None:
        bits_per_symbol(psk)
    if isinstance(code, Code):
        parsed = code
    elif isinstance(code, BlockCode):
        raise SpecError(_NOT_A_TRELLIS.format(code.name))
    elif isinstance(code, str):
        parsed = _from_text(code, psk or 4)
    else:
        parsed = _from_array(code, psk or 4)
    if psk not in (None, parsed.psk):
        raise SpecError(
            f"{_quote(str(code))} is a code for {PSK_NAMES[parsed.psk]}, but psk is {psk}. "
            f"Leave psk out, or set it to {parsed.psk}."
        )
    return parsed


def _from_array(rows: Any, psk: int) -> Code:
    try:
        matrix = tuple(tuple(row) for row in (rows.tolist() if hasattr(rows, "tolist") else rows))
    except TypeError:
        raise SpecError(
            f"{rows!r} is not a generator. Give a row of numbers per antenna, or text: {SPELLINGS}."
        ) from None
    return _from_matrix(matrix, _polynomials([list(map(str, row)) for row in matrix]), psk)


def _from_text(typed: str, psk: int) -> Code:
    text = unicodedata.normalize("NFKC", typed)
    for decoration, meaning in _DECORATION:
        text = re.sub(decoration, meaning, text)
    text = _ASSIGNMENT.sub(" ", text).strip()
    if len(text) > 1 and text[0] == text[-1] and text[0] in "'\"":  # cmd.exe passes quotes on.
        text = text[1:-1].strip()
    if entry := entry_named(text):
        if entry.name not in CATALOGUE:
            raise SpecError(
                f"{entry.name} is no longer in the catalogue. It was {entry.provenance}. To use "
                f"that generator anyway, give '{entry.code.as_sequences}' in place of the name."
            )
        return entry.code
    if block_code_named(typed):
        raise SpecError(_NOT_A_TRELLIS.format(typed))
    if text[:1].isalpha():
        close = difflib.get_close_matches(text.casefold(), [*CATALOGUE, *BLOCK_CODES])
        advice = f"Did you mean {' or '.join(close)}?" if close else f"Give {SPELLINGS}."
        raise SpecError(
            f"No code is named {_quote(typed)}. {advice} `mimo sttc codes` lists the catalogue."
        )
    if text.count("[") != text.count("]") or text.count("(") != text.count(")"):
        raise SpecError(
            f"The brackets of {_quote(typed)} do not match. A shell cuts a matrix at spaces and "
            "semicolons: put it in quotes, or write it like 0021/2100."
        )
    if _SEQUENCE.search(text):
        return _from_sequences(text, typed)
    text, transposed = _TRANSPOSE.subn("", text)
    lines = _rows(text)
    if not lines:
        raise SpecError(f"{_quote(typed)} holds no generator. Give {SPELLINGS}.")
    words = [_words(line) for line in lines]
    polynomials = _polynomials(words)
    if polynomials and all(word.startswith("0o") for word in polynomials):
        return _from_octal(polynomials)
    if _is_table(words):
        return code_of_table([[tuple(map(int, word)) for word in row] for row in words])
    rows = [_numbers(line, typed) for line in lines]
    if transposed and len({len(row) for row in rows}) == 1:
        rows = list(zip(*rows, strict=True))
    return _from_matrix(tuple(rows), polynomials, psk, is_digits="/" in text or text.isdigit())


def _from_matrix(rows: Matrix, polynomials: list[str], psk: int, is_digits: bool = False) -> Code:
    """Read symbols, unless this is a BPSK code whose numbers can only be octal polynomials."""
    if psk == 2 and polynomials and not is_digits:
        if set("".join(polynomials)) <= {"0", "1"}:
            raise SpecError(
                f"The numbers {', '.join(polynomials)} may be bits or octal. Write "
                f"{'/'.join(polynomials)} for bits, or "
                f"{_marked(polynomials)} for octal."
            )
        return _from_octal(polynomials)
    try:
        return Code(rows, psk)
    except SpecError as error:
        if not polynomials or max(map(len, polynomials)) > 3:  # More would be over 256 states.
            raise
        raise SpecError(
            f"If these are the octal polynomials of a BPSK code, write {_marked(polynomials)}. "
            f"Otherwise: {error}"
        ) from None


def _polynomials(words: list[list[str]]) -> list[str]:
    """Return the numbers of one row or one column, if they can be octal and are not single bits."""
    flat = [word for row in words for word in row]
    is_vector = len(words) == 1 or len(flat) == len(words)
    is_octal = all(re.fullmatch("(0o)?0*[1-7][0-7]{0,20}", word) for word in flat)
    return flat if is_vector and is_octal and set(flat) != {"1"} else []


def _marked(polynomials: list[str]) -> str:
    return "/".join(f"0o{word}" for word in polynomials)


def _from_octal(polynomials: list[str]) -> Code:
    """The top bit of the largest polynomial is the current input, as in MATLAB's poly2trellis."""
    values = [int(word, 8) for word in polynomials]
    places = reversed(range(max(values).bit_length()))
    return Code.from_sequences([[[value >> place & 1 for value in values] for place in places]])


def _is_table(words: list[list[str]]) -> bool:
    """No symbol has two digits, so a grid of such numbers is no generator."""
    is_grid = len(words) > 1 and len(words[0]) > 1
    return is_grid and all(re.fullmatch("[0-9]{2,}", word) for row in words for word in row)


def _rows(text: str) -> list[str]:
    groups = _INNERMOST.findall(text)
    if re.fullmatch(r"[][()\s,;]*", _INNERMOST.sub("", text)):
        # NumPy wraps long rows, so a line break ends a row only if no bracket does.
        if len(groups) > 1 or text.count("[") > 1:
            text = ";".join(group.replace("\n", " ") for group in groups)
        text = text.strip("[]() \t\n,;")
    return [row for row in re.split(r"[;/\n]", text) if row.strip(", \t")]


def _words(row: str) -> list[str]:
    return re.split(r"\s*,\s*|\s+", row.strip().removesuffix(",").strip())


def _numbers(row: str, typed: str) -> tuple[int, ...]:
    words = _words(row)
    if len(words) == 1 and re.fullmatch("[0-9]+", words[0]):
        return tuple(map(int, words[0]))  # No symbol has two digits, so none needs a separator.
    for word in words:
        if not re.fullmatch(r"-?[0-9]{1,9}(\.0*)?(e\+00)?", word):
            found = _quote(word) if word else "an empty entry"
            raise SpecError(
                f"Cannot read {_quote(typed)}: it has {found} where a whole number belongs. "
                f"Give {SPELLINGS}."
            )
    return tuple(int(float(word)) for word in words)


def _from_sequences(text: str, typed: str) -> Code:
    sequences = [
        [_numbers(column, typed) for column in _INNERMOST.findall(sequence)]
        for sequence in _SEQUENCE.findall(text)
    ]
    antennas = {len(column) for sequence in sequences for column in sequence}
    leftover = _SEQUENCE.sub("", text).strip("[],; \t\n")
    if leftover or len(antennas) > 1 or len(sequences) > 3:
        raise SpecError(
            f"Cannot read {_quote(typed)} as sequences. Give a list per input bit (3 at most), a "
            "tuple per delay and a number per antenna: [(0,2),(2,0)]; [(0,1),(1,0)]."
        )
    largest = max(max(column) for sequence in sequences for column in sequence)
    if largest >= 2 ** len(sequences):
        raise SpecError(
            f"{_quote(typed)} has the symbol {largest} but sequences for only {len(sequences)} "
            "input bit(s). Give a list per input bit; for a matrix, use square brackets only."
        )
    return Code.from_sequences(sequences)


def _quote(text: str) -> str:
    line = " ".join(text.split())
    return repr(line if len(line) <= 120 else line[:117] + "...")
