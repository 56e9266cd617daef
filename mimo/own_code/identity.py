"""What tells one user's callable from another: its source, its weights and its settings.

The hash sees only what Python holds. It is the probes that notice files, databases and the like.
"""

import hashlib
import inspect
import math
import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import is_dataclass
from enum import Enum
from functools import partial
from types import FunctionType, MethodType, SimpleNamespace
from typing import Any

import numpy as np

from mimo.kernels.arrays import to_host
from mimo.own_code.modules import is_own_module

_BOOKKEEPING = {"__module__", "__firstlineno__", "__slotnames__", "__doc__"}
_NO_SETTINGS = {"version", "device", "real_model"}
_LONGEST_LIST = 8  # A longer list of numbers is data, and not a setting.


def code_hash(target: Any) -> str:
    """Hash the source of a callable and of the user's helpers, and the numbers that they hold.

    Example:
        >>> def scaled(factor):
        ...     return lambda y, h, noise_variance: factor * y
        >>> code_hash(scaled(1)) == code_hash(scaled(1)) != code_hash(scaled(1.01))
        True
    """
    digest, pending = hashlib.sha256(), [target]
    seen: dict[int, Any] = {}  # It keeps each value alive, so no id is used twice.
    while pending:
        value = pending.pop()
        if isinstance(value, int | float | complex | str | bytes | np.generic):
            digest.update(f"{value!r},".encode())
        elif isinstance(value, np.ndarray) and not value.dtype.hasobject:
            digest.update(value.tobytes())
        elif id(value) not in seen:
            seen[id(value)] = value
            pending += _parts(value)
    return digest.hexdigest()


def source_hash(target: Any) -> str:
    """Hash only the text of a function, or of an object's class."""
    is_definition = inspect.isroutine(target) or inspect.isclass(target)
    text = _source(target if is_definition else type(target))
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def _parts(value: Any) -> Iterator[Any]:
    torch = sys.modules.get("torch")
    if isinstance(value, list | tuple | dict):
        yield from value.items() if isinstance(value, dict) else value
    elif torch and isinstance(value, torch.Tensor):
        yield to_host(value.to_dense().double() if value.is_floating_point() else value)
    elif isinstance(value, partial):
        yield value.func, value.args, value.keywords, vars(value)
    elif isinstance(value, MethodType | staticmethod | classmethod):
        yield value.__func__, getattr(value, "__self__", None)
    elif inspect.ismodule(value):
        yield str(vars(value).get("__version__")), _source(value) if is_own_module(value) else ""
    elif inspect.isclass(value):
        yield value.__qualname__
        for each in filter(_is_own, value.__mro__):
            yield [item for item in vars(each).items() if item[0] not in _BOOKKEEPING]
    elif inspect.isfunction(value):
        yield from _function_parts(value)
    elif torch and isinstance(value, torch.nn.Module):
        yield type(value), value.state_dict(), _attributes(value)
    elif members := getattr(value, "__dict__", None):
        yield members.get("__wrapped__"), members.get("version")
        yield (type(value), members) if _is_own(type(value)) else None


def _function_parts(function: FunctionType) -> Iterator[Any]:
    """Of a library's function, only the name and the values that it was made with."""
    yield function.__qualname__, vars(function)
    if is_own := _is_own(function):
        # The source of a lambda is its whole line, with the budget of the call around it.
        yield function.__name__ != "<lambda>" and _source(function), function.__code__.co_consts
        yield function.__defaults__, function.__kwdefaults__
    with suppress(ValueError):  # A variable that has no value yet.
        named = inspect.getclosurevars(function)
        yield named.nonlocals, sorted(named.globals.items()) if is_own else None


def _is_own(definition: Any) -> bool:
    return definition.__module__ not in sys.modules or is_own_module(
        sys.modules[definition.__module__]
    )


def _source(definition: Any) -> str:
    try:
        return inspect.getsource(definition)
    except (OSError, TypeError):  # It was typed at a prompt, or compiled.
        return ""


def settings_of(target: Any) -> dict[str, Any]:
    """The plain values that a callable was made with, which tell the members of a sweep apart.

    Example:
        >>> settings_of(partial(max, default=2, key=abs))
        {'default': 2}
    """
    if isinstance(target, partial):
        given = {f"arg{place}": value for place, value in enumerate(target.args)}
        return settings_of(target.func) | _plain(given | target.keywords)
    if inspect.ismethod(target):
        return settings_of(target.__self__)
    if inspect.isfunction(target):
        # Only a function that is made anew for each member can hold its settings.
        if "<" not in target.__qualname__:
            return {}
        held = {name: p.default for name, p in inspect.signature(target).parameters.items()}
        with suppress(ValueError):
            held |= inspect.getclosurevars(target).nonlocals
        return _plain(held)
    if inspect.isclass(target) or hasattr(target, "__wrapped__"):
        return {}
    if type(target).__module__.startswith("torch."):  # A scripted or compiled network.
        return {}
    with suppress(ValueError):  # A compiled class has no signature.
        asked = inspect.signature(type(target)).parameters
        # Where the constructor's values are kept under their names, the others are derived.
        if all(hasattr(target, name) for name in asked):
            return _plain({name: getattr(target, name) for name in asked})
    found = _plain({name.lstrip("_"): value for name, value in _attributes(target).items()})
    if not found and (torch := sys.modules.get("torch")) and isinstance(target, torch.nn.Module):
        return {"parameters": sum(each.numel() for each in target.parameters())}
    return found


def _attributes(target: Any) -> dict[str, Any]:
    """An object's attributes, without the bookkeeping of a torch network."""
    torch = sys.modules.get("torch")
    inherited = vars(torch.nn.Module()) if torch and isinstance(target, torch.nn.Module) else {}
    slots = inspect.getmembers_static(type(target), inspect.ismemberdescriptor)
    members = {name: getattr(target, name, None) for name, _ in slots if "__" not in name}
    members |= getattr(target, "__dict__", {})
    return {name: value for name, value in members.items() if name not in inherited}


def _plain(values: dict[str, Any]) -> dict[str, Any]:
    """Settings that are kept together, as in a dictionary `config`, count one by one."""
    grouped = {name: value for each in values.values() for name, value in _grouped(each).items()}
    every = grouped | values
    plain = {name: _as_json(value) for name, value in every.items() if name not in _NO_SETTINGS}
    return {name: value for name, value in plain.items() if value is not None}


def _grouped(value: Any) -> dict[str, Any]:
    if isinstance(value, Namespace | SimpleNamespace):
        return vars(value)
    if is_dataclass(value) and _is_own(type(value)):
        return _attributes(value)
    if isinstance(value, dict) and all(
        isinstance(key, str) and key.isidentifier() for key in value
    ):
        return value
    return {}


def _as_json(value: Any) -> Any:
    """A number, a text or a short list of them. Anything else gives None."""
    if isinstance(value, list | tuple):
        items = list(map(_as_json, value)) if 0 < len(value) <= _LONGEST_LIST else [None]
        return None if None in items else items
    if isinstance(value, Enum):
        return value.name
    if isinstance(value, np.generic | np.ndarray) and value.ndim == 0:
        value = value.item()
    if isinstance(value, float):
        return value if math.isfinite(value) else str(value)
    return value if isinstance(value, int | str) else None
