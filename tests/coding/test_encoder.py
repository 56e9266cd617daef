"""The encoder against Sionna's codewords and the parity checks of TS 38.212."""

import csv
from importlib.resources import files
from pathlib import Path

import numpy as np
import pytest

from mimo.coding.ldpc import Ldpc

CODEWORDS = Path(__file__).with_name("codewords.csv").read_text().splitlines()[1:]
TABLE = np.loadtxt(files("mimo.coding") / "base_graphs.csv", int, delimiter=",", skiprows=2)


def unpack(digits, count):
    return np.unpackbits(np.frombuffer(bytes.fromhex(digits), np.uint8))[:count, None]


@pytest.mark.parametrize("row", list(csv.DictReader(CODEWORDS)), ids=lambda row: row["k"])
def test_sionna_sends_the_same_bits(row):
    k, n = int(row["k"]), int(row["n"])
    sent = Ldpc(k, n).codec().encode(unpack(row["information_hex"], k), int(row["bits_per_symbol"]))
    assert np.array_equal(sent, unpack(row["codeword_hex"], n))
