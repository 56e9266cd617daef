from pathlib import Path

import numpy as np
import pytest

from mimo.errors import SpecError
from mimo.studies.sttc.code_lists import resolve_code, resolve_codes

TEXT = """\
# Candidates
tarokh-4
mine = 2013/2201  # A name becomes the label.
G = [0 2 1 0
     2 2 0 1];

0 0 1 2
2 1 0 0
"""
GENERATORS = ["0021/2100", "2013/2201", "0210/2201", "0012/2100"]


@pytest.mark.parametrize(
    "text",
    [
        TEXT,
        "\ufeff" + TEXT.replace("\n", "\r\n"),
        TEXT.replace("#", "%").upper(),
        TEXT.replace("\n", " \t\n  ").replace(" = ", "\u00a0=").rstrip(),
        TEXT.replace("\n", "\n\n", 4).replace("tarokh-4", '"tarokh-4",'),
    ],
)
def test_a_file_as_people_save_it(text):
    Path("codes.txt").write_bytes(text.encode())
    codes = resolve_codes("codes.txt")
    assert [code.compact for code in codes.values()] == GENERATORS
    assert [label.lower() for label in codes] == ["tarokh-4", "mine", "g", "[0 0 1 2; 2 1 0 0]"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"# nothing\n", "holds no code"),
        (b"tarokh-4\n\n2015/2201\n", "line 3: .* symbol 5"),
        (b"0 0 1 2\n\n2 1 0 0\n", "line 1: .* single row"),
        (b"a = 2013/2201\na = 0012/2100\n", "Two different codes are named 'a'"),
        ("tarokh-4".encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_bad_file_names_the_cause(content, message):
    Path("codes.txt").write_bytes(content)
    with pytest.raises(SpecError, match=message):
        resolve_codes("codes.txt")


def test_a_missing_file_is_not_taken_for_a_name():
    with pytest.raises(SpecError, match=r"Cannot read the file of codes absent\.txt"):
        resolve_codes("absent.txt")


def test_one_array_is_one_code_and_a_stack_is_several():
    stack = np.arange(16).reshape(2, 2, 4) % 3
    assert len(resolve_codes(stack[0])) == len(resolve_codes(stack[0].tolist())) == 1
    assert len(resolve_codes(stack)) == len(resolve_codes([stack[0], "tarokh-4"])) == 2
    with pytest.raises(SpecError, match="2 codes, where one is needed"):
        resolve_code(stack)
