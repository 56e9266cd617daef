"""OAMP-Net2 and MMNet against their papers' equations, and against the baselines once trained."""

import pytest
import torch

from mimo.detection.chain import Chain
from mimo.detection.classical.baselines import parse_baseline
from mimo.learning.spec import TrainingSpec
from mimo.learning.trainer import Trainer
from mimo.link.batches import Batches
from mimo.link.sampler import as_real
from mimo.link.spec import Link
from mimo.studies.detection.detectors import Trained
from tests.learning import plain_unfolded

each_network = pytest.mark.parametrize("name", ["oampnet2", "mmnet"])


def symbol_errors(link, snr_db, frames, models, baselines):
    detectors = {text: parse_baseline(text) for text in baselines}
    detectors |= {name: Trained(model) for name, model in models.items()}
    tallies = Chain(link, detectors).count([(name, snr_db) for name in detectors], range(frames))
    return {name: tally.symbol_errors for (name, _), tally in tallies.items()}


def assert_follows_the_paper(name, link):
    generator, alphabet = torch.Generator().manual_seed(0), link.constellation
    network = TrainingSpec.of(name, link, layers=4).untrained().double()
    for parameter in network.parameters():
        parameter.data += 0.1 * torch.randn(parameter.shape, generator=generator)
    levels = torch.tensor(alphabet.levels, dtype=torch.float64)
    points = levels if link.detnet else (levels[:, None] + 1j * levels).flatten()
    h, w = (
        torch.randn(40, link.rx, columns, dtype=points.dtype, generator=generator)
        for columns in (link.tx, 1)
    )
    h, noise = h / link.rx**0.5, torch.linspace(0.05, 1, 40, dtype=torch.float64)
    x = points[torch.randint(len(points), (40, link.tx, 1), generator=generator)]
    y = h @ x + noise.sqrt()[:, None, None] * w
    q, r = torch.linalg.qr(h)
    expected = getattr(plain_unfolded, name)(network, q.mH @ y, r, noise[:, None, None], points)
    gram, matched = h.mH @ h, h.mH @ y
    if not link.detnet:
        gram = as_real(torch.view_as_real(gram).permute(1, 2, 3, 0)).permute(2, 0, 1)
        expected, matched = torch.view_as_real(expected), torch.view_as_real(matched)

    found = network.by_layer(gram, matched.flatten(1), noise / link.parts)

    torch.testing.assert_close(found, expected.flatten(2), rtol=1e-6, atol=1e-6)
    slopes = (
        torch.autograd.grad(each[-1].sin().sum(), list(network.parameters()))
        for each in (found, expected)
    )
    torch.testing.assert_close(*slopes, rtol=1e-5, atol=1e-5)


@each_network
@pytest.mark.parametrize(
    "link", [Link(3, 6), Link(4, 4, "16qam"), Link(2, 5, "64qam"), Link(5, 8, "bpsk", detnet=True)]
)
def test_estimates_and_gradient_follow_the_paper(name, link):
    assert_follows_the_paper(name, link)


def test_oampnet2_follows_the_paper_with_more_streams_than_antennas():
    assert_follows_the_paper("oampnet2", Link(5, 3))


def test_oampnet2_starts_as_oamp():
    link = Link(4, 6, "16qam")
    start = Trainer(TrainingSpec.of("oampnet2", link, steps=1, learning_rate=1e-12)).run()
    errors = symbol_errors(link, 14.0, 2000, {"start": start}, ["oamp"])
    assert errors["oamp"] > 500
    assert errors["start"] == pytest.approx(errors["oamp"], rel=0.005)


@pytest.mark.parametrize(
    ("name", "link", "snr_db", "steps", "rival"),
    [
        ("oampnet2", Link(8, 16, "qpsk", "kronecker", 0.7, 0.7), 12.0, 300, "oamp"),
        ("mmnet", Link(16, 32), 8.0, 150, "lmmse"),
    ],
)
def test_a_short_training_beats_a_baseline(name, link, snr_db, steps, rival):
    model = Trainer(TrainingSpec.of(name, link, steps=steps)).run()
    errors = symbol_errors(link, snr_db, 8000, {name: model}, [rival])
    assert errors[name] < 0.85 * errors[rival]


@each_network
@pytest.mark.parametrize("snr_db", [-30.0, 20.0, 100.0])
def test_singular_channels_give_a_finite_gradient(name, snr_db):
    link = Link(6, 2, "16qam")
    batch = Batches(link).draw(torch.full((200,), snr_db), torch.Generator().manual_seed(0))
    batch.gram[:50, 0] = batch.gram[:50, :, 0] = batch.matched[:50, 0] = 0  # A dead antenna.
    batch.gram[0] = batch.matched[0] = 0
    network = TrainingSpec.of(name, link).untrained()
    estimates = network.by_layer(batch.gram, batch.matched, batch.noise_variance)
    network.layer_losses(estimates, batch.sent, batch.noise_variance).sum().backward()
    assert estimates.abs().max() <= 3.001
    assert all(parameter.grad.isfinite().all() for parameter in network.parameters())
