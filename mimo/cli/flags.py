"""A study's signature and docstring as typer parameters, so that flags and Python cannot differ."""

import inspect
import re
from collections.abc import Callable
from typing import Annotated, Any, Literal, get_args, get_origin

import typer

from mimo.studies.framework.arguments import (
    GRID,
    SEVERAL,
    flag,
    is_marked,
    option_group,
    parameters,
)

JSON_FLAG = inspect.Parameter(
    "as_json",
    inspect.Parameter.KEYWORD_ONLY,
    default=False,
    annotation=Annotated[bool, typer.Option("--json", help="Print one JSON document.")],
)


def description(function: Callable[..., Any]) -> str:
    """The part of a docstring before its sections."""
    return re.split(r"\n\n\w+:\n", inspect.getdoc(function) or "")[0]


def signature(function: Callable[..., Any]) -> inspect.Signature:
    """The parameters of a study's command. Values stay text: the study converts and checks them."""
    helps = _argument_help(option_group(function)) | _argument_help(function)
    declared = [_parameter(each, helps.get(name)) for name, each in parameters(function).items()]
    return inspect.Signature([*declared, JSON_FLAG])


def _argument_help(documented: object) -> dict[str, str]:
    section = (inspect.getdoc(documented) or "").partition("Args:\n")[2].partition("\n\n")[0]
    entries = re.findall(r"^    (\w+): (.*(?:\n     +.*)*)", section, re.MULTILINE)
    helps: dict[str, str] = {}
    for base in getattr(documented, "__orig_bases__", ()):
        helps |= _argument_help(base)
    return helps | {name: " ".join(text.split()) for name, text in entries}


def _parameter(parameter: inspect.Parameter, help_text: str | None) -> inspect.Parameter:
    name, annotation, default = parameter.name, parameter.annotation, parameter.default
    repeats = is_marked(annotation, SEVERAL) or is_marked(annotation, GRID)
    kind: Any = list[str] | None if repeats else str | None
    # Absent values are left out of the call, so that the study's own defaults apply.
    absent = parameter.empty if default is parameter.empty else None
    if default not in (parameter.empty, None, (), "") and not isinstance(default, bool):
        shown = " ".join(map(str, default)) if isinstance(default, tuple | list) else default
        help_text = f"{help_text or ''}  [default: {shown}]"

    info: Any
    if parameter.kind is not parameter.KEYWORD_ONLY:
        info = typer.Argument(help=help_text, show_default=False)
    elif _leaves(annotation)[0] is bool:
        kind = bool | None
        spelling = flag(name) if default is False else f"{flag(name)}/{flag('no_' + name)}"
        info = typer.Option(spelling, help=help_text, show_default=False)
    else:
        info = typer.Option(flag(name), help=help_text, metavar=_metavar(annotation))
    return parameter.replace(annotation=Annotated[kind, info], default=absent)


def _leaves(annotation: Any) -> list[Any]:
    """The plain types and literal values within an annotation."""
    if get_origin(annotation) is Annotated:
        return _leaves(get_args(annotation)[0])
    if get_origin(annotation) is Literal:
        return list(get_args(annotation))
    return [leaf for part in get_args(annotation) for leaf in _leaves(part)] or [annotation]


def _metavar(annotation: Any) -> str:
    if is_marked(annotation, GRID):
        return "RANGE"
    leaves = _leaves(annotation)
    choices = dict.fromkeys(str(leaf) for leaf in leaves if isinstance(leaf, str | int))
    return "|".join(choices) or {int: "N", float: "X"}.get(leaves[0], "TEXT")
