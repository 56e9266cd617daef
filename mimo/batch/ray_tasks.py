"""Running a backlog as Ray tasks, a bounded window at a time."""

import importlib.metadata
import pickle
import time
from collections.abc import Generator
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import ray
from numpy.typing import NDArray
from ray.exceptions import RayError, RayTaskError

from mimo.batch.job import Job
from mimo.batch.pickling import pickle_job
from mimo.batch.placement import Placement
from mimo.batch.runtime import Runtime
from mimo.batch.tasks import Backlog, Outcome, Task, perform
from mimo.errors import RunError
from mimo.stats.draws import fingerprint

ATTEMPTS = 4
POLL_SECONDS = 0.5
# Twice the slots hides the driver's latency, and shows an autoscaler work that is waiting.
TASKS_PER_SLOT = 2


@cache
def installation() -> str:
    """What must be equal on the driver and on a worker for their results to be."""
    sources = sorted(Path(__file__).parents[1].rglob("*.py"))
    code = fingerprint(*(source.read_bytes() for source in sources))
    return f"mimo source {code} with numpy {importlib.metadata.version('numpy')}"


def require_installation(expected: str | None) -> None:
    """On a worker, refuse to run code that differs from the driver's."""
    if expected is not None and expected != installation():
        raise RunError(
            f"The driver has {expected}, but the worker at {ray.util.get_node_ip_address()} has "
            f"{installation()}. Install the same version on every node."
        )


_jobs: dict[str, Job] = {}


# We retry ourselves: Ray would retry a task that exhausts the memory for ever.
@ray.remote(max_retries=0, max_calls=0)  # type: ignore[untyped-decorator]
def _work(
    expected: str | None, job_id: str, job: NDArray[np.uint8], task: Task
) -> tuple[bytes, float]:
    """The pickled job comes as an array, which Ray does not copy, however large it is."""
    require_installation(expected)
    if job_id not in _jobs:  # Later tasks meet the same object, and whatever it has set up.
        _jobs.clear()
        _jobs[job_id] = pickle.loads(job.data)
    _, rows, seconds = perform(_jobs[job_id], task)
    # The driver knows the schema; a bare batch is far cheaper for it than a pickled table.
    return rows.combine_chunks().to_batches()[0].serialize().to_pybytes(), seconds


def run_on_ray(
    backlog: Backlog, runtime: Runtime, placement: Placement
) -> Generator[Outcome | None, None, None]:
    """Yield outcomes as they arrive, and None at intervals while none does."""
    job = backlog.job
    cpus = 0 if job.gpus else 1  # GPU machines offer no CPUs, or CPU tasks would keep them alive.

    def count_slots() -> int:
        runtime.require(placement, cpus, job.gpus)
        present = ray.cluster_resources()
        fitting = present.get("GPU", 0) / job.gpus if job.gpus else present.get("CPU", 0)
        return max(int(min(fitting, placement.workers or fitting)), 1)

    slots, counted = count_slots(), time.monotonic()
    expected = installation() if placement.address else None
    pickled = pickle_job(job, with_modules=bool(placement.address))
    job_id, shared = fingerprint(pickled), ray.put(np.frombuffer(pickled, np.uint8))
    remote = _work.options(num_cpus=cpus, num_gpus=job.gpus)
    flying: dict[Any, tuple[Task, int]] = {}

    def submit(task: Task, attempt: int) -> None:
        flying[remote.remote(expected, job_id, shared, task)] = task, attempt

    try:
        while backlog.size or flying:
            if time.monotonic() - counted > POLL_SECONDS:
                slots, counted = count_slots(), time.monotonic()
            while backlog.size and len(flying) < (placement.workers or TASKS_PER_SLOT * slots):
                submit(backlog.take(slots), 1)

            # A wait costs time for each task in flight, so a large window is collected in batches.
            batch_size = 1 + len(flying) // 32
            ready, _ = ray.wait(list(flying), num_returns=batch_size, timeout=POLL_SECONDS)
            if not ready:
                yield None
            for reference in ready:
                task, attempt = flying.pop(reference)
                try:
                    batch, seconds = ray.get(reference)
                except RayTaskError as error:
                    ours = isinstance(error.cause, RunError)
                    message = str(error.cause) if ours else f"A worker cannot run {task}:\n{error}"
                    raise RunError(message) from None
                except RayError as error:
                    if attempt == ATTEMPTS:
                        raise RunError(f"{ATTEMPTS} workers died on {task}: {error}") from error
                    submit(task, attempt + 1)
                    continue
                rows = pa.ipc.read_record_batch(pa.py_buffer(batch), job.table.schema)
                yield Outcome(task, pa.Table.from_batches([rows]), seconds)
    finally:
        for reference in flying:
            ray.cancel(reference)
