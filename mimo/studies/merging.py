"""`mimo merge`: joining results folders, and repairing one that another was copied over."""

import itertools
import os
from collections.abc import Iterator, Set
from dataclasses import dataclass

from mimo.batch.job import Row, Table
from mimo.batch.storage.claims import sole_claim
from mimo.batch.storage.folder import Folder
from mimo.batch.storage.merging import merge_table
from mimo.batch.storage.shards import OVERLAPS
from mimo.errors import SpecError
from mimo.report.result import Result, Rows
from mimo.studies.detection.versions import conflicting_versions
from mimo.studies.framework import records
from mimo.studies.framework.arguments import Location, Many, as_list
from mimo.studies.framework.study import checked, stop_if_dry_run
from mimo.tables.declared import BUILT_IN, declared_table


@dataclass(frozen=True)
class Merged(Result):
    """What a merge did to each table, how many other files it copied, and what needs a look."""

    tables: list[Row]
    files_copied: int
    notes: list[str]

    def __str__(self) -> str:
        copied = f"Other files copied: {self.files_copied}."
        return str(Rows(self.tables, notes=[copied, *self.notes]))


@checked
def merge(sources: Many[Location] = (), *, out: Location = "results") -> Merged:
    """Add results folders to another, so that it holds each of their frames once.

    Models, their names and the records of runs come too. The sources are only read. With no
    source, it repairs a folder that another was copied over.

    Args:
        sources: The results folders to add, as paths or s3://bucket/name.
        out: The results folder to add them to.
    """
    stop_if_dry_run("merging")
    locations: list[Location] = as_list(sources)
    target, named = Folder(out), map(Folder, locations)
    others = list({_place(each): each for each in named if _place(each) != _place(target)}.values())
    for folder in others or [target]:
        if not (_tables(folder) or any(map(folder.exists, (records.DIRECTORY, "models")))):
            raise SpecError(f"{folder.location} holds no results. Name a results folder.")
    for one, other in itertools.combinations([target, *others], 2):
        if versions := conflicting_versions(one, other):
            raise SpecError(
                f"The detector of version {min(versions)} behaved differently in {one.location} "
                f"and in {other.location}, as after retraining, so their counts do not add. Keep "
                "the folders apart, or run the later detector again in the other folder."
            )
    target.require_writable()

    with sole_claim(target, ""):
        tables = {
            name: table for each in (*others, target) for name, table in _tables(each).items()
        }
        rows = []
        for name in sorted(tables, key=lambda name: (name in BUILT_IN, name)):  # Refusals first.
            tally = merge_table(target, tables[name], others, compare=name not in BUILT_IN)
            rows.append({"table": name, **vars(tally)})
        notes: list[str] = []
        copied = sum(_copy_files(source, target, tables.keys(), notes) for source in others)
    if any(row["frames_to_redo"] for row in rows):
        notes.append(
            f"The frames to redo are in rows that overlap others in part, kept in "
            f"{target.uri(OVERLAPS)}. `mimo status` gives the commands that compute them again."
        )
    return Merged(rows, copied, notes)


def _place(folder: Folder) -> str:
    return os.path.realpath(folder.root) if folder.is_local else folder.uri("/")


def _tables(folder: Folder) -> dict[str, Table]:
    directories = (entry.base_name for entry in folder.files("") if not entry.is_file)
    return {name: table for name in directories if (table := declared_table(folder, name))}


def _copy_files(source: Folder, target: Folder, tables: Set[str], notes: list[str]) -> int:
    """Copy all but the tables and the report. A file never replaces another of the same name."""
    before = set(_walk(target, "", tables, ""))
    replaceable = (name for name in before if name.startswith(("checkpoints/", "versions/")))
    skipped = {*tables, "report.html", *replaceable, *_settle_records(source, target)}
    names = list(_walk(source, "", skipped, _place(target)))
    placed: dict[str, str] = {}
    for name in sorted(names, key=_is_model_name):
        content = source.read(name)
        if _is_model_name(name):
            model = f"models/{content.decode('utf-8-sig', 'replace').strip()}"
            if placed.get(model, model) != model:
                content = f"{placed[model].removeprefix('models/')}\n".encode()
        placed[name] = target.keep(name, content)
        if placed[name] != name and name.startswith("models/"):
            notes.append(
                f"{source.uri(name)} differs from {target.uri(name)}, which stays. "
                f"It is now {target.uri(placed[name])}."
            )
    return len(set(placed.values()) - before)


def _is_model_name(name: str) -> bool:
    return name.startswith("models/") and name.endswith(".txt")


def _settle_records(source: Folder, target: Folder) -> Iterator[str]:
    """Of two records of one command keep a finished one, and yield the names that this settles."""
    held = {entry.base_name: record for entry, _, record in records.read_records(target)}
    for entry, _, theirs in records.read_records(source):
        if ours := held.get(entry.base_name):
            name = f"{records.DIRECTORY}/{entry.base_name}"
            if theirs["state"] == "finished" != ours["state"]:
                target.write(name, source.read(name))
            elif theirs["state"] == "finished" and theirs["asked"] != ours["asked"]:
                continue  # The same words ran other code or models, so both records are kept.
            yield name


def _walk(folder: Folder, directory: str, skipped: Set[str], avoided: str) -> Iterator[str]:
    """The files under a directory, but for some names and for the folder at the place `avoided`."""
    for entry in folder.files(directory):
        name = f"{directory}/{entry.base_name}".lstrip("/")
        if name in skipped:
            continue
        if entry.is_file:
            yield name
        elif _place(folder.within(name)) != avoided:
            yield from _walk(folder, name, skipped, avoided)
