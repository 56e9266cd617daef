"""A user's modules as text, which imports alike here and on workers that do not share the disk."""

import ast
import importlib.util
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass, field
from functools import cache
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple


def is_own(module: str, path: str | None) -> bool:
    """Whether a module is the user's own, and so is not installed on the workers."""
    # torch.ops and the like pose as modules with a made-up relative path.
    if not path or not Path(path).is_absolute():
        return False
    is_ours = module.partition(".")[0] in {"mimo", *sys.stdlib_module_names}
    return not is_ours and not any(map(_holds_installed_packages, Path(path).parents))


@cache
def _holds_installed_packages(folder: Path) -> bool:
    """True of site-packages, and also of a `pip install --target` folder on PYTHONPATH."""
    return any(folder == Path(entry) for entry in sys.path) and any(folder.glob("*.dist-info"))


def is_own_module(module: Any) -> bool:
    """Like `is_own`, for an imported module. A notebook's or script's `__main__` always is."""
    members = getattr(module, "__dict__", {})
    name = members.get("__name__", "")
    return name == "__main__" or is_own(name, members.get("__file__"))


class ModuleFile(NamedTuple):
    """A module's bytes, where they were, and a package's folders."""

    text: bytes
    path: str
    folders: list[str] | None = None

    @property
    def is_python(self) -> bool:
        """A compiled module's bytes are only hashed. It is imported from its folder."""
        return self.path.endswith(".py") or not self.text


@dataclass(eq=False)
class OwnModules:
    """Some of a user's modules, with their import finder and loader.

    They are in `sys.modules` only within `running`, so it is always this text that runs, and two
    detectors may have helpers of the same name. Meanwhile `folders` are on `sys.path`, for what no
    import statement names.
    """

    folders: list[str] = field(default_factory=list)
    files: dict[str, ModuleFile] = field(default_factory=dict)
    _imported: dict[str, ModuleType] = field(default_factory=dict)

    def __reduce__(self) -> tuple[Any, ...]:
        return OwnModules, (self.folders, self.files)

    def gather(self, name: str, spec: ModuleSpec | None = None) -> None:
        """Add the module of this name, if it is the user's own. Without `spec`, look for it."""
        parent, _, last = name.rpartition(".")
        if parent:
            self.gather(parent)
        inside = parent in self.files and self.files[parent].folders
        places = inside if parent else [*self.folders, *sys.path]
        # By its last part alone, since a dotted name would need its parent to be imported.
        if name in self.files or not (spec := spec or PathFinder.find_spec(last, places or [])):
            return
        folders = spec.submodule_search_locations and list(spec.submodule_search_locations)
        path = spec.origin or (folders or [""])[0]  # A folder without __init__.py has no origin.
        if is_own(name, path):
            text = Path(path).read_bytes() if spec.origin else b""
            self.add(name, ModuleFile(text, path, folders))

    def add(self, name: str, file: ModuleFile) -> None:
        """Add a module, with the user's modules that it imports."""
        self.files[name] = file
        package = name if file.folders else name.rpartition(".")[0]
        for node in ast.walk(ast.parse(file.text if file.is_python else "", file.path)):
            if isinstance(node, ast.Import):
                for alias in node.names:
                    self.gather(alias.name)
            elif isinstance(node, ast.ImportFrom) and (package or not node.level):
                base = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
                for alias in node.names:
                    self.gather(f"{base}.{alias.name}")

    @contextmanager
    def running(self) -> Iterator[None]:
        """Let imports find these modules. What the code prints goes to stderr."""
        hidden, path = self._withdraw(), sys.path
        sys.modules.update(self._imported)
        sys.meta_path.insert(0, self)
        path += (added := [folder for folder in self.folders if folder not in path])
        try:
            with redirect_stdout(sys.stderr):
                yield
        finally:
            sys.meta_path.remove(self)
            path[:] = [folder for folder in path if folder not in added]
            self._imported = self._withdraw()
            sys.modules.update(hidden)

    def _withdraw(self) -> dict[str, ModuleType]:
        return {name: sys.modules.pop(name) for name in self.files if name in sys.modules}

    def find_spec(self, name: str, *_: Any, **__: Any) -> ModuleSpec | None:
        if (file := self.files.get(name)) is None or not file.is_python:
            return None
        spec = ModuleSpec(name, self, origin=file.path)  # type: ignore[arg-type]
        spec.submodule_search_locations, spec.has_location = file.folders, True
        return spec

    def create_module(self, spec: ModuleSpec) -> None:
        """Python's own kind of module will do."""

    def exec_module(self, module: ModuleType) -> None:
        file = self.files[module.__name__]
        exec(compile(file.text, file.path, "exec", dont_inherit=True), vars(module))
