"""What every detector promises: the baselines, a user's function and a trained DetNet."""

import pickle
from dataclasses import astuple, replace
from itertools import pairwise

import numpy as np
import pytest

import mimo
from mimo.detection.chain import Chain
from mimo.detection.classical.baselines import BASELINES
from mimo.detection.detector import Decision
from mimo.detection.reception import Reception
from mimo.link.channels.channel_set import ChannelSet
from mimo.link.sampler import Sampler, block_size
from mimo.link.spec import Link
from mimo.studies.detection.detectors import Trained
from mimo.studies.detection.plugins import plugin_from_text
from mimo.studies.training.models import load_model

LINK = Link(3, 12, "16qam")
EVERY = [*BASELINES, "plug-in", "detnet"]
ON_TENSORS = [name for name, kind in BASELINES.items() if kind.runs_on_gpu] + ["detnet"]
PLUGIN = """
import numpy as np

def detect(y, h, noise_variance):
    loaded = h.conj().mT @ h + noise_variance[:, None, None] * np.eye(h.shape[-1])
    return np.linalg.solve(loaded, h.conj().mT @ y[..., None])
"""


@pytest.fixture(scope="module")
def detectors(tmp_path_factory):
    folder = tmp_path_factory.mktemp("contract")
    (folder / "mine.py").write_text(PLUGIN)
    trained = mimo.detnet_train(
        link=LINK, layers=6, steps=150, batch=128, gpu=False, out=folder, backend="inline"
    )
    return {
        **{name: kind() for name, kind in BASELINES.items()},
        "plug-in": plugin_from_text(f"{folder}/mine.py:detect").serving(LINK),
        "detnet": Trained(load_model(trained.model)),
    }


def counts(tally):
    return astuple(replace(tally, detector_seconds=0.0))


def count(detector, snr_db, trials, link=LINK, device=None):
    return Chain(link, {"it": detector}, 3, device).count([("it", snr_db)], trials)["it", snr_db]


def ber(detector, snr_db, link=LINK, device=None, frames=640):
    return count(detector, snr_db, range(frames), link, device).bit_errors / (frames * link.bits)


def link_of(matrix, modulation="16qam"):
    rx, tx = matrix.shape[-2:]
    return Link(tx, rx, modulation, "file", channels=ChannelSet.of(matrix.reshape(-1, rx, tx)))


def excess(detector, snr_db, link=LINK, device=None, frames=640):
    """Its BER over that of LMMSE on the same draws, which leaves little room for chance."""
    ours, lmmse = (ber(d, snr_db, link, device, frames) for d in (detector, BASELINES["lmmse"]()))
    return ours / lmmse


@pytest.mark.parametrize("name", EVERY)
def test_errors_fall_from_guessing_to_none(detectors, name):
    assert 0.47 < ber(detectors[name], -100.0) < 0.53
    # The matched filter ignores interference; AMP and a short training may leave a floor.
    floor = {"mf": 0.12, "amp": 0.005, "detnet": 0.002}.get(name, 0)
    assert max(ber(detectors[name], snr_db) for snr_db in (60.0, 100.0)) <= floor


@pytest.mark.parametrize("name", EVERY)
def test_where_noise_dominates_all_are_close_to_lmmse(detectors, name):
    for snr_db, margin in (-10.0, 0.04), (-3.0, 0.12 if name == "mf" else 0.06):
        assert excess(detectors[name], snr_db) == pytest.approx(1, abs=margin)


@pytest.mark.parametrize("name", ["sic", "amp", "oamp", "ep", "kbest", "ml", "detnet"])
def test_a_nonlinear_detector_beats_lmmse(detectors, name):
    assert excess(detectors[name], 10.0, frames=6400) < 0.9


@pytest.mark.parametrize("fault", [lambda x: 0.6 * x, lambda x: x * (np.arange(6) > 0)[:, None]])
def test_those_margins_catch_a_wrong_scale_and_a_dead_output(fault):
    class Faulty(BASELINES["lmmse"]):
        def decide(self, reception):
            return Decision(fault(super().decide(reception).estimates))

    assert excess(Faulty(), -3.0) > 1.06


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("snr_db", [-10.0, 20.0, 60.0, 100.0])
@pytest.mark.parametrize("name", EVERY)
def test_a_singular_channel_costs_only_the_streams_that_it_hides(detectors, name, snr_db):
    rng = np.random.default_rng(1)
    basis = np.linalg.qr(rng.normal(size=(20, 12, 3)) + 1j * rng.normal(size=(20, 12, 3))).Q
    devices = [None, "cpu"] if name in ON_TENSORS else [None]
    for mixing, hidden in [(np.diag([1, 0, 1]), 1), ([[1, 1, 0], [0, 0, 0], [0, 0, 1]], 2)]:
        for device in devices:
            case = detectors[name], snr_db, link_of(basis @ mixing), device, 320
            assert excess(*case) < 1.06 if snr_db < 0 else ber(*case) < 0.55 * hidden / 3


@pytest.mark.parametrize("name", EVERY)
def test_counts_do_not_depend_on_how_the_work_is_cut(detectors, name):
    edge = block_size(LINK)
    cuts = [edge - 150, edge - 149, edge - 70, edge + 1, edge + 100]
    pieces = [counts(count(detectors[name], 4.0, range(*ends))) for ends in pairwise(cuts)]
    points = [(key, snr_db) for key in ("ep", "plug-in", name) for snr_db in (50.0, 4.0)]
    sent_away = pickle.loads(pickle.dumps(detectors))
    together = Chain(LINK, sent_away, 3).count(points, range(cuts[0], cuts[-1]))[name, 4.0]
    assert together.bit_errors > 50
    assert counts(together) == tuple(np.sum(pieces, axis=0))


@pytest.mark.parametrize("name", ON_TENSORS)
def test_the_tensor_path_of_gpus_decides_alike(detectors, name):
    links = [LINK, replace(LINK, channel="kronecker", tx_correlation=0.7)]
    if name != "detnet":
        links += [Link(3, 4, "bpsk"), Link(5, 7, "bpsk", detnet=True), Link(2, 3, "64qam")]
    for link in links:
        trials = range(block_size(link) - 200, block_size(link) + 100)  # Two blocks, joined.
        ours, theirs = (
            count(detectors[name], 3.0, trials, link, device) for device in (None, "cpu")
        )
        assert ours.bit_errors > 5
        assert theirs.bit_errors == pytest.approx(ours.bit_errors, abs=1)


@pytest.mark.parametrize("name", [name for name in EVERY if name != "plug-in"])
def test_shared_inputs_are_left_as_they_were(detectors, name):
    draw = Sampler(LINK).draw_block(0, 0)
    reception = Reception(LINK, draw.channel[..., :64], draw.noise[:, :64], np.ones(64, "f4"))
    shared = [reception.channel, reception.received, reception.gram(), reception.matched()]
    before = [values.copy() for values in shared]
    estimates = detectors[name].build(LINK, None)(reception).estimates
    assert tuple(estimates.shape) == (LINK.dimensions, 64)
    assert all(map(np.array_equal, shared, before))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", [name for name in BASELINES if name != "zf"])
def test_more_streams_than_antennas(detectors, name):
    assert excess(detectors[name], -10.0, Link(4, 2)) == pytest.approx(1, abs=0.04)
    for snr_db in (30.0, 60.0, 100.0):
        bounds = {"mf": 1.4, "oamp": 1.2, "kbest": 0.05, "ml": 0.05}
        bounds |= dict.fromkeys(["lmmse", "mmse-biased", "pic"], 1)
        most = bounds.get(name, 0.75)
        assert excess(detectors[name], snr_db, Link(4, 2)) <= most
