import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mimo import SpecError
from mimo.link.snr import format_snr, parse_snr


@pytest.mark.parametrize(
    "spelling",
    ["8:10", "8:1:10", " 8 : 10 dB", "8,9,10", "10, 9, 8, 8", "[8 9 10]", "8:9,10", "8:1:10.5",
     [8, 9, 10], range(8, 11), np.arange(8, 11, dtype="float32"), ["8:9", 10]],
)  # fmt: skip
def test_spellings_agree(spelling):
    assert parse_snr(spelling) == (8, 9, 10)


@pytest.mark.parametrize(
    ("snr", "complaint"),
    [
        ("", "empty"),
        ([], "empty"),
        ("13:8", "reversed"),
        ("24:-2:0", "positive step"),
        ("0:0:5", "positive step"),
        ("0:24:2", "0:2:24"),
        ("nan", "must be a number"),
        (float("inf"), "must be a number"),
        ("8-13", "Cannot read"),
        ("1:2:3:4", "Cannot read"),
        ("0:0.00001:90", "more than 1000"),
        (None, "not an SNR"),
    ],
)
def test_bad_grids_are_refused(snr, complaint):
    with pytest.raises(SpecError, match=complaint):
        parse_snr(snr)


@given(st.integers(-3000, 3000), st.integers(1, 100), st.integers(1, 50))
def test_a_range_holds_both_ends_and_exact_decimals(first, step, count):
    grid = parse_snr(f"{first / 100}:{step / 100}:{(first + count * step) / 100}")
    assert grid == tuple((first + index * step) / 100 for index in range(count + 1))
    assert parse_snr(format_snr(grid)) == grid


@given(st.text("0123456789:,.-e nadb", max_size=12))
def test_any_text_gives_a_grid_or_a_clear_error(text):
    try:
        grid = parse_snr(text)
    except SpecError:
        return
    assert list(grid) == sorted(set(grid))
    assert parse_snr(format_snr(grid)) == grid
