"""How often is `sttc compare` wrong, and how long does it take? About 4 minutes on one core.

    python benchmarks/sttc_compare.py [PAIRS]

It judges published 4-state codes against random generators, and random against random. Each verdict
is checked against other draws: 16 times as many frames as it took, at least 32,768 and at most
4,194,304. Times are CPU times through the Python API, beside those of simulating four codes.
"""

import math
import statistics
import sys
import time
from collections import Counter

import numpy as np

from mimo.report.result import Rows
from mimo.stats.required_snr import bracket
from mimo.sttc.catalogue import entries_of_size
from mimo.sttc.code import Code
from mimo.sttc.design.target import Target
from mimo.sttc.link import trellis_link
from mimo.sttc.rare_events.estimator import curve_sums
from mimo.studies.sttc.comparison import sttc_compare
from mimo.studies.sttc.curves import sttc_simulate

HERE = {"backend": "inline", "out": None}
PUBLISHED = [entry.code for entry in entries_of_size(psk=4, tx=2, states=4) if entry.checked]
MIRROR = {"first": "second", "second": "first"}


def true_gain(first, second, frames, seed):
    target, trials = Target(trellis_link(), "fer", 0.01), range(min(max(16 * frames, 2**15), 2**22))
    sums, _ = curve_sums([first, second], target, trials, seed, "confirm", groups=1)
    brackets = (bracket(target.snr_db, row / len(trials), target.rate) for [row] in sums)
    ours, theirs = (math.inf if each.below_db == math.inf else each.snr_db for each in brackets)
    return theirs - ours


def timed(function, *arguments, **options):
    start = time.process_time()
    return function(*arguments, **options, **HERE), time.process_time() - start


def faults(verdict, truth):
    """Name what is wrong with a verdict. A true gain of NaN means that neither code gets there."""
    agrees = {"first": truth > 0, "second": truth < 0, "neither": math.isnan(truth)}
    if not agrees.get(verdict.winner, True):
        yield "wrong_winner"
    if verdict.winner == "tie" and not abs(truth) <= 0.15:
        yield "false_tie"
    if math.isfinite(truth) and not verdict.gain_low <= truth <= verdict.gain_high:
        yield "interval_missed"


def judge(pairs):
    tally, seconds, simulations, frames = Counter(), [], [], []
    for seed, (first, second) in enumerate(pairs):
        verdict, taken = timed(sttc_compare, first, second, seed=seed)
        seconds.append(taken)
        frames.append(verdict.frames)
        tally[verdict.winner] += 1
        if verdict.winner != "undecided":
            tally.update(faults(verdict, true_gain(first, second, verdict.frames, seed)))
        if seed % 10 == 0:
            simulations.append(timed(sttc_simulate, [*PUBLISHED[:2], first, second], seed=seed)[1])
            back = sttc_compare(second, first, seed=seed, **HERE)
            mirrored = back.winner == MIRROR.get(verdict.winner, verdict.winner) and np.allclose(
                [back.gain_low, back.gain_high],
                [-verdict.gain_high, -verdict.gain_low],
                equal_nan=True,
            )
            tally["not_mirrored"] += not mirrored
    names = "first second tie neither undecided wrong_winner false_tie interval_missed not_mirrored"
    return {name: tally[name] for name in names.split()} | {
        "median_frames": int(statistics.median(frames)),
        "median_ms": 1000 * statistics.median(seconds),
        "mean_ms": 1000 * statistics.mean(seconds),
        "simulate_ms": 1000 * statistics.median(simulations),
    }


if __name__ == "__main__":
    count = int(sys.argv[1]) if sys.argv[1:] else 250
    generators = iter(map(Code, np.random.default_rng(0).integers(4, size=(3 * count, 2, 4))))
    sets = {
        "published-random": [
            (PUBLISHED[i % len(PUBLISHED)], next(generators)) for i in range(count)
        ],
        "random-random": [(next(generators), next(generators)) for _ in range(count)],
    }
    timed(sttc_compare, "tarokh-4", "2013/2101")
    timed(sttc_simulate, "tarokh-4")
    results = {name: judge(pairs) for name, pairs in sets.items()}
    rows = [
        {"": key} | {name: results[name][key] for name in sets} for key in results["random-random"]
    ]
    print(Rows(rows, ["", *sets]))
