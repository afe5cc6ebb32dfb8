"""The plain verdict on a skill, under the same headings as any cost's."""

import numpy as np

from ..costs.words import counted, in_unit, listed
from ..learning.evidence import HandError
from ..learning.verdict import EXPECTED, LEARNED, NEXT, UNKNOWN, Verdict, hand_in_words
from . import frames
from .skill import Skill
from .stages import VARIED


def error_unit(skill: Skill) -> str:
    """That of the joints if they were recorded, else the hand's."""
    return skill.system.position_unit if skill.demonstrations else "m"


def verdict(skill: Skill) -> Verdict:
    count, named = len(skill.paths), [place for place in skill.places if place.named]
    follows = [f"{place.name} moves with the {place.follows}" for place in named if place.follows]
    moved = _places_moved(skill)
    unknown = ["forces", "what is in the way"]
    if count < 3 or not moved:
        unknown.insert(0, "how the path changes with the layout (it moves with its places by default)")
    return {
        LEARNED: f"A task of {skill.duration:.1f} s: {listed([stage.name for stage in skill.stages])}."
        + f" The {', and the '.join(follows)}." * bool(follows),
        EXPECTED: _accuracy(skill),
        UNKNOWN: f"{listed(unknown).capitalize()}.",
        NEXT: f"At least {counted(3 - count, 'more demonstration')}, with the places somewhere else."
        if count < 3
        else "More demonstrations only for layouts far from those shown."
        if moved
        else "Demonstrations with the places somewhere else.",
    }


def _places_moved(skill: Skill) -> bool:
    """Tell whether the demonstrations have a place, or without any an end, in different spots."""
    edges = np.cumsum([0, *(stage.duration for stage in skill.stages)])
    rows = np.round(edges / edges[-1] * (skill.paths.shape[1] - 1)).astype(int)
    named = [row for row, place in zip(rows, skill.places, strict=True) if place.named]
    return any(frames.scatter(skill.paths[:, row]) > VARIED for row in named or rows)


def _accuracy(skill: Skill) -> str:
    errors = [1e3 * stage.error for stage in skill.stages if stage.error is not None]
    lines = ["Unknown, as too few demonstrations were given to hold one out."]
    if errors:
        span = " to ".join(dict.fromkeys(f"{each:.0f}" for each in (np.min(errors), np.max(errors))))
        expected = skill.evidence["expected_error"]
        joints = "" if expected is None else f"; {in_unit(expected, error_unit(skill))} RMS a joint"
        lines = [f"{span} mm from the hand's path{joints}, on held-out demonstrations."]
    if shown := skill.evidence.get("imitation_hand_error"):
        hand = HandError(**shown)
        words = hand_in_words(hand) if skill.oriented else f"{hand.mm:.0f} mm at the hand"
        lines.append(f"On those shown, {words}, RMS.")
    return " ".join(lines)
