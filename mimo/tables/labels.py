"""The labels under which curves were run.

Rows cannot tell: a run under a new label, or after an edit was undone, computes nothing. So each
distinct command keeps a file `labels/HASH.json`, with its curves and the time of its last run.
"""

import json
import time
from collections.abc import Mapping
from contextlib import suppress

from mimo.batch.storage.folder import Folder
from mimo.stats.draws import fingerprint

LABELS = "labels"
PROBES = "probes"  # They show whether a user's code still is the version that was stored.
VERSIONS = "versions"  # In older folders: a file for each label, with its latest curve_id.

Runs = list[tuple[str | None, str]]  # Labels and curve ids. None stands for the rows' own label.


def note_labels(folder: Folder, curves: Mapping[str, str]) -> None:
    """Store that each label now stands for this curve_id."""
    text = json.dumps({"time": time.time(), "curves": dict(curves)})
    folder.write(f"{LABELS}/{fingerprint(dict(curves))}.json", text.encode())


def read_labels(folder: Folder) -> Runs:
    """Each label and curve_id that were run, oldest first."""
    runs = []  # Each is reversed, so that a curve with two labels in one run shows the first.
    for content in _contents(folder, LABELS):
        with suppress(ValueError, LookupError, TypeError, AttributeError):  # It is not one of ours.
            run = json.loads(content)
            runs.append((float(run["time"]), list(run["curves"].items())[::-1]))
    older = [(None, text.strip().decode(errors="replace")) for text in _contents(folder, VERSIONS)]
    return [*older, *(pair for _, pairs in sorted(runs) for pair in pairs)]


def _contents(folder: Folder, directory: str) -> list[bytes]:
    names = [f"{directory}/{entry.base_name}" for entry in folder.files(directory) if entry.is_file]
    return list(folder.map(folder.read, names))
