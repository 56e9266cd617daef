"""What a user's network is given in a test."""

import math
from typing import Any

import numpy as np

from mimo.detection.reception import Reception
from mimo.link.spec import Link


def antennas_of(reception: Reception, link: Link) -> tuple[Any, ...]:
    """Return y, h, the noise variance and the SNR in dB, on the scale of `link`.

    A `Receiver` knows no SNR, and hands over the whole real model in place of the antennas.
    """
    if seen := reception.antennas():
        return *seen, np.full(len(seen[0]), reception.snr_db)
    scale = 1.0 if link.detnet else math.sqrt(link.gain * link.rx / link.tx)
    unit = scale / link.constellation.amplitude
    y, h = reception.received.T * unit, reception.channel.transpose(2, 0, 1) * scale
    if link.parts == 2:
        y, h = y[:, ::2] + 1j * y[:, 1::2], h[:, ::2, ::2] + 1j * h[:, 1::2, ::2]
    variance = reception.noise_variance * link.parts * unit**2
    signal = np.sum(h**2, axis=(1, 2)) / link.tx if link.detnet else 1
    return y, h, variance, 10 * np.log10(signal / variance)
