"""The files that a user's detector reads as it runs, such as its weights.

Its code does not change when it is retrained, so these belong to its version too.
"""

import hashlib
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

from mimo.own_code.modules import is_own, is_own_module

_CODE = (".py", ".pyc", ".nbi", ".nbc")  # Imports are found by module. The others are caches.
_SYSTEM = ("/proc/", "/sys/", "/etc/")

_opened: list[set[str]] = []
# By detector, each file's hash when it was last read: a cache may spare a later run the reading.
_read: dict[str, dict[str, str]] = {}


@contextmanager
def watching(detector: str) -> Iterator[None]:
    """Note the user's files that Python opens for reading, and those that it imports."""
    _listen()
    modules = set(sys.modules)
    _opened.append(set())
    try:
        yield
    finally:
        opened = _opened.pop()
    paths = {path for path in opened if not path.endswith(_CODE) and not path.startswith(_SYSTEM)}
    imported = (sys.modules[name] for name in sys.modules.keys() - modules)
    paths |= {vars(module)["__file__"] for module in imported if is_own_module(module)}
    _read.setdefault(detector, {}).update({path: _hash(path) for path in paths if is_own("", path)})


def file_hashes(detector: str) -> list[str]:
    """Hash the files that a detector has read, both as they were then and as they are now."""
    read = _read.get(detector, {})
    return sorted({*read.values(), *map(_hash, read)} - {""})


def _hash(path: str) -> str:
    if not Path(path).is_file():
        return ""
    with Path(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@cache
def _listen() -> None:
    """Python cannot remove an audit hook, so there is one for the whole process."""

    def hook(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and _opened:
            path, _, flags = arguments
            if not isinstance(path, int) and not flags & (os.O_WRONLY | os.O_RDWR):
                _opened[-1].add(str(Path(os.fsdecode(path)).absolute()))

    sys.addaudithook(hook)
