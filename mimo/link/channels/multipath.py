"""What the TDL and CDL models of 3GPP TR 38.901, 7.7, share: a table of delayed paths."""

import csv
from abc import abstractmethod
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import TYPE_CHECKING, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mimo.link.channels.model import ChannelModel, DrawChannel

if TYPE_CHECKING:
    from mimo.link.spec import Link


class Profile(NamedTuple):
    """The columns of one table, with a further column `power` that sums to 1 over all rows.

    Attributes:
        direct: The row of the line of sight, if there is one. It has the first path's delay, 0.
        scattered: The other rows.
    """

    direct: dict[str, NDArray[np.float64]]
    scattered: dict[str, NDArray[np.float64]]


@dataclass(frozen=True)
class Multipath(ChannelModel):
    """Channel use i of a frame is subcarrier i of one OFDM symbol. `sampler` draws subcarrier 0.

    Attributes:
        delay_spread: The root mean square of the delays, in seconds.
        spacing: Between subcarriers, in hertz.
    """

    has_subcarriers = True
    limits: ClassVar = {"delay_spread": (0, 1e-3, "in seconds"), "spacing": (1e3, 1e8, "in hertz")}
    delay_spread: float = 100e-9
    spacing: float = 30e3

    def __str__(self) -> str:
        return (
            f"{self.name.upper()} fading with a delay spread of {self.delay_spread * 1e9:g} ns, "
            f"on subcarriers {self.spacing / 1e3:g} kHz apart"
        )

    @property
    def profile(self) -> Profile:
        return _read_profile(self.name)

    def phases(self, subcarriers: int) -> NDArray[np.float64]:
        """Return the angle by which each path is turned, shape (subcarriers, paths)."""
        delays = self.profile.scattered["delay"] * self.delay_spread
        return -2 * np.pi * np.outer(np.arange(subcarriers) * self.spacing, delays)

    @abstractmethod
    def path_sampler(self, link: "Link") -> DrawChannel:
        """Return a function that draws each path's part of H: shape (rx, tx, 2, paths, *batch)."""


@cache
def _read_profile(name: str) -> Profile:
    text = files(__package__).joinpath(f"{name.partition('-')[0]}.csv").read_text(encoding="utf-8")
    table = csv.DictReader(line for line in text.splitlines() if not line.startswith("#"))
    rows = [row for row in table if row.pop("profile") == name]
    is_direct = np.array([row.pop("fading") == "los" for row in rows])
    columns = {column: np.array([float(row[column]) for row in rows]) for column in rows[0]}
    powers = 10 ** (columns["power_db"] / 10)
    columns["power"] = powers / powers.sum()
    return Profile(*({c: v[part] for c, v in columns.items()} for part in (is_direct, ~is_direct)))
