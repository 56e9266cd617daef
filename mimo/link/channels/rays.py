"""The sum over a cluster's rays, each a product of two steering vectors, on a CPU or a GPU.

A ray takes five Gaussian values. The ranks of the first three within the cluster pick the offsets
of the receiver's zenith and of the transmitter's azimuth and zenith. The others give its phase.
"""

import numpy as np
from numpy.typing import NDArray

from mimo.kernels.arrays import Array, namespace, to_host
from mimo.kernels.jit import kernel
from mimo.kernels.lanes import WIDTH, Floats, Lanes, allocate, load, splat, sqrt, store, where
from mimo.link.channels.model import Place

NORMALS_PER_RAY = 5
_RAYS = 20


class Clusters:
    """Element i of n sees a ray with the phase (2i - n + 1) p.

    Args:
        amplitudes: Of one ray of each cluster.
        steps: p, shape (clusters, receiver and transmitter, azimuth's offset, zenith's offset).
    """

    def __init__(
        self,
        amplitudes: NDArray[np.float64],
        steps: NDArray[np.float64],
        rx: int,
        tx: int,
        place: Place,
    ) -> None:
        self._amplitudes = place(amplitudes.astype(np.float32))
        self._steps = place(steps.astype(np.float32))
        self._for_kernel = amplitudes.astype(np.float32), np.exp(1j * steps).astype(np.complex64)
        self._numbers, self._rays = place(np.arange(len(steps))), place(np.arange(_RAYS))
        self._elements = [place(np.arange(1 - n, n, 2, dtype=np.float32)) for n in (rx, tx)]

    def add(self, first: int, normals: Array, h: Array) -> None:
        """Add the clusters from `first` on to H, all to its one path or each to its own.

        Args:
            normals: Shape (some clusters, NORMALS_PER_RAY, rays, batch).
            h: Shape (rx, tx, 2, paths, batch), contiguous.
        """
        chosen = slice(first, first + len(normals))
        if str(h.device) != "cpu":
            self.add_on_device(chosen, normals, h)
            return
        normals, h = to_host(normals), to_host(h)  # A tensor shares its memory with the array.
        whole = _in_groups(h)
        bases = allocate((len(h) + 1) // 2, _RAYS, 2), allocate((h.shape[1] + 1) // 2, _RAYS, 4)
        amplitudes, phasors = self._for_kernel
        _add(amplitudes[chosen], phasors[chosen], _in_groups(normals), *bases, whole)
        if whole.size > h.size:
            h[...] = whole.reshape(*h.shape[:-1], -1)[..., : h.shape[-1]]

    def add_on_device(self, chosen: slice, normals: Array, h: Array) -> None:
        """Do the same by products of complex matrices."""
        xp = namespace(h)
        normals = xp.moveaxis(normals, (1, 3), (0, 1))  # Now (5, batch, clusters, rays).
        ranks, cluster = normals[:3].argsort(-1).argsort(-1), self._numbers[chosen, None]
        steps = self._steps[cluster, 0, self._rays, ranks[0]], self._steps[cluster, 1, *ranks[1:]]
        at_rx, at_tx = (p[..., None] * i for p, i in zip(steps, self._elements, strict=True))
        at_tx = at_tx + xp.arctan2(normals[4], normals[3])[..., None]
        left, right = (xp.cos(phase) + 1j * xp.sin(phase) for phase in (at_rx, at_tx))
        right = right * self._amplitudes[chosen, None, None]
        left, right = (x.reshape(len(x), h.shape[3], -1, x.shape[-1]) for x in (left, right))
        product = xp.moveaxis(left.mT @ right, (0, 1), (3, 2))
        h[:, :, 0] += product.real
        h[:, :, 1] += product.imag


def _in_groups(values: Floats) -> Floats:
    """Split the batch into whole groups. That copies only what is ragged or not contiguous."""
    if spare := -values.shape[-1] % WIDTH:
        values = np.pad(values, [(0, 0)] * (values.ndim - 1) + [(0, spare)])
    return np.ascontiguousarray(values).reshape(*values.shape[:-1], -1, WIDTH)


@kernel
def _add(
    amplitudes: Floats,
    phasors: NDArray[np.complex64],
    normals: Floats,
    at_rx: Floats,
    at_tx: Floats,
    h: Floats,
) -> None:
    ranks, steps = np.empty((3, _RAYS, WIDTH), np.int32), np.empty((_RAYS, 4, WIDTH), np.float32)
    for group in range(normals.shape[3]):
        for cluster in range(len(normals)):
            for angle in range(3):
                for ray in range(_RAYS):
                    key, rank = load(normals, (cluster, angle, ray, group)), splat(0)
                    for other in range(_RAYS):
                        is_below = load(normals, (cluster, angle, other, group)) < key
                        rank = where(is_below, rank + 1, rank)
                    store(ranks, (angle, ray), rank)
            table = phasors[cluster]
            for ray in range(_RAYS):
                for lane in range(WIDTH):
                    p = table[0, ray, np.uint32(ranks[0, ray, lane])]
                    q = table[1, np.uint32(ranks[1, ray, lane]), np.uint32(ranks[2, ray, lane])]
                    steps[ray, 0, lane], steps[ray, 1, lane] = p.real, p.imag
                    steps[ray, 2, lane], steps[ray, 3, lane] = q.real, q.imag
            for ray in range(_RAYS):
                real = load(normals, (cluster, 3, ray, group))
                imag = load(normals, (cluster, 4, ray, group))
                scale = amplitudes[cluster] / sqrt(real * real + imag * imag + 1e-30)
                _steer(steps, ray, real * scale, imag * scale, at_rx, at_tx, h)
            _multiply(at_rx, at_tx, h, cluster % h.shape[3], group)


@kernel(inline="always")
def _steer(
    steps: Floats, ray: int, real: Lanes, imag: Lanes, at_rx: Floats, at_tx: Floats, h: Floats
) -> None:
    """Store the cosine and sine of a ray's phase on the upper half of each array.

    The lower half has the opposite phases. The transmitter's also carry the ray's complex gain.
    """
    for end in range(2):
        cos, sin = load(steps, (ray, 2 * end)), load(steps, (ray, 2 * end + 1))
        turn_cos, turn_sin = cos * cos - sin * sin, 2.0 * cos * sin
        if h.shape[end] % 2:
            cos, sin = splat(1.0), splat(0.0)
        for element in range((h.shape[end] + 1) // 2):
            if end == 0:
                store(at_rx, (element, ray, 0), cos)
                store(at_rx, (element, ray, 1), sin)
            else:
                store(at_tx, (element, ray, 0), cos * real)
                store(at_tx, (element, ray, 1), cos * imag)
                store(at_tx, (element, ray, 2), sin * real)
                store(at_tx, (element, ray, 3), sin * imag)
            cos, sin = cos * turn_cos - sin * turn_sin, cos * turn_sin + sin * turn_cos


@kernel
def _multiply(at_rx: Floats, at_tx: Floats, h: Floats, path: int, group: int) -> None:
    """Add the rays to H. Four entries that mirror each other share eight real sums."""
    rx, tx = h.shape[:2]
    for k in range(len(at_tx)):
        for j in range(len(at_rx)):
            cc_re = cc_im = cs_re = cs_im = sc_re = sc_im = ss_re = ss_im = splat(0.0)
            for ray in range(_RAYS):
                cos, sin = load(at_rx, (j, ray, 0)), load(at_rx, (j, ray, 1))
                c_re, c_im = load(at_tx, (k, ray, 0)), load(at_tx, (k, ray, 1))
                s_re, s_im = load(at_tx, (k, ray, 2)), load(at_tx, (k, ray, 3))
                cc_re, cc_im = cc_re + cos * c_re, cc_im + cos * c_im
                cs_re, cs_im = cs_re + cos * s_re, cs_im + cos * s_im
                sc_re, sc_im = sc_re + sin * c_re, sc_im + sin * c_im
                ss_re, ss_im = ss_re + sin * s_re, ss_im + sin * s_im
            for row_sign in (1, -1):
                for column_sign in (1, -1):
                    row = rx // 2 + j if row_sign > 0 else (rx - 1) // 2 - j
                    column = tx // 2 + k if column_sign > 0 else (tx - 1) // 2 - k
                    if (row_sign < 0 and row == rx // 2) or (column_sign < 0 and column == tx // 2):
                        continue  # The middle element is its own mirror image.
                    both = row_sign * column_sign
                    real = cc_re - both * ss_re - (row_sign * sc_im + column_sign * cs_im)
                    imag = cc_im - both * ss_im + (row_sign * sc_re + column_sign * cs_re)
                    for part, value in ((0, real), (1, imag)):
                        index = row, column, part, path, group
                        store(h, index, load(h, index) + value)
