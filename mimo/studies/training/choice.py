"""From the NETWORK argument of `mimo train` to a network and its settings."""

import difflib
import math
from dataclasses import make_dataclass
from typing import Any

from mimo.errors import SpecError
from mimo.learning.networks import NETWORKS
from mimo.settings import with_settings
from mimo.studies.detection.plugins import NOTATION

ALIASES = {"detnet": "detnet-shared"}


def names_own(text: str) -> bool:
    """Whether `text` is meant as file.py:Class or module:Class.

    Example:
        >>> [names_own(text) for text in ("net.py", "nets:Net:layers=2", "detnet:layers=2", "net")]
        [True, True, False, False]
    """
    parts = NOTATION.fullmatch(text)
    return text.endswith(".py") or ".py:" in text or parts is not None


def usual_name(text: str) -> str:
    """Return what a network's model is called unless it is given a name.

    Example:
        >>> usual_name("nets.py:Net:layers=2"), usual_name("DetNet:layers=12")
        ('Net', 'detnet-shared')
    """
    if parts := NOTATION.fullmatch(text):
        return parts["attribute"].rpartition(".")[2]
    name = text.partition(":")[0].strip().lower()
    return ALIASES.get(name, name)


def listed_network(text: str) -> tuple[str, dict[str, Any]]:
    """Return the name and settings of the built-in network that `text` names.

    Example:
        >>> listed_network("DetNet:layers=12,residual=0.5")
        ('detnet-shared', {'layers': 12, 'residual': 0.5})
    """
    typed, _, listed = text.partition(":")
    name = ALIASES.get(typed := typed.strip().lower(), typed)
    if name not in NETWORKS:
        nearest = difflib.get_close_matches(name, [*ALIASES, *NETWORKS], n=1)
        raise SpecError(
            f"Unknown network '{text}'. {f'Did you mean {nearest[0]!r}? ' if nearest else ''}"
            f"Use {', '.join(NETWORKS)}, or your own as file.py:Class."
        )
    listing = NETWORKS[name]
    sizes = {"unknowns": 2, "levels": 2}
    usual = {
        key: value
        for key, value in vars(listing.architecture(**sizes | listing.settings)).items()
        if key not in sizes and type(value) in (int, float)
    }
    fields = [(key, type(value), value) for key, value in usual.items()]
    kind = make_dataclass("Settings", fields, namespace={"name": name})
    every = vars(with_settings(kind, listed, "Network"))
    changed = {key: value for key, value in every.items() if value != usual[key]}
    for key, value in changed.items():
        least = min(usual[key], 1) if isinstance(value, int) else -math.inf
        if not (math.isfinite(value) and value >= least):
            raise SpecError(f"Network '{name}' cannot have {key}={value}. Try {usual[key]}.")
    return name, changed
