"""Running a user's own Monte Carlo job."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from typing import Any, Unpack

import numpy as np
import pyarrow as pa

from mimo.batch.engine import Engine
from mimo.batch.job import Job, Point, Row, Table
from mimo.batch.ranges import Coverage, join
from mimo.errors import SpecError
from mimo.own_code.identity import code_hash
from mimo.report.result import Rows
from mimo.stats.draws import fingerprint
from mimo.studies.framework.arguments import Count, RunOptions
from mimo.studies.framework.study import active_engine, study
from mimo.tables.labels import PROBES

PROBE_SECONDS = 0.25
PROBE_SECONDS_AFTER_AN_EDIT = 5.0
ROUNDING = 1e-4  # Another CPU may round a sum otherwise, or flip a near-tie among many errors.


@study
def collect(job: Job, *, frames: Count, **_: Unpack[RunOptions]) -> Rows:
    """Make sure that each point of a job has its first trials stored, and return their totals.

    Stored trials are used only if the job still gives the same sums for a sample of them.

    Args:
        job: What to run.
        frames: The number of trials for each point.
    """
    engine = active_engine()
    checked = f"{PROBES}/{job.table.name}/{fingerprint(code_hash(job))}.txt"
    is_known = engine.folder.exists(checked)
    _require_same_sums(engine, job, PROBE_SECONDS if is_known else PROBE_SECONDS_AFTER_AN_EDIT)
    totals = engine.totals(job, frames)
    if not is_known:
        engine.folder.write(checked, f"{type(job).__qualname__}\n".encode())
    return Rows(totals.values())


def _require_same_sums(engine: Engine, job: Job, seconds: float) -> None:
    """Compute some stored trials again. They are the probe, so it needs no files of its own."""
    table = job.table
    if not table.sums:
        others = (each for each in table.schema if each.name in table.columns.keys() - table.key)
        table = replace(table, sums=tuple(each.name for each in others if _is_number(each.type)))
    stored, trials = _sample(table, engine.stored_rows(job), seconds / max(len(job.points()), 1))

    def again() -> dict[Point, Row]:
        totals: dict[Point, Row] = {}
        for rows in engine.recompute(job, trials):
            table.add_up(rows, totals)
        return totals

    def differences(one: dict[Point, Row], other: dict[Point, Row]) -> dict[str, Point]:
        pairs = ((name, point) for name in table.sums for point in one)
        return {name: at for name, at in pairs if not _agree(one[at][name], other[at][name])}

    if not (changed := differences(stored, fresh := again())):
        return
    varying = differences(fresh, again())
    for name, point in changed.items():
        if name in varying and re.search("time|sec|elapsed|duration|_[mun]?s$", name):
            continue  # A clock is not expected to repeat.
        cause = (
            "Its trials differ from call to call: take all draws from mimo.block_rng"
            if name in varying
            else "Its code or its data has changed"
        )
        raise SpecError(
            f"{type(job).__name__} now gives {name} = {fresh[point][name]} for "
            f"{stored[point]['frames']:,} trials of the point {point}, where "
            f"{engine.folder.uri(table.name)} holds {stored[point][name]}. {cause}. To keep the "
            "old trials and the new ones apart, give the table another name, put what changed "
            "into its key, or choose another out."
        )


def _sample(
    table: Table, shards: Iterable[pa.Table], seconds: float
) -> tuple[dict[Point, Row], Coverage]:
    """For each point, rows that took about `seconds`, and one in which each sum is not zero."""
    totals: dict[Point, Row] = {}
    trials: Coverage = defaultdict(list)
    spent: dict[Point, float] = defaultdict(float)
    nonzero: dict[Point, set[str]] = defaultdict(set)
    for rows in shards:
        chosen = []
        described = rows.select(["start", "frames", "seconds", *table.sums]).to_pylist()
        for point, row in zip(table.points_of(rows), described, strict=True):
            unseen = {name for name in set(table.sums) - nonzero[point] if np.any(row[name])}
            is_affordable = not trials[point] or spent[point] + row["seconds"] < seconds
            chosen.append(is_affordable or bool(unseen))
            if chosen[-1]:
                trials[point].append(range(row["start"], row["start"] + row["frames"]))
                spent[point] += row["seconds"]
                nonzero[point] |= unseen
        table.add_up(rows.filter(pa.array(chosen, pa.bool_())), totals)
    return totals, {point: join(ranges) for point, ranges in trials.items()}


def _is_number(kind: pa.DataType) -> bool:
    return bool(pa.types.is_integer(kind) or pa.types.is_floating(kind))


def _agree(one: Any, other: Any) -> bool:
    return np.shape(one) == np.shape(other) and np.allclose(one, other, ROUNDING, 0, equal_nan=True)
