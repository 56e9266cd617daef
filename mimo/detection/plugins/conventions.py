"""Other libraries' conventions: how a detector is told of the noise, and what it may return.

Scored as it stands, a good detector that follows other conventions looks like a bad one.
"""

import re
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mimo.kernels.arrays import Array, namespace
from mimo.link.spec import Link

NoiseMeasure = Callable[[Array, Any], Array]  # From the variance and the SNR in dB.

_SQUARED = r"var|pow|sq|(sigma|std|sig|σ)_?[a-z]*_?2"  # noqa: RUF001
_DEVIATION = r"sigma|std|deviation|^sig$|(^|_)sd($|_)|rms|σ|noise_?(amp|dev|scale)"  # noqa: RUF001
_MEASURES: dict[str, NoiseMeasure | None] = {
    r"snr_?(in_)?db": lambda variance, snr_db: 0 * variance + snr_db,
    r"snr_?(lin|ratio)": lambda variance, snr_db: 0 * variance + 10 ** (snr_db / 10),
    r"si?nr|to_?noise|e[bs]_?(over_?)?n[0o]|^rho$|_dbm?$|^inv|_inv|precision|^log_": None,
    r"sqrt|root": lambda variance, _: variance**0.5,
    rf"{_SQUARED}|^n_?[0o]$": lambda variance, _: variance,
    _DEVIATION: lambda variance, _: variance**0.5,
}


class Misfit(ValueError):
    """A detector does not follow the conventions. The message goes on from its name."""


def noise_measure(parameter: str) -> NoiseMeasure:
    """What the parameter of this name is given. Unless its name says otherwise, the variance.

    Example:
        >>> names = "noise_sigma", "sigma2", "SNR_dB", "v"
        >>> [noise_measure(name)(np.array(0.25), 6.0).item() for name in names]
        [0.5, 0.25, 6.0, 0.25]
    """
    for pattern, measure in _MEASURES.items():
        if re.search(pattern, parameter.lower()):
            if measure is None:
                raise Misfit(
                    f"has a parameter '{parameter}', whose name leaves open what it should be "
                    "given. Call it noise_variance, noise_std, snr_db or snr_linear"
                )
            return measure
    return lambda variance, _: variance


def names_noise(parameter: str) -> bool:
    """Whether a parameter's name says that it is about the noise, in whatever unit."""
    patterns = *_MEASURES, r"noise|^_*(n?v|s2?|n|_)$"
    return any(re.search(pattern, parameter.lower()) for pattern in patterns)


def to_real_model(y: Array, h: Array, variance: Array, link: Link) -> tuple[Array, Array, Array]:
    """Stack real parts above imaginary ones. BPSK has no imaginary parts to find."""
    join = namespace(y).concatenate
    blocks = join([join([h.real, -h.imag], 2), join([h.imag, h.real], 2)], 1)
    return join([y.real, y.imag], 1), blocks[..., : link.dimensions], variance / 2


def read_estimates(result: NDArray[Any], link: Link, count: int, real_model: bool) -> NDArray[Any]:
    """Return a detector's result as symbols, shape (count, tx), or say what else it is."""
    stacked = real_model and link.dimensions > link.tx
    shape, axis = (count, link.dimensions if stacked else link.tx), "2 tx" if stacked else "tx"
    if result.shape not in (shape, (*shape, 1)):
        raise Misfit(
            f"returned shape {result.shape}, not (batch, {axis}) = {shape}"
            + _explain_shape(result, link, count)
        )
    kinds = "if" if stacked else "ifc" if link.modulation == "bpsk" else "c"
    if result.dtype.kind not in kinds:
        are_numbers = result.dtype.kind in "biuf" and _are_indices(result)
        raise Misfit(
            f"returned {result.dtype} values, not estimates of "
            f"{'the real and imaginary parts of ' * stacked}{link.modulation} symbols"
            + (f". {_INDICES}" if are_numbers else "")
        )
    result = result.reshape(shape)
    if not stacked:
        return result
    with np.errstate(invalid="ignore"):
        return np.asarray(result[:, : link.tx] + 1j * result[:, link.tx :])


_INDICES = (
    "They look like bits or the numbers of symbols. Take a parameter `constellation`, and return "
    "the symbols themselves, as in constellation[numbers]"
)


def _explain_shape(result: NDArray[Any], link: Link, count: int) -> str:
    if result.shape[:1] != (count,) or result.dtype.kind == "c":
        return ""
    width, constellation = result.size // count, link.constellation
    is_binary = np.isin(result, (0, 1)).all()
    if width == 2 * link.tx == link.dimensions and not is_binary:
        return (
            ". If those are real and imaginary parts, declare the real model with the attribute "
            "`real_model = True`, or the setting file.py:name:real_model=true"
            + f". If they are LLRs, give them the shape (batch, {link.tx}, 2)"
            * (width == link.bits)
        )
    if width in (link.bits, link.tx * 2**constellation.bits, link.dimensions * constellation.size):
        return (
            ". That fits bits, their log-likelihood ratios or the probabilities of symbols. "
            f"Return the symbols themselves, or LLRs of shape (batch, {link.tx}, "
            f"{constellation.bits}), or a logit for each entry of a parameter `constellation`"
        )
    return ""


def _are_indices(values: NDArray[Any]) -> bool:
    """Whether they are whole, not negative and not all the same, as no constellation is."""
    return bool((values >= 0).all() and (values % 1 == 0).all() and values.min() < values.max())


def require_unit_symbols(trials: Sequence[tuple[NDArray[Any], NDArray[Any]]], link: Link) -> None:
    """Refuse estimates of frames without noise that are right but for a convention.

    Estimates that no convention explains pass, however bad they are.

    Args:
        trials: Estimates and the symbols that were sent, at several SNRs. If one trial is right,
            a wrong scale in another is only the bias of a regularised detector.
    """
    if not any(is_right(estimates, sent, link) for estimates, sent in trials):
        for estimates, sent in trials:
            _refuse_conventions(estimates, sent, link)


def is_right(read: NDArray[Any], sent: NDArray[Any], link: Link, within: float = 0.25) -> bool:
    """Within this share of the way to a boundary, for most symbols."""
    return bool(np.mean(np.abs(read - sent) * link.constellation.amplitude < within) > 0.7)


def _refuse_conventions(estimates: NDArray[Any], sent: NDArray[Any], link: Link) -> None:
    constellation = link.constellation
    amplitude, is_multilevel = constellation.amplitude, constellation.size > 2
    parts = np.stack([estimates.real, estimates.imag][: constellation.components])
    fits = partial(is_right, sent=sent, link=link)

    if _are_indices(parts):
        raise Misfit(f"returned only whole numbers from 0 up. {_INDICES}")
    agreement = np.mean((parts[0] > 0.5) == (sent.real > 0))
    if parts.min() >= 0 and parts.max() <= 1 and abs(agreement - 0.5) > 0.3:
        raise Misfit(
            "returned values from 0 to 1, which look like the probabilities of bits. Return "
            "estimates of the symbols, such as 2p - 1 where p is the probability of +1"
        )
    are_levels = np.isin(parts.round(4), constellation.levels).all() and parts.min() < parts.max()
    if is_multilevel and (are_levels or fits(estimates / amplitude)):
        raise Misfit(
            f"returned symbols on the levels 1, 3 and so on, but here y = hx + n holds for symbols "
            f"of unit energy. With a = link.constellation.amplitude ({amplitude:.4g}), divide its "
            "result by a. If it searches those levels, also give it h / a in place of h"
        )
    if is_multilevel and fits(estimates * amplitude):
        raise Misfit(
            f"returned symbols that are {amplitude:.4g} times too small. h is already for symbols "
            "of unit energy, so do not normalise the result again"
        )
    for factor in link.tx**0.5, link.tx**-0.5, 2**0.5, 2**-0.5:
        if is_multilevel and fits(estimates / factor, within=0.01):
            raise Misfit(
                f"returned the symbols times {factor:.4g}. Here y = hx + n holds for symbols of "
                "unit energy, with the factor 1/sqrt(tx) already in h, so take that scale out"
            )
    if constellation.components == 1:
        return
    if fits(estimates.conj()):
        raise Misfit("returned the conjugates of the symbols. The model is y = hx + n")
    if fits(1j * estimates.conj()):
        raise Misfit("returned the symbols with their real and imaginary parts exchanged")
    if any(fits(estimates * 1j**turn) for turn in (0.5, -0.5)):
        raise Misfit("returned symbols that are turned by 45 degrees from those of `constellation`")
    if fits(np.concatenate(parts, axis=1).reshape(*sent.shape, 2) @ [1, 1j]):
        raise Misfit(
            "returned real and imaginary parts in turn. The real model has all the real parts "
            "first, and then the imaginary parts"
        )
