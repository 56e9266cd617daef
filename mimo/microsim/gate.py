"""A gate says which votes to trust. This is its fitting, and its file format."""

import json
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mimo.errors import SpecError
from mimo.microsim.features import Features
from mimo.microsim.perceptron import Perceptron, fit_perceptrons
from mimo.microsim.recipe import GATE_VERSION, Recipe
from mimo.stats.draws import block_rng, fingerprint

FORMAT = "mimo microsim gate"
TRAINING_SHARE = 0.7


@dataclass(frozen=True)
class Scores:
    """How well a gate tells right votes from wrong ones.

    Attributes:
        rows: Voted competitions in its dataset.
        pairs: The pairs of codes that they come from.
        agreement: The share of those votes that are right, which accepting all would score.
        split_by_row: Accuracy on 30% of the rows, held out. Their pairs were seen in training.
        split_by_pair: That of a second network, on the rows of 30% of the pairs, held out.
    """

    rows: int
    pairs: int
    agreement: float
    split_by_row: float
    split_by_pair: float


@dataclass(frozen=True, eq=False)
class Gate:
    """A fitted network, with what it was fitted on and how it scored."""

    recipe: Recipe
    network: Perceptron
    scores: Scores

    def accepts(self, features: Features) -> NDArray[np.bool_]:
        """Say for each vote whether the gate expects a simulation to agree with it."""
        return self.network.accepts(features.inputs(self.recipe.kind))

    @cached_property
    def gate_id(self) -> str:
        """Changes with the recipe and with any weight."""
        return fingerprint(self._plain())

    def to_bytes(self) -> bytes:
        """Write the gate as JSON."""
        header = {"format": FORMAT, "version": GATE_VERSION, "gate_id": self.gate_id}
        return json.dumps({**header, "gate": self._plain()}).encode()

    @classmethod
    def from_bytes(cls, content: bytes, name: str) -> "Gate":
        """Read what `to_bytes` wrote. `name` is for messages."""
        try:
            file = json.loads(content)
            if file["format"] == FORMAT and file["version"] != GATE_VERSION:
                raise ValueError(
                    f"its format version is {file['version']}, and ours is {GATE_VERSION}"
                )
            if fingerprint(file["gate"]) != file["gate_id"]:
                raise ValueError("its checksum is wrong")
        except (ValueError, KeyError, TypeError) as error:
            cause = error if type(error) is ValueError else "it is damaged, or is no gate at all"
            raise SpecError(
                f"Cannot use the gate file {name}: {cause}. Name another, or delete it and run "
                "`mimo microsim fit`."
            ) from error
        plain = file["gate"]
        arrays = plain["network"]
        network = Perceptron(
            np.array(arrays["mean"]),
            np.array(arrays["scale"]),
            [np.array(layer) for layer in arrays["weights"]],
            [np.array(layer) for layer in arrays["biases"]],
            arrays["iterations"],
        )
        return cls(Recipe.from_plain(plain["recipe"]), network, Scores(**plain["scores"]))

    def _plain(self) -> Any:
        return json.loads(json.dumps(asdict(self), default=np.ndarray.tolist))


def fit_gate(
    recipe: Recipe, features: Features, agrees: NDArray[np.bool_], pair: NDArray[np.int64]
) -> Gate:
    """Fit a gate to 70% of the rows, and score it.

    Args:
        recipe: What the rows were made from.
        features: Voted competitions, in an order that depends on nothing but the recipe.
        agrees: Whether each vote matches the simulation, shape (rows,).
        pair: The number of each row's pair, counting from 0 without gaps, shape (rows,).
    """
    rng = block_rng(recipe.seed, "gate", "train")
    rows, pairs = len(agrees), int(pair.max()) + 1
    by_row = rng.permutation(rows) < int(TRAINING_SHARE * rows)
    by_pair = (rng.permutation(pairs) < int(TRAINING_SHARE * pairs))[pair]
    splits = by_row, by_pair
    if any(len(np.unique(agrees[split])) < 2 for split in splits):
        raise SpecError(
            f"A gate cannot learn from {rows} votes of {pairs} pairs: its training share needs "
            "both right and wrong votes. Raise opponents or channels."
        )

    inputs = features.inputs(recipe.kind)
    networks = fit_perceptrons(inputs, agrees, splits, int(rng.integers(2**32)))
    held_out = [
        float(np.mean(network.accepts(inputs[~split]) == agrees[~split]))
        for network, split in zip(networks, splits, strict=True)
    ]
    return Gate(recipe, networks[0], Scores(rows, pairs, float(agrees.mean()), *held_out))
