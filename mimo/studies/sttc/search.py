"""The best codes of a given size."""

import logging
import time
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Unpack

from pydantic import Field

from mimo.batch.meter import LOG_SECONDS, describe
from mimo.report.comparison import SNR_MEANING, decibels
from mimo.report.result import Rows
from mimo.stats.draws import fingerprint
from mimo.stats.paired import Crossing, paired_gain
from mimo.sttc.catalogue import Entry, entries_of_size
from mimo.sttc.code import PSK_NAMES, Code
from mimo.sttc.design.search import Race, Standing, first_frames
from mimo.sttc.design.symmetry import Family
from mimo.sttc.design.target import Target
from mimo.sttc.link import Fading, Link
from mimo.studies.framework.arguments import Count, RunOptions, Seed
from mimo.studies.framework.study import active_engine, study
from mimo.studies.sttc.code_lists import Psk
from mimo.studies.sttc.comparison import CONFIDENCE, TOLERANCE_DB
from mimo.studies.sttc.targets import Gauge, Rx, rank_notes
from mimo.tables.design import STTC_SEARCH

log = logging.getLogger(__name__)


@study
def sttc_search(
    *,
    states: int = 4,
    tx: int = 2,
    rx: Rx = 1,
    psk: Psk = 4,
    fer: float | None = None,
    ber: float | None = None,
    length: Count = 130,
    fading: Fading = "quasi-static",
    candidates: Annotated[Count, Field(le=1_000_000)] = 10_000,
    finalists: Annotated[int, Field(ge=1, le=100)] = 5,
    seed: Seed = 0,
    **_: Unpack[RunOptions],
) -> Rows:
    """Find the codes of a given size that need the least SNR for a target error rate.

    Args:
        states: A power of two, from 2 to 256.
        tx: Transmit antennas.
        rx: Receive antennas.
        psk: The PSK order: 2, 4 or 8.
        fer: The frame error rate to reach (default 1e-2).
        ber: A bit error rate to reach instead.
        length: Data symbols in a frame.
        fading: One channel for each frame, or a new one for each symbol.
        candidates: The budget. A family with no more symmetry classes than this is searched in
            full, and a larger one by local search. Raising it later reuses the stored work.
        finalists: How many codes to measure again on fresh draws, and report.
        seed: Chooses the draws and the path of a local search.
    """
    family = Family.of_size(psk, tx, states)
    target = Target.chosen(Link(rx, length, fading), fer, ber)
    racing, fresh = Gauge(target, seed, "train", groups=1), Gauge(target, seed, "confirm")

    def measure(codes: Sequence[Code], frames: int) -> list[float]:
        curves = racing.job(codes).measure(frames)
        return [curves[code].snr_db for code in codes]

    race = Race(family, measure, first_frames(target))
    coverage = _run_heats(race, candidates, finalists, seed)
    found, rivals = race.final(finalists), entries_of_size(psk, tx, states)
    curves = fresh.job([*found, *(entry.code for entry in rivals)]).measure(2 * race.final_frames)

    name = fingerprint(racing.id, family.tx, family.memories, candidates, finalists)
    labelled = [("finalist", code) for code in found] + [(e.name, e.code) for e in rivals]
    records = [_record(name, racing, "candidate", each) for each in race.standings.values()]
    records += [
        _record(name, fresh, label, Standing(code, curves[code].frames, curves[code].snr_db))
        for label, code in labelled
    ]
    if not (engine := active_engine()).folder.exists(f"{STTC_SEARCH.name}/{name}.parquet"):
        engine.put(STTC_SEARCH, name, records)

    title = (
        f"{states}-state {PSK_NAMES[psk]} codes for {tx} tx: the SNR needed for {target} with "
        f"{target.link}.\n{coverage} Figures are from {2 * race.final_frames:,} fresh frames."
    )
    return _results(found, rivals, curves, title)


def _run_heats(race: Race, candidates: int, finalists: int, seed: int) -> str:
    """Race the candidates, and say how much of the family they were."""
    if (classes := race.all_classes(candidates)) is not None:
        race.heat(classes, least=finalists)
        return f"All {race.family.size:,} codes were searched, as {len(classes):,} classes."
    started = logged = time.monotonic()
    for leader in race.evolve(candidates, seed):
        if (now := time.monotonic()) - logged > LOG_SECONDS:
            logged = now
            progress = describe(len(race.standings), candidates, "codes", now - started)
            log.info("%s; %s leads at %.2f dB", progress, leader.code, leader.snr_db)
    return f"A local search tried {len(race.standings):,} of {race.family.size:.3g} codes."


def _record(search_id: str, gauge: Gauge, label: str, standing: Standing) -> dict[str, Any]:
    code, frames, snr_db = standing
    result = {"states": code.states, "label": label, "snr_db": snr_db, "frames": frames}
    return {"search_id": search_id, **gauge.describe(code), **result}


def _results(
    found: Sequence[Code], rivals: Sequence[Entry], curves: Mapping[Code, Crossing], title: str
) -> Rows:
    """List the finalists, each with its gain over the best of the catalogue."""
    rivals = sorted(rivals, key=lambda entry: curves[entry.code].snr_db)
    # Both ends of a gain are picked from several, so the intervals must hold for every pair.
    risk = (1 - CONFIDENCE) / (len(found) * max(len(rivals), 1))
    rows = []
    for code in sorted(found, key=lambda code: curves[code].snr_db):
        low, high = curves[code].interval(risk / 2)
        row = {"generator": str(code), "snr_db": curves[code].snr_db, "snr_low": low}
        row |= {"snr_high": high, "states": code.states, "frames": curves[code].frames}
        if rivals:
            gain = paired_gain(curves[code], curves[rivals[0].code], risk, TOLERANCE_DB)
            row |= {"rival": rivals[0].name, "rival_provenance": rivals[0].provenance}
            row |= {"rival_snr_db": curves[rivals[0].code].snr_db, **gain._asdict()}
        rows.append(row)

    shown = ["rival", "gain_db", "gain_low", "gain_high"] if rivals else ["snr_low", "snr_high"]
    notes = [
        f"The intervals hold together with {CONFIDENCE:.0%} confidence. {SNR_MEANING}",
        *rank_notes(curves.values()),
        "The catalogue, on the same frames:" if rivals else "The catalogue has none of this size.",
        *(f"  {decibels(curves[e.code].snr_db)} dB  {e.name}: {e.provenance}" for e in rivals),
    ]
    return Rows(rows, ["generator", "snr_db", *shown], title, notes)
