"""What channel models are called in stored columns and in sentences."""

import re

from mimo.link.channels.models import MODELS
from mimo.link.spec import CHANNEL_WORDS, Link

RAYLEIGH = "rayleigh"
# The settings at which a model is Rayleigh fading, so that a sweep of them can start there.
RAYLEIGH_AT = {"rician_k": ("rician", 0.0), "nakagami_m": ("nakagami", 1.0)}


def code_channel_name(link: Link) -> str:
    """Return the `channel` column of a code's results."""
    return RAYLEIGH if link.channel == "iid" else link.channel_name


def model_name(channel: str) -> str:
    """Return the model of a stored `channel`. Correlation is a setting, and so no other model.

    Example:
        >>> model_name("kronecker(0, 0.5)"), model_name("rician:k=3")
        ('rayleigh', 'rician')
    """
    name = channel if channel.startswith("file(") else re.split("[:(]", channel)[0]
    return RAYLEIGH if name in ("iid", "kronecker") else name


def is_fading(model: str | None) -> bool:
    """Whether H is random under the model of this name, as far as the name tells."""
    return model not in MODELS or MODELS[model].fades


def model_words(model: str | None, is_uncorrelated: bool = False) -> str:
    """Write a model's name as it stands in a sentence."""
    if model == RAYLEIGH and is_uncorrelated:
        return CHANNEL_WORDS["iid"]
    if model in (RAYLEIGH, "rician", "nakagami"):
        return model.capitalize()
    if model and re.fullmatch("[tc]dl-.|awgn", model):
        return model.upper()
    return CHANNEL_WORDS.get(model or "", model or "")
