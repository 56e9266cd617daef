"""How often do the 99% intervals of `mimo compare` hold the true gain? About 4 minutes on one core.

    python benchmarks/detector_compare.py [SEEDS]

The truth uses nothing of the package. Every link has two QPSK streams. A linear detector's BER is
a sum of Gaussian tails given H, which is integrated over H by quasi-Monte Carlo. Maximum
likelihood is simulated by trying all 16 vectors. Times are CPU times through the Python API.
"""

import itertools
import statistics
import sys
import time
from functools import cache, partial

import numpy as np
from scipy.optimize import brentq
from scipy.special import gammaincinv, ndtr
from scipy.stats import qmc

import mimo

QPSK = np.array([1 + 1j, 1 - 1j, -1 + 1j, -1 - 1j]) / np.sqrt(2)
CORRELATION = 0.8


@cache
def rayleigh_geometry(rx):
    """|h2|^2, and h1's part along h2 and its power across h2. Powers are for mean |h|^2 = 1."""
    u = qmc.Sobol(4, seed=0).random_base2(18).T
    along = np.sqrt(-np.log(u[1])) * np.exp(2j * np.pi * u[2])
    return gammaincinv(rx, u[0]), along, gammaincinv(rx - 1, u[3])


def fixed_geometry(rx):
    return rx, CORRELATION * np.sqrt(rx), rx * (1 - CORRELATION**2)


def linear_ber(geometry, is_lmmse, snr_db):
    """The filter for stream 1 is h1 with all but the share `kept` of its part along h2 removed."""
    (other, along, across), noise = geometry, 2 * 10 ** (-snr_db / 10)  # Two streams share power.
    kept = noise / (other + noise) if is_lmmse else 0.0
    signal = (across + kept * abs(along) ** 2) / np.sqrt(2)
    deviation = np.sqrt(noise * (across + kept**2 * abs(along) ** 2) / 2)
    leaks = ((kept * along * np.sqrt(other) * symbol).real for symbol in QPSK)
    return np.mean([ndtr(-(signal + leak) / deviation) for leak in leaks])


def linear_snr(geometry, is_lmmse, rate):
    return brentq(lambda snr: np.log(linear_ber(geometry, is_lmmse, snr) / rate), 0, 35, xtol=1e-5)


def ml_snr(rx, rate, grid_db, batches=40, size=50_000):
    rng, vectors = np.random.default_rng(0), np.array(list(itertools.product(QPSK, repeat=2)))
    sent, errors = vectors[0], np.zeros(len(grid_db))  # By symmetry any vector serves.
    wrong = np.sum((vectors.real < 0) * 1 + (vectors.imag < 0), axis=1)
    for _ in range(batches):
        h, n = (rng.normal(size=(size * rx, k, 2)) @ [1, 1j] / np.sqrt(2) for k in (2, 1))
        apart = (h @ (sent - vectors).T / np.sqrt(2)).reshape(size, rx, -1)
        distance = np.sum(apart.real**2 + apart.imag**2, axis=1)
        overlap = 2 * np.sum((apart * n.reshape(size, rx, 1).conj()).real, axis=1)
        errors += [wrong[(distance + overlap * 10 ** (-db / 20)).argmin(1)].sum() for db in grid_db]
    logs = np.log(errors / (4 * batches * size * rate))
    assert logs[0] > 0 > logs[-1], "The crossing must lie within the grid."
    return np.interp(0, -logs, grid_db)


def lmmse_over_zf(geometry, rate):
    return linear_snr(geometry, False, rate) - linear_snr(geometry, True, rate)


def judge(first, second, flags, truth, seeds):
    compare = partial(mimo.compare, first, second, tx=2, **flags, backend="inline", out=None)
    compare(seed=seeds)  # Loads the kernels.
    start = time.process_time()
    found = [compare(seed=seed) for seed in range(seeds)]
    seconds = (time.process_time() - start) / seeds
    misses = np.array([each.gain_db - truth for each in found])
    return [
        f"{truth:.3f}",
        f"{sum(each.gain_low <= truth <= each.gain_high for each in found)} of {seeds}",
        str(sum(each.winner == "second" for each in found)),
        f"{statistics.median(each.gain_high - each.gain_low for each in found) / 2:.3f}",
        f"{misses.mean():+.3f} ± {misses.std() / np.sqrt(seeds):.3f}",
        f"{statistics.median_low(each.frames for each in found):,}",
        f"{seconds:.2f}",
    ]


if __name__ == "__main__":
    count = int(sys.argv[1]) if sys.argv[1:] else 200
    fixed = {"rx": 2, "channel": "fixed", "tx_correlation": CORRELATION, "precision_db": 0.1}
    cases = {
        "Close: `lmmse zf`, 2x4": (
            ("lmmse", "zf", {"rx": 4}),
            lmmse_over_zf(rayleigh_geometry(4), 1e-3),
        ),
        "Distant: `ml zf`, 2x2": (
            ("ml", "zf", {"rx": 2}),
            linear_snr(rayleigh_geometry(2), False, 1e-3) - ml_snr(2, 1e-3, range(15, 20)),
        ),
        "Steep: `lmmse zf`, 2x2, fixed H, `--precision-db 0.1`": (
            ("lmmse", "zf", fixed),
            lmmse_over_zf(fixed_geometry(2), 1e-3),
        ),
    }
    print(
        "| Pair | True gain, dB | Intervals that hold it | Wrong winners | Median half-width, dB "
        "| Mean error, dB | Median frames | CPU seconds |\n|---" + "|--:" * 7 + "|"
    )
    for name, (arguments, truth) in cases.items():
        print(f"| {' | '.join([name, *judge(*arguments, truth, count)])} |", flush=True)
