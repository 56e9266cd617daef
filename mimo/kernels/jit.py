"""Numba compilation: once per installation, and never in silence."""

import hashlib
import logging
import re
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any, overload

import numba
from numba.core import event

_ROOT = Path(__file__).parents[2]


@overload
def kernel[Function: Callable[..., Any]](function: Function, /) -> Function: ...
@overload
def kernel[Function: Callable[..., Any]](**options: Any) -> Callable[[Function], Function]: ...
def kernel(function: Any = None, /, **options: Any) -> Any:
    """Compile a function on first use and keep the machine code on disk.

    Numba keeps it beside the source or, where that is read-only, in the user's cache folder.
    """
    if function is None:
        return partial(kernel, **options)
    compiled = numba.njit(function, cache=True, nogil=True, error_model="numpy", **options)
    # Numba would watch this kernel's file alone. After an update to a function that it calls in
    # another file, the old machine code would go on running.
    compiled._cache._cache_file._source_stamp = _hash_sources(function.__module__)
    return compiled


@cache
def _hash_sources(module: str) -> str:
    """Hash a module with all of ours that it imports, directly or not."""
    texts, pending = dict[Path, bytes](), [module]
    while pending:
        path = _ROOT.joinpath(*pending.pop().split("."))
        for file in {path.with_suffix(".py"), *path.rglob("*.py")} - texts.keys():
            texts[file] = file.read_bytes() if file.exists() else b""
            pending += re.findall(r"(?:from|import) (mimo\.[\w.]+)", texts[file].decode())
    return hashlib.sha256(b"".join(texts[file] for file in sorted(texts))).hexdigest()


class _Notice(event.Listener):  # type: ignore[misc]
    """Explains the pause when one of our kernels is not in the cache."""

    given = False

    def on_start(self, started: Any) -> None:
        if not self.given and started.data["dispatcher"].py_func.__module__.startswith("mimo."):
            self.given = True
            logging.getLogger(__name__).info("Compiling kernels for this CPU; this happens once.")

    def on_end(self, ended: Any) -> None:
        """Numba requires this method."""


event.register("numba:compile", _Notice())
