"""A cost's task between two ends: its optimal control problem, and where the search for it starts."""

from dataclasses import replace
from typing import Any

import numpy as np

from ..collision.escapes import shifted
from ..control.constraints import PathConstraint
from ..control.problem import Problem, Solution, points_of
from ..control.solve import leads_back, solve, straight_guess
from ..costs import Cost
from ..costs.features import WeightedFeatures
from ..motions import Motion
from ..systems import Robot, TerminalSet
from ..systems.integrators import Grid
from .drives import effort_limits

FAR = 1.0
"""A motion that strays this many spreads from the nearest demonstration may have left the best basin."""


def pose(cost: Cost, grid: Grid, start: np.ndarray, end: np.ndarray | TerminalSet | None) -> Problem:
    """Return the optimal control problem of a cost from a start to a state, a set or a free end."""
    system, goal = cost.system, end if isinstance(end, np.ndarray) else None
    objective = WeightedFeatures(cost.compiled, cost.weights_between(start, goal), grid)
    problem = Problem.between(system, grid, objective, cost.coordinate_scales, start, goal)
    constraints = effort_limits(system, grid)
    if isinstance(end, TerminalSet):
        for column, upper in zip(end.at(system.x), (0, np.inf), strict=True):
            if column.numel():
                constraints.append(PathConstraint("the terminal set", system, column, 0, upper, [grid.steps]))
    return replace(problem, constraints=tuple(constraints))


def solve_task(
    cost: Cost, problem: Problem, start: np.ndarray, end: np.ndarray | TerminalSet | None
) -> Solution:
    """Solve from the nearest demonstration, bent to the task; failing that, from a straight move.

    Far from the demonstrations both are tried, and the cheaper optimum is returned.
    """
    system, grid, size = cost.system, problem.grid, cost.system.state_size
    goal = end if isinstance(end, np.ndarray) else None
    if not cost.demonstrations:
        return _from_straight(problem, start, end)
    shown = _nearest(cost, problem, start, end)
    # The first step from a demonstration is its optimum's linear response to the new ends, so the
    # expansion there and its multipliers are all that is worth keeping between calls.
    key = (shown.tobytes(), float(grid.durations[0]), goal is None)
    if cost.memory.get("key") != key:
        own = pose(cost, grid, shown[0, 0, :size], None if goal is None else shown[0, -1, :size])
        cost.memory.update(key=key, solution=solve(own, shown))
    near = cost.memory["solution"]
    if not (near.solved[0] and (found := solve(problem, near.expansion, near, fallback=False)).solved[0]):
        found = solve(problem, _bent(problem, near.points if near.solved[0] else shown))
    if not found.solved[0]:
        return _from_straight(problem, start, end)
    strayed = (np.abs(found.points - shown) / problem.scales)[..., : system.position_count].max()
    if (
        problem.is_linear_quadratic
        or strayed < FAR
        or leads_back(problem, _straight(problem, start, end), found.points)
    ):
        return found
    rival = _from_straight(problem, start, end, iterations=30, fallback=False)
    cheaper = rival.values[0] < found.values[0] - 1e-9 * abs(found.values[0])
    return rival if cheaper and rival.solved[0] else found


def _from_straight(problem: Problem, start: np.ndarray, end: object, **options: Any) -> Solution:
    """Solve from a straight move, which knows no demonstration. The options are those of `solve`."""
    return solve(problem, _straight(problem, start, end), continuation=True, **options)


def _straight(problem: Problem, start: np.ndarray, end: object) -> np.ndarray:
    goal = end if isinstance(end, np.ndarray) else start
    return straight_guess(problem.system, problem.grid, start[None], goal[None])


def demonstrated_guess(cost: Cost, problem: Problem, start: np.ndarray, end: object) -> np.ndarray:
    """Return the nearest demonstration as points of the problem, bent to its ends."""
    return _bent(problem, _nearest(cost, problem, start, end))


def _nearest(cost: Cost, problem: Problem, start: np.ndarray, end: object) -> np.ndarray:
    """Return the demonstration whose ends are nearest, at the problem's pace, shape (1, N + 1, n_z)."""
    size, count = cost.system.state_size, cost.system.position_count

    def distance(motion: Motion) -> float:
        gaps = [motion.states[0] - start, motion.states[-1] - end if isinstance(end, np.ndarray) else 0]
        return float(sum(np.sum((gap / problem.scales[:size]) ** 2) for gap in gaps))

    nearest = min(cost.demonstrations, key=distance)
    points = points_of(nearest, problem.grid.steps)[None]
    points[..., count : 2 * count if count < size else count] *= nearest.duration / problem.grid.durations[0]
    return points


def _bent(problem: Problem, points: np.ndarray) -> np.ndarray:
    """Move a guess smoothly onto the problem's ends, if every joint is driven. IPOPT is slow to do that."""
    system, count = problem.system, problem.system.position_count
    if not isinstance(system, Robot) or system.actuated != system.joints:
        return points
    gaps = (np.clip(points, problem.lower, problem.upper) - points)[0, [0, -1], :count]
    phase = np.linspace(0, 1, problem.grid.steps + 1)[:, None]
    shift = gaps[0] + (gaps[1] - gaps[0]) * phase**2 * (3 - 2 * phase)
    return shifted(problem, points, shift).points
