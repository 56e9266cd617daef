"""Each way in which a local GPU can fail, brought about on a CPU."""

import json
from unittest.mock import Mock

import pytest
import torch

import mimo
from mimo.learning import trainer
from mimo.studies.framework import gpus

TINY = {"tx": 2, "rx": 4, "layers": 3, "steps": 30, "batch": 16}
TRAIN = ["detnet", "train", "--backend=inline", *(f"--{key}={n}" for key, n in TINY.items())]
DETECT = ["detect", "zf", "ml", "--snr=5", "--frames=200", "--backend=inline", "--json"]
TOO_OLD = "CUDA error: no kernel image is available for execution on the device"


@pytest.fixture
def gpu(monkeypatch):
    """A card that passes its trial."""
    monkeypatch.setattr(gpus, "local_gpus", lambda: 1)
    monkeypatch.setattr(gpus, "try_kernels", lambda: None)


@pytest.fixture
def broken_gpu(monkeypatch):
    monkeypatch.setattr(gpus, "local_gpus", lambda: 1)
    failure = RuntimeError(f"{TOO_OLD}\nFor debugging consider passing CUDA_LAUNCH_BLOCKING=1")
    monkeypatch.setattr(gpus, "try_kernels", Mock(side_effect=failure))


def test_the_trial_passes_on_a_device_that_works():
    assert gpus.works_on_gpu(lambda: gpus.try_kernels("cpu"), "Torch", asked=True)


@pytest.mark.usefixtures("broken_gpu")
@pytest.mark.parametrize("command", [TRAIN, DETECT], ids=["train", "detect"])
def test_a_card_that_fails_its_trial_is_left_unless_it_was_asked_for(cli, command):
    refused = cli(*command, "--gpu")
    (message,) = refused.stderr.splitlines()
    assert (refused.exit_code, TOO_OLD in message) == (1, True)

    result = cli(*command)
    assert (result.exit_code, result.stderr.count(TOO_OLD)) == (0, 1)
    assert "Going on with the CPU" in result.stderr
    assert TOO_OLD not in cli(*command, "--no-gpu", "--out=other").stderr


@pytest.mark.usefixtures("gpu")
@pytest.mark.parametrize("asked", [False, True])
def test_training_that_runs_out_of_memory_goes_on_from_its_checkpoint(cli, monkeypatch, asked):
    starts = []

    class Cramped(trainer.Trainer):
        def __init__(self, spec, resume, device, *place):
            super().__init__(spec, resume, "cpu", *place)
            starts.append((device, self.step))

        def update(self, gradient):
            if (starts[-1][0], self.step) == ("cuda", 7):
                raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB.")
            super().update(gradient)

    whole = mimo.detnet_train(**TINY, gpu=False, out="whole")
    monkeypatch.setattr(trainer, "Trainer", Cramped)
    monkeypatch.setattr(trainer, "CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(trainer, "CHECKPOINT_SHARE", float("inf"))

    result = cli(*TRAIN, "--json", *["--gpu"] * asked)

    assert "CUDA out of memory" in result.stderr
    if asked:
        assert (result.exit_code, starts) == (1, [("cuda", 0)])
    else:
        assert starts == [("cuda", 0), ("cpu", 7)]
        assert json.loads(result.stdout)["ber"] == whole.ber


@pytest.mark.usefixtures("gpu")
def test_a_failure_of_another_kind_is_not_tried_again():
    work = Mock(side_effect=mimo.RunError('It failed:\n    x = on("cuda")\nValueError: 3 > 2'))
    with pytest.raises(mimo.RunError, match="3 > 2"):
        gpus.or_on_cpu(work, True, "It", None)
    work.assert_called_once_with(True)


@pytest.mark.usefixtures("gpu")
def test_too_few_cards_for_the_workers_are_refused_or_left(cli):
    assert "only 1 GPU " in cli(*TRAIN, "--backend=ray", "--workers=2", "--gpu").stderr
    assert not gpus.uses_gpu(None, Mock(address=None), count=2)
