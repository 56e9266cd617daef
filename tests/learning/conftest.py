import pytest
import torch

import mimo
from mimo.learning import trainer as detnet_training
from mimo.studies.framework import gpus


@pytest.fixture(autouse=True)
def _no_gpu(monkeypatch):
    monkeypatch.setattr(gpus, "local_gpus", lambda: 0)


@pytest.fixture(autouse=True)
def _one_thread():
    """These networks are tiny, and threads on a busy machine only wait for each other."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(before)


@pytest.fixture
def interrupt(monkeypatch):
    """Train inline, with a checkpoint at every step, until Ctrl-C comes during `step`."""

    def train_until(step, network=None, **options):
        update = detnet_training.Trainer.update

        def update_or_stop(trainer, gradient):
            if trainer.step == step:
                raise KeyboardInterrupt
            update(trainer, gradient)

        with monkeypatch.context() as patch:
            patch.setattr(detnet_training, "CHECKPOINT_SECONDS", 0)
            patch.setattr(detnet_training, "CHECKPOINT_SHARE", float("inf"))
            patch.setattr(detnet_training.Trainer, "update", update_or_stop)
            with pytest.raises(KeyboardInterrupt):
                mimo.train(network, **options) if network else mimo.detnet_train(**options)

    return train_until
