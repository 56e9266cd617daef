"""What a gate is made from, and which pairs of codes meet in its training and its evaluation."""

from collections.abc import Collection
from dataclasses import asdict, dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, Literal

from mimo.microsim.scope import Scope
from mimo.stats.draws import block_rng, fingerprint
from mimo.sttc.code import Code

Kind = Literal["paper", "symmetric"]
Pair = tuple[Code, Code]

GATE_VERSION = 1  # Raise it with any change to the votes, the features or the fit.
EARLIER_MET = 10
THINNING = 20


@dataclass(frozen=True)
class Recipe:
    """All that decides a gate.

    Attributes:
        kind: `paper`, or `symmetric`, which ignores the order of a pair.
        scope: The size of the codes, and the link.
        champions: The good codes, each of which meets random challengers.
        opponents: Challengers for each champion.
        channels: Votes for each of those pairs, before any thinning.
        frames: Iterations of the simulation whose verdict labels the votes.
        seed: Addresses every draw, the split and the first weights.
    """

    kind: Kind
    scope: Scope
    champions: tuple[Code, ...]
    opponents: int
    channels: int
    frames: int
    seed: int

    @classmethod
    def from_plain(cls, plain: dict[str, Any]) -> "Recipe":
        """Rebuild a recipe from `asdict` and a trip through JSON."""
        scope = plain["scope"] | {key: tuple(plain["scope"][key]) for key in ("memories", "snr_db")}
        champions = tuple(Code(**code) for code in plain["champions"])
        return cls(**{**plain, "scope": Scope(**scope), "champions": champions})

    @property
    def model_id(self) -> str:
        """The name under which the fitted gate is kept and found again."""
        return fingerprint(GATE_VERSION, asdict(self))

    @property
    def votes(self) -> int:
        """The channels of each pair. The symmetric gate learns more from pairs, so it takes few."""
        return self.channels if self.kind == "paper" else -(-self.channels // THINNING)

    @cached_property
    def pairs(self) -> list[Pair]:
        """The training pairs.

        For the symmetric gate, each challenger also meets the `EARLIER_MET` drawn before it,
        which needs no further simulation.
        """
        pairs: list[Pair] = []
        for champion in self.champions:
            rng = block_rng(self.seed, "challengers", "train", stream=str(champion))
            challengers = self.scope.random_codes(self.opponents, rng, self.champions)
            for index, challenger in enumerate(challengers):
                pairs.append((champion, challenger))
                if self.kind == "symmetric":
                    earlier = challengers[max(index - EARLIER_MET, 0) : index]
                    pairs += [(min(challenger, other), max(challenger, other)) for other in earlier]
        return list(dict.fromkeys(pairs))

    @property
    def codes(self) -> list[Code]:
        """Every code that the gate sees in training."""
        return sorted({code for pair in self.pairs for code in pair})


def case_pairs(
    scope: Scope, case: Code | None, count: int, seed: int, seen: Collection[Code]
) -> list[Pair]:
    """Pair a code with random generators that are not among those `seen` in training.

    With no code, both sides are random: each generator meets the next, so that `count` pairs need
    only `count` + 1 simulations.
    """
    rng = block_rng(seed, "challengers", "test", stream=str(case))
    if case is None:
        return list(pairwise(scope.random_codes(count + 1, rng, seen)))
    return [(case, challenger) for challenger in scope.random_codes(count, rng, {case, *seen})]
