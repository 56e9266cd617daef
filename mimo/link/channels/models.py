"""The list of channel models."""

from functools import cache

from mimo.errors import SpecError
from mimo.link.channels.awgn import Awgn
from mimo.link.channels.cdl import CDL_MODELS
from mimo.link.channels.fixed import Fixed
from mimo.link.channels.kronecker import Kronecker
from mimo.link.channels.measured import Measured
from mimo.link.channels.model import ChannelModel
from mimo.link.channels.nakagami import Nakagami
from mimo.link.channels.rayleigh import Rayleigh
from mimo.link.channels.rician import Rician
from mimo.link.channels.tdl import TDL_MODELS
from mimo.settings import with_settings

_FLAT = Rayleigh, Kronecker, Awgn, Fixed, Measured, Rician, Nakagami
MODELS: dict[str, type[ChannelModel]] = {
    model.name: model for model in (*_FLAT, *TDL_MODELS, *CDL_MODELS)
}


@cache
def parse_model(text: str) -> ChannelModel:
    """Return the model that a name, with any settings, stands for."""
    name, _, listed = text.partition(":")
    name = name.strip().lower()
    if (kind := MODELS.get(Rayleigh.name if name == "rayleigh" else name)) is None:
        named = ", ".join(each for each in MODELS if each != Measured.name)
        raise SpecError(f"Unknown channel '{text}'. Use one of {named}.")
    model: ChannelModel = with_settings(kind, listed, "Channel")
    return model
