"""A user's `detect(y, h, noise_variance)` as a detector."""

import math
import os
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mimo.detection.detector import Decide, Decision, Demodulate, Detector
from mimo.detection.plugins.calling import Built, explain, require_finite
from mimo.detection.plugins.conventions import Misfit, require_unit_symbols
from mimo.detection.plugins.probes import FEWEST_FRAMES, Outputs, Prober, are_alike
from mimo.detection.plugins.soft_results import (
    Trial,
    are_bpsk_llrs,
    require_extrinsic,
    require_llrs,
    soft_form,
)
from mimo.detection.reception import Reception
from mimo.errors import RunError, SpecError
from mimo.link.mapping import Llrs, map_bits
from mimo.link.spec import Link
from mimo.own_code.modules import OwnModules

FRAMES = 2  # Raise it with any change to the frames that plug-ins get, even in their rounding.
NO_BIAS_DB = 40.0  # This far above the usual SNR, a regularised detector has no bias left.


def usual_snr(link: Link) -> float:
    """An SNR that most detectors serve: 20 dB, and whatever path loss the channels have."""
    return 20.0 + round(link.path_loss_db)


@dataclass(frozen=True, eq=False)
class Plugin(Detector):
    """A function, a callable object, or a class whose instances are callable.

    It gets y (batch, rx), h (batch, rx, tx) and the noise variance (batch,), and returns estimates
    (batch, tx) of unit-energy symbols, or what `soft_results` reads. `Built` has the other things
    that it may ask for.

    Attributes:
        name: What it is called, without its settings.
        label: What messages and tables call it.
        load: Returns the user's callable, while `modules` are running.
        code_hash: Changes with its source and its weights. A study adds its behaviour.
        keywords: The settings that it has yet to be given.
        held: The settings that it already holds.
        takes_tensors: Whether it gets single-precision tensors, not double-precision arrays.
        gives_llrs: Whether it returns LLRs or logits.
        probes: By SNR, the outputs that another process must reproduce before it counts.
    """

    name: str
    label: str
    load: Callable[[], Any]
    modules: OwnModules
    code_hash: str
    keywords: Mapping[str, Any] = field(default_factory=dict)
    held: Mapping[str, Any] = field(default_factory=dict)
    takes_tensors: bool = False
    takes_rng: bool = False
    gives_llrs: bool = False
    takes_priors: bool = False
    wants_posteriors: bool = False
    runs_on_gpu: bool = False
    source_hash: str = ""
    probes: Mapping[float, Outputs] = field(default_factory=dict)
    _process: int = field(default_factory=os.getpid)

    needs_antennas = True

    @property
    def needs_whole_blocks(self) -> bool:  # type: ignore[override]
        return self.takes_tensors or self.takes_rng

    @property
    def kind(self) -> str:
        return self.name

    @property
    def settings(self) -> dict[str, Any]:
        return {**self.held, **self.keywords}

    @property
    def version(self) -> str:
        return self.code_hash

    def serving(self, link: Link) -> "Plugin":
        return self.tried(link, usual_snr(link))[0]

    def serving_soft(self, link: Link) -> "Plugin":
        return self.tried(link, usual_snr(link), soft=True)[0]

    def tried(self, link: Link, snr_db: float, soft: bool = False) -> tuple["Plugin", Prober]:
        """Try it on a few frames, to see if it wants tensors and if it keeps the conventions.

        Args:
            soft: Whether it must give LLRs or logits.
        """
        count = min({3, 5, 7} - {link.tx, link.rx})  # So that a transposed result cannot fit.
        snrs = snr_db, usual_snr(link) + NO_BIAS_DB
        failures: list[str] = []
        for takes_tensors in [True] if self.takes_tensors else [False, True]:
            if failures and "torch" not in sys.modules:
                break
            plugin = replace(self, takes_tensors=takes_tensors, gives_llrs=False)
            try:
                prober = Prober(Built(plugin, link, None))
                _judge(prober, prober.estimate(snr_db, slice(count)), snrs, soft)
            except Misfit as misfit:
                raise SpecError(f"Detector '{self.label}' {misfit}.") from None
            except (Exception, SystemExit) as error:
                given = "torch tensors" if takes_tensors else "NumPy arrays"
                failures.append(f"On {given}: {explain(error)}")
            else:
                names = "takes_rng", "gives_llrs", "takes_priors", "wants_posteriors"
                found = {name: getattr(prober.built, name) for name in names}
                return replace(plugin, **found), prober
        raise SpecError(
            f"Detector '{self.label}' failed at {snr_db:g} dB when called as detect(y, h, "
            f"noise_variance), with the batch axis first: shapes ({count}, {link.rx}), ({count}, "
            f"{link.rx}, {link.tx}) and ({count},). {' '.join(failures)}"
        )

    @contextmanager
    def reporting(self, where: str, kind: type[Exception] = RunError) -> Iterator[None]:
        """Turn whatever goes wrong in the user's code into one error that says where."""
        try:
            yield
        except Misfit as misfit:
            raise kind(f"{where}, detector '{self.label}' {misfit}.") from None
        except (Exception, SystemExit) as error:
            raise kind(f"{where}, detector '{self.label}' raised {explain(error)}") from error

    def build(self, link: Link, device: str | None) -> Decide:
        constellation, call = link.constellation, self._calling(link, device)

        def decide(reception: Reception) -> Decision:
            if (result := call(reception, None)).ndim == 3:
                return Decision(map_bits(constellation, result.reshape(-1, link.bits).T > 0))
            symbols = result.T * constellation.amplitude
            parts = np.stack([symbols.real, symbols.imag][: constellation.components], axis=1)
            return Decision(parts.reshape(link.dimensions, -1))

        return decide

    def build_soft(self, link: Link, device: str | None) -> Demodulate:
        call, shape = self._calling(link, device), (-1, link.tx, link.constellation.bits)

        def demodulate(reception: Reception, priors: Llrs | None = None) -> Llrs:
            llrs = call(reception, None if priors is None else priors.T.reshape(shape))
            return np.ascontiguousarray(llrs.reshape(-1, link.bits).T)

        return demodulate

    def _calling(self, link: Link, device: str | None) -> Callable[[Reception, Any], NDArray[Any]]:
        """Set it up, and return a function of a reception and priors, with the batch axis first."""
        place = " on a GPU, which --no-gpu avoids" if device else ""
        with self.reporting(f"While being set up{place}"):
            built = Built(self, link, device)
        if self.probes and not device and self._process != os.getpid():
            self._require_probes(Prober(built))

        def call(reception: Reception, priors: Any) -> NDArray[Any]:
            (y, h, variance), snr_db = reception.antennas(), reception.snr_db
            with self.reporting(f"At {snr_db:g} dB{place}"):
                return require_finite(built(y, h, variance, snr_db, reception.rng(), priors))

        return call

    def _require_probes(self, prober: Prober) -> None:
        for snr_db, expected in self.probes.items():
            with self.reporting(f"At {snr_db:g} dB on a worker"):
                outputs = prober.outputs(snr_db)
            if not are_alike(outputs, expected):
                raise RunError(
                    f"At {snr_db:g} dB, detector '{self.label}' gives other estimates on a worker "
                    "than in your program. A file or a variable that it reads differs there, or a "
                    "module was edited after its import. Put that right, or use --backend inline."
                )


def _judge(prober: Prober, first: NDArray[Any], snrs: Sequence[float], soft: bool) -> None:
    """Settle from its first result and further trials whether it gives LLRs, and refuse misfits."""
    built, link = prober.built, prober.built.link

    def without_noise() -> list[Trial]:
        return list(filter(None, map(prober.without_noise, snrs)))

    if first.ndim == 2:
        require_unit_symbols(trials := without_noise(), link)
        if not are_bpsk_llrs(trials, link, soft):
            if soft:
                raise Misfit(
                    f"returns symbols, but a decoder needs soft output. Return {soft_form(link)}, "
                    "or a logit for each entry of a parameter `constellation`"
                )
            return
    built.gives_llrs = True
    # Here each stream has about 0 dB after combining, so even clipped LLRs differ in size.
    low = round(link.path_loss_db - 10 * math.log10(link.rx / link.tx))
    noisy = [prober.estimate(snrs[0], slice(FEWEST_FRAMES))]
    noisy += [] if (doubtful := prober.in_doubt(low)) is None else [doubtful]
    require_llrs(without_noise(), noisy, link)
    if soft and built.takes_priors:
        alone, helped = (
            prober.in_doubt(min(snrs[0], usual_snr(link)), prior) for prior in (0.0, 1.0)
        )
        if alone is not None and helped is not None:
            require_extrinsic((helped - alone)[:, 0, 0])
