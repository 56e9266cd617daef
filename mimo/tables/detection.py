"""The `detection` table: the errors of one detector at one SNR, over a range of frames.

On a coded link a frame is one codeword, bits are information bits, and symbol errors are null.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import pyarrow as pa

from mimo.link.constellation import CONSTELLATIONS
from mimo.stats.intervals import count_rates
from mimo.tables.counts import count_table
from mimo.tables.links import LINK_SETTINGS, add_link_settings

SYMBOL_SUMS = ("symbol_errors", "symbol_errors_squared", "symbol_errors_by_group")
_SUMS = {
    "symbol_errors": "int64",
    "symbol_errors_squared": "int64",
    "bounded_frames": "int64",  # Where the sphere decoder ran out of nodes.
    "detector_seconds": "float64",  # With any decoder's. `seconds` shares out the task's time.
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
    """Derive FER, BER and any symbol error rate with their intervals, and the time per vector.

    Args:
        totals: A point's sums, with the columns that describe it and its link's settings.
    """
    vectors, symbols = totals["frames"], {}
    if codeword_bits := totals.get("ldpc_n"):
        vectors *= codeword_bits // (totals["tx"] * CONSTELLATIONS[totals["modulation"]].bits)
    else:
        symbols = _symbol_rates(totals)
    return {
        **count_rates(totals),
        **symbols,
        "bounded_frames": totals["bounded_frames"],
        "us_per_vector": 1e6 * totals["detector_seconds"] / vectors,
    }


def _symbol_rates(totals: Mapping[str, Any]) -> dict[str, Any]:
    symbols = count_rates(
        {
            **totals,
            "bits": totals["frames"] * totals["tx"],
            "bit_errors": totals["symbol_errors"],
            "bit_errors_squared": totals["symbol_errors_squared"],
        }
    )
    rates = {f"ser{end}": symbols[f"ber{end}"] for end in ("", "_low", "_high")}
    return rates | {"symbol_errors": totals["symbol_errors"]}
