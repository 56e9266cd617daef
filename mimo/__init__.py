"""Monte Carlo studies of MIMO radio links.

Each command has a twin here, named like it: `mimo sttc simulate` is `mimo.sttc_simulate`.
Names are imported on first use, so `import mimo` costs nothing.
"""

from importlib import import_module
from typing import Any

from mimo.errors import RunError, SpecError
from mimo.studies.commands import COMMANDS

__version__ = "0.1.0"

_MODULES = {
    **{command.function: f"studies.{command.module}" for command in COMMANDS.values()},
    "collect": "studies.own_jobs",
    "Job": "batch.job",
    "Table": "batch.job",
    "block_rng": "stats.draws",
    "blocks": "stats.draws",
    "fingerprint": "stats.draws",
}

__all__ = ["RunError", "SpecError"]


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'mimo' has no attribute {name!r}")
    return getattr(import_module(f"mimo.{_MODULES[name]}"), name)
