"""A user's own job that costs next to nothing and fails on demand, and a script that runs it.

Faults are ordered through files in the folder `traps`, on whichever machine a task runs:

    hold    Tasks wait while this file exists. Each first adds a file `held-HOST-PID`.
    raise   The task that holds trial 5000 raises.
"""

import argparse
import json
import logging
import os
import socket
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import mimo
from mimo.batch import engine, tasks
from mimo.batch.storage import folder

DICE = mimo.Table(
    "dice",
    {"curve_id": "string", "sides": "int64", "pips": "int64", "host": "string"},
    key=("curve_id", "sides"),
    sums=("pips",),
)
SIDES = (6, 20)
BLOCK = 100
FRAMES = 20_000


def pips(sides, trials):
    rolls = (
        mimo.block_rng(0, "dice", block=block).integers(sides, size=BLOCK)[part] + 1
        for block, part in mimo.blocks(trials, BLOCK)
    )
    return sum(int(part.sum()) for part in rolls)


def clean_counts(frames=FRAMES, dice=SIDES):
    """What every run must end with, computed without the engine."""
    return [[sides, frames, pips(sides, range(frames))] for sides in dice]


def printed_counts(output):
    return json.loads(output.partition("counts:")[2].splitlines()[0])


def stored_counts(out):
    """As a user's own program would read them, with none of our checks."""
    import pandas as pd

    sums = pd.read_parquet(f"{out}/dice").groupby("sides")[["frames", "pips"]].sum()
    return sums.reset_index().to_numpy().tolist()


def counts(rows):
    return [[row["sides"], row["frames"], row["pips"]] for row in rows]


@dataclass(frozen=True)
class Dice(mimo.Job):
    traps: str = "~/traps"
    seconds_per_block: float = 0.01
    gpus: float = 0
    dice: tuple = SIDES
    table = DICE
    block = BLOCK

    def points(self):
        return [("dice", sides) for sides in self.dice]

    def run(self, points, trials):
        traps = Path(self.traps).expanduser()
        if (traps / "hold").exists():
            (traps / f"held-{socket.gethostname()}-{os.getpid()}").touch()
        while (traps / "hold").exists():
            time.sleep(0.1)
        if 5000 in trials and (traps / "raise").exists():
            raise ArithmeticError("the die rolled off the table")
        time.sleep(self.seconds_per_block * len(trials) / BLOCK)
        host = socket.gethostname()
        return [
            {"curve_id": curve_id, "sides": sides, "pips": pips(sides, trials), "host": host}
            for curve_id, sides in points
        ]


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--out", required=True)
    parser.add_argument("--traps", default=Dice.traps)
    parser.add_argument("--backend", default="auto")
    parser.add_argument("--frames", type=int, default=FRAMES)
    parser.add_argument("--seconds-per-block", type=float, default=Dice.seconds_per_block)
    parser.add_argument("--task-seconds", type=float, default=tasks.TASK_SECONDS)
    parser.add_argument("--outage-seconds", type=float, default=folder.OUTAGE_SECONDS)
    parser.add_argument("--gpus", type=float, default=0)
    parser.add_argument("--dice", type=int, nargs="+", default=SIDES)
    given = parser.parse_args()

    logging.basicConfig(level=logging.INFO)
    engine.FLUSH_SECONDS = 0  # A shard for every task, so that faults meet a writer at work.
    tasks.TASK_SECONDS, folder.OUTAGE_SECONDS = given.task_seconds, given.outage_seconds
    job = Dice(given.traps, given.seconds_per_block, given.gpus, tuple(given.dice))
    try:
        rows = mimo.collect(job, frames=given.frames, out=given.out, backend=given.backend)
    except (mimo.SpecError, mimo.RunError) as error:
        sys.exit(f"error: {error}")
    print("counts:", json.dumps(counts(rows)))


if __name__ == "__main__":
    main()
