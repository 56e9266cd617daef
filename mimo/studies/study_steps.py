"""Study files: from TOML, or the JSON record of a run, to checked steps."""

import itertools
import json
import math
import shlex
import tomllib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from mimo.batch.folder import read_file
from mimo.errors import SpecError
from mimo.link.snr import format_snr
from mimo.report.result import plain
from mimo.studies.arguments import (
    GRID,
    SEVERAL,
    as_list,
    flag,
    is_marked,
    parameters,
    require_known,
    validate,
)
from mimo.studies.commands import COMMANDS

MOST_STEPS = 10_000


@dataclass(frozen=True)
class Step:
    """One command, with the values given for it."""

    command: str
    arguments: Mapping[str, Any]

    def __str__(self) -> str:
        """The command line that does the same, without the values that are defaults."""
        words = ["mimo", *self.command.split()]
        twin = COMMANDS[self.command].load()
        for name, parameter in parameters(twin).items():
            value = self.arguments.get(name)
            if value is not None and is_marked(parameter.annotation, GRID):
                value = format_snr(value)
            if value is None or value == plain(parameter.default):
                continue
            for item in as_list(value):
                if parameter.kind is not parameter.KEYWORD_ONLY:
                    words.append(str(item))
                elif isinstance(item, bool):
                    words.append(flag(name if item else f"no_{name}"))
                else:
                    words += [flag(name), str(item)]
        return shlex.join(words)


def read_steps(location: str, overrides: Mapping[str, Any]) -> list[Step]:
    """Read a study file, expand its sweeps, and check every key and value.

    Args:
        location: Its path or URI.
        overrides: Values that replace the file's, in each step that takes them.
    """
    try:
        text = read_file(location).decode("utf-8-sig")
        document = json.loads(text) if location.endswith(".json") else tomllib.loads(text)
    except FileNotFoundError:
        raise SpecError(f"There is no study file {location}.") from None
    except UnicodeDecodeError:
        raise SpecError(f"{location} is not UTF-8 text. Save it as UTF-8.") from None
    except (OSError, ValueError) as error:
        raise SpecError(f"Cannot read {location}: {error}.") from None
    try:
        return list(_steps(document, overrides))
    except SpecError as error:
        raise SpecError(f"In {location}: {error}") from None


def _steps(document: Any, overrides: Mapping[str, Any]) -> Iterator[Step]:
    shared = _respell(document)
    shared.pop("record", None)
    # A file of one step needs no [[step]] heading.
    entries = as_list(shared.pop("step", {} if "command" in shared else []))
    if not entries:
        raise SpecError(
            'Found no step. Start each with [[step]] and a line like command = "detect".'
        )
    taken = {"command"}
    for number, entry in enumerate(entries, 1):
        try:
            own = _respell(entry)
            command = _command(own.pop("command", shared.get("command")))
            declared = parameters(COMMANDS[command].load())
            for key in own:
                require_known(key, declared, "key")
            values = shared | own | dict(overrides)
            taken |= declared.keys()
            yield from _sweep(command, {key: values[key] for key in values if key in declared})
        except SpecError as error:
            raise SpecError(f"step {number}: {error}") from None
    for key in shared:
        require_known(key, sorted(taken), "top-level key")


def _respell(table: Any) -> dict[str, Any]:
    """Accept keys as flags are typed, and in any letter case."""
    if not isinstance(table, dict):
        raise SpecError(f"Expected keys and values under [[step]], but found {table!r:.60}.")
    respelt = {}
    for key, value in table.items():
        name = key.lower().lstrip("-").replace("-", "_")
        if name in respelt:
            raise SpecError(f"The key {name!r} is given twice.")
        respelt[name] = value
    return respelt


def _command(value: object) -> str:
    if value is None:
        raise SpecError('The command is missing. Add a line like command = "sttc simulate".')
    command = " ".join(str(value).lower().split()).removeprefix("mimo ")
    require_known(command, (name for name in COMMANDS if name != "run"), "command")
    return command


def _sweep(command: str, values: Mapping[str, Any]) -> Iterator[Step]:
    twin = COMMANDS[command].load()
    choices = {}
    for key, value in values.items():
        annotation = parameters(twin)[key].annotation
        is_sweep = isinstance(value, list)
        if is_sweep and (is_marked(annotation, SEVERAL) or is_marked(annotation, GRID)):
            is_sweep = any(isinstance(item, list) for item in value)
        if is_sweep and not value:
            raise SpecError(f"The list for {key!r} is empty, so nothing would run.")
        choices[key] = value if is_sweep else [value]
    if (count := math.prod(map(len, choices.values()))) > MOST_STEPS:
        raise SpecError(f"Its lists sweep {count:,} runs, and the limit is {MOST_STEPS:,}.")
    for combination in itertools.product(*choices.values()):
        arguments = dict(zip(choices, combination, strict=True))
        validate(twin, arguments)
        yield Step(command, arguments)
