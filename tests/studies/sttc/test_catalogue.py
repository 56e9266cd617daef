import csv
import json
from pathlib import Path

import pytest

from mimo.sttc.catalogue import CATALOGUE, provenance_notes
from mimo.studies.sttc.catalogue import sttc_codes, sttc_info


def test_info_as_json(cli):
    info = json.loads(cli("sttc", "info", "[(0,2),(2,0)]; [(0,1),(1,0),(2,2)]", "--json").stdout)
    keys = "generator", "states", "rank", "min_det", "min_trace", "defects"
    assert [info[key] for key in keys] == ["[0 0 2 1 0 2; 2 1 0 0 0 2]", 8, 2, 12, 8, []]
    assert list(info["catalogue"]) == ["tarokh-8"]


@pytest.mark.parametrize(
    ("text", "defects"),
    [
        ("0000/0000", ("ambiguous", "rank-deficient")),
        ("2100/2100", ("rank-deficient",)),
        ("2121/2121", ("catastrophic", "rank-deficient")),
    ],
)
def test_defects_are_named(text, defects):
    assert sttc_info(text).defects == defects


def test_unchecked_codes_say_so(cli):
    assert "not checked against print" in cli("sttc", "info", "chen-8").stdout
    rows = json.loads(cli("sttc", "codes", "--states", 8, "--tx", 2, "--json").stdout)
    listed = {row["name"]: row for row in rows}
    assert {(row["states"], row["tx"]) for row in rows} == {(8, 2)}
    assert "not checked against print" in listed["chen-8"]["provenance"]


def test_the_picture_is_drawn_or_refused(cli):
    assert cli("sttc", "info", "tarokh-4", "--picture", "trellis.svg").exit_code == 0
    assert "30  31  32  33" in Path("trellis.svg").read_text()
    for path in "trellis.doc", "absent/trellis.svg":
        result = cli("sttc", "info", "tarokh-4", "--picture", path)
        assert result.exit_code == 2
        assert path in result.stderr


def test_two_recalled_names_for_one_code_say_so():
    assert "blum-16 and chen-16 are one code" in str(sttc_codes(psk=4, tx=2, states=16))
    (note,) = provenance_notes({"blum-16": CATALOGUE["blum-16"].code})
    assert "the same code as chen-16" in note


def test_several_codes_give_a_table_that_can_be_exported(cli):
    Path("codes.txt").write_text("mine = 2121/2121\ntarokh-16\n")
    printed = cli("sttc", "info", "codes.txt", "tarokh-8", "--file", "criteria.csv").stdout
    assert "catastrophic, rank-deficient" in printed
    rows = list(csv.DictReader(Path("criteria.csv").read_text().splitlines()))
    keys = "name", "rank", "min_hamming", "min_product"
    assert [[row[key] for key in keys] for row in rows[1:]] == [
        ["tarokh-16", "2", "3", "16.0"],
        ["tarokh-8", "2", "2", "16.0"],
    ]
    assert cli("sttc", "codes", "--states", 4, "--file", "criteria.tex").exit_code == 0
    assert "baro-4 & $4$ & $2$ & $4$ & $2$ & $8$" in Path("criteria.tex").read_text()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("info", "baro-4", "tarokh-4", "--picture", "a.svg"), "draws one code"),
        (("info", "baro-4", "--file", "a.doc"), "End --file in"),
        (("codes", "--states", 3), "no code of that size"),
        (("spectrum", "baro-4", "--within", 0.5), "--within"),
    ],
)
def test_what_cannot_be_done_is_refused(cli, arguments, message):
    result = cli("sttc", *arguments)
    assert result.exit_code == 2
    assert message in result.stderr


def test_the_spectrum_says_when_it_is_cut_short(cli):
    rows = json.loads(cli("sttc", "spectrum", "tarokh-4", "--by", "product", "--json").stdout)
    assert rows == [
        {"hamming": 2, "product": 4, "multiplicity": 2, "bit_errors": 3, "complete": True}
    ]
    assert "Only events of up to 130 steps" in cli("sttc", "spectrum", "110/101", "--psk", 2).stdout
