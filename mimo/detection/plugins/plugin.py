"""A user's `detect(y, h, noise_variance)` as a detector."""

import copy
import inspect
import sys
import traceback
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mimo.detection.detector import Decide, Decision, Detector
from mimo.detection.reception import Reception
from mimo.errors import SpecError
from mimo.kernels.arrays import to_host
from mimo.link.antennas import at_antennas
from mimo.link.sampler import Sampler
from mimo.link.spec import Link
from mimo.own_code.modules import OwnModules
from mimo.stats.draws import block_key

Estimate = Callable[[NDArray[Any], NDArray[Any], NDArray[Any]], NDArray[Any]]


class _BadEstimates(ValueError):
    pass


@dataclass(frozen=True)
class Plugin(Detector):
    """A function, a callable object, or a class whose instances are callable.

    It gets y (batch, rx), h (batch, rx, tx) and the noise variance (batch,), and returns estimates
    (batch, tx) of unit-energy symbols. A function or constructor also gets `constellation`, `link`
    and `device` if it has parameters of those names.

    Attributes:
        load: Returns the user's callable, while `modules` are running.
        code_hash: Changes whenever its code does.
        takes_tensors: Whether it gets single-precision tensors, not double-precision arrays.
    """

    name: str
    load: Callable[[], Any]
    modules: OwnModules
    code_hash: str
    takes_tensors: bool = False
    runs_on_gpu: bool = False

    needs_antennas = True

    @property
    def needs_whole_blocks(self) -> bool:  # type: ignore[override]
        return self.takes_tensors

    @property
    def kind(self) -> str:
        return self.name

    @property
    def version(self) -> str:
        return self.code_hash

    def serving(self, link: Link) -> "Plugin":
        """Try it on a few frames, which also shows whether it wants arrays or tensors."""
        from mimo.stats.streams import BlockStream

        with self.modules.running():
            target = self.load()
        movable = _is_network(target) or "device" in _parameters(target)
        annotated = any("Tensor" in str(p.annotation) for p in _parameters(target).values())
        count = min({3, 5, 7} - {link.tx, link.rx})  # So that a transposed result cannot fit.
        stream = BlockStream(block_key(0, link.key, stream="trial"), count)
        frames = at_antennas(Sampler(link).draw(stream, stream, stream), np.random.default_rng(0))
        failures: list[str] = []
        for takes_tensors in [True] if movable or annotated else [False, True]:
            if failures and "torch" not in sys.modules:
                break
            plugin = replace(self, takes_tensors=takes_tensors, runs_on_gpu=movable)
            try:
                plugin._estimator(link, None)(*frames.at(20.0))
            except _BadEstimates as error:
                raise SpecError(str(error)) from None
            except Exception as error:
                given = "torch tensors" if takes_tensors else "NumPy arrays"
                failures.append(f"On {given}: {explain(error)}")
            else:
                return plugin
        raise SpecError(
            f"Detector '{self.name}' failed when called as detect(y, h, noise_variance), with "
            f"the batch axis first: shapes ({count}, {link.rx}), ({count}, {link.rx}, {link.tx}) "
            f"and ({count},). {' '.join(failures)}"
        )

    def build(self, link: Link, device: str | None) -> Decide:
        estimate, constellation = self._estimator(link, device), link.constellation

        def decide(reception: Reception) -> Decision:
            try:
                symbols = estimate(*reception.antennas()).T * constellation.amplitude
            except Exception as error:
                place = " It ran on a GPU: --no-gpu keeps it on the CPU." if device else ""
                error.add_note(f"This is in the detector '{self.name}'.{place}")
                raise
            parts = np.stack([symbols.real, symbols.imag][: constellation.components], axis=1)
            return Decision(parts.reshape(link.dimensions, -1))

        return decide

    def _estimator(self, link: Link, device: str | None) -> Estimate:
        convert: Callable[[NDArray[Any]], Any] = np.asarray
        mode: Callable[[], AbstractContextManager[Any]] = nullcontext
        if self.takes_tensors:
            from mimo.detection.tensors import repeatable, single_precision

            convert, mode = single_precision(device), partial(repeatable, device)
        points = convert(link.constellation.points.astype(float if link.parts == 1 else complex))
        offered = {"constellation": points, "link": link, "device": device or "cpu"}

        def wanted(target: Any) -> dict[str, Any]:
            return {name: offered[name] for name in offered.keys() & _parameters(target).keys()}

        with self.modules.running():
            function = self.load()
            if inspect.isclass(function):
                function = function(**wanted(function))
            if _is_network(function):
                function = copy.deepcopy(function).to(device or "cpu").eval()
        extras = wanted(function)

        def estimate(y: NDArray[Any], h: NDArray[Any], variance: NDArray[Any]) -> NDArray[Any]:
            with self.modules.running(), mode():
                result = function(
                    *(convert(np.ascontiguousarray(a)) for a in (y, h, variance)), **extras
                )
            return self._checked(result, link, len(y))

        return estimate

    def _checked(self, result: Any, link: Link, count: int) -> NDArray[Any]:
        shape, symbols = (count, link.tx), to_host(result)
        if isinstance(symbols, list):
            symbols = np.array([to_host(row) for row in symbols])
        if not isinstance(symbols, np.ndarray):
            problem = f"a {type(result).__name__}, not an array of shape (batch, tx) = {shape}"
        elif symbols.shape not in (shape, (*shape, 1)):
            problem = f"shape {symbols.shape}, not (batch, tx) = {shape}"
        elif symbols.dtype.kind not in ("ifc" if link.modulation == "bpsk" else "c"):
            problem = f"{symbols.dtype} values, not estimates of {link.modulation} symbols"
        elif not np.isfinite(symbols).all():
            problem = "NaN or infinity, which is near no symbol"
        else:
            return symbols.reshape(shape)
        raise _BadEstimates(f"Detector '{self.name}' returned {problem}.")


def explain(error: BaseException) -> str:
    """Give an error in one line, with the deepest place in the user's own code."""
    text = f"{type(error).__name__}: {error}".rstrip(". ")
    frames = traceback.walk_tb(error.__traceback__)
    theirs = [
        (frame.f_code.co_filename, line)
        for frame, line in frames
        if "site-packages" not in frame.f_code.co_filename
        and frame.f_globals.get("__name__", "").partition(".")[0]
        not in {"mimo", *sys.stdlib_module_names}
    ]
    return "{} ({}, line {}).".format(text, *theirs[-1]) if theirs else f"{text}."


def _is_network(target: Any) -> bool:
    kind = target if inspect.isclass(target) else type(target)
    return "torch" in sys.modules and issubclass(kind, sys.modules["torch"].nn.Module)


def _parameters(target: Any) -> dict[str, inspect.Parameter]:
    """The parameters that can be given by name."""
    is_instance = _is_network(target) and not inspect.isclass(target)
    try:
        every = inspect.signature(target.forward if is_instance else target).parameters
    except ValueError:  # Compiled functions have no signature.
        return {}
    return {name: p for name, p in every.items() if p.kind is not p.POSITIONAL_ONLY}
