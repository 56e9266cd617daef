"""The report's sections of error-rate curves: a figure and tables for each link."""

from collections.abc import Iterator, Mapping, Sequence

from mimo.batch.job import Row
from mimo.report.analysis import tidy_rows
from mimo.report.curves import Curve, Rate
from mimo.report.descriptions import (
    bounded_frames,
    bounded_remark,
    caveats,
    is_code,
    is_coded,
    is_model,
    legend_label,
    link_of,
    snr_meaning,
)
from mimo.report.figures import printing
from mimo.report.figures.curves import Layout, draw_curves
from mimo.report.figures.overlays import (
    NOTEBOOK_BER,
    NOTEBOOK_CREDIT,
    NOTEBOOK_SNR_DB,
    is_notebook_link,
    notebook_overlays,
)
from mimo.report.listing import CURVE, links_among, needed_snr
from mimo.report.names import for_readers
from mimo.report.page.markup import (
    Headline,
    Section,
    folded,
    join,
    notes,
    number,
    picture,
    tag,
    to_html,
)
from mimo.report.result import Rows
from mimo.report.table import Column, Estimate

# They bound the time that a large folder takes. The tables always hold every curve.
MOST_FIGURES, MOST_DRAWN = 8, 12

CODE_TARGETS: dict[Rate, float] = {"fer": 1e-2, "ber": 1e-3}
DETECTOR_TARGETS: dict[Rate, float] = {"ber": 1e-3, "ser": 1e-3}
OTHER_TARGETS: dict[Rate, float] = {"ber": 1e-3}
POINT_COLUMNS = (
    CURVE,
    Column("snr_db", "SNR, dB"),
    Column("frames", "Frames"),
    *(
        Column(f"{name}{end}", text, over=name.upper())
        for name in ("fer", "ber", "ser")
        for end, text in (("", "estimate"), ("_low", "low"), ("_high", "high"))
    ),
)


def links_section(title: str, curves: Sequence[Curve]) -> Section:
    """Show the newest version of each curve, link by link, the notebook's link first."""
    section = Section(title)
    links = sorted(links_among(curves), key=lambda link: not is_notebook_link(link))
    for place, link in enumerate(links):
        same, first = link.members, link.members[0]
        names = for_readers({curve: legend_label(curve) for curve in same if curve.newest})
        section.content += [tag("h3", link_of(link)), *notes([f"SNR: {snr_meaning(first)}."])]
        remarks = caveats(names)
        if place < MOST_FIGURES:
            section.content.append(_figure(names, link))
        else:
            remarks.append("This link has no figure here, to keep the page small: use mimo plot.")
        if earlier := len(same) - len(names):
            remarks.append(f"Earlier versions of edited detectors are left out: {earlier}.")
        if is_notebook_link(first):
            section.content += _against_notebook(names)
            section.headlines += _headlines(names)
        needs = needed_snr(names, _targets(first))
        bounded = [Column("bounded_frames", "Bounded frames")] * any(map(bounded_frames, names))
        points = to_html(Rows(tidy_rows(names), [*POINT_COLUMNS, *bounded]))
        section.content += [to_html(needs), *notes(remarks)]
        section.content.append(folded("Every point, with its 95% interval", points))
    return section


def _targets(curve: Curve) -> dict[Rate, float]:
    if is_code(curve) or is_coded(curve):
        return CODE_TARGETS
    return DETECTOR_TARGETS if "ser" in curve.points[0] else OTHER_TARGETS


def _figure(names: Mapping[Curve, str], link: Curve) -> str:
    drawn = list(names)[:MOST_DRAWN]
    rates: list[Rate] = list(dict.fromkeys([*_targets(drawn[0]), "fer"]))
    overlays = notebook_overlays(drawn, rates) if is_notebook_link(drawn[0]) else []
    legend = {curve: printing.literal(names[curve], 3) for curve in drawn}
    figure = draw_curves(legend, Layout(rates, printing.PAGE_INCHES, 3), overlays)
    caption = ["Shaded bands are 95% intervals."]
    if not is_code(drawn[0]):
        caption.append(f"A frame is one {'codeword' if is_coded(drawn[0]) else 'channel use'}.")
    if overlays:
        caption.append(f"Black crosses are {NOTEBOOK_CREDIT}.")
    if len(drawn) < len(names):
        caption.append(f"Only the first {len(drawn)} of {len(names)} curves are drawn.")
    return picture(figure, f"Error rates against SNR: {link_of(link)}", " ".join(caption))


def _against_notebook(names: Mapping[Curve, str]) -> Iterator[str]:
    rows: list[Row] = [
        {"curve": name + bounded_remark(curve), **_ber_cells(curve)}
        for curve, name in names.items()
    ]
    rows += [
        {"curve": f"KIT notebook: {name}", "look": "faint"}
        | {str(snr_db): Estimate(ber) for snr_db, ber in zip(NOTEBOOK_SNR_DB, values, strict=True)}
        for name, values in NOTEBOOK_BER.items()
    ]
    columns = [Column(str(snr), f"{snr:g} dB", over="Bit error rate") for snr in NOTEBOOK_SNR_DB]
    yield to_html(Rows(rows, [CURVE, *columns]))
    for curve, name in names.items():
        if pairs := _beside_notebook(curve):
            below = sum(point["ber_high"] < ber for point, ber in pairs)
            above = sum(point["ber_low"] > ber for point, ber in pairs)
            yield tag(
                "p",
                tag("b", name),
                f" shares {len(pairs)} of the notebook's SNRs. Its whole 95% interval lies below "
                f"the notebook's DetNet at {below} of them, and above it at {above}.",
            )


def _headlines(names: Mapping[Curve, str]) -> Iterator[Headline]:
    for curve in [curve for curve in names if _beside_notebook(curve)][-2:]:
        point, ber = _beside_notebook(curve)[-1]
        context = ["95% interval: ", number(point["ber_low"]), " to ", number(point["ber_high"])]
        context += [". The notebook's DetNet: ", number(ber), "."]
        for other in names:
            kind = other.traits.get("detector")
            if kind in ("ml", "zf") and (cell := _ber_cells(other).get(str(point["snr_db"]))):
                context += [f" {kind.upper()} here: ", number(cell), bounded_remark(other), "."]
        subject = f"BER at {point['snr_db']:g} dB of {names[curve]}"
        yield Headline(subject, number(Estimate.at(point, "ber")), join(*context))


def _beside_notebook(curve: Curve) -> list[tuple[Row, float]]:
    """A DetNet's points at the notebook's SNRs, each with the notebook's BER."""
    if not is_model(curve):
        return []
    quoted = dict(zip(NOTEBOOK_SNR_DB, NOTEBOOK_BER["DetNet"], strict=True))
    return [(each, quoted[each["snr_db"]]) for each in curve.points if each["snr_db"] in quoted]


def _ber_cells(curve: Curve) -> dict[str, Estimate]:
    return {str(point["snr_db"]): Estimate.at(point, "ber") for point in curve.points}
