"""What a record cannot hold: Python objects, and the content of the files that a run reads."""

import hashlib
import math
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from mimo.errors import SpecError
from mimo.report.result import Result

MOST_ENTRIES = 1000


def describe_objects(arguments: Mapping[str, Any]) -> dict[str, str]:
    """Describe each argument that JSON would not bring back as it is."""
    return {
        # Without addresses in memory, a program's next run finds the same record.
        name: re.sub(r" at 0x[0-9a-fA-F]+", "", " ".join(repr(value).split()))
        for name, value in arguments.items()
        if not _survives_json(value)
    }


def digest_files(step: Mapping[str, Any]) -> dict[str, str]:
    """The SHA-256 of each local file that a step names, alone or as in file.py:name."""
    digests = {}
    for text in _texts(list(step.values())):
        for name in {text, *(text[: colon.start()] for colon in re.finditer(":", text))}:
            if digest := _digest(name):
                digests[name] = digest
    return digests


def require_same_files(digests: Mapping[str, str], command: str) -> None:
    """Refuse to repeat a command on files that are not the ones that it read."""
    for name, recorded in digests.items():
        digest = _digest(name)
        if digest is None:
            raise SpecError(
                f"The run read {name}, which is not here. Go to the folder where it was started."
            )
        if digest != recorded:
            raise SpecError(
                f"{name} has changed since the run, so the result could differ. "
                f"To use it as it is now: {command}"
            )


def _survives_json(value: Any) -> bool:
    shape = getattr(value, "shape", ())
    # Matrices of whole numbers are generators. Others are channels, which no flag can spell.
    is_channels = len(shape) > 1 and "int" not in str(getattr(value, "dtype", ""))
    if isinstance(value, Result) or is_channels or math.prod(shape) > MOST_ENTRIES:
        return False
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, Mapping):
        return all(map(_survives_json, value.values()))
    if isinstance(value, list | tuple):
        return all(map(_survives_json, value))
    return value is None or isinstance(value, int | float | str | os.PathLike)


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)


def _digest(name: str) -> str | None:
    # Most texts are not even possible as paths, and the study itself reports an unreadable file.
    with suppress(OSError, ValueError, RuntimeError):
        if (path := Path(name).expanduser()).is_file():
            with path.open("rb") as file:
                return hashlib.file_digest(file, "sha256").hexdigest()
    return None
