"""The tables of `mimo sttc simulate`."""

from mimo.batch.job import Table
from mimo.stats.weighted import WEIGHT_SUMS
from mimo.tables.counts import CURVE_COLUMNS, count_table

CODE_COLUMNS = {
    "generator": "string",
    "psk": "int64",
    "fading": "string",
    "length": "int64",
    "purpose": "string",
}

STTC = count_table("sttc", CODE_COLUMNS)

# Weights are not counts, so they are kept apart. FER is fer_weight / frames, and BER likewise.
STTC_FADE = Table(
    "sttc_fade",
    {
        **CURVE_COLUMNS,
        **CODE_COLUMNS,
        "full_rank": "bool",
        **dict.fromkeys(WEIGHT_SUMS, "float64"),
        "device": "string",
    },
    sums=WEIGHT_SUMS,
)
