"""How many dB less than Sionna 2.2 we need for each block error rate that it was measured at.

python benchmarks/coded_gains.py
"""

import os
from pathlib import Path

os.environ["OMP_NUM_THREADS"] = "1"  # Before NumPy reads it.

import pandas as pd
from scipy.stats import binomtest

import mimo

REFERENCE = Path(__file__).parents[1] / "tests/detection/sionna_bler.csv"
CASE = ["detector", "tx", "rx", "bits_per_symbol", "k", "n", "channel", "csi_error"]
OURS = {
    "no fading": ("lmmse", 1),
    "kbest": ("kbest:k=64", 1),
    "pic with 3 passes": ("pic", 3),
    "exact APP": ("ml", 1),
}
CHANNELS = {"fast": {"fading": "fast"}, "quasi-static": {"fading": "quasi-static"}}


def cases():
    """Yield our detector and flags for each of Sionna's curves, with that curve's rows."""
    for _, rows in pd.read_csv(REFERENCE, comment="#").groupby(CASE, sort=False):
        case = next(rows.itertuples())
        detector, passes = OURS.get(case.detector, (case.detector, 1))
        flags = {"tx": case.tx, "rx": case.rx, "csi_error": case.csi_error, "passes": passes}
        flags["modulation"] = {2: "qpsk", 4: "16qam"}[case.bits_per_symbol]
        flags["code"] = f"ldpc:k={case.k},n={case.n}"
        yield detector, flags | CHANNELS.get(case.channel, {"channel": case.channel}), rows


def our_curve(detector, flags, rows):
    """Walk up from far below Sionna's SNRs, until past the lowest of its intervals."""
    step, points = rows.snr_db.diff().min() / 2, []
    lowest = min(interval(row).low for row in rows.itertuples())
    snr_db = rows.snr_db.min() - 6 * step
    while not points or points[-1]["fer"] > lowest:
        run = {"errors": 1000, "frames": 32_768, "out": None, "backend": "inline", "gpu": False}
        points += mimo.detect(detector, snr=snr_db, **run, **flags)
        snr_db += step
    return pd.DataFrame(points)


def interval(row):
    return binomtest(row.frame_errors, row.frames).proportion_ci()


def first_cells(detector, flags, row):
    name = f"`{detector}`" + f", {flags['passes']} passes" * (flags["passes"] > 1)
    link = f"{row.tx}x{row.rx} {row.channel}" + f", CSI error {row.csi_error}" * (row.csi_error > 0)
    return f"{name} | {link} | {row.snr_db:g} | {row.frame_errors / row.frames:.3f}"


def main():
    print("| Detector | Link | SNR (dB) | Sionna's BLER | Our gain (dB) | 95% interval |")
    print("|---|---|--:|--:|--:|--:|")
    for detector, flags, rows in cases():
        curve = our_curve(detector, flags, rows)
        for row in rows.itertuples():
            # Where all of Sionna's blocks failed, only the interval's lower end has a crossing.
            bler, (low, high) = row.frame_errors / row.frames, interval(row)
            gain, least, most = (
                row.snr_db - mimo.required_snr(curve, rate, "fer").snr_db[0] if rate < 1 else None
                for rate in (bler, low, high)
            )
            cells = f"{gain:.2f} | {least:.2f} to {most:.2f}" if most else f" | {least:.2f} or more"
            print(f"| {first_cells(detector, flags, row)} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
