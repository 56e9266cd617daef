"""The slow, obvious link in float64, against which the kernels are tested."""

import itertools

import numpy as np

from mimo.kernels.lanes import from_lanes
from mimo.sttc.encoder import unpack
from mimo.sttc.frames import batches
from mimo.sttc.link import counts_on_factor
from mimo.sttc.trellis import build_trellis


def complex_normal(rng, *shape):
    return (rng.normal(size=shape) + 1j * rng.normal(size=shape)) / np.sqrt(2)


def plain_encode(code, bits):
    """Multiply the generator by the recent bits: (frames, bits) -> (frames, steps, tx)."""
    generator, b = np.array(code.generator), code.bits_per_symbol
    delays, length = generator.shape[1] // b, bits.shape[1] // b
    padded = np.pad(bits.reshape(-1, length, b), ((0, 0), (delays, code.tail), (0, 0)))
    recent = [
        np.concatenate([padded[:, delays + step - delay] for delay in range(delays)], axis=1)
        for step in range(length + code.tail)
    ]
    indices = np.stack(recent, axis=1) @ generator.T % code.psk
    return np.exp(2j * np.pi * indices / code.psk) / np.sqrt(code.tx)


def arrive(sent, h):
    """Hx, for h of shape (frames, 1 or steps, rx, tx)."""
    return (h @ sent[..., None])[..., 0]


def all_inputs(code, length):
    return np.array(list(itertools.product((0, 1), repeat=length * code.bits_per_symbol)))


def distances(code, inputs, y, h):
    """|y - Hx|^2 of every input for every frame: (frames, inputs)."""
    candidates = arrive(plain_encode(code, inputs), h[:, None])
    return (abs(y[:, None] - candidates) ** 2).sum(axis=(2, 3))


def plain_viterbi(code, y, h):
    """Viterbi's algorithm, a branch at a time. Return each frame's least distance, and its bits."""
    trellis, steps = build_trellis(code), y.shape[1]
    sent = np.exp(2j * np.pi * trellis.output / code.psk) / np.sqrt(code.tx)
    paths, inputs = (
        np.full((code.states, len(y)), np.inf),
        np.zeros((code.states, len(y), steps), int),
    )
    paths[0] = 0
    for step in range(steps):
        before, paths, earlier = paths, np.full_like(paths, np.inf), inputs.copy()
        symbols = range(code.psk if step < steps - code.tail else 1)
        for state, symbol in itertools.product(range(code.states), symbols):
            miss = y[:, step] - h[:, step % h.shape[1]] @ sent[state, symbol]
            into, total = trellis.next_state[state, symbol], before[state] + (abs(miss) ** 2).sum(1)
            wins = total < paths[into]
            paths[into, wins], inputs[into, wins] = total[wins], earlier[state, wins]
            inputs[into, wins, step] = symbol
    bits = inputs[0, :, : steps - code.tail, None] >> np.arange(code.bits_per_symbol)[::-1] & 1
    return paths[0], bits.reshape(len(y), -1)


def least_distance(code, y, h):
    return plain_viterbi(code, y, h)[0]


def drawn(code, link, frames):
    """The bits, channel and unit noise of the first frames that seed 0 counts, as plain arrays."""
    is_triangular = counts_on_factor(link)
    ((draws, _, _),) = batches([code], link, range(frames), 0, "test", is_triangular=is_triangular)
    symbols = unpack(from_lanes(draws.words, frames))[:, : link.length]
    bits = symbols[..., None] >> np.arange(code.bits_per_symbol)[::-1] & 1
    h, noise = (from_lanes(part, frames) @ [1, 1j] for part in (draws.channel, draws.noise))
    return bits.reshape(frames, -1), h, noise
