"""Costs whose effort is an acceleration or a jerk, on a robot that is driven by torques.

Such a cost is minimised on chains of integrators with the torque limits as constraints. The torques, held
over each step, that take the robot along that optimum are then found on its true dynamics.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import cast

import numpy as np

from ..errors import SolveError
from ..motions import Demonstration
from ..systems import Robot, System
from ..systems.integrators import MAX_STEPS, STEP_TOLERANCE, Grid, advance, fastest_rate, integrator_for
from ..systems.scaling import spreads
from ..systems.taylor import Expansion
from .ipopt import interior_point
from .newton import newton
from .problem import Constraint, Problem, Solution
from .sequential import FEASIBLE
from .tracking import Samples, Tracking

RESERVE = 0.98
"""The share of each torque limit that is planned with. Holding a torque over a step needs the rest."""

FOLLOWING_TOLERANCE = 1e-5
"""Of Newton's step when finding torques; the gaps that it leaves in the dynamics are far smaller."""


def torque_driven(system: System) -> Robot | None:
    """Return the robot that a chain of integrators stands for, if it has torques to give."""
    stands_in = isinstance(system, Robot) and system.drive != "effort" and system.has_inertia
    return cast(Robot, system).driven_by("effort") if stands_in else None


def effort_limits(system: System, grid: Grid) -> list[Constraint]:
    """Return the torque limits of a chain of integrators; other systems have theirs as bounds."""
    robot = torque_driven(system)
    if robot is None or np.isinf(robot.effort_limits).all():
        return []
    efforts = robot.inverse_dynamics(
        *(system.z[n * len(robot.joints) : (n + 1) * len(robot.joints)] for n in range(3))
    )
    limits = RESERVE * robot.effort_limits
    return [Constraint("the torque limits", system, efforts, -limits, limits, range(grid.steps))]


def by_efforts(
    problem: Problem, solution: Solution, tighten: Callable[[Problem], Problem] = lambda same: same
) -> tuple[Problem, Solution]:
    """Return the tracking problem on the true dynamics and its solution; for other systems, those given."""
    robot = torque_driven(problem.system)
    if robot is None:
        return problem, solution
    most = min(MAX_STEPS, 16 * problem.grid.steps)
    parts, count = 1, robot.position_count
    while (steps := parts * problem.grid.steps) <= most:
        followed, guess = _following(robot, problem, solution, parts)
        followed, parts = tighten(followed), 2 * parts
        start = followed.expand(guess)
        # Solving hardly changes how well the steps integrate, so a far too coarse grid is passed over.
        if 2 * steps <= most and np.abs(start.integration_errors).max() > 3 * STEP_TOLERANCE:
            continue
        found = _track(followed, start)
        if found.solved[0]:
            strays = np.abs(found.points - guess)[..., :count] / followed.scales[:count]
            if max(strays.max(), np.abs(found.expansion.integration_errors).max()) <= STEP_TOLERANCE:
                return followed, found
    raise SolveError(
        "No torques within the limits take the robot along the optimal motion. Try a longer duration."
    )


def _track(problem: Problem, start: Expansion) -> Solution:
    """Find torques that obey the dynamics and the bounds.

    They need only follow closely, which the caller checks, and need not follow best: on a fine grid, rounding
    keeps the last digits of that optimum from settling.
    """
    found = newton(problem, start, tolerance=FOLLOWING_TOLERANCE, iterations=12)
    below, above = problem.room(found.points)
    gap = np.max([np.abs(found.expansion.defects).max(), below.max(), -above.min()])
    if found.solved[0] or gap < FEASIBLE:
        return replace(found, solved=np.array([True]))
    return interior_point(problem, start.points)


def _following(robot: Robot, problem: Problem, solution: Solution, parts: int) -> tuple[Problem, np.ndarray]:
    """Return the problem of tracking a chain's optimum with each step cut into parts, and a guess for it."""
    chain, size, count = problem.system, robot.state_size, robot.position_count
    # The optimum at the nodes and the middles of the steps; these integrators are exact under rk4.
    shares = np.arange(2 * parts) / (2 * parts)
    starts = np.repeat(solution.points[0, :-1, None], 2 * parts, 1)
    lengths = np.broadcast_to(problem.grid.step[0] * shares, starts.shape[:2])
    starts[..., : chain.state_size] = advance(chain, problem.grid.tableau, starts, 0 * lengths, lengths)
    dense = np.vstack([*starts, solution.points[0, -1:]])
    torques = robot.efforts(*np.hsplit(dense[1::2, : 3 * count], 3))
    guess = np.hstack([dense[::2, :size], np.vstack([torques, torques[-1:]])])[None]
    steps, durations = parts * problem.grid.steps, problem.grid.durations
    rate = fastest_rate(robot, guess[:, :: max(1, steps // 10)], durations)
    grid, scales = Grid(durations, steps, integrator_for(rate, steps)), spreads(robot, robot.names, guess)
    positions, velocities, efforts = np.hsplit(guess[0], 3)
    wanted = Demonstration(grid.times[0], positions, velocities, efforts)
    tracking = Tracking(Samples.of(robot, [wanted], grid, scales), np.repeat([1e8, 1e4, 1.0], count)[None])
    return Problem.between(robot, grid, tracking, scales, guess[:, 0, :size], guess[:, -1, :size]), guess
