"""Lines through curves that differ in one setting: a rate, or the SNR needed, against it."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mimo.batch.job import Row
from mimo.errors import SpecError
from mimo.link.names import RAYLEIGH, RAYLEIGH_AT
from mimo.link.outer_code import CODE_SIZES
from mimo.report.analysis import reach
from mimo.report.curves import Curve, Joined, Rate, common, in_order
from mimo.report.descriptions import (
    CORRELATIONS,
    bounded_frames,
    caveats,
    is_block_code,
    is_model,
    letters,
    model_settings,
    phrase,
    setting_words,
)
from mimo.report.names import SIZES, details, for_readers, shared_label, tell_apart, varying
from mimo.report.selection import column_name, group, listing, require_column

TIME = "us_per_vector"
# Settings that a study may move in step with another, as in 2x2, 4x4 and 8x8.
PARTNERS = {
    "tx": ("rx", "pilots"),
    "rx": ("tx", "pilots"),
    "tx_correlation": ("rx_correlation",),
    "rx_correlation": ("tx_correlation",),
    "ldpc_k": ("ldpc_n",),
    "ldpc_n": ("ldpc_k",),
}
# A model may be trained anew for each point, and a plug-in's version follows its settings. These
# therefore part curves only where a line would otherwise have two points at one place. An edit
# changes `source_hash`, which always parts them.
LOOSE = ("training_link", "training_snr", "version", "model_id", "mean_of")
FOLLOWERS = {
    "modulation": ("psk", "bits_per_use"),
    "psk": ("modulation", "bits_per_use"),
    "code": CODE_SIZES,
    "code_rate": ("code", *CODE_SIZES),
    "ldpc_k": ("code", "code_rate"),
    "ldpc_n": ("code", "code_rate"),
}


@dataclass(frozen=True)
class Sweep:
    """What is shown against a setting.

    Attributes:
        x: The setting's column. In a point it is None where a curve has no place on that axis:
            such a curve is a level to compare the others with.
        target: If given, the points hold the SNR that `rate` needs for it.
        lines: Each with its label.
        members: The curves that the lines are made of, each with the label that notes give it.
    """

    x: str
    rate: Rate
    target: float | None
    lines: dict[Curve, str]
    members: Mapping[Curve, str]

    @property
    def whole(self) -> Curve:
        """All that the lines have in common."""
        return Joined.of(list(self.lines), "", [])

    @property
    def ratios(self) -> list[str]:
        """The columns that relate a partner to x, such as rx/tx."""
        return [name for name in self.whole.settings if name.endswith(f"/{self.x}")]

    @property
    def places(self) -> list[Any]:
        """The values of x, in order."""
        values = (point[self.x] for line in self.lines for point in line.points)
        return sorted({value for value in values if value is not None}, key=_order)

    @property
    def words(self) -> str:
        """The name of the x axis, such as "Transmit antennas, rx = 2 tx"."""
        words, shared = [setting_words(self.x)], self.whole.settings
        for name in self.ratios:
            if (ratio := shared[name]) is not None:
                words.append(letters(name).replace("/", " = " if ratio == 1 else f" = {ratio:g} "))
        return ", ".join(words)

    @property
    def caveats(self) -> list[str]:
        """What a reader should know before quoting the lines."""
        edited = [
            f"The code of {label} was edited between runs, so each version has its own line."
            for label, lines in group(self.lines, self.lines.__getitem__).items()
            if len({line.facts.get("source_hash") for line in lines}) > 1
        ]
        return [*edited, *caveats(self.members, self.members)]

    def names(self, own_labels: bool = False) -> dict[Curve, str]:
        """The name of each line. The user's own labels are trusted to say what the links are."""
        if own_labels:
            return tell_apart(self.lines, varying(list(self.lines), ["snr_db"]))
        return for_readers(self.lines, [*self.ratios, "snr_db"])

    def gaps(self) -> Iterator[str]:
        """Why the SNR for the target is missing at some points."""
        for line, name in self.names().items() if self.target else ():
            for point in line.points:
                if np.isnan(point["snr_db"]):
                    is_placed = self.x != TIME and point[self.x] is not None
                    at = phrase(self.x, point[self.x]) if is_placed else point["label"]
                    yield f"{name if name.startswith(at) else f'{name}, {at}'}: {point['note']}."


def sweep(
    labels: Mapping[Curve, str], x: str, rate: Rate, target: float | None, own_labels: bool
) -> Sweep:
    """Join curves into lines along a column, one for each SNR unless there is a target.

    Args:
        labels: The label of each curve.
        x: A column that describes curves, or `us_per_vector`.
        rate: The rate that `target` means.
        target: The rate to reach.
        own_labels: Whether the user gave the labels, which then keep curves apart too.
    """
    x = _column(list(labels), x)
    placed = {_at_first_point(curve, x, labels): label for curve, label in labels.items()}

    def lines_with(tied: Sequence[str]) -> list[list[Curve]]:
        def key(curve: Curve) -> Hashable:
            moving = {*_moving(curve, x), *tied, *LOOSE}
            fixed = sorted((k, repr(v)) for k, v in curve.facts.items() if k not in moving)
            ratios = [_ratio(curve, partner, x) for partner in tied]
            family = "generator" in moving and curve.label.partition(":")[0]
            return (*fixed, *ratios, family, own_labels and placed[curve])

        by = (*LOOSE, "ldpc_n")  # The rate may have been swept at several block lengths.
        return [line for same in group(placed, key).values() for line in _parted(same, x, by)]

    tied: list[str] = []
    for partner in PARTNERS.get(x, ()):
        tied += [partner] * (len(lines_with([*tied, partner])) < len(lines_with(tied)))

    lines: dict[Curve, str] = {}
    noted: dict[Curve, str] = {}
    for members in lines_with(tied):
        varied = [
            name for name, value in common([m.facts for m in members]).items() if value is None
        ]
        label = shared_label({each: placed[each] for each in members}, [x, *varied])
        is_even = len({len(each.parts) for each in members}) == 1  # Means of equally many, or none.
        noted |= {each: label if is_even else each.label for each in members}
        ratios = {f"{partner}/{x}": _ratio(members[0], partner, x) for partner in tied}
        is_level = x != TIME and _place(members[0], x) is None
        swept = [] if is_level or x == TIME else [*_moving(members[0], x), *tied]
        if x == "code_rate":  # Whichever size stays the same tells this line from others.
            swept = [name for name in swept if name not in PARTNERS]
        for snr_db, points in _points(members, x, rate, target, [*varied, *swept]).items():
            fixed = ratios if target else ratios | {"snr_db": snr_db}
            lines[_line(Joined.of(members, label, points), swept, fixed)] = label
    # A level follows the line of its label, which thus gets the plainer look.
    firsts = list(lines.values())
    order = sorted(lines, key=lambda line: (firsts.index(lines[line]), line.points[0][x] is None))
    return Sweep(x, rate, target, {line: lines[line] for line in order}, noted)


def _column(curves: Sequence[Curve], typed: str) -> str:
    if column_name(typed) in (TIME, "time"):
        if untimed := [curve.label for curve in curves if TIME not in curve.points[0]]:
            raise SpecError(
                f"There is no time a vector for {listing(untimed)}: only detectors have one. "
                "Name the curves."
            )
        return TIME
    x = require_column(curves, typed, "--x")
    if all(_place(curve, x) is None for curve in curves):
        raise SpecError(f"None of these curves was run with {x}. Run some that are, or change --x.")
    return "channel" if x == "channel_model" else x


def _at_first_point(curve: Curve, x: str, others: Mapping[Curve, str]) -> Curve:
    """Read Rayleigh fading as the swept model's first point, unless that was run by name."""
    if x not in RAYLEIGH_AT or curve.facts["channel_model"] != RAYLEIGH:
        return curve
    model, value = RAYLEIGH_AT[x]
    traits = {**curve.traits, "channel_model": model, x: value}
    moved = replace(curve, traits=traits, link=[*curve.link, x])
    return curve if _firm(moved) in map(_firm, others) else moved


def _firm(curve: Curve) -> Row:
    """The facts that tell a point of a line from every other."""
    return {name: value for name, value in curve.facts.items() if name not in ("channel", *LOOSE)}


def _place(curve: Curve, x: str) -> Any:
    """A curve's value of x. It is None where a 0 means only that the flag was not given."""
    facts = curve.facts
    if x == "channel":
        # A channel's stored name leaves out the settings that are at their defaults.
        stated = [name for name in model_settings(curve) if f"{name}=" in facts["channel"]]
        return details(curve, ["channel_model", *stated, *filter(facts.get, CORRELATIONS)])
    if x == "code" and x in facts:
        return phrase(x, facts[x])
    is_elsewhere = {
        "pilots": not facts.get("pilots"),
        "csi_error": facts.get("pilots"),
        "doppler": facts.get("fading") == "fast",
    }
    return None if is_elsewhere.get(x) else facts.get(x)


def _moving(curve: Curve, x: str) -> list[str]:
    """The facts that change along a curve's line because x does."""
    sizes = SIZES if is_model(curve) else ()
    if x == TIME:
        return [name for name in curve.settings if name not in LOOSE]
    if x == "channel":
        return [x, "channel_model", *model_settings(curve), *CORRELATIONS]
    swept = () if _place(curve, x) is None else (x, *FOLLOWERS.get(x, ()))
    # A block code's generator spells out its modulation, so its label has to say which code it is.
    spelt = ["generator"] * (x == "modulation" and is_block_code(curve))
    return [*swept, "channel", *sizes, *spelt]


def _ratio(curve: Curve, partner: str, x: str) -> float | None:
    if x not in curve.facts:
        return None
    over, under = curve.facts.get(partner, 0), curve.facts[x]
    return 1.0 if over == under else over / under if under else None


def _rank(curve: Curve, x: str) -> tuple[bool, Any]:
    """A curve's order along its line. Times are noisy, so there the detector's settings give it."""
    place = details(curve, _moving(curve, x)) if x == TIME else _place(curve, x)
    return _order(-np.inf if place is None else place)


def _parted(curves: list[Curve], x: str, by: Sequence[str]) -> Iterator[list[Curve]]:
    if len({_rank(curve, x) for curve in curves}) == len(curves):
        yield curves
    elif not by:
        yield from ([curve] for curve in curves)
    else:
        for same in group(curves, lambda curve: curve.facts.get(by[0])).values():
            yield from _parted(same, x, by[1:])


def _points(
    curves: Sequence[Curve], x: str, rate: Rate, target: float | None, varied: Sequence[str]
) -> dict[float | None, list[Row]]:
    """The points of a line through these curves, for each SNR or, with a target, for None."""
    rows = []
    for curve in sorted(curves, key=lambda curve: _rank(curve, x)):
        about = curve.about
        own = {name: about[name] for name in ("label", *varied, "curve_id") if name in about}
        place = {} if x == TIME else {x: _place(curve, x)}
        measured = [_needed(curve, rate, target)] if target else curve.points
        rows += [place | point | own | place for point in measured]
    rows.sort(key=lambda row: 0 if target else row["snr_db"])
    return group(rows, lambda row: None if target else row["snr_db"])


def _needed(curve: Curve, rate: Rate, target: float) -> Row:
    found, first = reach(curve.points, target, rate), curve.points[0]
    found["ebn0_db"] = found["snr_db"] + first["ebn0_db"] - first["snr_db"]
    if TIME in first:  # A search takes less time at a higher SNR.
        snr_db, times = curve.column("snr_db"), curve.column(TIME)
        at = found["snr_db"]
        found[TIME] = float(np.mean(times) if np.isnan(at) else np.interp(at, snr_db, times))
    return found | {"rate": rate, "target": target, "bounded_frames": bounded_frames(curve)}


def _line(line: Joined, swept: Sequence[str], fixed: Row) -> Curve:
    """Blank what is swept, even on a line of one point, and add what is held fixed."""
    traits, settings = (
        {name: None if name in swept else value for name, value in each.items()}
        for each in (line.traits, line.settings)
    )
    return replace(line, traits=traits, settings=settings | fixed)


def _order(value: Any) -> tuple[bool, Any]:
    if not isinstance(value, str):
        return False, value
    # BPSK and QPSK come before 8PSK and 16QAM, and Rayleigh fading before the other models.
    return True, in_order({"bpsk": "2", "qpsk": "4", "Rayleigh": ""}.get(value, value))
