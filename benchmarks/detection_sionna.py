"""Our detectors beside Sionna's: the whole chain at one SNR, on one thread each.

    pip install -e '.[benchmark]'
    python benchmarks/detection_sionna.py [--seconds 0.8] [--links 8x8] [--channels iid cdl-c]
        [--detectors ep idle]

The chain draws bits, channels and noise, detects, and counts bit errors. Both sides draw the same
kind of channel. Sionna runs in its default single precision, at the best of several batch sizes,
and is given one noise covariance for the whole batch. The two take turns, on the clock of CPU time.
Their BERs come from independent draws, and `z` is the difference in standard errors. The last
column has both sides' bit errors on the same frames. `idle` is a plug-in that returns zeros, and is
set against Sionna's LMMSE chain. The exit status is 1 if any |z| is over 4, any such pair 2% apart,
or any ratio under its target.
"""

import argparse
import itertools
import math
import os
import statistics
import sys
import time
from dataclasses import replace

os.environ["OMP_NUM_THREADS"] = "1"  # Before NumPy and torch read it.

import numpy as np
import sionna.phy
import torch
from sionna.phy.channel import (
    ApplyFlatFadingChannel,
    GenerateFlatFadingChannel,
    KroneckerModel,
    exp_corr_mat,
)
from sionna.phy.channel.tr38901 import CDL, AntennaArray
from sionna.phy.mapping import BinarySource, Mapper
from sionna.phy.mimo import EPDetector, KBestDetector, LinearDetector
from sionna.phy.utils import complex_normal

import mimo
from mimo.detection.chain import Chain
from mimo.detection.classical.baselines import parse_baseline
from mimo.link.channels.channel_set import ChannelSet
from mimo.link.sampler import block_size
from mimo.link.spec import Link
from mimo.studies.detection.plugins import plugin_from_object

# Each SNR leaves the best detector enough errors for the BERs to be compared closely.
LINKS = {
    "4x4": (Link(4, 4, "16qam"), 18.0),
    "8x8": (Link(8, 8, "16qam"), 18.0),
    "15x30": (Link(15, 30, "qpsk"), 5.0),
    "32x64": (Link(32, 64, "16qam"), 12.0),
}
KRONECKER = {"channel": "kronecker", "tx_correlation": 0.5, "rx_correlation": 0.5}
CHANNELS = {
    "iid": {},
    "kronecker": KRONECKER,
    "cdl-c": {"channel": "cdl-c"},
    "file": {"channel": "file"},
    "iid+error": {"csi_error": 0.01},
    "kronecker+error": KRONECKER | {"csi_error": 0.01},
    "file+error": {"channel": "file", "csi_error": 0.01},
}
DETECTORS = ("zf", "lmmse", "ep", "kbest", "idle")
CELLS = [
    *itertools.product(LINKS, ["iid"], DETECTORS[:4]),
    *itertools.product(["8x8", "32x64"], list(CHANNELS)[1:], ["lmmse", "ep"]),
    *itertools.product(["8x8", "32x64"], ["iid", "kronecker", "file"], ["idle"]),
]
TARGETS = {"lmmse": 8, "ep": 8, "idle": 4}  # Times Sionna's speed. The others have 3.
FILE_MATRICES = 2000
CARRIER_HZ = 3.5e9
ROUNDS = 5


def link_of(size, channel):
    link, changes = LINKS[size][0], CHANNELS[channel]
    if changes.get("channel") == "file":
        parts = np.random.default_rng(0).normal(size=(FILE_MATRICES, link.rx, link.tx, 2))
        changes = changes | {"channels": ChannelSet.of(parts @ [1, 1j])}
    return replace(link, **changes)


def idle(y, h, noise_variance):
    return np.zeros((len(y), h.shape[-1]), complex)


def sionna_channel(link):
    """Return a function that draws a number of the link's matrices."""
    if link.channels:
        matrices = torch.as_tensor(link.channels.matrices)
        return lambda frames: matrices[torch.randint(len(matrices), [frames])]
    if link.channel.startswith("cdl"):
        ends = (AntennaArray(1, n, "single", "V", "omni", CARRIER_HZ) for n in (link.tx, link.rx))
        cdl = CDL(link.channel[-1].upper(), 100e-9, CARRIER_HZ, *ends, "uplink")
        return lambda frames: cdl(frames, 1, 1.0)[0][:, 0, :, 0].sum((-2, -1))
    roots = exp_corr_mat(link.tx_correlation, link.tx), exp_corr_mat(link.rx_correlation, link.rx)
    correlation = KroneckerModel(*roots) if link.channel == "kronecker" else None
    return GenerateFlatFadingChannel(link.tx, link.rx, correlation)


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
    draw, send, e = sionna_channel(link), ApplyFlatFadingChannel(), link.csi_error
    noise = link.tx / 10 ** (snr_db / 10)  # Each of Sionna's antennas sends unit power.
    covariance = (noise + e * link.tx) * torch.eye(link.rx, dtype=torch.complex64)

    @torch.no_grad()
    def run(frames):
        sent = source([frames, link.bits])
        h = draw(frames)
        y = send(mapper(sent), h, noise)
        if e:
            h = (1 - e) * h + complex_normal(h.shape, e * (1 - e))
        errors = (detector(y, h, covariance).reshape(sent.shape) != sent).sum(1)
        return int(errors.sum()), int((errors**2).sum())

    return run


def our_chain(name, link, snr_db):
    chain, done = Chain(link, {name: parse_baseline(name) or plugin_from_object(idle)}), 0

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
            rates[self.batch] = max(self.rate(0.02), self.rate(0.02))
            if self.batch / rates[self.batch] > 0.05:  # Python's overhead is long hidden.
                break
        self.batch = max(rates, key=rates.get)

    def errors_per_frame(self):
        """Return the mean, and its variance."""
        mean = self.errors / self.frames
        return mean, (self.squares / self.frames - mean**2) / self.frames


def agreement(theirs, ours, name, link, snr_db):
    """Return the table's cells on the error rates, and whether the two sides agree."""
    (a, a_variance), (b, b_variance) = theirs.errors_per_frame(), ours.errors_per_frame()
    z = (b - a) / math.sqrt(a_variance + b_variance)
    their_errors, our_errors = on_the_same_frames(name, link, snr_db)
    cells = f"{a / link.bits:.3e} | {b / link.bits:.3e} | {z:+.1f} | {their_errors} / {our_errors}"
    return cells, abs(z) <= 4 and math.isclose(their_errors, our_errors, rel_tol=0.02)


def compare(size, channel, name, seconds):
    link, snr_db, is_idle = link_of(size, channel), LINKS[size][1], name == "idle"
    theirs = Runner(sionna_chain("lmmse" if is_idle else name, link, snr_db), 64)
    ours = Runner(our_chain(name, link, snr_db), 4 * block_size(link))
    theirs.choose_batch([4, 16, 64, 256, 1024, 4096, 16384])
    ours.rate(0)  # Loads or compiles the kernels.
    rounds = [(theirs.rate(seconds / ROUNDS), ours.rate(seconds / ROUNDS)) for _ in range(ROUNDS)]
    their_rate, our_rate = map(statistics.median, zip(*rounds, strict=True))
    errors, agree = ("| | |", True) if is_idle else agreement(theirs, ours, name, link, snr_db)
    print(
        f"| {size} {link.modulation} | {channel} | {snr_db:g} | {name} "
        f"| {rounded(their_rate)} | {rounded(our_rate)} | {our_rate / their_rate:.1f} | {errors} |",
        flush=True,
    )
    return agree and our_rate >= TARGETS.get(name, 3) * their_rate


def rounded(rate):
    return f"{float(f'{rate:.3g}'):,.0f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--seconds", type=float, default=0.8, help="for each side of each cell")
    parser.add_argument("--links", nargs="+", choices=LINKS, default=list(LINKS))
    parser.add_argument("--channels", nargs="+", choices=CHANNELS, default=list(CHANNELS))
    parser.add_argument("--detectors", nargs="+", choices=DETECTORS, default=DETECTORS)
    options = parser.parse_args()
    chosen = itertools.product(options.links, options.channels, options.detectors)
    if not (cells := sorted(set(chosen) & set(CELLS), key=CELLS.index)):
        parser.error("The table has no such row. Choose more links, channels or detectors.")
    torch.set_num_threads(1)
    sionna.phy.config.device, sionna.phy.config.seed = "cpu", 0
    print(f"Sionna {sionna.__version__}, torch {torch.__version__}. Vectors a second.\n")
    print(
        "| Link | Channel | SNR (dB) | Detector | Sionna | Ours | Ratio | Sionna's BER | Our BER "
        "| z | Same frames |"
    )
    print("|---|---|--:|---|--:|--:|--:|--:|--:|--:|--:|")
    passed = [compare(*cell, options.seconds) for cell in cells]
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
