"""Channels in a CSV file: matrices row by row, or a line for each entry with its indices."""

import csv
import math
import re
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mimo.errors import SpecError
from mimo.studies.detection.channel_axes import role_of, word_of

_DIGITS = r"(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?"
_NUMBER = re.compile(rf"[+-]?({_DIGITS}([+-]{_DIGITS}[ij]|[ij])?|nan|inf)")
_INTEGER = re.compile(r"[+-]?\d+")
_MISSING = re.compile(r"#?n/?a|null|none|-+|\?|#\w+\S*[!?]", re.IGNORECASE)
_SUMMARY = re.compile(r"total|sum|mean|average", re.IGNORECASE)
_REMARKS = re.compile(r"(note|remark|comment)s?", re.IGNORECASE)
_PARTS = re.compile(r"(?<![a-z])(re|im)(?![a-z])|real(?!i[sz])|imag(?!e)")
_QUANTITY = re.compile(r"h|value|mag(nitude)?|abs|amplitude|phase|angle")
_COMMENT = re.compile(r"\s*[#%] ")
_INDEX_HEADINGS = re.compile(r"|unnamed0|row|index|idx|id|n|no|rx|ant|antenna|rxtx")


class _Line(NamedTuple):
    number: int
    cells: list[str]


def read_table(text: str) -> tuple[NDArray[Any], tuple[str, ...]]:
    """Return the numbers of a table, and the names of their axes if its header gives them.

    Example:
        >>> read_table("Measured on the roof\\n0,5;1+2i\\n-1;3\\n")[0].tolist()
        [[(0.5+0j), (1+2j)], [(-1+0j), (3+0j)]]
        >>> values, names = read_table("rx,tx,re,im\\n1,1,0.5,2\\n2,1,3,0\\n")
        >>> values.tolist(), names
        ([[(0.5+2j)], [(3+0j)]], ('rx', 'tx'))
    """
    header, lines = _header_and_body(_split(text))
    header = _spell_out_parts(header)
    if {"rx", "tx"} <= {role_of(word_of(heading)) for heading in header}:
        start = int(word_of(header[0]) in ("", "unnamed0"))  # The index that pandas adds.
        return _by_entry(header[start:], _numbers(lines, start))
    header, lines = _without_labels(header, lines)
    matrix = _pair_parts(header, _numbers(lines, 0))
    comments = " ".join(filter(_COMMENT.match, text.splitlines()))
    if matrix.dtype.kind != "c" and {"re", "im"} <= set(map(_part_of, re.split(r"\W", comments))):
        raise SpecError(
            "A comment speaks of real and imaginary parts, but no header says which columns hold "
            "them. Put a line such as re1,im1,re2,im2 above the numbers, or delete the comment."
        )
    # Blank lines between equal groups of rows separate matrices.
    runs = groupby(enumerate(lines), lambda pair: pair[1].number - pair[0])
    heights = [len(list(run)) for _, run in runs]
    if len(heights) > 1 and len(set(heights)) == 1 and heights[0] > 1:
        return matrix.reshape(len(heights), heights[0], -1), ()
    return matrix, ()


def _split(text: str) -> list[_Line]:
    """Cut lines into cells at the separator that yields the most numbers. Drop empty lines."""
    written = text.splitlines()
    rows = ["" if _COMMENT.match(row) else row for row in written]

    def cut(rows: list[str], separator: str) -> list[list[str]]:
        rows = [" ".join(row.split()) for row in rows] if separator == " " else rows
        cells = csv.reader(rows, delimiter=separator, skipinitialspace=True)
        return [[cell.strip() for cell in row] for row in cells]

    def score(separator: str) -> tuple[bool, int]:
        rows = [cells for row in cut(sample, separator) if (cells := list(filter(None, row)))]
        # Beside these separators, commas and spaces belong to the numbers.
        is_sure = separator in ";\t|" and 2 * sum(len(row) > 1 for row in rows) > len(rows)
        return is_sure, sum(all(map(_is_number, row[1:] or row)) for row in rows)

    sample = rows[:200]
    table = cut(rows, separator := max(",;\t| ", key=score))
    lines = [_Line(number, cells) for number, cells in enumerate(table, 1) if any(cells)]
    if lines and (above := lines[0].number - 1) and all(map(_is_number, lines[0].cells)):
        # np.savetxt writes its header as a comment.
        (cells,) = cut([_COMMENT.sub("", written[above - 1], count=1)], separator)
        if len(cells) == len(lines[0].cells) > 1 and _are_headings(cells, separator):
            lines.insert(0, _Line(above, cells))
    return lines


def _are_headings(cells: list[str], separator: str) -> bool:
    """Tell a comment that names the columns from a remark with as many words."""
    if separator != " " and all(re.fullmatch(r"[^\W\d]\S*", cell) for cell in cells):
        return True
    stems = (re.sub(r"\d+", "", word_of(cell)) for cell in cells[1:])
    return any(map(_part_of, _spell_out_parts(cells))) or any(map(_QUANTITY.fullmatch, stems))


def _spell_out_parts(header: list[str]) -> list[str]:
    """Rewrite headings such as I1,Q1 or H_r,H_i as re1,im1."""
    if any(map(_part_of, header)):
        return header
    for real, imaginary in "iq", "ri":
        letters = re.compile(rf"(?<![a-z])h?([{real}{imaginary}])(?![a-z])")
        found = [letters.search(heading.lower()) for heading in header]
        if {match[1] for match in found if match} == {real, imaginary}:
            return [
                letters.sub("re" if match[1] == real else "im", match.string) if match else heading
                for heading, match in zip(header, found, strict=True)
            ]
    return header


def _header_and_body(lines: list[_Line]) -> tuple[list[str], list[_Line]]:
    """Leave out titles, footers, remarks and empty columns, and pad the rows to one length."""

    def is_data(line: _Line) -> bool:
        filled = list(filter(None, line.cells))
        return any(map(_is_number, filled)) or all(map(_MISSING.fullmatch, filled))

    found = [index for index, line in enumerate(lines) if is_data(line)]
    if not found:
        raise SpecError("No line holds numbers. Save it as CSV in UTF-8, with a matrix row a line.")
    first, stop = found[0], found[-1] + 1
    # Words below the table are a footer, unless they could be a damaged row.
    body = lines[first:stop] + [line for line in lines[stop:] if not _is_sentence(line)]
    filled = {index for line in body for index, cell in enumerate(line.cells) if cell}
    above = lines[first - 1] if first else _Line(0, [])
    has_header = len(above.cells) > max(filled) and not _is_sentence(above)
    headings = above.cells if has_header else []
    used = sorted(filled | {index for index, heading in enumerate(headings) if heading})
    used = [index for index in used if not _REMARKS.fullmatch("".join(headings[index : index + 1]))]

    def pick(line: _Line) -> list[str]:
        return [line.cells[index] if index < len(line.cells) else "" for index in used]

    header = pick(above) if has_header else []
    for line in lines[:first]:
        if all(re.match(r"[-+(]?[.,]?\d", cell) for cell in line.cells if cell):
            body.insert(0, line)  # Numbers in a form that is not understood are no title.
    return header, [_Line(line.number, pick(line)) for line in body]


def _is_sentence(line: _Line) -> bool:
    filled = list(filter(None, line.cells))
    return len(filled) == 1 and re.match(r"\W*[^\W\d]", filled[0]) is not None


def _without_labels(header: list[str], lines: list[_Line]) -> tuple[list[str], list[_Line]]:
    """Leave out a row and a column that name or number the antennas."""
    top = lines[0].cells
    is_corner = len(top) > 1 and len(lines) > 1 and not _is_number(top[0])
    if not header and len(lines) > 1:
        rest = [cell for line in lines[1:] for cell in line.cells[is_corner:]]
        is_numbered = is_corner and _counts(top[1:]) and _counts([x.cells[0] for x in lines[1:]])
        if is_numbered or _are_labels(top[is_corner:], rest, f"Line {lines[0].number}"):
            header, lines = ["", *["h"] * (len(top) - 1)] if is_corner else [], lines[1:]
    left = [line.cells[0] for line in lines]
    if len(top) == 1:
        return header, lines
    if all(re.match(r"[^\W\d]", cell) and not _is_number(cell) for cell in left):
        for line in lines:
            if _SUMMARY.search(line.cells[0]):
                raise SpecError(f"Line {line.number} is a summary, not an antenna. Delete it.")
    elif header:
        if not _INDEX_HEADINGS.fullmatch(word_of(header[0])):
            return header, lines
    elif not _are_labels(left, [c for line in lines for c in line.cells[1:]], "The first column"):
        return header, lines
    return header[1:], [_Line(line.number, line.cells[1:]) for line in lines]


def _counts(cells: list[str]) -> bool:
    return any(cells == [str(start + i) for i in range(len(cells))] for start in (0, 1))


def _are_labels(cells: list[str], others: list[str], place: str) -> bool:
    """Tell antenna numbers, such as the 0,1,2,3 that pandas writes, from gains."""
    if len(cells) < 2 or not _counts(cells):
        return False
    whole = [_INTEGER.fullmatch(cell) for cell in others]
    if len(cells) >= 4 and not any(whole):
        return True
    if all(whole) and cells[0] == "1":
        return False
    raise SpecError(
        f"{place} reads {', '.join(cells[:4])}, which may number the antennas. If so, delete it "
        f"(in pandas, give header=False, index=False). If they are gains, write {cells[0]}.0."
    )


def _plain(cell: str) -> str:
    """Spell a number as Python does, but for a decimal comma."""
    text = re.sub(r"\s*([+-])\s*", r"\1", cell.lower().replace("\N{MINUS SIGN}", "-"))
    text = text.replace("+-", "-").replace("*i", "i")
    # NumPy brackets complex numbers. Around a real one, brackets may mean a minus.
    return text[1:-1] if re.fullmatch(r"\(.*[ij]\)", text) else text


def _is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(_plain(cell)) is not None


def _numbers(lines: list[_Line], start: int) -> NDArray[Any]:
    texts = []
    for line in lines:
        for column, cell in enumerate(line.cells[start:], start + 1):
            if not _NUMBER.fullmatch(text := _plain(cell)):
                found = f"holds {cell!r:.40}" if cell else "is empty"
                raise SpecError(
                    f"Line {line.number}, column {column} {found}. Every row needs "
                    f"{len(line.cells) - start} numbers, such as -0.5 or 1e-3+2e-3i."
                )
            texts.append(text)
    for mark, other in ",.", ".,":
        marked = [text for text in texts if mark in text]
        grouped = all(re.fullmatch(r"[+-]?[1-9]\d{0,2}[.,]\d{3}", text) for text in marked)
        # A point is a decimal point, unless it stands beside whole numbers just under 1000.
        in_doubt = mark == "," or any(re.fullmatch(r"[+-]?\d{3}", text) for text in texts)
        if marked and in_doubt and (grouped or any(other in text for text in texts)):
            raise SpecError(
                f"The '{mark}' in {marked[0]} may mark decimals or separate thousands. Write all "
                "numbers with a decimal point and no separators."
            )
    if (
        len(texts) == 2 * len(lines)
        and all(map(_INTEGER.fullmatch, texts))
        and all(map(str.isdigit, texts[1::2]))
        and any(len(text) > 1 for text in texts[1::2])
    ):
        raise SpecError(
            f"{texts[0]},{texts[1]} may be two numbers, or one with a decimal comma. Write the "
            "numbers with decimal points."
        )
    values = np.array([complex(re.sub("i$", "j", text.replace(",", "."))) for text in texts])
    return (values if values.imag.any() else values.real).reshape(len(lines), -1)


def _part_of(heading: str) -> str:
    """Return "re" or "im" for a heading such as h1_real or Im(H), and otherwise nothing."""
    found = _PARTS.search(heading.lower())
    return found[0][:2] if found else ""


def _pair_parts(header: list[str], table: NDArray[Any]) -> Any:
    """Join columns of real and imaginary parts. Refuse columns that are unlike the others."""
    if header:  # In the order of the antennas' numbers, with re1 and im1 in the same place.
        places = [[*map(int, re.findall(r"\d+", heading))] for heading in header]
        order = sorted(range(len(header)), key=places.__getitem__)
        header, table = [header[index] for index in order], table[:, order]
    parts = np.array([_part_of(heading) for heading in header], str)
    if header and all(parts) and 2 * np.sum(parts == "re") == len(header):
        return table[:, parts == "re"] + 1j * table[:, parts == "im"]
    stems = {re.sub(r"\d+|^[a-z]$", "", word_of(heading)) for heading in header}
    if len(stems) > 1:
        raise SpecError(
            f"Its columns are of several kinds: {', '.join(header):.200}. Keep one column for each "
            "antenna, or two named as in re1, im1, or write a line for each entry under the "
            "header batch,rx,tx,re,im."
        )
    return table


def _by_entry(header: list[str], table: NDArray[Any]) -> tuple[NDArray[Any], tuple[str, ...]]:
    """Build the array from lines that each give an entry's indices and its value."""
    kinds = ["h" if word_of(name) in ("h", "value") else _part_of(name) for name in header]
    if sorted(filter(None, kinds)) not in (["h"], ["im", "re"]):
        raise SpecError(
            f"Its header is {', '.join(header):.200}. Beside the indices, it needs the columns re "
            "and im, or one column h."
        )
    gains = sum(table[:, i] * (1j if kind == "im" else 1) for i, kind in enumerate(kinds) if kind)
    axes = [index for index, kind in enumerate(kinds) if not kind]
    indices = [np.unique(table[:, axis].real, return_inverse=True)[1] for axis in axes]
    shape = [int(index.max()) + 1 for index in indices]
    if math.prod(shape) != len(table) or np.unique(indices, axis=1).shape[1] != len(table):
        sizes = " x ".join(f"{size} {header[axis]}" for size, axis in zip(shape, axes, strict=True))
        raise SpecError(
            f"Its {len(table)} lines do not give each of {sizes} exactly once. Add the missing "
            "entries, and delete repeated lines and columns that are not indices."
        )
    values = np.empty(shape, np.asarray(gains).dtype)
    values[tuple(indices)] = gains
    return values, tuple(word_of(header[axis]) for axis in axes)
