"""The record of a run: what was asked, on what, and how it ended. It is also a study file."""

import json
import logging
import platform
import sys
import time
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from typing import Any

from pyarrow.fs import FileInfo

from mimo import __version__
from mimo.batch.engine import Engine
from mimo.batch.job import Row
from mimo.batch.placement import local_cores
from mimo.batch.storage.folder import Folder
from mimo.report.result import plain
from mimo.stats.draws import fingerprint
from mimo.studies.framework.record_inputs import describe_objects, digest_files

DIRECTORY = "runs"
FORMAT_VERSION = 1
LONGEST_DESCRIPTION = 200
LIBRARIES = ("numpy", "numba", "pyarrow", "ray", "scipy", "sklearn", "torch")

log = logging.getLogger(__name__)


def read_records(folder: Folder) -> Iterator[tuple[FileInfo, Row, Row]]:
    """Yield each record's file, its step (the command and its arguments), and the rest of it."""
    for entry in folder.files(DIRECTORY):
        name = f"{DIRECTORY}/{entry.base_name}"
        document = _parse(folder.read(name)) if entry.is_file else None
        if document:
            yield entry, *document
        else:
            log.warning("Skipping %s, which is no record that we can read.", folder.uri(name))


def _parse(content: bytes) -> tuple[Row, Row] | None:
    try:
        document = json.loads(content)
        step, record = document["step"][0], document["record"]
        return (step, record) if record["format_version"] == FORMAT_VERSION else None
    except (ValueError, LookupError, TypeError):
        return None


class Record:
    """One file for each distinct command, rewritten as its run goes on."""

    def __init__(
        self, engine: Engine, command: str, arguments: Mapping[str, Any], step_of: str | None
    ) -> None:
        """`step_of` is the `mimo run` command line that this run is one step of, if any."""
        self._engine, self._step_of = engine, step_of
        objects = describe_objects(arguments)
        step = {"command": command, **plain({**arguments, **objects})}
        self._name = f"{DIRECTORY}/{command.replace(' ', '-')}-{fingerprint(step)}.json"
        self._step = step | {name: text[:LONGEST_DESCRIPTION] for name, text in objects.items()}
        self._objects, self._files = list(objects), digest_files(self._step)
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
            "step_id": fingerprint(self._step),
            "step_of": self._step_of,
            "objects": self._objects,
            "files": self._files,
            "result": plain(result),
            "asked": asked,
        }
        text = json.dumps({"step": [self._step], "record": record}, default=plain)
        engine.folder.write(self._name, text.encode())

    def _has_finished(self, asked: dict[str, Any]) -> bool:
        """Whether the stored record is of a finished run on these files, points included."""
        folder = self._engine.folder
        _, stored = (folder.exists(self._name) and _parse(folder.read(self._name))) or ({}, {})
        if stored.get("state") != "finished" or stored.get("files", {}) != self._files:
            return False
        return all(
            {tuple(point) for point, _ in stored["asked"].get(table, ())} >= dict(points).keys()
            for table, points in asked.items()
        )
