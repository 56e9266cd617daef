import itertools
from dataclasses import fields

import numpy as np
import pytest
from scipy.stats import norm

from mimo.microsim import vote
from mimo.microsim.scope import Scope
from mimo.microsim.vote import elementary_bits, hold_votes
from mimo.sttc.notation import parse_code

SNR_DB = tuple(map(float, range(0, 25, 2)))
TAROKH, BARO = parse_code("tarokh-4"), parse_code("baro-4")
SCOPE = Scope.around([TAROKH], 1, SNR_DB)


def codeword(code, bits):
    """The definition: each antenna's row times the recent bits, for 5 symbols and a tail of 1."""
    padded = np.pad(np.reshape(bits, (5, 2)), ((1, 1), (0, 0)))
    recent = np.hstack([padded[1:], padded[:-1]])
    return 1j ** (recent @ np.array(code.generator).T) / np.sqrt(2)


@pytest.mark.parametrize("rx", [1, 2])
def test_ber_is_that_of_brute_force_decoding_over_all_twelve_bits(rx):
    scope, pair = Scope.around([TAROKH], rx, (-4.0, 0.0, 4.0)), (TAROKH, BARO)
    votes = hold_votes(scope, *pair, range(4), 3, "test")
    channel, noise, _ = vote._draw(scope, f"{TAROKH} {BARO}", range(4), 3, "test")
    sent, candidates = elementary_bits(4), np.array(list(itertools.product((0, 1), repeat=10)))
    for side, code in enumerate(pair):
        words = np.array([codeword(code, bits) for bits in candidates])
        for trial, round_, snr in np.ndindex(4, 3, 3):
            h = channel[trial].T
            received = codeword(code, sent) @ h + noise[trial, side, round_, snr]
            best = np.argmin((abs(received - words @ h) ** 2).sum((1, 2)))
            assert votes.ber[trial, side, round_, snr] == (candidates[best] != sent).sum() / 12
    assert votes.ber.any()


def test_uncoded_bpsk_matches_its_closed_form():
    code = parse_code("[1]", psk=2)
    scope = Scope.around([code], 1, (0.0, 6.0))
    votes = hold_votes(scope, code, parse_code("[0]", psk=2), range(5000), 0, "test")
    power = abs(votes.channel[:, 0]) ** 2
    assert abs(power.mean() - 1) < 4 / np.sqrt(5000)

    exact, bits = norm.sf(np.sqrt(2 * power * 10 ** (np.array(scope.snr_db) / 10))), 3 * 3
    errors = votes.ber[:, 0].sum((0, 1)) * 3
    deviation = np.sqrt((bits * exact * (1 - exact)).sum(0))
    assert (abs(errors - bits * exact.sum(0)) < 4 * deviation).all()


def test_summaries_and_the_majority_follow_from_the_curves():
    votes = hold_votes(SCOPE, TAROKH, parse_code("2000/0020"), range(30), 0, "test")
    assert (votes.measured[:, 1, 2] == 26).all()  # That code never sends its second bit.
    for trial, curves in enumerate(votes.ber):
        zero = [[[*SNR_DB, 26][[*curve, 0].index(0)] for curve in side] for side in curves]
        assert votes.measured[trial, :, 2] == pytest.approx(np.mean(zero, axis=1))
        assert votes.measured[trial, :, 1] == pytest.approx(curves.mean((1, 2)))
    close = hold_votes(SCOPE, TAROKH, BARO, range(50), 0, "test")
    assert set(close.rounds_won.sum(1)) == {0, 1, 2, 3}
    assert close.first_wins.tolist() == [sorted(rounds)[1] for rounds in close.rounds_won]


def test_swapping_the_codes_mirrors_every_round_even_a_tied_one():
    scope = Scope.around([TAROKH], 1, (50.0, 60.0))  # No errors, so the coin decides.
    for each in (SCOPE, scope):
        one = hold_votes(each, TAROKH, BARO, range(40), 0, "test")
        other = hold_votes(each, BARO, TAROKH, range(40), 0, "test")
        assert (one.rounds_won != other.rounds_won).all()
        assert np.array_equal(one.ber, other.ber[:, ::-1])
        assert np.array_equal(one.measured, other.measured[:, ::-1])
        assert 0 < one.first_wins.sum() < 40


def test_a_vote_depends_on_its_address_alone():
    whole = hold_votes(SCOPE, TAROKH, BARO, range(20), 0, "test")
    part = hold_votes(SCOPE, TAROKH, BARO, range(7, 13), 0, "test")
    for field in fields(whole):
        assert np.array_equal(getattr(whole, field.name)[7:13], getattr(part, field.name))
    for rival, seed, purpose in [(BARO, 1, "test"), (BARO, 0, "train"), ("liao-4", 0, "test")]:
        other = hold_votes(SCOPE, TAROKH, parse_code(rival), range(20), seed, purpose)
        assert not np.isin(other.channel, whole.channel).any()
