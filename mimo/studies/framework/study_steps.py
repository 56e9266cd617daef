"""Study files: from TOML, or the JSON record of a run, to checked steps."""

import datetime
import itertools
import json
import math
import re
import shlex
import tomllib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from mimo.batch.storage.folder import read_file
from mimo.errors import SpecError
from mimo.link.snr import format_snr
from mimo.report.result import plain
from mimo.stats.draws import fingerprint
from mimo.studies.commands import COMMANDS
from mimo.studies.framework.arguments import (
    GRID,
    SEVERAL,
    as_list,
    flag,
    is_marked,
    parameters,
    require_known,
    validate,
)
from mimo.studies.framework.record_inputs import require_same_files
from mimo.studies.framework.repeats import RecordedRun

MOST_STEPS = 10_000


@dataclass(frozen=True)
class Step:
    """One command, with the values given for it.

    Attributes:
        number: Its place in the file, which all runs of a sweep share.
        repeats: The run whose record it was read from.
    """

    command: str
    arguments: Mapping[str, Any]
    number: int = 1
    repeats: RecordedRun | None = None

    def __str__(self) -> str:
        """The command line that does the same, without the values that are defaults."""
        words = ["mimo", *self.command.split()]
        function = COMMANDS[self.command].load()
        for name, parameter in parameters(function).items():
            value = self.arguments.get(name)
            if value is not None and is_marked(parameter.annotation, GRID):
                value = format_snr(value)
            if value is None or value == plain(parameter.default):
                continue
            for item in _words(value):
                if parameter.kind is not parameter.KEYWORD_ONLY:
                    words.append(str(item))
                elif isinstance(item, bool):
                    words.append(flag(name if item else f"no_{name}"))
                else:
                    words += [flag(name), str(item)]
        return shlex.join(words)


def needs_python(step: Mapping[str, Any], record: Mapping[str, Any]) -> bool:
    """Whether only the program that made a record can repeat its run."""
    return step["command"] not in COMMANDS or bool(record.get("objects"))


def recorded_line(step: Mapping[str, Any], record: Mapping[str, Any]) -> str:
    """A record's command line or, where there is none, its Python call."""
    command = step["command"]
    arguments = {name: value for name, value in step.items() if name != "command"}
    if not needs_python(step, record):
        return str(Step(command, arguments))
    shown = (
        f"{name}={value if name in record.get('objects', ()) else repr(value)}"
        for name, value in arguments.items()
        if value is not None
    )
    function = COMMANDS[command].function if command in COMMANDS else command
    return f"mimo.{function}({', '.join(shown)})"


def read_steps(location: str, overrides: Mapping[str, Any]) -> list[Step]:
    """Read a study file, expand its sweeps, and check every key and value.

    Args:
        location: Its path or URI.
        overrides: Values that replace the file's, in each step that takes them.
    """
    try:
        text = read_file(location).decode("utf-8-sig")
        document = json.loads(text) if text.lstrip().startswith("{") else tomllib.loads(text)
    except FileNotFoundError:
        raise SpecError(f"There is no study file {location}.") from None
    except UnicodeDecodeError:
        raise SpecError(f"{location} is not UTF-8 text. Save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise SpecError(f"Cannot read {location}: {error}.{_quote_line(text, error)}") from None
    except (OSError, ValueError) as error:
        raise SpecError(f"Cannot read {location}: {error}.") from None
    try:
        return list(_steps(location, document, overrides))
    except SpecError as error:
        raise SpecError(f"In {location}: {error}") from None


def _quote_line(text: str, error: tomllib.TOMLDecodeError) -> str:
    number = re.search(r"at line (\d+)", str(error))
    line = text.split("\n")[int(number[1]) - 1] if number else text.rpartition("\n")[2]
    return (
        f" It reads {line.strip()!r:.100}. Write [[step]] or key = value, with names, generators, "
        "SNR ranges and paths in 'straight quotes'."
    )


def _steps(location: str, document: Any, overrides: Mapping[str, Any]) -> Iterator[Step]:
    shared = _respell(document)
    record = found if isinstance(found := shared.pop("record", None), dict) else {}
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
            if objects := record.get("objects"):
                raise SpecError(
                    f"The run was given Python objects as {' and '.join(objects)}, which a record "
                    "cannot hold. Run the program that passed them again."
                )
            command = _command(own.pop("command", shared.get("command")))
            declared = parameters(function := COMMANDS[command].load())
            for key in own:
                require_known(key, declared, "key")
            values = shared | own | dict(overrides)
            taken |= declared.keys()
            step = Step(command, {key: values[key] for key in values if key in declared}, number)
            # Someone who has edited a record's step means to run something else.
            if record and record.get("step_id") in (None, fingerprint(entry)):
                seed, asked = own.get("seed", 0), record.get("asked", {})
                run = RecordedRun(location, str(step), seed, asked, "step_id" in record)
                step = replace(step, repeats=run)
            for each in [step] if record else _sweep(step):
                validate(function, each.arguments)
                yield each
            if record:
                require_same_files(record.get("files", {}), str(step))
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
        # To TOML, the SNR range 10:10:30 is a time of day.
        respelt[name] = str(value) if isinstance(value, datetime.time) else value
    return respelt


def _command(value: object) -> str:
    if value is None:
        raise SpecError('The command is missing. Add a line like command = "sttc simulate".')
    command = " ".join(str(value).lower().split()).removeprefix("mimo ")
    require_known(command, (name for name in COMMANDS if name != "run"), "command")
    return command


def _sweep(step: Step) -> Iterator[Step]:
    declared, choices = parameters(COMMANDS[step.command].load()), {}
    for key, value in step.arguments.items():
        choices[key] = value if _is_sweep(value, declared[key].annotation) else [value]
        if not choices[key]:
            raise SpecError(f"The list for {key!r} is empty, so nothing would run.")
    if (count := math.prod(map(len, choices.values()))) > MOST_STEPS:
        raise SpecError(f"Its lists sweep {count:,} runs, and the limit is {MOST_STEPS:,}.")
    for combination in itertools.product(*choices.values()):
        yield replace(step, arguments=dict(zip(choices, combination, strict=True)))


def _is_sweep(value: Any, annotation: Any) -> bool:
    if not isinstance(value, list):
        return False
    if is_marked(annotation, GRID):
        return any(isinstance(item, list) for item in value)
    if _is_matrix(value):
        return False
    if is_marked(annotation, SEVERAL):
        return any(isinstance(item, list) and not _is_matrix(item) for item in value)
    return True


def _is_matrix(value: Any) -> bool:
    """Whether a value is rows of numbers, and so one generator rather than several of anything."""
    return (
        isinstance(value, list)
        and bool(value)
        and all(isinstance(row, list) and row and isinstance(row[0], int | float) for row in value)
    )


def _words(value: Any) -> Iterator[Any]:
    """The values that stand for an argument on the command line, which has no labels."""
    if isinstance(value, list | dict) and not _is_matrix(value):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _words(item)
    else:
        yield value
