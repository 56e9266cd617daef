"""Claims, by which the commands that share a folder agree on who computes what.

S3 and some network file systems have no locks, so a claim is a plain file. A command writes its
claim and then looks for others. Of two that claim the same thing, at least one sees the other and
withdraws. A command gives up its points before it waits, so no two wait for each other.

    .claims/OWNER.SCOPE.NUMBER   what is claimed, one item a line
    .claims/OWNER                rewritten every few seconds, to show that the owner is alive
"""

import itertools
import logging
import os
import platform
import random
import secrets
import threading
import time
from collections.abc import Callable, Iterator, Set
from contextlib import closing, contextmanager, suppress
from functools import cache
from pathlib import Path

from mimo.batch.storage.folder import Folder, MissingFile
from mimo.errors import RunError
from mimo.stats.draws import fingerprint

DIRECTORY = ".claims"
EVERYTHING = "*"
HEARTBEAT_SECONDS = 3.0
MISSED_BEATS = 4

log = logging.getLogger(__name__)


class LostClaim(RunError):
    """This command was silent for so long that another took over its work."""


class Claims:
    """What one command holds in a folder."""

    def __init__(self, folder: Folder) -> None:
        self._folder = folder
        self._owner = f"{_machine()}-{os.getpid()}-{secrets.token_hex(4)}"
        self._numbers = itertools.count()
        self._held: dict[str, tuple[str, Set[str]]] = {}
        self._watched: dict[str, tuple[bytes, float, float]] = {}
        self._patience = MISSED_BEATS * HEARTBEAT_SECONDS
        self._closed, self._has_beaten = threading.Event(), False
        self._heart = threading.Thread(target=self._beat, daemon=True)

    def __bool__(self) -> bool:
        return bool(self._held)

    def holds(self, scope: str, wanted: Set[str]) -> bool:
        """Whether these items are ours already."""
        return any(scope == where and wanted <= items for where, items in self._held.values())

    def take(self, scope: str, wanted: Set[str]) -> Set[str]:
        """Claim those items of a scope, such as points of a table, that are free. Never waits."""
        if free := self._unclaimed(scope, wanted):
            if not self._heart.ident:
                self._heart.start()
            name = f"{self._owner}.{fingerprint(scope)}.{next(self._numbers)}"
            self._held[name] = scope, free
            self._folder.write(f"{DIRECTORY}/{name}", "\n".join(free).encode(), durable=False)
            if self._unclaimed(scope, free) != free:
                self._withdraw(name)
                return set()
        return free

    def confirm(self) -> None:
        """Raise unless all that we took is still ours."""
        if not self._held.keys() <= set(self._folder.names(DIRECTORY)):
            # Or two commands whose tasks hold up the heartbeat would take turns for ever.
            self._patience *= 2
            raise LostClaim("Another command took over while this one was paused or cut off.")

    def release(self) -> None:
        """Give up everything."""
        for name in list(self._held):
            self._withdraw(name)

    def close(self) -> None:
        """Give up everything, and stop the heartbeat."""
        self._closed.set()
        if self._has_beaten:  # Its file is then to be removed.
            self._heart.join(HEARTBEAT_SECONDS)
        with suppress(RunError):  # A claim left behind only delays the next command.
            self.release()

    def _withdraw(self, name: str) -> None:
        self._folder.delete(f"{DIRECTORY}/{name}")
        del self._held[name]

    def _beat(self) -> None:
        name = f"{DIRECTORY}/{self._owner}"
        while not self._closed.wait(HEARTBEAT_SECONDS):
            self._has_beaten = True
            with suppress(RunError):  # The next flush reports an outage.
                self._folder.write(name, secrets.token_bytes(8), durable=False)
        if self._has_beaten:
            with suppress(RunError):
                self._folder.delete(name)

    def _unclaimed(self, scope: str, wanted: Set[str]) -> Set[str]:
        """Those of the items that no other live command claims. A dead one's files are removed."""
        others = [name for name in self._folder.names(DIRECTORY) if self._owner not in name]
        tag, free = f".{fingerprint(scope)}.", set(wanted)
        for owner, group in itertools.groupby(others, lambda name: name.partition(".")[0]):
            names = list(group)
            items = {
                item for name in names if tag in name for item in self._read(name).split(b"\n")
            }
            theirs = {item.decode(errors="replace") for item in items if item}
            contested = wanted if theirs and EVERYTHING in theirs | wanted else theirs & wanted
            if _has_ended(owner) or (contested and self._is_silent(owner)):
                for name in names:
                    self._folder.delete(f"{DIRECTORY}/{name}")
            else:
                free -= contested
        return free

    def _is_silent(self, owner: str) -> bool:
        """Watching the heartbeat, rather than reading its age, needs no agreement of clocks."""
        beat, now = self._read(owner), time.monotonic()
        last, looked, silence = self._watched.get(owner, (beat, now, 0.0))
        # While we could not look, as in an outage, the owner may have been unable to write.
        silence = silence + min(now - looked, HEARTBEAT_SECONDS) if beat == last else 0.0
        self._watched[owner] = beat, now, silence
        return silence > self._patience

    def _read(self, name: str) -> bytes:
        try:
            return self._folder.read(f"{DIRECTORY}/{name}")
        except MissingFile:
            return b""


@contextmanager
def sole_claim(folder: Folder, scope: str) -> Iterator[Claims]:
    """Wait until no other command claims anything of a scope, and hold all of it."""
    with closing(Claims(folder)) as claims:
        pause = pauses(folder.uri(scope))
        while not claims.take(scope, {EVERYTHING}):
            pause()
        yield claims


def pauses(awaited: str) -> Callable[[], None]:
    """A function that sleeps longer at each call, by chance, so that two commands fall apart."""
    calls = itertools.count()

    def pause() -> None:
        if (call := next(calls)) == 5:
            log.info("Waiting for another command that is working on %s.", awaited)
        time.sleep(random.Random().uniform(0, 0.02 * 2 ** min(call, 6)))

    return pause


@cache
def _machine() -> str:
    """Equal for two processes only if a process id means the same to both."""
    try:
        boot = Path("/proc/sys/kernel/random/boot_id").read_text()
        return fingerprint(platform.node(), boot, Path("/proc/self/ns/pid").stat().st_ino)
    except OSError:
        return secrets.token_hex(8)


def _has_ended(owner: str) -> bool:
    """Whether the owner ran on this machine and is gone, which spares us the wait for silence."""
    machine, _, rest = owner.partition("-")
    if machine == _machine():
        try:
            os.kill(int(rest.partition("-")[0]), 0)
        except OSError as error:
            return isinstance(error, ProcessLookupError)
    return False
