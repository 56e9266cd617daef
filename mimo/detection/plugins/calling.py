"""Building a user's detector for a link, and calling it with what its signature asks for."""

import copy
import inspect
import sys
import traceback
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from mimo.detection.plugins.conventions import (
    Misfit,
    names_noise,
    noise_measure,
    read_estimates,
    to_real_model,
)
from mimo.detection.plugins.soft_results import read_llrs
from mimo.kernels.arrays import Array, namespace, to_host
from mimo.link.mapping import MOST_PRIOR
from mimo.link.spec import Link
from mimo.stats.draws import block_rng

if TYPE_CHECKING:
    from mimo.detection.plugins.plugin import Plugin

OFFERED = ("constellation", "link", "device", "rng")
_NAMED_NOISE = ("noise_variance", "noise_std", "snr_db", "snr_linear")


class Built:
    """A plug-in that is set up for one link and one device.

    Attributes:
        function: The user's callable, which is an instance if they gave a class.
        constellation: What it is offered under that name.
        rng: The generator that it is offered.
        is_real_model: Whether it declares the real model.
        takes_rng: Whether it asked for random numbers.
        takes_priors: Whether it asked for a decoder's LLRs.
        wants_posteriors: Whether it declares that those should not be extrinsic.
        gives_llrs: Whether a trial has found that it returns LLRs or logits.
    """

    def __init__(self, plugin: "Plugin", link: Link, device: str | None) -> None:
        self.link, self._modules = link, plugin.modules
        self._convert: Callable[[NDArray[Any]], Any] = np.asarray
        self._mode: Callable[[], AbstractContextManager[Any]] = nullcontext
        place: AbstractContextManager[Any] = nullcontext()
        if plugin.takes_tensors:
            from mimo.detection.tensors import on_device, repeatable, single_precision

            self._convert, self._mode = single_precision(device), partial(repeatable, device)
            place = on_device(device)
        # One generator serves for good, since a constructor may keep it. Each call seeds it anew.
        self.rng = block_rng(0, link.key, stream="constructor")

        with self._modules.running(), place:
            function, given = unwrap(plugin.load())
            given |= plugin.keywords
            declared = given.pop("real_model", getattr(function, "real_model", False))
            names = set(parameters(function))
            if inspect.isclass(function):
                function = function(**self._extras(function, declared, device) | given)
                declared, given = declared or getattr(function, "real_model", False), {}
            elif is_network(function):
                function = copy.deepcopy(function)
            if is_network(function):
                function = function.to(device or "cpu").eval()
        self.function, self._is_stacked = function, bool(declared) and link.parts == 2
        self.constellation = self._points(declared)
        self._keywords = self._extras(function, declared, device) | given
        self.takes_rng = "rng" in {*names, *parameters(function)} - given.keys()
        priors = None if "priors" in given else parameters(function).get("priors")
        self.takes_priors = priors is not None and getattr(function, "takes_priors", True)
        self._needs_priors = priors is not None and priors.default is priors.empty
        self.wants_posteriors = bool(getattr(function, "wants_posteriors", False))
        self.gives_llrs, self.is_real_model = plugin.gives_llrs, bool(declared)

        signature = parameters(function, by_name=False)
        every = [name for name in signature if name not in (*self._keywords, "priors")]
        first, second, third = [*every, "", "", ""][:3]
        self._is_h_first = first.lower() in ("h", "channel") and second.lower() in ("y", "received")
        by_name = parameters(function).keys() & _NAMED_NOISE  # They may be keyword-only.
        kinds = [signature[name].kind for name in every[:3]]
        if kinds[2:] == [inspect.Parameter.KEYWORD_ONLY] and names_noise(third):
            by_name.add(third)
        self._third = None
        if not signature or inspect.Parameter.VAR_POSITIONAL in kinds:
            self._third = noise_measure("")
        elif third and third not in by_name and _takes_noise(signature[third]):
            self._third = noise_measure(third)
        self._later = {name: noise_measure(name) for name in every[2:] if name in by_name}

    def _points(self, real_model: bool) -> Array:
        alphabet = self.link.constellation
        points = alphabet.points.astype(float if self.link.parts == 1 else complex)
        if real_model:
            points = np.array(alphabet.levels) / alphabet.amplitude
        return self._convert(points)

    def _extras(self, target: Any, real_model: bool, device: str | None) -> dict[str, Any]:
        values = self._points(real_model), self.link, device or "cpu", self.rng
        wanted = parameters(target)
        return {name: value for name, value in zip(OFFERED, values, strict=True) if name in wanted}

    def apply(
        self,
        convert: Callable[[Array], Array],
        y: Array,
        h: Array,
        variance: Array,
        snr_db: Any,
        priors: Array | None = None,
    ) -> Any:
        """Call the function with what it asks for, each through `convert`, and return its result.

        The arguments are all arrays or all tensors. `snr_db` may be a number.
        """
        if priors is None and self._needs_priors:
            shape = len(y), self.link.tx, self.link.constellation.bits
            priors = namespace(y).zeros(shape, dtype=variance.dtype, device=y.device)
        if self._is_stacked:
            y, h, variance = to_real_model(y, h, variance, self.link)
        arguments = [h, y] if self._is_h_first else [y, h]
        arguments += [self._third(variance, snr_db)] if self._third else []
        named = {name: convert(measure(variance, snr_db)) for name, measure in self._later.items()}
        named |= {} if priors is None else {"priors": convert(priors)}
        return self.function(*map(convert, arguments), **named, **self._keywords)

    def __call__(
        self,
        y: NDArray[Any],
        h: NDArray[Any],
        variance: NDArray[Any],
        snr_db: float,
        rng: np.random.Generator,
        priors: NDArray[Any] | None = None,
    ) -> NDArray[Any]:
        """Return its estimates of the unit-energy symbols, shape (batch, tx), or its LLRs.

        Those have shape (batch, tx, bits in a symbol), as `priors` do.
        """
        link, count = self.link, len(y)

        def convert(values: NDArray[Any]) -> Any:
            return self._convert(np.ascontiguousarray(values))

        known = None if priors is None else priors.astype(float).clip(-MOST_PRIOR, MOST_PRIOR)
        self.rng.bit_generator.state = rng.bit_generator.state
        with self._modules.running(), self._mode():
            result = self.apply(convert, y, h, variance, snr_db, known)
        if isinstance(result, list):
            result = np.array([to_host(row) for row in result])
        if not (hasattr(result, "__array__") and hasattr(result, "shape")):
            raise Misfit(f"returned a {type(result).__name__}, not an array of shape (batch, tx)")
        values = np.asarray(to_host(result))
        if self.gives_llrs or values.shape[2:] not in ((), (1,)):
            llrs = read_llrs(values, link, count, self.is_real_model, priors)
            if llrs is not None:
                return llrs
            if self.gives_llrs:
                raise Misfit(f"returned shape {values.shape}, where it once gave LLRs or logits")
        return read_estimates(values, link, count, self._is_stacked)


def _takes_noise(third: inspect.Parameter) -> bool:
    """Whether the parameter after y and h takes the noise by its position."""
    if third.kind in (third.KEYWORD_ONLY, third.VAR_KEYWORD):
        return False
    if isinstance(third.default, int | float) and not names_noise(third.name):
        raise Misfit(
            f"has the third parameter {third}, which looks like a setting but would be given the "
            "noise variance. Put a parameter noise_variance before it, or give it that name"
        )
    return True


def require_finite(estimates: NDArray[Any]) -> NDArray[Any]:
    """Return the estimates, if each is near some symbol."""
    if not np.isfinite(estimates).all():
        raise Misfit("returned NaN or infinity, which is near no symbol")
    return estimates


def unwrap(target: Any) -> tuple[Any, dict[str, Any]]:
    """Take the keywords off a `partial`, so that a class or a network within it is seen."""
    if isinstance(target, partial) and not target.args:
        declared = {"real_model": True} if getattr(target, "real_model", False) else {}
        return target.func, declared | target.keywords
    return target, {}


def is_network(target: Any) -> bool:
    """Whether it is a `torch.nn.Module`, or a class of them."""
    kind = target if inspect.isclass(target) else type(target)
    return "torch" in sys.modules and issubclass(kind, sys.modules["torch"].nn.Module)


def parameters(target: Any, by_name: bool = True) -> Mapping[str, inspect.Parameter]:
    """A callable's parameters, by default only those that can be given by name."""
    is_instance = is_network(target) and not inspect.isclass(target)
    try:
        every = inspect.signature(target.forward if is_instance else target).parameters
    except ValueError:  # Compiled functions have no signature.
        return {}
    return {n: p for n, p in every.items() if not (by_name and p.kind is p.POSITIONAL_ONLY)}


def explain(error: BaseException) -> str:
    """Give an error in one line, with the deepest place in the user's own code."""
    text = f"{type(error).__name__}: {error}".rstrip(". :")
    frames = traceback.walk_tb(error.__traceback__)
    theirs = [
        (frame.f_code.co_filename, line)
        for frame, line in frames
        if "site-packages" not in frame.f_code.co_filename
        and frame.f_globals.get("__name__", "").partition(".")[0]
        not in {"mimo", *sys.stdlib_module_names}
    ]
    return "{} ({}, line {}).".format(text, *theirs[-1]) if theirs else f"{text}."
