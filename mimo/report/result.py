"""What studies return: values that print as text and convert to JSON."""

import dataclasses
import math
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from mimo.report.table import Column, text_table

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
    """A list of dictionaries that prints as a table, and that LaTeX and HTML typeset as one.

    Attributes:
        columns: What the table shows, as keys or as `Column`s. By default, every key.
        title: A line above the table.
        notes: Lines below it.
    """

    def __init__(
        self,
        rows: Iterable[dict[str, Any]],
        columns: Sequence[str | Column] = (),
        title: str = "",
        notes: Sequence[str] = (),
    ) -> None:
        super().__init__(rows)
        self.columns = columns or list(dict.fromkeys(key for row in self for key in row))
        self.title, self.notes = title, notes

    @property
    def layout(self) -> list[Column]:
        """The columns to show. A `Column` that holds nothing is left out, unlike a bare key."""
        return [
            Column(each, each) if isinstance(each, str) else each
            for each in self.columns
            if isinstance(each, str) or not all(each.is_blank(row) for row in self)
        ]

    def to_json(self) -> Any:
        """The rows as JSON values."""
        return [plain(row) for row in self]

    def to_pandas(self) -> "pd.DataFrame":
        """The rows as a pandas table."""
        import pandas as pd

        return pd.DataFrame(list(self))

    def __str__(self) -> str:
        return "\n".join(filter(None, [self.title, text_table(self, self.layout), *self.notes]))
