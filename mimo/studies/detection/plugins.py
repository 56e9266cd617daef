"""Finding a user's detector: `file.py:name`, `module:name:setting=1` or a Python callable."""

import ast
import importlib
import inspect
import json
import re
from functools import partial
from importlib.machinery import PathFinder
from operator import attrgetter
from pathlib import Path
from typing import Any

from mimo.batch.storage.folder import read_file
from mimo.detection.plugins.calling import OFFERED, explain, is_network, parameters, unwrap
from mimo.detection.plugins.plugin import Plugin
from mimo.errors import SpecError
from mimo.own_code.identity import code_hash, settings_of, source_hash
from mimo.own_code.modules import ModuleFile, OwnModules, is_own
from mimo.stats.draws import fingerprint

NOTATION = re.compile(r"(?P<place>.+?):(?P<attribute>[^\W\d][\w.]*)(?::(?P<settings>\w+\s*=.*))?")
MOST_IN_A_LABEL = 4


def plugin_from_object(target: Any) -> Plugin:
    """Wrap a function, a class or a callable object."""
    inner = target.func if isinstance(target, partial) else target
    name, held = str(getattr(inner, "__name__", type(inner).__name__)), settings_of(target)
    listed = ", ".join(f"{key}={value}" for key, value in held.items())
    label = f"{name}({listed})" if 0 < len(held) <= MOST_IN_A_LABEL else name
    version = fingerprint(code_hash(target))
    about = {"held": held, "source_hash": source_hash(inner), **_needs(target)}
    return Plugin(name, label, lambda: target, OwnModules(), version, **about)


def plugin_from_text(text: str) -> Plugin:
    """Import `file.py:name` or `module:name`, as it is on the disk now."""
    parts = NOTATION.fullmatch(text)
    if not parts or parts["attribute"].endswith(".py"):
        raise SpecError(
            f"'{text}' does not name a function. Write it like mine.py:detect, or with settings "
            "like mine.py:Net:layers=5."
        )
    name = f"{parts['place']}:{parts['attribute']}"
    try:
        module, modules = read_modules(parts["place"])
        with modules.running():
            target = _find(name, module, parts["attribute"])
            version = _version(module, modules, parts["attribute"], target)
    except SpecError:
        raise
    except (Exception, SystemExit) as error:
        raise SpecError(f"Cannot load the detector '{text}'. {explain(error)}") from error
    keywords = _parse_settings(name, parts["settings"] or "", unwrap(target)[0])
    load = partial(_load, module, parts["attribute"])
    return Plugin(
        name, text, load, modules, version, keywords, source_hash=version, **_needs(target)
    )


def _needs(target: Any) -> dict[str, Any]:
    """What its signature says of tensors and devices."""
    function, _ = unwrap(target)
    movable = is_network(function) or "device" in parameters(function)
    annotated = any("Tensor" in str(each.annotation) for each in parameters(function).values())
    return {"runs_on_gpu": movable, "takes_tensors": movable or annotated}


def _parse_settings(name: str, listed: str, target: Any) -> dict[str, Any]:
    """Read `layers=5,widths=[8,4],weights=best.pt` for a function's or a constructor's keywords."""
    declared = list(parameters(target, by_name=False).values())
    takes_any = any(each.kind is each.VAR_KEYWORD for each in declared)
    known = {each.name: each for each in declared[0 if inspect.isclass(target) else 3 :]}
    choices = [key for key in known if key not in OFFERED]
    settings = {}
    for item in filter(None, re.split(r",(?=\s*\w+\s*=)", listed)):
        key, _, text = (part.strip() for part in item.partition("="))
        if key in settings:
            raise SpecError(f"Detector '{name}' is given the setting '{key}' twice.")
        if key not in (*choices, "real_model") and (key in OFFERED or not takes_any):
            advice = f"Its settings are {', '.join(choices)}." if choices else "It has none."
            raise SpecError(f"Detector '{name}' has no setting '{key}'. {advice}")
        value, parameter = _literal(text), known.get(key)
        usual = False if key == "real_model" else parameter and parameter.default
        if isinstance(usual, int | float) and isinstance(value, str | list):
            raise SpecError(f"For '{name}', {key} cannot be '{text}'. Give one value like {usual}.")
        is_count = type(usual) is int or (parameter and parameter.annotation in (int, "int"))
        is_whole = is_count and isinstance(value, float) and value.is_integer()
        settings[key] = int(value) if is_whole else value
    return settings


def _literal(text: str) -> Any:
    """A number, a truth value or a list, as Python or TOML writes it. Anything else is text."""
    words = {"true": True, "false": False, "none": None}
    try:
        value = words[text.lower()] if text.lower() in words else ast.literal_eval(text)
        return json.loads(json.dumps(value))
    except (ValueError, SyntaxError, TypeError):
        return text


def read_modules(place: str) -> tuple[str, OwnModules]:
    """Return the name of a user's file or module, and its text with that of its own imports."""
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


def _module_name(path: Path) -> str:
    """The file's own name, which pickles and Numba's cache refer to, unless it hides a library."""
    name = re.sub(r"\W", "_", path.stem)
    hidden = PathFinder.find_spec(name)
    is_free = is_own(name, (hidden and hidden.origin) or str(path)) and name != "__main__"
    return name if is_free else f"_plugin_{name}"


def _load(module: str, attribute: str) -> Any:
    return attrgetter(attribute)(importlib.import_module(module))


def _find(name: str, module: str, attribute: str) -> Any:
    members = vars(importlib.import_module(module))
    try:
        target = _load(module, attribute)
    except AttributeError:
        defined = [
            key
            for key, value in members.items()
            if callable(value) and getattr(value, "__module__", None) == module
        ]
        listing = ", ".join(defined) or "no function"
        raise SpecError(f"Cannot find '{name}': that module defines {listing}.") from None
    if not callable(target):
        raise SpecError(f"'{name}' is a {type(target).__name__}. Name a function or a class.")
    return target


def _version(place: str, modules: OwnModules, attribute: str, target: Any) -> str:
    module, texts = importlib.import_module(place), [file.text for file in modules.files.values()]
    if place not in modules.files and inspect.getsourcefile(module):
        texts.append(Path(inspect.getfile(module)).read_bytes())  # It is installed.
    return fingerprint(*texts, attribute, code_hash(target), str(vars(module).get("__version__")))
