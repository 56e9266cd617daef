"""The choice of base graph and lifting size, and the sizes that are refused."""

import numpy as np
import pytest

import mimo
from mimo.coding.ldpc import LIFTING_SETS, Ldpc
from mimo.errors import SpecError


def test_the_standard_has_51_lifting_sizes():
    assert len(LIFTING_SETS) == 51
    assert [LIFTING_SETS[z] for z in (256, 384, 320, 224, 288, 352, 208, 240)] == list(range(8))


@pytest.mark.parametrize(
    ("k", "n", "graph", "z"),
    [
        (192, 400, 2, 32), (193, 400, 2, 26), (560, 1200, 2, 72), (561, 1200, 2, 64),
        (640, 1200, 2, 72), (649, 1200, 2, 72), (292, 320, 2, 40), (293, 320, 1, 14),
        (670, 1000, 2, 72), (671, 1000, 1, 32), (3824, 8000, 2, 384), (3825, 8000, 1, 176),
        (3840, 15360, 2, 384), (3840, 15359, 1, 176), (8448, 8893, 1, 384), (12, 13, 2, 2),
    ],
)  # fmt: skip
def test_each_side_of_the_standards_thresholds(k, n, graph, z):
    assert (Ldpc(k, n).base_graph, Ldpc(k, n).lifting_size) == (graph, z)


@pytest.mark.parametrize(
    ("sizes", "message"),
    [
        ((8449, 20000), "k must be a whole number from 12 to 8448"),
        ((0, 100), "k must be"),
        ((100.5, 200), "k must be"),
        ((100, 10**9), "n must be"),
        ((100, 200, 0), "iterations must be"),
        ((100, 100), "rate of 1.000.*Raise n to 106"),
        ((200, 100), "rate of 2.000"),
        ((100, 105), "at most 0.95"),
        ((4000, 16000), "at most 3840 bits.*below 16000"),
    ],
)
def test_sizes_outside_the_standard_are_refused(sizes, message):
    with pytest.raises(SpecError, match=message):
        Ldpc(*sizes)


@pytest.mark.parametrize(("k", "least"), [(12, 14), (100, 108), (128, 139), (192, 204)])
def test_decoding_is_refused_exactly_where_it_fails_without_noise(k, least):
    bits = np.random.default_rng(0).integers(0, 2, (16, k), np.uint8)
    enough, too_short = mimo.ldpc(k, least), mimo.ldpc(k, least - 1)
    assert np.array_equal(enough.decode(40.0 * enough.encode(bits) - 20), bits)
    llrs = 40 * too_short.encode(bits).astype(np.float32) - 20
    assert not np.array_equal(too_short.code.codec().decode(llrs.T, 1).bits.T, bits)
    with pytest.raises(SpecError, match=f"at any SNR. Raise n to {least} or more"):
        too_short.decode(llrs)
    with pytest.raises(SpecError, match=f"Raise n to {least}"):
        mimo.Link(1, 1, "bpsk", code=f"ldpc:k={k},n={least - 1}")
