"""Where work runs."""

import os
from dataclasses import dataclass
from typing import Literal

from mimo.errors import SpecError

Backend = Literal["auto", "inline", "ray"]


def local_cores() -> int:
    """The cores that this process may use, which under Slurm are fewer than the machine's."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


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
