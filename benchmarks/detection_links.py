"""The time of every baseline on each kind of link: the whole chain, at one SNR, on one thread.

python benchmarks/detection_links.py
"""

import os
import time

os.environ["OMP_NUM_THREADS"] = "1"  # Before NumPy reads it.

import numpy as np

from mimo.detection.chain import Chain
from mimo.detection.classical.baselines import BASELINES
from mimo.link.channels.channel_set import ChannelSet
from mimo.link.sampler import block_size
from mimo.link.spec import NAMED_LINKS, Link

MEASURED = ChannelSet.of(np.random.default_rng(0).normal(size=(2000, 64, 16, 2)) @ [1, 1j])
CASES = [  # A link, its SNR, and whether ml is practical there.
    (Link(2, 2, "qpsk"), 15.0, True),
    (Link(6, 6, "64qam"), 25.0, True),
    (Link(8, 8, "16qam", "kronecker", 0.5, 0.5), 22.0, True),
    (Link(16, 64, "16qam", "file", channels=MEASURED), 10.0, True),
    (NAMED_LINKS["detnet"], 8.0, True),
    (NAMED_LINKS["detnet-fixed"], 8.0, True),
    (Link(32, 64, "16qam", "kronecker", 0.5, 0.5), 16.0, False),
    (Link(128, 256, "16qam"), 14.0, False),
]


def microseconds(name, link, snr_db):
    chain, size = Chain(link, {name: BASELINES[name]()}), block_size(link)
    chain.count([(name, snr_db)], range(1))  # Loads or compiles the kernels.
    started, frames = time.process_time(), 0
    while time.process_time() - started < 0.15:
        chain.count([(name, snr_db)], range(frames, frames + size))
        frames += size
    return float(f"{(time.process_time() - started) / frames * 1e6:.2g}")


def main():
    print(f"| Link | SNR (dB) | {' | '.join(BASELINES)} |")
    print("|---|--:|" + "--:|" * len(BASELINES))
    for link, snr_db, has_ml in CASES:
        cells = [
            f"{microseconds(name, link, snr_db):,g}" if has_ml or name != "ml" else ""
            for name in BASELINES
        ]
        print(f"| {link} | {snr_db:g} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
