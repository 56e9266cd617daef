"""Our whole STTC chain beside GNU Radio's Viterbi decoder, on one core.

    python benchmarks/sttc_speed.py [--quick] [--general]

Ours draws, encodes, fades, decodes and counts 4000 frames, at 13 SNRs or at one. GNU Radio only
decodes, and is given one channel for all frames, so that it never rebuilds its table. Both decode
those same frames too, and must agree. The two take turns, so that they meet the same load, and each
figure is the least CPU time of its turns. Our decoder is unrolled from the start, as it is in any
long run. `--general` times the one that decodes a code's first frames instead.

Needs Debian's `gnuradio` package, which serves the system's Python.
"""

import argparse
import os
import subprocess
import tempfile
import time
import timeit
from functools import partial
from pathlib import Path
from subprocess import PIPE

import numpy as np

from mimo.sttc import unrolled
from mimo.sttc.chain import count_errors
from mimo.sttc.codec import decode, encode
from mimo.sttc.link import frame_bits, trellis_link
from mimo.sttc.notation import parse_code
from mimo.sttc.trellis import build_trellis, phasors

FRAMES, TURNS, SWEEP = 4000, 12, tuple(range(0, 25, 2))
CASES = [
    ("tarokh-4", trellis_link()),
    ("tarokh-16", trellis_link()),
    ("chen-trace-64", trellis_link()),
    ("tarokh-8-8psk", trellis_link()),
    ("tarokh-4", trellis_link(rx=2)),
    ("tarokh-4", trellis_link(rx=4)),
    ("chen-trace-16-4tx", trellis_link()),
    ("chen-trace-16-4tx", trellis_link(rx=4)),
    ("tarokh-4", trellis_link(fading="fast")),
    ("tarokh-4", trellis_link(rx=2, fading="fast")),
    ("tarokh-4", trellis_link(rx=4, fading="fast")),
    ("chen-trace-16-4tx", trellis_link(fading="fast")),
    ("chen-trace-16-4tx", trellis_link(rx=4, fading="fast")),
]


def complex_normal(rng, *shape):
    return (rng.normal(size=shape) + 1j * rng.normal(size=shape)) / np.sqrt(2)


def race(python, code, h, received, ours):
    """Return GNU Radio's bits and version, and the best times of it and of each of `ours`."""
    trellis = build_trellis(code)
    outputs, labels = np.unique(trellis.output.reshape(-1, code.tx), axis=0, return_inverse=True)
    with tempfile.TemporaryDirectory() as folder:
        problem, answer = Path(folder, "problem.npz"), Path(folder, "answer.npz")
        np.savez(
            problem,
            next_state=trellis.next_state,
            labels=labels.ravel(),
            points=phasors(code)[outputs] @ h.T,
            received=received,
        )
        command = [python, Path(__file__).with_name("sttc_gnuradio.py"), problem, answer]
        with subprocess.Popen(command, stdin=PIPE, stdout=PIPE, text=True) as peer:
            turns = []
            for _ in range(TURNS):
                print(file=peer.stdin, flush=True)
                turns.append([float(peer.stdout.readline()), *map(best_time, ours)])
        with np.load(answer) as result:
            symbols, version = result["symbols"], result["version"]
    bits = symbols[:, : -code.tail, None] >> np.arange(code.bits_per_symbol)[::-1] & 1
    return bits.reshape(len(bits), -1), version, np.min(turns, axis=0)


def require_same_decisions(code, h, received, ours, theirs):
    """Return how many frames differ. Only ties that float32 cannot resolve may."""
    differ = (ours != theirs).any(axis=1)
    first, second = (
        (abs(received[differ] - encode(code, bits[differ]) @ h.T) ** 2).sum(axis=(1, 2))
        for bits in (ours, theirs)
    )
    np.testing.assert_allclose(first, second, rtol=1e-6, err_msg="The decoders disagree.")
    return differ.sum()


def best_time(work):
    return min(timeit.repeat(work, timer=time.process_time, number=1, repeat=2))


def measure(python, name, link):
    code, rng = parse_code(name), np.random.default_rng(0)
    h = complex_normal(rng, link.rx, code.tx).astype(np.complex64)
    frames = 13_000 if code.states * link.rx * code.tx <= 8 else FRAMES
    signal = encode(code, rng.integers(0, 2, (frames, frame_bits(link, code)))) @ h.T
    scale = 10 ** (-np.resize(SWEEP, frames) / 20)[:, None, None]
    received = (signal + scale * complex_normal(rng, *signal.shape)).astype(np.complex64)

    ours = [partial(count_errors, [code], link, snr_db, range(FRAMES)) for snr_db in (SWEEP, [14])]
    bits, version, seconds = race(python, code, h, received, ours)
    ties = require_same_decisions(code, h, received, decode(code, received, h), bits)
    theirs, sweep, single = np.array([frames, FRAMES * len(SWEEP), FRAMES]) / seconds
    print(
        f"| `{name}` | {code.tx}x{link.rx} {link.fading} | {theirs:,.0f} "
        f"| {sweep:,.0f} | {sweep / theirs:.0f} | {single:,.0f} | {single / theirs:.1f} "
        f"| {ties} of {frames:,} |",
        flush=True,
    )
    return version


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--python", default="/usr/bin/python3", help="One that has GNU Radio.")
    parser.add_argument("--quick", action="store_true", help="Only 4, 16 and 64 states on 2x1.")
    parser.add_argument("--general", action="store_true", help="Never unroll the decoder.")
    options = parser.parse_args()
    unrolled.PAYS_AFTER = np.inf if options.general else 0
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    print("| Code | Link | GNU Radio | Ours, 13 SNRs | Ratio | Ours, 1 SNR | Ratio | Differing |")
    print("|---|---|--:|--:|--:|--:|--:|--:|")
    versions = [measure(options.python, *case) for case in CASES[: 3 if options.quick else None]]
    print(f"\nFrames a second. GNU Radio {versions[0]}.")
