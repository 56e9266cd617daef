"""`mimo microsim fit`, and finding the gate that a command names."""

import logging
import os
from dataclasses import asdict, dataclass
from typing import Any, Unpack

import numpy as np

from mimo.batch.storage.folder import read_file
from mimo.errors import MissingModel, SpecError
from mimo.microsim.gate import Gate, fit_gate
from mimo.microsim.recipe import Kind, Recipe
from mimo.report.microsim_tables import gates_table
from mimo.report.result import Result
from mimo.studies.framework.arguments import Count, Location, Many, Seed
from mimo.studies.framework.study import active_engine, study
from mimo.studies.microsim.dataset import feature_rows, read_features
from mimo.studies.microsim.recipes import (
    CHAMPIONS,
    KINDS,
    GateOptions,
    make_recipe,
    require_fitted_on,
)
from mimo.studies.sttc.code_lists import CodeLike
from mimo.tables.microsim import GATES


@dataclass(frozen=True)
class FittedGate(Result):
    """A row of the gates' table, and the gate's file (None if no results are kept).

    `mimo.microsim.gate.Scores` describes the figures.
    """

    model: str | None
    gate_id: str
    gate: str
    scope: str
    champions: str
    seed: int
    rows: int
    pairs: int
    agreement: float
    split_by_row: float
    split_by_pair: float
    iterations: int

    def __str__(self) -> str:
        kept = f"\nKept in {self.model}" if self.model else ""
        return f"{gates_table([asdict(self)])}{kept}"


@study
def microsim_fit(
    champions: Many[CodeLike] = CHAMPIONS,
    *,
    gate: Kind = "symmetric",
    frames: Count = 1000,
    seed: Seed = 0,
    **options: Unpack[GateOptions],
) -> FittedGate:
    """Fit a gate, which tells the votes to trust. Its dataset is made if missing.

    Args:
        champions: Good codes of one size. The gate will judge codes of that size only.
        gate: paper is the published method; symmetric ignores the order of a pair.
        frames: Iterations of the simulation that labels each vote as right or wrong.
        seed: Decides every draw, the split and the first weights.
    """
    recipe = make_recipe(gate, champions, frames, seed, options)
    row = _row(GateRequest(recipe).obtain())
    model = active_engine().folder.uri(_file(recipe)) if options.get("out") else None
    return FittedGate(model, **row)


@dataclass(frozen=True)
class GateRequest:
    """A gate that a command needs. Its recipe can be checked against before anything is fitted."""

    recipe: Recipe
    loaded: Gate | None = None

    @classmethod
    def named(
        cls, name: Location, champions: object, frames: int, seed: int, options: GateOptions
    ) -> "GateRequest":
        """Understand --gate: a kind of gate, which the other flags describe, or a gate's file."""
        text = os.fspath(name)
        for kind in KINDS:
            if text.casefold() == kind:
                return cls(make_recipe(kind, champions, frames, seed, options))
        advice = f"Use {' or '.join(KINDS)}, or a file that `mimo microsim fit` wrote."
        try:
            gate = Gate.from_bytes(read_file(text), text)
        except FileNotFoundError:
            raise MissingModel(f"There is no gate {text}. {advice}") from None
        except OSError as error:
            raise SpecError(f"Cannot read the gate {text}: {error}. {advice}") from error
        require_fitted_on(gate.recipe, text, champions, options)
        return cls(gate.recipe, gate)

    def obtain(self) -> Gate:
        """Return the gate, fitting it unless it is stored, and list it in the results folder."""
        engine, file = active_engine(), _file(self.recipe)
        if (gate := self.loaded) is None:
            with engine.alone(file):
                if not engine.folder.exists(file):
                    engine.folder.write(file, _fit(self.recipe).to_bytes())
            gate = Gate.from_bytes(engine.folder.read(file), engine.folder.uri(file))
        if not engine.folder.exists(f"{GATES.name}/{gate.gate_id}.parquet"):
            engine.put(GATES, gate.gate_id, [_row(gate)])
        return gate


def _fit(recipe: Recipe) -> Gate:
    engine = active_engine()
    rows = feature_rows(recipe)
    engine.flush()
    with engine.working(f"Fitting the {recipe.kind} gate"):
        pair = np.unique(rows["pair_id"].to_numpy(), return_inverse=True)[1]
        gate = fit_gate(recipe, read_features(recipe, rows), rows["agrees"].to_numpy(), pair)
    if gate.scores.split_by_pair <= max(gate.scores.agreement, 1 - gate.scores.agreement):
        logging.getLogger(__name__).warning(
            "On new pairs, this %s gate is no better than one that always gives the same answer. "
            "More --opponents may help.",
            recipe.kind,
        )
    return gate


def _file(recipe: Recipe) -> str:
    return f"models/gate-{recipe.kind}-{recipe.model_id}.json"


def _row(gate: Gate) -> dict[str, Any]:
    recipe = gate.recipe
    return {
        "gate_id": gate.gate_id,
        "gate": recipe.kind,
        "scope": str(recipe.scope),
        "champions": ", ".join(map(str, recipe.champions)),
        "seed": recipe.seed,
        **asdict(gate.scores),
        "iterations": gate.network.iterations,
    }
