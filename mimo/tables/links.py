"""The column `link_settings`: a link's further settings as JSON, so a new one changes no format."""

import json
import re

import pyarrow as pa

from mimo.link.spec import NAMED_LINKS, Link

LINK_SETTINGS = {"link_settings": "string"}
_DETNET_FIXED = NAMED_LINKS["detnet-fixed"].settings


def link_settings(link: Link, **others: int) -> dict[str, str]:
    """Return the column's value for a link, and for any settings that only some curves have."""
    return {"link_settings": json.dumps(link.settings | others, sort_keys=True)}


def add_link_settings(rows: pa.Table) -> pa.Table:
    """Upgrade rows of version 1, which had only correlations, inside the channel's name."""

    def settings(channel: str) -> str:
        listed = re.fullmatch(r"(?:kronecker|fixed)\((.*)\)", channel)
        values = map(float, listed[1].split(",")) if listed else ()
        pairs = zip(("tx_correlation", "rx_correlation"), values, strict=False)
        found = {name: value for name, value in pairs if value}
        return json.dumps(_DETNET_FIXED if channel == "detnet-fixed" else found, sort_keys=True)

    if "channel" not in rows.column_names:
        rows = rows.append_column("channel", pa.repeat("rayleigh", len(rows)))
    column = pa.array(map(settings, rows["channel"].to_pylist()), pa.string())
    return rows.append_column("link_settings", column)
