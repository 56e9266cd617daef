"""Search by successive halving (Jamieson and Talwalkar 2016), which here keeps a quarter.

Many codes meet a few common random numbers, and the best quarter meet four times as many.
A small family is one bracket. In a large one each bracket is bred from the best codes so far.
Everything follows from the seed and the measurements, so a search that is run again retraces its
steps, and one with a larger budget begins with the same brackets.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

import numpy as np

from mimo.stats.draws import block_rng
from mimo.sttc.code import Code
from mimo.sttc.design.symmetry import Entries, Family

_ROUNDS = 4  # In a bracket. One more, the final, brings the brackets' best together.
_CUT = 4
_BRACKET = 256
_PARENTS = 16
_LARGEST_LISTED = 2**20
_FIRST_FRAMES = 128
FINAL_FRAMES = _FIRST_FRAMES * _CUT**_ROUNDS


class Standing(NamedTuple):
    """How far a candidate got, and the SNR that it needed there."""

    code: Code
    frames: int
    snr_db: float


@dataclass
class SuccessiveHalving:
    """The state of one search.

    Attributes:
        family: The generators to choose from.
        measure: Gives the SNR that each code needs, judged on the first so many frames.
        standings: Every candidate so far, under the bytes of its entries.
    """

    family: Family
    measure: Callable[[Sequence[Code], int], Sequence[float]]
    standings: dict[bytes, Standing] = field(default_factory=dict)

    def planned_frames(self, candidates: int, finalists: int) -> int:
        """Return about how many frames all rounds take together. Each adds to the one before."""
        brackets = candidates * _FIRST_FRAMES * (1 + (_ROUNDS - 1) * (1 - 1 / _CUT))
        return int(brackets + min(finalists + _PARENTS, candidates) * FINAL_FRAMES)

    def all_classes(self, budget: int) -> Entries | None:
        """List the family's classes, if there are at most `budget` and they can be listed."""
        if self.family.size > min(_LARGEST_LISTED, 1000 * budget):
            return None
        classes = self.family.classes()
        return classes if len(classes) <= budget else None

    def bracket(self, entrants: Entries, least: int = 1) -> list[bytes]:
        """Try new candidates, and return those that lasted: `least` or more, if that many ran."""
        running = [entries.tobytes() for entries in entrants]
        for key, entries in zip(running, entrants, strict=True):
            self.standings[key] = Standing(self.family.code(entries), 0, np.inf)
        for number in range(_ROUNDS):
            if number:
                running = running[: max(len(running) // _CUT, least)]
            running = self._round(running, _FIRST_FRAMES * _CUT**number)
        return running

    def evolve(self, budget: int, seed: int) -> None:
        """Try `budget` candidates in brackets bred from the best so far."""
        parents: list[bytes] = []
        while (left := budget - len(self.standings)) > 0:
            rng = block_rng(seed, "sttc search", "train", len(self.standings))
            # Brackets grow in a long search, so that it can use more cores.
            size = max(_BRACKET, len(self.standings) // 128)
            entrants = self._breed(parents, 8 * size, rng)[: min(left, size)]
            if not len(entrants):
                return
            parents = self._ranked(parents + self.bracket(entrants))[:_PARENTS]

    def final(self, count: int, is_eligible: Callable[[Code], bool]) -> list[Code]:
        """Measure the best eligible codes once more, and return the first `count` of them."""
        ranked = self._ranked(self.standings)
        eligible = (key for key in ranked if is_eligible(self.standings[key].code))
        leaders = list(islice(eligible, count + _PARENTS))
        return [self.standings[key].code for key in self._round(leaders, FINAL_FRAMES)[:count]]

    def _round(self, running: list[bytes], frames: int) -> list[bytes]:
        codes = [self.standings[key].code for key in running]
        for key, code, snr_db in zip(running, codes, self.measure(codes, frames), strict=True):
            self.standings[key] = Standing(code, frames, snr_db)
        return self._ranked(running)

    def _ranked(self, keys: Iterable[bytes]) -> list[bytes]:
        def place(key: bytes) -> tuple[int, float, bytes]:
            # Rounding hides the last digits, which depend on how the frames were cut into tasks.
            return -self.standings[key].frames, round(self.standings[key].snr_db, 8), key

        return sorted(keys, key=place)

    def _breed(self, parents: list[bytes], count: int, rng: np.random.Generator) -> Entries:
        """Draw untried classes: a parent with an entry or a few changed, or else a random code."""
        (tx, columns), psk = self.family.shape, self.family.psk
        children = rng.integers(psk, size=(count, tx * columns), dtype=np.uint8)
        if parents:
            pool = np.frombuffer(b"".join(parents), np.uint8).reshape(len(parents), -1)
            changes = np.where(rng.random(count) < 0.1, tx * columns, rng.geometric(0.4, count))
            changed = rng.random(children.shape).argsort(axis=1) < changes[:, None]
            children = np.where(changed, children, pool[rng.integers(len(pool), size=count)])
        distinct = {
            child.tobytes(): child
            for child in self.family.canonical(children.reshape(count, tx, columns))
        }
        return np.array([child for key, child in distinct.items() if key not in self.standings])
