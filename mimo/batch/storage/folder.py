"""A results folder, on a disk or in object storage."""

import copy
import errno
import logging
import os
import secrets
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path, PurePosixPath

from pyarrow import fs

from mimo.errors import RunError, SpecError
from mimo.stats.draws import fingerprint

OUTAGE_SECONDS = 120.0
READS_AT_ONCE = 16
HIDDEN = (".", "_")


log = logging.getLogger(__name__)


class MissingFile(RunError):
    """A file is not there, perhaps because another command has just removed it."""


def _locate(location: str | os.PathLike[str]) -> tuple[fs.FileSystem, str]:
    text = os.fspath(location)
    if not text.strip():
        raise SpecError("The path is empty. Name a folder, such as 'results'.")
    if "://" not in text:
        return fs.LocalFileSystem(), Path(text).expanduser().absolute().as_posix()
    try:
        filesystem, path = fs.FileSystem.from_uri(text)
    except (OSError, ValueError) as error:
        raise SpecError(f"Cannot open {text}: {error}. Use a path or s3://bucket/name.") from error
    # A copy has Python's default of three attempts at a request, where the original would make
    # thirty, and so take minutes to report a server that is not there.
    return copy.copy(filesystem), path.rstrip("/")


def _read(filesystem: fs.FileSystem, path: str) -> bytes:
    with filesystem.open_input_stream(path, compression=None) as stream:
        return bytes(stream.read())


def read_file(location: str | os.PathLike[str]) -> bytes:
    """Read a file that the user named by path or URI. A missing one raises FileNotFoundError."""
    return _read(*_locate(location))


class Folder:
    """Whole files under one root. A reader never sees a part of a file.

    Attributes:
        location: The folder as the user named it.
        filesystem: The Arrow file system that holds it.
        root: Its absolute path there.
    """

    def __init__(self, location: str | os.PathLike[str]) -> None:
        self.location = os.fspath(location)
        self.filesystem, self.root = _locate(location)
        self.is_local = isinstance(self.filesystem, fs.LocalFileSystem)
        self._is_writable = False
        self._failing_since: float | None = None

    def uri(self, name: str = "") -> str:
        """A file's name as the user would type it."""
        base, mark, query = (
            (self.location, "", "") if self.is_local else self.location.partition("?")
        )
        return f"{base.rstrip('/')}/{name}{mark}{query}" if name else self.location

    def within(self, directory: str) -> "Folder":
        """One of its directories as a folder of its own."""
        inner = copy.copy(self)
        inner.location, inner.root = self.uri(directory), f"{self.root}/{directory}"
        return inner

    def files(self, directory: str) -> list[fs.FileInfo]:
        """The entries of a directory, by name, without hidden and unfinished ones."""
        selector = fs.FileSelector(f"{self.root}/{directory}".rstrip("/"), allow_not_found=True)
        entries = self._attempt("list", directory, lambda: self.filesystem.get_file_info(selector))
        visible = (entry for entry in entries if not entry.base_name.startswith(HIDDEN))
        return sorted(visible, key=lambda entry: entry.base_name)

    def names(self, directory: str) -> list[str]:
        """The names of `files`, which a disk gives much faster than their sizes."""
        if not self.is_local:
            return [entry.base_name for entry in self.files(directory)]
        try:
            names = self._attempt("list", directory, lambda: os.listdir(f"{self.root}/{directory}"))  # noqa: PTH208
        except MissingFile:
            return []
        return sorted(name for name in names if not name.startswith(HIDDEN))

    def exists(self, name: str) -> bool:
        """Whether a file or directory is there."""
        path = f"{self.root}/{name}".rstrip("/")
        found = self._attempt("look for", name, lambda: self.filesystem.get_file_info(path))
        return bool(found.type != fs.FileType.NotFound)

    def read(self, name: str) -> bytes:
        """A file's content."""
        return self._attempt("read", name, lambda: _read(self.filesystem, f"{self.root}/{name}"))

    def map[A, R](self, read: Callable[[A], R], names: Iterable[A]) -> Iterator[R]:
        """Like the built-in, but a few files ahead where each costs a round trip."""
        if self.is_local:
            yield from map(read, names)
            return
        ahead: deque[Future[R]] = deque()
        with ThreadPoolExecutor(READS_AT_ONCE) as pool:
            for name in names:
                ahead.append(pool.submit(read, name))
                if len(ahead) == READS_AT_ONCE:
                    yield ahead.popleft().result()
            yield from (future.result() for future in ahead)

    def write(
        self,
        name: str,
        content: bytes,
        confirm: Callable[[], None] = lambda: None,
        *,
        durable: bool = True,
    ) -> None:
        """Create or replace a file in one step.

        Args:
            name: Its path within the folder.
            content: All of its bytes.
            confirm: Called before each attempt, which it may prevent by raising.
            durable: Whether to wait until the file would outlast a power cut.
        """

        def write() -> None:
            confirm()
            if self.is_local:
                self._write_file(name, content, durable)
            else:
                self._write_object(name, content)

        self._attempt("write", name, write)

    def keep(self, name: str, content: bytes) -> str:
        """Write a file without replacing another: a hash may join its name, which is returned."""
        if self.exists(name):
            if self.read(name) == content:
                return name
            path = PurePosixPath(name)
            return self.keep(
                str(path.with_stem(f"{path.stem}-{fingerprint(content)[:8]}")), content
            )
        self.write(name, content)
        return name

    def delete(self, name: str) -> None:
        """Remove a file, if it is there."""
        path = f"{self.root}/{name}"
        with suppress(MissingFile):
            self._attempt("delete", name, lambda: self.filesystem.delete_file(path))

    def set_aside(self, name: str) -> str:
        """Move a file under `_damaged/`, and return its new name."""
        moved = self.keep(f"_damaged/{name}", self.read(name))
        self.delete(name)
        return moved

    def require_writable(self) -> None:
        """Create the folder, or refuse it before any work is done."""
        if self._is_writable:
            return
        probe = f".probe-{secrets.token_hex(8)}"
        try:
            if self.is_local:
                self.filesystem.create_dir(self.root)
            self.filesystem.open_output_stream(f"{self.root}/{probe}").close()
            self.filesystem.delete_file(f"{self.root}/{probe}")
        except OSError as error:
            raise SpecError(
                f"Cannot write to {self.location}: {_reason(error)}. Choose another --out."
            ) from error
        self._is_writable = True  # From here on a failure is no mistake in the name or the keys.

    def _write_object(self, name: str, content: bytes) -> None:
        """An object appears only when its upload is complete."""
        with self.filesystem.open_output_stream(f"{self.root}/{name}", compression=None) as stream:
            stream.write(content)

    def _write_file(self, name: str, content: bytes, durable: bool) -> None:
        target = Path(self.root, name)
        target.parent.mkdir(parents=True, exist_ok=True)
        # Kept out of the tables' folders, where a reader's glob could meet it.
        draft = Path(self.root, f".draft-{secrets.token_hex(8)}")
        try:
            with draft.open("wb") as file:
                file.write(content)
                if durable:
                    file.flush()
                    os.fsync(file.fileno())
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)

    def _attempt[R](self, action: str, name: str, operation: Callable[[], R]) -> R:
        """Run an operation that is safe to repeat. One deadline serves a whole outage."""
        while True:
            try:
                result = operation()
            except OSError as error:
                problem = f"Cannot {action} {self.uri(name)}: {_reason(error)}."
                if error.errno in (errno.ENOENT, errno.ESTALE):  # The second is NFS's word for it.
                    raise MissingFile(problem) from error
                if self.is_local or not self._is_writable:
                    raise RunError(problem) from error
                if (since := self._failing_since) is None:
                    since = self._failing_since = time.monotonic()
                    log.warning("%s Trying again for up to %g s.", problem, OUTAGE_SECONDS)
                if time.monotonic() - since > OUTAGE_SECONDS:
                    raise RunError(problem) from error
                time.sleep(1)
            else:
                self._failing_since = None
                return result


def _reason(error: OSError) -> str:
    return os.strerror(error.errno) if error.errno else str(error).rstrip(".")
