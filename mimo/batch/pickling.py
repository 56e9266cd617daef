"""Sending a user's job to machines that do not have its code."""

import sys
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType

from ray import cloudpickle


def pickle_with_code(value: object) -> bytes:
    """Pickle a value together with those modules beside the user's script that it needs."""
    modules = list(_modules_beside_script())
    for module in modules:
        cloudpickle.register_pickle_by_value(module)
    try:
        return bytes(cloudpickle.dumps(value))
    finally:
        for module in modules:
            cloudpickle.unregister_pickle_by_value(module)


def _modules_beside_script() -> Iterator[ModuleType]:
    folder = Path(sys.path[0]).absolute()
    for name, module in list(sys.modules.items()):
        package = name.partition(".")[0]
        file = getattr(module, "__dict__", {}).get("__file__") or ""
        if package != "mimo" and file.endswith(".py") and module.__name__ == name:
            path = Path(file).absolute()
            if path == folder / f"{package}.py" or path.is_relative_to(folder / package):
                yield module
