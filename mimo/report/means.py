"""The mean of curves that differ only in a seed or a setting of their detector, and its spread."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import get_args

import numpy as np

from mimo.batch.job import Row
from mimo.errors import SpecError
from mimo.report.curves import VERSION_TRAITS, Curve, Joined, Rate
from mimo.report.names import shared_label
from mimo.report.selection import group, require_column, value_text


def average(labels: Mapping[Curve, str], over: Sequence[str], own_labels: bool) -> dict[Curve, str]:
    """Replace the curves that differ only in some columns by their mean. The others stay.

    Args:
        labels: The label of each curve.
        over: The columns, such as `training_seed`.
        own_labels: Whether the user gave the labels, which then keep curves apart too.
    """
    over = [require_column(labels, column, "--mean-over") for column in over]
    for column in over:
        if column != "seed" and not any(column in curve.settings for curve in labels):
            raise SpecError(
                f"Curves that differ in {column} measure different things, so they have no mean. "
                f"Use --x {column}, or average over training_seed, seed or a detector's setting."
            )

    def key(curve: Curve) -> object:
        if not curve.facts.keys() & set(over):
            return curve
        rest = {k: v for k, v in curve.facts.items() if k not in (*over, *VERSION_TRAITS)}
        return repr(rest), own_labels and labels[curve]

    means = {}
    for members in group(labels, key).values():
        if len(members) == 1:
            means[members[0]] = labels[members[0]]
            continue
        label = shared_label({each: labels[each] for each in members}, over)
        if len({tuple(value_text(m.facts.get(c)) for c in over) for m in members}) < len(members):
            raise SpecError(
                f"Several versions of {label} have the same {' and '.join(over)}, so they have no "
                "one mean. Drop --all-versions, or name the curves."
            )
        mean = Joined.of(members, label, _mean_points(members, label))
        means[replace(mean, settings={**mean.settings, "mean_of": len(members)})] = label
    return means


def _mean_points(curves: Sequence[Curve], label: str) -> list[Row]:
    """Only at the SNRs that all have: otherwise a curve that joins in would bend the mean."""
    at_snr = group((point for curve in curves for point in curve.points), lambda p: p["snr_db"])
    points = [_mean(same) for same in at_snr.values() if len(same) == len(curves)]
    if not points:
        raise SpecError(f"The curves of {label} share no SNR. Run them all at the same SNRs.")
    return points


def _mean(points: Sequence[Row]) -> Row:
    first = points[0]
    mean = {name: first[name] for name in ("snr_db", "ebn0_db")}
    mean |= {n: sum(p[n] for p in points) for n in ("frames", "bounded_frames") if n in first}
    if "us_per_vector" in first:
        mean["us_per_vector"] = float(np.mean([point["us_per_vector"] for point in points]))
    for rate in (rate for rate in get_args(Rate) if rate in first):
        values, highs = (np.array([p[n] for p in points], float) for n in (rate, f"{rate}_high"))
        # Where no curve saw an error, the range says nothing, and only their bounds do.
        high = values.max() or highs.max()
        found = {"": values.mean(), "_low": values.min(), "_high": high, "_std": values.std(ddof=1)}
        mean |= {rate + end: None if np.isnan(v) else float(v) for end, v in found.items()}
    return mean
