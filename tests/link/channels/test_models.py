"""What every channel model promises, to detectors, training and trellis codes alike."""

import csv
import json
import pickle
from dataclasses import replace
from functools import partial
from importlib.resources import files
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from scipy.special import j0

from mimo.detection.chain import Chain
from mimo.detection.classical.baselines import parse_baseline
from mimo.errors import SpecError
from mimo.kernels.lanes import from_lanes
from mimo.link.batches import Batches
from mimo.link.channels.channel_set import ChannelSet
from mimo.link.channels.models import MODELS
from mimo.link.fading import frame_sampler
from mimo.link.spec import VERSION_1_FIELDS, Link
from mimo.link.stored import stored_link
from mimo.stats.draws import block_key
from mimo.stats.streams import BlockStream, FrameStream
from mimo.sttc.chain import count_errors
from mimo.sttc.notation import parse_code

FRAMES = 6400
TOLERANCE = 4.5 / np.sqrt(FRAMES)  # A product of two entries has a variance of about 1 or less.
KEY = block_key(0, "contract")
MATRICES = ChannelSet.of(np.random.default_rng(0).normal(size=(10, 3, 2, 2)) @ [3, 3j])
CORRELATED = {"tx_correlation": 0.8, "rx_correlation": 0.4}
WIDE = "delay_spread=3e-7,spacing=240e3"
LINKS = [
    Link(2, 3),
    Link(2, 3, channel="kronecker", **CORRELATED),
    Link(2, 3, channel="awgn"),
    Link(2, 3, channel="fixed", tx_correlation=0.55),
    Link(2, 3, channel="file", channels=MATRICES),
    *(
        Link(2, 3, channel=channel, **correlations)
        for channel in ("rician:k=1.5", "nakagami:m=2", f"tdl-a:{WIDE}", f"tdl-d:{WIDE}")
        for correlations in ({}, CORRELATED)
    ),
    *(Link(2, 3, channel=f"tdl-{letter}:{WIDE}") for letter in "bce"),
    *(Link(2, 3, channel=f"cdl-{letter}:{WIDE}") for letter in "abcde"),
]
every_link = pytest.mark.parametrize("link", LINKS, ids=str)


def table(link):
    """The rows of the link's profile, with each one's share of the power."""
    name = link.model.name
    lines = files("mimo.link.channels").joinpath(f"{name[:3]}.csv").read_text().splitlines()
    rows = [row for row in csv.DictReader(lines[1:]) if row["profile"] == name]
    powers = np.array([10 ** (float(row["power_db"]) / 10) for row in rows])
    return list(zip(rows, powers / powers.sum(), strict=True))


def array_covariance(row, end, size):
    """Between the elements at one end of a CDL link, from the rays of one row."""
    offsets = [0.0447, 0.1413, 0.2492, 0.3715, 0.5129, 0.6797, 0.8844, 1.1481, 1.5195, 2.1551]
    offsets = np.r_[offsets, np.negative(offsets)] * (row["fading"] != "los")
    azimuth, zenith = (
        np.radians(float(row[f"{angle}o{end}"]) + float(row[f"c_{angle}s{end}"]) * offsets)
        for angle in "az"
    )
    along_y = np.outer(np.sin(azimuth), np.sin(zenith)).ravel()
    steering = np.exp(1j * np.pi * np.outer(np.arange(size), along_y))
    return steering @ steering.conj().T / len(along_y)


def second_moments(link, subcarriers_apart=0, scattered=1.0):
    """E h h' of the flattened H, by the definitions. `scattered` scales all but a line of sight."""
    name, size = link.model.name, link.rx * link.tx
    rx, tx = (
        r ** abs(np.subtract.outer(np.arange(n), np.arange(n)))
        for r, n in ((link.rx_correlation, link.rx), (link.tx_correlation, link.tx))
    )
    if name == "file":
        flat = MATRICES.matrices.reshape(-1, size)
        return flat.T @ flat.conj() / len(flat)
    if name == "awgn":
        h = np.sqrt([[1.5, 0], [0, 3], [1.5, 0]])
        return np.outer(h, h)
    if name == "fixed":
        h = np.eye(link.rx, link.tx) @ np.linalg.cholesky(tx).T * np.sqrt(link.rx)
        return np.outer(h, h)
    if name[:3] not in ("tdl", "cdl"):
        k = getattr(link.model, "k", 0)
        return (k + scattered * np.kron(rx, tx)) / (k + 1)
    total = 0
    for row, power in table(link):
        if name[:3] == "cdl":
            space = np.kron(array_covariance(row, "d", 3), array_covariance(row, "a", 2))
        else:
            space = np.ones((size, size)) if row["fading"] == "los" else np.kron(rx, tx)
        turn = np.exp(-2j * np.pi * subcarriers_apart * 240e3 * 3e-7 * float(row["delay"]))
        total = total + power * space * turn * (1 if row["fading"] == "los" else scattered)
    return total


def assert_moments(link, first, second, expected, tolerance=TOLERANCE):
    """Compare two sets of H, each of shape (frames, rows, tx), in the antennas' own basis."""
    basis = link.model.receive_basis(link)
    basis = np.eye(link.rx) if basis is None else basis
    first, second = ((basis @ h[:, : basis.shape[1]]).reshape(len(h), -1) for h in (first, second))
    np.testing.assert_allclose(first.T @ second.conj() / len(first), expected, atol=tolerance)


def frames_of(link, uses, trials=range(FRAMES)):
    lanes = frame_sampler(link, uses)(partial(FrameStream, KEY, trials))
    assert lanes.shape[1:] == (link.distinct_channels(uses), link.rx, link.tx, 2, 32)
    return from_lanes(lanes, len(trials)) @ np.array([1, 1j])


def on_arrays(link):
    return link.model.sampler(link, 2.0, np.asarray)(BlockStream(KEY, FRAMES))


def on_tensors(link):
    generator = torch.Generator().manual_seed(0)
    stream = SimpleNamespace(
        normal=lambda *shape, deviation=1: (
            deviation * torch.randn(*shape, FRAMES, generator=generator)
        ),
        integers=lambda stop: torch.randint(stop, (FRAMES,), generator=generator),
    )

    def place(values):
        return torch.as_tensor(values, dtype=torch.float32 if values.dtype.kind == "f" else None)

    return link.model.sampler(link, 2.0, place)(stream).numpy()


def test_every_model_is_covered():
    assert {link.model.name for link in LINKS} == MODELS.keys()


@pytest.mark.parametrize("draw", [on_arrays, on_tensors])
@every_link
def test_power_and_correlation_in_space(link, draw):
    h = np.moveaxis(draw(link), -1, 0) @ np.array([1, 1j]) / 2
    assert np.square(abs(h)).sum() / (FRAMES * 6) == pytest.approx(1, abs=0.04)
    assert_moments(link, h, h, second_moments(link))


@every_link
def test_training_meets_the_same_channel(link):
    if link.channels:
        link = replace(link, channels=replace(MATRICES, split="all", held_out=np.zeros(10, bool)))
    batch = Batches(link).draw(torch.zeros(FRAMES), torch.Generator().manual_seed(0))
    gram = batch.gram.mean(0).numpy()
    expected = np.einsum("rsrt->ts", second_moments(link).reshape(3, 2, 3, 2)) / 3
    np.testing.assert_allclose(gram[::2, ::2] + 1j * gram[1::2, ::2], expected, atol=TOLERANCE)


@every_link
def test_correlation_in_frequency(link):
    h = frames_of(replace(link, length=9), 9)
    assert h.shape[1] == (9 if link.model.name[:3] in ("tdl", "cdl") else 1)
    for later, earlier in (0, 0), (8, 8), (1, 0), (5, 2), (8, 0):
        pair = h[:, later % h.shape[1]], h[:, earlier % h.shape[1]]
        assert_moments(link, *pair, second_moments(link, later - earlier))


@every_link
def test_fast_fading_scatters_afresh_in_each_use(link):
    h = frames_of(replace(link, length=2, fading="fast"), 2)
    assert_moments(link, h[:, 1], h[:, 1], second_moments(link))
    mean = MATRICES.matrices.mean(0).ravel()
    expected = np.outer(mean, mean.conj()) if link.channels else second_moments(link, scattered=0)
    assert_moments(link, h[:, 1], h[:, 0], expected)


@every_link
def test_correlation_in_time(link):
    if link.model.name not in ("iid", "kronecker", "rician", "nakagami"):
        with pytest.raises(SpecError, match="--doppler has no meaning"):
            replace(link, doppler=0.02)
        return
    h = frames_of(replace(link, length=60, doppler=0.02), 61)
    for later, earlier in (0, 0), (60, 60), (7, 0), (50, 31), (60, 30), (60, 0):
        clarke = j0(2 * np.pi * 0.02 * (later - earlier))
        assert_moments(link, h[:, later], h[:, earlier], second_moments(link, scattered=clarke))


@every_link
def test_a_frame_depends_neither_on_its_batch_nor_on_a_tail(link):
    ways = [{}, {"fading": "fast"}] + [{"doppler": 0.02}] * link.model.can_drift
    for long in (replace(link, length=20, **way) for way in ways):
        alone, among = frames_of(long, 21, range(45, 50)), frames_of(long, 28, range(100))
        np.testing.assert_array_equal(alone, among[45:50, :21])


@every_link
def test_counts_are_the_same_however_workers_share_the_frames(link):
    def errors(link, trials):
        chain = Chain(link, {"it": parse_baseline("lmmse")})
        coded = count_errors([parse_code("tarokh-4")], replace(link, length=8), [-3, 70], trials)
        return np.r_[chain.count([("it", 0.0)], trials)["it", 0.0].bit_errors, coded[0, :, 1]]

    whole, shipped = errors(link, range(200)), pickle.loads(pickle.dumps(link))
    assert (whole > 0).tolist() == [True, True, False]
    assert (whole == errors(shipped, range(77)) + errors(shipped, range(77, 200))).all()


@every_link
def test_stored_columns_lead_back_to_the_link(link):
    traits = {"tx": 2, "rx": 3, "channel": link.channel_name, **link.settings}
    assert stored_link(traits) == (None if link.channels else link)


@every_link
def test_only_independent_gaussian_entries_take_the_shortcuts(link):
    is_white = np.allclose(second_moments(link), np.eye(6)) and link.model.name != "nakagami"
    assert link.is_triangular == is_white
    assert link.has_gamma_fade == link.has_rayleigh_outage == (link == Link(2, 3))
    assert replace(link, fading="fast").has_independent_rayleigh_uses == is_white
    assert not replace(link, pilots=2).has_rayleigh_outage


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"channel": "rician:k=-1"}, "a ratio, not in dB"),
        ({"channel": "rician:k=nan"}, "out of range"),
        ({"channel": "nakagami:m=0.4"}, "0.5 to 1000"),
        ({"channel": "tdl-a:delay_spread=100"}, "in seconds"),
        ({"channel": "cdl-a:spacing=30"}, "in hertz"),
        ({"channel": "cdl-a", "rx_correlation": 0.5}, "has no meaning"),
        ({"channel": "cdl-a", "fading": "fast", "length": 10**5}, "too long"),
        ({"channel": "rician", "modulation": "bpsk", "detnet": True}, "are real"),
        ({"csi_error": 0.1, "modulation": "bpsk", "detnet": True}, "no estimation error"),
    ],
)
def test_bad_settings_are_refused(given, words):
    with pytest.raises(SpecError, match=words):
        Link(2, 2, **given)


def test_one_model_has_one_spelling():
    assert Link(1, 1, channel="Rician").channel == "rician:k=3"
    assert Link(1, 1, channel="rician:k=-0.0").channel == "rician:k=0"
    assert Link(1, 1, channel="CDL-A:spacing=3e4, delay_spread=1e-7").channel == "cdl-a"


def test_a_later_field_joins_the_key_only_when_it_is_set():
    assert json.loads(Link(2, 2).key).keys() == set(VERSION_1_FIELDS)
    assert json.loads(Link(2, 2, length=5).key).keys() == {*VERSION_1_FIELDS, "length"}
