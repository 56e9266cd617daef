"""DetNet's sizes and their limits, which are checked without importing torch."""

import math
from dataclasses import dataclass

from mimo.errors import SpecError

MOST_PARAMETERS = 200_000_000
MOST_TRACED_WEIGHTS = 1000  # Of a layer. Wider ones are slow to compile, and suit torch.


@dataclass(frozen=True)
class Architecture:
    """The shape of a DetNet. The defaults are those of the `shared` preset.

    Attributes:
        unknowns: K, the real amplitudes to decide: tx for BPSK, 2 tx for QAM.
        levels: How many values each can take: 2, 4, 8 or 16.
        hidden_width: z has this many times K entries.
        state_width: v has this many times K entries.
        residual: The share of the previous x and v in each layer's output.
        tied: Whether all unknowns share their weights.

    Example:
        >>> Architecture(unknowns=30, layers=90, tied=False).parameters
        5213790
    """

    unknowns: int
    levels: int = 2
    layers: int = 20
    hidden_width: int = 8
    state_width: int = 2
    residual: float = 0.0
    tied: bool = True

    def __post_init__(self) -> None:
        # The first layer has no weight in the loss, and a tied layer starts from two given units.
        least = {"unknowns": 1, "levels": 2, "layers": 2, "hidden_width": 2, "state_width": 1}
        for name, limit in least.items():
            if getattr(self, name) < limit:
                raise SpecError(f"{name}={getattr(self, name)} is too few: use {limit} or more.")
        if not 0 <= self.residual < 1:
            raise SpecError(f"residual={self.residual} is out of range: use 0 to below 1.")
        if self.parameters > MOST_PARAMETERS:
            raise SpecError(
                f"This network would have {self.parameters:,} parameters, and the limit is "
                f"{MOST_PARAMETERS:,}. Use fewer or narrower layers, or the preset 'shared'."
            )

    def weight_shapes(self) -> dict[str, tuple[int, ...]]:
        """Return the shape of each of the network's parameters, layer axis first."""
        x = 1 if self.tied else self.unknowns
        z, v = self.hidden_width * x, self.state_width * x
        shapes = {"w1": (z, 3 * x + v), "b1": (z,), "w2": (x, z), "b2": (x,)}
        shapes |= {"w3": (v, z), "b3": (v,)}
        return {name: (self.layers, *shape) for name, shape in {**shapes, "t": ()}.items()}

    @property
    def parameters(self) -> int:
        """The number of trained values."""
        return sum(map(math.prod, self.weight_shapes().values()))

    @property
    def has_kernel(self) -> bool:
        """Whether a CPU detects with `detnet_kernel`."""
        return self.tied and self.parameters <= MOST_TRACED_WEIGHTS * self.layers
