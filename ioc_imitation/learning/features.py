"""The features that a user names or writes, made ready for a task."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, cast

import numpy as np

from ..costs import Basis, Feature, Features
from ..costs.cost import written_feature
from ..costs.criteria import CRITERIA, criterion, drive_for
from ..costs.families import terminal_features
from ..demonstrations.task import Task
from ..errors import InputError
from ..systems import Robot

FeatureChoice = Sequence[Feature | str] | Mapping[str, Any] | str
"""Criteria by name, formulas as "name=formula", `Feature`s; or names mapped to formulas or functions of
(x, u, t).
"""


def entries_of(features: FeatureChoice) -> list[tuple[str, Any]]:
    """Return (name, definition) pairs, with None as the definition of a criterion."""
    if isinstance(features, Mapping):
        return list(features.items())
    entries: list[tuple[str, Any]] = []
    for each in _split(features) if isinstance(features, str) else features:
        if isinstance(each, Feature):
            entries.append((each.name, each))
        elif isinstance(each, str):
            name, _, formula = (part.strip() for part in each.partition("="))
            known = name.lower().replace("_", "-").replace(" ", "-")
            if not formula and known.replace("-", "").isalpha() and known not in CRITERIA:
                raise InputError(
                    f"There is no feature {name!r}. Choose from: "
                    f"{', '.join(CRITERIA)}; or write NAME=FORMULA."
                )
            entries.append((known, None) if not formula and known in CRITERIA else (name, formula or name))
        else:
            entries.append((f"feature {len(entries) + 1}", each))
    if not entries or len(dict(entries)) < len(entries):
        raise InputError("Give one feature or more, each with a name of its own.")
    return entries


def _split(text: str) -> list[str]:
    """Split at the commas that are outside brackets."""
    depths = np.cumsum([(letter == "(") - (letter == ")") for letter in text])
    cuts = [index for index, letter in enumerate(text) if letter == "," and not depths[index]]
    return [
        part
        for first, last in zip([-1, *cuts], [*cuts, len(text)], strict=True)
        if (part := text[first + 1 : last].strip())
    ]


def chosen_features(task: Task, entries: Sequence[tuple[str, Any]], basis: Basis) -> tuple[Task, Features]:
    """Return the task on the system that these features need, and them, each scaled to a size of one."""
    if criteria := [name for name, definition in entries if definition is None]:
        drive = drive_for(task.system, criteria)
        task = task if drive == "acceleration" and len(criteria) < len(entries) else task.variant(drive)
    system, at = task.system, task.projection.expansion
    duration, members = float(at.grid.durations.mean()), []
    for name, definition in entries:
        if definition is None:
            members.append(
                criterion(cast(Robot, system), name, _typical_power(task) if name == "work" else 1.0)
            )
        else:
            members.append(
                definition
                if isinstance(definition, Feature)
                else written_feature(system, name, definition, duration)
            )
    compiled = Features(system, members)
    with np.errstate(all="ignore"):
        sizes = np.bincount(compiled.owners, np.abs(compiled.totals(at)).mean(0)) / duration
    if not np.isfinite(sizes).all():
        raise InputError(
            f"The feature {members[int(np.argmin(np.isfinite(sizes)))].name!r} is not finite along the "
            "demonstrations. Check its formula."
        )
    members = [
        each if each.factors or size < 1e-12 else replace(each, gain=each.gain / size)
        for each, size in zip(members, sizes, strict=True)
    ]
    members = [
        replace(each, basis=basis) if each.basis.size == 1 and not each.terminal else each for each in members
    ]
    if task.free_end and not any(each.terminal for each in members):
        members += terminal_features(system, task.scales(), duration / 10)
    return task, Features(system, members)


def _typical_power(task: Task) -> float:
    joints = cast(Robot, task.system).actuated
    efforts, speeds = (
        task.values([f"{joint}.{kind}" for joint in joints]) for kind in ("effort", "velocity")
    )
    return float(np.sqrt(np.mean((efforts * speeds) ** 2))) + 1e-9
