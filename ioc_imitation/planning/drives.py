"""Costs whose effort is an acceleration or a jerk, on a robot that is driven by torques.

Such a cost is minimised on chains of integrators with the torque limits as constraints. The torques, held
over each step, that take the robot along that optimum are then found on its true dynamics.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import cast

import numpy as np

from ..control.constraints import PathConstraint
from ..control.overshoot import drawn_in, state_limits
from ..control.problem import Problem, Solution
from ..control.solve import follow
from ..control.tracking import Samples, Tracking
from ..errors import SolveError
from ..motions import Demonstration
from ..systems import Robot, System
from ..systems.integrators import MAX_STEPS, STEP_TOLERANCE, Grid, advance, fastest_rate, integrator_for
from ..systems.scaling import spreads

RESERVE = 0.98
"""The share of each torque limit that is planned with. Holding a torque over a step needs the rest."""

SPEED_RESERVE = 0.99
"""The same for each speed limit."""

SHORT_STEP, LONG_STEP = 0.02, 0.15
"""Seconds for which a torque is held, however slow the motion: steps may be cut down to the first, and those
beyond the second are not tried, as gravity topples an arm within a few of them."""


def torque_driven(system: System) -> Robot | None:
    """Return the robot that a chain of integrators stands for, if it has torques to give."""
    stands_in = isinstance(system, Robot) and system.drive != "effort" and system.has_inertia
    return cast(Robot, system).driven_by("effort") if stands_in else None


def effort_limits(system: System, grid: Grid) -> list[PathConstraint]:
    """Return the torque limits of a chain of integrators; other systems have theirs as bounds."""
    robot = torque_driven(system)
    if robot is None or np.isinf(robot.effort_limits).all():
        return []
    efforts = robot.inverse_dynamics(
        *(system.z[n * len(robot.joints) : (n + 1) * len(robot.joints)] for n in range(3))
    )
    limits = RESERVE * robot.effort_limits
    return [PathConstraint("the torque limits", system, efforts, -limits, limits, range(grid.steps))]


def with_reserve(problem: Problem) -> Problem:
    """Plan a chain of integrators a little below its speed limits, so that torques can follow it freely."""
    if torque_driven(problem.system) is None:
        return problem
    count = problem.system.position_count
    shares = np.where(np.arange(len(problem.scales)) // count == 1, SPEED_RESERVE, 1.0)
    shares = np.where(problem.lower == problem.upper, 1.0, shares)
    return replace(problem, lower=shares * problem.lower, upper=shares * problem.upper)


def by_efforts(
    problem: Problem,
    solution: Solution,
    tighten: Callable[[Problem], Problem] = lambda same: same,
    *,
    rounded: bool = False,
) -> tuple[Problem, Solution]:
    """Return the tracking problem on the true dynamics and its solution; for other systems, those given.

    Args:
        rounded: whether to spread each jump of a held acceleration over a step, as a limit on jerk assumes.
    """
    robot = torque_driven(problem.system)
    if robot is None:
        return problem, solution
    most = min(MAX_STEPS, max(16 * problem.grid.steps, problem.grid.durations[0] / SHORT_STEP))
    parts, count = 1, robot.position_count
    while (steps := parts * problem.grid.steps) <= most:
        if 2 * steps <= most and problem.grid.step[0, 0] > parts * LONG_STEP:
            parts *= 2
            continue
        followed, guess = _following(robot, problem, solution, parts, rounded=rounded)
        followed, parts = tighten(followed), 2 * parts
        # Solving hardly changes how well the steps integrate, so a far too coarse grid is passed over.
        if 2 * steps <= most and not _sampled_error(followed, guess) <= 3 * STEP_TOLERANCE:
            continue
        found = follow(followed, guess)
        if found.solved[0] and drawn_in(followed, found.expansion, state_limits(followed)) is None:
            strays = np.abs(found.points - guess)[..., :count] / followed.scales[:count]
            if max(strays.max(), found.expansion.lasting_errors.max()) <= STEP_TOLERANCE:
                return followed, found
    raise SolveError(
        "No torques within the limits take the robot along the optimal motion. Try a longer duration."
    )


def _sampled_error(problem: Problem, guess: np.ndarray) -> float:
    """Return how far some twenty steps of a guess land from the same steps taken in halves."""
    grid, size = problem.grid, problem.system.state_size
    chosen = np.unique(np.linspace(0, grid.steps - 1, 20).astype(int))
    with np.errstate(all="ignore"):
        whole, halves = (
            advance(problem.system, grid.tableau, guess[:, chosen], grid.times[:, chosen], grid.step, parts)
            for parts in (1, 2)
        )
        return float((np.abs(halves - whole) / problem.scales[:size]).max())


def _following(
    robot: Robot, problem: Problem, solution: Solution, parts: int, *, rounded: bool
) -> tuple[Problem, np.ndarray]:
    """Return the problem of tracking a chain's optimum with each step cut into parts, and a guess for it."""
    chain, size, count = problem.system, robot.state_size, robot.position_count
    # The optimum at the nodes and the middles of the steps; these integrators are exact under rk4.
    shares = np.arange(2 * parts) / (2 * parts)
    points = solution.points.clip(problem.lower, problem.upper)[0]  # so that a rest is exactly one
    starts = np.repeat(points[:-1, None], 2 * parts, 1)
    lengths = np.broadcast_to(problem.grid.step[0] * shares, starts.shape[:2])
    starts[..., : chain.state_size] = advance(chain, problem.grid.tableau, starts, 0 * lengths, lengths)
    dense = np.vstack([*starts, points[-1:]])
    if rounded and parts > 1 and chain.state_size == size:
        dense = _averaged(dense, 2 * parts, count)
    torques = robot.efforts(*np.hsplit(dense[1::2, : 3 * count], 3))
    guess = np.hstack([dense[::2, :size], np.vstack([torques, torques[-1:]])])[None]
    steps, durations = parts * problem.grid.steps, problem.grid.durations
    rate = fastest_rate(robot, guess[:, :: max(1, steps // 10)], durations)
    grid, scales = Grid(durations, steps, integrator_for(rate, steps)), spreads(robot, robot.names, guess)
    positions, velocities, efforts = np.hsplit(guess[0], 3)
    wanted = Demonstration(grid.times[0], positions, velocities, efforts)
    tracking = Tracking(Samples.of(robot, [wanted], grid, scales), np.repeat([1e8, 1e4, 1.0], count)[None])
    return Problem.between(robot, grid, tracking, scales, guess[:, 0, :size], guess[:, -1, :size]), guess


def _averaged(samples: np.ndarray, width: int, count: int) -> np.ndarray:
    """Return the moving average of rows (q, v, a) over so many intervals, with the ends as they were."""
    from scipy.ndimage import convolve1d

    half = width // 2
    padded = np.pad(samples, ((half, half), (0, 0)), "reflect")
    padded[:, :count] = np.pad(samples[:, :count], ((half, half), (0, 0)), "reflect", reflect_type="odd")
    window = np.convolve(np.ones(width) / width, [0.5, 0.5])
    return np.vstack([samples[0], convolve1d(padded, window, axis=0)[half + 1 : -half - 1], samples[-1]])
