"""The columns and cells of a table, and their layout in a terminal.

`Rows` is the table. `mimo.report.latex` and `mimo.report.page.markup` typeset the same cells.
"""

import math
import re
from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import Any, NamedTuple

MISSING, UNKNOWN = "-", "unknown"
RATES = ("fer", "ber", "ser")
EXPONENT = re.compile(r"([\d.]+)e([+-]\d+)")

Records = Sequence[Mapping[str, Any]]


class Estimate(NamedTuple):
    """An error rate with its interval, in one cell. Only LaTeX has room for the interval."""

    value: float | None
    low: float | None = None
    high: float | None = None

    @classmethod
    def at(cls, point: Mapping[str, Any], rate: str) -> "Estimate":
        """One rate of a point, such as "ber"."""
        return cls(point[rate], point[f"{rate}_low"], point[f"{rate}_high"])

    def __str__(self) -> str:
        if self.value is None:
            return UNKNOWN
        if self.value:
            return f"{self.value:.2e}"
        return "0" if self.high is None else f"0 (<{self.high:.2e})"


class Decibels(NamedTuple):
    """An SNR with its interval, in one cell. What the points do not show is NaN."""

    value: float
    low: float = math.nan
    high: float = math.nan

    def __str__(self) -> str:
        return MISSING if math.isnan(self.value) else f"{self.value:.2f}"


class Column(NamedTuple):
    """A column of a table.

    Attributes:
        key: Its name in the rows.
        spec: The format of its numbers, such as ".2f". By default, that of `format_value`.
        over: A heading that it shares with its neighbours.
        look: In HTML, "bar" draws a share from 0 to 1, and "code" sets text as typed.
    """

    key: str
    heading: str
    spec: str = ""
    over: str = ""
    look: str = ""

    def text(self, row: Mapping[str, Any]) -> str:
        """Its cell in a row, as plain text. An error rate of None is one that cannot be bounded."""
        value = row.get(self.key)
        if value is None and self.key in RATES and self.key in row:
            return UNKNOWN
        plain = format_value(self.key, value)
        return format(value, self.spec) if self.spec and plain != MISSING else plain

    def is_blank(self, row: Mapping[str, Any]) -> bool:
        """Whether a row has nothing for it. NaN is something: a figure that was not found."""
        return row.get(self.key) in (None, "") and self.text(row) != UNKNOWN

    def holds_text(self, rows: Records) -> bool:
        """Text is set to the left, and numbers to the right."""
        return any(isinstance(row.get(self.key), str) for row in rows)


def format_value(column: str, value: Any) -> str:
    """Write one cell. Error rates, known by their column's name, get an exponent.

    Example:
        >>> [format_value(*cell) for cell in [("ber", 0.01234), ("frames", 10**6), ("x", None)]]
        ['1.23e-02', '1,000,000', '-']
    """
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return MISSING
    if isinstance(value, float) and column.startswith("gain_"):
        return f"{value:+.2f}"
    if isinstance(value, float) and column == "snr_db" and value == round(value, 6):
        return f"{value:.9g}"  # A point of a grid, which must not look like its neighbour.
    if isinstance(value, float):
        is_rate = column.partition("_")[0] in RATES
        return f"{value:.2e}" if is_rate and value else f"{value:.4g}"
    if isinstance(value, int) and not isinstance(value, bool):
        return f"{value:,}"
    # Users' labels must not move the cursor or recolour a terminal.
    return "".join(letter if letter.isprintable() else " " for letter in str(value))


def spans(columns: Sequence[Column]) -> list[tuple[str, range]]:
    """The upper line of headings: each one's text and columns. Most tables have none."""
    runs = groupby(range(len(columns)), lambda at: columns[at].over)
    found = [(over, range((run := list(places))[0], run[-1] + 1)) for over, places in runs]
    return found if any(over for over, _ in found) else []


def text_table(rows: Records, columns: Sequence[Column]) -> str:
    """Lay rows out under their headings."""
    cells = [[column.heading, *map(column.text, rows)] for column in columns]
    widths, upper = [max(map(len, texts)) for texts in cells], []
    for over, places in spans(columns):
        room = sum(widths[at] + 2 for at in places) - 2
        widths[places[0]] += max(len(over) - room, 0)
        upper.append(f"{over} ".ljust(room, "-" if over else " ")[: max(room, len(over))])
    justify = [str.ljust if column.holds_text(rows) else str.rjust for column in columns]
    padded = [[justify[at](text, widths[at]) for text in texts] for at, texts in enumerate(cells)]
    lines = filter(None, [upper, *zip(*padded, strict=True)])
    return "\n".join("  ".join(line).rstrip() for line in lines)
