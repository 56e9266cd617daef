"""The best codes of a given size."""

import math
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Annotated, Any, Unpack

from pydantic import Field

from mimo.batch.meter import whole_meter
from mimo.errors import SpecError
from mimo.report.comparison import SNR_MEANING, needed
from mimo.report.result import Rows
from mimo.stats.draws import fingerprint
from mimo.stats.paired import Needed, paired_gain
from mimo.sttc.catalogue import Entry, entries_of_size
from mimo.sttc.code import PSK_NAMES, Code
from mimo.sttc.design.search import FINAL_FRAMES, Standing, SuccessiveHalving
from mimo.sttc.design.symmetry import Family
from mimo.sttc.design.target import Target
from mimo.sttc.link import why_counted
from mimo.studies.framework.arguments import Count, Seed
from mimo.studies.framework.study import active_engine, study
from mimo.studies.sequential import CONFIDENCE, FRAME_CAP, TOLERANCE_DB
from mimo.studies.sttc.code_lists import Psk, code_notes
from mimo.studies.sttc.counting import screening_rate
from mimo.studies.sttc.links import CodeOptions, code_link
from mimo.studies.sttc.targets import Measurement
from mimo.tables.design import STTC_SEARCH

FRESH_FRAMES = 2 * FINAL_FRAMES
LOWEST_COUNTED = 1e-4  # The frame cap then holds the hundred errors that place a crossing.


@study
def sttc_search(
    *,
    states: int = 4,
    tx: int = 2,
    psk: Psk = 4,
    fer: float | None = None,
    ber: float | None = None,
    candidates: Annotated[Count, Field(le=1_000_000)] = 10_000,
    finalists: Annotated[int, Field(ge=1, le=100)] = 5,
    min_rank: Annotated[int, Field(ge=1, le=8)] | None = None,
    seed: Seed = 0,
    **options: Unpack[CodeOptions],
) -> Rows:
    """Find the codes of a given size that need the least SNR for a target error rate.

    Args:
        states: A power of two, from 2 to 256.
        tx: Transmit antennas.
        psk: The PSK order: 2, 4 or 8.
        fer: The frame error rate to reach (default 1e-2).
        ber: A bit error rate to reach instead.
        candidates: The budget. A family with no more symmetry classes than this is searched in
            full, and a larger one by local search. Raising it later reuses the stored work.
        finalists: How many codes to measure again on fresh draws, and report.
        min_rank: Admit as finalists only codes that have at least this rank and are not
            catastrophic. Others may win at the target, yet fall behind at lower rates.
        seed: Chooses the draws and the path of a local search.
    """
    target = Target.chosen(code_link(options), fer, ber)
    family, cause = Family.of_size(psk, tx, states).on(target.link), why_counted(target.link)
    if cause and target.rate < LOWEST_COUNTED:
        raise SpecError(
            f"On this link errors must be counted, since {cause}. {target} is too rare for a "
            f"search to count. Use a target of {LOWEST_COUNTED:g} or more."
        )
    if min_rank and min_rank > (highest := min(tx, min(family.memories) + 1)):
        raise SpecError(f"No code of this size has a rank above {highest}. Lower --min-rank.")
    screening, fresh = (
        Measurement(target, seed, "train", groups=1),
        Measurement(target, seed, "confirm"),
    )

    def measure(codes: Sequence[Code], frames: int) -> list[float]:
        needed_db = screening.job(codes).screen(frames)
        return [needed_db[code] for code in codes]

    halving, others = SuccessiveHalving(family, measure), entries_of_size(psk, tx, states)
    classes = halving.all_classes(candidates)
    planned = halving.planned_frames(candidates if classes is None else len(classes), finalists)
    planned += (finalists + len(others)) * FRESH_FRAMES
    snrs_each = math.log2(len(target.snr_db)) if cause else 1  # Counting bisects the SNRs.
    with whole_meter("Search", round(planned * snrs_each), "frames"):
        if classes is None:
            halving.evolve(candidates, seed)
            coverage = (
                f"A local search tried {len(halving.standings):,} of {family.size:.3g} codes."
            )
        else:
            halving.bracket(classes, least=finalists)
            coverage = f"All {family.size:,} codes were searched, as {len(classes):,} classes."
        if not (found := halving.final(finalists, partial(_is_eligible, min_rank))):
            raise SpecError("No candidate meets --min-rank. Lower it, or raise --candidates.")
        job = fresh.job([*found, *(entry.code for entry in others)])
        # Both ends of a gain are picked from several, so the intervals must hold for every pair.
        risk = (1 - CONFIDENCE) / (len(found) * max(len(others), 1))
        curves = job.measure(frames := FRESH_FRAMES, risk)
    while frames < FRAME_CAP and any(math.isnan(curve.snr_db) for curve in curves.values()):
        curves = job.measure(frames := 2 * frames, risk)

    choices = candidates, finalists, *filter(None, [min_rank])
    name = fingerprint(screening.id, family.tx, family.memories, *choices)
    labelled = [("finalist", code) for code in found] + [(e.name, e.code) for e in others]
    records = [_record(name, screening, "candidate", each) for each in halving.standings.values()]
    for record in records if cause else ():
        record["target"] = screening_rate(target, record["frames"])
        record["snr_db"] = math.inf if record["snr_db"] > target.snr_db[-1] else record["snr_db"]
    records += [
        _record(name, fresh, label, Standing(code, curves[code].frames, curves[code].snr_db))
        for label, code in labelled
    ]
    if not (engine := active_engine()).folder.exists(f"{STTC_SEARCH.name}/{name}.parquet"):
        engine.put(STTC_SEARCH, name, records)

    title = (
        f"{states}-state {PSK_NAMES[psk]} codes for {tx} tx: the SNR needed for {target.in_words}."
        f"\n{coverage} Figures are from {frames:,} fresh frames."
    )
    if all(curves[code].snr_db == math.inf for code in found):
        title += f"\nNo finalist reaches it by {target.snr_db[-1]} dB, so their floors rank them."
    return _results(found, others, curves, risk, title)


def _is_eligible(min_rank: int | None, code: Code) -> bool:
    from mimo.sttc.design.criteria import design_criteria

    if min_rank is None:
        return True
    criteria = design_criteria(code)
    return criteria.rank >= min_rank and "catastrophic" not in criteria.defects


def _record(
    search_id: str, measurement: Measurement, label: str, standing: Standing
) -> dict[str, Any]:
    code, frames, snr_db = standing
    result = {"states": code.states, "label": label, "snr_db": snr_db, "frames": frames}
    return {"search_id": search_id, **measurement.describe(code), **result}


def _results(
    found: Sequence[Code],
    others: Sequence[Entry],
    curves: Mapping[Code, Needed],
    risk: float,
    title: str,
) -> Rows:
    """List the finalists, each with its gain over the best of the catalogue."""
    others = sorted(others, key=lambda entry: curves[entry.code].reached_db)
    rows = []
    for code in sorted(found, key=lambda code: curves[code].reached_db):
        low, high = curves[code].interval(risk / 2)
        row = {"generator": str(code), "snr_db": curves[code].snr_db, "snr_low": low}
        row |= {"snr_high": high, "states": code.states, "frames": curves[code].frames}
        if others:
            gain = paired_gain(curves[code], curves[others[0].code], risk, TOLERANCE_DB)
            row |= {"rival": others[0].name, "rival_provenance": others[0].provenance}
            row |= {"rival_snr_db": curves[others[0].code].snr_db, **gain._asdict()}
        rows.append(row)

    shown = ["rival", "gain_db", "gain_low", "gain_high"] if others else ["snr_low", "snr_high"]
    notes = [
        f"The intervals hold together with {CONFIDENCE:.0%} confidence. {SNR_MEANING}",
        *code_notes({str(code): code for code in found}),
        "The catalogue, on the same frames:" if others else "The catalogue has none of this size.",
        *(f"  {needed(curves[e.code].snr_db)}  {e.name}: {e.provenance}" for e in others),
    ]
    return Rows(rows, ["generator", "snr_db", *shown], title, notes)
