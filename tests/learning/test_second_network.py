"""A network is one class and one line that lists it. Nothing else knows its name."""

from pathlib import Path

import pandas as pd
import pytest
import torch
from torch import nn

import mimo
from mimo.learning.model import Model
from mimo.learning.network import Network
from mimo.learning.networks import NETWORKS, Listing
from mimo.learning.spec import TrainingSpec
from mimo.learning.trainer import Trainer

LINK = mimo.Link(4, 8)


class Descent(Network):
    """Gradient descent on |y - Hx|^2 with learned steps, which start too short to be of use."""

    def __init__(self, architecture):
        super().__init__()
        self.steps = nn.Parameter(0.01 * torch.rand(architecture.layers))

    def by_layer(self, gram, matched, noise_variance):
        estimates = [torch.zeros_like(matched)]
        for step in self.steps:
            x = estimates[-1]
            slope = matched - (gram @ x[..., None])[..., 0] - noise_variance[:, None] * x
            estimates.append(nn.functional.hardtanh(x + step * slope))
        return torch.stack(estimates[1:])


@pytest.fixture(autouse=True)
def _listed(monkeypatch):
    listing = Listing(f"{__name__}:Descent", "Learned descent", {"layers": 5})
    monkeypatch.setitem(NETWORKS, "descent", listing)


def test_it_is_trained_stored_found_again_and_scored():
    barely, trained, again = (
        mimo.train("descent", link=LINK, steps=steps, batch=64) for steps in (1, 150, 150)
    )
    assert (trained.reused, again.reused, trained.parameters) == (False, True, 5)
    assert Path(trained.model).name == f"descent-{trained.model_id}.npz"

    before, after, matched_filter = mimo.detect(
        [barely.model, "descent", "mf"], snr=8, frames=20_000
    )

    assert after["ber_high"] < min(before["ber_low"], matched_filter["ber_low"]) / 3
    assert set(pd.read_parquet("results/detection").detector) == {"descent", "mf"}
    assert set(pd.read_parquet("results/training").layer) == {1, 2, 3, 4, 5}
    assert "Learned descent" in Path(mimo.write_report().file).read_text()


def test_its_seed_decides_its_start_and_a_checkpoint_its_end():
    spec, files = TrainingSpec.of("descent", LINK, steps=10, batch=16, layers=3), []
    state = torch.get_rng_state()
    whole = Trainer(spec).run(on_checkpoint=lambda model: files.append(model.to_bytes()))
    assert torch.equal(torch.get_rng_state(), state)

    checkpoint = Model.from_bytes(files[0], "checkpoint")
    assert checkpoint.spec == spec
    assert Trainer(spec, checkpoint).run().fingerprint == whole.fingerprint
    assert Trainer(spec).run().fingerprint == whole.fingerprint
