"""The record of a run: what was asked, on what, and how it ended. It is also a study file."""

import json
import logging
import math
import platform
import sys
import time
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from typing import Any

from pyarrow.fs import FileInfo

from mimo import __version__
from mimo.batch.engine import Engine
from mimo.batch.folder import Folder
from mimo.batch.job import Row
from mimo.batch.placement import local_cores
from mimo.report.result import plain
from mimo.stats.draws import fingerprint

DIRECTORY = "runs"
FORMAT_VERSION = 1
LIBRARIES = ("numpy", "numba", "pyarrow", "ray", "scipy", "sklearn", "torch")

log = logging.getLogger(__name__)


def read_records(folder: Folder) -> Iterator[tuple[FileInfo, Row, Row]]:
    """Yield each record's file, its step (the command and its arguments), and the rest of it."""
    for entry in folder.files(DIRECTORY):
        name = f"{DIRECTORY}/{entry.base_name}"
        try:
            document = json.loads(folder.read(name))
            yield entry, document["step"][0], document["record"]
        except (ValueError, LookupError, TypeError):
            log.warning("Skipping %s, which is not the record of a run.", folder.uri(name))


def _brief(value: Any) -> Any:
    """A large array is named, not copied."""
    shape = tuple(getattr(value, "shape", ()))
    return f"an array of shape {shape}" if math.prod(shape) > 1000 else value


class Record:
    """One file for each distinct command, rewritten as its run goes on."""

    def __init__(self, engine: Engine, command: str, arguments: Mapping[str, Any]) -> None:
        self._engine = engine
        self._step = {"command": command, **plain({k: _brief(v) for k, v in arguments.items()})}
        self._name = f"{DIRECTORY}/{command.replace(' ', '-')}-{fingerprint(self._step)}.json"
        self._started, self._clock = datetime.now(UTC), time.monotonic()

    def save(self, state: str = "running", result: Any = None) -> None:
        """Write the record, unless the run only read what a finished one had stored."""
        engine = self._engine
        asked = {table: list(points.items()) for table, points in engine.asked.items()}
        if not engine.has_worked and (state != "finished" or self._has_finished(asked)):
            return
        loaded = {name: sys.modules[name].__version__ for name in LIBRARIES if name in sys.modules}
        record = {
            "format_version": FORMAT_VERSION,
            "state": state,
            "started": self._started.isoformat(timespec="milliseconds"),
            "seconds": round(time.monotonic() - self._clock, 3),
            "placement": vars(engine.placement),
            "versions": {"mimo": __version__, "python": platform.python_version(), **loaded},
            "hardware": {
                "system": platform.system(),
                "machine": platform.machine(),
                "cores": local_cores(),
            },
            "result": plain(result),
            "asked": asked,
        }
        text = json.dumps({"step": [self._step], "record": record}, default=plain)
        engine.folder.write(self._name, text.encode())

    def _has_finished(self, asked: dict[str, Any]) -> bool:
        """Whether the stored record is of a finished run that asked for all these points too."""
        if not self._engine.folder.exists(self._name):
            return False
        try:
            stored = json.loads(self._engine.folder.read(self._name))["record"]
        except (ValueError, LookupError):
            return False
        return stored["state"] == "finished" and all(
            {tuple(point) for point, _ in stored["asked"].get(table, ())} >= dict(points).keys()
            for table, points in asked.items()
        )
