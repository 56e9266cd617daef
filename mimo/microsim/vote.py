"""Microsimulation: three competitions on one channel, of one short fixed frame, and their vote.

This is the majority vote algorithm of Ungku Chulan, Islam and Misran, "Microsimulation of Space
Time Trellis Code".
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mimo.microsim.competition import compete, factors
from mimo.microsim.scope import Scope
from mimo.stats.draws import Purpose, block_rng, blocks
from mimo.sttc.code import Code, bits_per_symbol
from mimo.sttc.codec import decode, encode

ROUNDS = 3
BLOCK = 5  # Channels drawn at once. Most searches for a channel end within their first block.


@dataclass(frozen=True)
class Votes:
    """The votes of one pair on several channels. Axes of length 2 run over (first, second).

    Attributes:
        channel: Shape (trials, rx, tx).
        ber: Shape (trials, 2, rounds, SNRs).
        measured: Shape (trials, 2, 3). For each code, the mean magnitude of its noise, its mean
            BER, and the mean over the rounds of its first SNR with zero BER, where "never" counts
            as one step above the top SNR.
        rounds_won: Whether the first code won each competition, shape (trials, rounds).
    """

    channel: NDArray[np.complex64]
    ber: NDArray[np.float64]
    measured: NDArray[np.float64]
    rounds_won: NDArray[np.bool_]

    @property
    def first_wins(self) -> NDArray[np.bool_]:
        """The majority on each channel, shape (trials,)."""
        majority: NDArray[np.bool_] = self.rounds_won.sum(-1) > ROUNDS // 2
        return majority


def elementary_bits(psk: int) -> NDArray[np.uint8]:
    """Return the fixed data: a zero symbol, then each symbol once. The encoder adds the tail.

    Example:
        >>> elementary_bits(4).tolist()
        [0, 0, 0, 0, 0, 1, 1, 0, 1, 1]
    """
    shifts = np.arange(bits_per_symbol(psk))[::-1]
    return np.asarray(np.array([0, *range(psk)])[:, None] >> shifts & 1, np.uint8).ravel()


def hold_votes(
    scope: Scope, first: Code, second: Code, trials: range, seed: int, purpose: Purpose
) -> Votes:
    """Microsimulate a pair on its channels numbered `trials`.

    Each code, round and SNR has its own noise. Draws belong to the pair in sorted order, so
    swapping the codes gives the same votes, mirrored.
    """
    low, high = sorted((first, second))
    channel, noise, coins = _draw(scope, f"{low} {high}", trials, seed, purpose)
    if first != low:
        noise, coins = noise[:, ::-1], ~coins

    bits = elementary_bits(scope.psk)
    errors = np.empty(noise.shape[:4])
    for side, code in enumerate((first, second)):
        sent = encode(code, bits).astype(np.complex64)
        faded = (channel[:, None] * sent[:, None]).sum(-1)
        received = faded[:, None, None] + noise[:, side, :, :, : len(sent)]
        errors[:, side] = (decode(code, received, channel[:, None, None]) != bits).sum(-1)
    ber = errors / (len(bits) + scope.tail * first.bits_per_symbol)

    scores = factors(ber, scope.snr_db)
    never = 2 * scope.snr_db[-1] - scope.snr_db[-2]
    measured = [
        np.abs(noise).reshape(len(trials), 2, -1).mean(-1, dtype=np.float64),
        scores[..., 1].mean(-1),
        np.minimum(scores[..., 0], never).mean(-1),
    ]
    return Votes(channel, ber, np.stack(measured, -1), compete(scores[:, 0], scores[:, 1], coins))


def _draw(
    scope: Scope, pair: str, trials: range, seed: int, purpose: Purpose
) -> tuple[NDArray[np.complex64], NDArray[np.complex64], NDArray[np.bool_]]:
    """Return channels, noise (trials, 2, rounds, SNRs, steps, rx) and a coin for each round."""
    shape = (BLOCK, 2, ROUNDS, len(scope.snr_db), 1 + scope.psk + scope.tail, scope.rx)
    channels, noises, coins = [], [], []
    for block, part in blocks(trials, BLOCK):
        rng = block_rng(seed, f"microsim {scope.tx}x{scope.rx}", purpose, block, pair)
        channels.append(_complex_normal(rng, (BLOCK, scope.rx, scope.tx))[part])
        coins.append((rng.random((BLOCK, ROUNDS)) < 0.5)[part])
        noises.append(_complex_normal(rng, shape)[part])
    deviation = 10 ** (np.array(scope.snr_db, np.float32)[:, None, None] / -20)
    return np.concatenate(channels), np.concatenate(noises) * deviation, np.concatenate(coins)


def _complex_normal(rng: np.random.Generator, shape: tuple[int, ...]) -> NDArray[np.complex64]:
    parts = rng.standard_normal((*shape, 2), np.float32) * np.float32(0.5**0.5)
    return parts.view(np.complex64)[..., 0]
