"""The arguments of studies: shared annotations, and one check for Python, flags and study files."""

import difflib
import inspect
import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache
from typing import Annotated, Any, TypedDict, TypeVar, get_args, get_type_hints

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainValidator,
    ValidationError,
    create_model,
)

from mimo.batch.placement import Backend
from mimo.errors import SpecError
from mimo.link.snr import SnrLike, expand_snr

MOST_FRAMES = 10**13  # Keeps every count within 64 bits.
SEVERAL = "takes several values"
GRID = "takes a list, written as one value"


def _whole_number(value: Any) -> Any:
    """Let people write 1e6."""
    has_exponent = isinstance(value, str) and re.fullmatch(r"\d+\.?\d*[eE]\+?\d+", value)
    return float(value) if has_exponent else value


_Item = TypeVar("_Item")  # A `type` statement would hide the marker from `get_args`.
Many = Annotated[_Item | Sequence[_Item], SEVERAL]
Snr = Annotated[SnrLike, PlainValidator(expand_snr), GRID]
Count = Annotated[int, Field(ge=1, le=MOST_FRAMES), BeforeValidator(_whole_number)]
Seed = Annotated[int, Field(ge=0, lt=2**63)]
Fraction = Annotated[float, Field(gt=0, lt=1)]
Workers = Annotated[int, Field(ge=1, le=100_000)]
Location = str | os.PathLike[str]


class RunOptions(TypedDict, total=False):
    """What every study that computes accepts.

    Args:
        out: The results folder, or s3://bucket/name. MIMO_OUT replaces the default.
        backend: inline stays in this process; ray starts a private Ray; auto moves to Ray after
            about 6 s.
        address: Join the Ray cluster at this HOST:PORT, or 'auto'. Defaults to RAY_ADDRESS.
        workers: The most tasks at once (default: every core); in training, the number of workers.
    """

    out: Location | None
    backend: Backend
    address: str | None
    workers: Workers | None


RUN_DEFAULTS: RunOptions = {"out": "results", "backend": "auto", "address": None, "workers": None}


def as_list[T](values: T | Sequence[T]) -> list[T]:
    """The values of a `Many` argument."""
    return list(values) if isinstance(values, list | tuple) else [values]  # type: ignore[list-item]


def is_marked(annotation: Any, marker: str) -> bool:
    """Whether an annotation, or an alternative within it, carries SEVERAL or GRID."""
    return any(part is marker or is_marked(part, marker) for part in get_args(annotation))


@cache
def parameters(function: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    """A study's parameters, with a group of options in place of its `**` parameter.

    The group is RunOptions or a TypedDict that extends it. Its further keys default to None.
    """
    found = {}
    for name, parameter in inspect.signature(function, eval_str=True).parameters.items():
        if parameter.kind is not parameter.VAR_KEYWORD:
            found[name] = parameter
            continue
        hints = get_type_hints(option_group(function), include_extras=True)
        for option in sorted(hints, key=RUN_DEFAULTS.__contains__):
            hint = hints[option] if option in RUN_DEFAULTS else hints[option] | None
            default = RUN_DEFAULTS.get(option)
            shared = inspect.Parameter(
                option, parameter.KEYWORD_ONLY, default=default, annotation=hint
            )
            found.setdefault(option, shared)
    return found


def option_group(function: Callable[..., Any]) -> Any:
    """The TypedDict that a study's `**` parameter unpacks, if it has one."""
    every = inspect.signature(function, eval_str=True).parameters.values()
    return next((get_args(p.annotation)[0] for p in every if p.kind is p.VAR_KEYWORD), None)


def flag(name: str) -> str:
    """A parameter as the command line spells it."""
    return "--" + name.replace("_", "-")


def require_known(name: str, known: Iterable[str], kind: str) -> None:
    """Refuse a misspelt name, and offer the nearest right one."""
    choices = list(known)
    if name not in choices:
        nearest = difflib.get_close_matches(name, choices, n=1)
        advice = f"Did you mean {nearest[0]!r}?" if nearest else f"Use {', '.join(choices)}."
        raise SpecError(f"Unknown {kind} {name!r}. {advice}")


def validate(function: Callable[..., Any], given: Mapping[str, Any]) -> dict[str, Any]:
    """Convert arguments to their annotated types, fill in defaults, and refuse what is wrong."""
    declared = parameters(function)
    for name in given:
        require_known(name, declared, "option")
    if "out" in declared and (folder := os.environ.get("MIMO_OUT")):
        given = {"out": folder, **given}
    try:
        return dict(_model(function).model_validate(given))
    except ValidationError as error:
        problem = error.errors()[0]
        if isinstance(cause := problem.get("ctx", {}).get("error"), SpecError):
            raise cause from None
        name = str(problem["loc"][0])
        is_flag = declared[name].kind is inspect.Parameter.KEYWORD_ONLY
        shown = flag(name) if is_flag else name.upper()
        if name not in given:
            raise SpecError(f"{shown} is missing.") from None
        reason = problem["msg"].removeprefix("Value error, ").replace("Input should", "it should")
        if problem["type"] == "int_parsing":
            reason = "it should be one whole number, in plain digits"
        elif problem["type"] == "float_parsing":
            reason = "it should be one number, such as 0.1"
        raise SpecError(f"{shown} cannot be {given[name]!r:.80}: {reason.rstrip('.')}.") from None


@cache
def _model(function: Callable[..., Any]) -> type[BaseModel]:
    fields: dict[str, Any] = {
        name: (each.annotation, ... if each.default is each.empty else each.default)
        for name, each in parameters(function).items()
    }
    config = ConfigDict(
        arbitrary_types_allowed=True,
        allow_inf_nan=False,
        validate_default=True,
        protected_namespaces=(),
    )
    return create_model(function.__name__, __config__=config, **fields)
