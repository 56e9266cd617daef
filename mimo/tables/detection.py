"""The `detection` table: the errors of one detector at one SNR, over a range of channel uses."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import pyarrow as pa

from mimo.stats.intervals import count_rates
from mimo.tables.counts import count_table
from mimo.tables.links import LINK_SETTINGS, add_link_settings

_SUMS = {
    "symbol_errors": "int64",
    "symbol_errors_squared": "int64",
    "bounded_frames": "int64",  # Where the sphere decoder ran out of nodes.
    "detector_seconds": "float64",  # The detector's own time; `seconds` shares out the task's.
}
_COUNTS = count_table(
    "detection",
    {
        "detector": "string",
        "settings": "string",
        "version": "string",  # A hash of a model's weights or of a plug-in's code.
        "source_hash": "string",
        "modulation": "string",
        **LINK_SETTINGS,
        **_SUMS,
    },
    tuple(_SUMS),
)


def _from_version_1(rows: pa.Table) -> pa.Table:
    return add_link_settings(rows.append_column("source_hash", pa.repeat("", len(rows))))


DETECTION = replace(_COUNTS, version=2, upgrades={1: _from_version_1})


def detection_rates(totals: Mapping[str, Any]) -> dict[str, Any]:
    """Derive FER, BER and the symbol error rate with their intervals, and the time per vector."""
    symbols = count_rates(
        {
            **totals,
            "bits": totals["frames"] * totals["tx"],
            "bit_errors": totals["symbol_errors"],
            "bit_errors_squared": totals["symbol_errors_squared"],
        }
    )
    return {
        **count_rates(totals),
        **{f"ser{end}": symbols[f"ber{end}"] for end in ("", "_low", "_high")},
        "symbol_errors": totals["symbol_errors"],
        "bounded_frames": totals["bounded_frames"],
        "us_per_vector": 1e6 * totals["detector_seconds"] / totals["frames"],
    }
