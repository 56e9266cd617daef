"""Follow the architecture page: its own code adds a channel model, a detector and a network."""

import re
import runpy
import sys
from pathlib import Path
from types import ModuleType

import pytest
from scipy import stats

import mimo
from mimo.detection.classical.baselines import BASELINES
from mimo.learning.networks import NETWORKS, Listing
from mimo.link.channels.models import MODELS
from mimo.sttc.chain import count_errors
from mimo.sttc.notation import parse_code

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs/architecture.md").read_text()
CHANNEL, DETECTOR, NETWORK, LISTING = re.findall(r"```py\n(.*?)```", PAGE, re.DOTALL)


@pytest.fixture
def new_file(monkeypatch):
    def add(name, text):
        monkeypatch.setitem(sys.modules, name, module := ModuleType(name))
        exec(text, vars(module))
        return module

    return add


@pytest.fixture
def box(new_file, monkeypatch):
    kind = new_file("mimo.detection.classical.box", DETECTOR).Box
    monkeypatch.setitem(BASELINES, kind.name, kind)
    return kind


def test_the_channel_model_serves_detectors_training_and_codes(new_file, monkeypatch):
    monkeypatch.setitem(MODELS, "unfaded", new_file("mimo.link.channels.unfaded", CHANNEL).Unfaded)
    link = {"channel": "unfaded:power=2", "tx": 1, "rx": 1, "modulation": "bpsk"}
    model = mimo.detnet_train(**link, layers=2, steps=20, gpu=False)
    rows = mimo.detect(["zf", model], snr=0, frames=20_000, gpu=False, backend="inline")
    for row in rows:
        assert stats.binomtest(row["bit_errors"], 20_000, stats.norm.sf(2)).pvalue > 1e-4
    assert set(mimo.load().channel) == {"unfaded:power=2"}

    plain = mimo.Link(1, 1, channel="unfaded:power=2", length=10)
    wrong = count_errors([parse_code("[1]", 2)], plain, [0], range(2000))[0, 0, 1]
    assert stats.binomtest(int(wrong), 20_000, stats.norm.sf(2)).pvalue > 1e-4


@pytest.mark.usefixtures("box")
def test_the_detector_is_named_with_its_settings():
    names = ["box:iterations=1", "mf", "zf", "box:iterations=50", "ml"]
    one_step, mf, zf, many_steps, ml = mimo.detect(names, snr=12, frames=4000, gpu=False)
    assert one_step["bit_errors"] == mf["bit_errors"]  # For QPSK, only the signs of H'y count.
    assert ml["ber_high"] < many_steps["ber_low"] < many_steps["ber_high"] < zf["ber_low"]
    with pytest.raises(mimo.SpecError, match="cannot have iterations=0"):
        mimo.detect("box:iterations=0")


@pytest.mark.filterwarnings("error")
def test_the_detector_keeps_the_contract(box):
    contract = runpy.run_path(str(ROOT / "tests/detection/test_contract.py"))
    detectors = {"box": box()}
    contract["test_errors_fall_from_guessing_to_none"](detectors, "box")
    contract["test_where_noise_dominates_all_are_close_to_lmmse"](detectors, "box")
    contract["test_the_tensor_path_of_gpus_decides_alike"](detectors, "box")
    contract["test_shared_inputs_are_left_as_they_were"](detectors, "box")
    assert 0.75 < contract["excess"](box(), 60.0, mimo.Link(4, 2)) < 0.9
    for snr_db in -10.0, 20.0, 100.0:
        singular = contract["test_a_singular_channel_costs_only_the_streams_that_it_hides"]
        singular(detectors, "box", snr_db)


def test_the_network_is_trained_and_scored(new_file, monkeypatch):
    new_file("mimo.learning.networks.descent", NETWORK)
    ((name, listing),) = eval(f"{{{LISTING}}}", {"Listing": Listing}).items()
    monkeypatch.setitem(NETWORKS, name, listing)
    trained = mimo.train("descent", tx=4, rx=8, steps=50, backend="inline")
    descent, matched_filter = mimo.detect(["descent", "mf"], snr=8, frames=4000, gpu=False)
    assert trained.parameters == 5
    assert descent["ber_high"] < matched_filter["ber_low"] / 2
