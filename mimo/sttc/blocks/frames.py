"""A block code's frames of a batch, on the channel and the noise that trellis codes meet.

Blocks are decoded one by one, so each is dropped as soon as it is settled.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mimo.kernels.lanes import WIDTH, Words
from mimo.sttc.blocks.alphabet import Digits, wrong_bits
from mimo.sttc.blocks.code import BlockCode
from mimo.sttc.blocks.decoder import Decoder
from mimo.sttc.blocks.equivalent import Reals, receive
from mimo.sttc.blocks.exhaustive import Places
from mimo.sttc.frames import Draws

_MARGIN = 1e-6  # How far past a tie the next decode looks.
_WEAKEST_PULL = 1e-4  # Thresholds under its square, -80 dB, count as zero.


def sent_digits(code: BlockCode, draws: Draws) -> Digits:
    """Draw the data: shape (digits, blocks, frames), for whole groups of frames."""
    blocks = code.blocks(draws.link.length)
    words = draws.stream("digits", blocks).words(-(-code.digits // 4))
    octets = np.moveaxis(words[..., None].view(np.uint8), (2, 4, 1), (0, 1, 2))
    digits = octets.reshape(-1, blocks, words.shape[0] * words.shape[-1])
    return np.bitwise_and(digits[: code.digits], np.uint8(code.alphabet.size - 1), order="C")


@dataclass(frozen=True, eq=False)
class Blocks:
    """Blocks at the receiver, which has z = signal + sigma noise. The last axis lists them.

    Attributes:
        frames: The frame of each.
        channels: The place of each among the decoder's G.
    """

    decoder: Decoder
    sent: Digits
    signal: Reals
    noise: Reals
    frames: Places
    channels: Places

    @classmethod
    def of(cls, code: BlockCode, draws: Draws, snr_db: float = 0.0) -> "Blocks":
        """Send a batch. The SNR matters only to an estimate of H from pilots."""
        link, count, size = draws.link, len(draws.trials), code.unknowns
        digits = sent_digits(code, draws)
        values = code.alphabet.values(digits.reshape(code.digits, -1))
        values = values.reshape(size, digits.shape[1], -1, WIDTH)
        products = receive(code, values, draws.channel, draws.estimate(snr_db), draws.noise)
        grams, signal, noise = (
            each.reshape(*each.shape[:-2], -1)[..., :count].reshape(*each.shape[:-3], -1)
            for each in products
        )
        sent = digits[..., :count].reshape(code.digits, -1)
        is_constant = draws.channel.shape[1] == 1
        decoder = Decoder(code, grams, code.is_orthogonal and is_constant)
        frames = np.tile(np.arange(count), code.blocks(link.length))
        channels = frames if is_constant else np.arange(len(frames))
        return cls(decoder, sent, signal, noise, frames, channels)

    def decode(self, sigma: Any) -> Digits:
        """Decide with the noise multiplied by one value, or by one for each block."""
        return self.decoder.decide(self.signal + sigma * self.noise, self.channels, sigma)

    def only(self, places: Places) -> "Blocks":
        """Drop the other blocks."""
        names = "sent", "signal", "noise", "frames", "channels"
        kept: dict[str, Any] = {name: getattr(self, name).take(places, -1) for name in names}
        return replace(self, **kept)


def sweep(code: BlockCode, draws: Draws, snr_db: Sequence[float]) -> Words:
    """Count the bit errors of one batch: shape (SNRs, frames)."""
    link, count, blocks = draws.link, len(draws.trials), None
    errors = np.zeros((len(snr_db), count), np.int32)
    for point in sorted(range(len(snr_db)), key=lambda point: snr_db[point]):
        if blocks is None or link.pilots:
            blocks = Blocks.of(code, draws, snr_db[point])
        wrong = wrong_bits(blocks.decode(10 ** (-snr_db[point] / 20)), blocks.sent)
        errors[point] = np.bincount(blocks.frames, wrong, count)
        if link.has_convex_decisions and 2 * len(failed := np.flatnonzero(wrong)) < len(wrong):
            if not len(failed):
                break
            blocks = blocks.only(failed)
    return errors


def bit_errors(code: BlockCode, draws: Draws, sigma: NDArray[np.float64]) -> Words:
    """Count each frame's wrong bits, given the deviation of its noise. The receiver knows H."""
    blocks = Blocks.of(code, draws)
    wrong = wrong_bits(blocks.decode(sigma[blocks.frames]), blocks.sent)
    return np.bincount(blocks.frames, wrong, len(sigma)).astype(np.int32)


def frame_thresholds(code: BlockCode, draws: Draws) -> Reals:
    """Find for each frame the |H|^2 snr below which it fails. The receiver knows H.

    A wrong word x + d ties with the sent one where 1 / sigma is its pull, 2 d'F'n / d'Gd. Decode,
    raise 1 / sigma to the frame's strongest pull, and repeat with the blocks that were wrong. The
    first level is one at which few frames are right. Those start again from a far lower one.
    """
    blocks, count = Blocks.of(code, draws), len(draws.trials)
    grams, alphabet = blocks.decoder.grams, code.alphabet
    gains = grams.trace().reshape(-1, count).mean(axis=0) / code.unknowns
    spacing = np.linalg.norm(alphabet.points[1] - alphabet.points[0])
    pulls, level = np.zeros(count), 3 / (spacing * np.sqrt(gains))
    while len(blocks.frames):
        decided = blocks.decode(1 / level[blocks.frames])
        failed = np.flatnonzero((decided != blocks.sent).any(axis=0))
        wrong = blocks.only(failed)
        d = alphabet.values(decided.take(failed, -1)) - alphabet.values(wrong.sent)
        distance = np.einsum("ib,ijb,jb->b", d, grams.take(wrong.channels, -1), d)
        pull = 2 * (d * wrong.noise).sum(axis=0) / distance.clip(1e-100)
        rose = failed[pull > pulls[wrong.frames]]
        np.maximum.at(pulls, wrong.frames, pull)
        level = np.where(pulls > 0, pulls * (1 + _MARGIN), level / 4)
        again = ((pulls == 0) & (level > _WEAKEST_PULL))[blocks.frames]
        again[rose] = True
        blocks = blocks.only(np.flatnonzero(again))
    return draws.power * pulls**2
