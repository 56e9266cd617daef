"""A user's `detect(y, h, noise_variance)` as a detector."""

import os
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from mimo.detection.detector import Decide, Decision, Detector
from mimo.detection.plugins.calling import Built, explain, require_finite
from mimo.detection.plugins.conventions import Misfit, require_unit_symbols
from mimo.detection.plugins.probes import Outputs, Prober, are_alike
from mimo.detection.reception import Reception
from mimo.errors import RunError, SpecError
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
    (batch, tx) of unit-energy symbols. `Built` has the other things that it may ask for.

    Attributes:
        name: What it is called, without its settings.
        label: What messages and tables call it.
        load: Returns the user's callable, while `modules` are running.
        code_hash: Changes with its source and its weights. A study adds its behaviour.
        keywords: The settings that it has yet to be given.
        held: The settings that it already holds.
        takes_tensors: Whether it gets single-precision tensors, not double-precision arrays.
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

    def tried(self, link: Link, snr_db: float) -> tuple["Plugin", Prober]:
        """Try it on a few frames, to see if it wants tensors and if it keeps the conventions."""
        count = min({3, 5, 7} - {link.tx, link.rx})  # So that a transposed result cannot fit.
        snrs = snr_db, usual_snr(link) + NO_BIAS_DB
        failures: list[str] = []
        for takes_tensors in [True] if self.takes_tensors else [False, True]:
            if failures and "torch" not in sys.modules:
                break
            plugin = replace(self, takes_tensors=takes_tensors)
            try:
                prober = Prober(Built(plugin, link, None))
                prober.estimate(snr_db, slice(count))
                require_unit_symbols(list(filter(None, map(prober.without_noise, snrs))), link)
            except Misfit as misfit:
                raise SpecError(f"Detector '{self.label}' {misfit}.") from None
            except (Exception, SystemExit) as error:
                given = "torch tensors" if takes_tensors else "NumPy arrays"
                failures.append(f"On {given}: {explain(error)}")
            else:
                return replace(plugin, takes_rng=prober.built.takes_rng), prober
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
        constellation = link.constellation
        place = " on a GPU, which --no-gpu avoids" if device else ""
        with self.reporting(f"While being set up{place}"):
            built = Built(self, link, device)
        if self.probes and not device and self._process != os.getpid():
            self._require_probes(Prober(built))

        def decide(reception: Reception) -> Decision:
            (y, h, variance), snr_db = reception.antennas(), reception.snr_db
            with self.reporting(f"At {snr_db:g} dB{place}"):
                estimates = require_finite(built(y, h, variance, snr_db, reception.rng()))
            symbols = estimates.T * constellation.amplitude
            parts = np.stack([symbols.real, symbols.imag][: constellation.components], axis=1)
            return Decision(parts.reshape(link.dimensions, -1))

        return decide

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
