"""The whole page: its sections in order, under their headline figures."""

import logging
from collections.abc import Callable, Sequence
from importlib.resources import files

from mimo.batch.storage.folder import Folder
from mimo.batch.storage.shards import DamagedShard
from mimo.report.curves import read_curves
from mimo.report.descriptions import is_code
from mimo.report.figures import printing
from mimo.report.page.links import links_section
from mimo.report.page.markup import Markup, Section, tag
from mimo.report.page.microsimulation import microsimulation_section
from mimo.report.page.runs import Run, design_section, runs_section
from mimo.report.page.training import training_section

TITLE = "MIMO link studies"

log = logging.getLogger(__name__)


def build_page(folder: Folder, runs: Sequence[Run]) -> str:
    """Write the report. It has no scripts, no links out and no date: equal folders, equal pages."""
    curves, warnings = read_curves(folder), []

    def unless_damaged(build: Callable[[Folder], Section]) -> Section:
        try:
            return build(folder)
        except DamagedShard as error:
            warnings.append(f"{error} Until then a section is left out.")
            log.warning("%s", warnings[-1])
            return Section("")

    detectors = [curve for curve in curves if "detector" in curve.traits]
    others = [curve for curve in curves if "detector" not in curve.traits and not is_code(curve)]
    with printing.styled():
        every = [
            links_section("Space-time codes", list(filter(is_code, curves))),
            design_section(runs),
            unless_damaged(microsimulation_section),
            unless_damaged(training_section),
            links_section("Detection", detectors),
            links_section("Other curves", others),
        ]
    if not any(section.content for section in every):
        warnings.append("This folder holds no curves, evaluations or trained models yet.")
    if unfinished := sum(run.record["state"] != "finished" for run in runs):
        warnings.append(
            f"Runs that had not finished when this page was written: {unfinished} of {len(runs)}. "
            "It shows what was stored by then; mimo status says how to go on."
        )
    sections = [section for section in (*every, runs_section(runs)) if section.content]
    return "<!doctype html>\n" + tag("html", _head(), _body(sections, warnings), lang="en")


def _head() -> str:
    style = files("mimo.report.page").joinpath("style.css").read_text(encoding="utf-8")
    return tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("title", TITLE),
        tag("style", Markup(style)),
    )


def _body(sections: Sequence[Section], warnings: Sequence[str]) -> str:
    anchors = {each.title.lower().replace(" ", "-"): each for each in sections}
    header = tag(
        "div",
        tag("h1", TITLE),
        tag("p", "Made by mimo from stored results. Figures quoted from elsewhere say so."),
        tag("nav", *(tag("a", each.title, href=f"#{name}") for name, each in anchors.items())),
    )
    headlines = [
        tag("div", tag("b", subject), tag("strong", value), context)
        for section in sections
        for subject, value, context in section.headlines
    ]
    main = [
        *(tag("p", warning, class_="warning") for warning in warnings),
        tag("div", *headlines, class_="headlines") if headlines else "",
        *(tag("section", tag("h2", s.title), *s.content, id=name) for name, s in anchors.items()),
    ]
    return tag("body", tag("header", header), tag("main", *main))
