"""Stored curves as a tidy table, and the SNR at which each reaches a target."""

import math
import os
from collections.abc import Mapping, Sequence
from itertools import compress
from typing import TYPE_CHECKING, Any, get_args

import numpy as np

from mimo.batch.job import Row
from mimo.errors import SpecError
from mimo.report.curves import Curve, Rate, open_results
from mimo.report.names import tell_apart
from mimo.report.selection import select
from mimo.stats.required_snr import bracket, knee_db

if TYPE_CHECKING:
    import pandas as pd

RATES = ("fer", "fer_low", "fer_high", "ber", "ber_low", "ber_high")
LEADING = ("curve", "snr_db", "ebn0_db", "frames", *RATES)
SER = ("ser", "ser_low", "ser_high")
ORDER = (*LEADING, *SER)
ALWAYS = (*LEADING, "label", "table", "estimator", "snr_convention", "curve_id", "newest")
REQUIRED = ("snr_db", "snr_db_low", "snr_db_high", "note")


def load(
    out: str | os.PathLike[str] | None = None,
    curves: str | Sequence[str] = (),
    *,
    all_versions: bool = False,
    **where: Any,
) -> "pd.DataFrame":
    """Read a results folder into a table with one row for each curve and SNR.

    Counted curves and fade estimates of one code stay separate curves: see `estimator`.

    Args:
        out: The results folder, or s3://bucket/name. By default MIMO_OUT, or "results".
        curves: Labels, generators, detectors or curve ids. By default, all.
        all_versions: Keep the earlier versions of edited detectors.
        where: Traits to match, such as rx=2 or modulation=["qpsk", "16qam"].

    Returns:
        `curve` (a name that is unique here), `snr_db`, `ebn0_db`, `frames`, FER and BER with the
        ends of their 95% intervals, the counts, and a column for each setting of the link and the
        detector. A rate that cannot be bounded is NaN.
    """
    import pandas as pd

    folder = open_results((os.environ.get("MIMO_OUT") or "results") if out is None else out)
    conditions = [
        f"{trait}={value}"
        for trait, values in where.items()
        for value in (values if isinstance(values, list | tuple | range) else [values])
    ]
    names = [curves] if isinstance(curves, str) else curves
    rows = tidy_rows(tell_apart(select(folder, names, conditions, all_versions=all_versions)))
    table = pd.DataFrame(rows, columns=columns_of(rows))
    # Where some curves lack an integer column, pandas would round it to floats.
    sample = {name: value for row in rows for name, value in row.items() if value is not None}
    for name, value in sample.items():
        if type(value) is int and table[name].dtype != "int64":
            values = [row.get(name) for row in rows]
            if all(each is None or (type(each) is int and abs(each) < 2**63) for each in values):
                table[name] = pd.array(values, dtype="Int64")
    return table.astype(dict.fromkeys(RATES, float))


def tidy_rows(names: Mapping[Curve, str]) -> list[Row]:
    """One row for each point of some named curves."""
    rows = []
    for curve, name in names.items():
        first, about = curve.points[0], curve.about
        head = {"curve": name, **dict.fromkeys(key for key in ORDER if key in first)}
        rows += [head | point | about | point for point in curve.points]
    return rows


def columns_of(rows: Sequence[Row]) -> list[str]:
    """Every column that any row has."""
    layouts = dict.fromkeys(tuple(row) for row in rows) or [ALWAYS]
    return list(dict.fromkeys(name for layout in layouts for name in layout))


def required_snr(table: "pd.DataFrame", target: float, rate: Rate = "ber") -> "pd.DataFrame":
    """Find the SNR from which each curve stays at or below a target rate.

    Args:
        table: What `load` returns, or some of its rows, or a study's rows as a pandas table.
        target: The rate to reach, such as 1e-3.
        rate: "ber", "fer" or, for detectors, "ser".

    Returns:
        A row for each curve: `snr_db`, interpolated in the logarithm of the rate, and `snr_db_low`
        and `snr_db_high`, where the ends of the 95% intervals cross the target. The latter allows
        for a sharp bend. Nothing is extrapolated: what the points do not show is NaN, and `note`
        says why. It also counts a curve's bounded frames.
    """
    import pandas as pd

    if rate not in get_args(Rate):
        raise SpecError(f"The rate cannot be {rate!r}. Use 'ber', 'fer' or 'ser'.")
    if not 0 < target < 1:
        raise SpecError(f"The target cannot be {target!r}. Give a rate such as 1e-3.")
    needed = ["curve", "snr_db", rate, f"{rate}_low", f"{rate}_high"]
    if missing := [name for name in needed if name not in getattr(table, "columns", ())]:
        raise SpecError(f"The table lacks the columns {missing}. Pass what mimo.load() returns.")

    about = [name for name in ("curve", "snr_convention", "curve_id") if name in table]
    points: dict[tuple[Any, ...], list[Row]] = {}
    for row in table.filter([*about, *needed[1:], "bounded_frames"]).to_dict("records"):
        points.setdefault(tuple(row[name] for name in about), []).append(row)
    rows = []
    for key, curve in points.items():
        if len({point["snr_db"] for point in curve}) < len(curve):
            raise SpecError(f"The curve {key[0]!r} has an SNR twice. Give each curve its own name.")
        rows.append(dict(zip(about, key, strict=True)) | reach(curve, target, rate))
    return pd.DataFrame(rows, columns=[about[0], *REQUIRED, *about[1:]])


def reach(points: Sequence[Row], target: float, rate: Rate) -> Row:
    """Where one curve, and each end of its intervals, comes down to a target for good."""
    ordered = sorted(points, key=lambda point: point["snr_db"])
    snr_db = [point["snr_db"] for point in ordered]
    rates, lows, highs, bounded = (
        np.array([point.get(column) for point in ordered], float)
        for column in (rate, f"{rate}_low", f"{rate}_high", "bounded_frames")
    )
    # No crossing is drawn to an unknown rate, but its lower end may show that it is still too high.
    unknown, gap = np.isnan(rates), np.where(lows > target, math.inf, math.nan)
    middle, low, high = (
        bracket(snr_db, np.where(unknown, gap, each), target) for each in (rates, lows, highs)
    )
    note = ""
    if in_the_way := [snr for snr in compress(snr_db, unknown) if snr in middle[:2]]:
        note = f"its {rate.upper()} is unknown at {in_the_way[0]:g} dB"
    elif middle.above_db == -math.inf and not ordered[0][rate] and high.above_db > -math.inf:
        note = f"no errors at {snr_db[0]:g} dB: add frames or lower SNRs"
    elif middle.above_db == -math.inf:
        note = f"already met at {snr_db[0]:g} dB: add lower SNRs"
    elif middle.below_db == math.inf:
        note = f"not met by {middle.above_db:g} dB: add higher SNRs"
    elif math.isnan(middle.snr_db):
        note = f"no errors at {middle.below_db:g} dB: add frames"
    # A lower end of zero says only that the crossing lies beyond the point before it.
    is_beyond = math.isnan(low.snr_db) and math.isfinite(low.below_db - low.above_db)
    least, knee = low.above_db if is_beyond else low.snr_db, knee_db(snr_db, rates, target)
    found = (middle.snr_db, least, high.snr_db + knee)
    if not note and knee > high.snr_db - least:
        note = f"it bends between {middle.above_db:g} and {middle.below_db:g} dB: add SNRs there"
    if not note and any(map(math.isnan, found)):
        note = "the interval is open: add frames or SNRs"
    if frames := np.nansum(bounded):
        note = "; ".join(filter(None, [note, f"bounded frames: {frames:,.0f}"]))
    return dict(zip(REQUIRED, (*found, note), strict=True))
