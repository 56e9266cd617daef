"""Detectors that alternate between a Gaussian estimate and the constellation."""

from dataclasses import dataclass, field
from typing import ClassVar

from mimo.detection import algebra
from mimo.detection.classical.linear import LEAST_GAIN, Lmmse
from mimo.detection.reception import Reception
from mimo.detection.soft import Equalised, Equaliser
from mimo.kernels.arrays import Array, like, namespace
from mimo.link.constellation import Constellation
from mimo.link.mapping import Llrs

LEAST_VARIANCE = 1e-6  # Of a level, as a share of a symbol's energy.
LEAST_ERROR = 1e-9  # The floor under OAMP's estimate of its own squared error.


def posterior(
    constellation: Constellation, observed: Array, precision: Array, logits: Array | None = None
) -> tuple[Array, Array]:
    """Return the mean and variance of a level seen in Gaussian noise of this precision.

    Beforehand the levels are equally likely, or have these `logits`.

    Example:
        >>> import numpy as np
        >>> from mimo.link.constellation import CONSTELLATIONS
        >>> mean, variance = posterior(CONSTELLATIONS["qpsk"], np.array([[0.5]]), 2.0)
        >>> bool(np.isclose(mean, np.tanh(1)) and np.isclose(variance, 1 - np.tanh(1) ** 2))
        True
    """
    xp = namespace(observed)
    nearest = constellation.nearest(observed)
    # Measured from the nearest level, no exponent is positive and a tiny variance keeps its digits.
    omits_nearest = constellation.size == 2 and logits is None
    if omits_nearest:
        steps = (-2 * nearest)[None]
    else:
        steps = like(constellation.levels, observed)[:, None, None] - nearest
    weights = steps * -0.5
    weights += observed - nearest
    weights *= steps
    weights *= precision
    if logits is not None:
        weights += logits
        weights -= xp.amax(weights, 0)
    weights = xp.exp(weights.clip(-40, 0))  # Denormal numbers would be slow.
    total = weights.sum(0) + omits_nearest
    weights *= steps
    shift = weights.sum(0) / total
    weights *= steps
    return nearest + shift, weights.sum(0) / total - shift * shift


def _moments(
    reception: Reception, logits: Array | None, seen: Equalised | None = None
) -> tuple[Array, Array]:
    """Return each level's mean and variance, given any priors and any estimate of it."""
    constellation, zeros = reception.link.constellation, 0 * reception.matched()
    if logits is None and seen is None:
        return zeros, zeros + constellation.energy
    observed, precision = (seen.estimates, seen.precision()) if seen else (zeros, 0.0)
    mean, variance = posterior(constellation, observed, precision, logits)
    return mean, variance.clip(LEAST_VARIANCE * constellation.amplitude**2, None)


def _cavity(reception: Reception, mean: Array, loading: Array, residual: Array) -> Equalised:
    """Return the unbiased LMMSE estimate of each level, given Gaussian priors on the others.

    Args:
        mean: The priors' means m.
        loading: The noise variance over the priors' variances.
        residual: z - Gm.
    """
    values, spread, gain = algebra.solve(reception.gram(), loading, residual)
    gain = gain.clip(LEAST_GAIN, 1)
    return Equalised(mean + values / gain, lambda: gain / (spread * reception.noise_variance))


@dataclass(frozen=True)
class Pic(Equaliser):
    """Parallel interference cancellation with MMSE filters (Studer, Fateh and Seethaler 2011).

    The priors give each level a mean and a variance. The others' means are subtracted, and an
    unbiased MMSE filter suppresses what their variances leave. One inversion serves all filters.
    The paper gives a symbol's two axes one variance; here each keeps its own.

    Attributes:
        iterations: Each after the first also knows the estimates of the one before. With one
            iteration and no priors, this is LMMSE.
    """

    name = "pic"
    is_regularised = takes_priors = wants_posteriors = True
    limits: ClassVar = {"iterations": (1, 200)}

    iterations: int = 1

    def equalise(self, reception: Reception, logits: Array | None) -> Equalised:
        def cancel(seen: Equalised | None) -> Equalised:
            mean, variance = _moments(reception, logits, seen)
            residual = reception.matched() - algebra.multiply(reception.gram(), mean)
            loading = reception.noise_variance / variance + reception.ridge()
            return _cavity(reception, mean, loading, residual)

        seen = cancel(None)
        for _ in range(self.iterations - 1):
            seen = cancel(seen)
        return seen


@dataclass(frozen=True)
class ExpectationPropagation(Equaliser):
    """Expectation propagation (Céspedes et al. 2014), with the defaults of Sionna's `EPDetector`.

    Each level's prior is a Gaussian of precision lambda and mean gamma / lambda. An iteration takes
    the cavity distribution, whose mean t is the unbiased LMMSE estimate under these priors, and the
    mean m and variance v of the true level given t. It then moves each prior towards the one that
    would give m and v, unless that one's precision is negative. As in Sionna, the priors start with
    the sample variance of the levels, which is wider than their energy and makes fewer errors.
    A decoder's priors set that start, and weight the levels in m and v (Santos et al. 2018). The
    LLRs come from the last cavity distribution.

    Attributes:
        damping: The share of its old value that a prior keeps.
        margin: By how much an LLR may favour a value more than that of `Pic` does. When EP settles
            on a wrong vector it is as sure as ever, and one such vector can cost a codeword. The
            limit is the max-log form of giving PIC's beliefs a share of exp(-margin).
    """

    name = "ep"
    is_regularised = takes_priors = True
    limits: ClassVar = {"iterations": (1, 200), "damping": (0, 0.99), "margin": (1, 1000)}

    iterations: int = 10
    damping: float = 0.9
    margin: float = field(default=4.0, kw_only=True)

    def demodulate(self, reception: Reception, priors: Llrs | None = None, /) -> Llrs:
        linear = Pic(llr=self.llr).demodulate(reception, priors)
        low, high = linear.clip(None, 0) - self.margin, linear.clip(0, None) + self.margin
        return super().demodulate(reception, priors).clip(low, high)

    def equalise(self, reception: Reception, logits: Array | None) -> Equalised:
        constellation, noise = reception.link.constellation, reception.noise_variance
        gram, matched, ridge = reception.gram(), reception.matched(), reception.ridge()
        xp = namespace(matched)
        least_variance = LEAST_VARIANCE * constellation.amplitude**2
        widening = 1 - 1 / constellation.size
        if logits is None:
            lam = xp.full_like(matched, widening / constellation.energy)
            prior_mean, residual = xp.zeros_like(matched), matched
        else:
            prior_mean, variance = _moments(reception, logits)
            lam, residual = widening / variance, matched - algebra.multiply(gram, prior_mean)
        gamma = prior_mean * lam
        for left in reversed(range(self.iterations)):
            cavity = _cavity(reception, prior_mean, lam * noise + ridge, residual)
            if not left:
                break
            cavity_mean, cavity_precision = cavity.estimates, cavity.precision()
            mean, variance = posterior(constellation, cavity_mean, cavity_precision, logits)
            matching = 1 / variance.clip(least_variance, xp.inf)
            wanted = matching - cavity_precision
            rate = like(wanted > 0, wanted) * (1 - self.damping)
            lam = (lam + rate * (wanted - lam)).clip(1e-6, xp.inf)
            gamma = gamma + rate * (mean * matching - cavity_mean * cavity_precision - gamma)
            prior_mean = gamma / lam
            residual = matched - algebra.multiply(gram, prior_mean)
        return cavity


@dataclass(frozen=True)
class Amp(Equaliser):
    """Approximate message passing (Donoho, Maleki and Montanari 2009; for MIMO, Jeon et al. 2015).

        r <- y - Hx + (p / tau) r,   tau <- sigma^2 + p,   t_k = x_k + (H'r)_k / G_kk

    (p / tau) r is the Onsager term, which keeps the error in t nearly Gaussian.
    x and v are the mean and variance of each level given t_k in noise tau / G_kk, and p is the
    sum of G_kk v_k over the number of real observations. It assumes a large i.i.d. channel: it has
    an error floor on a small one, and may diverge on a correlated one.

    Attributes:
        damping: The share of its old value that p keeps, which steadies small systems.
    """

    name = "amp"
    limits: ClassVar = {"iterations": (1, 1000), "damping": (0, 0.99)}

    iterations: int = 20
    damping: float = 0.5

    def equalise(self, reception: Reception, logits: Array | None) -> Equalised:
        link, noise = reception.link, reception.noise_variance
        gram, matched = reception.gram(), reception.matched()
        power = algebra.diagonal(gram) + reception.ridge()
        observations = link.parts * link.rx
        interference = power.sum(0) * (link.constellation.energy / observations)
        residual, observed = matched, matched / power
        for _ in range(self.iterations - 1):
            total = noise + interference
            mean, variance = posterior(link.constellation, observed, power / total)
            left = (power * variance).sum(0) / observations
            onsager = left / total * residual
            residual = matched - algebra.multiply(gram, mean) + onsager
            interference = self.damping * interference + (1 - self.damping) * left
            observed = mean + residual / power
        return Equalised(observed, lambda: power / (noise + interference))


@dataclass(frozen=True)
class Oamp(Equaliser):
    """Orthogonal AMP (Ma and Ping 2017), in the form that He, Wen, Jin and Li (2020) unfold.

        v^2 = (|y - Hx|^2 - N sigma^2) / tr(G),   r = x + W (y - Hx),   x <- E[x | r, tau^2]

    W is the LMMSE filter for errors of variance v^2, scaled so that tr(WH) = tr(I), and tau^2 is
    the mean variance of the error that it leaves in r. The residual is taken within the column
    space of H, which has N real dimensions: the rest of y is noise alone.

    Once x has been fitted to y, tau^2 is far below the true error. So the LLRs give r the variance
    of the LMMSE estimate.
    """

    name = "oamp"
    limits: ClassVar = {"iterations": (1, 200)}

    iterations: int = 10

    def equalise(self, reception: Reception, logits: Array | None) -> Equalised:
        constellation, noise = reception.link.constellation, reception.noise_variance
        gram, matched, ridge = reception.gram(), reception.matched(), reception.ridge()
        least_squares, _, passed = algebra.solve(gram, ridge, matched)
        rank, power = passed.sum(0).round(), (algebra.diagonal(gram) + ridge).sum(0)
        x, residual = 0 * matched, matched
        for left in reversed(range(self.iterations)):
            energy = ((least_squares - x) * residual).sum(0)
            error = ((energy - rank * noise) / power).clip(LEAST_ERROR, None)
            values, spread, gain = algebra.solve(gram, noise / error + ridge, residual)
            gain = gain.mean(0).clip(1e-30, 1)
            observed = x + values / gain
            if not left:
                break
            x, _ = posterior(constellation, observed, gain / (noise * spread.mean(0)))
            residual = matched - algebra.multiply(gram, x)
        return Equalised(observed, lambda: Lmmse().equalise(reception, None).precision())
