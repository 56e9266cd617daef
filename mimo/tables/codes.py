"""The columns that say which code was sent.

A block code has its name for a `generator`, and no `psk`.
"""

from typing import Any

import pyarrow as pa

from mimo.sttc.code import PSK_NAMES, Code, bits_per_symbol
from mimo.sttc.link import AnyCode
from mimo.tables.links import add_link_settings

CODE = {"generator": "string", "psk": "int64", "modulation": "string", "bits_per_use": "float64"}


def code_columns(code: AnyCode) -> dict[str, Any]:
    """Return their values for a code, and its `tx`."""
    names = {"generator": str(code), "psk": code.psk if isinstance(code, Code) else None}
    return names | {"modulation": code.modulation, "bits_per_use": code.bits_per_use, "tx": code.tx}


def add_code_and_link(rows: pa.Table) -> pa.Table:
    """Upgrade rows from when all codes were trellis codes, on Rayleigh fading."""
    orders = rows["psk"].to_pylist()
    names = pa.array([PSK_NAMES[psk].lower() for psk in orders], pa.string())
    bits = pa.array(map(bits_per_symbol, orders), pa.float64())
    rows = rows.append_column("modulation", names).append_column("bits_per_use", bits)
    return add_link_settings(rows)
