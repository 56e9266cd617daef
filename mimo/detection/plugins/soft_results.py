"""A user's LLRs and logits: reading them, and telling them from what only looks like them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mimo.detection.plugins.conventions import Misfit, is_right
from mimo.link.labels import label_bits, nearest_labels
from mimo.link.mapping import CERTAIN, Llrs, llrs_from_logits, llrs_from_symbol_logits
from mimo.link.spec import Link

Trial = tuple[NDArray[Any], NDArray[Any]]  # What a detector returned, and the symbols sent.

_CHANCE = 5.0  # A correlation of this many standard deviations is no accident.


def soft_form(link: Link) -> str:
    return f"LLRs, log P(1) / P(0), of shape (batch, {link.tx}, {link.constellation.bits})"


def read_llrs(
    result: NDArray[Any], link: Link, count: int, real_model: bool, priors: NDArray[Any] | None
) -> Llrs | None:
    """Return LLRs or logits as LLRs of shape (count, tx, bits), or None for any other shape.

    With BPSK, that of LLRs is also the shape of estimates.
    """
    alphabet = link.constellation
    over = (link.dimensions, alphabet.size) if real_model else (link.tx, 2**alphabet.bits)
    if alphabet.bits == 1 and result.shape == (count, link.tx):
        result = result[..., None]
    are_logits = result.shape == (count, *over)
    if not (are_logits or result.shape == (count, link.tx, alphabet.bits)):
        return None
    if result.dtype.kind not in "if":
        what = "bits" if result.dtype.kind in "bu" else "symbols"
        raise Misfit(f"returned {result.dtype} values, like {what}, and not {soft_form(link)}")
    if np.isnan(result).any():
        raise Misfit(f"returned NaN among its {'logits' if are_logits else 'LLRs'}")
    values = result.astype(float).clip(-CERTAIN, CERTAIN)
    if not are_logits:
        return values.astype(np.float32)
    refuse_probabilities(values)
    logits = (values - values.max(-1, keepdims=True)).T
    known = None if priors is None else priors.reshape(count, -1).T
    if real_model:  # All real parts come first.
        logits = logits.reshape(alphabet.size, -1, link.tx, count).swapaxes(1, 2)
        llrs = llrs_from_logits(alphabet, logits.reshape(alphabet.size, -1, count), known)
    else:
        llrs = llrs_from_symbol_logits(alphabet, logits, known)
    return llrs.T.reshape(count, link.tx, alphabet.bits)


def refuse_probabilities(logits: NDArray[Any]) -> None:
    """Refuse what should be logits, if it is a softmax along the last axis."""
    if logits.min() >= 0 and np.allclose(logits.sum(-1), 1, atol=1e-2):
        raise Misfit("returned the probabilities of symbols. Return their logarithms")


def are_bpsk_llrs(trials: Sequence[Trial], link: Link, is_expected: bool) -> bool:
    """Whether what was read as BPSK estimates, of frames without noise, is LLRs.

    At the last trial's high SNR, those are not of size 1. They also have the other sign, since
    +1 carries a 0. Where LLRs are expected, the size alone decides.
    """
    if link.constellation.bits > 1 or any(np.iscomplexobj(values) for values, _ in trials):
        return False
    if trials and is_right(np.abs(trials[-1][0]), np.abs(trials[-1][1]), link):
        return False
    return is_expected or any(_deviations(values * sent) < -_CHANCE for values, sent in trials)


def require_llrs(noiseless: Sequence[Trial], noisy: Sequence[NDArray[Any]], link: Link) -> None:
    """Refuse LLRs that follow another convention, or are none. Bad ones pass.

    Args:
        noisy: Its LLRs where many bits are in doubt.
    """
    advice = f"Return log-likelihood ratios: {soft_form(link)}"
    every = [*noisy, *(llrs for llrs, _ in noiseless)]
    values = np.concatenate([llrs.ravel() for llrs in every])
    if values.min() >= 0 and values.max() <= 1:
        raise Misfit(f"returned values from 0 to 1, like bits or their probabilities. {advice}")
    if np.ptp(np.abs(values)) <= 1e-6 * np.abs(values).max():
        raise Misfit(f"returned values that are all of one size, like hard decisions. {advice}")
    for llrs, sent in noiseless:
        alphabet = link.constellation
        signs = 2.0 * label_bits(alphabet, nearest_labels(alphabet, sent)) - 1
        if np.abs(values).max() <= 1.001 and abs(_deviations(llrs * signs)) > _CHANCE:
            raise Misfit(f"returned values from -1 to 1, even without noise. {advice}")
        # Entry (i, j) is the correlation of its bit i with the true bit j.
        agreement = np.einsum("bti,btj->ij", np.sign(llrs), signs) / sent.size
        if _deviations(llrs * signs) < -_CHANCE and agreement[0, 0] < 0:
            raise Misfit(
                "returned LLRs of the opposite sign. Here an LLR is log P(1) / P(0), and the "
                "likeliest symbol has the greatest logit. Negate its result"
            )
        closest = np.abs(agreement).max(1)
        if np.any((closest > 0.9) & (agreement.diagonal() < closest - 0.5)):
            raise Misfit(
                "returned LLRs or logits for other labels than those of TS 38.211, 5.1. Entry i of "
                "the parameter `constellation` carries the binary digits of i"
            )


def require_extrinsic(change: NDArray[Any]) -> None:
    """Refuse LLRs that rise by their own bit's prior, given their change for a prior of 1."""
    if np.mean(np.abs(change - 1) < 0.25) > 0.75:
        raise Misfit(
            "returned LLRs that include their own priors, which a decoder would count twice. "
            "Subtract `priors` from LLRs, and leave a symbol's own priors out of its logits"
        )


def _deviations(products: NDArray[Any]) -> float:
    """By how many standard deviations more of them are positive than chance would have it."""
    return float(np.sign(products).sum() / np.sqrt(products.size))
