"""Time the commands that present results, on a small and a large folder, beside plain pandas.

Each figure is the CPU time of a fresh process, the least of a few runs. The peer is what a user
would write by hand: read the Parquet folder and sum it, with no intervals and no checks.
"""

import argparse
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import pyarrow as pa

import mimo
from mimo.batch.storage.folder import Folder
from mimo.batch.storage.shards import read_table, write_shard
from mimo.report.result import Rows
from mimo.stats.draws import fingerprint
from mimo.tables.sttc import STTC

PEER = (
    "import pandas; pandas.read_parquet('results/sttc')"
    ".groupby(['curve_id', 'snr_db']).sum(numeric_only=True)"
)
CASES = {
    "pandas: read and sum": ["-c", PEER],
    "mimo.load()": ["-c", "import mimo; mimo.load()"],
    **{
        f"mimo {words}": ["-m", "mimo", *words.split()]
        for words in (
            "show",
            "export --file a.csv",
            "export --file a.mat",
            "export --file a.tex",
            "plot --where seed=0 --file a.pdf",
            "report",
        )
    },
}


def fill(root: Path, seeds: int, ranges: int) -> None:
    """Store four codes at 13 SNRs, copied under many seeds, links and ranges: a file for each."""
    with tempfile.TemporaryDirectory() as source:
        mimo.sttc_simulate(["tarokh-4", "baro-4", "chen-4", "liao-4"], out=source)
        rows = read_table(Folder(source), STTC).to_pylist()
    folder, column = Folder(root / "results"), STTC.schema.get_field_index("start")
    for seed in range(seeds):
        copy = {"seed": seed, "rx": 1 + seed % 4}
        table = STTC.conform(
            [row | copy | {"curve_id": fingerprint(row["curve_id"], seed)} for row in rows]
        )
        for part in range(ranges):
            starts = pa.array([1000 * part + row["start"] for row in rows])
            moved = table.set_column(column, "start", starts)
            write_shard(folder, STTC, f"{seed:04}-{part:04}.parquet", moved)


def cpu_seconds(arguments: list[str], root: Path) -> float:
    def spent() -> float:
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    before = spent()
    subprocess.run([sys.executable, *arguments], cwd=root, check=True, capture_output=True)
    return spent() - before


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3)
    repeats = parser.parse_args().repeats
    for seeds, ranges in ((1, 1), (100, 30)):
        with tempfile.TemporaryDirectory() as name:
            fill(Path(name), seeds, ranges)
            times = {
                case: min(cpu_seconds(arguments, Path(name)) for _ in range(repeats))
                for case, arguments in CASES.items()
            }
        peer = next(iter(times.values()))
        rows = (
            {"case": case, "cpu_seconds": round(time, 2), "times_pandas": round(time / peer, 2)}
            for case, time in times.items()
        )
        print(Rows(rows, title=f"{4 * seeds} curves in {seeds * ranges:,} files"), end="\n\n")


if __name__ == "__main__":
    main()
