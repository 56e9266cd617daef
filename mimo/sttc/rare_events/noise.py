"""Importance sampling of the noise, and of fast fading, towards one error event of a frame.

This is error-event simulation (Sadowsky 1990), with the mixture over all events as its density.
An event is drawn in proportion to its Chernoff bound, and the noise is moved halfway to its signal.
Under fast fading, H is first shrunk along each step d of the event: its rows are drawn from
CN(0, (I + snr d d^H / 4)^-1). Either way the density, against the true one, is

    sum over all events of exp(snr (|y - Hx|^2 - |y - Hx'|^2) / 2) / Z,

where Z is the sum of all their bounds. One backward pass over the trellis gives either sum, so no
event is left out. A frame that fails has a term above 1, and so a weight under Z.
"""

import math
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np

from mimo.kernels.jit import kernel
from mimo.kernels.lanes import (
    WIDTH,
    Floats,
    Lanes,
    allocate,
    bits_of,
    from_bits,
    load,
    splat,
    sqrt,
    store,
    to_double,
    where,
)
from mimo.link.spec import Link
from mimo.sttc.code import Code
from mimo.sttc.design.pairs import Reals
from mimo.sttc.encoder import identity_channel, transmit
from mimo.sttc.frames import Draws, Frames
from mimo.sttc.trellis import build_trellis, phasors
from mimo.sttc.viterbi import (
    add_distances,
    decoder_tables,
    fade_halves,
    working_tables,
)

UNMOVED_SHARE = 0.2
# Above this range of Z errors are common. Below it, float32 loses the branches' weights.
_LEAST_SUM, _MOST_SUM = 1e-28, 100.0
_MOST_BYTES = 2**29


def can_move_noise(code: Code, link: Link) -> bool:
    """Whether a pass over a group of frames fits in memory."""
    return (link.length + code.tail) * code.states * (8 + 4 * code.psk) * WIDTH <= _MOST_BYTES


def union_bounds(code: Code, draws: Draws, snr: float | Reals) -> Reals:
    """Return Z for each frame: given its channel, or under fast fading averaged over channels."""
    return _pass(Frames(code, draws), draws, snr, is_likelihood=False, moves=False)


def move_noise(code: Code, draws: Draws, snr: float | Reals) -> tuple[Draws, Reals]:
    """Return the batch biased for an SNR, one or one for each frame, and its weights."""
    draws = replace(draws, channel=draws.channel.copy(), noise=draws.noise.copy())
    frames = Frames(code, draws)
    total = _pass(frames, draws, snr, is_likelihood=False, moves=True)
    if draws.link.has_independent_rayleigh_uses:
        frames = Frames(code, draws)
    terms = _pass(frames, draws, snr, is_likelihood=True, moves=False)
    is_moved = (total > _LEAST_SUM) & (total < _MOST_SUM)
    weights = np.ones(len(total))
    weights[is_moved] /= UNMOVED_SHARE + (1 - UNMOVED_SHARE) * terms[is_moved] / total[is_moved]
    return draws, weights


def _pass(
    frames: Frames,
    draws: Draws,
    snr: float | Reals,
    *,
    is_likelihood: bool,
    moves: bool,
) -> Reals:
    code, noise, groups, count = frames.code, draws.noise, len(draws.noise), len(draws.trials)
    levels = np.ones((groups, WIDTH), np.float32)
    levels.ravel()[:count] = snr
    signal, channel, order = frames.signal, draws.channel, 0
    if draws.link.has_independent_rayleigh_uses and not is_likelihood:
        channel, order = identity_channel(code, groups), draws.link.rx
        signal = transmit(code, frames.symbols, channel, frames.steps)
    uniforms = draws.stream("event", frames.steps + 2 if moves else 1).words()
    tables, trellis = decoder_tables(code).labels, _trellis_tables(code)
    scratch = (
        allocate(frames.steps, int(trellis[1].max()) + 1),
        allocate(frames.steps + 1, code.states, dtype=np.float64),
        allocate(frames.steps, dtype=np.float64),
        allocate(frames.steps + 1, 2, dtype=np.int32),
    )
    sums = np.empty((groups, WIDTH))
    for group in range(groups):
        _weigh_branches(
            tables, signal, noise, channel, levels, is_likelihood, order, group, scratch[0]
        )
        _sum_events(trellis, frames.length, frames.symbols[group], scratch, sums[group])
        if moves:
            own = uniforms[group], levels[group], draws.channel[group], noise[group]
            _move(trellis, frames.length, scratch, sums[group], order > 0, *own)
    return sums.ravel()[:count]


@lru_cache(maxsize=1024)
def _trellis_tables(code: Code) -> tuple[Any, ...]:
    """Return each branch's next state, its label as the decoder numbers it, and its signal."""
    trellis = build_trellis(code)
    return trellis.next_state, decoder_tables(code).of_branch, phasors(code)[trellis.output]


@kernel
def _weigh_branches(
    tables: Any,
    signal: Floats,
    noise: Floats,
    channel: Floats,
    levels: Floats,
    is_likelihood: bool,
    order: int,
    group: int,
    weights: Floats,
) -> None:
    """Write each label's factor at each step: of the likelihood ratio, or of the Chernoff bound.

    With `order`, the bound is averaged over that many Rayleigh-fading antennas.
    """
    (halves, firsts, parts, quads), snr = tables, load(levels, group)
    faded, metrics = working_tables(halves, weights.shape[1], channel)
    sigma = 1 / sqrt(snr)
    for step in range(len(weights)):
        own = splat(0.0)
        for r in range(channel.shape[2]):
            real, imag = splat(0.0), splat(0.0)
            if is_likelihood:
                real = sigma * load(noise, (group, step, r, 0))
                imag = sigma * load(noise, (group, step, r, 1))
            own += real * real + imag * imag
            real += load(signal, (group, step, r, 0))
            imag += load(signal, (group, step, r, 1))
            table = fade_halves(halves, firsts, channel, (group, step, r, 0), faded)
            add_distances(real, imag, r, faded, table, parts, quads, metrics)
        for label in range(len(metrics)):
            excess = (load(metrics, label) - own) * snr * (0.5 if is_likelihood else 0.25)
            if order:
                weight = factor = 1 / (1 + excess)
                for _ in range(order - 1):
                    weight *= factor
            else:
                weight = _exp(0 - excess)
            store(weights, (step, label), weight)


@kernel(inline="always")
def _exp(x: Lanes) -> Lanes:
    """e^x to six digits, for x clipped to +-80. Adding 1.5 x 2^23 rounds to a whole number."""
    power = where(x < -80, -80, where(x > 80, 80, x)) * (1 / math.log(2))
    whole = power + 12582912.0
    t = (power - (whole - 12582912.0)) * math.log(2)
    series = 1 + t * (1 + t * (1 / 2 + t * (1 / 6 + t * (1 / 24 + t * (1 / 120 + t * (1 / 720))))))
    return from_bits(bits_of(series) + (bits_of(whole) << 23))


@kernel
def _sum_events(trellis: Any, length: int, symbols: Any, scratch: Any, sums: Reals) -> None:
    """Sum the products of the weights over all error events, backwards.

    `rest[t, s]` is the sum over the ways from state s at step t back to the sent path, and
    `starting[t]` over the events that leave it at step t. `sent` gets its states and inputs.
    """
    (next_state, labels, _), (weights, rest, starting, sent) = trellis, scratch
    steps, (states, psk) = len(weights), labels.shape
    store(sent, (0, 0), 0)
    for step in range(steps):
        store(sent, (step, 1), (load(symbols, step >> 3) >> 4 * (step & 7)) & 7)
        for lane in range(WIDTH):
            sent[step + 1, 0, lane] = next_state[sent[step, 0, lane], sent[step, 1, lane]]
    for state in range(states):
        store(rest, (steps, state), state == 0)
    sums[:] = 0
    for step in range(steps - 1, -1, -1):
        inputs = psk if step < length else 1
        for state in range(states):
            total = to_double(splat(0.0))
            for u in range(inputs):
                weight = to_double(load(weights, (step, labels[state, u])))
                total += weight * load(rest, (step + 1, next_state[state, u]))
            store(rest, (step, state), total)
        for lane in range(WIDTH):
            state, leaving = sent[step, 0, lane], 0.0
            for u in range(inputs):
                after = rest[step + 1, next_state[state, u], lane]
                term = weights[step, labels[state, u], lane] * after
                leaving += term if u != sent[step, 1, lane] else 0.0
            starting[step, lane], rest[step, state, lane] = leaving, 1.0
            sums[lane] += leaving


@kernel
def _move(
    trellis: Any,
    length: int,
    scratch: Any,
    sums: Reals,
    is_fast: bool,
    words: Any,
    levels: Floats,
    channel: Floats,
    noise: Floats,
) -> None:
    """Draw an event of each frame of a group, forwards, and bias the frame along it."""
    (next_state, labels, signals), (weights, rest, starting, sent) = trellis, scratch
    steps, psk, (_, rx, tx, _, _) = len(weights), labels.shape[1], channel.shape
    gap = np.empty(tx, np.complex128)
    for lane in range(WIDTH):
        if _uniform(words, steps, lane) < UNMOVED_SHARE or not _LEAST_SUM < sums[lane] < _MOST_SUM:
            continue
        first, left = 0, _uniform(words, steps + 1, lane) * sums[lane]
        while first < length - 1 and left > starting[first, lane]:
            first, left = first + 1, left - starting[first, lane]
        state, snr = sent[first, 0, lane], levels[lane]
        for step in range(first, steps):
            true_state, true_input = sent[step, 0, lane], sent[step, 1, lane]
            if step > first and state == true_state:
                break
            total = rest[step, state, lane] if step > first else starting[first, lane]
            chosen, left = 0, _uniform(words, step, lane) * total
            for u in range(psk if step < length else 1):
                if left > 0 and (step > first or u != true_input):
                    after = rest[step + 1, next_state[state, u], lane]
                    chosen, left = u, left - weights[step, labels[state, u], lane] * after
            energy = 1e-30
            for i in range(tx):
                gap[i] = signals[state, chosen, i] - signals[true_state, true_input, i]
                energy += gap[i].real ** 2 + gap[i].imag ** 2
            shrink = (1 + snr * energy / 4) ** -0.5 if is_fast else 1.0
            for r in range(rx):
                h, along = channel[step if is_fast else 0, r], 0j
                for i in range(tx):
                    along += complex(h[i, 0, lane], h[i, 1, lane]) * gap[i]
                for i in range(tx):
                    change = (shrink - 1) / energy * along * gap[i].conjugate()
                    h[i, 0, lane] += change.real
                    h[i, 1, lane] += change.imag
                noise[step, r, 0, lane] += along.real * shrink * math.sqrt(snr) / 2
                noise[step, r, 1, lane] += along.imag * shrink * math.sqrt(snr) / 2
            state = next_state[state, chosen]


@kernel(inline="always")
def _uniform(words: Any, row: int, lane: int) -> Any:
    return (words[row, lane] + (2**31 + 0.5)) / 2**32
