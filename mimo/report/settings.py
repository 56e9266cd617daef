"""The settings of a link, a detector and a model's training, each as a column of its own."""

import json
from collections.abc import Collection

from mimo.batch.job import Row
from mimo.batch.storage.folder import Folder, MissingFile
from mimo.errors import SpecError
from mimo.learning.model import Model
from mimo.link.names import model_name
from mimo.link.spec import OPTIONAL_SETTINGS, Link

TRAINING_SETTINGS = (
    "training_seed", "batch", "learning_rate", "schedule", "training_link", "training_snr",
)  # fmt: skip
_NOT_GIVEN = {name: getattr(Link, name) for name in OPTIONAL_SETTINGS}


def link_settings(channel: str, stored: str | None) -> Row:
    """Spread the column `link_settings`, which users' own tables lack, and name the model.

    Correlation is a setting, so the Kronecker model and its first point are both `rayleigh`.

    Example:
        >>> found = link_settings("kronecker(0, 0.5)", '{"rx_correlation": 0.5}')
        >>> found["channel_model"], found["tx_correlation"], found["rx_correlation"]
        ('rayleigh', 0.0, 0.5)
    """
    if stored is None:
        return {"channel_model": channel}
    return {"channel_model": model_name(channel)} | _NOT_GIVEN | dict(json.loads(stored))


def detector_settings(stored: str, taken: Collection[str]) -> Row:
    """Spread the column `settings`. A name that another column has taken gets a prefix."""
    return {
        f"setting_{name}" if name in taken else name: (
            value if isinstance(value, int | float | str) else json.dumps(value)
        )
        for name, value in json.loads(stored).items()
    }


def training_settings(folder: Folder, model_ids: Collection[object]) -> dict[str, Row]:
    """How each of these models was trained, if the folder holds its file."""
    found = {}
    for name in folder.names("models") if model_ids else ():
        if (model_id := name.removesuffix(".npz").rpartition("-")[2]) in model_ids:
            try:
                spec = Model.from_bytes(folder.read(f"models/{name}"), name).spec
            except (SpecError, MissingFile):  # Its curves are sound without it.
                continue
            recipe, snr = spec.hyperparameters, "{:g}:{:g}".format(*spec.snr_db)
            values = (
                spec.seed,
                recipe.batch,
                recipe.learning_rate,
                recipe.schedule,
                _link(spec.link),
            )
            found[model_id] = dict(zip(TRAINING_SETTINGS, (*values, snr), strict=True))
    return found


def _link(link: Link) -> str:
    knowledge = (f"{name}={v:g}" for name in ("csi_error", "pilots") if (v := getattr(link, name)))
    return ", ".join([f"{link.tx}x{link.rx} {link.modulation}", link.channel_name, *knowledge])
