"""The equivalent channel of a linear code, a lane per frame.

A block arrives as y = Fx + n in real numbers, where column i of F is what D_i becomes on its way
through the channel of each use. A receiver with the estimate E of F needs only E'E and E'y.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from mimo.kernels.jit import kernel
from mimo.kernels.lanes import Floats, allocate, load, splat, store, to_double
from mimo.sttc.blocks.code import BlockCode

Reals = NDArray[np.float64]


def receive(
    code: BlockCode, sent: Reals, channel: Floats, estimate: Floats, noise: Floats
) -> tuple[Reals, Reals, Reals]:
    """Return E'E, E'Fx and E'n. They are float64, since E'E may be singular.

    Args:
        sent: x, shape (unknowns, blocks, groups, WIDTH). E'Fx and E'n have that shape too, and
            E'E has (unknowns, unknowns, 1 or blocks, groups, WIDTH).
        channel: H, as in `Draws`. So are its `estimate` and the `noise`.
    """
    (size, blocks, groups, _), rows = sent.shape, code.uses * channel.shape[2] * 2
    grams = allocate(size, size, blocks if channel.shape[1] > 1 else 1, groups, dtype=float)
    products = allocate(2, size, blocks, groups, dtype=float)
    columns = allocate(1 if estimate is channel else 2, size, rows, dtype=float)
    inputs = code.dispersion, np.ascontiguousarray(sent), channel, estimate, noise
    _receive(*inputs, columns, allocate(2, rows, dtype=float), grams, products)
    return grams, products[0], products[1]


@kernel
def _receive(
    dispersion: Any,
    sent: Reals,
    channel: Floats,
    estimate: Floats,
    noise: Floats,
    columns: Reals,
    arrived: Reals,
    grams: Reals,
    products: Reals,
) -> None:
    """`columns` holds those of E, then those of F unless they are the same."""
    size, blocks, groups, _ = sent.shape
    rows, true, zero = columns.shape[2], len(columns) - 1, to_double(splat(0.0))
    flat_noise = noise.reshape(groups, -1, noise.shape[-1])
    for group in range(groups):
        for block in range(blocks):
            if block < grams.shape[2]:
                for which in range(len(columns)):
                    h = channel if which else estimate
                    _fade(dispersion, h, group, block, columns[which])
                for i in range(size):
                    for j in range(i + 1):
                        total = zero
                        for k in range(rows):
                            total += load(columns, (0, i, k)) * load(columns, (0, j, k))
                        store(grams, (i, j, block, group), total)
                        store(grams, (j, i, block, group), total)
            for k in range(rows):
                total = zero
                for i in range(size):
                    total += load(columns, (true, i, k)) * load(sent, (i, block, group))
                store(arrived, (0, k), total)
                store(arrived, (1, k), to_double(load(flat_noise, (group, block * rows + k))))
            for part in range(2):
                for i in range(size):
                    total = zero
                    for k in range(rows):
                        total += load(columns, (0, i, k)) * load(arrived, (part, k))
                    store(products, (part, i, block, group), total)


@kernel
def _fade(dispersion: Any, channel: Floats, group: int, block: int, columns: Reals) -> None:
    """Write one block's equivalent channel. Its rows run over uses, antennas and parts."""
    (size, uses, tx), rx = dispersion.shape, channel.shape[2]
    for use in range(uses):
        step = block * uses + use if channel.shape[1] > 1 else 0
        for r in range(rx):
            for i in range(size):
                real = imag = to_double(splat(0.0))
                for antenna in range(tx):
                    d = dispersion[i, use, antenna]
                    if d != 0:
                        h_real = to_double(load(channel, (group, step, r, antenna, 0)))
                        h_imag = to_double(load(channel, (group, step, r, antenna, 1)))
                        real = real + h_real * d.real - h_imag * d.imag
                        imag = imag + h_real * d.imag + h_imag * d.real
                store(columns, (i, 2 * (use * rx + r)), real)
                store(columns, (i, 2 * (use * rx + r) + 1), imag)
