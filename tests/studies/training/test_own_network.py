"""`mimo train` on a user's torch module."""

import json
import shutil
import sys
from importlib import import_module
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

import mimo
from mimo.learning.spec import TrainingSpec
from mimo.learning.trainer import Trainer
from mimo.studies.training.own import own_network
from tests.learning import own_networks
from tests.studies.training.test_command import refusal

LINK = {"tx": 2, "rx": 8, "modulation": "16qam"}
QUICK = {**LINK, "steps": 60, "batch": 64, "learning_rate": 0.1}
TINY = {**LINK, "steps": 4, "batch": 8}
TEST = ["--snr", "10", "--frames", "100"]
LINKS = [
    {"tx": 2, "rx": 6, "modulation": "bpsk"},
    {"link": "detnet", "tx": 3, "rx": 8},
    {"link": "detnet-fixed", "tx": 3, "rx": 8},
    {"tx": 2, "rx": 4, "modulation": "16qam", "pilots": 2, "rx_correlation": 0.5},
    {"tx": 3, "rx": 2},
]


@pytest.fixture(autouse=True)
def mine():
    return Path(shutil.copy(own_networks.FILE, "mine.py"))


def write(body, base="Complex"):
    Path("net.py").write_text(f"import torch\nfrom mine import *\nclass Net({base}):\n{body}\n")
    return "net.py:Net"


@pytest.mark.parametrize(
    ("name", "layers"), [("Logits", 6), ("Complex", 1), ("Symbols", 1), ("Stacked", 5)]
)
def test_each_form_of_result_is_trained_logged_and_scored(name, layers):
    trained = mimo.train(f"mine.py:{name}", **QUICK, snr=8)

    log = pd.read_parquet("results/training")
    assert set(log.layer) == set(range(1, layers + 1))
    assert trained.ber < log.ber.iloc[layers - 1] / 3
    own, ep = mimo.detect([name, "ep"], snr=8, frames=20_000, backend="inline")
    # The log's 4000 vectors hold over 400 wrong bits.
    assert trained.ber == pytest.approx(own["ber"], rel=0.15)
    assert trained.ep_ber == pytest.approx(ep["ber"], rel=0.15)


@pytest.mark.parametrize("link", LINKS, ids=str)
@pytest.mark.parametrize("network", ["mine.py:Logits", "mine.py:Symbols", "detnet:layers=2"])
def test_training_meets_the_vectors_that_tests_do(network, link):
    if "link" in link and network.endswith("Symbols"):
        network = "mine.py:Stacked"  # These links are real.
    trained = mimo.train(network, **link, snr=0, steps=2, batch=8)
    own, ep = mimo.detect([trained, "ep"], snr=0, frames=20_000, backend="inline")
    for found, row in (trained.ber, own), (trained.ep_ber, ep):
        # The interval of 20,000 frames, widened to over four deviations of 4000.
        assert found == pytest.approx(row["ber"], abs=2.6 * (row["ber_high"] - row["ber_low"]))
    assert f"EP on the same fresh vectors: {trained.ep_ber:.2e}" in str(trained)


def test_the_noise_is_given_in_the_unit_that_a_parameter_names():
    network = write(
        "    def forward(self, y, h, sigma2, noise_std, snr_db, snr_linear):\n"
        "        self.seen = torch.stack([sigma2, noise_std, snr_db, snr_linear])\n"
        "        return super().forward(y, h, sigma2)"
    )
    trainer = Trainer(TrainingSpec.of_own(*own_network(network), mimo.Link(2, 4), (20, 20)))
    trainer.next_gradient()
    assert trainer.network.module.seen[:, 0].tolist() == pytest.approx([0.01, 0.1, 20, 100])


def test_a_resumed_run_ends_with_the_same_weights(interrupt):
    state = torch.get_rng_state()
    interrupt(3, "mine.py:Restless", **TINY | {"steps": 7})
    resumed, whole = (
        mimo.load_model(mimo.train("mine.py:Restless", **TINY | {"steps": 7}, out=out).model)
        for out in ("results", "whole")
    )
    np.testing.assert_equal(resumed.weights, whole.weights)
    assert torch.equal(torch.get_rng_state(), state)
    assert mimo.detect(resumed, snr=10, frames=100, backend="inline")[0]["ber"] < 0.5


def test_its_own_loss_and_optimiser_make_the_step():
    network = write(
        "    def loss(self, output, sent):\n"
        "        return 3 * self.turn.real - 4 * self.turn.imag\n"
        "    def optimizer(self, learning_rate):\n"
        "        return torch.optim.SGD([self.turn], learning_rate / 10)"
    )
    trained = mimo.train(network, **TINY, learning_rate=0.25, schedule="constant")
    module = mimo.load_model(trained.model).network()
    assert type(module).__name__ == "Net"
    assert module.turn.item() == pytest.approx(0.5j - 4 * 0.025 * (3 - 4j))


@pytest.mark.parametrize("link", [LINK, {"link": "detnet", "tx": 3, "rx": 8}], ids=str)
def test_the_model_decides_a_users_own_arrays(link):
    network = write(
        "    def forward(self, y, h, noise_variance):\n"
        "        return self.turn.abs() * (slope(y, h, 0 * h[:, 0]) + noise_variance[:, None])"
    )
    trained = mimo.train(network, **link, steps=1, batch=8)
    model = mimo.load_model(trained.model)
    dtype = torch.complex64 if model.link.parts == 2 else torch.float32
    y, h = torch.randn(9, 8, dtype=dtype), torch.randn(9, 8, link["tx"], dtype=dtype)
    variance = torch.rand(9)
    found = mimo.detector(trained, output="estimates")(y, h, variance)
    torch.testing.assert_close(found, model.network()(y, h, variance).detach())


@pytest.mark.parametrize("modulation", ["bpsk", "64qam"])
def test_llrs_are_trained_on_the_bits_sent(cli, modulation):
    link = mimo.Link(2, 8, modulation)
    options = {"link": link, "steps": 2, "batch": 8, "snr": 0 if modulation == "bpsk" else 15}
    if modulation == "bpsk":
        assert "gives_llrs" in refusal(cli("train", "mine.py:Llrs", "--modulation=bpsk"))
    trained = mimo.train(write("    gives_llrs = True", "Llrs"), **options)
    model, sample = mimo.load_model(trained.model), link.sample(4000, options["snr"])
    y, h, variance = (torch.tensor(each).to(torch.complex64) for each in sample[:3])
    points = torch.tensor(link.constellation.points).to(torch.complex64)
    with torch.no_grad():
        llrs = model.network()(y, h, variance.real, points)
    entropy = torch.nn.BCEWithLogitsLoss()(llrs, torch.tensor(sample.bits).float())

    found = mimo.detector(trained, output="llrs")(*sample[:3])
    np.testing.assert_allclose(found, llrs, atol=1e-3, rtol=1e-3)
    np.testing.assert_equal(mimo.detector(trained, output="bits")(*sample[:3]), found > 0)
    assert trained.ber == pytest.approx(np.mean((found > 0) != sample.bits), rel=0.4)
    assert model.history[2][0, 0] == pytest.approx(entropy.item(), rel=0.4)

    own = "    def loss(s, output, bits): return torch.nn.BCEWithLogitsLoss()(output, bits)"
    again = mimo.train(write(f"    gives_llrs = True\n{own}", "Llrs"), **options)
    np.testing.assert_allclose(mimo.load_model(again.model).history[2], model.history[2], 1e-4)


SLOPE = "    def loss(self, output, sent):\n        return -self.turn.real\n"


def test_its_own_scheduler_sets_the_rate_and_is_resumed(interrupt):
    network = write(
        f"{SLOPE}    def optimizer(self, learning_rate, steps):\n"
        "        sgd = torch.optim.SGD([self.turn], learning_rate)\n"
        "        return sgd, torch.optim.lr_scheduler.LambdaLR(sgd, lambda t: (t + 1) / steps)"
    )
    interrupt(2, network, **TINY, learning_rate=0.1)
    trained = mimo.train(network, **TINY, learning_rate=0.1)
    assert mimo.load_model(trained.model).network().turn.real.item() == pytest.approx(0.25)


def test_an_optimiser_that_the_constructor_made_is_used():
    network = write(
        f"{SLOPE}    def __init__(self):\n        super().__init__()\n"
        "        self.optimizer = torch.optim.SGD([self.turn], 0.5)"
    )
    trained = mimo.train(network, **TINY, schedule="constant")
    assert mimo.load_model(trained.model).network().turn.real.item() == pytest.approx(2)


def test_a_network_may_choose_its_depth():
    network = write(
        "    def forward(self, y, h, v):\n"
        "        return [super().forward(y, h, v)] * (3 if self.turn == 0.5j else 2)"
    )
    trained = mimo.train(network, **TINY)
    loss, ber = mimo.load_model(trained.model).history[4]
    assert (loss > 0).tolist() == [True, True, False]
    assert ber.tolist() == [trained.ber] * 3


def test_its_loss_gets_only_the_form_that_it_has_in_training():
    loss = "    def loss(s, output, labels): return torch.nn.CrossEntropyLoss()(output.mT, labels)"
    own = mimo.train(write(loss, "Symbols"), **TINY)
    usual = mimo.train("mine.py:Symbols", **TINY)
    np.testing.assert_allclose(*(mimo.load_model(t.model).history[4] for t in (own, usual)), 1e-4)


@pytest.mark.parametrize(
    ("modulation", "result", "named"),
    [
        ("16qam", "x", None),
        ("16qam", "x.conj()", "conjugates"),
        ("16qam", "x * 10**0.5", "levels 1, 3"),
        ("16qam", "x if self.training else x * torch.nan", "NaN"),
        ("qpsk", "-9 * torch.view_as_real(x)", None),
        ("qpsk", "9 * torch.view_as_real(x)", "opposite sign"),
        ("bpsk", "-9 * x.real", "gives_llrs"),
    ],
)
def test_a_model_that_follows_another_convention_is_told_so(caplog, modulation, result, named):
    network = write(
        "    def forward(self, y, h, v):\n"
        "        x = torch.linalg.solve(h.mH @ h, h.mH @ y[..., None])[..., 0] + 0 * self.turn\n"
        f"        return {result}"
    )
    mimo.train(network, **TINY | {"modulation": modulation})
    assert ("may mislead" in caplog.text) == bool(named)
    assert (named or "") in caplog.text


def test_buffers_are_not_counted_as_parameters():
    assert mimo.train("mine.py:Restless", **TINY).parameters == 2 * 2 + 2 * 16


def test_it_is_compared_plotted_and_reported(cli):
    flags = ["--steps=2", "--snr=0:2", "--against=zf", "--against=ep:iterations=2", "--json"]
    result = json.loads(cli("train", "mine.py:Complex", *flags, "--backend=inline").stdout)
    curves = {(row["curve"], row["snr_db"]) for row in result["curves"]}
    assert curves == {(c, snr) for c in ("Complex", "zf", "ep:iterations=2") for snr in (0, 1, 2)}
    assert "mine.py:Complex, on 4x4" in Path(mimo.write_report().file).read_text()
    assert "Did you mean 'lmmse'" in refusal(cli("train", "mine.py:Logits", "--against=lmse"))
    assert len(list(Path("results/models").glob("*.npz"))) == 1


def test_a_model_is_known_by_its_code_and_settings_but_not_their_folder(mine):
    first = mimo.train("mine.py:Logits", **TINY)
    shallow = mimo.train("mine.py:Logits:layers=2", **TINY)
    assert (shallow.parameters, shallow.label) == (4, "mine.py:Logits:layers=2")
    Path("moved").mkdir()
    mine = mine.rename("moved/mine.py")
    again = mimo.train("moved/mine.py:Logits", **TINY)
    assert (again.reused, again.model) == (True, first.model)
    assert mimo.load_model(first.model).network().steps.shape == (6,)

    mine.write_text(mine.read_text().replace("0.1 + 0.01", "0.2 + 0.01"))
    assert mimo.train("moved/mine.py:Logits", **TINY).model != first.model


def test_a_class_is_trained_like_its_name(monkeypatch):
    monkeypatch.syspath_prepend(".")
    monkeypatch.delitem(sys.modules, "mine", raising=False)
    kind = import_module("mine").Logits
    assert mimo.train(kind, **TINY).model == mimo.train("mine.py:Logits", **TINY).model

    class Local(kind):
        pass

    for network, advice in (Local, "file of its own"), (kind(), "subclass"):
        with pytest.raises(mimo.SpecError, match=advice):
            mimo.train(network)


def test_the_file_holds_no_code_and_loading_says_what_became_of_it(cli, mine):
    network = write("    pass")
    model, original = mimo.train(network, **TINY).model, mine.read_text()
    assert b"forward" not in Path(model).read_bytes()
    assert all(b"forward" not in each.tobytes() for each in np.load(model).values())

    for edit in "open('ran', 'w').close()\n", "def (\n":  # Of a module that net.py imports.
        mine.write_text(original + edit)
        assert "has changed" in refusal(cli("detect", "Net", *TEST))
    assert not Path("ran").exists()

    restyled = original.replace('"""Logits of', '"""The logits of').replace("(h.mH @", "( h.mH@")
    mine.write_text(f"# A remark.\n{restyled}", newline="\r\n")
    assert mimo.train(network, **TINY).reused
    Path("elsewhere").mkdir()
    for file in "net.py", "mine.py":
        shutil.move(file, "elsewhere")
    assert "net.py is missing" in refusal(cli("detect", "Net", *TEST))
    assert cli("report").exit_code == 0
    assert cli("detect", shutil.copy(model, "elsewhere"), *TEST).exit_code == 0


@pytest.mark.parametrize(
    ("body", "named"),
    [
        ("def forward(s, y, h, v): return y", "returned shape (3, 8)"),
        ("def forward(s, y, h, v): return torch.cat([h.real, h.imag], 2)[:, 0]", "real_model"),
        ("def forward(s, y, h, v): return h[:, 0].real", "should be complex"),
        ("def forward(s, y, h, v): return {'x': y}", "returned a dict"),
        ("def forward(s, y, h, v): return h[:, 0], h[:, 0].abs()", "returned a tuple"),
        ("def forward(s, y, h, v): return torch.ones(3, 2, 4).softmax(2)", "probabilities"),
        ("def get_extra_state(s): return {}", "'_extra_state' in its state_dict"),
        (
            "def optimizer(s): return torch.optim.lr_scheduler.StepLR("
            "torch.optim.SGD([s.turn]), 2).optimizer",
            "scheduler that training cannot see",
        ),
        ("def forward(s, y, h, v): return h[:, 0]", "none of its parameters"),
        ("def forward(s, y, h, v): return s.turn * h[:, 0] / 0", "not finite"),
        ("def forward(s, y, h, v): return (s.turn * h[:, 0]).exp().add_(1)", "inplace"),
        ("def forward(s, y, h, v): return 1 / 0", "net.py, line 4"),
        ("def loss(s, output, sent): return (output - sent).abs()", "one number"),
        ("def optimizer(s, rate): return 'adam'", "not a torch.optim.Optimizer"),
        ("def optimizer(s, rate): return torch.optim.LBFGS([s.turn])", "closure"),
        ("def __init__(s, width): pass", "'width'"),
    ],
)
def test_a_faulty_network_is_refused_before_any_worker_starts(cli, body, named):
    result = cli("train", write(f"    {body}"), "--tx=2", "--rx=8", "--workers=2")
    assert result.exit_code == 2
    assert named in result.stderr


@pytest.mark.parametrize(
    ("network", "named"),
    [
        ("mine.py", "mine.py:Net"),
        ("gone.py:Net", "no file 'gone.py'"),
        ("mine.py:Gone", "defines slope, Logits"),
        ("mine.py:slope", "torch.nn.Module"),
        ("mine.py:Logits:depth=2", "Its settings are layers"),
    ],
)
def test_a_bad_name_is_refused(cli, network, named):
    assert named in refusal(cli("train", network))
