"""Finding a user's detector: `file.py:name`, `module:name` or a Python callable."""

import inspect
import re
import sys
from functools import partial
from pathlib import Path
from typing import Any

from mimo.batch.folder import read_file
from mimo.detection.plugin import Plugin, explain
from mimo.errors import SpecError
from mimo.stats.draws import fingerprint
from mimo.studies.plugin_identity import code_hash
from mimo.studies.plugin_sources import LiveObject, Source, Sources, add, gather


def plugin_from_object(target: Any) -> Plugin:
    """Wrap a function, a class or a callable object."""
    return Plugin(_name_of(target), LiveObject(target), fingerprint(code_hash(target)))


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
        supplier = _read(place, attribute)
        with supplier.running():
            return _describe(text, supplier)
    except SpecError:
        raise
    except (Exception, SystemExit) as error:
        raise SpecError(f"Cannot load the detector '{text}'. {explain(error)}") from error


def _read(place: str, attribute: str) -> Sources:
    found: dict[str, Source] = {}
    if not place.endswith(".py"):
        gather(place, str(Path.cwd()), found)
        return Sources(place, attribute, found)
    try:
        text = read_file(place)
    except FileNotFoundError:
        raise SpecError(f"There is no file '{place}' in {Path.cwd()}.") from None
    path = Path(place).expanduser().absolute()
    # Not the file's own name, which could hide a real module.
    module = "_plugin_" + re.sub(r"\W", "_", path.stem)
    add(module, Source(text, str(path)), str(path.parent), found)
    return Sources(module, attribute, found)


def _describe(text: str, supplier: Sources) -> Plugin:
    __import__(supplier.module)
    module = sys.modules[supplier.module]
    try:
        target = supplier.load()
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
    texts = [source.text for source in supplier.sources.values()]
    if supplier.module not in supplier.sources and inspect.getsourcefile(module):
        texts.append(Path(inspect.getfile(module)).read_bytes())  # It is installed.
    declared = str(vars(module).get("__version__"))
    return Plugin(
        text, supplier, fingerprint(*texts, supplier.attribute, code_hash(target), declared)
    )
