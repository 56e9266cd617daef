"""Choosing among stored curves, and naming them so that no two are confused."""

import logging
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from mimo.batch.storage.folder import Folder
from mimo.errors import SpecError
from mimo.report.curves import VERSION_TRAITS, Curve, read_curves

LINK_TRAITS = ("tx", "rx", "psk", "modulation", "channel", "fading", "length")
# Long or cryptic, so they go into a name only when nothing else tells two curves apart.
LAST_RESORTS = ("generator", "detector", "snr_convention", "table", *VERSION_TRAITS, "curve_id")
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
) -> dict[Curve, str]:
    """Read the curves that a user asks for, in the order asked, each with its label.

    Args:
        folder: The results folder.
        names: Labels, in which * stands for any text, or generators, detectors or curve ids.
        where: Conditions such as "rx=2". Several values of one trait are alternatives.
        labels: One for each name, in place of the stored labels.
        all_versions: Keep the earlier versions of edited detectors.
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
    earlier = [
        curve
        for curve in chosen
        if not curve.newest and not any(_has_id(curve, name) for name in names)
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
            f"None of --snr {listing(map(_text, snr_db))} is stored for these curves. They have "
            f"{listing(map(_text, stored))}."
        )
    return kept


def require_rates(curves: Collection[Curve], rates: Iterable[str]) -> None:
    """Refuse a rate that some curve lacks."""
    for rate in rates:
        if lacking := [curve.label for curve in curves if rate not in curve.points[0]]:
            raise SpecError(
                f"There is no {rate.upper()} for {listing(lacking)}: only detectors have one. "
                "Name the curves, or use ber or fer."
            )


def tell_apart(labels: Mapping[Curve, str], always: Sequence[str] = ()) -> dict[Curve, str]:
    """Add to equal labels the traits in which their curves differ: "zf (rx=8)".

    Args:
        labels: The label of each curve.
        always: Traits to state wherever they vary, even between curves with different labels.
    """
    stated = _varying(list(labels), always)
    traits = {curve: list(stated) for curve in labels}

    def name(curve: Curve) -> str:
        facts = {**curve.facts, "curve_id": curve.curve_id[:8]}
        details = [f"{each}={_text(facts[each])}" for each in traits[curve] if each in facts]
        return f"{labels[curve]} ({', '.join(details)})" if details else labels[curve]

    known = dict.fromkeys(trait for curve in labels for trait in curve.facts)
    plain = [trait for trait in known if trait not in (*LAST_RESORTS, *stated)]
    for candidates in (plain, *([trait] for trait in LAST_RESORTS)):
        for namesakes in group(labels, name).values():
            differing = _varying(namesakes, candidates)
            for curve in namesakes:
                traits[curve] += differing
    return {curve: name(curve) for curve in labels}


def _varying(curves: Sequence[Curve], traits: Iterable[str]) -> list[str]:
    if len(curves) < 2:
        return []
    facts = [{**curve.facts, "curve_id": curve.curve_id} for curve in curves]
    return [each for each in traits if len({_text(one[each]) for one in facts if each in one}) > 1]


def _text(value: Any) -> str:
    return f"{value:g}" if isinstance(value, float) else str(value)


def _parse_conditions(where: Sequence[str]) -> dict[str, list[str]]:
    conditions = defaultdict(list)
    for condition in where:
        trait, equals, value = condition.partition("=")
        if not equals:
            raise SpecError(f"Cannot read --where {condition!r}. Write it like --where rx=2.")
        conditions[trait.strip().lower().replace("-", "_")].append(value.strip())
    return dict(conditions)


def _meeting(curves: list[Curve], trait: str, values: list[str]) -> list[Curve]:
    having = {curve: _text(curve.facts[trait]) for curve in curves if trait in curve.facts}
    if not having:
        known = ", ".join(dict.fromkeys(name for curve in curves for name in curve.facts))
        raise SpecError(f"The curves have no {trait!r} for --where to test. They have {known}.")
    stored = {text.lower() for text in having.values()}
    for value in values:
        if value.lower() not in stored:
            raise SpecError(
                f"No curve meets --where {trait}={value}. The values of {trait} to choose from "
                f"are {listing(having.values())}."
            )
    wanted = {value.lower() for value in values}
    return [curve for curve, text in having.items() if text.lower() in wanted]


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

    found = []
    for psk, same in group(curves, lambda curve: curve.traits.get("psk")).items():
        try:
            generator = str(parse_code(name, psk))
        except SpecError:
            continue
        found += [curve for curve in same if curve.traits.get("generator") == generator]
    return found


def listing(values: Iterable[str]) -> str:
    distinct = list(dict.fromkeys(values))
    more = f" and {len(distinct) - MOST_LISTED} more" if len(distinct) > MOST_LISTED else ""
    return ", ".join(map(repr, distinct[:MOST_LISTED])) + more
