"""Naming curves so that no two are confused."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

from mimo.link.names import model_words
from mimo.link.outer_code import CODE_SIZES
from mimo.report.curves import VERSION_TRAITS, Curve
from mimo.report.descriptions import (
    OWN_VARIANT,
    is_block_code,
    is_code,
    is_model,
    model_settings,
    phrase,
)
from mimo.report.selection import group, value_text

# Long or cryptic, so they go into a name only when nothing else tells two curves apart.
LAST_RESORTS = (
    "generator", "detector", "snr_convention", "table", "training_link", "training_snr", "channel",
    *VERSION_TRAITS, "curve_id",
)  # fmt: skip
SIZES = ("unknowns", "levels")  # Of a model. They follow from its link.
PERFECT = "perfect CSI"


def tell_apart(labels: Mapping[Curve, str], always: Sequence[str] = ()) -> dict[Curve, str]:
    """Add to equal labels the traits in which their curves differ: "zf (rx=8)".

    Args:
        labels: The label of each curve.
        always: Traits to state even between curves with different labels.
    """
    traits = {curve: list(always) for curve in labels}

    def name(curve: Curve) -> str:
        stated = details(curve, traits[curve])
        return f"{labels[curve]} ({stated})" if stated else labels[curve]

    known = dict.fromkeys(trait for curve in labels for trait in curve.facts)
    plain = [trait for trait in known if trait not in (*LAST_RESORTS, *always)]
    for candidates in (plain, *([trait] for trait in LAST_RESORTS)):
        for namesakes in group(labels, name).values():
            differing = varying(namesakes, candidates)
            for curve in namesakes:
                traits[curve] += differing
    return {curve: name(curve) for curve in labels}


def for_readers(labels: Mapping[Curve, str], also: Sequence[str] = ()) -> dict[Curve, str]:
    """Names that state all in which the links differ, any passes, and a block code's bit rate."""
    link = dict.fromkeys(name for curve in labels for name in curve.link)
    stated = varying(list(labels), [*link, *also])
    if any((curve.traits.get("passes") or 1) > 1 for curve in labels):
        stated = list(dict.fromkeys([*stated, "passes"]))
    if any(map(is_block_code, labels)):
        implied = ("psk", "modulation") if all(map(is_code, labels)) else ()  # By a code's name.
        stated = [name for name in dict.fromkeys([*stated, "bits_per_use"]) if name not in implied]
    return tell_apart(labels, stated)


def varying(curves: Sequence[Curve], traits: Iterable[str]) -> list[str]:
    """Those traits of which these curves have several values."""
    if len(curves) < 2:
        return []
    facts = [{**curve.facts, "curve_id": curve.curve_id} for curve in curves]
    return [t for t in traits if len({value_text(one[t]) for one in facts if t in one}) > 1]


def details(curve: Curve, traits: Collection[str]) -> str:
    """Some traits of a curve in few words."""
    return ", ".join(dict.fromkeys(_details(curve, traits)))


def _details(curve: Curve, traits: Collection[str]) -> Iterator[str]:
    facts = {**curve.facts, "curve_id": curve.curve_id[:8]}
    # Such as rician_k, which says what the model is.
    own = [name for name in model_settings(curve) if name.startswith(f"{facts['channel_model']}_")]
    for name in traits:
        value = facts.get(name)
        if value is None or (name in SIZES and is_model(curve)):
            continue
        if name in CODE_SIZES and "code" in traits and facts["code"]:
            continue
        if name == "channel_model":
            named = [phrase(each, facts[each]) for each in own if facts[each] is not None]
            yield from named or [model_words(value)]
        elif name in ("csi_error", "pilots") and not value:
            yield from [PERFECT] * (facts["csi_error"] == facts["pilots"] == 0)
        elif name == "fading" and facts.get("doppler", 0) != 0:
            yield from [phrase("doppler", facts["doppler"])] * bool(facts["doppler"])
        elif name == "ldpc_n" and "ldpc_k" in traits and facts["ldpc_k"]:
            yield f"n={value}"
        elif name == "snr_db":
            yield f"{value:g} dB"
        elif name == "bits_per_use":
            yield f"{value:g} bit/use"
        elif not (name == "doppler" and not value and "fading" in traits) and not (
            name == "psk" and "modulation" in facts
        ):
            yield phrase(name, value)


def moving_settings(line: Curve) -> list[str]:
    """The settings of its detector that change along a line."""
    hidden = (*LAST_RESORTS, *SIZES, "mean_of")
    return [name for name, value in line.settings.items() if value is None and name not in hidden]


def point_names(line: Curve) -> list[str]:
    """The values of the moving settings at each point: "k=4"."""
    names = moving_settings(line)
    return [
        ", ".join(phrase(name, point[name]) for name in names if point.get(name) is not None)
        for point in line.points
    ]


def shared_label(labels: Mapping[Curve, str], varied: Iterable[str]) -> str:
    """What several curves are called together: kbest for kbest:k=4, and net for net-layers-5."""
    keys = "|".join(re.escape(re.sub("^(training|setting)_", "", name)) for name in varied)

    def stem(label: str) -> str:
        label = re.sub(rf"(?<=[:,]) *({keys}) *=[^,]*(,|$)", "", label).rstrip(":,")
        return re.sub(rf"-({keys})-([tc]dl-)?\w+(-\d\w*)*", "", label)

    stems = list(dict.fromkeys(map(stem, labels.values())))
    if len(stems) == 1:
        return stems[0]
    kind = str(next(iter(labels)).facts.get("detector", stems[0]))
    return kind + OWN_VARIANT * all(each.endswith(OWN_VARIANT) for each in stems)
