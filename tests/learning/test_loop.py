import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

import mimo
from mimo.learning import trainer as detnet_training
from mimo.learning.hyperparameters import Hyperparameters
from mimo.learning.model import Model
from mimo.learning.spec import TrainingSpec
from mimo.learning.trainer import Trainer
from mimo.link.spec import Link

LINK = Link(2, 6)


def test_updates_are_torchs_adam_with_clipping():
    spec = TrainingSpec.of("detnet-shared", LINK, layers=3, batch=32, steps=20)
    trainer = Trainer(spec)
    weights = torch.cat([each.flatten() for each in trainer.network.parameters()]).detach()
    optimizer = torch.optim.Adam([weights])

    for step in range(5):
        gradient = trainer.next_gradient()[:-1]
        weights.grad = gradient.clone()
        assert torch.nn.utils.clip_grad_norm_(weights, 1.0) > 1
        optimizer.param_groups[0]["lr"] = spec.hyperparameters.rate_at(step)
        optimizer.step()
        trainer.update(gradient)

    found = torch.cat([each.flatten() for each in trainer.network.parameters()])
    torch.testing.assert_close(found, weights)


def test_cosine_schedule_warms_up_and_decays():
    rates = [Hyperparameters().rate_at(step) for step in range(1000)]
    assert np.argmax(rates) == 29
    assert rates[500] == pytest.approx(0.01)
    assert 0 < rates[-1] < 1e-6


def test_a_resumed_run_ends_with_the_same_weights_and_log(monkeypatch):
    monkeypatch.setattr(detnet_training, "CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(detnet_training, "CHECKPOINT_SHARE", float("inf"))
    spec, files = TrainingSpec.of("detnet-shared", LINK, layers=3, batch=32, steps=60), []
    whole = Trainer(spec).run(on_checkpoint=lambda model: files.append(model.to_bytes()))

    resumed = Trainer(spec, Model.from_bytes(files[33], "checkpoint")).run()

    assert resumed.fingerprint == whole.fingerprint
    assert list(resumed.history) == [0, 25, 50, 60]
    np.testing.assert_array_equal(list(resumed.history.values()), list(whole.history.values()))


def test_workers_draw_different_shares_of_one_batch(monkeypatch):
    monkeypatch.setattr(torch.distributed, "all_reduce", lambda total: None)
    spec = TrainingSpec.of("detnet-lecture", Link(8, 32), layers=2, batch=20_000)
    whole = Trainer(spec).next_gradient()[-1].item()

    shares = [Trainer(spec, rank=rank, workers=3).next_gradient()[-1].item() for rank in range(3)]

    assert len(set(shares)) == 3
    # One vector's loss has a relative deviation under 1, so two means differ by under 1% (1 sigma).
    assert sum(shares) == pytest.approx(whole, rel=0.04)


def test_each_step_and_seed_draws_afresh():
    spec = TrainingSpec.of("detnet-shared", LINK, layers=2, batch=8)
    trainer = Trainer(spec)
    first = trainer.next_gradient()
    assert torch.equal(trainer.next_gradient(), first)
    trainer.step += 1
    assert not torch.equal(trainer.next_gradient(), first)
    other = TrainingSpec.of("detnet-shared", LINK, seed=1, layers=2, batch=8)
    assert not torch.equal(Trainer(other).next_gradient(), first)


def test_a_checkpoint_of_the_first_release_goes_on_to_the_same_end():
    """Version 0.1.0 wrote both files, in one run. Never regenerate them."""
    checkpoint, finished = (
        mimo.load_model(Path(__file__).with_name(f"{name}-0.1.0.npz"))
        for name in ("checkpoint", "finished")
    )
    assert (checkpoint.step, finished.step) == (20, 30)
    resumed = Trainer(checkpoint.spec, checkpoint).run()
    torch.testing.assert_close(resumed.weights, finished.weights, rtol=0, atol=1e-4)


def test_training_does_not_import_torchs_compiler():
    """That would take longer than a short training."""
    script = (
        "import sys, mimo; mimo.detnet_train(tx=2, rx=4, layers=2, steps=2, gpu=False); "
        "print('torch._dynamo' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "False\n"
