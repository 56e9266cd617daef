"""Stored curves: the rows of a results folder, summed by point, with rates and intervals."""

import json
import logging
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from decimal import Decimal
from functools import cached_property
from typing import Any, Literal

from mimo.batch.job import Point, Row, Table
from mimo.batch.ranges import Coverage
from mimo.batch.storage.folder import Folder
from mimo.batch.storage.shards import describe_overlap, read_shards, stored_table
from mimo.errors import RunError, SpecError
from mimo.link.outer_code import UNCODED
from mimo.report.settings import detector_settings, link_settings, training_settings
from mimo.stats.intervals import count_rates
from mimo.stats.weighted import weighted_rates
from mimo.tables.counts import COUNTS, CURVE_COLUMNS
from mimo.tables.detection import DETECTION, SYMBOL_SUMS, detection_rates
from mimo.tables.labels import Runs, read_labels
from mimo.tables.sttc import STTC, STTC_FADE

Rate = Literal["ber", "fer", "ser"]

BUILT_IN = {table.name: table for table in (STTC, STTC_FADE, DETECTION)}
NOT_TRAITS = {"curve_id", "label", "snr_db", "ebn0_db", "start", "frames", "seconds", "device"}
VERSION_TRAITS = ("version", "model_id", "source_hash")
LINK_TRAITS = ("tx", "rx", "psk", "modulation", "bits_per_use", "fading", "length")
# What tables add to a curve's traits, and so no setting of a detector may be called.
DERIVED = {
    *(rate + end for rate in ("fer", "ber", "ser") for end in ("", "_low", "_high", "_std")),
    *("curve", "table", "newest", "us_per_vector", "mean_of", "rate", "target", "note"),
}

log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Curve:
    """One code or detector on one link, as one estimator measured it.

    Attributes:
        label: The name under which it was last run.
        traits: The stored columns that describe it, the link's settings, and `estimator`.
        link: The names of the traits that describe its link.
        settings: Those of its detector, and of a model's training.
        totals: For each SNR, ascending: snr_db, ebn0_db, and the sums over all stored frames.
        newest: False if a later curve of this label differs from it only in `VERSION_TRAITS`.
        labels: All that it was run under, oldest first, each with its value of `newest`.
    """

    table: str
    curve_id: str
    label: str
    traits: Mapping[str, Any]
    link: Sequence[str]
    settings: Mapping[str, Any]
    totals: list[Row]
    newest: bool = True
    labels: Mapping[str, bool] = field(default_factory=dict)

    def called(self, labels: Iterable[str]) -> "Curve":
        """The curve under the latest of these labels, preferring those that still stand for it."""
        label = sorted(labels, key=self.labels.__getitem__)[-1]
        return replace(self, label=label, newest=self.labels[label])

    @cached_property
    def lineage(self) -> str:
        """What all versions of an edited detector have in common, besides a label."""
        traits, settings = dict(self.traits), {}
        if self.table == DETECTION.name:
            settings = json.loads(traits.pop("settings"))
            # A plug-in's `detector` is whatever it was called in the run that stored its first row.
            if re.fullmatch("[0-9a-f]{16}", traits["version"]):
                del traits["detector"]
        blank = dict.fromkeys(VERSION_TRAITS)
        return repr((traits | blank, settings | blank))

    @cached_property
    def facts(self) -> Row:
        """All that can select a curve."""
        traits = {name: value for name, value in self.traits.items() if name != "settings"}
        return {"table": self.table, **traits, **self.settings}

    @property
    def about(self) -> Row:
        """The columns that describe it in a tidy table."""
        identity = {"curve_id": self.curve_id, "newest": self.newest}
        return {
            "label": self.label,
            "table": self.table,
            **self.traits,
            **self.settings,
            **identity,
        }

    @property
    def parts(self) -> Sequence["Curve"]:
        """The stored curves that it is made of."""
        return [self]

    @cached_property
    def points(self) -> list[Row]:
        """For each SNR: the rates with their 95% intervals, and the counts if it has any."""
        if self.traits["estimator"] == "fade":  # Its sums are weights, which nobody should add.
            kept = ("snr_db", "ebn0_db", "frames", "seconds")
            return [
                {name: total[name] for name in kept} | weighted_rates({**self.traits, **total})
                for total in self.totals
            ]
        rates = detection_rates if self.table == DETECTION.name else count_rates
        return [total | rates({**self.traits, **total}) for total in self.totals]

    def column(self, name: str) -> list[float]:
        """One value of each point. What is not known is NaN."""
        return [float("nan") if point[name] is None else point[name] for point in self.points]


@dataclass(frozen=True, eq=False)
class Joined(Curve):
    """A mean of curves, or a line through several. A fact in which they differ is None."""

    members: Sequence[Curve] = ()

    @classmethod
    def of(cls, members: Sequence[Curve], label: str, points: list[Row]) -> "Joined":
        first = members[0]
        return cls(
            first.table,
            first.curve_id,
            label,
            common([each.traits for each in members]),
            list(dict.fromkeys(name for each in members for name in each.link)),
            common([each.settings for each in members]),
            points,
            all(each.newest for each in members),
            members=members,
        )

    @property
    def about(self) -> Row:
        return super().about | {"curve_id": None}

    @property
    def parts(self) -> Sequence[Curve]:
        return [part for member in self.members for part in member.parts]

    @cached_property
    def points(self) -> list[Row]:
        return self.totals


def common(rows: Sequence[Mapping[str, Any]]) -> Row:
    """Every key of these rows, with its value if they all agree on it, and otherwise None."""
    first, every = rows[0], dict.fromkeys(name for row in rows for name in row)
    return every | {k: v for k, v in first.items() if all(row.get(k) == v for row in rows)}


def open_results(out: str | os.PathLike[str]) -> Folder:
    """The results folder at a path or URI, which must exist."""
    folder = Folder(out)
    try:
        if folder.files("") or folder.exists(""):
            return folder
    except RunError as error:
        raise SpecError(f"{error} Name a results folder with --out.") from error
    raise SpecError(f"There is no results folder {folder.location}. Name yours with --out.")


def read_curves(folder: Folder) -> list[Curve]:
    """Read the fade estimates and every table of counts, users' own among them."""
    tables = [_curve_table(folder, each.base_name) for each in folder.files("") if not each.is_file]
    runs = read_labels(folder)
    return [curve for table in tables if table for curve in _curves_in(folder, table, runs)]


def _curve_table(folder: Folder, name: str) -> Table | None:
    """The declaration of a directory's table, if it holds curves."""
    if name in BUILT_IN:
        return BUILT_IN[name]
    try:
        table = stored_table(folder, name)
    except SpecError:  # Users keep files of their own beside their results.
        return None
    is_counted = table and {*COUNTS, *CURVE_COLUMNS} <= table.columns.keys()
    return table if table and is_counted and table.key == STTC.key else None


def _curves_in(folder: Folder, table: Table, runs: Runs) -> list[Curve]:
    totals: dict[Point, Row] = {}
    labels: dict[str, str] = {}  # In the order in which the curves were last written.
    written: dict[tuple[str, str], None] = {}
    doubled: Coverage = {}
    for rows in read_shards(folder, table, skip_damaged=True, doubled=doubled):
        table.add_up(rows, totals)
        ids, names = rows["curve_id"].to_pylist(), rows["label"].to_pylist()
        for curve_id, label in zip(ids, names, strict=True):
            labels.pop(curve_id, None)
            labels[curve_id] = label
            written[label, curve_id] = None

    by_curve: dict[str, list[Row]] = {curve_id: [] for curve_id in labels}
    for point in sorted(totals):
        by_curve[point[0]].append(totals[point])
    described = [each for each in table.columns if each not in {*NOT_TRAITS, *table.sums}]
    measured = ("snr_db", "ebn0_db", "frames", *table.sums, "seconds")
    estimator = {"estimator": "fade" if table is STTC_FADE else "count"}

    def curve(curve_id: str, rows: list[Row]) -> Curve:
        traits = {trait: rows[0][trait] for trait in described}
        spread = link_settings(traits["channel"], traits.pop("link_settings", None))
        if table is DETECTION:
            spread.setdefault("code", UNCODED)
        link = [*(name for name in LINK_TRAITS if name in traits), *spread]
        traits |= spread | estimator
        stored = traits["settings"] if table is DETECTION else "{}"
        settings = detector_settings(stored, {*table.columns, *traits, *DERIVED})
        null = SYMBOL_SUMS if "ldpc_n" in spread else ()
        points = [{name: row[name] for name in measured if name not in null} for row in rows]
        return Curve(table.name, curve_id, labels[curve_id], traits, link, settings, points)

    by_age = _with_training(folder, [curve(*each) for each in by_curve.items()])
    if refused := {point[0] for point in doubled}:
        names = ", ".join(sorted({labels[curve_id] for curve_id in refused}))
        problem = describe_overlap(folder, table, names)
        log.warning("%s Until then such curves are left out.", problem)
    # Rows from before labels were stored apart, and those of users' jobs, have only their own.
    own: Runs = [*written, *((None, curve_id) for curve_id in labels)]
    kept = (curve for curve in _labelled(by_age, own + runs) if curve.curve_id not in refused)
    return sorted(kept, key=_by_name)


def _with_training(folder: Folder, curves: list[Curve]) -> list[Curve]:
    known = training_settings(folder, {each.settings.get("model_id") for each in curves} - {None})
    return [
        replace(curve, settings={**training, **curve.settings})
        if (training := known.get(curve.settings.get("model_id", "")))
        else curve
        for curve in curves
    ]


def _labelled(curves: list[Curve], runs: Runs) -> Iterator[Curve]:
    """Give each curve all its labels, given the labels and curve ids that were run, in order."""
    by_id = {curve.curve_id: curve for curve in curves}
    labels: dict[str, dict[str, None]] = {curve_id: {} for curve_id in by_id}
    latest: dict[tuple[str, str], Curve] = {}
    for name, curve_id in runs:
        if curve := by_id.get(curve_id):
            label = curve.label if name is None else name
            labels[curve_id].pop(label, None)
            labels[curve_id][label] = None
            latest[label, curve.lineage] = curve
    for curve in curves:
        stands = {label: latest[label, curve.lineage] is curve for label in labels[curve.curve_id]}
        yield replace(curve, labels=stands).called(stands)


def _by_name(curve: Curve) -> list[str]:
    """An order that the arrival of tasks cannot change, with tarokh-8 before tarokh-16."""
    link = repr([curve.traits[name] for name in curve.link])
    return [*map(in_order, (curve.label.lower(), curve.label, link, curve.lineage))]


def in_order(text: str) -> str:
    """A key that sorts the numbers in a text by their values.

    Example:
        >>> sorted(["k=16", "k=0.1", "k=8", "k=0.05", "k=1e-07"], key=in_order)
        ['k=1e-07', 'k=0.05', 'k=0.1', 'k=8', 'k=16']
    """
    return re.sub(r"\d+(\.\d+)?(e-\d\d)?", lambda number: f"{Decimal(number[0]):040.15f}", text)
