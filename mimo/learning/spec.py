"""What a DetNet is and how it is trained, as plain values. Nothing here imports torch."""

import math
from dataclasses import asdict, dataclass, fields, replace
from typing import Any, Literal

import numpy as np

from mimo.errors import SpecError
from mimo.link.sampler import Draw
from mimo.link.spec import Link
from mimo.stats.draws import fingerprint

Preset = Literal["shared", "lecture"]
Schedule = Literal["cosine", "constant"]

ALGORITHM_VERSION = 1  # Raise it when the same spec would train a different model.
MOST_PARAMETERS = 200_000_000


@dataclass(frozen=True)
class Architecture:
    """The shape of a network. The defaults are those of the `shared` preset.

    Attributes:
        unknowns: K, the real amplitudes to decide: tx for BPSK, 2 tx for QAM.
        levels: How many values each can take: 2, 4 or 8.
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


@dataclass(frozen=True)
class Recipe:
    """How a network is trained. The defaults are those of the `shared` preset.

    Attributes:
        batch: Vectors in one step, over all workers together.
        schedule: `cosine` warms up and then decays to zero.
        clip: The largest norm of the gradient, if there is one.
        yardstick: What each vector's squared error is divided by: that of zero forcing, or the
            noise variance, which needs no solve and has no heavy tail on small links.
    """

    steps: int = 1000
    batch: int = 256
    learning_rate: float = 2e-2
    schedule: Schedule = "cosine"
    clip: float | None = 1.0
    yardstick: Literal["zf", "noise"] = "noise"

    def __post_init__(self) -> None:
        for name in "steps", "batch", "learning_rate":
            if not 0 < getattr(self, name) < math.inf:
                raise SpecError(f"{name}={getattr(self, name)} should be a positive number.")

    def rate_at(self, step: int) -> float:
        """Return the learning rate of a step, counted from 0."""
        if self.schedule == "constant":
            return self.learning_rate
        warmth = min((step + 1) / min(30, self.steps / 10), 1)
        return self.learning_rate * warmth * (1 + math.cos(math.pi * step / self.steps)) / 2


PRESETS: dict[Preset, tuple[dict[str, Any], Recipe]] = {
    "shared": ({}, Recipe()),
    "lecture": ({"layers": 90, "tied": False}, Recipe(10_000, 5000, 1e-3, "constant", None, "zf")),
}


@dataclass(frozen=True)
class TrainingSpec:
    """All that decides a model, up to the luck of training.

    Attributes:
        snr_db: Each training vector has an SNR drawn uniformly between these two.
    """

    link: Link
    architecture: Architecture
    recipe: Recipe
    snr_db: tuple[float, float]
    seed: int = 0

    @classmethod
    def of(
        cls,
        preset: Preset,
        link: Link,
        snr_db: tuple[float, float] | None = None,
        seed: int = 0,
        **changes: Any,
    ) -> "TrainingSpec":
        """Apply a preset to a link. `changes` are fields of Architecture or Recipe.

        Example:
            >>> spec = TrainingSpec.of("shared", Link(16, 32, "16qam"), layers=12)
            >>> spec.label, spec.snr_db, spec.architecture.parameters
            ('DetNet shared (our own variant)', (11.0, 18.0), 912)
        """
        shape, recipe = PRESETS[preset]
        shaping = {field.name for field in fields(Architecture)} & changes.keys()
        shape = shape | {name: changes.pop(name) for name in shaping}
        architecture = Architecture(link.dimensions, link.constellation.size, **shape)
        link = link.for_part("train")
        low, high = snr_db or usual_snr_db(link)
        return cls(link, architecture, replace(recipe, **changes), (float(low), float(high)), seed)

    @property
    def preset(self) -> Preset:
        """The preset that this spec started from."""
        return "shared" if self.architecture.tied else "lecture"

    @property
    def label(self) -> str:
        """The name for tables and plots, which says when the network is not the published one."""
        return "DetNet shared (our own variant)" if self.architecture.tied else "DetNet lecture"

    @property
    def model_id(self) -> str:
        """A hash of the spec, without the place of any channel file."""
        return fingerprint(ALGORITHM_VERSION, self.to_json() | {"link": self.link.key})

    def to_json(self) -> dict[str, Any]:
        """Describe the spec in JSON values."""
        return {
            "link": self.link.to_json(),
            "architecture": asdict(self.architecture),
            "recipe": asdict(self.recipe),
            "snr_db": list(self.snr_db),
            "seed": self.seed,
        }

    @classmethod
    def from_json(cls, plain: dict[str, Any]) -> "TrainingSpec":
        """Undo `to_json`."""
        link, (low, high) = Link.from_json(plain["link"]), plain["snr_db"]
        architecture, recipe = Architecture(**plain["architecture"]), Recipe(**plain["recipe"])
        return cls(link, architecture, recipe, (low, high), plain["seed"])


def usual_snr_db(link: Link) -> tuple[float, float]:
    """Return a range of SNRs over which a good detector goes from many errors to few.

    It is the notebook's 7 to 13 dB, moved so that the noise is as large against the distance
    between levels as it is there. Links with few spare receive antennas fade more deeply, and
    get up to 10 dB more at the top.

    Example:
        >>> usual_snr_db(Link(30, 60, "bpsk", detnet=True)), usual_snr_db(Link(4, 4, "16qam"))
        ((7, 13), (14, 30))
    """
    ones = np.ones((link.tx, 1))
    typical = Draw(link, sent=ones, channel=np.eye(link.tx)[..., None], noise=ones)
    shift = round(10 * math.log10(typical.noise_at_0_db()[0]))
    diversity = max(link.rx - link.tx + 1, 1)
    return 7 + shift, 13 + shift + min(24 // diversity, 10)
