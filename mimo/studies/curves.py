"""Error-rate curves under a stop rule: the loop that `sttc simulate` and `detect` share."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from mimo.batch.job import Job, Point, Row
from mimo.report.result import Rows
from mimo.stats.intervals import count_rates
from mimo.stats.stopping import StopRule
from mimo.studies.framework.study import active_engine

Rates = Callable[[Row], Mapping[str, Any]]

COLUMNS = ("curve", "snr_db", "frames", "fer", "fer_low", "fer_high", "ber", "ber_low", "ber_high")


def measure_curves(
    job: Job,
    curves: Mapping[str, str],
    rule: StopRule,
    title: str,
    rates: Rates = count_rates,
    columns: Sequence[str] = (),
) -> Rows:
    """Give each point of a job frames until the rule stops it.

    Args:
        job: Its points are (curve_id, snr_db).
        curves: The curve_id of each label, as the user typed it. Labels may share one.
        rule: When to stop.
        title: The link and its SNR convention.
        rates: From a point's totals to its rates and intervals, and any further values.
        columns: Which of those further values the printed table shows.
    """
    points = list(dict.fromkeys(job.points()))
    stopped: dict[Point, Row] = {}
    for frames in rule.budgets():
        wanted = {point: frames for point in points if point not in stopped}
        if not wanted:
            break
        for point, totals in active_engine().totals(job, wanted).items():
            derived = rates(totals)
            if reason := rule.reason({**totals, **derived}):
                counts: Row = {
                    key: totals[key] for key in ("frame_errors", "bit_errors") if key in totals
                }
                head = {"snr_db": point[1], "frames": frames}
                stopped[point] = {**head, **derived, **counts, "stopped": reason}
    shown = [*COLUMNS, *columns, *(["stopped"] if rule.is_sequential else [])]
    by_curve: dict[str, list[Row]] = {}
    for point in points:
        by_curve.setdefault(point[0], []).append(stopped[point])
    rows = ({"curve": label, **row} for label, curve in curves.items() for row in by_curve[curve])
    return Rows(rows, shown, title)
