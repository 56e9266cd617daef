"""Tables as CSV, MATLAB and LaTeX files, on a disk or in object storage."""

import csv
import io
import os
import re
from collections.abc import Collection, Sequence
from pathlib import PurePosixPath
from typing import Any

import numpy as np

from mimo.batch.job import Row
from mimo.batch.storage.folder import Folder
from mimo.errors import RunError, SpecError
from mimo.report.latex import to_latex
from mimo.report.result import Rows

TABLE_KINDS = ("csv", "mat", "tex")
MATLAB_NAME = re.compile(r"[A-Za-z]\w{0,62}", re.ASCII)  # A plug-in's setting may have another.
MATLAB_HEADER = b"MATLAB 5.0 MAT-file, written by mimo".ljust(116)  # In place of a date.


class OutputFile:
    """A file to write. Its ending names its `kind`, and is checked before any work is done."""

    def __init__(self, file: str | os.PathLike[str], kinds: Collection[str] = TABLE_KINDS) -> None:
        self._location = os.fspath(file)
        is_uri = "://" in self._location
        path, mark, query = self._location.partition("?") if is_uri else (self._location, "", "")
        parent, slash, self._name = path.rpartition("/")
        self.kind = PurePosixPath(self._name).suffix.lower().lstrip(".")
        if self.kind not in kinds:
            endings = ", ".join(f".{kind}" for kind in kinds)
            raise SpecError(
                f"Cannot tell what to write to {path!r}. End --file in one of {endings}."
            )
        self._folder = Folder(f"{parent}{slash}{mark}{query}" or ".")

    def write(self, content: bytes) -> str:
        """Write the whole file, and return its path or URI."""
        try:
            self._folder.write(self._name, content)
        except RunError as error:
            raise SpecError(f"{error} Choose another --file.") from error
        return self._location

    def write_table(self, table: Rows, variable: str = "table") -> str:
        """LaTeX gets the columns that print. CSV and MATLAB's `variable` get every key."""
        if self.kind == "tex":
            return self.write(to_latex(table))
        keys = [*(key for row in table for key in row)] or [each.key for each in table.layout]
        names = list(dict.fromkeys(keys))
        return self.write(
            to_csv(table, names) if self.kind == "csv" else to_matlab(table, names, variable)
        )


def to_csv(rows: Sequence[Row], columns: Sequence[str]) -> bytes:
    """UTF-8 CSV, with full precision and empty cells for what is not known.

    Example:
        >>> to_csv([{"curve": "=1+1", "snr_db": -2.0, "ber": None}], ["curve", "snr_db", "ber"])
        b"curve,snr_db,ber\\r\\n'=1+1,-2.0,\\r\\n"
    """
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(columns)
    writer.writerows([_cell(row.get(name)) for name in columns] for row in rows)
    return text.getvalue().encode()


def _cell(value: Any) -> Any:
    if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")):
        return f"'{value}"  # A spreadsheet would run it as a formula.
    return None if value != value else value


def to_matlab(rows: Sequence[Row], fields: Sequence[str], variable: str) -> bytes:
    """A struct array. Lists of numbers become column vectors, and an absent field is []."""
    from scipy.io import savemat

    fields = [name for name in fields if MATLAB_NAME.fullmatch(name)]
    array = np.empty(len(rows), [(name, object) for name in fields])
    for element, row in zip(array, rows, strict=True):
        for name in fields:
            element[name] = _matlab_value(row.get(name))
    content = io.BytesIO()
    savemat(content, {variable: array}, long_field_names=True, oned_as="column")
    return MATLAB_HEADER + content.getvalue()[len(MATLAB_HEADER) :]


def _matlab_value(value: Any) -> Any:
    if value is None:
        return np.empty((0, 0))
    if isinstance(value, str) or (isinstance(value, int) and float(value) != value):
        return value
    if isinstance(value, list | tuple) and any(isinstance(item, str) for item in value):
        return np.array(value, dtype=object)  # A cell array.
    return np.array(value, dtype=float)  # MATLAB's integers would round a division of counts.
