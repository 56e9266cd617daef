"""A trained DetNet as a value, and as a file that loads without unpickling and without torch.

The file is a NumPy .npz archive: `header` (JSON text with the format version and the spec), the
weights under their names, and the training log. A checkpoint adds Adam's `moments`.
"""

import io
import json
import logging
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from mimo.errors import SpecError
from mimo.learning.spec import TrainingSpec
from mimo.link.spec import Link
from mimo.stats.draws import fingerprint

if TYPE_CHECKING:
    from torch import Tensor

    from mimo.learning.networks.detnet import DetNet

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
    def label(self) -> str:
        """The name for tables and plots."""
        return self.spec.label

    @property
    def settings(self) -> dict[str, Any]:
        """What to store beside its counts."""
        spec = self.spec
        origin = {"preset": spec.preset, "model_id": spec.model_id, "steps": self.step}
        return origin | asdict(spec.architecture)

    @cached_property
    def fingerprint(self) -> str:
        """A hash of all that changes its decisions."""
        weights = (self.weights[name].tobytes() for name in sorted(self.weights))
        return fingerprint(asdict(self.spec.architecture), *weights)

    def check(self, link: Link) -> None:
        """Refuse other antennas or another constellation. Another channel model is only noted."""
        own = self.link
        if (link.tx, link.rx, link.modulation) != (own.tx, own.rx, own.modulation):
            raise SpecError(
                f"This DetNet was trained for {own}, and cannot serve {link}. Drop the link's "
                "flags, or give the same ones to `mimo detnet train`."
            )
        if link.for_part("train") != own:
            log.warning("This DetNet was trained for %s, and is being tested on %s.", own, link)

    def network(self) -> "DetNet":
        """Build the torch module, on the CPU."""
        import torch

        from mimo.learning.networks.detnet import DetNet

        network = DetNet(self.spec.architecture, torch.Generator())
        network.load_state_dict({name: torch.tensor(each) for name, each in self.weights.items()})
        return network

    def detector(
        self, link: Link, device: str
    ) -> Callable[["Tensor", "Tensor", "Tensor"], "Tensor"]:
        """Return a function from H'H, H'y and the noise variance to estimates, batch axis first."""
        estimate = self.network().to(device).frozen()
        return lambda gram, matched, noise_variance: estimate(gram, matched)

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
                header = json.loads(archive["header"].item())
                if (version := header["format_version"]) == FORMAT_VERSION:
                    return cls._parse(header, dict(archive))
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
        shapes = spec.architecture.weight_shapes()
        for name, shape in shapes.items():
            if arrays[name].shape != shape or not np.isfinite(arrays[name]).all():
                raise ValueError(f"{name} should hold finite numbers, in the shape {shape}.")
        weights = {name: arrays[name] for name in shapes}
        history = dict(zip(header["logged_steps"], arrays["history"], strict=True))
        return cls(spec, header["step"], header["seconds"], weights, history, arrays.get("moments"))
