"""What `learn` returns for a skill, and what it says of it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from ..costs.words import counted
from ..errors import InputError, IocError
from ..learning.evidence import HandError
from ..learning.measuring import Estimate
from ..learning.summary import verdict_lines
from ..motions import Demonstration, Motion, resample
from ..parallel import one_blas_thread
from ..planning import imitate
from ..systems import System
from . import frames
from .learning import NoStagesError, fit_skill
from .mimic import SkillMimic
from .passages import Passages
from .places import Place
from .skill import Skill, described
from .stages import Stage, is_straight
from .verdict import error_unit, verdict

SOLVED = 3
"""How many demonstrations' own tasks are solved for, to measure the imitation."""

UPRIGHT = 15.0
"""Degrees of tilt up to which a carry is called upright."""


@dataclass(frozen=True, eq=False)
class SkillEstimate(Estimate):
    """A learned skill, and its optimal motion for the tasks of a few demonstrations."""

    cost: Skill

    @property
    def imitation_error(self) -> float:
        """NaN if no demonstration's own task could be solved; the notes say why."""
        return super().imitation_error if self.mimics else np.nan

    @property
    def expected_error(self) -> float | None:
        return self.cost.evidence["expected_error"]

    def to_dict(self) -> dict[str, Any]:
        skill = self.cost
        scatters = {
            place.name: {"follows": place.follows or None, "scatter": place.scatter} for place in skill.places
        }
        return {
            **skill.evidence,
            "hand": skill.hand.robot.hand,
            "unit": error_unit(skill),
            "verdict": verdict(skill),
            "gripper": skill.gripper or None,
            "duration": skill.duration,
            "places": {
                name: described(pose) | scatters.get(name, {}) for name, pose in skill.defaults.items()
            },
            "ignored_objects": ignored(skill),
            "stages": [
                {
                    "name": stage.name,
                    "duration": stage.duration,
                    "path_distance": stage.error,
                    "blocks": asdict(stage.geometry.blocks),
                }
                for stage in skill.stages
            ],
        }

    def __str__(self) -> str:
        return "\n".join(summary(self.cost))


def learn_skill(
    system: System,
    recordings: Sequence[Motion | Demonstration],
    marks: Mapping[str, float],
    closed: str | None,
    progress: Callable[[str], None],
    options: Mapping[str, Any],
) -> SkillEstimate | None:
    """Fit a skill, and measure it by solving for some demonstrations' own places. None if they show none."""
    with one_blas_thread():
        progress(f"Cutting {len(recordings)} recording{'s' * (len(recordings) > 1)} into stages")
        try:
            skill, shown = fit_skill(system, checked(recordings, {}), marks, closed)
        except NoStagesError:
            return None
        checked(recordings, options)
        progress("Solving for the skill's own motions")
        mimics, errors, notes = [], [], list(skill.evidence["notes"])
        for index in np.unique(np.linspace(0, len(skill.paths) - 1, SOLVED).astype(int)).tolist():
            try:
                mimic = replay(skill, shown, index)
                mimics.append(Motion(mimic.time, mimic.states, mimic.controls))
                errors.append(_square_errors(skill, mimic, shown, index))
            except IocError as error:
                notes.append(
                    f"The task of {skill.evidence['demonstrations'][index]['source']} is refused: {error}"
                )
    measured: dict[str, Any] = {"imitation_error": None, "notes": notes}
    if errors:
        measured["imitation_error"], metres, angle = np.sqrt(np.mean(errors, 0)).tolist()
        hand = HandError(skill.hand.robot.hand, 1e3 * metres, float(np.degrees(angle)))
        measured["imitation_hand_error"] = asdict(hand)
    result = replace(skill, evidence={**skill.evidence, **measured, "method": {"name": "skill"}})
    result.memory.update(skill.memory)
    return SkillEstimate(result, tuple(mimics))


def checked(recordings: Sequence[Motion | Demonstration], options: Mapping[str, Any]) -> list[Demonstration]:
    """Refuse what is no recording, and any of the `options` of other methods that was given."""
    for name in (name for name, value in options.items() if value):
        raise InputError(
            f"A gripper, objects, marks or hand poses make a skill, to which `{name}` does not apply. Leave "
            "it out, or learn from the joints alone, as with --gripper none."
        )
    given = [each for each in recordings if isinstance(each, Demonstration)]
    if not given or len(given) < len(recordings):
        raise InputError(
            "A skill is learned from recordings. Give them as `read_demonstration` returns them."
        )
    return given


def replay(skill: Skill, shown: Sequence[Passages], index: int) -> SkillMimic:
    """Solve for one demonstration's task: its places, and its first and last pose."""
    size, hand = 6 if skill.oriented else 3, skill.hand
    poses = [frames.to_numbers(stage.hand[index, -1])[:size] for stage in shown]
    place = {each.name: pose for each, pose in zip(skill.places[1:], poses, strict=True) if each.named}
    parks = skill.places[-1].kind == "end"
    if shown[0].joints.size:
        start, goal = np.clip(
            [shown[0].joints[index, 0], shown[-1].joints[index, -1]], hand.lower, hand.upper
        )
        mimic = imitate(skill, start, goal if parks else None, place=place)
    else:
        start = hand.reach(shown[0].hand[index, 0], skill.places[0].posture[None], oriented=skill.oriented)[0]
        mimic = imitate(skill, start, hand_goal=poses[-1][:3] if parks else None, place=place)
    assert isinstance(mimic, SkillMimic)
    return mimic


def _square_errors(skill: Skill, mimic: SkillMimic, shown: Sequence[Passages], index: int) -> np.ndarray:
    """Return mean square errors at like phases: the imitation error, and the hand's distance and angle.

    The first is of the joints if they were recorded, and else of the hand's coordinates.
    """
    squares = []
    for stage, span in zip(shown, mimic.stages.values(), strict=True):
        joints = resample(mimic.time, mimic.states, np.linspace(*span, stage.times.shape[1]))[
            :, : len(skill.hand.lower)
        ]
        poses = skill.hand.poses(joints)
        apart, angles = (poses - stage.hand[index])[:, :3, 3], frames.angle(poses, stage.hand[index])
        gaps = joints - stage.joints[index] if stage.joints.size else apart
        squares.append([np.mean(gaps**2), 3 * np.mean(apart**2), np.mean(angles**2) * skill.oriented])
    return np.average(squares, 0, weights=[stage.duration for stage in shown])


def ignored(skill: Skill) -> list[str]:
    return [name for name in skill.objects if name not in skill.defaults]


def _point(pose: np.ndarray) -> str:
    return "({:.3f}, {:.3f}, {:.3f})".format(*pose[:3, 3])


def _stage_in_words(skill: Skill, stage: Stage, end: Place) -> str:
    poses = stage.poses(stage.geometry.ends)
    lift, tilt = (
        poses[:, 2, 3].max() - poses[[0, -1], 2, 3].max(),
        np.degrees(frames.tilt(poses, poses[0]).max()),
    )
    words = [f"{stage.duration:.1f} s", *["straight"] * is_straight(poses[None])]
    words += [f"rising {1e3 * lift:.0f} mm above its ends"] * int(lift >= 0.01)
    if skill.oriented and stage.name.startswith(("carry", "move")):
        words.append("upright" if tilt < UPRIGHT else f"tilting by {tilt:.0f} degrees")
    words += [f"ending with {end.follows}"] * (end.kind == "end" and bool(end.follows))
    held_out = (
        ""
        if stage.error is None
        else f"; a demonstration held out is {1e3 * stage.error:.0f} mm from its path"
    )
    return ", ".join(words) + held_out


def _place_in_words(skill: Skill, place: Place) -> str:
    words = [f"at {_point(place.pose)}", *["in passing"] * place.passing]
    words += [f"following {place.follows} at {_point(skill.objects[place.follows])}"] if place.follows else []
    words += [f"{skill.gripper} from {place.before:.3g} to {place.after:.3g}"] * place.grips
    return ", ".join(words) + (
        "" if place.scatter is None else f"; the demonstrations agree to {1e3 * place.scatter:.0f} mm"
    )


def outline(skill: Skill) -> list[tuple[str, str]]:
    """Return the name and the description of each stage and place, in their order."""
    rows = []
    for stage, place in zip(skill.stages, skill.places[1:], strict=True):
        rows += [
            (stage.name, _stage_in_words(skill, stage, place)),
            *[(place.name, _place_in_words(skill, place) if place.named else "")] * place.named,
        ]
    return rows


def summary(skill: Skill) -> list[str]:
    rows = outline(skill)
    width = max(len(name) for name, _ in rows)
    return [
        *verdict_lines(verdict(skill)),
        f"\nThe stages and places, from {counted(len(skill.paths), 'demonstration')}:",
        *(f"  {name:<{width}}  {text}" for name, text in rows),
        *[f"No stage follows {', '.join(ignored(skill))}."] * bool(ignored(skill)),
        *(f"Note: {note}" for note in skill.evidence["notes"]),
    ]
