"""The tables of comparisons and searches. They hold weighted estimates, never counts."""

import pyarrow as pa

from mimo.batch.job import Table
from mimo.tables.codes import CODE, add_code_and_link
from mimo.tables.links import LINK_SETTINGS

_PROBLEM = {
    **CODE,
    "tx": "int64",
    "rx": "int64",
    "length": "int64",
    "fading": "string",
    "channel": "string",
    **LINK_SETTINGS,
    "metric": "string",
    "target": "float64",
    "seed": "int64",
    "purpose": "string",
}

# A row adds up a range of frames' estimates of one whole curve, at 1 dB steps from `first_snr_db`.
# `sums` holds that curve for each group of frames in turn; `powers` sums the estimates'
# squares, then of their fourth powers. A search needs no intervals: it has one group and no powers.
STTC_TARGETS = Table(
    "sttc_targets",
    {
        "curve_id": "string",
        **_PROBLEM,
        "first_snr_db": "int64",
        "sums": pa.list_(pa.float64()),
        "powers": pa.list_(pa.float64()),
    },
    key=("curve_id",),
    sums=("sums", "powers"),
    version=2,
    upgrades={1: add_code_and_link},
)

# A row is one code of one search, as far as it got in the search or as measured afresh.
STTC_SEARCH = Table(
    "sttc_search",
    {
        "search_id": "string",
        **_PROBLEM,
        "states": "int64",
        "label": "string",
        "snr_db": "float64",
        "frames": "int64",
    },
    key=(),
    version=2,
    upgrades={1: add_code_and_link},
)
