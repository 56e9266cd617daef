import pytest
import torch

from mimo.errors import SpecError
from mimo.learning.gradient import gradient
from mimo.learning.least_squares import zero_forcing_error
from mimo.learning.networks.detnet import DetNet
from mimo.learning.networks.detnet_architecture import Architecture
from mimo.learning.spec import TrainingSpec
from mimo.link.batches import Batches
from mimo.link.spec import NAMED_LINKS, Link
from tests.learning.plain_detnet import plain_estimates, plain_loss


def seeded(seed=0):
    return torch.Generator().manual_seed(seed)


def draw(link, snr_db=10.0, size=50):
    return Batches(link).draw(torch.full((size,), snr_db), seeded())


def scrambled(architecture):
    """A network whose every weight matters, unlike one that has just been initialised."""
    network, generator = DetNet(architecture), seeded(1)
    with torch.no_grad():
        for parameter in network.parameters():
            parameter.normal_(std=0.25, generator=generator)
        network.t.uniform_(0.5, 1.5, generator=generator)
    return network


@pytest.mark.parametrize("tied", [True, False])
@pytest.mark.parametrize("modulation", ["bpsk", "16qam", "64qam"])
@pytest.mark.parametrize(("state_width", "residual"), [(2, 0.0), (3, 0.9)])
def test_network_follows_the_equations(tied, modulation, state_width, residual):
    link = Link(3, 5, modulation)
    shape = Architecture(
        link.dimensions, link.constellation.size, 4, 5, state_width, residual, tied
    )
    network, batch = scrambled(shape).double(), draw(link)
    inputs = batch.gram.double(), batch.matched.double()

    expected = torch.stack(plain_estimates(network, *inputs))

    assert expected[-1].std() > 0.01
    torch.testing.assert_close(network.by_layer(*inputs), expected)
    torch.testing.assert_close(network(*inputs), expected[-1])
    torch.testing.assert_close(network.frozen()(*inputs), expected[-1])


@pytest.mark.parametrize("size", [1, 64, 75])
@pytest.mark.parametrize(
    ("link", "hidden_width", "state_width", "residual"),
    [(Link(1, 2, "bpsk"), 2, 1, 0.0), (Link(3, 5, "64qam"), 5, 3, 0.9), (Link(15, 30), 8, 2, 0.0)],
)
def test_the_kernel_follows_the_equations(link, hidden_width, state_width, residual, size):
    sizes = link.dimensions, link.constellation.size, 5, hidden_width, state_width, residual
    network, batch = scrambled(Architecture(*sizes)), draw(link, size=size)
    expected = plain_estimates(network, batch.gram, batch.matched)[-1]
    network._estimates = None  # So only the kernel can answer.

    assert expected.abs().max() > 0.01
    torch.testing.assert_close(
        network.frozen()(batch.gram, batch.matched), expected, rtol=0, atol=2e-5
    )


def test_the_kernel_refuses_another_size():
    batch = draw(Link(3, 5))
    with pytest.raises(ValueError, match="8 unknowns"):
        DetNet(Architecture(8)).frozen()(batch.gram, batch.matched)


def test_loss_and_gradient_are_the_notebooks():
    network, batch = scrambled(Architecture(8, layers=4, tied=False)), draw(Link(4, 16))
    loss = plain_loss(network, batch.gram, batch.matched, batch.sent)
    expected = [part.flatten() for part in torch.autograd.grad(loss, list(network.parameters()))]

    found = gradient(
        network,
        network.by_layer,
        batch.gram,
        batch.matched,
        batch.noise_variance,
        batch.sent,
        zero_forcing_error(batch),
    )

    assert found[-1].item() == pytest.approx(loss.item(), rel=1e-3)
    assert (found[:-1] - torch.cat(expected)).norm() < 1e-3 * found[:-1].norm()


def test_lecture_preset_is_the_notebooks_network():
    spec = TrainingSpec.of("detnet-lecture", NAMED_LINKS["detnet"])
    network = DetNet(spec.architecture, seeded())

    assert sum(parameter.numel() for parameter in network.parameters()) == 5_213_790
    assert network.w1.shape == (90, 240, 150)
    assert network.b1.std().item() == pytest.approx(0.01, rel=0.02)
    assert 0 < network.t.min() < 0.1 < 0.9 < network.t.max() < 1
    assert (spec.hyperparameters.steps, spec.hyperparameters.batch, spec.snr_db) == (
        10_000,
        5000,
        (7, 13),
    )
    assert spec.hyperparameters.rate_at(0) == spec.hyperparameters.rate_at(9999) == 1e-3


@pytest.mark.parametrize("t", [0.0, -0.5])
def test_estimates_stay_within_the_levels_whatever_t_becomes(t):
    network, batch = scrambled(Architecture(4, levels=4)), draw(Link(2, 4, "16qam"))
    network.t.data.fill_(t)
    assert network(batch.gram, batch.matched).abs().max() <= 3


@pytest.mark.parametrize("snr_db", [-10.0, 60.0])
def test_singular_channels_give_a_finite_gradient(snr_db):
    batch = draw(Link(6, 2), snr_db)
    batch.gram[:, 0] = batch.gram[:, :, 0] = batch.matched[:, 0] = 0  # A dead antenna as well.
    inputs = batch.gram, batch.matched, batch.noise_variance, batch.sent, zero_forcing_error(batch)
    network = DetNet(Architecture(12), seeded())
    assert gradient(network, network.by_layer, *inputs).isfinite().all()


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"layers": 1}, "layers=1"),
        ({"residual": float("nan")}, "residual=nan"),
        ({"tied": False, "unknowns": 512}, "limit is 200,000,000"),
    ],
)
def test_impossible_networks_are_refused(fields, named):
    with pytest.raises(SpecError, match=named):
        Architecture(**{"unknowns": 4} | fields)
