"""The decorators that make a function a study: checked arguments, an engine and a record."""

import functools
import inspect
import os
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from mimo.batch.engine import Engine, WorkLeft
from mimo.batch.placement import Placement
from mimo.batch.ray.runtime import Runtime
from mimo.batch.storage.folder import Folder
from mimo.batch.storage.stores import Stores
from mimo.errors import RunError, SpecError
from mimo.studies.commands import COMMANDS
from mimo.studies.framework.arguments import RUN_DEFAULTS, SEVERAL, is_marked, parameters, validate
from mimo.studies.framework.records import Record

# The work left of a step that presents results, which earlier steps may not have stored yet.
EACH_TIME = "runs each time"


@dataclass
class _Batch:
    """What the steps of a study file share."""

    dry_run: bool = False
    command_line: str | None = None
    runtime: Runtime = field(default_factory=Runtime)
    _stores: Stores | None = None

    def stores(self, folder: Folder) -> Stores:
        """Keep the latest folder open, or each step of a long sweep would survey every shard."""
        if self._stores and self._stores.folder.location == folder.location:
            return self._stores
        if self._stores:
            self._stores.close()
        self._stores = Stores(folder, dry_run=self.dry_run)
        return self._stores

    def close(self) -> None:
        with closing(self.runtime):
            if self._stores:
                self._stores.close()


_engine: ContextVar[Engine | None] = ContextVar("engine", default=None)
_batch: ContextVar[_Batch | None] = ContextVar("batch", default=None)


def active_engine() -> Engine:
    """The engine of the study that is running."""
    engine = _engine.get()
    if engine is None:
        raise RuntimeError("Only a function decorated with @study has an engine.")
    return engine


@contextmanager
def as_one_batch(*, dry_run: bool = False, command_line: str | None = None) -> Iterator[None]:
    """Let the studies called within share Ray and their open tables, or only look for work left.

    Their records name `command_line` as the one that completes them all.
    """
    with closing(_Batch(dry_run, command_line)) as batch, setting(_batch, batch):
        yield


def stop_if_dry_run(work: str) -> None:
    """End a dry run before work that no engine watches, such as writing a picture."""
    if (batch := _batch.get()) and batch.dry_run:
        raise WorkLeft(work)


def checked[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Validate a function's arguments by their annotations."""

    @functools.wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> R:
        untyped: Callable[..., R] = function
        return untyped(**validate(call, _by_name(function, args, kwargs)))

    return call


def study[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Validate a function's arguments, and run it with an engine and a record.

    A study that another one calls without run options shares the caller's engine and record.
    """

    @functools.wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> R:
        given = _by_name(function, args, kwargs)
        arguments = validate(call, given)
        untyped: Callable[..., R] = function
        if (engine := _engine.get()) and not given.keys() & RUN_DEFAULTS.keys():
            result = untyped(**arguments)
            engine.flush()  # The caller may read the folder next.
            return result
        with _opening(arguments) as engine:
            if arguments["out"] is None or engine.dry_run:
                return untyped(**arguments)
            return _run_recorded(untyped, arguments, engine)

    return call


def _run_recorded[R](function: Callable[..., R], arguments: dict[str, Any], engine: Engine) -> R:
    commands = {command.function: name for name, command in COMMANDS.items()}
    spec = {name: value for name, value in arguments.items() if name not in RUN_DEFAULTS}
    for key, value in spec.items():
        is_one = isinstance(value, str | os.PathLike)
        if is_one and is_marked(parameters(function)[key].annotation, SEVERAL):
            spec[key] = [value]  # As the command line passes it, so that both keep one record.
    name = function.__name__.lstrip("_")  # A command may keep its recorded part private.
    batch = _batch.get()
    record = Record(engine, commands.get(name, name), spec, batch.command_line if batch else None)
    engine.on_progress = record.save
    try:
        result = function(**arguments)
    except BaseException as error:
        with suppress(RunError):  # If the storage is what failed, the first error says so.
            engine.flush()
            record.save("failed" if isinstance(error, Exception) else "interrupted")
        raise
    engine.flush()
    record.save("finished", result)
    return result


@contextmanager
def _opening(options: Mapping[str, Any]) -> Iterator[Engine]:
    placement = Placement(options["backend"], options["address"], options["workers"])
    with ExitStack() as stack:
        batch = _batch.get() or stack.enter_context(closing(_Batch()))
        if (out := options["out"]) is None:
            out = stack.enter_context(tempfile.TemporaryDirectory(prefix="mimo-"))
        if outer := _engine.get():
            outer.flush()  # Or we might wait for a point that our own caller holds.
        if options["out"] is None or outer:  # The batch's tables must stay as they are.
            stores = Stores(Folder(out), dry_run=batch.dry_run, is_private=options["out"] is None)
            stack.callback(stores.close)
        else:
            stores = batch.stores(Folder(out))
        with setting(_engine, engine := Engine(stores, placement, batch.runtime)):
            yield engine


@contextmanager
def setting(variable: ContextVar[Any], value: object) -> Iterator[None]:
    """Give a context variable this value for a while."""
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)


def _by_name(
    function: Callable[..., Any], args: tuple[Any, ...], kwargs: Mapping[str, Any]
) -> dict[str, Any]:
    try:
        positional = inspect.signature(function).bind_partial(*args).arguments
    except TypeError:
        raise SpecError(
            f"{function.__name__}() cannot place {args[-1]!r:.60}. Put several codes or detectors "
            "in one list, and give options by name."
        ) from None
    return dict(**positional, **kwargs)
