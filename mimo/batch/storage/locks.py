"""One writer for each table."""

import logging
import secrets
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from mimo.batch.storage.folder import Folder
from mimo.errors import RunError

HEARTBEAT_SECONDS = 3.0
MISSED_BEATS = 4

log = logging.getLogger(__name__)

Confirm = Callable[[], None]


def sole_writer(folder: Folder, table: str) -> AbstractContextManager[Confirm]:
    """Claim a table. The function yielded raises if the claim has been lost since."""
    taken = RunError(
        f"Another run is writing to {folder.uri(table)}. Wait for it, or choose another --out."
    )
    return (_file_lock if folder.is_local else _heartbeat)(folder, f".locks/{table}", taken)


@contextmanager
def _file_lock(folder: Folder, name: str, taken: RunError) -> Iterator[Confirm]:
    """The operating system frees this lock when its holder dies."""
    try:
        held = FileLock(Path(folder.root, name)).acquire(blocking=False)
    except Timeout:
        raise taken from None
    except OSError as error:
        raise RunError(f"Cannot lock {folder.uri(name)}: {error.strerror}.") from error
    with held:
        yield lambda: None


@contextmanager
def _heartbeat(folder: Folder, name: str, taken: RunError) -> Iterator[Confirm]:
    """Object stores have no locks, so the writer keeps changing a marker. Best effort."""
    owner = secrets.token_hex(8).encode()
    stopped = threading.Event()

    def marker() -> bytes:
        return folder.read(name) if folder.exists(name) else b""

    def confirm() -> None:
        if not marker().startswith(owner):
            raise taken

    def beat() -> None:
        folder.write(name, b"%s %d" % (owner, time.time_ns()))

    def keep_beating() -> None:
        while not stopped.wait(HEARTBEAT_SECONDS):
            with suppress(RunError):  # The next flush reports an outage or a lost claim.
                confirm()
                beat()

    # Watching the marker, rather than reading its age, needs no agreement between clocks.
    if found := marker():
        log.info("Checking whether the last writer of %s is still running.", folder.location)
        deadline = time.monotonic() + MISSED_BEATS * HEARTBEAT_SECONDS
        while time.monotonic() < deadline and (latest := marker()):
            if latest != found:
                raise taken
            time.sleep(0.5)
    beat()
    confirm()
    thread = threading.Thread(target=keep_beating, daemon=True)
    thread.start()
    try:
        yield confirm
    finally:
        stopped.set()
        thread.join(HEARTBEAT_SECONDS)
        with suppress(RunError):  # A marker left behind only delays the next run.
            confirm()
            folder.delete(name)
