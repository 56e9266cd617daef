"""`mimo.ldpc`, `mimo.mapper` and `mimo.demapper`."""

import pickle

import numpy as np
import pytest
import torch
from scipy.special import logsumexp

import mimo
from mimo.link.constellation import CONSTELLATIONS
from mimo.link.labels import label_bits

CODE = mimo.ldpc(k=40, n=120, modulation="16-QAM")
MAPPER, DEMAPPER = mimo.mapper("16qam"), mimo.demapper("16qam")


@pytest.mark.parametrize("leading", [(), (0,), (1,), (2, 3), (2500,)])
@pytest.mark.parametrize("convert", [np.asarray, lambda bits: torch.tensor(bits).float()])
def test_bits_come_back_through_the_whole_chain(leading, convert):
    bits = convert(np.random.default_rng(0).integers(0, 2, (*leading, 40)))
    sent = CODE.encode(bits)
    llrs = DEMAPPER(MAPPER(sent), 0.1)
    decided, full = CODE.decode(llrs), CODE.decode_fully(llrs)
    assert all(type(result) is type(bits) for result in (sent, llrs, decided, *full))
    assert (sent.shape, decided.shape, full.solved.shape) == ((*leading, 120), bits.shape, leading)
    assert (decided == bits).all()
    assert full.solved.all()
    assert ((full.posteriors > 0) == sent).all()


def test_the_interleaver_writes_rows_and_reads_columns():
    bits = np.random.default_rng(0).integers(0, 2, 40)
    in_order = mimo.ldpc(40, 120).encode(bits)
    assert np.array_equal(CODE.encode(bits), in_order.reshape(4, 30).T.ravel())


def test_a_code_can_be_pickled():
    assert pickle.loads(pickle.dumps(CODE)) == CODE


@pytest.mark.parametrize("llr", ["exact", "max-log"])
@pytest.mark.parametrize("name", CONSTELLATIONS)
def test_symbols_and_llrs_equal_brute_force(name, llr):
    alphabet, rng = CONSTELLATIONS[name], np.random.default_rng(0)
    labels = label_bits(alphabet, np.arange(len(alphabet.points)))
    assert mimo.mapper(name)(labels.ravel()) == pytest.approx(alphabet.points)

    y, variance = rng.normal(size=(2, 5, 2)) @ [1, 1j], rng.uniform(0.1, 1, (2, 1))
    priors = rng.normal(size=(2, 5, alphabet.bits))
    logits = priors @ labels.T - abs(y[..., None] - alphabet.points) ** 2 / variance[..., None]
    total = logsumexp if llr == "exact" else np.max
    posteriors = [total(logits[..., b], -1) - total(logits[..., ~b], -1) for b in labels.T == 1]
    expected = (np.stack(posteriors, -1) - priors).reshape(2, -1)
    llrs = mimo.demapper(name, llr=llr)(y, variance, priors.reshape(2, -1))
    assert llrs == pytest.approx(expected, abs=1e-3)


def test_no_noise_gives_finite_llrs():
    bits = np.random.default_rng(0).integers(0, 2, 400)
    llrs = DEMAPPER(MAPPER(bits), 0)
    assert np.isfinite(llrs).all()
    assert np.array_equal(llrs > 0, bits)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: mimo.ldpc(9000, 20000), "from 12 to 8448"),
        (lambda: mimo.ldpc(100, 100), "rate of 1.000"),
        (lambda: mimo.ldpc(100, 201, "16qam"), "n=200 or n=204"),
        (lambda: mimo.mapper("8psk"), "Unknown modulation"),
        (lambda: mimo.demapper("qpsk", llr="app"), "'exact' or 'max-log'"),
        (lambda: CODE.encode(np.zeros((40, 3))), r"needs \(..., k\) = \(..., 40\)"),
        (lambda: CODE.encode(-np.ones(40)), "other than 0 and 1"),
        (lambda: CODE.decode(np.zeros(40)), r"\(..., 120\)"),
        (lambda: CODE.decode([[0] * 119 + [np.nan]]), r"NaN, first at index \(0, 119\)"),
        (lambda: CODE.decode(np.zeros(120, complex)), "real numbers"),
        (lambda: MAPPER([0, 1, 1]), "whole 16qam symbols"),
        (lambda: DEMAPPER([np.inf], 1), "y holds NaN or infinity"),
        (lambda: DEMAPPER([1j], -3), "not dB"),
        (lambda: DEMAPPER([1j], [1, 2]), "one for each symbol"),
        (lambda: DEMAPPER([1j], 1, [0]), r"bits of y have \(4,\)"),
        (lambda: DEMAPPER([1j], 1, [np.nan] * 4), "priors holds NaN"),
    ],
)
def test_bad_input_gets_one_clear_error(call, message):
    with pytest.raises(mimo.SpecError, match=message):
        call()
