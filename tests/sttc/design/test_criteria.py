import csv
import itertools
from pathlib import Path

import numpy as np
import pytest

from mimo.sttc.catalogue import CATALOGUE, entry_named
from mimo.sttc.design import criteria
from mimo.sttc.design.criteria import defect_notes, design_criteria
from mimo.sttc.design.symmetry import Family, equivalent
from mimo.sttc.notation import parse_code
from tests.sttc.plain_link import all_inputs, plain_encode

# Computed by an independent implementation, before this one was written.
REFERENCE = Path(__file__).with_name("reference_criteria.csv").read_text().splitlines()


def random_codes(psk, tx, states, count):
    family = Family.of_size(psk, tx, states)
    entries = np.random.default_rng(0).integers(psk, size=(count, *family.shape))
    return [family.code(each) for each in entries]


def all_differences(code, length):
    """B^T for every pair of different frames."""
    words = plain_encode(code, all_inputs(code, length)) * np.sqrt(code.tx)
    first, second = np.triu_indices(len(words), 1)
    return words[first] - words[second]


def all_grams(code, length):
    difference = all_differences(code, length)
    return difference.mT @ difference.conj()


@pytest.mark.parametrize("row", list(csv.DictReader(REFERENCE)), ids=lambda row: row["name"])
def test_the_catalogue_matches_the_reference_table(row):
    entry = entry_named(row["name"])
    found = design_criteria(entry.code)
    assert entry.code == parse_code(row["sequences"])
    if "catastrophic" in found.defects:
        assert entry.name not in CATALOGUE
    else:
        assert CATALOGUE[entry.name].provenance == row["provenance"]
    assert (entry.code.states, found.rank) == (int(row["states"]), int(row["rank"]))
    assert found.min_det == pytest.approx(float(row["min_det"]), abs=5e-4)
    assert found.min_trace == pytest.approx(float(row["min_trace"]), abs=5e-4)


@pytest.mark.parametrize("name", CATALOGUE)
def test_the_catalogue_lists_the_rank_and_determinant_that_a_search_finds(name):
    entry = CATALOGUE[name]
    assert design_criteria(entry.code, entry.rank_and_determinant) == design_criteria(entry.code)


@pytest.mark.parametrize(
    ("psk", "tx", "states", "length"), [(4, 2, 4, 3), (2, 3, 8, 6), (8, 2, 2, 2)]
)
def test_random_codes_match_all_pairs_of_frames(psk, tx, states, length):
    for code in random_codes(psk, tx, states, 25):
        values = np.linalg.eigvalsh(all_grams(code, length))
        ranks, found = (values > 1e-9).sum(axis=1), design_criteria(code)
        assert found.rank == ranks.min(), code
        assert criteria.has_full_rank(code) == (ranks.min() == tx), code
        assert found.min_det == pytest.approx(values.prod(axis=1).min(), abs=1e-5), code
        assert found.min_trace == pytest.approx(values.sum(axis=1).min(), abs=1e-5), code
        steps = (abs(all_differences(code, length)) ** 2).sum(axis=2)
        hamming, products = (steps > 1e-9).sum(axis=1), steps.prod(axis=1, where=steps > 1e-9)
        assert found.min_hamming == hamming.min(), code
        notes = " ".join(defect_notes({"it": code}))
        assert ("ambiguous" in notes) == (ranks.min() == 0), code
        assert ("rank-deficient" in notes) == (ranks.min() < tx), code
        if found.rank:
            assert found.min_product == pytest.approx(
                products[hamming == hamming.min()].min(), 1e-5
            )


@pytest.mark.parametrize(
    ("text", "psk", "catastrophic"),
    [("110/101", 2, True), ("111/101", 2, False), ("tarokh-4", 4, False), ("2100/0000", 4, False)],
)
def test_catastrophic_codes_are_those_whose_polynomials_share_a_factor(text, psk, catastrophic):
    code = parse_code(text, psk)
    assert ("catastrophic" in design_criteria(code).defects) == catastrophic
    assert ("it is catastrophic" in " ".join(defect_notes({"it": code}))) == catastrophic


def test_a_rank_that_is_too_much_work_is_not_passed_as_sound(monkeypatch):
    codes = {"it": parse_code("chen-32")}
    assert not list(defect_notes(codes))
    monkeypatch.setattr(criteria, "_QUICK_WORK", 100)
    assert "too much work" in next(defect_notes(codes))


def test_a_search_that_hits_its_limit_gives_lower_bounds(monkeypatch):
    monkeypatch.setattr(criteria, "_MAX_WORK", 300_000)
    found = design_criteria.__wrapped__(parse_code("chen-32"))
    assert not found.exact
    assert 0 < found.min_det < 36


def test_classes_cover_the_family_once():
    family = Family.of_size(psk=4, tx=2, states=2)
    every = np.array(list(itertools.product(range(4), repeat=6)), np.uint8).reshape(-1, 2, 3)
    assert {each.tobytes() for each in family.canonical(every)} == {
        each.tobytes() for each in family.classes()
    }


@pytest.mark.parametrize(("psk", "tx", "states"), [(4, 2, 4), (4, 3, 8), (8, 2, 2)])
def test_symmetries_keep_every_distance(psk, tx, states):
    family = Family.of_size(psk, tx, states)
    entries = np.random.default_rng(1).integers(1, psk, size=(8, *family.shape), dtype=np.uint8)
    for pair in zip(entries, family.canonical(entries), strict=True):
        codes = [family.code(each) for each in pair]
        spectra = [np.sort(np.linalg.eigvalsh(all_grams(code, 2)), axis=0) for code in codes]
        assert equivalent(*codes)
        np.testing.assert_allclose(*spectra, atol=1e-9)


def test_negating_one_antenna_is_no_symmetry():
    assert not equivalent(parse_code("0012/2100"), parse_code("0012/2300"))
