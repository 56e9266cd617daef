"""Letting later steps of a study file use every model of a swept training, not just the last."""

import itertools
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from mimo.studies.framework.arguments import as_list
from mimo.studies.framework.study_steps import Step

TRAINING = ("train", "detnet train")
COMPARE, SIDES = "compare", ("first", "second")
LONGEST_NAME = 100

Members = dict[str, dict[str, Any]]  # By each model's own name, the swept values that made it.


def name_swept_models(steps: list[Step]) -> list[Step]:
    """Where one step gives a name to several models, and a later one uses it, tell them apart.

    With `name = "net"` and `layers = [5, 10]` they become net-layers-5 and net-layers-10. A step
    that tests "net" then runs for each of them, and one that shows it shows both.
    """
    sweeps: dict[tuple[int, str], list[Step]] = defaultdict(list)
    for step in steps:
        if step.command in TRAINING:
            sweeps[step.number, _name(step)].append(step)
    named: list[Step] = []
    meanings: dict[str, Members] = {}
    own_names: dict[int, str] = {}
    for step in steps:
        if step.command not in TRAINING:
            named += _spell_out(step, meanings)
            continue
        name = _name(step)
        if step is (sweep := sweeps[step.number, name])[0]:
            is_used = any(name in _used(each) for each in steps if each.number > step.number)
            meanings[name] = _members(name, sweep) if is_used else {}
            own_names |= dict(zip(map(id, sweep), meanings[name], strict=False))
        own = {"name": own_names[id(step)]} if id(step) in own_names else {}
        named.append(replace(step, arguments={**step.arguments, **own}))
    return named


def _name(step: Step) -> str:
    from mimo.studies.training.choice import usual_name

    network = step.arguments.get("network", f"detnet-{step.arguments.get('preset', 'shared')}")
    return str(step.arguments.get("name") or usual_name(str(network)))


def _used(step: Step) -> list[Any]:
    if step.command == COMPARE:
        return [step.arguments[side] for side in SIDES]
    return as_list(step.arguments.get("detectors") or step.arguments.get("curves") or [])


def _members(name: str, sweep: list[Step]) -> Members:
    first = sweep[0].arguments
    keys = [key for key in first if any(step.arguments[key] != first[key] for step in sweep)]
    values = [{key: step.arguments[key] for key in keys} for step in sweep if keys]
    words = ("-".join(_words(*item) for item in each.items()) for each in values)
    names = [name + re.sub(r"[^\w-]+", "_", f"-{each}") for each in words]
    if len(set(names)) < len(names) or any(len(each) > LONGEST_NAME for each in names):
        names = [f"{name}-{number}" for number, _ in enumerate(values, 1)]
    return dict(zip(names, values, strict=True))


def _words(key: str, value: Any) -> str:
    """A network's settings name themselves.

    Example:
        >>> _words("steps", 5), _words("network", "net.py:Net:layers=2,width=8")
        ('steps-5', 'layers-2-width-8')
    """
    if key == "network" and (settings := re.search(r":(\w+\s*=.*)", str(value))):
        return re.sub("[=,]", "-", settings[1])
    return f"{key}-{value}"


def _spell_out(step: Step, meanings: dict[str, Members]) -> Iterator[Step]:
    swept = [name for name, members in meanings.items() if members and name in _used(step)]
    others = [each for each in _used(step) if each not in swept]
    if not swept:
        yield step
    elif "detectors" in step.arguments:
        # Each model has a run to itself, since it may bring its own link.
        for name in swept:
            for model in _fitting(meanings[name], step):
                yield replace(step, arguments={**step.arguments, "detectors": [model, *others]})
    elif step.command == COMPARE:
        sides = (_fitting(meanings[e], step) if e in swept else [e] for e in _used(step))
        for pair in itertools.product(*sides):
            yield replace(step, arguments={**step.arguments, **dict(zip(SIDES, pair, strict=True))})
    else:
        groups = [list(meanings[each]) if each in swept else [each] for each in _used(step)]
        spelt = {"curves": [name for group in groups for name in group]}
        if len(labels := as_list(step.arguments.get("label", []))) == len(groups):
            spelt["label"] = [
                text for text, group in zip(labels, groups, strict=True) for _ in group
            ]
        yield replace(step, arguments={**step.arguments, **spelt})


def _fitting(members: Members, step: Step) -> list[str]:
    """Where both steps set the size of the link, the models that were trained for this one."""
    size = {key: step.arguments.get(key) for key in ("tx", "rx", "modulation")}
    given = {key: value for key, value in size.items() if value is not None}
    fitting = [
        name
        for name, values in members.items()
        if all(values.get(key, value) == value for key, value in given.items())
    ]
    return fitting or list(members)
