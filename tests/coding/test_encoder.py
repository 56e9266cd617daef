"""The encoder against Sionna's codewords and the parity checks of TS 38.212."""

import csv
import math
from importlib.resources import files
from pathlib import Path

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from mimo.coding.encoder import Encoder
from mimo.coding.graph import Graph
from mimo.coding.ldpc import LIFTING_SETS, Ldpc

CODEWORDS = Path(__file__).with_name("codewords.csv").read_text().splitlines()[1:]
TABLE = np.loadtxt(files("mimo.coding") / "base_graphs.csv", int, delimiter=",", skiprows=2)


def unpack(digits, count):
    return np.unpackbits(np.frombuffer(bytes.fromhex(digits), np.uint8))[:count, None]


@pytest.mark.parametrize("row", list(csv.DictReader(CODEWORDS)), ids=lambda row: row["k"])
def test_sionna_sends_the_same_bits(row):
    k, n = int(row["k"]), int(row["n"])
    sent = Ldpc(k, n).codec().encode(unpack(row["information_hex"], k), int(row["bits_per_symbol"]))
    assert np.array_equal(sent, unpack(row["codeword_hex"], n))


def largest_code(graph, z):
    """Return the code of this lifting size that sends every bit, or nearly, or None."""
    if graph == 1:
        k = 22 * z
        return Ldpc(k, 66 * z) if k > 3824 else Ldpc(k, 32 * z) if k > 292 else None
    codes = (Ldpc(k, k + 40 * z) for k in (10 * z, 9 * z, 8 * z, 6 * z, 640, 560, 192) if k >= 12)
    return next(code for code in codes if code.lifting_size == z)


def assert_codewords(code, seed):
    """Check words against the whole table, and not the part of it that the encoder was given."""
    graph, z = Graph.of(code), code.lifting_size
    bits = np.random.default_rng(seed).integers(0, 2, (code.k, 3), np.uint8)
    words = Encoder(graph).words(bits)
    assert np.array_equal(words[: code.k], bits)
    assert not words[code.k : graph.systematic * z].any()
    columns, syndromes = words.reshape(-1, z, 3), np.zeros((len(graph.rows), z, 3), np.uint8)
    for base_graph, row, column, *shifts in TABLE.tolist():
        if base_graph == code.base_graph and row < len(syndromes):
            syndromes[row] ^= np.roll(columns[column], -shifts[LIFTING_SETS[z]], axis=0)
    assert not syndromes.any()


@pytest.mark.parametrize("z", sorted(LIFTING_SETS))
def test_every_lifting_size_gives_zero_syndromes(z):
    for graph in 1, 2:
        if code := largest_code(graph, z):
            assert (code.base_graph, code.lifting_size) == (graph, z)
            assert_codewords(code, z)


@settings(max_examples=40, deadline=None)
@given(st.integers(12, 8448), st.floats(0.05, 0.94), st.integers(0, 2**32))
def test_any_size_gives_zero_syndromes(k, rate, seed):
    assume(k <= 3840 or rate > 0.26)
    assert_codewords(Ldpc(k, math.ceil(k / rate)), seed)


def test_low_rates_go_round_the_buffer_again():
    bits = np.random.default_rng(0).integers(0, 2, (100, 2), np.uint8)
    lap = 100 - 2 * 18 + 42 * 18  # Z is 18.
    sent = Ldpc(100, 2000).codec().encode(bits, 1)
    assert np.array_equal(sent[:lap], Ldpc(100, lap).codec().encode(bits, 1))
    assert np.array_equal(sent[lap:], sent[:-lap])
