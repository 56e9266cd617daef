"""What must hold on a cluster's other machines, which share no disk with the driver."""

import secrets
import sys
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType

import ray
from pyarrow import fs
from ray import cloudpickle

from mimo.batch.folder import Folder
from mimo.errors import SpecError

ANSWER_SECONDS = 120.0


def pickle_with_code(value: object) -> bytes:
    """Pickle a value together with those modules beside the user's script that it needs."""
    modules = list(_modules_beside_script())
    for module in modules:
        cloudpickle.register_pickle_by_value(module)
    try:
        return bytes(cloudpickle.dumps(value))
    finally:
        for module in modules:
            cloudpickle.unregister_pickle_by_value(module)


def _modules_beside_script() -> Iterator[ModuleType]:
    folder = Path(sys.path[0]).absolute()
    for name, module in list(sys.modules.items()):
        package = name.partition(".")[0]
        file = getattr(module, "__dict__", {}).get("__file__") or ""
        if package != "mimo" and file.endswith(".py") and module.__name__ == name:
            path = Path(file).absolute()
            if path == folder / f"{package}.py" or path.is_relative_to(folder / package):
                yield module


def require_shared(folder: Folder) -> None:
    """Refuse a folder in which some machine of the cluster cannot see what we write."""
    probe = f".probe-{secrets.token_hex(8)}"
    folder.write(probe, b"")
    try:
        look = ray.remote(num_cpus=0, max_retries=0)(_look)
        answers = {
            look.options(label_selector={"ray.io/node-id": node["NodeID"]}).remote(
                folder.filesystem, f"{folder.root}/{probe}"
            ): node["NodeManagerAddress"]
            for node in ray.nodes()
            if node["Alive"]
        }
        answered, silent = ray.wait(list(answers), num_returns=len(answers), timeout=ANSWER_SECONDS)
        for answer in silent:  # A dying machine says nothing about the folder.
            ray.cancel(answer)
        blind = sorted(answers[answer] for answer in answered if _is_blind(answer))
    finally:
        folder.delete(probe)
    if blind:
        raise SpecError(
            f"Checkpoints need a folder that all machines share, but {', '.join(blind)} cannot see "
            f"{folder.location}. Use --out s3://bucket/name, or a folder on a network disk."
        )


def _look(filesystem: fs.FileSystem, path: str) -> bool:
    try:
        filesystem.open_input_file(path).close()
    except OSError:
        return False
    return True


def _is_blind(answer: ray.ObjectRef) -> bool:
    try:
        return not ray.get(answer)
    except (ray.exceptions.WorkerCrashedError, ray.exceptions.NodeDiedError):
        return False
