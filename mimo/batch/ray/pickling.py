"""Sending a job to workers that may not have the user's code."""

import importlib
import io
import pickle
import sys
from contextlib import suppress
from types import ModuleType
from typing import Any

from ray import cloudpickle

from mimo.batch.job import Job
from mimo.errors import SpecError
from mimo.own_code.modules import OwnModules, is_own_module


class _Pickler(cloudpickle.CloudPickler):  # type: ignore[misc]
    modules: OwnModules

    def reducer_override(self, value: Any) -> Any:
        name = value.__name__ if isinstance(value, ModuleType) else getattr(value, "__module__", "")
        if name != "__main__" and is_own_module(module := sys.modules.get(name)):
            self.modules.gather(name, getattr(module, "__spec__", None))
        return super().reducer_override(value)


def pickle_job(job: Job) -> tuple[OwnModules, bytes]:
    """Return the user's modules that a job needs, and the job with those modules' variables."""
    pickler = _Pickler(pickled := io.BytesIO())
    pickler.modules = modules = OwnModules()
    try:
        pickler.dump(job)
        pickler.dump({name: _variables(name) for name in modules.files if name in sys.modules})
    except (pickle.PicklingError, TypeError, RuntimeError) as error:
        raise SpecError(
            f"{type(job).__name__} cannot be sent to Ray's workers: {error}. Open files, locks "
            "and connections within `run`, or use --backend inline."
        ) from error
    return modules, pickled.getvalue()


def unpickle_job(pickled: Any) -> Any:
    """Undo `pickle_job`. Call this while its modules are running."""
    unpickler = pickle.Unpickler(io.BytesIO(pickled))
    job = unpickler.load()
    for name, variables in unpickler.load().items():
        vars(importlib.import_module(name)).update(variables)
    return job


def _variables(module: str) -> dict[str, Any]:
    """What a program may have set since the import. A worker's own import makes the rest."""
    found = {}
    for name, value in vars(sys.modules[module]).items():
        if not (name.startswith("__") or hasattr(value, "__name__") or type(value) is object):
            with suppress(Exception):  # A handle, such as a lock or a C library.
                cloudpickle.dumps(value)
                found[name] = value
    return found
