"""A job that is cheap, needs no Numba, and notes what it was asked to compute."""

from dataclasses import dataclass, field
from typing import Unpack

import mimo
from mimo.studies.framework.arguments import RunOptions
from mimo.studies.framework.study import active_engine, study

COINS = mimo.Table(
    "coins", {"curve_id": "string", "snr_db": "float64", "heads": "int64"}, sums=("heads",)
)
BLOCK = 16


@study
def collect(job: mimo.Job, *, frames: int, **_: Unpack[RunOptions]):
    """Like `mimo.collect`, but it computes no stored trial again to check the job."""
    return list(active_engine().totals(job, frames).values())


def heads(bias, trials):
    draws = (
        mimo.block_rng(0, "coins", block=b).random(BLOCK)[s] for b, s in mimo.blocks(trials, BLOCK)
    )
    return sum(int((part < bias).sum()) for part in draws)


@dataclass(frozen=True)
class Coins(mimo.Job):
    biases: tuple = (0.25, 0.5)
    curves: tuple = ("a",)
    calls: list = field(default_factory=list, repr=False)
    table = COINS
    block = BLOCK

    def points(self):
        return [(curve, bias) for curve in self.curves for bias in self.biases]

    def run(self, points, trials):
        self.calls.append((points, trials))
        return [{"curve_id": c, "snr_db": p, "heads": heads(p, trials)} for c, p in points]

    @property
    def computed(self):
        return sum(len(points) * len(trials) for points, trials in self.calls)
