"""Built-in and users' networks on a real GPU. Without one, these are skipped."""

import pytest
import torch

import mimo
from mimo.learning.gradient import gradient
from mimo.learning.networks import NETWORKS
from mimo.learning.spec import TrainingSpec
from mimo.learning.trainer import Trainer
from mimo.studies.training.own import own_network
from tests.learning.own_networks import FILE

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="There is no GPU.")

LINK = mimo.Link(4, 8, "16qam")
LISTED = [name for name in NETWORKS if not name.startswith("detnet")]


@pytest.mark.parametrize("name", ["Logits", "Llrs", "Complex", "Annealed", "Waiting"])
def test_a_users_gradient_is_the_eager_one_whether_or_not_it_is_captured(name, caplog):
    trainer = Trainer(TrainingSpec.of_own(*own_network(f"{FILE}:{name}"), LINK), device="cuda")
    network = trainer.network
    for step in range(3):
        found = trainer.next_gradient()
        ((_, inputs),) = trainer._draw(256, step, "0 of 1")
        expected = gradient(network, network.by_layer, *inputs)
        torch.testing.assert_close(found, expected, rtol=1e-3, atol=1e-5)
        trainer.update(found[:-1])
    assert ("Capturing a CUDA graph failed" in caplog.text) == (name == "Waiting")


@pytest.mark.parametrize("network", [f"{FILE}:Logits", *LISTED])
def test_a_model_trained_on_the_gpu_learns_and_decides_alike_on_the_cpu(network):
    trained = mimo.train(network, link=LINK, steps=300, backend="inline", gpu=True)
    first, *_, last = mimo.load_model(trained.model).history.values()
    assert last[0].sum() < first[0].sum()
    options = {"snr": 12, "frames": 50_000, "backend": "inline", "out": None}
    on_gpu, on_cpu = (mimo.detect(trained.model, gpu=gpu, **options)[0] for gpu in (True, False))
    assert on_gpu["ber"] == pytest.approx(on_cpu["ber"], rel=5e-3)


def test_gepnets_gradient_on_hard_vectors_is_the_one_that_a_cpu_finds():
    spec = TrainingSpec.of("gepnet", LINK, layers=3, batch=64)
    trainer, network = Trainer(spec, device="cuda"), spec.untrained()
    for step in range(3):
        network.load_state_dict(trainer.network.state_dict())
        found = trainer.next_gradient()
        ((_, inputs),) = trainer._draw(64, step, "0 of 1", spec.hyperparameters.hard)
        expected = gradient(network, network.by_layer, *(each.cpu() for each in inputs))
        assert (found.cpu() - expected).norm() < 0.01 * expected.norm()
        trainer.update(found[:-1])


@pytest.mark.parametrize("network", [f"{FILE}:Logits", "gepnet"])
def test_llrs_from_the_gpu_decode_as_those_from_the_cpu(network):
    trained = mimo.train(network, link=LINK, steps=100, hard=0.5, backend="inline", gpu=True)
    options = {"code": "ldpc:k=200,n=400", "snr": 6, "frames": 1000, "backend": "inline"}
    on_gpu, on_cpu = (
        mimo.detect(trained.model, gpu=gpu, out=None, **options)[0] for gpu in (True, False)
    )
    assert on_gpu["fer"] == pytest.approx(on_cpu["fer"], abs=0.01)


@pytest.mark.usefixtures("ray_cluster")
def test_a_users_network_trains_on_a_gpu_worker():
    trained = mimo.train(
        f"{FILE}:Complex", link=LINK, steps=200, learning_rate=0.05, hard=0.25, gpu=True
    )
    assert trained.ber < mimo.load_model(trained.model).history[0][1, -1] / 3
