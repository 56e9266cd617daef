"""`mimo microsim dataset`: voted competitions, each labelled by a full simulation."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cache, cached_property
from typing import Unpack

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from mimo.batch.job import Job, Point, Row
from mimo.link.snr import format_snr
from mimo.microsim.competition import first_wins
from mimo.microsim.features import Features
from mimo.microsim.recipe import Kind, Pair, Recipe
from mimo.report.result import Rows
from mimo.stats.draws import fingerprint
from mimo.studies.framework.arguments import Count, Many, Seed, as_list
from mimo.studies.framework.study import active_engine, study
from mimo.studies.microsim.baselines import VERSION, Factors, simulate
from mimo.studies.microsim.recipes import CHAMPIONS, KINDS, GateOptions, make_recipe
from mimo.studies.sttc.code_lists import CodeLike
from mimo.tables.microsim import FEATURES, MEASURED, SIDES, verdict_name


@study
def microsim_dataset(
    champions: Many[CodeLike] = CHAMPIONS,
    *,
    gate: Many[Kind] = KINDS,
    frames: Count = 1000,
    seed: Seed = 0,
    **options: Unpack[GateOptions],
) -> Rows:
    """Store the voted competitions that gates are fitted on.

    Args:
        champions: Good codes of one size. Each meets random generators of that size.
        gate: Whose rows to store: paper or symmetric. Both by default.
        frames: Iterations of the simulation that labels each vote as right or wrong.
        seed: Decides every draw.
    """
    chosen: list[Kind] = as_list(gate)
    kinds = dict.fromkeys(chosen or KINDS)
    recipes = [make_recipe(kind, champions, frames, seed, options) for kind in kinds]
    summary = []
    for recipe in recipes:
        agrees = feature_rows(recipe)["agrees"].to_numpy()
        sizes = {"pairs": len(recipe.pairs), "rows": len(agrees)}
        summary.append({"gate": recipe.kind, **sizes, "agreement": float(agrees.mean())})
    return Rows(
        summary,
        title=f"Voted competitions of {recipes[0].scope}",
        notes=[f"agreement: the share of votes that match a simulation of {frames:,} iterations."],
    )


@dataclass(frozen=True)
class FeatureJob(Job):
    """The votes of a recipe's pairs. A point is a pair, and a trial is a channel."""

    recipe: Recipe
    simulated: Factors

    table = FEATURES
    unit = "votes"
    block = 100  # A pair's channels are decoded in one call.

    @cached_property
    def pairs(self) -> dict[Point, Pair]:
        """The pair of each point. Recipes share the rows of the pairs that they have in common."""
        recipe = self.recipe
        setting = fingerprint(VERSION, asdict(recipe.scope), recipe.frames, recipe.seed)
        return {(fingerprint(setting, *map(str, pair)),): pair for pair in recipe.pairs}

    def points(self) -> Sequence[Point]:
        return list(self.pairs)

    def run(self, points: Sequence[Point], trials: range) -> list[Row]:
        from mimo.microsim.spectrum import spectrum_summary
        from mimo.microsim.vote import hold_votes

        scope, seed, rows = self.recipe.scope, self.recipe.seed, []
        spectrum = cache(lambda code: spectrum_summary(scope, code).tolist())
        setting = {"psk": scope.psk, "rx": scope.rx, "snr": format_snr(scope.snr_db), "seed": seed}
        setting |= {"reference_frames": self.recipe.frames, "frames": 1}
        for point in points:
            pair = self.pairs[point]
            votes = hold_votes(scope, *pair, trials, seed, "train")
            reference = verdict_name(first_wins(*pair, self.simulated, seed))
            shared: Row = setting | {"pair_id": point[0], "reference": reference}
            for side, code in zip(SIDES, pair, strict=True):
                shared |= {side: str(code), f"{side}_spectrum": spectrum(code)}
            for at, vote in enumerate(map(verdict_name, votes.first_wins)):
                h = votes.channel[at].ravel()
                row = shared | {"start": trials[at], "vote": vote, "agrees": vote == reference}
                row |= {"channel_real": h.real.tolist(), "channel_imag": h.imag.tolist()}
                rows.append(row | dict(zip(MEASURED, votes.measured[at].T.flat, strict=True)))
        return rows


def feature_rows(recipe: Recipe) -> pa.Table:
    """Store a recipe's rows where they are missing, and return them sorted by pair and channel."""
    simulated = simulate(recipe.scope, recipe.codes, recipe.frames, recipe.seed, "train")
    return active_engine().rows(FeatureJob(recipe, simulated), recipe.votes)


def read_features(recipe: Recipe, rows: pa.Table) -> Features:
    """Turn stored rows into what the recipe's gate reads."""

    def numbers(name: str) -> NDArray[np.float64]:
        return np.reshape(rows[name].combine_chunks().flatten().to_numpy(), (len(rows), -1))

    if recipe.kind == "paper":
        entries = {str(code): recipe.scope.entries(code).ravel() for code in recipe.codes}
        codes = [np.array([entries[text] for text in rows[side].to_pylist()]) for side in SIDES]
    else:
        codes = [numbers(f"{side}_spectrum") for side in SIDES]
    return Features(
        codes=np.stack(codes, axis=1, dtype=np.float64),
        channel=(numbers("channel_real") + 1j * numbers("channel_imag")).astype(np.complex64),
        measured=np.column_stack([rows[name] for name in MEASURED]).reshape(len(rows), -1, 2).mT,
        first_wins=rows["vote"].to_numpy() == "first",
    )
