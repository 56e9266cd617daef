"""Time the calls that commands.py and presentation.py leave out, on a small and a large input."""

import tempfile
import time
from contextlib import chdir
from pathlib import Path

import numpy as np

import mimo
from mimo.report.result import Rows

SIZES = ((10, 3, 2), (50_000, 10_000, 1000))  # Frames, points and steps.


class Idle(mimo.Job):
    table = mimo.Table("idle", {"number": "int64"}, key=("number",))
    block = 4096

    def __init__(self, size):
        self.size = size

    def points(self):
        return [(number,) for number in range(self.size)]

    def run(self, points, trials):
        return [{"number": number} for (number,) in points]


def measure(frames, points, steps):
    rows = []

    def timed(name, call, *arguments):
        rows.append({"call": name})
        for column in ("first", "again"):
            started = time.perf_counter()
            result = call(*arguments)
            rows[-1][column] = round(time.perf_counter() - started, 3)
        return result

    rng = np.random.default_rng(0)
    bits, h = rng.integers(0, 2, (frames, 260)), rng.normal(size=(frames, 2, 2))
    sent = timed(f"encode, {frames:,} frames", mimo.encode, "tarokh-16", bits)
    timed(f"decode, {frames:,} frames", mimo.decode, "tarokh-16", sent @ h.mT, h)
    timed(f"collect, {points:,} points", lambda: mimo.collect(Idle(points), frames=100_000))
    step = 'command = "sttc simulate"\ncodes = "0212/2320"\nbackend = "inline"'
    Path("sweep.toml").write_text(f"[[step]]\n{step}\nseed = {list(range(steps))}")
    timed(f"run, {steps:,} steps", mimo.run, "sweep.toml")
    timed(f"status, {steps:,} runs", mimo.status)
    timed(f"required_snr, {steps:,} curves", mimo.required_snr, mimo.load(), 1e-2, "fer")
    return rows


if __name__ == "__main__":
    for size in SIZES:
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            print(Rows(measure(*size)), end="\n\n")
