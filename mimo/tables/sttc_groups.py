"""The `sttc_groups` table: the errors that `sttc compare` and `sttc search` count."""

import pyarrow as pa

from mimo.batch.job import Table
from mimo.tables.sttc import CODE_COLUMNS

# Each list has the errors of the frames whose number is 0, 1, ... mod its length.
_SUMS = {
    "frame_errors_by_group": pa.list_(pa.int64()),
    "bit_errors_by_group": pa.list_(pa.int64()),
    "bit_errors_squared": "int64",
}
STTC_GROUPS = Table(
    "sttc_groups",
    {
        "curve_id": "string",
        "snr_db": "float64",
        **CODE_COLUMNS,
        "channel": "string",
        **dict.fromkeys(("tx", "rx", "seed"), "int64"),
        **_SUMS,
    },
    sums=tuple(_SUMS),
)
