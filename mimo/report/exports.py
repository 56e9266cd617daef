"""Tables of results as CSV and MATLAB files."""

import csv
import io
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from mimo.batch.job import Row
from mimo.report.curves import Curve

MATLAB_HEADER = b"MATLAB 5.0 MAT-file, written by mimo".ljust(116)  # In place of a date.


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


def vectors_of(names: Mapping[Curve, str]) -> list[Row]:
    """A row for each curve, with a list for each column of its points."""
    return [
        {"curve": name, **{key: curve.column(key) for key in curve.points[0]}, **curve.about}
        for curve, name in names.items()
    ]


def to_matlab(curves: Sequence[Row]) -> bytes:
    """A struct array `curves`. Lists become column vectors, and an absent field is []."""
    from scipy.io import savemat

    fields = list(dict.fromkeys(name for curve in curves for name in curve)) or ["curve"]
    array = np.empty(len(curves), [(name, object) for name in fields])
    for element, curve in zip(array, curves, strict=True):
        for name in fields:
            element[name] = _matlab_value(curve.get(name))
    content = io.BytesIO()
    savemat(content, {"curves": array}, long_field_names=True, oned_as="column")
    return MATLAB_HEADER + content.getvalue()[len(MATLAB_HEADER) :]


def _matlab_value(value: Any) -> Any:
    if value is None:
        return np.empty((0, 0))
    if isinstance(value, str) or (isinstance(value, int) and float(value) != value):
        return value
    return np.array(value, dtype=float)  # MATLAB's integers would round a division of counts.
