"""Train each built-in network with its defaults on four links, and test it beside the baselines.

    python benchmarks/network_table.py [LINK...]

Links are chosen by their numbers, from 1. It works on one core.
Times are CPU times, so other programs on the machine disturb them little.
"""

import sys
import time
from unittest import mock

import torch

from mimo.detection.chain import Chain
from mimo.detection.classical.baselines import parse_baseline
from mimo.learning.spec import TrainingSpec
from mimo.learning.trainer import Trainer
from mimo.link.spec import NAMED_LINKS, Link
from mimo.studies.detection.detectors import Trained

CASES = {
    "30x60 `detnet`, 10 dB": (NAMED_LINKS["detnet"], 10.0),
    "16x32 16-QAM, 16 dB": (Link(16, 32, "16qam"), 16.0),
    "8x16 QPSK, correlated, 12 dB": (Link(8, 16, "qpsk", "kronecker", 0.7, 0.7), 12.0),
    "8x8 16-QAM, 20 dB": (Link(8, 8, "16qam"), 20.0),
}
NETWORKS, BASELINES = (
    ("detnet-shared", "mmnet", "oampnet2", "gepnet"),
    ("lmmse", "oamp", "ep", "ml"),
)
FRAMES = 50_000


@mock.patch("mimo.detection.chain.perf_counter", time.process_time)
@mock.patch("mimo.detection.reception.perf_counter", time.process_time)
def main():
    torch.set_num_threads(1)
    print("| Link | Detector | BER | Training, s | µs a vector |\n|---|---|--:|--:|--:|")
    for number in map(int, sys.argv[1:]) if sys.argv[1:] else range(1, len(CASES) + 1):
        title, (link, snr_db) = list(CASES.items())[number - 1]
        detectors, seconds = {}, {}
        for name in NETWORKS:
            started = time.process_time()
            detectors[name] = Trained(Trainer(TrainingSpec.of(name, link)).run())
            seconds[name] = f"{time.process_time() - started:.0f}"
        detectors |= {name: parse_baseline(name) for name in BASELINES}
        points = [(name, snr_db) for name in detectors]
        tallies = Chain(link, detectors).count(points, range(FRAMES))
        for row, ((name, _), tally) in enumerate(tallies.items()):
            ber = f"{tally.bit_errors / (FRAMES * link.bits):.2e}".replace("e-0", "e-")
            each = f"{1e6 * tally.detector_seconds / FRAMES:.1f}"
            cells = "" if row else title, f"`{name}`", ber, seconds.get(name, ""), each
            print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
