"""GEPNet against its equations, and against EP once it is trained."""

import pytest
import torch

from mimo.learning.gradient import gradient
from mimo.learning.spec import TrainingSpec
from mimo.learning.trainer import Trainer
from mimo.link.batches import Batches
from mimo.link.spec import Link
from tests.learning import plain_gepnet
from tests.learning.test_unfolded import symbol_errors


@pytest.mark.parametrize("link", [Link(3, 2), Link(4, 4, "16qam"), Link(2, 5, "64qam")])
def test_logits_and_gradient_follow_the_equations(link):
    generator = torch.Generator().manual_seed(0)
    network = TrainingSpec.of("gepnet", link, layers=4).untrained().double()
    network.readout.weight.data *= 10
    levels = network.levels.flatten()
    h, w = (
        torch.randn(40, 2 * link.rx, columns, dtype=torch.float64, generator=generator)
        for columns in (link.dimensions, 1)
    )
    x = levels[torch.randint(len(levels), (40, link.dimensions, 1), generator=generator)]
    noise = torch.linspace(0.2, 5, 40, dtype=torch.float64)
    y = h @ x + noise.sqrt()[:, None, None] * w
    expected = plain_gepnet.gepnet(network, y, h, noise[:, None, None], levels)
    loss = plain_gepnet.loss(expected, x, levels)
    slopes = torch.autograd.grad(loss, list(network.parameters()))
    inputs = h.mT @ h, (h.mT @ y)[..., 0], noise

    total = gradient(network, network.by_layer, *inputs, x[..., 0], noise)

    torch.testing.assert_close(total, torch.cat([each.flatten() for each in (*slopes, loss)]))
    with torch.no_grad():
        logits = network.logits(*inputs).permute(2, 1, 0)
        torch.testing.assert_close(logits.log_softmax(2), expected[-1])
        assert torch.equal(network(*inputs), levels[expected[-1].argmax(2)])


def test_a_short_training_beats_ep():
    link = Link(4, 3)
    model = Trainer(TrainingSpec.of("gepnet", link, steps=120, batch=64, layers=5)).run()
    errors = symbol_errors(link, 22.0, 8000, {"gepnet": model}, ["ep"])
    assert errors["gepnet"] < 0.7 * errors["ep"]


@pytest.mark.parametrize("snr_db", [-30.0, 20.0, 100.0])
def test_singular_channels_give_a_finite_gradient(snr_db):
    link = Link(6, 2, "16qam")
    batch = Batches(link).draw(torch.full((64,), snr_db), torch.Generator().manual_seed(0))
    batch.gram[:20, 0] = batch.gram[:20, :, 0] = batch.matched[:20, 0] = 0  # A dead antenna.
    batch.gram[0] = batch.matched[0] = 0
    network = TrainingSpec.of("gepnet", link).untrained()
    total = gradient(network, network.by_layer, *batch[1:], batch.sent, batch.noise_variance)
    assert total.isfinite().all()


def test_off_the_cpu_its_step_reads_no_value_on_the_host():
    link = Link(2, 4, "16qam")
    sent, *inputs = (each.to("meta") for each in Batches(link).draw(torch.full((8,), 10.0)))
    network = TrainingSpec.of("gepnet", link, layers=2).untrained().to("meta")
    total = gradient(network, network.by_layer, *inputs, sent, inputs[-1])
    assert len(total) == 1 + sum(each.numel() for each in network.parameters())
