"""`mimo status`: what a results folder holds, against what its runs asked for."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime

from mimo.batch.job import Row
from mimo.batch.ranges import gaps
from mimo.batch.storage.folder import Folder
from mimo.batch.storage.shards import describe_overlap, list_shards
from mimo.batch.storage.store import Store
from mimo.errors import SpecError
from mimo.report.result import Result, Rows
from mimo.report.table import format_value
from mimo.studies.framework import records
from mimo.studies.framework.arguments import Location
from mimo.studies.framework.study import EACH_TIME, checked, stop_if_dry_run
from mimo.studies.framework.study_steps import Step, needs_python, recorded_line
from mimo.tables.declared import declared_table

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Status(Result):
    """The tables of a results folder, and its runs, oldest first."""

    tables: list[Row]
    runs: list[Row]

    def __str__(self) -> str:
        columns = ("state", "frames_stored", "frames_asked", "last_written", "command")
        runs = Rows(({**run, "command": _shorten(run["command"])} for run in self.runs), columns)
        resumes = {f"  {line}": None for run in self.runs if (line := run["continue_with"])}
        advice = "\n".join(["To go on:", *resumes]) if resumes else "Nothing is left to do."
        return "\n\n".join(filter(None, [str(Rows(self.tables)), str(runs), advice]))


@checked
def status(*, out: Location = "results") -> Status:
    """Show what a results folder holds against what was asked for, and how to go on.

    It only reads, so it is safe beside a run. Studies with stages or stop rules ask for frames as
    they go, so `frames_asked` is what they have asked so far.

    Args:
        out: The results folder, or s3://bucket/name.
    """
    stop_if_dry_run(EACH_TIME)
    folder = Folder(out)
    if not folder.exists(records.DIRECTORY):
        raise SpecError(f"{folder.location} holds no results. Name the folder with --out.")
    tables, stores = [], {}
    for entry in folder.files(""):
        name = entry.base_name
        table = None if entry.is_file else declared_table(folder, name)
        if table and (shards := list_shards(folder, name)):
            written = _in_utc(max(shard.mtime for shard in shards))
            size = round(sum(shard.size for shard in shards) / 1e6, 3)
            tables.append(
                {"table": name, "files": len(shards), "megabytes": size, "last_written": written}
            )
            if table.key:
                stores[name] = store = Store(folder, table)
                if doubled := store.doubled():
                    log.warning("%s", describe_overlap(folder, table, str(doubled[0])))
    return Status(tables, sorted(_runs(folder, stores), key=lambda run: run["started"]))


def _runs(folder: Folder, stores: dict[str, Store]) -> Iterator[Row]:
    for entry, step, record in records.read_records(folder):
        name = f"{records.DIRECTORY}/{entry.base_name}"
        asked = missing = 0
        for table, budgets in record["asked"].items():
            wanted = {tuple(point): frames for point, frames in budgets}
            stored = stores[table].stored(wanted) if table in stores else {}
            for point, frames in wanted.items():
                asked += frames
                missing += sum(map(len, gaps(stored.get(point, []), frames)))

        command = recorded_line(step, record)
        if needs_python(step, record):
            resume = f"Run the program that called {format_value('', _shorten(command))} again."
        else:
            # The record alone would leave out a study file's later steps, and where to run.
            again = {"study": folder.uri(name), "out": folder.location, **record["placement"]}
            again["backend"] = None if again["backend"] == "auto" else again["backend"]
            resume = record.get("step_of") or str(Step("run", again))
        # A killed run cannot correct its record, so "running" is never taken on trust.
        state = "running or killed" if record["state"] == "running" else record["state"]
        state = "incomplete" if missing and state == "finished" else state
        yield {
            "command": command,
            "state": state,
            "frames_stored": asked - missing,
            "frames_asked": asked,
            "started": record["started"],
            "last_written": _in_utc(entry.mtime),
            "continue_with": None if state == "finished" else resume,
        }


def _in_utc(moment: datetime) -> str:
    return f"{moment:%Y-%m-%d %H:%M:%S} UTC"


def _shorten(text: str) -> str:
    return text if len(text) <= 100 else f"{text[:97]}..."
