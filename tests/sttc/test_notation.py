import contextlib
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mimo.errors import SpecError
from mimo.sttc.code import Code
from mimo.sttc.notation import parse_code
from mimo.sttc.trellis import printed_trellis

BARO = Code(((2, 0, 1, 3), (2, 2, 0, 1)))


@st.composite
def codes(draw):
    bits = draw(st.integers(1, 3))
    width = bits * draw(st.integers(1, 1 + 8 // bits))
    row = st.lists(st.integers(0, 2**bits - 1), min_size=width, max_size=width)
    return Code(draw(st.lists(row, min_size=1, max_size=min(width, 4))), 2**bits)


@pytest.mark.parametrize(
    "text",
    [
        "baro-4",
        " Baro_4 ",
        "BARO\u20134",
        "2013/2201",
        "'2013/2201'",
        "[2,0,1,3;2,2,0,1]",
        "G = [2 0 1 3; ...\r\n     2 2 0 1];",
        "G =\n\n     2     0     1     3\n     2     2     0     1\n",
        "[2 2; 0 2; 1 0; 3 1]'",
        "np.array([[2, 2], [0, 2], [1, 0], [3, 1]]).T",
        "((2, 0, 1, 3), (2, 2, 0, 1))",
        "2\t0\t1\t3\r\n2\t2\t0\t1\r\n",
        "\u23a12\u00a00\u20091 3\u23a4\n\u23a32 2 0 \uff11\u23a6",
        r"$\begin{bmatrix} 2 & 0 & 1 & 3 \\ 2 & 2 & 0 & 1 \end{bmatrix}$",
        "[(2,2),(1,0)]; [(0,2),(3,1)]",
        "g1 = [(2, 2), (1, 0)]\ng2 = [(0, 2), (3, 1)]",
        "[[(2, 2), (1, 0)], [(0, 2), (3, 1)]]",
    ],
)
def test_spellings(text):
    assert parse_code(text) == BARO


@given(codes(), st.sampled_from([int, np.int8, float]), st.sampled_from([12, sys.maxsize]))
def test_whatever_we_or_numpy_print_reads_back(code, dtype, linewidth):
    array = np.array(code.generator, dtype)
    with np.printoptions(linewidth=linewidth):
        spellings = [str(code), code.compact, array, str(array), repr(array), str(array.tolist())]
    assert {parse_code(each, code.psk) for each in spellings} == {code}
    assert parse_code(code.as_sequences).sequences == code.sequences


@settings(max_examples=400)
@given(st.text() | st.text("0123489 \n\t[](),;/.-'=Te"), st.sampled_from([None, 2, 4, 8]))
def test_any_text_gives_a_code_or_a_message(text, psk):
    with contextlib.suppress(SpecError):
        code = parse_code(text, psk)
        assert parse_code(str(code), code.psk) == code


@pytest.mark.parametrize(
    ("code", "psk", "message"),
    [
        ("", None, "holds no generator"),
        ("baro4", None, "Did you mean baro-4"),
        ("[2 0 1 3", None, "brackets .* do not match"),
        ("[2 0 1 3; 2 2 0]", None, "have 4, 3 entries"),
        ("[2 0 1 3; 2,,0,1]", None, "an empty entry"),
        ("[2 0 1 3; 2 2 x 1]", None, "'x' where a whole number"),
        ("[2 0 1.5 3; 2 2 0 1]", None, "'1.5' where a whole number"),
        ("[2 0 nan 3; 2 2 0 1]", None, "'nan' where a whole number"),
        ("[2 0 1 -1; 2 2 0 1]", None, "symbol -1"),
        ("[2 0 1 13; 2 2 0 1]", None, "symbol 13"),
        ("2015/2201", None, "symbol 5.*set psk to 8"),
        ("[2 2; 0 2; 1 0; 3 1]", None, r"you may mean \[2 0 1 3; 2 2 0 1\]"),
        ("20132/22012", None, r"\[2 0 1 3 2 0; 2 2 0 1 2 0\].*\[2 0 1 3 0 2; 2 2 0 1 0 2\]"),
        ("111111111111/222222222222", None, r"2\^10 states"),
        ("[(2,2),(1,0)]", None, "only 1 input bit"),
        ("[(2,2),(1,0)]; [(0,2),(3)]", None, "as sequences"),
        ("tarokh-8-8psk", 4, "code for 8PSK, but psk is 4"),
        ("2013/2201", 3, "psk=3"),
        (np.array([[2, np.nan], [0, 1]]), None, "holds nan"),
        ("chen-trace-32", None, r"catastrophic.*\[\(0,2\),\(2,3\),\(1,2\)\]; "),
        ("Chen trace 16 8PSK", None, "no longer in the catalogue"),
        ("[133; 171]", None, "octal .* 0o133/0o171"),
        ("133/171", 2, "octal .* 0o133/0o171"),
        ("[111; 101]", 2, "Write 111/101 for bits, or 0o111/0o101 for octal"),
        ([[111], [101]], 2, "bits or octal"),
        ("[138; 171]", 2, "symbol 8"),
        ("[1333; 1711]", 2, r"2\^9 states"),
        ("0o133/0o171", 4, "code for BPSK, but psk is 4"),
        ("00 01 02 03/10 11 12 13/20 21 22 23", None, "has 3 rows"),
        ("00 01 02 03/10 11 12", None, "an entry for each input"),
        ("00 01/10 13", None, "symbol 3.*BPSK"),
        ("00 01 02 03/10 11 12 13/20 21 22 23/30 31 33 32", None, "no generator: state 3 .* 33"),
        ("11 00/01 10", None, "no generator: state 0 sends 11 for input 0"),
        ([2, 0, 1, 3], None, "a row of numbers per antenna"),
    ],
)
def test_bad_generators_are_explained(code, psk, message):
    with pytest.raises(SpecError, match=message):
        parse_code(code, psk)


def test_padding_adds_no_states():
    assert parse_code("20130000/22010000").memories == (1, 1)
    assert (parse_code("0000/0000").states, parse_code("0000/0000").tail) == (1, 0)


@pytest.mark.parametrize(
    ("code", "psk"),
    [
        ("[133; 171]", 2),
        ("[133 171]", 2),
        ("(133, 171)", 2),
        ("[554; 744]", 2),  # Tables that align the bits to the left print it so.
        ("0o133/0o171", None),
        (np.array([[133, 171]]), 2),
    ],
)
def test_octal_polynomials(code, psk):
    parsed = parse_code(code, psk)
    assert (parsed.sequences, parsed.states) == (parse_code("1011011/1111001", 2).sequences, 64)


def test_bits_are_not_taken_for_octal():
    assert parse_code("111/101", 2) == parse_code("[7; 5]", 2) == Code(((1, 1, 1), (1, 0, 1)), 2)
    assert parse_code("[1 1 1]", 2) == parse_code("111", 2) == parse_code("[7]", 2)


@pytest.mark.parametrize(
    ("name", "table"),
    [
        ("tarokh-4", "00 01 02 03\n10 11 12 13\n20 21 22 23\n30 31 32 33"),
        (
            "tarokh-8",
            "00,01,02,03; 10,11,12,13; 20,21,22,23; 30,31,32,33; "
            "22,23,20,21; 32,33,30,31; 02,03,00,01; 12,13,10,11",
        ),
    ],
)
def test_a_trellis_table_as_printed(name, table):
    assert parse_code(table) == parse_code(name)


@given(st.integers(1, 3), st.integers(1, 6), st.integers(2, 4), st.integers(0, 100))
def test_the_table_in_a_picture_reads_back(bits, memory, tx, seed):
    rng, psk = np.random.default_rng(seed), 2**bits
    sizes = [(1 + (memory + bit) // bits, tx) for bit in range(bits)]
    code = Code.from_sequences([rng.integers(1, psk, size=size).tolist() for size in sizes])
    trellis = printed_trellis(code)
    table = "/".join(" ".join("".join(map(str, sent)) for sent in row) for row in trellis.output)
    assert parse_code(table) == code
    assert trellis.next_state.ravel().tolist() == [*range(code.states)] * psk
