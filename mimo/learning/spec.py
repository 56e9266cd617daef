"""Which network is trained, for which link and how, as plain values. Nothing here imports torch."""

from dataclasses import asdict, dataclass, fields, replace
from pkgutil import resolve_name
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

from mimo.learning.hyperparameters import Hyperparameters
from mimo.learning.networks import NETWORKS, Listing
from mimo.learning.own.source import Source
from mimo.learning.snr_range import usual_snr_db
from mimo.link.spec import Link
from mimo.stats.draws import block_key, fingerprint

if TYPE_CHECKING:
    import torch

    from mimo.learning.network import Network

ALGORITHM_VERSION = 1  # Raise it when the same spec would train a different model.
OWN_HYPERPARAMETERS = Hyperparameters(learning_rate=5e-3)


@dataclass(frozen=True)
class TrainingSpec:
    """All that decides a model, up to the luck of training.

    Attributes:
        network: Its name in `NETWORKS`, or that of a user's class.
        architecture: Its sizes, or the settings of a user's class, as attributes.
        snr_db: Each training vector has an SNR drawn uniformly between these two.
        own: Where a user's class is.
    """

    network: str
    link: Link
    architecture: Any
    hyperparameters: Hyperparameters
    snr_db: tuple[float, float]
    seed: int = 0
    own: Source | None = None

    @classmethod
    def of(
        cls,
        network: str,
        link: Link,
        snr_db: tuple[float, float] | None = None,
        seed: int = 0,
        **changes: Any,
    ) -> "TrainingSpec":
        """Apply a network's defaults to a link. `changes` are its sizes or hyperparameters.

        Example:
            >>> spec = TrainingSpec.of("detnet-shared", Link(16, 32, "16qam"), layers=12)
            >>> spec.listing.label, spec.snr_db, spec.architecture.parameters
            ('DetNet shared (our own variant)', (11.0, 18.0), 912)
        """
        listing, link = NETWORKS[network], link.for_part("train")
        names = {field.name for field in fields(Hyperparameters)} & changes.keys()
        chosen = replace(listing.hyperparameters, **{name: changes.pop(name) for name in names})
        sizes = {"unknowns": link.dimensions, "levels": link.constellation.size}
        architecture = listing.architecture(**sizes | listing.settings | changes)
        low, high = snr_db or listing.snr_db(link)
        return cls(network, link, architecture, chosen, (float(low), float(high)), seed)

    @classmethod
    def of_own(
        cls,
        source: Source,
        settings: dict[str, Any],
        link: Link,
        snr_db: tuple[float, float] | None = None,
        seed: int = 0,
        **changes: Any,
    ) -> "TrainingSpec":
        """Do the same for a user's class. `changes` are hyperparameters."""
        link, name = link.for_part("train"), source.attribute.rpartition(".")[2]
        chosen, (low, high) = replace(OWN_HYPERPARAMETERS, **changes), snr_db or usual_snr_db(link)
        architecture = SimpleNamespace(**settings)
        return cls(name, link, architecture, chosen, (float(low), float(high)), seed, source)

    @property
    def listing(self) -> Listing:
        if self.own:
            settings = ",".join(f"{key}={value}" for key, value in vars(self.architecture).items())
            return Listing("", f"{self.own}:{settings}".removesuffix(":"), {}, OWN_HYPERPARAMETERS)
        return NETWORKS[self.network]

    @property
    def preset(self) -> str:
        return self.network.partition("-")[2]

    @property
    def model_id(self) -> str:
        """A hash of the spec, without the place of any channel file or code."""
        code = {"own": [str(self.own), self.own.code_hash]} if self.own else {}
        return fingerprint(ALGORITHM_VERSION, self.to_json() | {"link": self.link.key} | code)

    def seed_of(self, block: int, stream: str) -> int:
        """The seed of one of its streams of random numbers."""
        return int(block_key(self.seed, self.link.key, "train", block, stream)[0])

    def untrained(self, device: "torch.device | str" = "cpu") -> "Network":
        """Build the torch module, and leave torch's global generators as they were."""
        import torch

        from mimo.learning.own.network import OwnNetwork
        from mimo.learning.randomness import own_generators, seed_generators

        with own_generators(device := torch.device(device)):
            seed_generators(self.seed_of(0, "weights"), device)
            if self.own:
                return OwnNetwork(self.own.code, self.link, device)
            network: Network = resolve_name(self.listing.module)(self.architecture)
        return network.to(device)

    def to_json(self) -> dict[str, Any]:
        """Describe the spec in JSON values, under the keys that ids and files have always had."""
        recipe = asdict(self.hyperparameters)
        recipe["yardstick"] = recipe.pop("normalizer")
        if not recipe["hard"]:
            del recipe["hard"]
        plain = {"link": self.link.to_json(), "architecture": vars(self.architecture)}
        plain |= {"recipe": recipe, "snr_db": list(self.snr_db), "seed": self.seed}
        if self.own:
            return plain | {"network": self.network, "own": self.own.to_json()}
        return plain if _network_of(plain) == self.network else plain | {"network": self.network}

    @classmethod
    def from_json(cls, plain: dict[str, Any]) -> "TrainingSpec":
        """Undo `to_json`."""
        network, recipe, (low, high) = _network_of(plain), dict(plain["recipe"]), plain["snr_db"]
        chosen = Hyperparameters(normalizer=recipe.pop("yardstick"), **recipe)
        link, sizes = Link.from_json(plain["link"]), plain["architecture"]
        own = Source.from_json(plain["own"]) if "own" in plain else None
        architecture = (SimpleNamespace if own else NETWORKS[network].architecture)(**sizes)
        return cls(network, link, architecture, chosen, (low, high), plain["seed"], own)


def _network_of(plain: dict[str, Any]) -> str:
    """Return the network of a spec in JSON. The format's first two go without a name."""
    first = "detnet-shared" if plain["architecture"].get("tied") else "detnet-lecture"
    return str(plain.get("network", first))
