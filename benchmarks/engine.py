"""The batch engine's own costs.

    python benchmarks/engine.py scaling [--seconds 60]
    python benchmarks/engine.py driver [--tasks 100000] [--window 2000]
    python benchmarks/engine.py resume [--shards 720]

The exit status is 1 if Ray reaches less than 90% of two inline cores, if the driver's cost
exceeds what the engine allows for it or its memory grows by a quarter, or if ten times the
shards take more than twelve times as long.
"""

import argparse
import os
import statistics
import sys
import tempfile
import time
from functools import cached_property
from pathlib import Path
from typing import Unpack

os.environ["OMP_NUM_THREADS"] = "1"  # Before NumPy reads it.

import pyarrow as pa

import mimo
from mimo.batch import engine, tasks
from mimo.batch.ray.local import private_ray
from mimo.batch.storage import store
from mimo.batch.storage.folder import Folder
from mimo.batch.storage.shards import write_shard
from mimo.link.snr import parse_snr
from mimo.sttc.link import trellis_link
from mimo.studies.framework.arguments import RunOptions
from mimo.studies.framework.study import active_engine, study
from mimo.studies.sttc.code_lists import resolve_codes
from mimo.studies.sttc.curves import CountJob

CODE, SNR = "tarokh-16", "0:2:24"


class Replay(CountJob):
    """Returns the 13 rows of a real curve without computing, so that only the engine works."""

    block = 1

    @cached_property
    def rows(self):
        rows = super().run(self.points(), range(1))
        return pa.Table.from_pylist(rows)

    def sums(self, codes, snr_db, trials):
        counts = {"frame_errors": 1, "bits": 260, "bit_errors": 9, "bit_errors_squared": 81}
        return [[counts] * len(snr_db)]

    def run(self, points, trials):
        return self.rows


@study
def collect(job: mimo.Job, *, frames: int, **_: Unpack[RunOptions]):
    """As the built-in studies use the engine: `mimo.collect` also checks a user's code."""
    return list(active_engine().totals(job, frames).values())


def replay():
    return Replay(resolve_codes(CODE, None), trellis_link(), parse_snr(SNR))


def timed(function, *arguments, **options):
    started = time.perf_counter()
    result = function(*arguments, **options)
    return time.perf_counter() - started, result


def simulate(frames, backend):
    with tempfile.TemporaryDirectory() as out:
        seconds, rows = timed(
            mimo.sttc_simulate, CODE, snr=SNR, frames=frames, out=out, backend=backend
        )
    return seconds, [(row["fer"], row["ber"]) for row in rows]


def scaling(seconds):
    """One core inline beside two under Ray, on one job, with its results stored."""
    simulate(1000, "inline")
    frames = round(100_000 * seconds / simulate(100_000, "inline")[0])
    inline_seconds, inline_rates = simulate(frames, "inline")
    started = time.perf_counter()
    with private_ray(cpus=2):
        simulate(round(frames * 6 / seconds), "ray")  # Both workers import and load the kernel.
        warm_up = time.perf_counter() - started
        ray_seconds, ray_rates = simulate(frames, "ray")
    share = inline_seconds / (2 * ray_seconds)
    print(f"{CODE}, {frames:,} frames at 13 SNRs")
    print(f"inline, 1 core  {inline_seconds:6.1f} s")
    print(f"Ray, 2 cores    {ray_seconds:6.1f} s, after {warm_up:.1f} s of start and warm-up")
    print(
        f"Ray has {share:.1%} of twice the inline rate; equal counts: {ray_rates == inline_rates}"
    )
    return share >= 0.9 and ray_rates == inline_rates


def resident_megabytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE") / 1e6


def driver(count, window):
    """One trial a task. CPU time is this process's, Ray's threads within it included."""
    allowance, tasks.TASK_SECONDS, tasks.DRIVER_SECONDS_PER_TASK = (
        tasks.DRIVER_SECONDS_PER_TASK,
        0,
        0,
    )
    memory, learn = [], tasks.Backlog.learn
    arrivals = iter(range(1, count + 1))

    def learn_and_sample(backlog, outcome):
        learn(backlog, outcome)
        if next(arrivals) % (count // 100) == 0:
            memory.append(resident_megabytes())

    tasks.Backlog.learn = learn_and_sample
    with private_ray(cpus=2), tempfile.TemporaryDirectory() as out:
        started = time.process_time()
        seconds, rows = timed(
            collect, replay(), frames=count, out=out, backend="ray", workers=window
        )
        cost = (time.process_time() - started) / count
    if len(memory) != 100 or rows[0]["frames"] != count:
        sys.exit("The engine did not run one task for each trial.")

    early, late = max(memory[10:20]), max(memory[90:])
    print(f"{count:,} tasks of 13 rows, {window:,} in flight, {count / seconds:,.0f} a second")
    print(f"driver CPU a task, with storing and summing: {cost * 1e3:.2f} ms")
    print(
        f"driver memory by tenth, MB: {[round(max(memory[i : i + 10])) for i in range(0, 100, 10)]}"
    )
    print(f"the engine allows {allowance * 1e3:g} ms, so the driver is {cost / allowance:.0%} busy")
    return cost < allowance and late < 1.25 * early


def fill(out, shards):
    """What two cores write in 5 s for each shard: 20 tasks of one curve."""
    job, per_shard = replay(), int(2 * engine.FLUSH_SECONDS / tasks.TASK_SECONDS)
    collect(job, frames=1, out=out)  # For the run's record.
    folder, points = Folder(out), tuple(job.points())
    for shard in range(shards):
        starts = range(1 + shard * per_shard, 1 + (shard + 1) * per_shard)
        parts = [tasks.perform(job, tasks.Task(points, range(s, s + 1))).rows for s in starts]
        write_shard(folder, job.table, f"{shard:08}.parquet", pa.concat_tables(parts))
    return job, 1 + shards * per_shard


def resume(shards):
    """A folder of an hour's run, beside one ten times as large."""
    times = {}
    for size in (shards, 10 * shards):
        with tempfile.TemporaryDirectory() as out:
            job, frames = fill(out, size)
            actions = {
                "resume": lambda job=job, n=frames + 1: collect(job, frames=n, out=out),
                "status": lambda: mimo.status(out=out),
                "show": lambda: mimo.show(out=out),
            }
            for name, action in actions.items():
                repeats = []
                for _ in range(3 if size == shards else 1):
                    store._remembered.clear()  # As in a new process.
                    repeats.append(timed(action)[0])
                times.setdefault(name, []).append(statistics.median(repeats))
    print(f"{'':8}{shards:>8,} shards{10 * shards:>8,} shards   ratio")
    for name, (small, large) in times.items():
        print(f"{name:8}{small:13.2f} s{large:13.2f} s{large / small:8.1f}")
    return all(large < 12 * small for small, large in times.values())


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("part", choices=["scaling", "driver", "resume"])
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--tasks", type=int, default=100_000)
    parser.add_argument("--window", type=int, default=2000)
    parser.add_argument("--shards", type=int, default=720)
    given = parser.parse_args()
    parts = {
        "scaling": lambda: scaling(given.seconds),
        "driver": lambda: driver(given.tasks, given.window),
        "resume": lambda: resume(given.shards),
    }
    sys.exit(0 if parts[given.part]() else 1)


if __name__ == "__main__":
    main()
