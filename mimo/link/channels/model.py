"""What every channel model provides, to trellis codes, detectors and training alike."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, fields
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from mimo.errors import SpecError
from mimo.kernels.arrays import Array
from mimo.stats.draws import Stream

if TYPE_CHECKING:
    from mimo.link.spec import Link

Place = Callable[[NDArray[Any]], Array]  # Moves a constant to the device that makes the draws.
DrawChannel = Callable[[Stream], Array]


@dataclass(frozen=True)
class ChannelModel(ABC):
    """A distribution of H. Its fields are its settings, written `name:setting=value`.

    Attributes:
        limits: The least and greatest value of each setting, and a hint on its meaning.
        correlations: Those of the link's correlations that it uses.
        is_iid_gaussian: Whether the entries of H are independent and Gaussian with mean zero,
            before any correlation. Ask `Link.is_iid_gaussian`, which allows for that.
        is_symmetric: Whether, before any correlation, the distribution of a frame's H stays the
            same when transmit antennas are permuted, H is conjugated or time is reversed.
        can_drift: Whether H is a continuous function of a stream's Gaussian values, and of nothing
            else. Such an H drifts under Doppler when they do.
        can_be_real: Whether it also draws real entries, for the DetNet links.
        has_subcarriers: Whether the channel uses of a frame are subcarriers, on which H differs.
        fades: Whether H is random.
        omits_rows: Whether it draws only the first tx rows of H, since the others are zero.
    """

    name: ClassVar[str]
    limits: ClassVar[Mapping[str, tuple[float, float, str]]] = {}
    correlations: ClassVar[tuple[str, ...]] = ()
    is_iid_gaussian: ClassVar[bool] = False
    is_symmetric: ClassVar[bool] = False
    can_drift: ClassVar[bool] = False
    can_be_real: ClassVar[bool] = False
    has_subcarriers: ClassVar[bool] = False
    fades: ClassVar[bool] = True
    omits_rows: ClassVar[bool] = False

    def __post_init__(self) -> None:
        for name, (least, most, hint) in self.limits.items():
            if not least <= (value := getattr(self, name)) <= most:
                raise SpecError(
                    f"In the channel '{self.name}', {name}={value:g} is out of range. "
                    f"Use {least:g} to {most:g} ({hint})."
                )

    def __str__(self) -> str:
        """Name the model in words, without the link's correlations."""
        return f"the channel {self.key}"

    @property
    def key(self) -> str:
        """The name and the settings, in one fixed spelling.

        A setting at its default is left out, unless it is the only one and so defines the model.
        """
        given = [(f.name, getattr(self, f.name), f.default) for f in fields(self)]
        listed = ",".join(
            f"{name}={value + 0}".removesuffix(".0")  # Adding 0 turns -0.0 into 0.0.
            for name, value, usual in given
            if value != usual or len(given) == 1
        )
        return f"{self.name}:{listed}".rstrip(":")

    @property
    def settings(self) -> dict[str, Any]:
        """Its settings as columns. A single letter gets the model's name, as in `rician_k`."""
        return {
            name if len(name) > 1 else f"{self.name}_{name}": value
            for name, value in asdict(self).items()
        }

    def label(self, link: "Link") -> str:
        """Return the text of the stored `channel` column."""
        values = [getattr(link, name) for name in self.correlations]
        listed = ", ".join(f"{value:g}" for value in values)
        return f"{self.key}({listed})" if any(values) else self.key

    def check(self, link: "Link") -> None:  # noqa: B027
        """Raise SpecError if the model does not exist on this link."""

    def power_transform(self, s: NDArray[np.float64]) -> NDArray[Any] | None:
        """Return the mean of exp(-s |h|^2), if the entries are i.i.d. before any correlation."""
        return None

    def receive_basis(self, link: "Link") -> NDArray[Any] | None:
        """Return U with orthonormal columns, if the model draws U'H in place of H."""
        return None

    @abstractmethod
    def sampler(self, link: "Link", rms: float, place: Place) -> DrawChannel:
        """Return a function that draws H with mean |h|^2 = rms^2, on arrays or on tensors.

        Its result has shape (rx, tx, link.parts, *batch). It must copy nothing to a device, so
        that a CUDA graph can hold it: `place` the constants here.
        """

    def rounded_sampler(self, link: "Link", rms: float) -> DrawChannel | None:
        """Return a quicker way to `sampler`'s arrays in single precision, if there is one."""
        return None
