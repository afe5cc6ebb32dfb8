"""The report on a skill: its stages and places, its motion, and what each stage's cost holds the hand to."""

from collections.abc import Iterable, Iterator

import numpy as np

from ..costs.words import counted
from ..errors import IocError
from ..planning import imitate
from ..skills.mimic import SkillMimic
from ..skills.skill import Skill
from ..skills.stages import Blocks
from ..skills.summary import ignored, outline
from ..viewer.mimics import mimic_html
from .markup import Html, bullets, frame, join, note, number, table, tag
from .plots import EXPERT, MIMIC, PALETTE, TUBE, Curve, legend, plot
from .spread import spread_in_words, spread_of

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
        bullets(f"No stage follows {name}." for name in ignored(skill)),
    )
    blocks = _listed((each.name, _in_words(each.geometry.blocks)) for each in skill.stages)
    costs = join(
        note(
            "Each stage's cost holds the hand to a path between its places. The band is its tolerance: the "
            "scatter of held-out demonstrations, kept within set bounds, and narrow beside each place by "
            "design. The demonstrations are drawn in their own layouts, without the waiting."
        ),
        legend([("path", MIMIC, ""), *((source, color, "broad") for source, color, _ in _recordings(skill))]),
        tag("div.plots", _path_plots(skill)),
        blocks,
    )
    return {
        "task": ("The task", task),
        "imitation": ("The mimic", _mimic(skill)),
        **({"spread": ("Where the demonstrations agree", _spread(skill))} if len(skill.paths) > 1 else {}),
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


def _spread(skill: Skill) -> Html:
    time = np.linspace(0, sum(stage.duration for stage in skill.stages), skill.paths.shape[1])
    widths = 1e3 * spread_of(skill.paths)
    return join(
        tag("p", f"The spread of the hand is {spread_in_words(time, widths, 'mm')}"),
        tag("div.plots", plot("spread of the hand", "mm", [Curve(time, widths, EXPERT)], from_zero=True)),
        note(
            "The spread is the demonstrations' standard deviation, aligned in time and without the waiting. "
            "It includes how far their places were apart."
        ),
    )


def _recordings(skill: Skill) -> Iterable[tuple[str, str, np.ndarray]]:
    """Return the source, the colour and the hand's path of as many as there are colours."""
    sources = (each["source"] for each in skill.evidence["demonstrations"])
    return zip(sources, PALETTE, skill.paths, strict=False)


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
            *(
                Curve(shown, own[:, axis], color, "broad", label=name)
                for name, color, own in _recordings(skill)
            ),
        ]
        yield plot(f"hand.{name}", "m", [*curves, Curve(time, path[:, axis], MIMIC)])
    yield plot("tolerance of the hand", "mm", [Curve(time, 1e3 * slack, TUBE)], from_zero=True)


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
        frame(mimic_html(skill, mimic), "The mimic in 3D"),
        table(
            ["stage", ">from (s)", ">to (s)"],
            ([name, *map(number, span)] for name, span in mimic.stages.items()),
        ),
        tag(
            "div.plots",
            (plot(name, unit, [Curve(mimic.time, values, MIMIC)]) for name, unit, values in series),
        ),
    )
