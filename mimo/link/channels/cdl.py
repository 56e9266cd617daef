"""The clustered delay lines of 3GPP TR 38.901, 7.7.1. `cdl.csv` holds their tables.

Each cluster is 20 rays with random phases, whose four angles are coupled at random. The link is
an uplink, so the receiver has the table's angles of departure. Each end is a horizontal line of
isotropic, vertically polarised elements along y, half a wavelength apart.

Element i of n sees a ray with the phase (2i - n + 1) p, where p = pi/2 sin(zenith) sin(azimuth).
"""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from mimo.errors import SpecError
from mimo.kernels.arrays import Array, namespace
from mimo.link.channels.model import DrawChannel, Place
from mimo.link.channels.multipath import Multipath
from mimo.stats.draws import Stream

if TYPE_CHECKING:
    from mimo.link.spec import Link

# Table 7.5-3: the rays' offsets from a cluster's centre, in units of its spread.
_OFFSETS = np.outer(
    [0.0447, 0.1413, 0.2492, 0.3715, 0.5129, 0.6797, 0.8844, 1.1481, 1.5195, 2.1551], [1, -1]
).ravel()
_LONGEST_FAST_FRAME = 20_000  # The rays of 32 such frames fill about half a GiB.


@dataclass(frozen=True)
class Cdl(Multipath):
    def check(self, link: "Link") -> None:
        if link.fading == "fast" and link.length > _LONGEST_FAST_FRAME:
            raise SpecError(
                f"length={link.length} is too long to draw '{self.name}' for each channel use. "
                f"Use at most {_LONGEST_FAST_FRAME:,}."
            )

    def sampler(self, link: "Link", rms: float, place: Place) -> DrawChannel:
        # A few clusters at a time stay in the cache, but each round also passes over all of H.
        together = 1 if link.length > 1 else max(link.rx * link.tx // 32, 1)
        draw = self._ray_sampler(link, rms, place, together, paths=1)
        return lambda stream: draw(stream)[:, :, :, 0]

    def path_sampler(self, link: "Link") -> DrawChannel:
        clusters = len(self.profile.scattered["power"])
        return self._ray_sampler(link, 1.0, np.asarray, clusters, paths=clusters)

    def _ray_sampler(
        self, link: "Link", rms: float, place: Place, together: int, paths: int
    ) -> DrawChannel:
        """Draw `together` clusters at a time, into one path or into a path for each."""
        from mimo.link.channels.rays import NORMALS_PER_RAY, Clusters

        direct, scattered = self.profile
        amplitudes = rms * np.sqrt(scattered["power"] / len(_OFFSETS))
        clusters = Clusters(amplitudes, _phase_steps(scattered, _OFFSETS), link.rx, link.tx, place)
        start = np.zeros((link.rx, link.tx, 2, paths, 1), np.float32)
        start[..., 0, 0] = rms * _line_of_sight(direct, link.rx, link.tx)
        unscattered = place(start)

        def draw(stream: Stream) -> Array:
            h = unscattered
            for first in range(0, len(amplitudes), together):
                count = min(together, len(amplitudes) - first)
                normals = stream.normal(count, NORMALS_PER_RAY, len(_OFFSETS))
                batch = normals.shape[3:]
                if first == 0:
                    h = namespace(h).tile(h, (math.prod(batch),))
                clusters.add(first, normals.reshape(*normals.shape[:3], -1), h)
            return h.reshape(*h.shape[:4], *batch)

        return draw


def _phase_steps(rows: dict[str, NDArray[np.float64]], offsets: Any) -> Any:
    """Return p, shape (rows, receiver and transmitter, azimuth's offset, zenith's offset)."""

    def sines(angle: str, spread: str) -> Any:
        return np.sin(np.radians(rows[angle][:, None] + np.outer(rows[spread], offsets)))

    ends = [
        sines(f"ao{end}", f"c_as{end}")[:, :, None] * sines(f"zo{end}", f"c_zs{end}")[:, None]
        for end in "da"
    ]
    return np.pi / 2 * np.stack(ends, axis=1)


def _line_of_sight(direct: dict[str, NDArray[np.float64]], rx: int, tx: int) -> Any:
    """Return its part of H, shape (rx, tx, 2), which is zero if the table has no such row."""
    at_rx, at_tx = _phase_steps(direct, [0.0])[..., 0, 0].T
    phases = np.arange(1 - rx, rx, 2)[:, None, None] * at_rx
    phases = phases + np.arange(1 - tx, tx, 2)[:, None] * at_tx
    return np.stack([np.cos(phases), np.sin(phases)], axis=2) @ np.sqrt(direct["power"])


class CdlA(Cdl):
    name = "cdl-a"


class CdlB(Cdl):
    name = "cdl-b"


class CdlC(Cdl):
    name = "cdl-c"


class CdlD(Cdl):
    name = "cdl-d"


class CdlE(Cdl):
    name = "cdl-e"


CDL_MODELS = CdlA, CdlB, CdlC, CdlD, CdlE
