"""How long a network would take on this machine, from a few timed steps."""

import time
from collections.abc import Callable

from mimo.batch.placement import local_cores
from mimo.learning.spec import TrainingSpec
from mimo.link.spec import NAMED_LINKS
from mimo.studies.training.worker import torch_threads, useful_threads

TIMED_SECONDS = 1.0
TESTED_VECTORS = 200


def estimate_seconds(network: str, vectors: int, gpu: bool) -> tuple[float, float]:
    """Return the seconds to train a network on the `detnet` link, and to decide `vectors` with it.

    Training is timed as one worker would run it. On CPUs, the test takes one core's time
    shared among all.
    """
    import torch

    from mimo.learning.trainer import Trainer
    from mimo.link.batches import Batches

    spec = TrainingSpec.of(network, NAMED_LINKS["detnet"])
    trainer = Trainer(spec, device="cuda" if gpu else "cpu")

    def step() -> float:
        total = trainer.next_gradient()
        trainer.update(total[:-1])
        return total[-1].item()

    with torch_threads(useful_threads(spec)):
        training = _seconds_each(step) * spec.hyperparameters.steps

    size = spec.hyperparameters.batch if gpu else TESTED_VECTORS
    batches, decide = Batches(spec.link, trainer.device), trainer.network.frozen()

    def test() -> float:
        batch = batches.draw(torch.full((size,), 10.0, device=trainer.device))
        return decide(batch.gram, batch.matched, batch.noise_variance).sum().item()

    with torch_threads(1):
        return training, _seconds_each(test) * vectors / size / (1 if gpu else local_cores())


def _seconds_each(work: Callable[[], object]) -> float:
    work()  # The first call allocates, and on a GPU compiles.
    started, calls = time.perf_counter(), 0
    while (seconds := time.perf_counter() - started) < TIMED_SECONDS:
        work()
        calls += 1
    return seconds / calls
