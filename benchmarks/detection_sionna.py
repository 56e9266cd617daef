"""Our detectors beside Sionna's: the whole chain at one SNR, on one thread each.

    pip install -e '.[benchmark]'
    python benchmarks/detection_sionna.py [--seconds 2] [--links 4x4 8x8] [--detectors zf ep]

The chain draws bits, channels and noise, detects, and counts bit errors. Sionna runs in its default
single precision, at the best of several batch sizes, and is given one noise covariance for the
whole batch. The two take turns, on the clock of CPU time. Their BERs come from independent draws,
and `z` is the difference in standard errors. The last column has both sides' bit errors on the same
frames. The exit status is 1 if any |z| is over 4, any such pair 2% apart, or any ratio under 3.
"""

import argparse
import itertools
import math
import os
import statistics
import sys
import time

os.environ["OMP_NUM_THREADS"] = "1"  # Before NumPy and torch read it.

import sionna.phy
import torch
from sionna.phy.channel import FlatFadingChannel
from sionna.phy.mapping import BinarySource, Mapper
from sionna.phy.mimo import EPDetector, KBestDetector, LinearDetector

import mimo
from mimo.detection.chain import Chain
from mimo.detection.classical.baselines import parse_baseline
from mimo.link.sampler import block_size
from mimo.link.spec import Link

# Each SNR leaves the best detector enough errors for the BERs to be compared closely.
CASES = {
    "4x4": (Link(4, 4, "16qam"), 18.0),
    "8x8": (Link(8, 8, "16qam"), 18.0),
    "15x30": (Link(15, 30, "qpsk"), 5.0),
    "32x64": (Link(32, 64, "16qam"), 12.0),
}
DETECTORS = ("zf", "lmmse", "ep", "kbest")
ROUNDS = 5


def sionna_detector(name, link):
    bits = link.constellation.bits
    if name == "ep":
        return EPDetector("bit", bits, hard_out=True, l=10, beta=0.9)
    if name == "kbest":
        return KBestDetector("bit", link.tx, 64, "qam", bits, hard_out=True)
    return LinearDetector(name, "bit", "maxlog", "qam", bits, hard_out=True)


def on_the_same_frames(name, link, snr_db):
    """Return Sionna's bit errors and ours, with Sionna's detector plugged into our chain."""
    detector, mapper = sionna_detector(name, link), Mapper("qam", link.constellation.bits)

    def sionna_plugin(y: torch.Tensor, h: torch.Tensor, noise_variance: torch.Tensor):
        covariance = noise_variance[0] * torch.eye(link.rx, dtype=y.dtype)
        return mapper(detector(y, h, covariance).reshape(len(y), link.bits))

    rows = mimo.detect(
        [sionna_plugin, name],
        link=link,
        snr=snr_db,
        frames=block_size(link),
        gpu=False,
        backend="inline",
        out=None,
    )
    return [row["bit_errors"] for row in rows]


def sionna_chain(name, link, snr_db):
    """Return a function that runs a batch, and sums the bit errors and their squares."""
    detector, bits = sionna_detector(name, link), link.constellation.bits
    source, mapper = BinarySource(), Mapper("qam", bits)
    channel = FlatFadingChannel(link.tx, link.rx, return_channel=True)
    noise = link.tx / 10 ** (snr_db / 10)  # Each of Sionna's antennas sends unit power.
    covariance = noise * torch.eye(link.rx, dtype=torch.complex64)

    @torch.no_grad()
    def run(frames):
        sent = source([frames, link.bits])
        y, h = channel(mapper(sent), noise)
        errors = (detector(y, h, covariance).reshape(sent.shape) != sent).sum(1)
        return int(errors.sum()), int((errors**2).sum())

    return run


def our_chain(name, link, snr_db):
    chain, done = Chain(link, {name: parse_baseline(name)}), 0

    def run(frames):
        nonlocal done
        done += frames
        tally = chain.count([(name, snr_db)], range(done - frames, done))[name, snr_db]
        return tally.bit_errors, tally.bit_errors_squared

    return run


class Runner:
    """Times one chain, and keeps the counts of all that it has run."""

    def __init__(self, run, batch):
        self.run, self.batch = run, batch
        self.frames = self.errors = self.squares = 0

    def rate(self, seconds):
        started, frames = time.process_time(), 0
        while not frames or time.process_time() - started < seconds:
            errors, squares = self.run(self.batch)
            frames += self.batch
            self.errors, self.squares = self.errors + errors, self.squares + squares
        self.frames += frames
        return frames / (time.process_time() - started)

    def choose_batch(self, sizes):
        rates = {}
        for self.batch in sizes:
            rates[self.batch] = max(self.rate(0.05), self.rate(0.05))
            if self.batch / rates[self.batch] > 0.1:  # Python's overhead is long hidden.
                break
        self.batch = max(rates, key=rates.get)

    def errors_per_frame(self):
        """Return the mean, and its variance."""
        mean = self.errors / self.frames
        return mean, (self.squares / self.frames - mean**2) / self.frames


def compare(name, link, snr_db, seconds):
    theirs = Runner(sionna_chain(name, link, snr_db), 64)
    ours = Runner(our_chain(name, link, snr_db), 4 * block_size(link))
    theirs.choose_batch([64, 256, 1024, 4096, 16384])
    ours.rate(0)  # Loads or compiles the kernels.
    rounds = [(theirs.rate(seconds / ROUNDS), ours.rate(seconds / ROUNDS)) for _ in range(ROUNDS)]
    their_rate, our_rate = map(statistics.median, zip(*rounds, strict=True))
    (a, a_variance), (b, b_variance) = theirs.errors_per_frame(), ours.errors_per_frame()
    z = (b - a) / math.sqrt(a_variance + b_variance)
    their_errors, our_errors = on_the_same_frames(name, link, snr_db)
    print(
        f"| {link.tx}x{link.rx} {link.modulation} | {snr_db:g} | {name} | {their_rate:,.0f} "
        f"| {our_rate:,.0f} | {our_rate / their_rate:.1f} | {a / link.bits:.3e} "
        f"| {b / link.bits:.3e} | {z:+.1f} | {their_errors} / {our_errors} |",
        flush=True,
    )
    return (
        abs(z) <= 4
        and math.isclose(their_errors, our_errors, rel_tol=0.02)
        and our_rate >= 3 * their_rate
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--seconds", type=float, default=2.0, help="for each side of each cell")
    parser.add_argument("--links", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--detectors", nargs="+", choices=DETECTORS, default=DETECTORS)
    options = parser.parse_args()
    torch.set_num_threads(1)
    sionna.phy.config.device, sionna.phy.config.seed = "cpu", 0
    print(f"Sionna {sionna.__version__}, torch {torch.__version__}. Vectors a second.\n")
    print(
        "| Link | SNR (dB) | Detector | Sionna | Ours | Ratio | Sionna's BER | Our BER | z "
        "| Same frames |"
    )
    print("|---|--:|---|--:|--:|--:|--:|--:|--:|--:|")
    cells = itertools.product(options.links, options.detectors)
    passed = [compare(name, *CASES[case], options.seconds) for case, name in cells]
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
