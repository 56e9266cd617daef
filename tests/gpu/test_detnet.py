"""DetNet on a real GPU. `make test-gpu` runs these, and without a GPU they are skipped."""

import pytest
import torch

import mimo
from mimo.learning.gradient import GpuGradient, gradient
from mimo.learning.least_squares import zero_forcing_error
from mimo.learning.spec import TrainingSpec
from mimo.learning.trainer import Trainer
from mimo.link.batches import Batches
from mimo.link.spec import NAMED_LINKS, Link
from tests.learning.test_quality import NOTEBOOK

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="There is no GPU.")


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize(("preset", "tolerance"), [("shared", 1e-3), ("lecture", 2e-2)])
def test_the_captured_gradient_is_the_eager_one(preset, tolerance, compiled, caplog):
    spec = TrainingSpec.of(f"detnet-{preset}", Link(8, 16, "16qam"), layers=6)
    trainer, batches = Trainer(spec, device="cuda"), Batches(spec.link, "cuda")
    network = trainer.network
    captured = GpuGradient(network, compiled, spec.listing.large)
    generator = torch.Generator("cuda").manual_seed(0)
    for _ in range(3):
        batch = batches.draw(torch.full((2000,), 15.0, device="cuda"), generator)
        inputs = (
            batch.gram,
            batch.matched,
            batch.noise_variance,
            batch.sent,
            zero_forcing_error(batch),
        )
        found, expected = captured(*inputs), gradient(network, network.by_layer, *inputs)
        assert (found - expected)[:-1].norm() < tolerance * expected[:-1].norm()
        trainer.update(expected[:-1])
    assert torch.get_float32_matmul_precision() == "highest"
    assert "training is slower" not in caplog.text


@pytest.mark.parametrize("preset", ["shared", "lecture"])
def test_a_step_never_waits_for_the_device(preset):
    trainer = Trainer(
        TrainingSpec.of(f"detnet-{preset}", NAMED_LINKS["detnet"], layers=4), device="cuda"
    )
    trainer.next_gradient()  # The capture itself does.
    torch.cuda.set_sync_debug_mode("error")
    try:
        trainer.update(trainer.next_gradient()[:-1])
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert trainer.next_gradient().isfinite().all()


def test_a_model_trained_on_the_gpu_decides_alike_on_the_cpu():
    model = mimo.detnet_train(backend="inline", gpu=True).model
    options = {"snr": [8, 10], "frames": 50_000, "backend": "inline", "out": None}
    on_gpu, on_cpu = (mimo.detect(model, gpu=gpu, **options) for gpu in (True, False))
    for first, second in zip(on_gpu, on_cpu, strict=True):
        assert first["ber"] == pytest.approx(second["ber"], rel=5e-3)  # The draws are the same.
        assert first["ber_high"] < NOTEBOOK[first["snr_db"]]


@pytest.mark.usefixtures("ray_cluster")
def test_the_whole_lecture_run_under_ray_train_gives_the_notebooks_curve():
    model = mimo.detnet_train(preset="lecture", gpu=True)
    rows = mimo.detect(model.model, snr="8:13", frames=2_000_000, gpu=True, backend="ray")
    for row in rows:  # Published runs of the notebook differ by 5% at 8 dB and 20% at 13 dB.
        tolerance = 0.05 + 0.03 * (row["snr_db"] - 8)
        assert row["ber"] == pytest.approx(NOTEBOOK[row["snr_db"]], rel=tolerance)


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="There are not two GPUs.")
@pytest.mark.usefixtures("ray_cluster")
def test_two_gpu_workers_beat_the_notebook():
    model = mimo.detnet_train(workers=2, gpu=True)
    (row,) = mimo.detect(model.model, snr=10, frames=50_000, backend="inline")
    assert row["ber_high"] < NOTEBOOK[10]
