"""Our coded link beside Sionna's: the whole chain at one SNR, on one thread each.

    pip install -e '.[benchmark]'
    python benchmarks/coded_sionna.py [--seconds 0.6] [--lengths 2304] [--detectors ep pic]
        [--antennas 4] [--compile]

The chain draws bits, encodes and maps them, sends them over 4x4 fast Rayleigh fading as 16-QAM,
detects, decodes and counts block errors. The rate is 1/2. Sionna has its default decoder and
precision, one noise covariance for the whole batch, and the best of several batch sizes. The two
take turns, on the clock of CPU time. The exit status is 1 if the ratio to Sionna without
`torch.compile` is anywhere under its target.
"""

import argparse
import os
import statistics
import sys
import time

os.environ["OMP_NUM_THREADS"] = "1"  # Before NumPy and torch read it.

import sionna.phy
import torch
from detection_sionna import rounded
from sionna.phy.channel import ApplyFlatFadingChannel, GenerateFlatFadingChannel
from sionna.phy.fec.ldpc import LDPC5GDecoder, LDPC5GEncoder
from sionna.phy.mapping import BinarySource, Mapper
from sionna.phy.mimo import EPDetector, KBestDetector, LinearDetector, MMSEPICDetector

from mimo.detection.chain import Chain
from mimo.detection.classical.baselines import parse_baseline
from mimo.link.sampler import block_frames
from mimo.link.spec import Link

SYMBOL_BITS = 4
TARGETS = {"lmmse": 40, "ep": 15, "kbest": 15, "pic": 15}  # Times Sionna's speed.
PASSES = {"lmmse": 1, "ep": 1, "kbest": 1, "pic": 3}
# For each n and detector, the SNRs at which our BLER is near 1e-1 and 1e-3.
SNRS_DB = {
    256: {"lmmse": (13.3, 16.7), "ep": (12.3, 15.6), "kbest": (12.1, 14.5), "pic": (11.8, 15.4)},
    2304: {"lmmse": (11.8, 12.8), "ep": (10.9, 11.9), "kbest": (10.8, 11.8), "pic": (10.4, 11.5)},
    16896: {"lmmse": (11.4, 11.75), "ep": (10.5, 10.9), "kbest": (10.5, 10.8), "pic": (9.6, 9.9)},
}
BATCH_BITS = 2**13, 2**15, 2**17  # The sizes of Sionna's batches that are tried.
ROUNDS = 3


def sionna_detector(name, antennas):
    if name == "ep":
        return EPDetector("bit", SYMBOL_BITS, l=10, beta=0.9)
    if name == "kbest":
        return KBestDetector("bit", antennas, 64, "qam", SYMBOL_BITS)
    if name == "pic":
        return MMSEPICDetector("bit", "app", 1, "qam", SYMBOL_BITS)
    return LinearDetector("lmmse", "bit", "app", "qam", SYMBOL_BITS)


def sionna_chain(name, n, antennas, compiled):
    """Return a function of an SNR and a number of blocks, which counts block errors."""
    source, mapper = BinarySource(), Mapper("qam", SYMBOL_BITS)
    detector = sionna_detector(name, antennas)
    draw, send = GenerateFlatFadingChannel(antennas, antennas), ApplyFlatFadingChannel()
    encoder = LDPC5GEncoder(n // 2, n, SYMBOL_BITS)
    inner = LDPC5GDecoder(encoder, hard_out=False, return_infobits=False, return_state=True)
    decoder = LDPC5GDecoder(encoder)
    if compiled:
        torch.compiler.reset()
        encoder, detector = (torch.compile(block, dynamic=False) for block in (encoder, detector))
        # Compiling a whole decoder unrolls its 20 iterations. That takes minutes, for no gain.
        inner._bp_iter = decoder._bp_iter = torch.compile(decoder._bp_iter)

    @torch.no_grad()
    def run(snr_db, blocks):
        noise = antennas / 10 ** (snr_db / 10)  # Each of Sionna's antennas sends unit power.
        covariance = noise * torch.eye(antennas, dtype=torch.complex64)
        bits = source([blocks, n // 2])
        x = mapper(encoder(bits)).reshape(-1, antennas)
        h = draw(len(x))
        seen, state = (send(x, h, noise), h, covariance), None
        priors = [torch.zeros(*x.shape, SYMBOL_BITS)] if name == "pic" else []
        for _ in range(PASSES[name] - 1):
            posteriors, state = inner(detector(*seen, *priors).reshape(-1, n), msg_v2c=state)
            priors = [posteriors.reshape(*x.shape, SYMBOL_BITS)]
        decided = decoder(detector(*seen, *priors).reshape(-1, n), msg_v2c=state)
        return int((decided != bits).any(1).sum())

    return run


def our_chain(name, n, antennas):
    """Return the same kind of function, and the number of blocks to give it."""
    code = f"ldpc:k={n // 2},n={n}"
    link = Link(antennas, antennas, "16qam", fading="fast", code=code, passes=PASSES[name])
    chain, done = Chain(link, {name: parse_baseline(name).serving_soft(link)}), 0

    def run(snr_db, blocks):
        nonlocal done
        done += blocks
        return chain.count([(name, snr_db)], range(done - blocks, done))[name, snr_db].frame_errors

    return run, block_frames(link)


def measure(run, batch, snr_db, seconds):
    """Run whole batches for at least this long. Return blocks a second, errors and blocks."""
    started, errors, blocks = time.process_time(), 0, 0
    while not blocks or time.process_time() - started < seconds:
        errors, blocks = errors + run(snr_db, batch), blocks + batch
    return blocks / (time.process_time() - started), errors, blocks


def at_best_batch(run, n, snr_db, warm_each=False):
    sizes = [max(1, bits // n) for bits in BATCH_BITS]
    for size in sizes if warm_each else sizes[:1]:
        run(snr_db, size)
    return run, max(sizes, key=lambda size: measure(run, size, snr_db, 0)[0])


def compare(n, name, options):
    snrs_db, case, passed = SNRS_DB[n][name], (name, n, options.antennas), True
    sides = [our_chain(*case), at_best_batch(sionna_chain(*case, False), n, snrs_db[0])]
    if options.compile:
        sides.append(at_best_batch(sionna_chain(*case, True), n, snrs_db[0], warm_each=True))
    measure(*sides[0], snrs_db[0], 0)  # Loads or compiles the kernels.
    for snr_db in snrs_db:
        rounds = [
            [measure(*side, snr_db, options.seconds / ROUNDS) for side in sides]
            for _ in range(ROUNDS)
        ]
        cells, rates = [], []
        for side in zip(*rounds, strict=True):
            speeds, errors, blocks = zip(*side, strict=True)
            rates.append(statistics.median(speeds))
            cells += [f"{sum(errors)} of {sum(blocks):,}", speed(rates[-1])]
            cells += [f"{rates[0] / rates[-1]:.0f}"] * (len(rates) > 1)
        print(f"| {n} | {name} | {snr_db:g} | {' | '.join(cells)} |", flush=True)
        passed &= rates[0] >= TARGETS[name] * rates[1]
    return passed


def speed(rate):
    return rounded(rate) if rate >= 10 else f"{rate:.1f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--seconds", type=float, default=0.6, help="for each side of each row")
    parser.add_argument("--lengths", nargs="+", type=int, choices=SNRS_DB, default=list(SNRS_DB))
    parser.add_argument("--detectors", nargs="+", choices=TARGETS, default=list(TARGETS))
    parser.add_argument("--antennas", type=int, default=4, help="at each end; the SNRs suit 4")
    parser.add_argument("--compile", action="store_true", help="also time torch.compile")
    options = parser.parse_args()
    torch.set_num_threads(1)
    sionna.phy.config.device, sionna.phy.config.seed = "cpu", 0
    print(f"Sionna {sionna.__version__}, torch {torch.__version__}. Blocks a second.\n")
    columns = ["SNR (dB)", "We lose", "Ours", "Sionna loses", "Sionna", "Ratio"]
    columns += ["Compiled loses", "Compiled", "Ratio"] * options.compile
    print(f"| n | Detector | {' | '.join(columns)} |\n|--:|---|{'--:|' * len(columns)}")
    passed = [compare(n, name, options) for n in options.lengths for name in options.detectors]
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
