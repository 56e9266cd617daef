"""Where work runs."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from mimo.errors import SpecError

Backend = Literal["auto", "inline", "ray"]


def local_cores() -> int:
    """The cores that this process may use: under Slurm or in a container, not all that it sees."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min([cores or 1, *map(math.ceil, cpu_quotas())])


def cpu_quotas(root: Path = Path("/")) -> Iterator[float]:
    """Yield the cores allowed by each Linux cgroup that holds this process and sets a limit."""
    listing = root / "proc/self/cgroup"
    for line in listing.read_text().splitlines() if listing.exists() else ():
        _, controllers, group = line.split(":", 2)
        if controllers and "cpu" not in controllers.split(","):
            continue
        # Version 1 has a tree for each controller, and version 2 one for all.
        tree = root / "sys/fs/cgroup" / ("cpu" if controllers else "")
        names = ["cpu.cfs_quota_us", "cpu.cfs_period_us"] if controllers else ["cpu.max"]
        own = Path(group.lstrip("/"))
        for folder in own, *own.parents:
            with suppress(OSError):
                quota, period = " ".join((tree / folder / n).read_text() for n in names).split()
                if quota.isdecimal():  # No limit reads "max" or -1.
                    yield int(quota) / int(period)


@dataclass(frozen=True)
class Placement:
    """The user's choice of backend.

    Attributes:
        backend: `inline` stays in this process, `ray` uses Ray from the start, and `auto` moves
            to Ray once the work has proved long enough.
        address: A cluster to join. Without one, Ray is a private one on this machine.
        workers: The most tasks at once, or the number of training workers.
    """

    backend: Backend = "auto"
    address: str | None = None
    workers: int | None = None

    def __post_init__(self) -> None:
        if self.backend == "inline" and (self.address or (self.workers or 1) > 1):
            flag = f"--address {self.address}" if self.address else f"--workers {self.workers}"
            raise SpecError(f"--backend inline stays in one process, so it excludes {flag}.")
        if self.backend != "inline" and not self.address:
            object.__setattr__(self, "address", os.environ.get("RAY_ADDRESS") or None)

    @property
    def wants_ray(self) -> bool:
        """Whether the user asked for Ray, by name, by address or by a number of workers."""
        asked = self.backend == "ray" or bool(self.address or self.workers)
        return asked and self.backend != "inline"
