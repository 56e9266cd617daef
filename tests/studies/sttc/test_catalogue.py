import json
from pathlib import Path

import pytest

from mimo.studies.sttc.catalogue import sttc_info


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
    listed = {row["name"]: row for row in json.loads(cli("sttc", "codes", "--json").stdout)}
    assert "not checked against print" in listed["chen-8"]["provenance"]


def test_the_picture_is_drawn_or_refused(cli):
    assert cli("sttc", "info", "tarokh-4", "--picture", "trellis.svg").exit_code == 0
    assert "30  31  32  33" in Path("trellis.svg").read_text()
    for path in "trellis.doc", "absent/trellis.svg":
        result = cli("sttc", "info", "tarokh-4", "--picture", path)
        assert result.exit_code == 2
        assert path in result.stderr
