"""The built-in networks, one to a file, and the list of them, which imports no torch."""

from collections.abc import Callable
from functools import partial
from types import SimpleNamespace
from typing import Any, NamedTuple

from mimo.learning.hyperparameters import Hyperparameters
from mimo.learning.networks.detnet_architecture import Architecture
from mimo.learning.snr_range import iid_snr_db, usual_snr_db
from mimo.link.spec import Link


class Listing(NamedTuple):
    """All that is needed to name a network's models and find them again.

    Attributes:
        module: The `Network`, as package.file:Class. It is called with its architecture.
        label: The name for tables and plots, which says if the network is not the published one.
        settings: Its default sizes. Its architecture has these, `unknowns` and `levels`.
        architecture: What holds them. It may check them, and tell its `weight_shapes()`.
        large: Whether its matrix products gain from threads and from a GPU's tensor cores.
        is_soft: Whether it has `logits`, and so gives LLRs.
        snr_db: Its default range of training SNRs on a link.
    """

    module: str
    label: str
    settings: dict[str, Any]
    hyperparameters: Hyperparameters = Hyperparameters()
    architecture: Callable[..., Any] = SimpleNamespace
    large: bool = False
    is_soft: bool = False
    snr_db: Callable[[Link], tuple[float, float]] = usual_snr_db


# DetNet gains nothing from a range that follows the channel, and its models' ids hash the range.
_detnet = partial(
    Listing, "mimo.learning.networks.detnet:DetNet", architecture=Architecture, snr_db=iid_snr_db
)
_NOTEBOOK = Hyperparameters(10_000, 5000, 1e-3, "constant", clip=None, normalizer="zf")

# A name is NETWORK or NETWORK-PRESET.
NETWORKS = {
    "detnet-shared": _detnet("DetNet shared (our own variant)", {}),
    "detnet-lecture": _detnet(
        "DetNet lecture", {"layers": 90, "tied": False}, _NOTEBOOK, large=True
    ),
    "oampnet2": Listing(
        "mimo.learning.networks.oampnet2:OampNet2",
        "OAMP-Net2 (projected residual)",
        {"layers": 10},
        Hyperparameters(steps=300, batch=128),
        is_soft=True,
    ),
    "mmnet": Listing(
        "mimo.learning.networks.mmnet:MmNet",
        "MMNet-iid (projected residual)",
        {"layers": 10},
        Hyperparameters(steps=1000, batch=128, learning_rate=0.05),
        is_soft=True,
    ),
    "gepnet": Listing(
        "mimo.learning.networks.gepnet:GepNet",
        "GEPNet (our compact variant)",
        {"layers": 10, "state": 24, "message": 8},
        Hyperparameters(steps=1000, batch=128, learning_rate=0.01, clip=0.25, hard=0.75),
        is_soft=True,
    ),
}
