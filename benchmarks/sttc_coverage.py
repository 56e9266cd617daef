"""Do the 95% intervals of `mimo sttc simulate` cover the truth? About 6 minutes on one core.

    python benchmarks/sttc_coverage.py [--seeds 500]

The truth of each case is a far longer run on other draws, by the fade estimator. Each cell gives
the share of intervals that cover it and, where some rates were unknown, how many were known. The
last column is the gap between the pooled counts of all seeds and that truth, in standard errors: it
checks the two estimators against each other.
"""

import argparse
from collections import Counter

import numpy as np

from mimo.stats.intervals import count_rates
from mimo.stats.stopping import StopRule
from mimo.stats.weighted import weighted_rates
from mimo.sttc.link import trellis_link
from mimo.sttc.notation import parse_code
from mimo.studies.sttc.curves import CountJob, FadeJob

ESTIMATORS = {"count": (CountJob, count_rates), "fade": (FadeJob, weighted_rates)}
RANK_ONE, CATASTROPHIC = "2100/2100", "2020/0101"

TRUTH_FRAMES = 500_000

# The code and the link; then each estimator with its rule and SNRs.
CASES = [
    (
        ("tarokh-4", trellis_link()),
        ("count", StopRule(1000), (0, 10, 18, 22, 26)),
        ("count", StopRule(errors=100), (18,)),
        ("fade", StopRule(1000), (0, 18, 36)),
    ),
    (
        (RANK_ONE, trellis_link()),
        ("count", StopRule(1000), (10, 20, 30)),
        ("fade", StopRule(1000), (10, 20, 30)),
    ),
    (  # Its events of rank 1 are rare, so most short runs meet none.
        ("210313/011102", trellis_link()),
        ("fade", StopRule(1000), (14, 24, 32)),
    ),
    (
        (CATASTROPHIC, trellis_link()),
        ("count", StopRule(1000), (20, 30)),
        ("fade", StopRule(1000), (20,)),
    ),
    (
        ("tarokh-4", trellis_link(rx=2)),
        ("count", StopRule(1000), (10, 14)),
        ("fade", StopRule(precision=0.1), (26,)),
    ),
    (  # Full rank but a small determinant: the weights' tail is heavy, and easy to miss.
        ("chen-trace-4", trellis_link(rx=2)),
        ("fade", StopRule(2000), (14, 24)),
    ),
    (  # With more antennas it is heavier still.
        ("chen-trace-4", trellis_link(rx=4)),
        ("fade", StopRule(1000), (12,)),
    ),
    (
        ("tarokh-4", trellis_link(fading="fast")),
        ("count", StopRule(1000), (16, 24)),
        ("fade", StopRule(1000), (24, 50)),
    ),
]


def simulate(estimator, name, link, rule, snr_db, seed):
    """Return each SNR's totals and rates. Only a single SNR may be given a sequential rule."""
    kind, rates = ESTIMATORS[estimator]
    job = kind({name: parse_code(name)}, link, snr_db, seed)
    totals, done = [Counter() for _ in snr_db], 0
    for frames in rule.budgets():
        for total, row in zip(totals, job.run(job.points(), range(done, frames)), strict=True):
            total.update({key: row[key] for key in job.table.sums}, frames=frames - done)
        points, done = [{**total, **rates({**row, **total})} for total in totals], frames
        if rule.reason(points[0]):
            break
    return points


def coverage(points, rate, truth):
    ends = [(point[f"{rate}_low"], point[f"{rate}_high"]) for point in points]
    printed = [low <= truth[rate] <= high for low, high in ends if low is not None]
    if not printed:
        return "none known"
    share = f" of {len(printed)} known" if len(printed) < len(points) else ""
    return f"{np.mean(printed):.1%}{share}"


def gap(points, rate, truth):
    values = [point[rate] for point in points]
    truth_error = (truth[rate] - truth[f"{rate}_low"]) / 1.96
    error = np.hypot(np.std(values) / np.sqrt(len(values)), truth_error)
    return f"{(np.mean(values) - truth[rate]) / error:+.1f}"


def report(name, link, runs, seeds):
    grid = sorted({snr_db for *_, snrs in runs for snr_db in snrs})
    long_run = simulate("fade", name, link, StopRule(TRUTH_FRAMES), grid, seeds)
    for estimator, rule, snrs in runs:
        results = [simulate(estimator, name, link, rule, snrs, seed) for seed in range(seeds)]
        budget = " ".join(f"{key} {value}" for key, value in vars(rule).items() if value)
        for snr_db, points in zip(snrs, zip(*results, strict=True), strict=True):
            truth = long_run[grid.index(snr_db)]
            is_check = estimator != "fade" and not rule.is_sequential
            cells = [
                f"`{name}`, {link.rx} rx{', fast' * (link.fading == 'fast')}",
                f"{estimator}, {budget}",
                f"{snr_db}",
                f"{truth['fer']:.1e}",
                *(coverage(points, rate, truth) for rate in ("fer", "ber")),
                ", ".join(gap(points, rate, truth) for rate in ("fer", "ber")) if is_check else "",
            ]
            print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seeds", type=int, default=500)
    options = parser.parse_args()
    print("| Code | Estimator | dB | FER | FER covered | BER covered | Gap to fade |")
    print("|---|---|--:|--:|---|---|---|")
    for subject, *runs in CASES:
        report(*subject, runs, options.seeds)
