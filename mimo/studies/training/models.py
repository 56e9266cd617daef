"""Where models live in a results folder, and how a path, a URI or a name finds one.

models/NETWORK-ID.npz   a finished model; ID hashes its spec, so none replaces another
models/NAME.txt         the file name of the model last trained under NAME
checkpoints/ID.npz      the latest checkpoint of an unfinished one
"""

import logging
import os
import re
from collections.abc import Collection
from pathlib import Path
from weakref import WeakKeyDictionary

from mimo.batch.engine import Engine
from mimo.batch.storage.folder import Folder, read_file
from mimo.errors import MissingModel, SpecError
from mimo.learning.model import DamagedModel, Model
from mimo.learning.spec import TrainingSpec
from mimo.studies.framework.arguments import Location
from mimo.studies.framework.study import active_engine
from mimo.studies.training.own import with_code

NAME = re.compile(r"\w[\w-]{0,99}")

log = logging.getLogger(__name__)

# The names that a dry run's earlier steps would give to new models. Its steps share one runtime.
_promised: WeakKeyDictionary[object, set[str]] = WeakKeyDictionary()


def model_file(spec: TrainingSpec) -> str:
    """The finished model's place in a results folder."""
    return f"models/{spec.network}-{spec.model_id}.npz"


def checkpoint_file(spec: TrainingSpec) -> str:
    """The latest checkpoint's place in a results folder."""
    return f"checkpoints/{spec.model_id}.npz"


def stored_model(engine: Engine, file: str) -> Model | None:
    """Read a model or checkpoint that training may have left. A damaged one is set aside."""
    folder = engine.folder
    if not folder.exists(file):
        return None
    try:
        return Model.from_bytes(folder.read(file), folder.uri(file))
    except DamagedModel:
        if not engine.dry_run:
            moved = folder.uri(folder.set_aside(file))
            log.warning("%s is damaged. It is now %s, and is made anew.", folder.uri(file), moved)
        return None


def promise_name(engine: Engine, name: str, spec: TrainingSpec) -> None:
    """Keep a dry run from checking later steps against the model that `name` is about to leave."""
    if engine.dry_run and _named(engine.folder, name) != model_file(spec):
        _promised.setdefault(engine.runtime, set()).add(name)


def give_name(engine: Engine, name: str, spec: TrainingSpec) -> None:
    """Let `name` stand for the model of this spec."""
    file = model_file(spec)
    if _named(engine.folder, name) != file:
        with engine.working(f"Naming the model {name}"):
            engine.folder.write(f"models/{name}.txt", f"{Path(file).name}\n".encode())


def names_model(text: str) -> bool:
    """Whether a detector argument is a model's path, URI or name, rather than anything else."""
    if NAME.fullmatch(text) and _named(_results()[0], text):
        return True
    return text.endswith(".npz") or "://" in text or os.path.isfile(text)  # noqa: PTH113


def load_model(reference: Location) -> Model:
    """Read a model by its path or URI, or by its name in the results folder.

    `load_model(path).network()` is the trained `torch.nn.Module`. A model of your own network
    needs that network's file, as it was in training.
    """
    text = os.fspath(reference)
    if NAME.fullmatch(text) and not Path(text).is_file():
        text = _path_of(text)
    try:
        model = Model.from_bytes(read_file(text), text)
    except FileNotFoundError:
        raise MissingModel(
            f"There is no model at '{text}'. `mimo train` makes one, and prints its path."
        ) from None
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno else error
        raise SpecError(f"Cannot read the model '{text}': {reason}. Name a .npz file.") from error
    return with_code(model, text)


def _results() -> tuple[Folder, Collection[str]]:
    """The running study's folder and the names promised in it, or else the default folder."""
    try:
        engine = active_engine()
    except RuntimeError:
        return Folder(os.environ.get("MIMO_OUT") or "results"), ()
    return engine.folder, _promised.get(engine.runtime, ())


def _path_of(name: str) -> str:
    folder, promised = _results()
    if name not in promised and (file := _named(folder, name)):
        return folder.uri(file)
    names = [
        entry.removesuffix(".txt") for entry in folder.names("models") if entry.endswith(".txt")
    ]
    others = f", or use {', '.join(names)}" if names else ""
    raise MissingModel(
        f"There is no model named '{name}' in {folder.uri('models')}. Train one with "
        f"`mimo train NETWORK --name {name}`{others}."
    )


def _named(folder: Folder, name: str) -> str | None:
    pointer = f"models/{name}.txt"
    if not folder.exists(pointer):
        return None
    return f"models/{folder.read(pointer).decode('utf-8-sig', 'replace').strip()}"
