"""Importance sampling of a block code's noise, on a quasi-static channel.

In one block, chosen uniformly, the noise is moved by m, which is half the signal of an error event
(Sadowsky 1990). Each frame picks among the events that are likeliest on its own channel. Against
the true density, a component has exp(2 Re <n, m> - |m|^2). A share of the frames is left alone,
which bounds the weights.
"""

from dataclasses import replace

import numpy as np

from mimo.kernels.lanes import from_lanes, to_lanes
from mimo.sttc.blocks.code import BlockCode
from mimo.sttc.blocks.equivalent import Reals
from mimo.sttc.blocks.events import spectrum
from mimo.sttc.blocks.frames import Blocks
from mimo.sttc.frames import Draws
from mimo.sttc.rare_events.noise import UNMOVED_SHARE

_EVENTS = 64


def move_noise(code: BlockCode, draws: Draws, snr: float | Reals) -> tuple[Draws, Reals]:
    """Return the batch biased for an SNR, one or one for each frame, and its weights."""
    count, steps = len(draws.trials), code.steps(draws.link.length)
    blocks, frames = steps // code.uses, np.arange(count)
    h = from_lanes(draws.channel, count)[:, 0] @ [1, 1j]
    amplitude = np.sqrt(snr * np.ones(count)) / 2
    d, energies, shares = _likeliest(code, Blocks.of(code, draws).decoder.grams * amplitude**2)
    d *= amplitude[:, None, None]

    coin, place, pick = draws.stream("event").uniform(3).reshape(3, -1)[:, :count]
    event = (shares.cumsum(axis=1)[:, :-1] < pick[:, None]).sum(axis=1)
    chosen = d[frames, event] * (coin >= UNMOVED_SHARE)[:, None]
    moves = np.zeros((count, blocks, code.uses, h.shape[1]), np.complex64)
    moves[frames, (place * blocks).astype(int)] = np.tensordot(chosen, code.dispersion, 1) @ h.mT
    lanes = to_lanes(moves.reshape(count, steps, -1, 1).view(np.float32), np.float32)
    draws = replace(draws, noise=draws.noise[:, :steps] + lanes)

    along = d @ Blocks.of(code, draws).noise.reshape(-1, blocks, count).transpose(2, 0, 1)
    ratios = np.exp((2 * along - energies[..., None]).clip(-300, 300)).mean(axis=-1)
    return draws, 1 / (UNMOVED_SHARE + (1 - UNMOVED_SHARE) * np.vecdot(shares, ratios))


def _likeliest(code: BlockCode, grams: Reals) -> tuple[Reals, Reals, Reals]:
    """Return each frame's d, their d'Gd, and how often each is drawn, with frames first."""
    events = spectrum(code)
    d = events.shortest
    energies = (
        grams.reshape(-1, grams.shape[-1]).T @ (d[:, :, None] * d[:, None]).reshape(len(d), -1).T
    )
    # Not every word allows every d, so a rare d needs more than its share of the draws.
    costs = energies - np.log(events.shortest_counts) / 2
    # d and -d cost the same. Rounding keeps the last digits from deciding their order.
    best = np.argsort(costs.round(6), axis=1, kind="stable")[:, :_EVENTS]
    costs = np.take_along_axis(costs, best, axis=1)
    shares = np.exp(costs[:, :1] - costs)
    return d[best], np.take_along_axis(energies, best, axis=1), shares / shares.sum(axis=1)[:, None]
