"""Finding a user's detector: `file.py:name`, `module:name` or a Python callable."""

import importlib
import inspect
import re
from dataclasses import replace
from functools import partial
from importlib.machinery import PathFinder
from operator import attrgetter
from pathlib import Path
from typing import Any

from mimo.batch.storage.folder import read_file
from mimo.detection.plugins.files import file_hashes, watching
from mimo.detection.plugins.identity import code_hash
from mimo.detection.plugins.plugin import Plugin, explain
from mimo.errors import SpecError
from mimo.link.spec import Link
from mimo.own_code.modules import ModuleFile, OwnModules, is_own
from mimo.stats.draws import fingerprint


class _Watched(Plugin):
    """A plug-in whose version takes in the files that it reads during its trial."""

    def serving(self, link: Link) -> Plugin:
        with watching(self.code_hash):
            ready = super().serving(link)
        hashes = file_hashes(self.code_hash)
        return replace(ready, code_hash=fingerprint(self.code_hash, *hashes)) if hashes else ready


def plugin_from_object(target: Any) -> Plugin:
    """Wrap a function, a class or a callable object."""
    return _Watched(_name_of(target), lambda: target, OwnModules(), fingerprint(code_hash(target)))


def _name_of(target: Any) -> str:
    """The results folder takes a new version of one name for an edit, so a sweep needs several."""
    if isinstance(target, partial):
        plain = {k: v for k, v in target.keywords.items() if isinstance(v, int | float | str)}
        return f"{_name_of(target.func)}({', '.join(f'{k}={v}' for k, v in plain.items())})"
    return str(getattr(target, "__name__", type(target).__name__))


def plugin_from_text(text: str) -> Plugin:
    """Import `file.py:name` or `module:name`, as it is on the disk now."""
    place, _, attribute = text.rpartition(":")
    if not all(part.isidentifier() for part in attribute.split(".")) or text.endswith(".py"):
        raise SpecError(f"'{text}' does not name a function. Write it like mine.py:detect.")
    try:
        module, modules = _read(place)
        with modules.running():
            return _describe(text, module, attribute, modules)
    except SpecError:
        raise
    except (Exception, SystemExit) as error:
        raise SpecError(f"Cannot load the detector '{text}'. {explain(error)}") from error


def _read(place: str) -> tuple[str, OwnModules]:
    if not place.endswith(".py"):
        (modules := OwnModules([str(Path.cwd())])).gather(place)
        return place, modules
    path = Path(place).expanduser().absolute()
    module, modules = _module_name(path), OwnModules([str(path.parent)])
    try:
        modules.add(module, ModuleFile(read_file(place), str(path)))
    except FileNotFoundError:
        raise SpecError(f"There is no file '{place}' in {Path.cwd()}.") from None
    return module, modules


def _load(module: str, attribute: str) -> Any:
    return attrgetter(attribute)(importlib.import_module(module))


def _module_name(path: Path) -> str:
    """The file's own name, which pickles and Numba's cache refer to, unless it hides a library."""
    name = re.sub(r"\W", "_", path.stem)
    hidden = PathFinder.find_spec(name)
    is_free = is_own(name, (hidden and hidden.origin) or str(path)) and name != "__main__"
    return name if is_free else f"_plugin_{name}"


def _describe(text: str, place: str, attribute: str, modules: OwnModules) -> Plugin:
    module, load = importlib.import_module(place), partial(_load, place, attribute)
    try:
        target = load()
    except AttributeError:
        defined = [
            name
            for name, value in vars(module).items()
            if callable(value) and getattr(value, "__module__", None) == module.__name__
        ]
        listing = ", ".join(defined) or "no function"
        raise SpecError(f"Cannot find '{text}': that module defines {listing}.") from None
    if not callable(target):
        raise SpecError(f"'{text}' is a {type(target).__name__}. Name a function or a class.")
    texts = [file.text for file in modules.files.values()]
    if place not in modules.files and inspect.getsourcefile(module):
        texts.append(Path(inspect.getfile(module)).read_bytes())  # It is installed.
    declared = str(vars(module).get("__version__"))
    return _Watched(
        text, load, modules, fingerprint(*texts, attribute, code_hash(target), declared)
    )
