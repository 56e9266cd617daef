"""Running a backlog as Ray tasks, a bounded window at a time."""

import importlib.metadata
import logging
import os
import time
from collections.abc import Generator, Iterator
from contextlib import closing
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import ray
from numpy.typing import NDArray
from ray.exceptions import RayError, RayTaskError

from mimo.batch.job import Job
from mimo.batch.placement import Placement
from mimo.batch.ray import internals
from mimo.batch.ray.pickling import pickle_job, unpickle_job
from mimo.batch.ray.runtime import Runtime
from mimo.batch.tasks import Backlog, Outcome, Task, perform
from mimo.errors import RunError
from mimo.own_code.modules import OwnModules
from mimo.stats.draws import fingerprint

ATTEMPTS = 4
POLL_SECONDS = 0.5
SLOW_START_POLLS = 10
# Twice the slots hides the driver's latency, and shows an autoscaler work that is waiting.
TASKS_PER_SLOT = 2

log = logging.getLogger(__name__)


@cache
def installation() -> str:
    """What must be equal on the driver and on a worker for their results to be."""
    sources = sorted(Path(__file__).parents[2].rglob("*.py"))
    code = fingerprint(*(source.read_bytes() for source in sources))
    return f"mimo source {code} with numpy {importlib.metadata.version('numpy')}"


def require_installation(expected: str | None) -> None:
    """On a worker, refuse to run code that differs from the driver's."""
    if expected is not None and expected != installation():
        raise RunError(
            f"The driver has {expected}, but the worker at {ray.util.get_node_ip_address()} has "
            f"{installation()}. Install the same version on every node."
        )


_jobs: dict[str, tuple[OwnModules, Job]] = {}


@cache
def _first_cards() -> list[Any]:
    return list(ray.get_gpu_ids())


def _leave_if_given_other_cards() -> None:
    """CUDA keeps to the cards of a process's first task, so another card needs a new process."""
    first = _first_cards()
    if (cards := ray.get_gpu_ids()) and cards != first:
        internals.put_value(f"left/{ray.get_runtime_context().get_task_id()}", b"1")
        os._exit(0)


# We retry ourselves: Ray would retry a task that exhausts the memory for ever.
@ray.remote(max_retries=0, max_calls=0)  # type: ignore[untyped-decorator]
def _work(
    expected: str | None, job_id: str, sent: tuple[OwnModules, NDArray[np.uint8]], task: Task
) -> tuple[bytes, float]:
    """The pickled job comes as an array, which Ray does not copy, however large it is."""
    require_installation(expected)
    _leave_if_given_other_cards()
    if job_id not in _jobs:  # Later tasks meet the same object, and whatever it has set up.
        _jobs.clear()
        with sent[0].running():
            _jobs[job_id] = sent[0], unpickle_job(sent[1].data)
    modules, job = _jobs[job_id]
    with modules.running():
        _, rows, seconds = perform(job, task)
    # The driver knows the schema; a bare batch is far cheaper for it than a pickled table.
    return rows.combine_chunks().to_batches()[0].serialize().to_pybytes(), seconds


class _Flight:
    """The tasks that are out. One may be out twice, and then its first result counts."""

    def __init__(self, job: Job, cpus: float, *, on_cluster: bool) -> None:
        modules, pickled = pickle_job(job)
        shared = ray.put((modules, np.frombuffer(pickled, np.uint8)))
        expected = installation() if on_cluster else None
        self._arguments = expected, fingerprint(pickled, repr(modules)), shared
        self._needs = {"num_cpus": cpus, "num_gpus": job.gpus}
        self._function = _work.options(**self._needs)
        self._schema = job.table.schema
        self._references: dict[Any, Task] = {}
        self._deaths: dict[Task, int] = {}
        self.has_landed = False

    def __len__(self) -> int:
        return len(self._deaths)

    def submit(self, task: Task) -> None:
        self._deaths.setdefault(task, 0)
        self._references[self._function.remote(*self._arguments, task)] = task

    def repeat_without(self, node_id: str) -> None:
        """Send every task again, since Ray does not say which were on a lost machine.

        If that machine fell silent, Ray waits for minutes more, both for its tasks and before it
        places others like them. The selector makes ours unlike them.
        """
        elsewhere = {"ray.io/node-id": f"!{node_id}"}
        self._function = _work.options(**self._needs, label_selector=elsewhere)
        for task in self._deaths:
            self.submit(task)

    def collect(self) -> Iterator[Outcome]:
        """Wait briefly, and yield what has finished."""
        # A wait costs time for each task in flight, so a large window is collected in batches.
        count = 1 + len(self) // 32
        ready, _ = ray.wait(list(self._references), num_returns=count, timeout=POLL_SECONDS)
        for reference in ready:
            task = self._references.pop(reference)
            if task not in self._deaths:
                continue
            try:
                batch, seconds = ray.get(reference)
            except RayTaskError as error:
                ours = isinstance(error.cause, RunError)
                message = str(error.cause) if ours else f"A worker cannot run {task}:\n{error}"
                raise RunError(message) from None
            except RayError as error:
                if not internals.delete_value(f"left/{reference.task_id().hex()}"):
                    self._deaths[task] += 1
                if self._deaths[task] == ATTEMPTS:
                    raise RunError(f"{ATTEMPTS} workers died on {task}: {error}") from error
                self.submit(task)
            else:
                del self._deaths[task]
                self.has_landed = True
                rows = pa.ipc.read_record_batch(pa.py_buffer(batch), self._schema)
                yield Outcome(task, pa.Table.from_batches([rows]), seconds)

    def close(self) -> None:
        for reference in self._references:
            ray.cancel(reference)


def run_on_ray(
    backlog: Backlog, runtime: Runtime, placement: Placement
) -> Generator[Outcome | None, None, None]:
    """Yield outcomes as they arrive, and None at intervals."""
    job = backlog.job
    cpus = 0 if job.gpus else 1  # GPU machines offer no CPUs, or CPU tasks would keep them alive.
    nodes: dict[str, str] = {}
    polls = 0
    with closing(_Flight(job, cpus, on_cluster=bool(placement.address))) as flight:
        while backlog.size or flight:
            runtime.require(placement, cpus, job.gpus)
            alive = [node for node in ray.nodes() if node["Alive"]]
            before, nodes = nodes, {node["NodeID"]: node["NodeManagerAddress"] for node in alive}
            if lost := sorted(before.keys() - nodes.keys()):
                log.info("Going on without %s.", ", ".join(before[node] for node in lost))
                flight.repeat_without(lost[0])

            resource, share = ("GPU", job.gpus) if job.gpus else ("CPU", cpus)
            fitting = sum(node["Resources"].get(resource, 0) for node in alive) / share
            slots = max(int(min(fitting, placement.workers or fitting)), 1)
            window = placement.workers or TASKS_PER_SLOT * slots
            until = time.monotonic() + POLL_SECONDS
            while (backlog.size or flight) and time.monotonic() < until:
                while backlog.size and len(flight) < window:
                    flight.submit(backlog.take(slots))
                yield from flight.collect()
            yield None

            polls += 1
            if polls == SLOW_START_POLLS and not (flight.has_landed or runtime.has_explained_wait):
                runtime.has_explained_wait = True
                log.info("The workers are starting. On first use they also compile kernels, once.")
