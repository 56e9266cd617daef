"""Linear detectors, and successive cancellation on top of one.

With G = H'H and z = H'y. The linear detectors are the textbook's, linear over the complex
numbers: on a complex channel they make no use of BPSK being real. `sic` and the others do.
"""

from dataclasses import dataclass

from mimo.detection import algebra
from mimo.detection.detector import Baseline, Decision
from mimo.detection.reception import Reception
from mimo.detection.soft import Equalised, Equaliser
from mimo.errors import SpecError
from mimo.kernels.arrays import Array, namespace
from mimo.link.sampler import as_real
from mimo.link.spec import Link

LEAST_GAIN = 1e-12  # A stream that the channel does not carry has gain 0, and any estimate will do.


@dataclass(frozen=True)
class MatchedFilter(Baseline):
    """x_k = z_k / G_kk, which ignores the other streams."""

    name = "mf"

    def decide(self, reception: Reception) -> Decision:
        channel = as_real(reception.channel)[:, :: reception.step]
        power = namespace(channel).einsum("ijb,ijb->jb", channel, channel)
        return Decision(reception.matched() / (power + 1e-30))


@dataclass(frozen=True)
class ZeroForcing(Equaliser):
    """x = G^-1 z, the least-squares estimate."""

    name = "zf"

    def serving(self, link: Link) -> "ZeroForcing":
        if link.rx < link.tx:
            raise SpecError(
                f"Detector 'zf' needs rx >= tx, but rx={link.rx} and tx={link.tx}. "
                "Add receive antennas, or use 'lmmse' or 'ml'."
            )
        return self

    def equalise(self, reception: Reception, logits: Array | None) -> Equalised:
        def solve() -> algebra.Solution:
            gram, matched = reception.gram(every_column=True), reception.matched(every_column=True)
            return algebra.solve(gram, reception.ridge(every_column=True), matched)

        solution = None
        if reception.link.is_triangular:
            estimates = algebra.back_substitute(reception.channel, reception.received)
        else:
            estimates = (solution := solve()).values
        step, noise = reception.step, reception.noise_variance
        return Equalised(
            estimates[::step], lambda: 1 / (solution or solve()).variance[::step] / noise
        )


@dataclass(frozen=True)
class Lmmse(Equaliser):
    """x_k = (A^-1 z)_k / (A^-1 G)_kk with A = G + (sigma^2 / Es) I: LMMSE with its bias removed."""

    name = "lmmse"
    is_regularised = True

    def equalise(self, reception: Reception, logits: Array | None) -> Equalised:
        values, spread, gain = _mmse(reception)
        gain = gain.clip(LEAST_GAIN, 1)
        return Equalised(values / gain, lambda: gain / (spread * reception.noise_variance))


@dataclass(frozen=True)
class BiasedMmse(Equaliser):
    """x = A^-1 z, the "MMSE" of the papers on learned detectors. It shrinks x towards zero.

    Its LLRs take x as it is, with its mean squared error for the noise's variance.
    """

    name = "mmse-biased"
    is_regularised = True

    def equalise(self, reception: Reception, logits: Array | None) -> Equalised:
        values, spread, _ = _mmse(reception)
        return Equalised(values, lambda: 1 / (spread * reception.noise_variance))


def _mmse(reception: Reception) -> algebra.Solution:
    gram, matched = reception.packed_gram(), reception.matched(every_column=True)
    energy = reception.link.constellation.energy / reception.step
    loading = reception.ridge(every_column=True) + reception.noise_variance / energy
    solution = algebra.solve(gram, loading, matched)
    return algebra.Solution(*(each[:: reception.step] for each in solution))


@dataclass(frozen=True)
class Sic(Baseline):
    """Ordered MMSE-SIC (V-BLAST: Wolniansky et al. 1998): decide the best stream, and cancel it.

    The error covariance is sigma^2 P, with P = (G + (sigma^2 / Es) I)^-1. Deciding x_k conditions
    the Gaussian estimate on it, which takes P_k P_k' / P_kk from P. So one inversion serves all
    stages, and only the columns that are needed are ever updated.
    """

    name = "sic"

    def decide(self, reception: Reception) -> Decision:
        constellation, matched = reception.link.constellation, reception.matched()
        xp, (size, count) = namespace(matched), matched.shape
        loading = reception.ridge() + reception.noise_variance / constellation.energy
        covariance = algebra.inverse(reception.gram(), loading)
        means, variances = algebra.multiply(covariance, matched), xp.empty_like(matched)
        variances[:] = algebra.diagonal(covariance)
        # Rounding must not take a variance under its value with all other streams known.
        least = 1 / (algebra.diagonal(reception.gram()) + loading)
        frames = xp.arange(count, device=matched.device)
        removed, decided = xp.empty_like(covariance), xp.empty_like(matched)
        for stage in range(size):
            if stage % constellation.components == 0:
                first = variances.argmin(0)
            k = first ^ (stage % constellation.components)  # Then the symbol's other half.
            earlier = removed[:stage]
            column = algebra.column(covariance, k)
            column -= algebra.multiply(earlier, algebra.column(earlier, k), transposed=True)
            variance, mean = xp.maximum(column[k, frames], least[k, frames]), means[k, frames]
            gain = (1 - loading[k, frames] * variance).clip(LEAST_GAIN, 1)
            decided[k, frames] = level = constellation.nearest(mean / gain)
            means += column * ((level - mean) / variance)
            removed[stage] = column / xp.sqrt(variance)
            variances -= removed[stage] * removed[stage]
            variances[k, frames] = xp.inf
        return Decision(decided)
