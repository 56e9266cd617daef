"""The `detection_groups` table: the errors that `mimo compare` counts, in a form that pairs."""

import pyarrow as pa

from mimo.batch.job import Table
from mimo.tables.counts import CURVE_COLUMNS
from mimo.tables.links import LINK_SETTINGS

GROUPS = 64

# Each list has the errors of the frames whose number is 0, 1, ... mod GROUPS.
_SUMS = {
    **{f"{unit}_errors_by_group": pa.list_(pa.int64()) for unit in ("frame", "symbol", "bit")},
    "symbol_errors_squared": "int64",
    "bit_errors_squared": "int64",
    "bounded_frames": "int64",
}
DETECTION_GROUPS = Table(
    "detection_groups",
    {
        **CURVE_COLUMNS,
        **dict.fromkeys(("detector", "settings", "version", "source_hash"), "string"),
        **dict.fromkeys(("modulation", "device"), "string"),
        **LINK_SETTINGS,
        **_SUMS,
    },
    sums=tuple(_SUMS),
)
