"""Links and detectors for users' own programs, named as on the command line."""

from typing import Any, Unpack

from mimo.detection.plugins.plugin import Plugin
from mimo.detection.receiver import Output, Receiver
from mimo.errors import SpecError
from mimo.link.spec import Link
from mimo.studies.detection.detectors import Trained, resolve_detector
from mimo.studies.detection.links import LinkFlags, resolve_link
from mimo.studies.framework.study import checked


@checked
def make_link(link: Any = None, **flags: Unpack[LinkFlags]) -> Link:  # type: ignore[misc]
    """Return the link that the LINK flags of `mimo detect` describe.

    Example:
        >>> str(make_link(tx=2, rx=8, modulation="16qam")), make_link("detnet").rx
        ('2x8 16qam, i.i.d. Rayleigh', 60)
    """
    every: Any = {"link": link, **flags}
    return resolve_link(**every)


@checked
def detector(name: Any, link: Any = None, *, output: Output = "symbols") -> Receiver:
    """Return a baseline or a trained model as a function of y, h and noise_variance.

    Args:
        name: A baseline such as ep:iterations=5, or a model's name or path.
        link: A `Link`, or the name of one. A model brings its own.
        output: The nearest symbols, their bits, the estimates before they are rounded, or the
            bits' LLRs. For LLRs, a detector that takes priors also has the parameter `priors`.
    """
    found = resolve_detector(name)
    if isinstance(found, Plugin):
        raise SpecError(f"'{found.label}' is neither a baseline nor a model. Call it directly.")
    if link is not None:
        chosen = resolve_link(link=link)
    elif isinstance(found, Trained):
        chosen = found.model.link
    else:
        raise SpecError(f"Detector '{name}' needs a link, such as mimo.make_link(tx=4, rx=8).")
    serving = found.serving_soft if output == "llrs" else found.serving
    return Receiver(serving(chosen), chosen, output)
