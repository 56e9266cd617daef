"""The connection to Ray, made on first need and shared by all steps of a run."""

import logging
import socket
import sys
from contextlib import ExitStack

from mimo.batch.placement import Placement, local_cores
from mimo.batch.ray.local import private_ray
from mimo.errors import SpecError

RAY_START_SECONDS = 6.0
CONNECT_SECONDS = 5.0

log = logging.getLogger(__name__)


class Runtime:
    """Starts or joins Ray, and stops only what it started.

    Attributes:
        inline_seconds: Time spent on tasks in this process, by which `auto` decides.
        is_private: Whether the Ray in use is our own, on this machine.
        has_explained_wait: Whether the user has been told why first tasks are slow.
    """

    def __init__(self) -> None:
        self.inline_seconds = 0.0
        self.is_private = False
        self.has_explained_wait = False
        self._stack = ExitStack()
        self._serving: str | int | None = None

    def is_worth_ray(self, seconds_left: float) -> bool:
        """Whether work that began inline should move to Ray now."""
        if self._serving is not None:
            return True
        if self.inline_seconds < RAY_START_SECONDS or local_cores() == 1:
            return False
        # A loop of short requests never shows much work left, so time spent counts as well.
        return seconds_left > RAY_START_SECONDS / 2 or self.inline_seconds > 3 * RAY_START_SECONDS

    def connect(self, placement: Placement) -> None:
        """Make Ray ready. A Ray that the user's program has started is used as it is."""
        wanted = placement.address or max(local_cores(), placement.workers or 1)
        if self._serving == wanted:
            return
        self.close()
        named = None if placement.address == "auto" else placement.address
        if named:
            _require_listener(named)
        if (ray := sys.modules.get("ray")) and ray.is_initialized():
            running = ray.get_runtime_context().gcs_address
            if named and _port(running) != _port(named):
                raise SpecError(
                    f"This program is connected to the Ray at {running}, not at {named}. "
                    "Drop the address, or call ray.shutdown() first."
                )
            return
        if isinstance(wanted, str):
            self._join(wanted)
        else:
            log.info("Starting Ray on %d cores.", wanted)
            self._stack.enter_context(private_ray(wanted))
        self._serving, self.is_private = wanted, isinstance(wanted, int)

    def require(self, placement: Placement, cpus: float = 0, gpus: float = 0) -> None:
        """Connect, and wait until the cluster has these resources, though not for ever."""
        self.connect(placement)
        from mimo.batch.ray import resources

        if missing := resources.lacking(cpus, gpus):
            if self.is_private:
                raise SpecError(
                    f"This machine lacks {missing}. Ask for less, or join a cluster with --address."
                )
            resources.wait_for(cpus, gpus)

    def close(self) -> None:
        """Leave the cluster, or stop our private Ray."""
        self._serving, self.is_private = None, False
        self._stack.close()

    def _join(self, address: str) -> None:
        import ray

        _require_membership(address)
        self._stack.callback(ray.shutdown)
        try:
            ray.init(address=address, log_to_driver=False, logging_level=logging.ERROR)
        except (ConnectionError, RuntimeError) as error:
            raise SpecError(f"Cannot join the Ray cluster at {address!r}: {error}") from error


def _require_membership(address: str) -> None:
    """A driver works through a node on its own machine. Without one, Ray waits for minutes."""
    from mimo.batch.ray.internals import heads_of_this_machine, resolve_address

    heads = sorted(heads_of_this_machine())
    if not heads:
        raise SpecError(
            f"Cannot join the Ray cluster at {address!r}: this machine is in no cluster. Send the "
            "command there with `ray submit`, join with `ray start --address`, or drop --address "
            "and RAY_ADDRESS to work on this machine."
        )
    if address == "auto":
        _require_listener(resolve_address(address))
    elif _port(address) not in map(_port, heads):
        raise SpecError(
            f"This machine is in the Ray cluster at {' and '.join(heads)}, not at {address}. "
            "Give that address, or 'auto'."
        )


def _port(address: str) -> str:
    """What tells clusters apart: one host has many names."""
    return address.rpartition(":")[2]


def _require_listener(address: str) -> None:
    """Ray itself would retry for many minutes."""
    host, _, port = address.rpartition(":")
    if not host or "/" in host or not port.isdecimal() or int(port) > 65535:
        raise SpecError(f"The address {address!r} should be the head's HOST:PORT, or 'auto'.")
    try:
        socket.create_connection((host.strip("[]"), int(port)), CONNECT_SECONDS).close()
    except OSError as error:
        raise SpecError(
            f"Nothing answers at {address} ({error.strerror or error}). Start the cluster, or "
            "drop --address and RAY_ADDRESS to work on this machine."
        ) from error
