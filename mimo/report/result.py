"""What studies return: values that print as text and convert to JSON."""

import dataclasses
import math
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas as pd


def plain(value: Any) -> Any:
    """Convert to what strict JSON can hold. NaN and infinities become None."""
    if isinstance(value, Result):
        return value.to_json()
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | range):
        return [plain(item) for item in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return value if value is None or isinstance(value, int | str) else str(value)


def format_value(column: str, value: Any) -> str:
    """Write one cell. Error rates, known by their column's name, get an exponent.

    Example:
        >>> [format_value(*cell) for cell in [("ber", 0.01234), ("frames", 10**6), ("x", None)]]
        ['1.23e-02', '1,000,000', '-']
    """
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return "-"
    if isinstance(value, float) and column.startswith("gain_"):
        return f"{value:+.2f}"
    if isinstance(value, float) and column == "snr_db" and value == round(value, 6):
        return f"{value:.9g}"  # A point of a grid, which must not look like its neighbour.
    if isinstance(value, float):
        is_rate = column.partition("_")[0] in ("fer", "ber", "ser")
        return f"{value:.2e}" if is_rate and value else f"{value:.4g}"
    if isinstance(value, int) and not isinstance(value, bool):
        return f"{value:,}"
    # Users' labels must not move the cursor or recolour a terminal.
    return "".join(letter if letter.isprintable() else " " for letter in str(value))


def text_table(rows: Sequence[Mapping[str, Any]], columns: Sequence[str]) -> str:
    """Lay rows out under their column names, text to the left and numbers to the right."""
    laid_out = []
    for column in columns:
        values = [row.get(column) for row in rows]
        cells = [column, *(format_value(column, value) for value in values)]
        justify = str.ljust if any(isinstance(value, str) for value in values) else str.rjust
        width = max(map(len, cells))
        laid_out.append([justify(cell, width) for cell in cells])
    return "\n".join("  ".join(line).rstrip() for line in zip(*laid_out, strict=True))


class Result:
    """The base of all results. `str()` is what the command prints; `to_json()` is its --json."""

    def to_json(self) -> Any:
        """The fields of this dataclass as JSON values."""
        fields = dataclasses.fields(self)  # type: ignore[arg-type]
        return {field.name: plain(getattr(self, field.name)) for field in fields}

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        """In Jupyter, show the same text as on the command line."""
        printer.text(str(self))

    def __init_subclass__(cls) -> None:
        # Jupyter prefers a dataclass's own __repr__ to a method that is only inherited.
        cls._repr_pretty_ = cls._repr_pretty_  # type: ignore[method-assign]


class Rows(Result, list[dict[str, Any]]):
    """A list of dictionaries that prints as a table.

    Attributes:
        columns: The keys that the printed table shows. By default, all.
        title: A line above the table.
        notes: Lines below it.
    """

    def __init__(
        self,
        rows: Iterable[dict[str, Any]],
        columns: Sequence[str] = (),
        title: str = "",
        notes: Sequence[str] = (),
    ) -> None:
        super().__init__(rows)
        self.columns = columns or list(dict.fromkeys(key for row in self for key in row))
        self.title, self.notes = title, notes

    def to_json(self) -> Any:
        """The rows as JSON values."""
        return [plain(row) for row in self]

    def to_pandas(self) -> "pd.DataFrame":
        """The rows as a pandas table."""
        import pandas as pd

        return pd.DataFrame(list(self))

    def __str__(self) -> str:
        return "\n".join(filter(None, [self.title, text_table(self, self.columns), *self.notes]))
