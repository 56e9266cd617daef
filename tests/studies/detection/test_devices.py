"""Detection on a GPU that fails. The device `cpu:0` stands in for the card."""

from dataclasses import replace

import pandas as pd
import pytest
import torch

import mimo
from mimo.detection import chain
from mimo.detection.classical.linear import ZeroForcing
from mimo.kernels.devices import fitting
from mimo.link.sampler import block_size
from mimo.studies.detection import curves, devices
from tests.studies.framework.test_gpus import gpu  # noqa: F401

pytestmark = pytest.mark.usefixtures("gpu")

RUN = {"snr": 5, "frames": 20_000, "backend": "inline"}


def counts(rows):
    return [row["bit_errors"] for row in rows]


def test_the_cpu_finishes_what_a_gpu_out_of_memory_began(monkeypatch, caplog):
    run, done = curves.DetectionJob.run, []

    def run_once_on_the_gpu(job, points, trials):
        if job.gpus and done:
            raise torch.OutOfMemoryError("CUDA out of memory.")
        done.append((bool(job.gpus), len(trials)))
        return run(replace(job, gpus=0), points, trials)

    expected = mimo.detect("zf", gpu=False, out=None, **RUN)
    monkeypatch.setattr(curves.DetectionJob, "run", run_once_on_the_gpu)

    assert counts(mimo.detect("zf", **RUN)) == counts(expected)
    assert [on_gpu for on_gpu, _ in done[:2]] == [True, False]
    assert sum(frames for _, frames in done) == pd.read_parquet("results/detection").frames.sum()
    assert sum(frames for _, frames in done) == RUN["frames"]
    assert "CUDA out of memory). Going on with the CPU" in caplog.text
    with pytest.raises(mimo.RunError, match="CUDA out of memory"):
        mimo.detect("zf", gpu=True, out=None, **RUN)


def portable(y, h, noise_variance, device):
    return torch.linalg.solve(h.mH @ h, h.mH @ y[..., None])


def homebound(y, h, noise_variance, device):
    if device != "cpu":
        raise RuntimeError("Expected all tensors to be on the same device.")
    return portable(y, h, noise_variance, device)


def test_a_plugin_that_fails_on_the_gpu_moves_to_the_cpu_alone(monkeypatch, caplog):
    jobs, measure = [], curves.measure_curves

    def measure_without_the_gpu(job, *rest):
        jobs.append((list(job.subjects), bool(job.gpus)))
        return measure(replace(job, gpus=0), *rest)

    monkeypatch.setattr(devices, "DEVICE", "cpu:0")
    monkeypatch.setattr(curves, "measure_curves", measure_without_the_gpu)
    with pytest.raises(mimo.RunError, match=r"'homebound' failed on the GPU.*same device"):
        mimo.detect([homebound, portable], gpu=True, **RUN)
    assert not jobs

    first, second = counts(mimo.detect([homebound, portable], **RUN))

    assert jobs == [(["portable"], True), (["homebound"], False)]
    assert first == second > 0
    assert "same device" in caplog.text


def test_a_model_that_a_plugin_builds_is_made_on_its_device():
    from mimo.studies.detection.plugins import plugin_from_object

    made = []

    class Net(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.identity = torch.eye(4)  # No buffer, so `to` would leave it behind.
            made.append(self.identity.device.type)

        def forward(self, y, h, noise_variance):
            return torch.linalg.solve(h.mH @ h + 1e-6 * self.identity, h.mH @ y[..., None])

    link = mimo.Link(4, 8)
    plugin_from_object(Net).serving(link).build(link, "meta")
    assert (made[0], made[-1]) == ("cpu", "meta")


@pytest.mark.parametrize(("free", "blocks"), [(80 << 30, [4]), (1 << 20, [1] * 4)])
def test_batches_shrink_with_the_free_memory(monkeypatch, free, blocks):
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda device: (free, 80 << 30))
    for name in "memory_reserved", "memory_allocated":
        monkeypatch.setattr(torch.cuda, name, lambda device: 0)
    monkeypatch.setattr(chain, "fitting", lambda _, *size: fitting("cuda", *size))
    link = mimo.Link(8, 8)
    size = block_size(link)
    batches = chain.Chain(link, {}, device="cpu")._batches([ZeroForcing()], range(4 * size))
    assert [batch.draw.sent.shape[-1] // size for batch in batches] == blocks
