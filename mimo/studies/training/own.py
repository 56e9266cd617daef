"""Finding a user's network: to train it, and again when its model is loaded."""

import ast
import importlib.util
import inspect
import sys
from contextlib import suppress
from dataclasses import replace
from pathlib import Path, PurePath
from typing import Any, cast

from mimo.detection.plugins.calling import is_network, parameters
from mimo.errors import SpecError
from mimo.learning.model import Model
from mimo.learning.own.source import Source
from mimo.own_code.modules import ModuleFile
from mimo.stats.draws import fingerprint
from mimo.studies.detection.plugins import NOTATION, plugin_from_text, read_modules

DOCUMENTED = ast.Module, ast.ClassDef, ast.FunctionDef


def text_of(network: Any) -> str:
    """Return `file.py:Class` for a class, and any text as it is."""
    if isinstance(network, str | PurePath):
        return str(network)
    if not (inspect.isclass(network) and is_network(network)):
        raise SpecError(
            f"{type(network).__name__} objects cannot be trained. Give a name, file.py:Class, or "
            "a subclass of torch.nn.Module, which each worker builds for itself."
        )
    module = sys.modules.get(network.__module__)
    file = getattr(module, "__file__", None)
    if network.__module__ == "__main__" or "<" in network.__qualname__ or not file:
        raise SpecError(
            f"A model holds no code, so it could not find {network.__name__} again. Define it at "
            f"the top of a file of its own, and train 'file.py:{network.__name__}'."
        )
    return f"{network.__module__ if '.' in network.__module__ else file}:{network.__qualname__}"


def own_network(text: str) -> tuple[Source, dict[str, Any]]:
    """Import the class that `file.py:Class:settings` names, and return it with its settings."""
    parts = NOTATION.fullmatch(text)
    if not parts or parts["attribute"].endswith(".py"):
        raise SpecError(
            f"'{text}' does not name a class. Write it like mine.py:Net, or with settings like "
            "mine.py:Net:layers=5."
        )
    plugin, place = plugin_from_text(text), parts["place"]
    with plugin.modules.running():
        kind = plugin.load()
    if not (inspect.isclass(kind) and is_network(kind)):
        raise SpecError(
            f"'{plugin.name}' is not a subclass of torch.nn.Module, so it cannot train."
        )
    takes_rng = "rng" in {*parameters(kind), *parameters(cast(Any, kind).forward)}
    plugin = replace(plugin, takes_rng=takes_rng)
    absolute = [str(Path(place).expanduser().absolute())] * place.endswith(".py")
    source = Source(parts["attribute"], _code_hash(place), (place, *absolute), plugin)
    return source, dict(plugin.keywords)


def with_code(model: Model, file: str) -> Model:
    """Import a model's class, if it is a user's. No code runs but that which it was trained with.

    Args:
        file: Where the model is. The class's file may lie beside it.
    """
    if (source := model.spec.own) is None:
        return model
    places = list(source.places)
    if places[0].endswith(".py"):
        name = PurePath(places[0]).name
        places += [name, *[str(Path(file).with_name(name))] * ("://" not in file)]
    hashes = {}
    for place in dict.fromkeys(places):
        with suppress(SpecError, ImportError, OSError):
            hashes[place] = _code_hash(place)
    for place, code_hash in hashes.items():
        if code_hash == source.code_hash:
            found = own_network(f"{place}:{source.attribute}")[0].code
            plugin = replace(found, label=str(source), keywords=vars(model.spec.architecture))
            return replace(model, spec=replace(model.spec, own=replace(source, plugin=plugin)))
    if hashes:
        raise SpecError(
            f"'{file}' holds weights for {source}, but {next(iter(hashes))} or a module that it "
            "imports has changed or moved since the training. Restore that, or train again."
        )
    advice = "Put it in this folder or beside the model" if len(places) > 1 else "Install it"
    raise SpecError(
        f"'{file}' holds weights for {source} but no code, and {source.places[-1]} is missing. "
        f"{advice}."
    )


def _code_hash(place: str) -> str:
    """Hash a module, and the user's modules that it imports, without running them."""
    try:
        module, modules = read_modules(place)
    except SyntaxError:
        return ""  # No model was trained with it.
    files = list(modules.files.values())
    if module not in modules.files:
        installed = importlib.util.find_spec(module)
        if not (installed and installed.origin):
            raise ModuleNotFoundError(module)
        files.append(ModuleFile(Path(installed.origin).read_bytes(), installed.origin))
    return fingerprint(*(_bare(each.text) if each.is_python else each.text for each in files))


def _bare(text: bytes) -> str:
    """Return code in one layout, without its comments and docstrings."""
    tree = ast.parse(text)
    for node in ast.walk(tree):
        if isinstance(node, DOCUMENTED) and ast.get_docstring(node) is not None:
            del node.body[0]
    return ast.unparse(tree)
