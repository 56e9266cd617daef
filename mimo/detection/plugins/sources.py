"""Carrying a user's Python code to workers that do not share the user's disk."""

import ast
import importlib
import importlib.util
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass, field
from functools import cache
from importlib.machinery import ExtensionFileLoader, ModuleSpec, PathFinder
from operator import attrgetter
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple


class Source(NamedTuple):
    """A module's text, where it was, and a package's folders.

    A compiled module's bytes are only hashed. It is imported from its folder.
    """

    text: bytes
    path: str
    folders: list[str] | None = None
    is_compiled: bool = False


def is_own(module: str, path: str | None) -> bool:
    """Whether a module is the user's own, and so is not installed on the workers."""
    if not path or module.partition(".")[0] in {"mimo", *sys.stdlib_module_names}:
        return False
    return not any(map(_holds_installed_packages, Path(path).absolute().parents))


@cache
def _holds_installed_packages(folder: Path) -> bool:
    """True of site-packages, and also of a `pip install --target` folder on PYTHONPATH."""
    return any(folder == Path(entry) for entry in sys.path) and any(folder.glob("*.dist-info"))


def is_own_module(module: Any) -> bool:
    """Like `is_own`, for an imported module. A notebook's or script's `__main__` always is."""
    members = getattr(module, "__dict__", {})
    name, path = members.get("__name__", ""), members.get("__file__")
    # torch.ops and the like pose as modules with a made-up relative path.
    return name == "__main__" or (is_own(name, path) and Path(path or "").is_absolute())


def gather(name: str, folder: str, found: dict[str, Source]) -> None:
    """Add the user's module of this name to `found`, and in turn those that it imports."""
    parent = name.rpartition(".")[0]
    if parent:
        gather(parent, folder, found)
    folders = [folder, *sys.path] if not parent else parent in found and found[parent].folders
    if name in found or not folders:
        return
    # By its last part alone, since a dotted name would need its parent to be imported.
    spec = PathFinder.find_spec(name.rpartition(".")[2], folders)
    if spec is None:
        return
    inside = spec.submodule_search_locations and list(spec.submodule_search_locations)
    path = spec.origin or (inside or [""])[0]  # A folder without __init__.py has no origin.
    is_compiled = isinstance(spec.loader, ExtensionFileLoader)
    if is_own(name, path) and (spec.origin is None or path.endswith(".py") or is_compiled):
        text = Path(path).read_bytes() if spec.origin else b""
        add(name, Source(text, path, inside, is_compiled), folder, found)


def add(name: str, source: Source, folder: str, found: dict[str, Source]) -> None:
    """Add a module to `found`, with the user's modules that it imports."""
    found[name] = source
    if source.is_compiled:
        return
    package = name if source.folders else name.rpartition(".")[0]
    for node in ast.walk(ast.parse(source.text, source.path)):
        if isinstance(node, ast.Import):
            for alias in node.names:
                gather(alias.name, folder, found)
        elif isinstance(node, ast.ImportFrom) and (package or not node.level):
            base = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            for alias in node.names:
                gather(f"{base}.{alias.name}", folder, found)


@dataclass
class Sources:
    """An attribute of a module, with the text of the user's modules that it needs.

    It is its own import finder and loader. Its modules are in `sys.modules` only while it runs, so
    it always runs the text that was hashed, and two plug-ins may have helpers of the same name.
    Meanwhile `folder` is on `sys.path`, for what no import statement names.
    """

    module: str
    attribute: str
    sources: dict[str, Source]
    folder: str
    _imported: dict[str, ModuleType] = field(default_factory=dict)

    def __reduce__(self) -> tuple[Any, ...]:
        return Sources, (self.module, self.attribute, self.sources, self.folder)

    def load(self) -> Any:
        return attrgetter(self.attribute)(importlib.import_module(self.module))

    @contextmanager
    def running(self) -> Iterator[None]:
        hidden, is_on_path = self._withdraw(), self.folder in sys.path
        sys.modules.update(self._imported)
        sys.meta_path.insert(0, self)
        if not is_on_path:
            sys.path.append(self.folder)
        try:
            with redirect_stdout(sys.stderr):  # Stdout belongs to the results.
                yield
        finally:
            sys.meta_path.remove(self)
            if not is_on_path:
                sys.path.remove(self.folder)
            self._imported = self._withdraw()
            sys.modules.update(hidden)

    def _withdraw(self) -> dict[str, ModuleType]:
        return {name: sys.modules.pop(name) for name in self.sources if name in sys.modules}

    def find_spec(self, name: str, *_: Any, **__: Any) -> ModuleSpec | None:
        if (source := self.sources.get(name)) is None or source.is_compiled:
            return None
        spec = ModuleSpec(name, self, origin=source.path)  # type: ignore[arg-type]
        spec.submodule_search_locations, spec.has_location = source.folders, True
        return spec

    def create_module(self, spec: ModuleSpec) -> None:
        """Python's own kind of module will do."""

    def exec_module(self, module: ModuleType) -> None:
        source = self.sources[module.__name__]
        exec(compile(source.text, source.path, "exec", dont_inherit=True), vars(module))


@dataclass(frozen=True)
class LiveObject:
    """A callable given from Python. The engine pickles it by value, with the data it refers to."""

    target: Any

    def load(self) -> Any:
        return self.target

    @contextmanager
    def running(self) -> Iterator[None]:
        yield
