import numpy as np
import pytest
from scipy.stats import binomtest

from mimo.stats.intervals import count_rates


def rates_of(errors, frame_bits):
    return count_rates(
        {
            "frames": len(errors),
            "frame_errors": int(np.count_nonzero(errors)),
            "bits": len(errors) * frame_bits,
            "bit_errors": int(errors.sum()),
            "bit_errors_squared": int((errors**2).sum()),
        }
    )


@pytest.mark.parametrize(
    ("failed", "frames"), [(0, 1), (1, 1), (0, 50), (3, 50), (50, 50), (7, 10**6)]
)
def test_one_bit_frames_give_the_exact_binomial_interval(failed, frames):
    rates = rates_of((np.arange(frames) < failed).astype(int), 1)
    exact = binomtest(failed, frames).proportion_ci()
    for name in ("fer", "ber"):
        assert (rates[f"{name}_low"], rates[f"{name}_high"]) == pytest.approx(exact, rel=1e-6)


@pytest.mark.parametrize("fer", [0.002, 0.02, 0.5])
def test_ber_intervals_cover_bursty_errors(fer):
    rng, runs = np.random.default_rng(0), 1000
    bursts = np.arange(1, 131)
    chance = bursts**-1.5 / (bursts**-1.5).sum()
    errors = rng.choice(bursts, (runs, 1000), p=chance) * (rng.random((runs, 1000)) < fer)
    truth = fer * (bursts @ chance) / 260
    rates = [rates_of(run, 260) for run in errors]
    covered = sum(rate["ber_low"] <= truth <= rate["ber_high"] for rate in rates)
    assert binomtest(covered, runs, 0.95, alternative="less").pvalue > 1e-4


def test_with_many_errors_the_ber_interval_is_the_normal_one():
    errors = np.random.default_rng(0).geometric(0.1, 100_000) - 1
    rates = rates_of(errors, 260)
    width = 2 * 1.96 * errors.std() / 260 / np.sqrt(len(errors))
    assert rates["ber_high"] - rates["ber_low"] == pytest.approx(width, rel=0.02)
