"""Stored curves as tables, one for each link: for `mimo show`, for exports and for the page."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace

from mimo.batch.job import Row
from mimo.report.analysis import RATES, REQUIRED, SER, reach, tidy_rows
from mimo.report.curves import Curve, Joined, Rate
from mimo.report.descriptions import bounded_frames, caveats, heading, is_block_code, is_code
from mimo.report.names import for_readers, moving_settings, tell_apart
from mimo.report.result import Rows
from mimo.report.selection import group
from mimo.report.sweeps import TIME, Sweep
from mimo.report.table import Column

CURVE = Column("curve", "Curve")
POINT_COLUMNS: Sequence[str | Column] = (
    "curve",
    "snr_db",
    "frames",
    *RATES,
    *(Column(name, name) for name in SER),
)
EXTENT = ("points", "first_snr_db", "last_snr_db", "frames")
TARGET_COLUMNS = ("curve", *REQUIRED)


class Listing(Rows):
    """Rows that print under the headings of their links. In the data, `curve` is unique."""

    def __init__(
        self,
        labels: Mapping[Curve, str],
        rows_of: Callable[[Curve, str], list[Row]],
        columns: Sequence[str | Column],
        title: str = "",
    ) -> None:
        self._rows = {curve: rows_of(curve, name) for curve, name in tell_apart(labels).items()}
        self._labels = labels
        super().__init__((row for rows in self._rows.values() for row in rows), columns, title)

    def __str__(self) -> str:
        tables = []
        for title, names in by_link(self._labels):
            rows = [row | {"curve": names[each]} for each in names for row in self._rows[each]]
            is_bounded = "frames" in self.columns and any(map(bounded_frames, names))
            bounded = ["bounded_frames"] if is_bounded else []
            tables.append(str(Rows(rows, [*self.columns, *bounded], title, caveats(names))))
        if not tables:
            return "No curves are stored here yet. `mimo status` shows what is."
        return "\n\n".join(filter(None, [self.title, *tables]))


def list_points(labels: Mapping[Curve, str]) -> Listing:
    """A row for each curve and SNR."""
    return Listing(labels, lambda curve, name: tidy_rows({curve: name}), POINT_COLUMNS)


def list_curves(labels: Mapping[Curve, str]) -> Listing:
    """A row for each curve: how much of it is stored."""

    def rows_of(curve: Curve, name: str) -> list[Row]:
        snr_db, frames = ([total[key] for total in curve.totals] for key in ("snr_db", "frames"))
        extent = dict(zip(EXTENT, (len(snr_db), snr_db[0], snr_db[-1], sum(frames)), strict=True))
        return [{"curve": name, **extent, "bounded_frames": bounded_frames(curve), **curve.about}]

    versions = [] if all(curve.newest for curve in labels) else ["newest"]
    return Listing(labels, rows_of, ["curve", "curve_id", "estimator", *EXTENT, *versions])


def list_targets(labels: Mapping[Curve, str], target: float, rate: Rate) -> Listing:
    """A row for each curve: the SNR that it needs for a target rate."""

    def rows_of(curve: Curve, name: str) -> list[Row]:
        found = reach(curve.points, target, rate) | {"bounded_frames": bounded_frames(curve)}
        return [{"curve": name, "rate": rate, "target": target, **found, **curve.about}]

    return Listing(
        labels, rows_of, TARGET_COLUMNS, f"{needed_for(rate, target)}, with its 95% interval."
    )


def needed_for(rate: Rate, target: float) -> str:
    return f"SNR in dB needed for a {rate.upper()} of {target:g}"


def list_vectors(labels: Mapping[Curve, str]) -> Listing:
    """A row for each curve, with a list for each column of its points."""

    def rows_of(curve: Curve, name: str) -> list[Row]:
        vectors = {key: curve.column(key) for key in curve.points[0]}
        return [{"curve": name, **vectors} | curve.about | vectors]

    return Listing(labels, rows_of, ["curve"])


def list_sweep(sweep: Sweep) -> Rows:
    """A row for each point of each line."""
    rows = [{"curve": row["curve"], sweep.x: None} | row for row in tidy_rows(sweep.names())]
    shown = (TARGET_COLUMNS if sweep.target else POINT_COLUMNS)[1:]
    title = (
        [f"{needed_for(sweep.rate, sweep.target)}, with its 95% interval."] if sweep.target else []
    )
    title.append(heading(sweep.whole))
    along = [name for line in sweep.lines for name in moving_settings(line) if sweep.x == TIME]
    columns = ["curve", *dict.fromkeys(along), sweep.x, *shown]
    return Rows(rows, columns, "\n".join(title), sweep.caveats)


def needed_snr(names: Mapping[Curve, str], targets: Mapping[Rate, float]) -> Rows:
    """The SNR that each curve needs for each target, with a note on any gap."""
    rows: list[Row] = [{"curve": name} for name in names.values()]
    headings, columns = ("estimate", "low", "high", ""), [CURVE]
    for rate, target in targets.items():
        for row, curve in zip(rows, names, strict=True):
            row |= {f"{rate} {key}": v for key, v in reach(curve.points, target, rate).items()}
        over = needed_for(rate, target)
        for key, text in zip(REQUIRED, headings, strict=True):
            columns.append(Column(f"{rate} {key}", text, ".2f" if text else "", over))
    return Rows(rows, columns)


def by_link(labels: Mapping[Curve, str]) -> Iterator[tuple[str, dict[Curve, str]]]:
    """The heading of each link, and the names of its curves."""
    for link in links_among(labels):
        yield heading(link), for_readers({curve: labels[curve] for curve in link.members})


def links_among(curves: Collection[Curve]) -> list[Joined]:
    """Join the curves that share a link.

    Block codes are compared at equal bit rates, so beside them a code's modulation is its own.
    """
    blank = {"modulation": None} if any(map(is_block_code, curves)) else {}

    def link(curve: Curve) -> str:
        shared = {**curve.traits, **blank} if is_code(curve) else curve.traits
        return heading(replace(curve, traits=shared))

    return [Joined.of(same, "", []) for same in group(curves, link).values()]
