"""What the demonstrator had to respect and no URDF can say: obstacles, and limits of acceleration and jerk.

A cost that was learned around them would lead straight through them, so it keeps them, as plain data.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ..collision.body import Body
from ..control.problem import Problem, Solution
from ..control.solve import solve
from ..costs.storage import plain_respected
from ..systems import Robot, System
from .limits import Limits
from .request import CLEARANCE, Demands
from .surroundings import Surroundings

OBSTACLES = ("floor", "spheres", "boxes", "clearance")
RATES = ("acceleration", "jerk")

NEAR = 0.005
"""Metres beyond the clearance that count as touching."""

NOTE = "It keeps clear of the obstacles that `learn` was given. --forget-obstacles leaves them out."


def respected_in(demands: Demands, given: Mapping[str, Any]) -> dict[str, Any]:
    """Return what a cost keeps of these keywords of `imitate`, which were checked as `demands`."""
    kept = {name: given[name] for name in OBSTACLES if demands.obstacles}
    for signal, bounds in demands.limits.bounds.items() if demands.limits else ():
        joint, _, kind = signal.rpartition(".")
        if kind in RATES:
            kept.setdefault(kind, {})[joint] = bounds[1]
    return plain_respected(kept)


def with_respected(kept: Mapping[str, Any], **given: Any) -> dict[str, Any]:
    """Add limits and obstacles to those that are given. A given floor or clearance stands."""
    for name, default in ("floor", None), ("clearance", CLEARANCE):
        given[name] = kept.get(name, default) if given.get(name) is None else given[name]
    for name in "spheres", "boxes":
        given[name] = [*kept.get(name, ()), *given.get(name, ())]
    limits = given.get("limits")
    several = [*limits] if isinstance(limits, list | tuple) else [limits] * (limits is not None)
    return given | {"limits": several + [Limits(**{kind: kept[kind]}) for kind in RATES if kind in kept]}


def demands_of(system: System, kept: Mapping[str, Any], **given: Any) -> Demands:
    """Check limits and obstacles on their own."""
    unused: dict[str, Any] = {"via": (), "hand_via": (), "hand_goal": None, "allow_contact": ()}
    return Demands.checked(system, None, self_collision=False, **unused, **with_respected(kept, **given))


def solve_as_shown(problem: Problem, shown: np.ndarray, kept: Mapping[str, Any]) -> Solution:
    """Solve one demonstration's task within what it respected, and round each obstacle on its side."""
    demands, robot = demands_of(problem.system, kept), problem.system
    if limits := demands.limits:
        problem = problem.under(*(limits.differences(problem, kind) for kind in RATES if kind in kept))
    if demands.obstacles and isinstance(robot, Robot):
        ends = shown[0, [0, -1], : robot.position_count]
        apart = Surroundings.between(Body(robot), demands, *ends).apart()
        if len(apart.pairs.contacts(shown[0, :, : robot.position_count], demands.clearance + NEAR)[0]):
            return apart.optimise(problem, problem.expand(shown))
    found = solve(problem, shown, fallback=not problem.constraints)
    return found if found.solved[0] or not problem.constraints else solve(problem, shown)
