"""`mimo run`: the steps of a study file, all checked before the first one starts."""

import logging
import os
from dataclasses import dataclass
from typing import Any

from mimo.batch.engine import WorkLeft
from mimo.batch.placement import Backend
from mimo.errors import MissingModel, SpecError
from mimo.report.result import Result, Rows, plain
from mimo.studies.commands import COMMANDS
from mimo.studies.framework.arguments import Location, Seed, Workers
from mimo.studies.framework.model_sweeps import name_swept_models
from mimo.studies.framework.repeats import repeating
from mimo.studies.framework.study import EACH_TIME, as_one_batch, checked, setting
from mimo.studies.framework.study_steps import Step, read_steps

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class StepResults(Result):
    """Each step of a study file, with what it returned."""

    steps: list[Step]
    results: list[Result]

    def to_json(self) -> Any:
        """A list with the command, arguments and result of each step."""
        pairs = zip(self.steps, self.results, strict=True)
        return [
            plain({"command": step.command, "arguments": step.arguments, "result": result})
            for step, result in pairs
        ]

    def __str__(self) -> str:
        pairs = zip(self.steps, self.results, strict=True)
        return "\n\n".join(f"$ {step}\n{result}" for step, result in pairs)


@checked
def run(
    study: Location,
    *,
    dry_run: bool = False,
    out: Location | None = None,
    seed: Seed | None = None,
    backend: Backend | None = None,
    address: str | None = None,
    workers: Workers | None = None,
) -> StepResults | Rows:
    """Run the steps of a study file, adding to whatever the results folder already holds.

    Keys are the flags' names and lists are sweeps. A flag given here replaces the file's value in
    every step.

    Args:
        study: A TOML study file, or the record of a run from the results folder's runs/.
        dry_run: Only check the file and show the work left.
        out: The results folder, or s3://bucket/name.
        seed: The seed of all draws.
        backend: Where tasks run.
        address: Join the Ray cluster at this HOST:PORT, or 'auto'.
        workers: The most tasks at once; in training, the number of workers.
    """
    flags = {"out": out, "seed": seed, "backend": backend, "address": address, "workers": workers}
    overrides = {name: value for name, value in flags.items() if value is not None}
    steps = name_swept_models(read_steps(os.fspath(study), overrides))
    left = _work_left(steps)
    if dry_run:
        pairs = enumerate(zip(steps, left, strict=True), 1)
        return Rows(
            {"step": n, "work_left": work, "command": str(step)} for n, (step, work) in pairs
        )

    results = []
    whole = str(Step("run", {"study": study, **overrides})) if len(steps) > 1 else None
    with as_one_batch(command_line=whole):
        for number, step in enumerate(steps, 1):
            log.info("Step %d of %d: %s", number, len(steps), step)
            results.append(_perform(step))
    return StepResults(steps, results)


def _perform(step: Step) -> Any:
    with setting(repeating, step.repeats):
        return COMMANDS[step.command].load()(**step.arguments)


def _work_left(steps: list[Step]) -> list[str]:
    """Take each step as far as its first missing work, which also finds its mistakes."""
    left = []
    with as_one_batch(dry_run=True):
        for number, step in enumerate(steps, 1):
            try:
                _perform(step)
                left.append("none")
            except WorkLeft as work:
                left.append(str(work))
            except SpecError as error:
                may_come = set(left) - {"none", EACH_TIME}
                if not (isinstance(error, MissingModel) and may_come):
                    raise SpecError(f"Step {number} ({step}): {error}") from None
                left.append("all, with a model from an earlier step")
    return left
