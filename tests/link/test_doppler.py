from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.special import j0

from mimo.link.doppler import ClarkeStream
from mimo.stats.draws import block_key
from mimo.stats.streams import FrameStream


def responses(doppler, length, uses):
    """Give each lane one weight of 1. The values are linear in the weights, so this tells all."""

    def stream(count):
        impulses = np.eye(count, -(-count // 32) * 32, dtype=np.float32).reshape(count, -1, 32)
        return SimpleNamespace(
            normal=lambda _, deviation: deviation * impulses.swapaxes(0, 1)[None]
        )

    values = ClarkeStream(stream, doppler, length, uses).normal()
    return values.swapaxes(0, 1).reshape(uses, -1).astype(float)


@pytest.mark.parametrize(
    ("doppler", "length"),
    [(1e-6, 1), (0.001, 130), (0.1, 130), (0.49, 130), (0.05, 2000), (0.007, 12_000)],
)
def test_the_correlation_is_exact_over_a_whole_frame(doppler, length):
    values, uses = responses(doppler, length, length + 32), np.arange(length + 32)
    some = uses[:: max(length // 50, 1)]
    expected = j0(2 * np.pi * doppler * (some[:, None] - uses))
    np.testing.assert_allclose(values[some] @ values.T, expected, atol=3e-6)
    np.testing.assert_array_equal(responses(doppler, length, length), values[:length])


def test_successive_draws_are_independent():
    stream = ClarkeStream(partial(FrameStream, block_key(0, ""), range(3200)), 0.01, 4, 4)
    assert abs(np.mean(stream.normal() * stream.normal())) < 4 / np.sqrt(3200)
