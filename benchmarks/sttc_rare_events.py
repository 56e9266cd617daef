"""Are low error rates, and verdicts at low targets, right for any code?

The pairs take about 25 minutes on one core, and the rates about 50.

    python benchmarks/sttc_rare_events.py rates [CODES]
    python benchmarks/sttc_rare_events.py pairs [PAIRS]

Codes are random generators: QPSK with 2 to 4 antennas and 4 to 64 states, and 8PSK with 2 to 4
antennas and 8 to 32 states. They are drawn in turn with rank 1, 2, 3 and 4, and catastrophic. Links
have 1 to 4 receive antennas.

The truth comes from counting down to an FER of 4e-5, and below that from
`plain_importance_sampler.py`, which shares no code with the estimator. It has an error of its own.
So where it disagrees with our interval it is measured again with many more frames, and the
second value counts. Coverage is given twice: taking that value as exact, and with the interval
widened by its error at the same confidence, in quadrature.
"""

import math
import statistics
import sys
import time
from collections import Counter
from itertools import cycle

import numpy as np
from plain_importance_sampler import fer

import mimo
from mimo.report.result import Rows
from mimo.sttc.code import Code
from mimo.sttc.design.criteria import design_criteria, has_full_rank
from mimo.sttc.design.symmetry import Family
from mimo.sttc.design.target import Target
from mimo.sttc.link import trellis_link
from mimo.sttc.rare_events.estimator import curve_sums
from mimo.sttc.rare_events.events import weak_events
from mimo.sttc.rare_events.proposal import proposal_for

HERE = {"backend": "inline", "out": None}
TRUTH_FRAMES = 3072, 32_768
SIZES = [(4, tx, states) for tx in (2, 3, 4) for states in (4, 8, 16, 32, 64)]
SIZES += [(8, tx, states) for tx in (2, 3, 4) for states in (8, 16, 32)]


def may_have_full_rank(code):
    """Most generators have not, and a narrow search shows that quickly."""
    found = (weak_events(code, 1, 1e6, beam, code.tail + 2).grams for beam in (16, 1024))
    return all(np.linalg.det(each).real.min() > 1e-9 for each in found)


def rank_four_code(rng):
    """Too few generators have rank 4 to draw one, so walk among them from delay diversity."""
    generator = np.kron(np.eye(4, dtype=int), [2, 1])
    for _ in range(100):
        changed = generator.copy()
        changed[rng.integers(4), rng.integers(8)] = rng.integers(4)
        generator = changed if may_have_full_rank(Code(changed)) else generator
    return Code(generator) if has_full_rank(Code(generator)) else rank_four_code(rng)


def random_code(rng, kind, size=None):
    """Draw generators until one is of this kind: a rank, or catastrophic. None takes any."""
    while kind != 4:
        family = Family.of_size(*size or SIZES[rng.integers(len(SIZES))])
        if isinstance(kind, int) and min(family.tx, min(family.memories) + 1) < kind:
            continue
        code = family.code(rng.integers(family.psk, size=family.shape, dtype=np.uint8))
        if kind == family.tx:
            if may_have_full_rank(code) and has_full_rank(code):
                return code
            continue
        found = design_criteria(code)
        is_wanted = kind in (None, found.rank, *found.defects)
        if found.rank and is_wanted:
            return code
    return rank_four_code(rng)


def sampled(code, rx, snr_db, seed, frames):
    """Return the plain sampler's FER and its relative error."""
    estimate, error = fer(code, rx, snr_db, frames, seed + frames)
    return estimate, error / estimate


def covers(low, middle, high, truth, allowance):
    """Whether an interval holds the truth as it is, and once it allows for the truth's error."""
    reach = high - middle if truth > middle else middle - low
    return low <= truth <= high, abs(truth - middle) <= math.hypot(reach, allowance)


def rates(count):
    rng, rows = np.random.default_rng(1), []
    for seed, kind in zip(range(count), cycle([1, 2, 3, 4, "catastrophic"])):
        code, rx, depth = random_code(rng, kind), int(rng.integers(1, 5)), rng.uniform(4, 9)
        target = Target(trellis_link(rx), "fer", 10**-depth)
        snr_db = round(10 * math.log10(proposal_for(code, target, is_screening=False).snr), 1)
        link = {"snr": min(snr_db, 100), "rx": rx, "seed": seed, **HERE}
        (ours,) = mimo.sttc_simulate(code, estimator="fade", precision=0.3, frames=2**17, **link)
        row = {"code": code.compact, "psk": code.psk, "kind": kind, "rx": rx, **ours}
        row |= {"counted": (ours["fer"] or 0) > 4e-5, "again": False}
        for frames in TRUTH_FRAMES if ours["fer"] else ():
            if row["counted"]:
                most = min(frames * 1024, 2**23)
                (run,) = mimo.sttc_simulate(code, errors=frames // 40, frames=most, **link)
                truth, error = run["fer"], run["frame_errors"] ** -0.5
            else:
                truth, error = sampled(code, rx, link["snr"], seed, frames)
            ends = ours["fer_low"], ours["fer"], ours["fer_high"]
            exact, allowed = covers(*ends, truth, 1.96 * error * truth)
            row |= {"ratio": ours["fer"] / truth, "error": error, "again": frames > TRUTH_FRAMES[0]}
            row |= {"covers": exact, "covers_allowing": allowed}
            if allowed:
                break
        rows.append(row)
        print(row, file=sys.stderr, flush=True)
    known = [row for row in rows if row["fer"]]
    return {
        "codes": count,
        "with_interval": len(known),
        **{
            key: sum(row[key] for row in known)
            for key in ("counted", "again", "covers", "covers_allowing")
        },
        "median_fer": statistics.median(row["fer"] for row in known),
        **{
            f"median_{key}": np.median([r[key] for r in known])
            for key in ("frames", "ratio", "error")
        },
    }


def true_snr(code, rx, target, near_db, seed, frames):
    """Move an SNR to where the plain sampler meets the target. Returns it, and its error in dB.

    The slope is our estimator's, which matters only in proportion to the distance moved.
    """
    aim = Target(trellis_link(rx), "fer", target)
    (curve,), _ = curve_sums([code], aim, range(1024), seed, "confirm", 32)
    left, right = curve.sum(axis=0)[int(near_db) - aim.snr_db.start :][:2]
    slope = math.log(left / right)
    estimate, error = sampled(code, rx, near_db, seed, frames)
    return near_db + math.log(estimate / target) / slope, error / slope


def pairs(count):
    rng, tally, seconds = np.random.default_rng(2), Counter(), {1e-6: [], 1e-9: []}
    for seed, target in zip(range(count), cycle(seconds)):
        size = SIZES[rng.integers(len(SIZES))]
        rx = int(rng.integers(1, 5))
        codes = random_code(rng, None, size), random_code(rng, None, size)
        started = time.process_time()
        verdict = mimo.sttc_compare(*codes, rx=rx, fer=target, seed=seed, **HERE)
        seconds[target].append(time.process_time() - started)
        needs, checks = (verdict.first_snr_db, verdict.second_snr_db), {}
        for frames in TRUTH_FRAMES if math.isfinite(verdict.gain_db) else ():
            (first, one), (second, other) = (
                true_snr(code, rx, target, snr_db, seed, frames)
                for code, snr_db in zip(codes, needs, strict=True)
            )
            truth, error = second - first, math.hypot(one, other)
            ends = verdict.gain_low, verdict.gain_db, verdict.gain_high
            exact, allowed = covers(*ends, truth, 2.58 * error)
            is_wrong = verdict.winner == ("first" if truth < 0 else "second")
            checks = {"checked": 1, "again": frames > TRUTH_FRAMES[0], "wrong": is_wrong}
            checks |= {"covers": exact, "covers_allowing": allowed}
            print(f"truth {truth:.2f} +- {error:.2f}", end=" ", file=sys.stderr)
            if exact:
                break
        tally.update({verdict.winner: 1, **checks})
        found = [*verdict.to_json().values()][:5]
        about = *(code.compact for code in codes), rx, target, *found, checks, seconds[target][-1]
        print(*about, file=sys.stderr, flush=True)
    return tally | Counter({f"median_s_{t:g}": np.median(each) for t, each in seconds.items()})


if __name__ == "__main__":
    mimo.sttc_compare("tarokh-4", "2013/2101", rx=4, fer=1e-6, **HERE)
    result = {"rates": rates, "pairs": pairs}[sys.argv[1]](
        int(sys.argv[2]) if sys.argv[2:] else 200
    )
    print(Rows({"": name, "value": value} for name, value in result.items()))
