"""The codes that a study is given: names, generators, arrays, and files that list them."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from mimo.errors import SpecError
from mimo.report.table import Column
from mimo.sttc.blocks.catalogue import block_code_named
from mimo.sttc.blocks.code import BlockCode
from mimo.sttc.catalogue import entry_named, provenance_notes
from mimo.sttc.code import PSK_NAMES, Code
from mimo.sttc.link import AnyCode
from mimo.sttc.notation import parse_code

CodeLike = Annotated[Any, "text, a Code, an array with a row per antenna, or a file of codes"]
Psk = Annotated[int, Field(ge=2, le=8)]
BITS_PER_USE = Column("bits_per_use", "bit/use", ".3g")
type Parser[Parsed] = Callable[[object, int | None], Parsed]

_QUICK_BITS = 12  # The rank of a larger block takes seconds to find.
_BARE_ROW = re.compile(r"[-+.e\d\s,]*\d[-+.e\d\s,]*")
_CELL = re.compile(r'^"([^"]*)"[\s,;]*$')  # As a spreadsheet or a Python list writes one.
_NAMED = re.compile(r"([^\W\d][\w .-]*?)\s*[=:](?!\s*modulation\b)\s*(.*)", re.DOTALL)


def resolve_codes(codes: object, psk: int | None = None) -> dict[str, Code]:
    """Parse one trellis code or several, and return them in order under their labels.

    Text is labelled as typed, an array by its generator, and a line of a file by the name that
    it gives (`mine = 2013/2201`), or else as typed.

    Example:
        >>> list(resolve_codes(["tarokh-4", [[2, 0, 1, 3], [2, 2, 0, 1]]]))
        ['tarokh-4', '[2 0 1 3; 2 2 0 1]']
    """
    return _resolve(codes, psk, parse_code)


def resolve_code(code: object, psk: int | None = None) -> tuple[str, Code]:
    """Parse exactly one trellis code, and return its label with it."""
    return _only(code, resolve_codes(code, psk))


def resolve_any_codes(codes: object, psk: int | None = None) -> dict[str, AnyCode]:
    """As `resolve_codes`, for trellis and block codes alike."""
    return _resolve(codes, psk, _parse_any_code)


def resolve_any_code(code: object, psk: int | None = None) -> tuple[str, AnyCode]:
    """As `resolve_code`, for trellis and block codes alike."""
    return _only(code, resolve_any_codes(code, psk))


def _parse_any_code(code: object, psk: int | None) -> AnyCode:
    if isinstance(code, BlockCode):
        return code
    if not isinstance(code, str) or not (named := block_code_named(code)):
        return parse_code(code, psk)
    if psk in PSK_NAMES and psk != 4 and ":" not in code:
        raise SpecError(
            f"{code} sends QPSK, but psk is {psk}, which applies only to generators. "
            f"Write {named}:modulation={PSK_NAMES[psk].lower()} or {named}:modulation=qpsk."
        )
    return named


def _resolve[Parsed: AnyCode](
    codes: object, psk: int | None, parse: Parser[Parsed]
) -> dict[str, Parsed]:
    resolved: dict[str, Parsed] = {}
    for item in _items(codes):
        for label, code in _labelled(item, psk, parse):
            if resolved.setdefault(label, code) != code:
                raise SpecError(f"Two different codes are named {label!r}. Rename one of them.")
    if not resolved:
        raise SpecError("No code was given. Name one, such as tarokh-4.")
    return resolved


def _only[Parsed: AnyCode](code: object, resolved: Mapping[str, Parsed]) -> tuple[str, Parsed]:
    (label, parsed), *others = resolved.items()
    if others:
        raise SpecError(f"{code} holds {len(others) + 1} codes, where one is needed. Pick one.")
    # Two files may give their codes the same name, so the file's own name is the safer label.
    return (str(code) if isinstance(code, str | Path) and not entry_named(label) else label), parsed


def trellis_codes(codes: Mapping[str, AnyCode]) -> dict[str, Code]:
    """Leave out the block codes."""
    return {label: code for label, code in codes.items() if isinstance(code, Code)}


def code_notes(codes: Mapping[str, AnyCode]) -> Iterator[str]:
    """Name each labelled code's defects, and any doubt about its generator."""
    from mimo.sttc.blocks.events import has_full_rank
    from mimo.sttc.design.criteria import DEFECTS, defect_notes

    yield from defect_notes(trellis_codes(codes))
    for label, code in codes.items():
        if (
            isinstance(code, BlockCode)
            and code.bits <= _QUICK_BITS
            and has_full_rank(code) is False
        ):
            yield f"{label} is rank-deficient: {DEFECTS['rank-deficient']}."
    yield from provenance_notes(trellis_codes(codes))


def _items(codes: Any) -> Iterable[object]:
    return [codes] if _depth(codes) in (0, 1, 2) else codes


def _depth(value: Any) -> int | None:
    """Count the levels of brackets around plain numbers; None for a list of anything else."""
    value = value.tolist() if hasattr(value, "tolist") else value
    if not isinstance(value, list | tuple):
        return 0
    if not value or isinstance(value[0], str | AnyCode | Path):
        return None
    inner = _depth(value[0])
    return None if inner is None else inner + 1


def _labelled[Parsed: AnyCode](
    item: object, psk: int | None, parse: Parser[Parsed]
) -> Iterator[tuple[str, Parsed]]:
    # Unlike Path.is_file, os.path.isfile accepts text that is too long to be a file's name.
    if isinstance(item, Path) or (
        isinstance(item, str)
        and not (entry_named(item) or block_code_named(item))
        and (os.path.isfile(item) or re.search(r"\.[a-z]+$", item))  # noqa: PTH113
    ):
        yield from _read_file(Path(item), psk, parse)
    else:
        code = parse(item, psk)
        yield item if isinstance(item, str) else getattr(code, "name", str(code)), code


def _read_file[Parsed: AnyCode](
    path: Path, psk: int | None, parse: Parser[Parsed]
) -> Iterator[tuple[str, Parsed]]:
    try:
        entries = list(_entries(path.expanduser().read_text(encoding="utf-8-sig")))
    except OSError as error:
        raise SpecError(f"Cannot read the file of codes {path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise SpecError(f"The file of codes {path} is not UTF-8. Save it as UTF-8 text.") from error
    if not entries:
        raise SpecError(f"{path} holds no code. Write one a line, such as tarokh-4 or 2013/2201.")
    for line, entry in entries:
        named = _NAMED.fullmatch(entry)
        label, text = named.groups() if named else (" ".join(entry.split()), entry)
        try:
            if _BARE_ROW.fullmatch(text) and "\n" not in text:
                raise SpecError(
                    f"{text!r} is a single row. Put the rows of a matrix on consecutive lines, "
                    f"or write [{text}] for a code with one antenna."
                )
            code = parse(text, psk)
        except SpecError as error:
            raise SpecError(f"{path}, line {line}: {error}") from error
        yield label if named or not _BARE_ROW.fullmatch(text) else str(code), code


def _entries(text: str) -> Iterator[tuple[int, str]]:
    """Yield each code's first line number and text. A matrix may run over several lines."""
    start, lines = 0, list[str]()
    for number, raw in enumerate(text.splitlines(), start=1):
        line = re.split("[#%]", raw)[0].strip()
        line = _CELL.sub(r"\1", line)
        so_far = "\n".join(lines)
        unfinished = so_far.count("[") > so_far.count("]") or so_far.endswith(("=", ":"))
        next_row = lines and _BARE_ROW.fullmatch(lines[-1]) and _BARE_ROW.fullmatch(line)
        if lines and not (unfinished or next_row):
            yield start, so_far
            lines = []
        if line:
            start = start if lines else number
            lines.append(line)
    if lines:
        yield start, "\n".join(lines)
