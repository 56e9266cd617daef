"""A trained network as a value, and as a file that loads without unpickling and without torch.

The file is a NumPy .npz archive: `header` (JSON text with the format version and the spec), the
weights under their names, and the training log. A checkpoint adds its optimiser's `moments`.
Of a user's network, the file holds only the name and a hash.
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
    import torch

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
        moments: The optimiser's state, while training is unfinished.
        ep_ber: EP's BER on the vectors of that log, once training is finished.
    """

    spec: TrainingSpec
    step: int
    seconds: float
    weights: dict[str, Floats] = field(repr=False)
    history: dict[int, Floats] = field(repr=False)
    moments: dict[str, NDArray[Any]] = field(default_factory=dict, repr=False)
    ep_ber: float | None = None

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
        code = [self.spec.own.attribute, self.spec.own.code_hash] if self.spec.own else []
        return fingerprint(vars(self.spec.architecture), *code, *weights)

    def check(self, link: Link) -> None:
        """Refuse other antennas or another constellation. Another channel model is only noted."""
        own = self.link
        is_resized = (link.tx, link.rx, link.modulation) != (own.tx, own.rx, own.modulation)
        # A user's network gets y and h, which are real on some links and complex on others.
        if is_resized or (self.spec.own and link.parts != own.parts):
            raise SpecError(
                f"This model was trained for {own}, and cannot serve {link}. Drop the link's "
                "flags, or give the same ones to `mimo train`."
            )
        if link.for_part("train") != own:
            log.warning("This model was trained for %s, and is being tested on %s.", own, link)

    def network(self) -> Any:
        """Build the torch module, on the CPU. A user's is an instance of their own class."""
        return self.restored().module.eval() if self.spec.own else self.restored()

    def restored(self, device: "torch.device | str" = "cpu") -> Any:
        """Build the `Network` that holds these weights."""
        import torch

        network = self.spec.untrained(device)
        try:
            network.load_state_dict({key: torch.tensor(each) for key, each in self.weights.items()})
        except RuntimeError as error:
            reason = " ".join(str(error).split())
            raise SpecError(f"The weights do not fit {self.label}. {reason:.300}") from None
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
            "ep_ber": self.ep_ber,
        }
        arrays: dict[str, Any] = {**self.weights, "history": list(self.history.values())}
        arrays |= self.moments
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
                f"'{name}' is damaged, or is not a model from `mimo train`. Copy it again, "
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
        moments = {key: arrays.pop(key) for key in list(arrays) if key.split(".")[0] == "moments"}
        shapes = {name: each.shape for name, each in arrays.items() if np.isfinite(each).all()}
        expected = getattr(spec.architecture, "weight_shapes", shapes.copy)
        # A user's network may hold infinities on purpose, as in an attention mask.
        if not spec.own and (shapes != expected() or len(shapes) < len(arrays)):
            raise ValueError(f"The weights should be finite, and have the shapes {expected()}.")
        step, seconds = header["step"], header["seconds"]
        return cls(spec, step, seconds, arrays, history, moments, header.get("ep_ber"))
