"""A hash of what a Python callable would do: its code, and the values that the code can reach.

A pickle will not serve: it names importable functions without their code, and its bytes vary
between runs. The source file alone will not either: a notebook has none, and it misses closures
and weights.
"""

import hashlib
import inspect
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from mimo.kernels.arrays import to_host
from mimo.own_code.modules import is_own_module

_BOOKKEEPING = {"__dict__", "__weakref__", "__module__", "__firstlineno__", "__slotnames__"}


def code_hash(target: Any) -> str:
    """Hash a callable. Of installed libraries, only names and versions count.

    Example:
        >>> def scaled(factor):
        ...     return lambda y, h, noise_variance: factor * y
        >>> code_hash(scaled(1)) == code_hash(scaled(1)) != code_hash(scaled(1.01))
        True
    """
    digest, pending = hashlib.sha256(), [target]
    seen: dict[int, tuple[int, Any]] = {}  # It keeps each value alive, so no id is used twice.
    while pending:
        value = pending.pop()
        digest.update(f"<{type(value).__qualname__}>".encode())
        if value is None or isinstance(value, int | float | complex | str | np.generic):
            digest.update(repr(value).encode())
        elif isinstance(value, bytes | bytearray):
            digest.update(hashlib.sha256(value).digest())
        elif id(value) in seen:
            digest.update(b"%d" % seen[id(value)][0])
        else:
            if not isinstance(value, tuple | frozenset):  # Python shares equal constants at will.
                seen[id(value)] = len(seen), value
            parts = list(_parts(value))
            digest.update(b"%d" % len(parts))
            pending += parts
    return digest.hexdigest()


def _parts(value: Any) -> Iterator[Any]:
    torch = sys.modules.get("torch")
    if isinstance(value, list | tuple):
        yield from value
    elif isinstance(value, set | frozenset):
        yield from sorted(map(code_hash, value))
    elif isinstance(value, dict):
        yield from value.items()
    elif isinstance(value, np.ndarray):
        yield str(value.dtype), value.shape
        yield value.tolist() if value.dtype.hasobject else value.tobytes()
    elif torch and isinstance(value, torch.Tensor):
        yield to_host(value.double() if value.is_floating_point() else value)
    elif torch and isinstance(value, (torch.jit.ScriptModule, torch.jit.ScriptFunction)):
        yield value.save_to_buffer()  # Its code and weights are in C++.
    elif isinstance(value, CodeType):
        yield value.co_code, value.co_consts, value.co_names, value.co_varnames
    elif isinstance(value, FunctionType):
        yield from _function_parts(value)
    elif isinstance(value, MethodType | staticmethod | classmethod):
        yield value.__func__, getattr(value, "__self__", None)
    elif isinstance(value, property):
        yield value.fget
    elif isinstance(value, partial):
        yield value.func, value.args, value.keywords
    elif isinstance(value, ModuleType):
        yield from _module_parts(value)
    elif inspect.isclass(value):
        yield value.__qualname__
        if _is_own(value.__module__):
            yield value.__bases__
            yield from (item for item in vars(value).items() if item[0] not in _BOOKKEEPING)
    else:
        yield from _object_parts(value)


def _function_parts(function: FunctionType) -> Iterator[Any]:
    yield getattr(function, "version", None), getattr(function, "__wrapped__", None)
    if not _is_own(function.__module__):
        yield function.__module__, function.__qualname__
        if "<locals>" not in function.__qualname__:
            yield function.__code__.co_code, sys.modules.get(function.__module__.partition(".")[0])
            return
    yield function.__code__, function.__defaults__, function.__kwdefaults__, vars(function)
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # A variable that has no value yet.
            yield cell.cell_contents
    if _is_own(function.__module__):
        names = _names(function.__code__)
        yield [(name, function.__globals__[name]) for name in names if name in function.__globals__]


def _module_parts(module: ModuleType) -> Iterator[Any]:
    yield module.__name__, str(vars(module).get("__version__"))
    if is_own_module(module):
        yield [item for item in vars(module).items() if not item[0].startswith("__")]


def _object_parts(value: Any) -> Iterator[Any]:
    yield type(value)
    if hasattr(value, "__wrapped__"):  # A compiled or cached function, whose state is no matter.
        yield value.__wrapped__, getattr(value, "version", None)
        return
    try:
        recipe = value.__reduce_ex__(4)
    except Exception:  # A handle, such as a lock or a C library, has no value to hash.
        return
    if isinstance(recipe, str):
        yield recipe
    else:
        yield [list(part) if isinstance(part, Iterator) else part for part in recipe[1:]]


def _is_own(module: str | None) -> bool:
    return module not in sys.modules or is_own_module(sys.modules[module or ""])


def _names(code: CodeType) -> list[str]:
    inner = (_names(constant) for constant in code.co_consts if isinstance(constant, CodeType))
    return sorted(set(code.co_names).union(*inner) - {"__file__", "__name__"})
