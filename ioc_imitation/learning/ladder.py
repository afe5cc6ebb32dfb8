"""The families that apply to a task, from simple to rich."""

from dataclasses import replace

import numpy as np

from ..costs import Basis
from ..costs.families import HAND_AXES, HAND_POSITION, Family
from ..errors import InputError
from ..systems import Robot
from .task import Task

KNOTS = (5, 7, 11, 19, 35, 67, 131)
"""Cubic splines of 2, 4, 8, ... pieces, so that each holds the one before."""

MOST_COEFFICIENTS, MOST_SENSITIVITIES = 1000, 3e7
"""Of a spline reference over all positions; and of the motions' coordinates to these coefficients."""

CONSTANT_FAMILY = Family("constant")
EFFORT_FAMILY = Family("effort", aimless=True)
VARYING_EFFORT_FAMILY = Family("varying-effort", stiffness=Basis(2, 6), aimless=True)
"""Moves between any ends with one profile of speed. Least jerk, for one, is least a^2 / (s (1 - s))."""

_PLAIN = [
    CONSTANT_FAMILY,
    Family("line", Basis(1, 2)),
    Family("coupled", coupled="states"),
    Family("coupled-effort", coupled="all"),
]
_OF_CURVES = {"varying": {"stiffness": Basis(2, 6)}, "coupled-spline": {"coupled": "states"}}


def splines(task: Task) -> list[Family]:
    at = task.projection.expansion
    samples = min(at.grid.steps, max(len(each.time) for each in task.demonstrations))
    affordable = min(MOST_COEFFICIENTS, MOST_SENSITIVITIES / at.points.size) / task.system.position_count
    most = max(min(0.7 * samples, affordable), KNOTS[0])
    return [Family(f"spline:{size}", Basis(3, size)) for size in KNOTS if size <= most]


def of_curve(family: Family, kind: str) -> Family:
    """Return a family about the same reference, with weights that vary in time or are coupled."""
    return replace(family, name=f"{kind}:{family.reference.size}", **_OF_CURVES[kind])  # type: ignore[arg-type]


def shapes(task: Task, *, all_of_them: bool = False) -> list[Family]:
    """Return the families about a constant goal that are not quadratic in the states."""
    system, count = task.system, task.system.position_count
    positions = task.projection.expansion.points[..., :count]
    ends = tuple(positions[:, -1].mean(0).tolist())
    families = [Family("quartic", quartic=True, centres=ends)]
    if isinstance(system, Robot):
        families += [Family("hand", hand=HAND_POSITION)]
        if all_of_them or count > 3:
            families += [Family("hand-pose", hand=HAND_POSITION + HAND_AXES)]
    last = positions[0, -1]
    if all_of_them or ("rad" in system.units[:count] and np.abs(positions - last).max() > np.pi):
        families.insert(0, Family("wrapped", wrapped=True, centres=tuple(last.tolist())))
    return families


def ladder(task: Task, name: str | None = None) -> list[Family]:
    """Return the quadratic families in order, or the families of one name."""
    if name is None:
        return _PLAIN + splines(task)
    kind, _, size = name.partition(":")
    if kind in ("spline", *_OF_CURVES) and (not size or (size.isdecimal() and 4 <= int(size) <= 200)):
        curves = [Family(f"spline:{size}", Basis(3, int(size)))] if size else splines(task)
        return curves if kind == "spline" else [of_curve(each, kind) for each in curves]
    every = [*_PLAIN, *shapes(task, all_of_them=True), EFFORT_FAMILY, VARYING_EFFORT_FAMILY]
    named = {family.name: family for family in every}
    if name not in named:
        raise InputError(
            f"There is no family {name!r}. Choose from: {', '.join([*named, 'spline', *_OF_CURVES])}. "
            "The last three take a number of coefficients from 4 to 200, as in spline:12."
        )
    return [named[name]]
