"""Choosing among stored curves."""

import logging
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from mimo.batch.storage.folder import Folder
from mimo.errors import SpecError
from mimo.report.curves import VERSION_TRAITS, Curve, read_curves
from mimo.report.settings import TRAINING_SETTINGS

SHORTEST_ID = 6
MOST_LISTED = 12

log = logging.getLogger(__name__)


def group[T, K: Hashable](items: Iterable[T], key: Callable[[T], K]) -> dict[K, list[T]]:
    """Gather items by a key, keeping their order."""
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return dict(groups)


def select(
    folder: Folder,
    names: Sequence[str] = (),
    where: Sequence[str] = (),
    labels: Sequence[str] = (),
    all_versions: bool = False,
    varied: Collection[str] = (),
) -> dict[Curve, str]:
    """Read the curves that a user asks for, in the order asked, each with its label.

    Args:
        folder: The results folder.
        names: Labels, in which * stands for any text, or generators, detectors or curve ids.
        where: Conditions such as "rx=2". Several values of one trait are alternatives.
        labels: One for each name, in place of the stored labels.
        all_versions: Keep the earlier versions of edited detectors.
        varied: Columns that will be swept or averaged over. If one is a setting of training,
            the models that were trained earlier under a name are no earlier versions.
    """
    if labels and len(labels) != len(names):
        raise SpecError(
            f"Got {len(labels)} --label for {len(names)} named curves. Name the curves, and give "
            "one --label for each, in the same order."
        )
    conditions = _parse_conditions(where)
    curves = read_curves(folder)
    if not curves and (names or where):
        raise SpecError(f"{folder.location} holds no such curves. See what it holds: mimo status.")
    for trait, values in conditions.items():
        curves = _meeting(curves, trait, values)

    chosen = {} if names else {curve: curve.label for curve in curves}
    seen = set()
    for position, name in enumerate(names):
        for curve in _named(curves, name):
            # One name may reach it as an earlier version, and another as the newest.
            if (
                identity := (curve.table, curve.curve_id, curve.newest or all_versions)
            ) not in seen:
                chosen[curve] = labels[position] if labels else curve.label
                seen.add(identity)
    if all_versions or conditions.keys() & set(VERSION_TRAITS):
        return chosen
    training = {*varied, *conditions} & {*TRAINING_SETTINGS}
    earlier = [
        curve
        for curve in chosen
        if not (curve.newest or training & curve.settings.keys())
        and not any(_has_id(curve, name) for name in names)
    ]
    if earlier:
        edited = listing(curve.label for curve in earlier)
        log.warning(
            "Using the version of %s that was run last. --all-versions, or all_versions=True in "
            "Python, adds the others.",
            edited,
        )
    return {curve: label for curve, label in chosen.items() if curve not in earlier}


def at_snrs(labels: Mapping[Curve, str], snr_db: Collection[float]) -> dict[Curve, str]:
    """The same curves with only some of their points. A curve that has none is dropped."""
    kept = {
        replace(curve, totals=totals): label
        for curve, label in labels.items()
        if (totals := [total for total in curve.totals if total["snr_db"] in snr_db])
    }
    if labels and not kept:
        stored = sorted({total["snr_db"] for curve in labels for total in curve.totals})
        raise SpecError(
            f"None of --snr {listing(map(value_text, snr_db))} is stored for these curves. They "
            f"have {listing(map(value_text, stored))}."
        )
    return kept


def require_rates(curves: Collection[Curve], rates: Iterable[str]) -> None:
    """Refuse a rate that some curve lacks."""
    for rate in rates:
        if lacking := [curve.label for curve in curves if rate not in curve.points[0]]:
            raise SpecError(
                f"There is no {rate.upper()} for {listing(lacking)}: only detectors have one, "
                "and only without an outer code. Name the curves, or use ber or fer."
            )


def require_one_convention(curves: Iterable[Curve]) -> None:
    """Refuse curves whose SNRs cannot be compared."""
    conventions = group(curves, lambda curve: curve.traits["snr_convention"])
    if len(conventions) > 1:
        sides = "; ".join(
            f"{name!r} for {listing(curve.label for curve in same)}"
            for name, same in conventions.items()
        )
        raise SpecError(
            f"These curves measure SNR in different ways, so they cannot share an axis: {sides}. "
            f"Name the curves, or add --where snr_convention={next(iter(conventions))}."
        )


def value_text(value: Any) -> str:
    """A setting's value as people type it."""
    return f"{value:.12g}" if isinstance(value, float) else str(value)


def column_name(typed: str) -> str:
    """Accept a column as its flag is spelt."""
    return typed.strip().lower().replace("-", "_")


def require_column(curves: Collection[Curve], column: str, purpose: str) -> str:
    """Return a column as the curves spell it, and refuse one that none of them has."""
    known = dict.fromkeys(name for curve in curves for name in curve.facts)
    if found := [name for name in known if name == column] or [
        name for name in known if column_name(name) == column_name(column)
    ]:
        return found[0]
    raise SpecError(f"The curves have no {column!r} for {purpose}. They have {', '.join(known)}.")


def _parse_conditions(where: Sequence[str]) -> dict[str, list[str]]:
    conditions = defaultdict(list)
    for condition in where:
        trait, equals, value = condition.partition("=")
        if not equals:
            raise SpecError(f"Cannot read --where {condition!r}. Write it like --where rx=2.")
        conditions[column_name(trait)].append(value.strip())
    return dict(conditions)


def _meeting(curves: list[Curve], trait: str, values: list[str]) -> list[Curve]:
    trait = require_column(curves, trait, "--where to test")
    having = {curve: value_text(curve.facts[trait]) for curve in curves if trait in curve.facts}
    stored = {curve: _spelling(text) for curve, text in having.items()}
    for value in values:
        if _spelling(value) not in stored.values():
            raise SpecError(
                f"No curve meets --where {trait}={value}. The values of {trait} to choose from "
                f"are {listing(having.values())}."
            )
    wanted = set(map(_spelling, values))
    return [curve for curve, text in stored.items() if text in wanted]


def _spelling(value: str) -> str:
    """Let 0.10 meet 0.1, and cdl-c:delay_spread=300e-9 meet its stored name."""
    number = r"(?<![\w.])(\d+\.\d*(e-?\d+)?|\.\d+|\d{1,4}e-?\d\d?)(?![\w.])"
    return re.sub(number, lambda found: value_text(float(found[0])), value.lower()).replace(" ", "")


def _named(curves: list[Curve], name: str) -> list[Curve]:
    """The curves under the first reading of a name that finds any."""
    pattern = re.compile(".*".join(map(re.escape, name.strip().split("*"))), re.IGNORECASE)

    def labelled(matches: Callable[[str], object]) -> list[Curve]:
        own = {curve: list(filter(matches, curve.labels)) for curve in curves}
        return [curve.called(labels) for curve, labels in own.items() if labels]

    found = (
        labelled(name.__eq__)
        or labelled(pattern.fullmatch)
        or [curve for curve in curves if _has_id(curve, name)]
        or [curve for curve in curves if _is_detector(curve, name)]
        or _with_generator(curves, name)
    )
    if not found:
        stored = listing(label for curve in curves for label in curve.labels)
        raise SpecError(f"No stored curve is called {name!r}. Choose from {stored}.")
    return found


def _is_detector(curve: Curve, name: str) -> bool:
    return "detector" in curve.traits and str(curve.traits["detector"]).lower() == name.lower()


def _has_id(curve: Curve, name: str) -> bool:
    return len(name) >= SHORTEST_ID and curve.curve_id.startswith(name)


def _with_generator(curves: list[Curve], name: str) -> list[Curve]:
    """Look for a code in whatever notation it was run."""
    from mimo.sttc.notation import parse_code

    found = [curve for curve in curves if curve.traits.get("generator") == name.lower()]
    for psk, same in group(curves, lambda curve: curve.traits.get("psk")).items():
        try:
            generator = str(parse_code(name, psk))
        except SpecError:
            continue
        found += [curve for curve in same if curve.traits.get("generator") == generator]
    return list(dict.fromkeys(found))


def listing(values: Iterable[str]) -> str:
    distinct = list(dict.fromkeys(values))
    more = f" and {len(distinct) - MOST_LISTED} more" if len(distinct) > MOST_LISTED else ""
    return ", ".join(map(repr, distinct[:MOST_LISTED])) + more
