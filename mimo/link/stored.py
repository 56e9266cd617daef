"""From the columns of a stored curve back to its link."""

from collections.abc import Mapping
from typing import Any

from mimo.link.channels.measured import Measured
from mimo.link.channels.models import MODELS
from mimo.link.spec import OPTIONAL_SETTINGS, Link


def stored_link(traits: Mapping[str, Any]) -> Link | None:
    """Return the link, unless it is a DetNet link or its columns leave its channel open.

    Example:
        >>> link = stored_link({"tx": 2, "rx": 4, "channel": "rician:k=3(0.5, 0)",
        ...                     "tx_correlation": 0.5, "rician_k": 3.0})
        >>> link == Link(2, 4, channel="rician", tx_correlation=0.5)
        True
    """
    key = traits["channel"].partition("(")[0].replace("rayleigh", "iid")
    if key.partition(":")[0] not in MODELS.keys() - {Measured.name}:
        return None
    names = ("modulation", "length", "fading", "code", *OPTIONAL_SETTINGS)
    given = {name: traits[name] for name in names if traits.get(name)}
    return Link(traits["tx"], traits["rx"], channel=key, **given)
