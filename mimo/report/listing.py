"""Stored curves as the rows that `mimo show` prints: one table for each link."""

from collections.abc import Callable, Mapping, Sequence

from mimo.batch.job import Row
from mimo.report.analysis import RATES, REQUIRED, reach, tidy_rows
from mimo.report.curves import Curve, Rate
from mimo.report.descriptions import caveats, heading
from mimo.report.result import Rows
from mimo.report.selection import group, tell_apart

POINT_COLUMNS = ("curve", "snr_db", "frames", *RATES)
BRIEF_COLUMNS = (
    "curve",
    "curve_id",
    "estimator",
    "points",
    "first_snr_db",
    "last_snr_db",
    "frames",
)
TARGET_COLUMNS = ("curve", *REQUIRED)


class Listing(Rows):
    """Rows that print under the headings of their links. In the data, `curve` is unique."""

    def __init__(
        self,
        labels: Mapping[Curve, str],
        rows_of: Callable[[Curve, str], list[Row]],
        columns: Sequence[str],
        title: str = "",
    ) -> None:
        self._rows = {curve: rows_of(curve, name) for curve, name in tell_apart(labels).items()}
        self._labels = labels
        super().__init__((row for rows in self._rows.values() for row in rows), columns, title)

    def __str__(self) -> str:
        tables = []
        for title, curves in group(self._labels, heading).items():
            names = tell_apart({curve: self._labels[curve] for curve in curves})
            rows = [row | {"curve": names[each]} for each in curves for row in self._rows[each]]
            tables.append(str(Rows(rows, self.columns, title, caveats(curves))))
        if not tables:
            return "No curves are stored here yet. `mimo status` shows what is."
        return "\n\n".join(filter(None, [self.title, *tables]))


def list_points(labels: Mapping[Curve, str]) -> Listing:
    """A row for each curve and SNR."""
    return Listing(labels, lambda curve, name: tidy_rows({curve: name}), POINT_COLUMNS)


def list_curves(labels: Mapping[Curve, str]) -> Listing:
    """A row for each curve: how much of it is stored."""

    def rows_of(curve: Curve, name: str) -> list[Row]:
        extent = {
            "points": len(curve.totals),
            "first_snr_db": curve.totals[0]["snr_db"],
            "last_snr_db": curve.totals[-1]["snr_db"],
            "frames": sum(total["frames"] for total in curve.totals),
        }
        return [{"curve": name, **extent, **curve.about}]

    versions = [] if all(curve.newest for curve in labels) else ["newest"]
    return Listing(labels, rows_of, [*BRIEF_COLUMNS, *versions])


def list_targets(labels: Mapping[Curve, str], target: float, rate: Rate) -> Listing:
    """A row for each curve: the SNR that it needs for a target rate."""

    def rows_of(curve: Curve, name: str) -> list[Row]:
        found = reach(curve.points, target, rate)
        return [{"curve": name, "rate": rate, "target": target, **found, **curve.about}]

    title = f"SNR in dB needed for a {rate.upper()} of {target:g}, with its 95% interval."
    return Listing(labels, rows_of, TARGET_COLUMNS, title)
