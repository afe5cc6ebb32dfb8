"""Jerk limits. They tie one step's control to the next, so the same cost is minimised with jerk as the control."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, cast

import numpy as np

from ...costs import Cost
from ...errors import InputError, SolveError
from ...systems import Robot, TerminalSet
from ...systems.integrators import Grid
from ...systems.scaling import spreads
from ..problem import Problem, Solution
from ..solve import solve


def with_jerk(
    cost: Cost,
    problem: Problem,
    solution: Solution,
    end: Any,
    pose: Callable[[Cost, Grid, Any, Any], Problem],
) -> tuple[Problem, Solution]:
    """Return a solved task again, on chains of three integrators. An end at rest has no acceleration."""
    robot = cast(Robot, problem.system)
    if robot.drive == "jerk":
        return problem, solution
    if robot.actuated != robot.joints:
        raise InputError("Jerk limits need every joint to be driven. Leave them out, or drive all joints.")
    chain, count, times = robot.driven_by("jerk"), robot.position_count, problem.grid.times[0]
    states = solution.points[0, :, : 2 * count]
    accelerations = np.gradient(states[:, count:], times, axis=0)
    guess = np.hstack([states, accelerations, np.gradient(accelerations, times, axis=0)])[None]
    scales = {
        name: (0.0, spread)
        for name, spread in zip(chain.names, spreads(chain, chain.names, guess), strict=True)
    }
    smooth = replace(cost, system=chain, scales=scales | dict(cost.scales))
    if isinstance(end, TerminalSet):
        end = TerminalSet(
            *(part and (lambda x, part=part: part(x[: 2 * count])) for part in (end.zero, end.nonnegative))
        )
    elif end is not None:
        end = np.pad(end, (0, count))
    posed = pose(smooth, replace(problem.grid, integrator="rk4"), np.pad(states[0], (0, count)), end)
    for node in (0, -1):
        if np.abs(states[node, count:]).max() > 1e-9:
            posed.lower[0, node, 2 * count : 3 * count], posed.upper[0, node, 2 * count : 3 * count] = (
                -np.inf,
                np.inf,
            )
    found = solve(posed, guess)
    if not found.solved[0]:
        raise SolveError(f"No motion with a bounded jerk was found: {found.failure}. Try a longer duration.")
    return posed, found
