import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

import mimo

RUN = {"snr": 10, "frames": 200, "backend": "inline", "gpu": False}
NET = """
import numpy as np

class Net:
    def __init__(self, link, layers=1, widths=(1,), weights="", bias=True):
        self.scale = (-1) ** len(range(layers)) * sum(widths) * (1 if bias else -1)
        assert weights in ("", "best.npz")

    def __call__(self, y, h, noise_variance):
        return self.scale * (np.linalg.pinv(h) @ y[..., None])[..., 0]
"""


def lmmse(y, h, variance):
    gram = h.conj().mT @ h + variance[:, None, None] * np.eye(h.shape[-1])
    return np.linalg.solve(gram, h.conj().mT @ y[..., None])[..., 0]


class Ridge:
    def __init__(self, load):
        self.load, self.twice = load, 2 * load

    def __call__(self, y, h, noise_variance):
        return lmmse(y, h, noise_variance * self.load)


class Private:
    def __init__(self, regularization):
        self._load = regularization

    def detect(self, y, h, noise_variance):
        return lmmse(y, h, noise_variance * self._load)


def closure(load):
    def detect(y, h, noise_variance):
        return lmmse(y, h, noise_variance * load)

    return detect


@pytest.mark.parametrize(
    ("make", "name"),
    [
        (Ridge, "Ridge"),
        (closure, "detect"),
        (lambda load: Private(load).detect, "detect"),
        (lambda load: lambda y, h, v, load=load: lmmse(y, h, v * load), "<lambda>"),
    ],
)
def test_the_members_of_a_sweep_are_separate_curves(make, name):
    rates = {
        f"{name}(load={load})": mimo.detect(make(load), **RUN)[0]["ber"]
        for load in (np.float64(0.1), 1, 10)
    }
    loaded = mimo.load("results", name)
    assert dict(zip(loaded.curve, loaded.ber, strict=True)) == rates
    assert mimo.load(load=10).ber.tolist() == [rates[f"{name}(load=10)"]]


def test_networks_that_keep_no_setting_are_told_apart_by_their_size():
    class Deep(torch.nn.Module):
        def __init__(self, layers):
            super().__init__()
            self.gains = torch.nn.Parameter(torch.ones(layers))

        def forward(self, y, h, noise_variance):
            return self.gains.prod() * y

    for layers in 2, 3:
        mimo.detect(Deep(layers), **RUN)
    assert mimo.load().curve.tolist() == ["Deep(parameters=2)", "Deep(parameters=3)"]


def test_a_folder_from_before_labels_shows_the_version_that_it_names():
    for detector in lmmse, lambda y, h, v: -lmmse(y, h, v):
        mimo.detect({"mine": detector}, **RUN)
    shutil.rmtree("results/labels")
    assert (mimo.load().ber > 0.5).tolist() == [True]
    first = mimo.load(all_versions=True).query("not newest").curve_id.item()
    Path("results/versions").mkdir()
    Path("results/versions/a15f435524dcf7b8.txt").write_text(f"{first}\n")
    assert mimo.load().curve_id.tolist() == [first]


def test_a_sweep_under_one_label_keeps_its_members():
    for load in 0.1, 1:
        mimo.detect({"mine": Ridge(load)}, **RUN)
    assert mimo.load().curve.tolist() == ["mine (load=0.1)", "mine (load=1)"]


def test_settings_from_the_shell(cli):
    Path("net.py").write_text(NET)
    even = ["net.py:Net:layers=2e0", "net:Net:widths=[2, -1],weights=best.npz,bias=false"]
    rows = json.loads(
        cli("detect", "zf", *even, "net.py:Net:layers=5", "--snr", 5, "--json").stdout
    )
    right, *others = (row["bit_errors"] for row in rows)
    assert others == [right, right, 8000 - right]
    assert len(mimo.load("results", "net.py:Net")) == 2

    for settings, message in [
        ("layer=5", "Its settings are layers, widths, weights, bias"),
        ("layers=five", "layers cannot be 'five'"),
        ("layers=5,10", "layers cannot be '5,10'"),
        ("layers=1,layers=2", "twice"),
    ]:
        refusal = cli("detect", f"net.py:Net:{settings}")
        assert refusal.exit_code == 2
        assert message in refusal.stderr


def test_a_curve_answers_to_every_label_that_it_was_run_under():
    for label in "draft", "Proposed":
        mimo.detect({label: lmmse}, **RUN)
    mimo.detect(["zf", {"Linear": "zf"}], **RUN)
    Path("mine.txt").write_text("Mine = 0021/2100")
    for code in "tarokh-4", "mine.txt":
        mimo.sttc_simulate(code, snr=10, frames=10)
    for label in "draft", "Proposed", "zf", "Linear", "tarokh-4", "Mine":
        assert mimo.load("results", label).curve.tolist() == [label]
    assert sorted(mimo.load().curve) == ["Mine", "Proposed", "zf"]


def test_an_edit_replaces_a_curve_only_under_the_label_that_it_is_run_under(caplog):
    def edited(y, h, noise_variance):
        return -lmmse(y, h, noise_variance)

    for label, detector in ("draft", lmmse), ("Proposed", lmmse), ("Proposed", edited):
        mimo.detect({label: detector}, **RUN)
    assert dict(mimo.load().set_index("curve").ber > 0.5) == {"draft": False, "Proposed": True}
    assert not caplog.records

    assert (mimo.load("results", "Proposed").ber > 0.5).tolist() == [True]
    (notice,) = caplog.records
    assert notice.levelname == "WARNING"  # Python prints no lower level unasked.
    assert "all_versions=True" in notice.message


def test_a_study_file_tests_every_model_of_a_sweep():
    Path("s.toml").write_text("""
        tx = [2, 3]
        rx = 4
        gpu = false
        backend = "inline"

        [[step]]
        command = "detnet train"
        name = "net"
        layers = [2, 3]
        steps = 1
        batch = 8

        [[step]]
        command = "detect"
        detectors = ["net", "zf"]
        snr = 5
        frames = 50

        [[step]]
        command = "show"
        curves = "net"
    """)
    shown = mimo.run("s.toml").results[-1]
    assert [(row["label"], row["tx"]) for row in shown] == [
        (f"net-tx-{tx}-layers-{layers}", tx) for tx in (2, 3) for layers in (2, 3)
    ]
    assert len({row["version"] for row in shown}) == 4
