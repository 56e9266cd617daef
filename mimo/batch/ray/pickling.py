"""Sending a user's job to workers that may not have its code."""

import io
import pickle
import sys
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from types import ModuleType
from typing import Any

from ray import cloudpickle

from mimo.batch.job import Job
from mimo.errors import SpecError


class _Pickler(cloudpickle.CloudPickler):  # type: ignore[misc]
    def reducer_override(self, value: Any) -> Any:
        if type(value) is cached_property:  # In Python 3.11 it holds a lock.
            return cached_property, (value.func,), {"attrname": value.attrname}
        return super().reducer_override(value)


def pickle_job(job: Job, *, with_modules: bool) -> bytes:
    """Pickle a job, and if asked those modules beside the user's script that it needs."""
    modules = list(_modules_beside_script()) if with_modules else []
    for module in modules:
        cloudpickle.register_pickle_by_value(module)
    try:
        _Pickler(pickled := io.BytesIO()).dump(job)
    except (pickle.PicklingError, TypeError) as error:
        raise SpecError(
            f"{type(job).__name__} cannot be sent to Ray's workers: {error}. Open files, locks "
            "and connections within `run`, or use --backend inline."
        ) from error
    finally:
        for module in modules:
            cloudpickle.unregister_pickle_by_value(module)
    return pickled.getvalue()


def _modules_beside_script() -> Iterator[ModuleType]:
    """Those imported straight from the script's folder or the current one, so not installed."""
    script = getattr(sys.modules["__main__"], "__file__", "notebook")
    folders = {Path(script).resolve().parent, Path.cwd()}
    for name, module in list(sys.modules.items()):
        file = getattr(module, "__dict__", {}).get("__file__") or ""
        if name.partition(".")[0] != "mimo" and file.endswith(".py") and module.__name__ == name:
            place = file.removesuffix(".py").removesuffix("/__init__")
            if any(place == f"{folder}/{name.replace('.', '/')}" for folder in folders):
                yield module
