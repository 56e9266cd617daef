import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from mimo.errors import SpecError
from mimo.microsim.features import Features
from mimo.microsim.gate import Gate, fit_gate
from mimo.microsim.judges import judge_by_gate
from mimo.microsim.perceptron import Perceptron, fit_perceptrons
from mimo.microsim.recipe import case_pairs
from mimo.microsim.vote import hold_votes
from mimo.sttc.notation import parse_code

PAIR = parse_code("hong-4"), parse_code("2201/0022")


def test_network_predicts_as_scikit_learn_does():
    inputs = np.random.default_rng(0).normal(5, 3, size=(600, 4))
    labels, training = (inputs[:, 0] > 5) ^ (inputs[:, 1] > 5), np.arange(600) < 300
    (network,) = fit_perceptrons(inputs, labels, [training], seed=1)
    mlp = MLPClassifier((10, 6, 5), solver="lbfgs", max_iter=1000, random_state=1)
    theirs = make_pipeline(StandardScaler(), mlp).fit(inputs[training], labels[training])
    assert np.array_equal(network.accepts(inputs), theirs.predict(inputs))
    assert np.mean(network.accepts(inputs) == labels) > 0.9


def labelled_by_pair(pairs):
    """Rows whose label is a coin tossed once for each pair."""
    rng, pair = np.random.default_rng(0), np.repeat(np.arange(pairs), 8)
    zeros = np.zeros((len(pair), 2))
    codes = rng.normal(size=(pairs, 2, 8))[pair]
    features = Features(codes, zeros.astype(np.complex64), np.dstack([zeros] * 3), pair >= 0)
    return features, (rng.random(pairs) < 0.5)[pair], pair


def test_only_the_split_by_pair_exposes_learning_by_heart(gates):
    scores = fit_gate(gates["paper"].recipe, *labelled_by_pair(150)).scores
    assert scores.split_by_row > 0.9
    assert abs(scores.split_by_pair - 0.5) < 3.5 * 0.5 / np.sqrt(45)


def test_votes_that_are_all_right_cannot_be_learnt_from(gates):
    features, agrees, pair = labelled_by_pair(10)
    with pytest.raises(SpecError, match="right and wrong"):
        fit_gate(gates["paper"].recipe, features, np.ones_like(agrees), pair)


def test_only_the_symmetric_gate_ignores_the_order(gates):
    pairs = case_pairs(gates["paper"].recipe.scope, None, 40, 5, ())

    def mirrored(gate, a, b):
        one, other = judge_by_gate(gate, a, b, 30, 0), judge_by_gate(gate, b, a, 30, 0)
        opposite = None if one.first_wins is None else not one.first_wins
        return other == (opposite, one.trials)

    assert all(mirrored(gates["symmetric"], *pair) for pair in pairs)
    assert not all(mirrored(gates["paper"], *pair) for pair in pairs)


@pytest.mark.parametrize("threshold", [-9, 0.5, 1.3, 1.7, 9])
def test_the_loop_returns_the_first_accepted_vote(gates, threshold):
    # This network accepts a channel whose last input, Im h2, is above the threshold.
    inputs = len(gates["paper"].network.mean)
    weights, biases = [np.eye(inputs)[:, -1:]], [np.array([-threshold])]
    network = Perceptron(np.zeros(inputs), np.ones(inputs), weights, biases, 0)
    gate = replace(gates["paper"], network=network)

    votes = hold_votes(gate.recipe.scope, *PAIR, range(333), 0, "test")
    accepted = np.flatnonzero(votes.channel[:, 0, 1].imag > threshold)
    for trials in (1, 5, 21, 333):
        found = len(accepted) and accepted[0] < trials
        expected = (votes.first_wins[accepted[0]], accepted[0] + 1) if found else (None, trials)
        assert judge_by_gate(gate, *PAIR, trials, 0) == expected


def test_a_file_survives_reading_and_an_editor(gates, gate_files):
    content = gate_files["symmetric"].read_bytes()
    assert gates["symmetric"].to_bytes() == content
    resaved = json.dumps(json.loads(content), indent=1).replace("\n", "\r\n").encode("utf-8-sig")
    assert Gate.from_bytes(resaved, "x").gate_id == gates["symmetric"].gate_id


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda content: content[:-50], "damaged"),
        (lambda content: b"", "damaged"),
        (lambda content: b"PK\x03\x04\xff\xfe\x80", "damaged"),
        (lambda content: b"[1, 2]", "damaged"),
        (lambda content: b"{}", "damaged"),
        (lambda content: content.replace(b'"rx": 1', b'"rx": 2'), "checksum"),
        (lambda content: content.replace(b'"version": ', b'"version": 9'), "version"),
    ],
)
def test_a_damaged_file_is_refused_by_name(gate_files, damage, cause):
    with pytest.raises(SpecError, match=f"mine.json.*{cause}"):
        Gate.from_bytes(damage(gate_files["paper"].read_bytes()), "mine.json")


def test_judging_does_not_import_scikit_learn(gate_files):
    script = (
        "import sys; from mimo.studies.microsim.pair import microsim_compare;"
        "result = microsim_compare('liao-4', '2000/0000', gate=sys.argv[1], out=None);"
        "print(result.winner, 'sklearn' in sys.modules)"
    )
    command = [sys.executable, "-c", script, gate_files["symmetric"]]
    assert subprocess.check_output(command, text=True).split() == ["first", "False"]
