"""The columns that all tables of error counts share."""

from collections.abc import Mapping
from typing import Any

from mimo.batch.job import Table

CURVE_COLUMNS = {
    "curve_id": "string",
    "label": "string",
    "tx": "int64",
    "rx": "int64",
    "channel": "string",
    "snr_convention": "string",
    "seed": "int64",
    "snr_db": "float64",
    "ebn0_db": "float64",
}
COUNTS = ("frame_errors", "bits", "bit_errors", "bit_errors_squared")


def count_table(
    name: str, extra_columns: Mapping[str, Any], extra_sums: tuple[str, ...] = ()
) -> Table:
    """Declare a table whose row counts the errors in a range of frames of one curve at one SNR."""
    columns = {**CURVE_COLUMNS, **extra_columns, **dict.fromkeys(COUNTS, "int64")}
    return Table(name, {**columns, "device": "string"}, sums=(*COUNTS, *extra_sums))
