"""Our LDPC encoder and decoder beside Sionna's, on the same bits and the same LLRs.

    pip install -e '.[benchmark]'
    python benchmarks/ldpc_sionna.py [--sizes 100] [--scale 1]

The encoders are compared at random sizes. The decoders get the LLRs of QPSK in white noise, and
each runs on one thread with its default settings. The exit status is 1 if any codeword differs, or
if ours loses more blocks than Sionna's by over three standard errors.
"""

import argparse
import math
import os
import sys
import time

os.environ["OMP_NUM_THREADS"] = "1"  # Before NumPy and torch read it.

import numpy as np
import sionna.phy
import torch
from sionna.phy.fec.ldpc import LDPC5GDecoder, LDPC5GEncoder

import mimo
from mimo.link.constellation import CONSTELLATIONS

# k, n, the SNR in dB, and the blocks. The second SNR of a code is where a floor would show.
POINTS = [
    (40, 120, 0.5, 4000), (40, 120, 3.0, 100_000), (128, 256, 2.0, 2000), (128, 256, 3.5, 40_000),
    (200, 1000, -3.3, 1000), (904, 1200, 4.4, 1000), (900, 980, 7.2, 1000), (900, 980, 8.2, 6000),
    (1152, 2304, 1.2, 500), (2000, 10_000, -3.9, 64), (4160, 4800, 5.8, 200),
    (8448, 16_896, 0.9, 48),
]  # fmt: skip
BITS_A_BATCH = 2**16


def count_differing_encoders(sizes, rng):
    differing, lifting_sizes = 0, set()
    for _ in range(sizes):
        modulation = str(rng.choice(list(CONSTELLATIONS)))
        k, rows = round(12 * 704 ** rng.random()), CONSTELLATIONS[modulation].bits
        # Sionna repeats no bit, so it refuses lower rates.
        rate = rng.uniform(0.24 if k <= 3824 else 0.34, 0.92)
        n = rows * math.ceil(k / rate / rows)
        bits, ours = rng.integers(0, 2, (4, k)), mimo.ldpc(k, n, modulation)
        theirs = LDPC5GEncoder(k, n, rows)(torch.tensor(bits, dtype=torch.float32))
        lifting_sizes.add(ours.code.lifting_size)
        if not np.array_equal(ours.encode(bits), theirs.numpy()):
            differing += 1
            print(f"The codewords differ at k={k}, n={n}, {modulation}.")
    print(f"Of {sizes} codes with {len(lifting_sizes)} lifting sizes, {differing} differ.\n")
    return differing


def compare_decoders(k, n, snr_db, blocks, rng):
    code, snr = mimo.ldpc(k, n), 10 ** (snr_db / 10)
    decoders = LDPC5GDecoder(LDPC5GEncoder(k, n)), code.decode
    bits = rng.integers(0, 2, (blocks, k), np.uint8)
    noise = rng.standard_normal((blocks, n), np.float32)
    llrs = torch.tensor(2 * snr * (np.float32(2) * code.encode(bits) - 1) + 2 * snr**0.5 * noise)
    lost, seconds = [], []
    for decode in decoders:
        decode(llrs[:1])  # Loads or compiles the kernels.
        started = time.process_time()
        decided = torch.cat([decode(batch) for batch in llrs.split(max(8, BITS_A_BATCH // n))])
        seconds.append((time.process_time() - started) / blocks)
        lost.append(int((decided.numpy() != bits).any(1).sum()))
    print(
        f"| {k} | {n} | {code.code.base_graph} | {snr_db:g} | {blocks:,} | {lost[0]} | {lost[1]} "
        f"| {seconds[0] * 1e6:,.0f} | {seconds[1] * 1e6:.1f} | {seconds[0] / seconds[1]:.0f} |",
        flush=True,
    )
    return lost[1] <= lost[0] + 3 * math.sqrt(sum(lost))


@torch.no_grad()
def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--sizes", type=int, default=100, help="at which to compare the encoders")
    parser.add_argument("--scale", type=float, default=1, help="multiplies the blocks decoded")
    options, rng = parser.parse_args(), np.random.default_rng(0)
    torch.set_num_threads(1)
    sionna.phy.config.device = "cpu"
    differing = count_differing_encoders(options.sizes, rng)
    print(
        "| k | n | Graph | SNR (dB) | Blocks | Sionna loses | We lose | Sionna (µs) | Ours (µs) "
        "| Ratio |"
    )
    print("|--:" * 10 + "|")
    passed = [
        compare_decoders(*point, math.ceil(blocks * options.scale), rng)
        for *point, blocks in POINTS
    ]
    return 0 if all(passed) and not differing else 1


if __name__ == "__main__":
    sys.exit(main())
