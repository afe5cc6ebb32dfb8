"""The report on a skill: its stages and places, its motion, and what each stage's cost holds the hand to."""

from collections.abc import Iterable, Iterator

import numpy as np

from ..costs.words import counted
from ..errors import IocError
from ..planning import imitate
from ..skills.mimic import SkillMimic
from ..skills.skill import Skill
from ..skills.stages import Blocks
from ..skills.summary import errors_in_words, ignored, outline
from ..viewer.mimics import mimic_html
from .markup import Html, bullets, join, note, tag
from .plots import EXPERT, MIMIC, TUBE, Curve, plot

_TURNS = {
    "pose": "turn with the hand's pose there",
    "yaw": "turn with the hand's yaw there",
    "base": "turn with the place's bearing from the base",
    "nothing": "keep their direction",
}


def skill_sections(skill: Skill) -> dict[str, tuple[str, Html]]:
    """Return each section's title and content, by its anchor."""
    task = join(
        note(f"From {counted(len(skill.paths), 'demonstration')}, at the frame {skill.hand.robot.hand}."),
        _listed(outline(skill)),
        bullets([*errors_in_words(skill), *(f"No stage follows {name}." for name in ignored(skill))]),
    )
    blocks = _listed((each.name, _in_words(each.geometry.blocks)) for each in skill.stages)
    costs = join(
        note(
            "Each stage's cost holds the hand to a path between its places. The band is its slack, whose "
            "inverse square is the weight: it is narrow where the demonstrations agree, and beside each "
            "place. Thin lines are the demonstrations, in their own layouts, without the waiting."
        ),
        tag("div.plots", _path_plots(skill)),
        blocks,
    )
    return {
        "task": ("The task", task),
        "imitation": ("The mimic", _mimic(skill)),
        "cost": ("The stages' costs", costs),
        "notes": ("Notes on the recordings", bullets(skill.evidence["notes"]) or note("There are none.")),
    }


def _listed(rows: Iterable[tuple[str, str]]) -> Html | None:
    return bullets(join(tag("strong", name), f": {text}") for name, text in rows)


def _in_words(blocks: Blocks) -> str:
    ends = f"The ways in and out {_TURNS[blocks.turn]}." if blocks.rigid else "No part moves rigidly with it."
    middle = "swings round the base" if blocks.arc else "follows the line between the ends"
    return f"{ends} The hand {middle}." + " The path's shape is regressed on where they are." * bool(
        blocks.ridge
    )


def _path_plots(skill: Skill) -> Iterator[Html]:
    edges = np.append(0, np.cumsum([stage.duration for stage in skill.stages]))
    time = np.concatenate(
        [np.linspace(edges[n], edges[n + 1], len(each.slack)) for n, each in enumerate(skill.stages)]
    )
    ends = np.array([place.pose for place in skill.places])
    path = np.vstack([stage.poses(ends[n : n + 2])[:, :3, 3] for n, stage in enumerate(skill.stages)])
    slack, shown = (
        np.concatenate([each.slack[:, 0] for each in skill.stages]),
        np.linspace(0, edges[-1], skill.paths.shape[1]),
    )
    for axis, name in enumerate("xyz"):
        curves = [
            Curve(time, path[:, axis], TUBE, radius=slack),
            *(Curve(shown, each[:, axis], EXPERT) for each in skill.paths[:20]),
        ]
        yield plot(f"hand.{name}", "m", [*curves, Curve(time, path[:, axis], MIMIC)])


def _mimic(skill: Skill) -> Html:
    try:
        mimic = imitate(skill)
    except IocError as error:
        return tag("p.warning", f"There is no motion for the default places. {error}")
    assert isinstance(mimic, SkillMimic)
    arm = mimic.system
    series = [(name, arm.units[n], mimic.states[:, n]) for n, name in enumerate(arm.position_names)]
    series += [] if mimic.gripper is None else [(mimic.gripper_name, "", mimic.gripper)]
    return join(
        tag("iframe", srcdoc=mimic_html(skill, mimic), sandbox="allow-scripts", title="The mimic in 3D"),
        bullets(line.strip() for line in str(mimic).splitlines()),
        tag(
            "div.plots",
            (plot(name, unit, [Curve(mimic.time, values, MIMIC)]) for name, unit, values in series),
        ),
    )
