"""One process's part in a training run: its device, its threads and its checkpoints.

Checkpoints are ordinary model files in the results folder, inline and under Ray Train alike. So a
run can go on under either, with any number of workers.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from mimo.batch.placement import local_cores
from mimo.batch.storage.folder import Folder
from mimo.learning.model import Model
from mimo.learning.spec import TrainingSpec
from mimo.studies.training.models import checkpoint_file


@dataclass(frozen=True)
class Assignment:
    """What every worker is told."""

    spec: TrainingSpec
    folder: Folder
    workers: int
    gpu: bool


def useful_threads(spec: TrainingSpec, workers: int = 1) -> int:
    """A small network's operations are so short that threads would mostly wait for each other."""
    return max(local_cores() // workers, 1) if spec.listing.large else 1


@contextmanager
def torch_threads(count: int) -> Iterator[None]:
    """Limit torch's threads for a while. A lower limit, as from OMP_NUM_THREADS, is kept."""
    import torch

    before = torch.get_num_threads()
    torch.set_num_threads(min(count, before))
    try:
        yield
    finally:
        torch.set_num_threads(before)


def train_here(assignment: Assignment, on_step: Callable[[int], None], rank: int = 0) -> Model:
    """Train from the latest checkpoint, if there is one, to the end."""
    from mimo.learning.trainer import NonFiniteLoss, Trainer

    spec, folder = assignment.spec, assignment.folder
    file = checkpoint_file(spec)
    resume = Model.from_bytes(folder.read(file), folder.uri(file)) if folder.exists(file) else None
    with torch_threads(useful_threads(spec)):
        device = "cuda" if assignment.gpu else "cpu"
        trainer = Trainer(spec, resume, device, rank, assignment.workers)
        try:
            return trainer.run(on_step, lambda model: folder.write(file, model.to_bytes()))
        except NonFiniteLoss as error:
            if folder.exists(file):
                error.args = (f"{error} The last good checkpoint is {folder.uri(file)}.",)
            raise
