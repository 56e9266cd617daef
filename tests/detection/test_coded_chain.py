"""The chain on coded links: against Sionna, under any cut, and over several passes."""

from dataclasses import astuple, replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binomtest, fisher_exact

from mimo.detection.chain import Chain, _receive
from mimo.detection.classical.baselines import parse_baseline
from mimo.link.codewords import by_frame, by_vector
from mimo.link.sampler import block_frames, block_size
from mimo.link.spec import Link
from mimo.stats.intervals import count_rates

SIONNA = pd.read_csv(Path(__file__).with_name("sionna_bler.csv"), comment="#")
SHORT = Link(3, 3, "16qam", fading="fast", code="ldpc:k=120,n=240")


def tally(link, detector, snr_db, trials, seed=0):
    chain = Chain(link, {"": parse_baseline(detector).serving_soft(link)}, seed)
    return chain.count([("", snr_db)], trials)["", snr_db]


@pytest.mark.parametrize(
    ("name", "detector", "channel", "csi_error", "snr_db"),
    [
        ("no fading", "lmmse", "awgn", 0, 1.25),
        ("lmmse", "lmmse", "fast", 0, 12),
        ("lmmse", "lmmse", "fast", 0.03, 14),
        ("lmmse", "lmmse", "tdl-a", 0, 14),
        ("lmmse", "lmmse", "quasi-static", 0, 16),
        ("ep", "ep", "fast", 0, 11),
        ("pic with 3 passes", "pic", "fast", 0, 10.5),
    ],
)
def test_we_need_at_most_0_05_db_more_than_sionna(name, detector, channel, csi_error, snr_db):
    wanted = "detector == @name & channel == @channel & csi_error == @csi_error & snr_db == @snr_db"
    (row,) = SIONNA.query(wanted).itertuples()
    link = Link(
        row.tx,
        row.rx,
        {2: "qpsk", 4: "16qam"}[row.bits_per_symbol],
        **{"fading" if channel in ("fast", "quasi-static") else "channel": channel},
        csi_error=csi_error,
        code=f"ldpc:k={row.k},n={row.n}",
        passes=3 if detector == "pic" else 1,
    )
    theirs = row.frame_errors / row.frames
    assert tally(link, detector, snr_db + 0.05, range(768)).frame_errors / 768 <= theirs
    # Nor are we better than the decoder's schedule explains.
    lower_db = 0.9 if link.model.name == "awgn" or channel == "fast" else 2
    assert tally(link, detector, snr_db - lower_db, range(384)).frame_errors / 384 > theirs


@pytest.mark.parametrize("knowledge", [{}, {"csi_error": 0.05}, {"pilots": 3}], ids=str)
def test_the_triangular_factor_gives_the_error_rate_of_the_whole_matrix(knowledge):
    link, frames = replace(SHORT, **knowledge), 3072
    whole = replace(link, channel="rician:k=0")
    assert (link.is_triangular, whole.is_triangular) == (True, False)
    errors = [tally(each, "lmmse", 12.0, range(frames)).frame_errors for each in (link, whole)]
    assert 100 < errors[0] < frames - 100
    assert fisher_exact([errors, np.subtract(frames, errors)]).pvalue > 1e-3


@pytest.mark.parametrize(
    "flags",
    [
        {},
        {"fading": "quasi-static", "pilots": 4},
        {"fading": "quasi-static", "doppler": 0.02},
        {"fading": "quasi-static", "channel": "tdl-c"},
        {"channel": "kronecker", "rx_correlation": 0.5},
        {"tx": 30, "rx": 32, "modulation": "256qam"},  # A codeword is then one channel use.
    ],
    ids=str,
)
def test_counts_depend_on_no_cut_and_no_other_point(flags):
    link = replace(SHORT, passes=2, **flags)
    chain = Chain(link, {name: parse_baseline(name) for name in ("pic", "lmmse")})
    points = [("lmmse", 11.0), ("pic", 60.0), ("pic", 11.0)]
    whole = astuple(chain.count(points, range(300))["pic", 11.0])[:-1]
    cuts = range(7), range(7, 270), range(270, 300)
    parts = [astuple(tally(link, "pic", 11.0, trials))[:-1] for trials in cuts]
    assert whole == tuple(np.sum(parts, axis=0))
    assert whole[0] > 0


def test_the_margin_keeps_a_wrong_vector_of_ep_from_costing_a_block():
    link = Link(4, 4, "16qam", fading="fast", code="ldpc:k=240,n=288")
    limited, plain, lmmse = (
        tally(link, name, 23.0, range(4096)).frame_errors
        for name in ("ep", "ep:margin=1000", "lmmse")
    )
    assert 2 * limited < min(plain, lmmse)


def test_a_large_link_gets_the_same_counts_in_pieces(monkeypatch):
    link = replace(SHORT, passes=2)
    whole = tally(link, "pic", 11.0, range(256))
    monkeypatch.setattr("mimo.detection.decoding._MOST_GRAM_ENTRIES", 0)
    assert block_frames(link) * link.length > block_size(link)
    assert tally(link, "pic", 11.0, range(256)).frame_errors == whole.frame_errors > 0


@pytest.mark.parametrize("name", ["pic", "ep"])
def test_passes_agree_with_a_plain_loop_over_every_frame(name):
    link, detector = replace(SHORT, passes=3), parse_baseline(name)
    frames, codec = block_frames(link), link.outer_code.codec()
    (batch,) = Chain(link, {})._batches([detector], range(frames))
    ((_, reception),) = _receive(batch, [11.0], np.float32, None)
    demodulate, state, priors = detector.build_soft(link, None), codec.new_state(frames), None
    bits, is_final, errors = np.empty_like(batch.draw.message), np.zeros(frames, bool), []
    for _ in range(3):
        llrs = by_frame(demodulate(reception, priors), link)
        decoded = codec.decode(llrs, 4, posteriors=True, state=state)
        bits[:, ~is_final] = decoded.bits[:, ~is_final]
        is_final |= decoded.solved
        known = 0 if detector.wants_posteriors else llrs.clip(-20, 20)
        priors = by_vector(decoded.posteriors - known, link)
        errors.append(np.count_nonzero((bits != batch.draw.message).any(0)))
    ours = [tally(replace(link, passes=n), name, 11.0, range(frames)) for n in (1, 2, 3)]
    assert [each.frame_errors for each in ours] == pytest.approx(errors, abs=1)
    assert errors[0] > errors[1] > errors[2] > 0


def test_intervals_allow_for_the_bursts_of_a_failed_block():
    link = Link(1, 1, fading="quasi-static", code="ldpc:k=60,n=120")
    chain, runs, frames = Chain(link, {"": parse_baseline("lmmse")}), 100, 256
    rates = []
    for first in range(0, runs * frames, frames):
        counts = chain.count([("", 12.0)], range(first, first + frames))["", 12.0]
        rates.append(count_rates({"frames": frames, "bits": frames * 60, **vars(counts)}))
    table = pd.DataFrame(rates)
    truth = table.ber.mean()
    missed = int(((truth < table.ber_low) | (table.ber_high < truth)).sum())
    assert binomtest(missed, runs, 0.05, "greater").pvalue > 0.01
    # An interval that took the bits as independent would be several times too narrow.
    assert table.ber.std() > 3 * np.sqrt(truth / (frames * 60))
