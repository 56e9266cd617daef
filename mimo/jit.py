"""Numba compilation: once per installation, and never in silence."""

import logging
from collections.abc import Callable
from typing import Any, TypeVar, overload

import numba
from numba.core import event

Function = TypeVar("Function", bound=Callable[..., Any])


@overload
def kernel(function: Function, /) -> Function: ...
@overload
def kernel(**options: Any) -> Callable[[Function], Function]: ...
def kernel(function: Any = None, /, **options: Any) -> Any:
    """Compile a function on first use and keep the machine code on disk.

    Numba keeps it beside the source or, where that is read-only, in the user's cache folder.
    """
    compiler = numba.njit(**{"cache": True, "nogil": True, "error_model": "numpy", **options})
    return compiler if function is None else compiler(function)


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
