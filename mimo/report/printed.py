"""Tables for a paper: one rate, or the SNR needed, with a cell for each curve and point."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from mimo.batch.job import Row
from mimo.report.analysis import reach
from mimo.report.curves import Curve, Rate
from mimo.report.descriptions import caveats, heading, in_units
from mimo.report.listing import CURVE, by_link, needed_for
from mimo.report.names import point_names
from mimo.report.result import Rows
from mimo.report.selection import value_text
from mimo.report.sweeps import TIME, Sweep
from mimo.report.table import MISSING, Column, Decibels, Estimate

MOST_ACROSS = 6  # With more curves than these, and fewer points, each curve gets a row instead.


def printed_tables(
    labels: Mapping[Curve, str], rate: Rate, target: float | None, intervals: bool
) -> Iterator[Rows]:
    """For each link, one rate by SNR and curve, or the SNR that each curve needs for a target."""
    for title, names in by_link(labels):
        if target:
            cell, meaning = _snr_cells(rate, target, intervals)
            rows = [{"curve": names[c], "y": cell(reach(c.points, target, rate))} for c in names]
            table = Rows(rows, [CURVE, Column("y", "SNR (dB)")])
        else:
            cell, meaning = _rate_cells(rate, intervals)
            cells = {names[c]: {p["snr_db"]: cell(p) for p in c.points} for c in names}
            snrs = sorted({snr_db for each in cells.values() for snr_db in each})
            table = _grid(cells, {snr_db: snr_db for snr_db in snrs}, Column("snr_db", "SNR (dB)"))
        table.notes = [title, meaning, *_on_dashes(table), *caveats(names)]
        yield table


def printed_sweep(sweep: Sweep, own_labels: bool, intervals: bool) -> Rows:
    """One rate, or the SNR needed, by setting and line. A level holds at every setting."""
    x, names = sweep.x, sweep.names(own_labels)
    if sweep.target:
        cell, meaning = _snr_cells(sweep.rate, sweep.target, intervals)
    else:
        cell, meaning = _rate_cells(sweep.rate, intervals)
    if x == TIME:  # No two detectors take the same time, so each point has a row.
        rows = [
            {"curve": ", ".join(filter(None, [name, more])), x: point[x], "y": cell(point)}
            for line, name in names.items()
            for point, more in zip(line.points, point_names(line), strict=True)
        ]
        y = Column("y", "SNR (dB)" if sweep.target else sweep.rate.upper())
        table = Rows(rows, [CURVE, Column(x, sweep.words, ".3g"), y])
    else:
        places = {value: in_units(x, value) for value in sweep.places}
        cells = {
            name: {at: cell(p) for p in line.points for at in places if p[x] in (at, None)}
            for line, name in names.items()
        }
        table = _grid(
            cells, places, Column("x", sweep.words, "g" * all(isinstance(v, float) for v in places))
        )
    at_snr = sweep.whole.settings.get("snr_db")
    table.notes = [heading(sweep.whole), *([] if at_snr is None else [f"At {at_snr:g} dB."])]
    table.notes += [meaning, *_on_dashes(table), *sweep.caveats]
    return table


def _on_dashes(table: Rows) -> list[str]:
    has_dash = any(column.text(row) == MISSING for column in table.layout for row in table)
    return ["A dash marks what the points do not show."] * has_dash


def _rate_cells(rate: Rate, intervals: bool) -> tuple[Callable[[Row], Any], str]:
    if not intervals:
        meaning = f"{rate.upper()}; 0 means that no error was seen."
        return lambda point: Estimate(point[rate]), meaning
    return lambda point: Estimate.at(point, rate), (
        f"{rate.upper()} with the ends of its 95% interval; where no error was seen, 0 with the "
        "upper end."
    )


def _snr_cells(rate: Rate, target: float, intervals: bool) -> tuple[Callable[[Row], Any], str]:
    keys = ("snr_db", "snr_db_low", "snr_db_high") if intervals else ("snr_db",)
    meaning = f"{needed_for(rate, target)}{', with the ends of its 95% interval' * intervals}."
    return lambda point: Decibels(*(point[key] for key in keys)), meaning


def _grid(cells: Mapping[str, Mapping[Any, Any]], places: Mapping[Any, Any], x: Column) -> Rows:
    """A table of each curve's cell at each place. `places` also gives what to print for each."""
    if len(cells) > max(MOST_ACROSS, len(places)):
        rows = [{"curve": n} | {f"at {at}": v for at, v in own.items()} for n, own in cells.items()]
        across = (Column(f"at {at}", value_text(v), over=x.heading) for at, v in places.items())
        return Rows(rows, [CURVE, *across])
    rows = [
        {x.key: shown} | {f"of {name}": own[at] for name, own in cells.items() if at in own}
        for at, shown in places.items()
    ]
    return Rows(rows, [x, *(Column(f"of {name}", name) for name in cells)])
