"""The tables of `mimo sttc simulate`."""

from dataclasses import replace

import pyarrow as pa

from mimo.batch.job import Row, Table
from mimo.stats.weighted import WEIGHT_SUMS
from mimo.tables.codes import CODE, add_code_and_link
from mimo.tables.counts import CURVE_COLUMNS, count_table
from mimo.tables.links import LINK_SETTINGS

CODE_COLUMNS = {
    **CODE,
    "fading": "string",
    "length": "int64",
    "purpose": "string",
    **LINK_SETTINGS,
}

STTC = replace(count_table("sttc", CODE_COLUMNS), version=2, upgrades={1: add_code_and_link})


def _bound_left_out(rows: pa.Table) -> pa.Table:
    """Version 1 drew the channel's direction uniformly, and did not ask what that could hide."""
    from mimo.sttc.link import trellis_link
    from mimo.sttc.notation import parse_code
    from mimo.sttc.rare_events.proposal import uniform_left_out

    def weight(row: Row) -> float:
        code = parse_code(row["generator"], row["psk"])
        link = trellis_link(row["rx"], row["length"])
        return uniform_left_out(code, link, row["snr_db"]) * int(row["frames"])

    return rows.append_column("left_out_weight", pa.array(map(weight, rows.to_pylist())))


# Weights are not counts, so they are kept apart. FER is fer_weight / frames, and BER likewise.
STTC_FADE = Table(
    "sttc_fade",
    {
        **CURVE_COLUMNS,
        **CODE_COLUMNS,
        "full_rank": "bool",
        **dict.fromkeys(WEIGHT_SUMS, "float64"),
        "left_out_weight": "float64",  # Frames times a bound on the FER of events seldom drawn.
        "device": "string",
    },
    sums=(*WEIGHT_SUMS, "left_out_weight"),
    version=3,
    upgrades={1: _bound_left_out, 2: add_code_and_link},
)
