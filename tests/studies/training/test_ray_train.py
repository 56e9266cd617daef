import logging
import os
import signal
import sys
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
import torch

import mimo
from mimo.studies.framework.gpus import gpu_failure
from mimo.studies.training.models import load_model
from tests.learning.own_networks import FILE

pytestmark = pytest.mark.usefixtures("ray_cluster")

SMALL = {"tx": 8, "rx": 12, "snr": "7:13", "steps": 400, "batch": 64}
OWN = {**SMALL, "learning_rate": 0.02, "hard": 0.1}


def training_workers():
    """The processes of the fixture's own Ray that are training."""
    from ray._private.state import actors

    found = actors(actor_state_name="ALIVE").values()
    return [actor["Pid"] for actor in found if "RayTrainWorker" in actor["ActorClassName"]]


def test_two_workers_train_a_users_network_and_survive_a_death(interrupt, monkeypatch, caplog):
    from mimo.studies.training import on_ray as training_ray

    mine = Path("mine.py")
    mine.write_bytes(Path(FILE).read_bytes())
    interrupt(40, "mine.py:Logits:layers=10", **OWN)
    begun = load_model(next(Path("results/checkpoints").iterdir()))
    train_on_ray, group = training_ray.train_on_ray, []

    def kill_one(step):
        if not group:
            group.extend(training_workers())
            os.kill(group[0], signal.SIGKILL)

    def train_without_the_file(work, engine, _):
        hidden = mine.rename("hidden")
        model = train_on_ray(work, engine, kill_one)
        hidden.rename(mine)
        return model

    monkeypatch.setattr(training_ray, "train_on_ray", train_without_the_file)
    handler = signal.getsignal(signal.SIGINT)

    two = mimo.train("mine.py:Logits:layers=10", **OWN, workers=2)

    assert len(group) == 2
    assert "A worker was lost" in caplog.text
    assert signal.getsignal(signal.SIGINT) is handler
    # Two workers starting afresh would have drawn other vectors, and logged other values.
    np.testing.assert_array_equal(load_model(two.model).history[25], begun.history[25])
    one = mimo.train("mine.py:Logits:layers=10", **OWN, out="alone")
    rows = mimo.detect([two.model, one.model, "lmmse"], snr=10, frames=20_000, backend="ray")
    assert rows[0]["ber_low"] < rows[1]["ber_high"]
    assert rows[1]["ber_low"] < rows[0]["ber_high"] < rows[2]["ber_low"] / 2


@pytest.mark.skipif(sys.platform != "linux", reason="It needs /proc.")
def test_a_folder_that_workers_cannot_see_is_refused_before_training():
    # Each process finds its own working directory there, as each host finds its own disk.
    # The address makes the fixture's Ray, which is already joined, count as a cluster.
    with pytest.raises(mimo.SpecError, match="cannot see /proc/self/cwd/results"):
        mimo.detnet_train(**SMALL, out="/proc/self/cwd/results", address="auto")
    assert not list(Path("results/checkpoints").iterdir())


def test_a_workers_notices_and_gpu_failure_reach_the_driver(monkeypatch, caplog):
    from mimo.studies.training import on_ray

    def fail(assignment, post, rank):
        logging.getLogger("mimo.learning").warning("Compiling failed at 100%.")
        post(0)
        raise torch.OutOfMemoryError("CUDA out of memory.")

    monkeypatch.setattr(on_ray, "train_here", fail)
    monkeypatch.setattr(on_ray, "_problem", lambda *_: None)
    monkeypatch.setattr("ray.train.get_context", Mock())
    monkeypatch.setattr(logging.getLogger("mimo"), "handlers", [])
    config = {"assignment": Mock(workers=1, gpu=True), "marker": "notices", "expected": None}

    with on_ray._following("notices", lambda step: None):
        outcome = on_ray._work(config | {"fp32_precision": "none"})

    assert gpu_failure(outcome) == "CUDA out of memory."  # Returned, so Ray does not try again.
    passed_on = [each.getMessage() for each in caplog.records if each.name == on_ray.__name__]
    assert passed_on == ["Compiling failed at 100%."]
