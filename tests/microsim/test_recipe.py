from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import chisquare

from mimo.errors import SpecError
from mimo.microsim.recipe import Recipe, case_pairs
from mimo.microsim.scope import Scope
from mimo.sttc.notation import parse_code

CHAMPIONS = (parse_code("tarokh-4"), parse_code("baro-4"))
SCOPE = Scope.around(CHAMPIONS, 1, (0.0, 2.0))
PAPER = Recipe("paper", SCOPE, CHAMPIONS, opponents=100, channels=100, frames=1000, seed=0)


def test_the_papers_recipe_has_twenty_thousand_rows_with_a_champion_first():
    assert len(set(PAPER.pairs)) * PAPER.votes == 20_000
    assert {first for first, _ in PAPER.pairs} == set(CHAMPIONS)
    assert not {second for _, second in PAPER.pairs} & set(CHAMPIONS)


def test_the_symmetric_recipe_adds_pairs_but_no_codes():
    symmetric = replace(PAPER, kind="symmetric")
    assert set(symmetric.pairs) > set(PAPER.pairs)
    assert symmetric.codes == PAPER.codes
    assert set(replace(symmetric, opponents=30).pairs) < set(symmetric.pairs)


@pytest.mark.parametrize("case", [parse_code("hong-4"), None])
def test_evaluation_meets_distinct_codes_unseen_in_training(case):
    pairs = case_pairs(SCOPE, case, 2000, 0, PAPER.codes)
    opponents = {second for _, second in pairs}
    assert len(opponents) == 2000
    assert not opponents & {case, *PAPER.codes}
    assert case_pairs(SCOPE, case, 10, 0, PAPER.codes) == pairs[:10]


def test_random_generators_are_uniform_and_keep_their_padding():
    scope = Scope.around([parse_code("tarokh-8")], 1, (0.0, 2.0))
    entries = np.array(
        [c.generator for c in scope.random_codes(2000, np.random.default_rng(0), ())]
    )
    assert not entries[:, :, 4].any()
    for column in np.delete(entries, 4, axis=2).reshape(2000, -1).T:
        assert chisquare(np.bincount(column, minlength=4)).pvalue > 1e-4


def test_more_codes_than_exist_are_refused():
    code = parse_code("[1 0; 0 1]", psk=2)
    scope = Scope.around([code], 1, (0.0, 2.0))
    assert len(case_pairs(scope, code, 15, 0, ())) == 15
    with pytest.raises(SpecError, match="only 15"):
        case_pairs(scope, code, 16, 0, ())


def test_padding_does_not_make_another_code():
    assert SCOPE.admit(parse_code("002100/210000")) == CHAMPIONS[0]
    assert SCOPE.admit(parse_code("2100/0000")).states == 1


@pytest.mark.parametrize("code", ["tarokh-8", "tarokh-8-8psk", "chen-trace-4-3tx", "[2 1; 2 1]"])
def test_codes_of_another_size_are_refused(code):
    with pytest.raises(SpecError, match="sttc compare"):
        SCOPE.admit(parse_code(code))
