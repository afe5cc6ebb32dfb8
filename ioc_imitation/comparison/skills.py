"""`compare` for skills. Every method is given the same stages, and is told the held-out places."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from importlib.util import find_spec
from typing import Any

import numpy as np

from ..baselines.stages import STAGE_BASELINES, along
from ..demonstrations.alignment import path_distance
from ..errors import InputError, IocError
from ..motions import Demonstration
from ..skills.learning import fit_skill
from ..skills.mimic import SkillMimic
from ..skills.passages import Passages
from ..skills.skill import Skill
from ..skills.summary import checked, replay
from ..systems import System
from .results import Comparison, Row

OURS = "skill"


def compare_skills(
    system: System,
    demonstrations: Sequence[Any],
    methods: Any,
    folds: int,
    progress: Callable[[str], None],
    options: Mapping[str, Any],
) -> Comparison:
    """Do as `compare` says. An error is the path distance of the hand, averaged over the stages."""
    recordings = checked(demonstrations, {})
    whole, shown = fit_skill(system, recordings, {}, None)
    checked(recordings, options)
    recordings = [recordings[each["number"]] for each in whole.evidence["demonstrations"]]
    if len(recordings) < 2:
        raise InputError("With one demonstration nothing can be held out. Record two or more.")
    known, notes = [OURS, *STAGE_BASELINES], list(whole.evidence["notes"])
    if methods is None and find_spec("movement_primitives") is None:
        methods = [name for name in known if name != "cartesian-dmp"]
        notes.append("Install the `baselines` extra to add: cartesian-dmp.")
    names = known if methods is None else [methods] if isinstance(methods, str) else list(methods)
    if isinstance(methods, Mapping) or not names or not {*names} <= {*known}:
        raise InputError(
            f"These recordings show a skill. Choose its methods from: {', '.join(known)}; or compare the "
            "joints alone, as with --gripper none."
        )
    groups = [list(range(first, len(recordings), folds)) for first in range(min(folds, len(recordings)))]
    rows = {name: Row(name) for name in [OURS, *names]}
    progress(f"Comparing {len(names)} method{'s' * (len(names) > 1)} on {len(groups)} folds")
    held_out = []
    for held in groups:
        held_out += _score(
            system, [each for n, each in enumerate(recordings) if n not in held], shown, held, rows
        )
    held_out.sort(key=lambda pair: pair[0])
    described = whole.evidence["demonstrations"]
    drawn = [replace(motion, source=described[number]["source"]) for number, motion in held_out]
    ranked = sorted(
        (rows[name] for name in dict.fromkeys(names)), key=lambda row: (len(row.failures), row.error or 0)
    )
    return Comparison(whole.system, drawn, groups, ranked, notes, skill=True)


def _score(
    system: System,
    training: Sequence[Demonstration],
    shown: Sequence[Passages],
    held: Sequence[int],
    rows: dict[str, Row],
) -> list[tuple[int, Demonstration]]:
    """Add one fold to the rows. Return the held-out joints, each on the clock of its predictions."""
    began, predictors, drawn = time.process_time(), {}, []
    skill, stages = fit_skill(system, training, {}, None)
    if len(stages) != len(shown):
        raise InputError(
            "Without some of the recordings, the task has other stages. Give more, or more folds."
        )
    rows[OURS].fit_seconds.append(time.process_time() - began)
    for name in rows.keys() - {OURS}:
        began = time.process_time()
        predictors[name] = [STAGE_BASELINES[name](stage.hand) for stage in stages]
        rows[name].fit_seconds.append(time.process_time() - began)
    for number in held:
        paths = {
            name: [predict(stage.hand[number, [0, -1]]) for predict, stage in zip(own, shown, strict=True)]
            for name, own in predictors.items()
        }
        true = [stage.hand[number, :, :3, 3] for stage in shown]
        try:
            mimic = replay(skill, shown, number)
        except IocError as error:
            rows[OURS].failures[number] = f"no motion: {error}"
            drawn.append((number, _recorded(skill, None, shown, number)))
        else:
            paths[OURS] = [skill.hand.poses(mimic.during(name))[:, :3, 3] for name in mimic.stages]
            for name, own in paths.items():
                joints = mimic.positions if name == OURS else along(skill.hand, mimic, own)
                rows[name].motions[number] = Demonstration(mimic.time, joints)
            drawn.append((number, _recorded(skill, mimic, shown, number)))
        for name, own in paths.items():
            rows[name].errors[number] = float(np.mean([*map(path_distance, own, true)]))
    return drawn


def _recorded(
    skill: Skill, mimic: SkillMimic | None, shown: Sequence[Passages], number: int
) -> Demonstration:
    if shown[0].joints.size:
        parts = [stage.joints[number] for stage in shown]
        if mimic is None:
            return Demonstration(np.linspace(0, skill.duration, sum(map(len, parts))), np.vstack(parts))
        return Demonstration(mimic.time, mimic.on_clock(parts))
    if mimic is None:
        return Demonstration(np.array([0.0, 1.0]), np.tile(skill.places[0].posture, (2, 1)))
    return Demonstration(
        mimic.time, along(skill.hand, mimic, [stage.hand[number, :, :3, 3] for stage in shown])
    )
