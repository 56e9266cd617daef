"""Training under Ray Train, which places the workers and restarts them when one dies.

Import this only after `engine.require`: Ray reads its settings on import.
"""

import json
import logging
import os
import secrets
import signal
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from logging.handlers import BufferingHandler
from typing import Any

import ray
import torch
from ray.train import FailureConfig, RunConfig, ScalingConfig, TrainingFailedError
from ray.train.torch import TorchConfig, TorchTrainer

from mimo.batch.engine import Engine
from mimo.batch.ray import internals
from mimo.batch.ray.local import environment
from mimo.batch.ray.tasks import installation, require_installation
from mimo.errors import RunError, SpecError
from mimo.learning.model import Model
from mimo.learning.trainer import NonFiniteLoss
from mimo.studies.framework.gpus import gpu_failure
from mimo.studies.training.worker import Assignment, train_here, useful_threads

MOST_FAILURES = 5
MOST_PLACEMENT_MINUTES = 15  # Ray Train gives up on placing its workers once a minute.
POLL_SECONDS = 0.25
MOST_NOTICES = 100

log = logging.getLogger(__name__)


def train_on_ray(assignment: Assignment, engine: Engine, on_step: Callable[[int], None]) -> Model:
    """Run `train_here` on each of a group of workers, and return the first one's model."""
    spec, folder = assignment.spec, assignment.folder
    marker = f"checkpoints/.{secrets.token_hex(8)}"
    expected = installation() if engine.placement.address else None
    each, workers = _resources_per_worker(assignment, engine), assignment.workers
    engine.require(cpus=workers * each.get("CPU", 0), gpus=workers * each.get("GPU", 0))
    folder.write(marker, b"")
    with tempfile.TemporaryDirectory(prefix="mimo-train-") as scratch:
        trainer = TorchTrainer(
            _work,
            train_loop_config={
                "assignment": assignment,
                "marker": marker,
                "expected": expected,
                "fp32_precision": torch.backends.cuda.matmul.fp32_precision,
            },
            torch_config=_GroupConfig(),
            scaling_config=ScalingConfig(
                num_workers=workers, use_gpu=assignment.gpu, resources_per_worker=each
            ),
            run_config=RunConfig(
                name=f"{spec.network}-{spec.model_id}",
                storage_path=scratch,  # Only for the controller, which runs beside the driver.
                failure_config=FailureConfig(
                    max_failures=MOST_FAILURES, controller_failure_limit=MOST_PLACEMENT_MINUTES
                ),
            ),
        )
        try:
            with (
                _following(marker, on_step),
                _interruptible(),
                environment(RAY_TRAIN_HEALTH_CHECK_INTERVAL_S=str(POLL_SECONDS)),
            ):
                outcome: Model | Exception = trainer.fit().return_value
        except TrainingFailedError as error:
            raise RunError(f"Ray Train gave up. Run again to go on. Its reason: {error}") from None
        finally:
            folder.delete(marker)
            if engine.runtime.is_private:  # Its own logs end with it.
                folder.write(f"logs/ray-train-{spec.model_id}.log", _controller_log())
    if isinstance(outcome, Exception):
        raise outcome
    return outcome


def _resources_per_worker(assignment: Assignment, engine: Engine) -> dict[str, float]:
    if assignment.gpu:  # A GPU machine may offer no CPU, so that CPU tasks cannot keep it running.
        return {"GPU": 1}
    if engine.runtime.is_private:
        return {"CPU": useful_threads(assignment.spec, assignment.workers)}
    if engine.placement.address and assignment.folder.is_local and assignment.workers == 1:
        # Beside the driver it needs no shared disk. A head may offer no CPU either.
        return {"CPU": 0, f"node:{ray.util.get_node_ip_address()}": 0.001}
    return {"CPU": 1}


def _work(config: dict[str, Any]) -> Model | Exception | None:
    """A failure that a restart would only repeat is returned, not raised."""
    assignment, marker = config["assignment"], config["marker"]
    problems = [_problem(assignment, marker, config["expected"])] * assignment.workers
    if assignment.workers > 1:
        torch.distributed.all_gather_object(problems, problems[0])
    for problem in filter(None, problems):
        return problem

    attempt, rank = secrets.token_hex(4), ray.train.get_context().get_world_rank()
    torch.backends.cuda.matmul.fp32_precision = config["fp32_precision"]
    logging.getLogger("mimo").addHandler(notices := BufferingHandler(MOST_NOTICES))
    due = 0.0

    def post(step: int) -> None:
        nonlocal due
        if time.monotonic() > due:
            texts = [record.getMessage() for record in notices.buffer]
            internals.put_value(marker, json.dumps([attempt, step, texts]))
            due = time.monotonic() + POLL_SECONDS

    try:
        model = train_here(assignment, post, rank)
    except NonFiniteLoss as error:
        return error
    except Exception as error:
        # In a group, the others would wait for this worker's gradient.
        if assignment.gpu and assignment.workers == 1 and gpu_failure(error):
            return RuntimeError(gpu_failure(error))
        if assignment.workers == 1 and isinstance(error, SpecError):
            return error
        raise
    return model if rank == 0 else None


def _problem(assignment: Assignment, marker: str, expected: str | None) -> Exception | None:
    """Return what keeps this worker from training, if anything."""
    worker, folder = f"The worker at {ray.util.get_node_ip_address()}", assignment.folder
    try:
        require_installation(expected)
        if not folder.exists(marker):
            return SpecError(
                f"{worker} cannot see {folder.location}, so it could keep no checkpoint there. "
                "Give --out a folder that all nodes share, or s3://bucket/name."
            )
    except RunError as error:
        return error
    if assignment.gpu and not torch.cuda.is_available():
        return SpecError(f"{worker} has torch {torch.__version__}, which cannot use its GPU.")
    return None


@contextmanager
def _following(key: str, on_step: Callable[[int], None]) -> Iterator[None]:
    """Pass on the first worker's steps and notices. `ray.train.report` would stall the group."""
    finished = threading.Event()

    def follow() -> None:
        known, told, is_last = None, set[str](), False
        while not is_last:
            is_last = finished.wait(POLL_SECONDS)
            if posted := internals.get_value(key):
                attempt, step, notices = json.loads(posted)
                for notice in sorted(set(notices) - told):
                    log.warning(notice)
                    told.add(notice)
                if known not in (None, attempt):
                    log.warning("A worker was lost. Training went back to its last checkpoint.")
                known = attempt
                on_step(step)

    follower = threading.Thread(target=follow, daemon=True)
    follower.start()
    try:
        yield
    finally:
        finished.set()
        follower.join()
        internals.delete_value(key)


@contextmanager
def _interruptible() -> Iterator[None]:
    """On Ctrl-C, Ray Train stops its workers and exits with 0. It also keeps the handler."""
    handler = signal.getsignal(signal.SIGINT)
    try:
        yield
    except SystemExit:
        raise KeyboardInterrupt from None
    finally:
        if signal.getsignal(signal.SIGINT) is not handler:
            signal.signal(signal.SIGINT, handler)


def _controller_log() -> bytes:
    logs = internals.logs_folder() / "train"
    files = sorted(logs.glob("ray-train-app-controller-*.log"), key=os.path.getmtime)
    return b"".join(file.read_bytes() for file in files[-1:])


class _GroupBackend(TorchConfig().backend_cls):  # type: ignore[misc]
    """Joins the workers in a process group, on the network that Ray itself uses.

    Torch's usual meeting point listens on every interface, so workers on one host meet through a
    file instead. With a private Ray, nothing then listens beyond loopback.
    """

    def on_start(self, worker_group: Any, backend_config: Any) -> None:
        size = len(worker_group)
        if size == 1:
            return
        if len(set(worker_group.execute(_use_rays_interface))) > 1:
            super().on_start(worker_group, backend_config)
            return
        file = f"{worker_group.execute(tempfile.gettempdir)[0]}/mimo-group-{secrets.token_hex(8)}"
        worker_group.execute(_join_group, backend_config.backend, file, size)


@dataclass
class _GroupConfig(TorchConfig):  # type: ignore[misc]
    @property
    def backend_cls(self) -> type[_GroupBackend]:
        return _GroupBackend


def _use_rays_interface() -> str:
    """Return this node's id. Left alone, gloo trusts the host's name, often a loopback address."""
    import psutil  # type: ignore[import-untyped]  # Ray brings it along.

    address = ray.util.get_node_ip_address()
    for interface, entries in psutil.net_if_addrs().items():
        if any(entry.address == address for entry in entries):
            os.environ.setdefault("GLOO_SOCKET_IFNAME", interface)
            os.environ.setdefault("NCCL_SOCKET_IFNAME", interface)
    return str(ray.get_runtime_context().get_node_id())


def _join_group(backend: str, file: str, size: int) -> None:
    rank = ray.train.get_context().get_world_rank()
    torch.distributed.init_process_group(backend, f"file://{file}", world_size=size, rank=rank)
