"""Importance sampling of a block code's channel and noise, under fast Rayleigh fading.

This is the error-event simulation of `rare_events/noise.py` (Sadowsky 1990). An event is one block
of the frame and one wrong word for it, and is drawn in proportion to its Chernoff bound. H is
shrunk along each row d of their difference, and the noise is moved halfway to the wrong word.
Against the true density, that gives

    sum over all events of exp(snr (|y - Hx|^2 - |y - Hx'|^2) / 2) / Z,

where Z is the sum of their bounds. None is left out, so a frame that fails has a term above 1.
"""

from dataclasses import replace
from functools import lru_cache

import numpy as np

from mimo.kernels.lanes import WIDTH
from mimo.sttc.blocks.alphabet import Digits
from mimo.sttc.blocks.code import BlockCode, Complexes
from mimo.sttc.blocks.equivalent import Reals
from mimo.sttc.blocks.exhaustive import Places, codebook
from mimo.sttc.blocks.frames import Blocks, sent_digits
from mimo.sttc.frames import Draws
from mimo.sttc.rare_events.noise import UNMOVED_SHARE

MOST_BITS = 9  # In a block. Every pair of words has a bound, and every word of a block is weighed.
_MOST_SUM = 100.0  # Above this Z, errors are common as they are.


def union_bounds(code: BlockCode, draws: Draws, snr: float) -> Reals:
    """Return Z for each frame."""
    totals = _bounds(code, draws.link.rx, snr)[1]
    return np.asarray(totals[_sent_words(code, draws)].sum(axis=0))


def move_noise(code: BlockCode, draws: Draws, snr: Reals) -> tuple[Draws, Reals]:
    """Return the batch biased for an SNR, which all frames share, and its weights."""
    level, count, sent = float(snr[0]), len(draws.trials), _sent_words(code, draws)
    bounds, totals = _bounds(code, draws.link.rx, level)
    total = totals[sent].sum(axis=0)
    is_biased = (total > 0) & (total < _MOST_SUM)
    coin, place, pick = draws.stream("event").uniform(3).reshape(3, -1)[:, :count]
    frames = np.flatnonzero(is_biased & (coin >= UNMOVED_SHARE))
    block = _choose(totals[sent[:, frames].T], place[frames])
    right = sent[block, frames]
    d = _words(code)[_choose(bounds[right], pick[frames])] - _words(code)[right]
    steps = block[:, None] * code.uses + np.arange(code.uses)
    draws = _moved(draws, frames, steps, d * level**0.5 / 2)

    weights = np.ones(count)
    if is_biased.any():
        densities = _likelihoods(code, draws, level)[is_biased] / total[is_biased]
        weights[is_biased] /= UNMOVED_SHARE + (1 - UNMOVED_SHARE) * densities
    return draws, weights


def _moved(draws: Draws, frames: Places, steps: Places, halves: Complexes) -> Draws:
    """Bias some uses of some frames towards d sqrt(snr) / 2, shape (frames, uses, tx)."""
    channel, noise = draws.channel.copy(), draws.noise.copy()
    at = frames[:, None] // WIDTH, steps, ..., frames[:, None] % WIDTH
    h, halves = channel[at] @ [1, 1j], halves[..., None]
    root = np.sqrt(1 + (halves.conj().mT @ halves).real)
    h -= h @ halves @ halves.conj().mT / (root * (root + 1))  # This divides Hd by the root.
    channel[at] = h[..., None].view(float)
    noise[at] += (h @ halves).view(float)
    return replace(draws, channel=channel, noise=noise)


def _likelihoods(code: BlockCode, draws: Draws, snr: float) -> Reals:
    """Return the sum over each frame's events, one block of all frames at a time."""
    blocks, count = Blocks.of(code, draws), len(draws.trials)
    words = codebook(code.alphabet, code.digits)[1].T
    halved_squares = (words[:, None] * words / 2).reshape(-1, words.shape[1])
    grams = blocks.decoder.grams.reshape(len(halved_squares), -1, count)
    matched = (blocks.signal + snr**-0.5 * blocks.noise).reshape(len(words), -1, count)
    frames, sums = np.arange(count), np.zeros(count)
    for block, sent in enumerate(_numbers(code, blocks.sent).reshape(-1, count)):
        costs = grams[:, block].T @ halved_squares - matched[:, block].T @ words
        terms = np.exp((snr * (costs[frames, sent, None] - costs)).clip(-700, 300))
        terms[frames, sent] = 0
        sums += terms.sum(axis=1)
    return sums


def _choose(odds: Reals, uniforms: Reals) -> Places:
    """Pick a column of each row."""
    ends = odds.cumsum(axis=1)
    return np.asarray((ends[:, :-1] <= uniforms[:, None] * ends[:, -1:]).sum(axis=1))


def _sent_words(code: BlockCode, draws: Draws) -> Places:
    return _numbers(code, sent_digits(code, draws)[..., : len(draws.trials)])


def _numbers(code: BlockCode, digits: Digits) -> Places:
    """Return the places of words in the codebook."""
    return np.asarray(np.ravel_multi_index(tuple(digits), (code.alphabet.size,) * code.digits))


@lru_cache(maxsize=16)
def _words(code: BlockCode) -> Complexes:
    """Return what each word sends, shape (words, uses, tx)."""
    return np.tensordot(codebook(code.alphabet, code.digits)[1], code.dispersion, 1)


@lru_cache(maxsize=32)
def _bounds(code: BlockCode, rx: int, snr: float) -> tuple[Reals, Reals]:
    """Return the Chernoff bound of each pair of words, and the sum for each sent word."""
    logs = 0
    for rows in _words(code).swapaxes(0, 1):
        logs += np.log1p((np.abs(rows[:, None] - rows) ** 2).sum(axis=-1) * (snr / 4))
    bounds = np.exp(-rx * logs) * (1 - np.eye(2**code.bits))
    return bounds, bounds.sum(axis=1)
