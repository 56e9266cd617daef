"""A trained network as a value, and as a file that loads without unpickling and without torch.

The file is a NumPy .npz archive: `header` (JSON text with the format version and the spec), the
weights under their names, and the training log. A checkpoint adds Adam's `moments`.
"""

import io
import json
import logging
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from mimo.errors import SpecError
from mimo.learning.spec import TrainingSpec
from mimo.link.spec import Link
from mimo.stats.draws import fingerprint

if TYPE_CHECKING:
    from mimo.learning.network import Network

FORMAT_VERSION = 1

log = logging.getLogger(__name__)

Floats = NDArray[np.float32]


class DamagedModel(SpecError):
    """A file does not hold a model."""


@dataclass(frozen=True, eq=False)
class Model:
    """A network's weights after `step` steps of training.

    Attributes:
        seconds: The time that those steps took.
        history: For each logged step, every layer's loss and BER, shape (2, layers).
        moments: Adam's two running means, shape (2, parameters), while training is unfinished.
    """

    spec: TrainingSpec
    step: int
    seconds: float
    weights: dict[str, Floats] = field(repr=False)
    history: dict[int, Floats] = field(repr=False)
    moments: Floats | None = field(default=None, repr=False)

    @property
    def link(self) -> Link:
        """The link that it was trained on."""
        return self.spec.link

    @property
    def kind(self) -> str:
        """The network's name without its preset, for the `detector` column."""
        return self.spec.network.partition("-")[0]

    @property
    def label(self) -> str:
        """The name for tables and plots."""
        return self.spec.listing.label

    @property
    def settings(self) -> dict[str, Any]:
        """What to store beside its counts."""
        spec = self.spec
        origin = {"preset": spec.preset, "model_id": spec.model_id, "steps": self.step}
        return {**origin, **vars(spec.architecture)}

    @cached_property
    def fingerprint(self) -> str:
        """A hash of all that changes its decisions."""
        weights = (self.weights[name].tobytes() for name in sorted(self.weights))
        return fingerprint(vars(self.spec.architecture), *weights)

    def check(self, link: Link) -> None:
        """Refuse other antennas or another constellation. Another channel model is only noted."""
        own = self.link
        if (link.tx, link.rx, link.modulation) != (own.tx, own.rx, own.modulation):
            raise SpecError(
                f"This model was trained for {own}, and cannot serve {link}. Drop the link's "
                "flags, or give the same ones to `mimo detnet train`."
            )
        if link.for_part("train") != own:
            log.warning("This model was trained for %s, and is being tested on %s.", own, link)

    def network(self) -> "Network":
        """Build the torch module, on the CPU."""
        import torch

        network = self.spec.untrained()
        network.load_state_dict({name: torch.tensor(each) for name, each in self.weights.items()})
        return network

    def to_bytes(self) -> bytes:
        """Return the model's file."""
        header = {
            "format_version": FORMAT_VERSION,
            "label": self.label,
            "spec": self.spec.to_json(),
            "step": self.step,
            "seconds": self.seconds,
            "logged_steps": list(self.history),
        }
        arrays: dict[str, Any] = {**self.weights, "history": list(self.history.values())}
        if self.moments is not None:
            arrays["moments"] = self.moments
        file = io.BytesIO()
        np.savez(file, header=json.dumps(header), **arrays)
        return file.getvalue()

    @classmethod
    def from_bytes(cls, content: bytes, name: str) -> "Model":
        """Read a model's file. `name` is what messages call it."""
        try:
            with np.load(io.BytesIO(content), allow_pickle=False) as archive:
                arrays = dict(archive)
                header = json.loads(arrays.pop("header").item())
                if (version := header["format_version"]) == FORMAT_VERSION:
                    return cls._parse(header, arrays)
        except Exception as error:  # zipfile and NumPy meet broken bytes with a dozen kinds.
            raise DamagedModel(
                f"'{name}' is damaged, or is not a model from `mimo detnet train`. Copy it again, "
                "or train a new one."
            ) from error
        raise SpecError(
            f"'{name}' has model format {version}, and this mimo reads format {FORMAT_VERSION}. "
            "Upgrade mimo, or train a new model."
        )

    @classmethod
    def _parse(cls, header: dict[str, Any], arrays: dict[str, Floats]) -> "Model":
        spec = TrainingSpec.from_json(header["spec"])
        history = dict(zip(header["logged_steps"], arrays.pop("history"), strict=True))
        moments = arrays.pop("moments", None)
        shapes = {name: each.shape for name, each in arrays.items() if np.isfinite(each).all()}
        expected = getattr(spec.architecture, "weight_shapes", shapes.copy)()
        if shapes != expected or len(shapes) < len(arrays):
            raise ValueError(f"The weights should be finite, and have the shapes {expected}.")
        return cls(spec, header["step"], header["seconds"], arrays, history, moments)
