"""Detection on a real GPU, against the CPU on the same draws."""

import numpy as np
import pyarrow.parquet as pq
import pytest
import torch

import mimo
from mimo.link.batches import Batches
from mimo.link.spec import NAMED_LINKS, Link

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")

ON_GPU = ["mf", "zf", "lmmse", "sic", "amp", "ep", "oamp", "mmse-biased"]
SINGULAR = np.random.default_rng(0).normal(size=(50, 6, 3)) * [1, 0, 1j]


def assert_agree(detectors, backend="inline", **flags):
    on_gpu = mimo.detect(detectors, frames=20_000, backend=backend, **flags)
    on_cpu = mimo.detect(detectors, frames=20_000, backend="inline", gpu=False, out=None, **flags)
    for ours, theirs in zip(on_gpu, on_cpu, strict=True):
        # Rounding may flip a near-tie, and in an iterative detector a whole frame with it.
        assert ours["bit_errors"] == pytest.approx(theirs["bit_errors"], rel=0.005, abs=5)
    return {row["label"]: row["device"] for row in pq.read_table("results/detection").to_pylist()}


@pytest.mark.parametrize(
    "link",
    [
        {"link": "detnet"},
        {"tx": 8, "rx": 8, "modulation": "16qam"},
        {"tx": 4, "rx": 6, "modulation": "bpsk", "tx_correlation": 0.7},
        {"channels": SINGULAR, "axes": "batch,rx,tx"},
    ],
)
def test_baselines_use_the_gpu_unasked_and_agree_with_the_cpu(link):
    devices = assert_agree(ON_GPU, snr="-10,10,60", **link)
    assert devices == dict.fromkeys(ON_GPU, "cuda")


def test_ray_runs_gpu_tasks_beside_cpu_tasks(ray_cluster):
    assert assert_agree(["ep", "ml"], backend="ray", snr=10) == {"ep": "cuda", "ml": "cpu"}


def test_a_plugin_that_takes_a_device_gets_the_gpu():
    def mine(y, h, noise_variance, device):
        loading = noise_variance[:, None, None] * torch.eye(h.shape[-1])  # On the GPU by default.
        return torch.linalg.solve(h.mH @ h + loading, h.mH @ y[..., None])

    assert assert_agree(mine, snr=10) == {"mine": "cuda"}


@pytest.mark.parametrize("link", [*NAMED_LINKS.values(), Link(4, 8, "16qam", "kronecker", 0.5)])
def test_training_batches_are_drawn_afresh_in_a_cuda_graph(link):
    batches, snr_db = Batches(link, "cuda"), torch.full((2000,), 10.0, device="cuda")
    batches.draw(snr_db)  # Libraries set themselves up on first use, which cannot be captured.
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        batch = batches.draw(snr_db)
    graph.replay()
    first = batch.matched.clone()
    graph.replay()
    assert not torch.equal(first, batch.matched)
    assert batch.gram.diagonal(0, 1, 2).mean().item() == pytest.approx(1, abs=0.03)
