"""What a study knows of the recorded run that `mimo run` is repeating."""

import re
from collections.abc import Mapping
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mimo.batch.storage.folder import Folder
from mimo.errors import SpecError


@dataclass(frozen=True)
class RecordedRun:
    """A run as its record has it.

    Attributes:
        location: The record's path or URI.
        command: The command line that does the same with things as they are now.
        seed: The run's own, which `mimo run --seed` may replace.
        asked: By table, the points that it asked for, each with its budget.
        has_probes: Whether its plug-ins' curves were named by their probes. Those of 0.1.0 were
            not, so their ids differ from today's even if nothing has changed.
    """

    location: str
    command: str
    seed: int
    asked: Mapping[str, Any]
    has_probes: bool

    @property
    def folder(self) -> Folder | None:
        """The results folder that holds the record, unless it was taken out."""
        is_uri = "://" in self.location
        place = self.location if is_uri else Path(self.location).expanduser().absolute().as_posix()
        root, is_within = re.subn(r"/runs/[^/?]+(?=\?|$)", "", place)
        return Folder(root) if is_within else None

    def require_curve(self, table: str, curve_id: str, label: str) -> None:
        """Refuse a name that stands for another detector than it did in the run."""
        recorded = {point[0] for point, _ in self.asked.get(table, ())}
        if recorded and curve_id not in recorded:
            raise SpecError(
                f"{label} has changed since the run, as by retraining, so the result could "
                f"differ. To use it as it is now: {self.command}"
            )


repeating: ContextVar[RecordedRun | None] = ContextVar("repeating", default=None)
