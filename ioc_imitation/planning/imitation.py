"""Imitation: the motion that is optimal for a cost on the true dynamics."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import casadi as ca
import numpy as np
from numpy.typing import ArrayLike

from ..collision.body import Body
from ..control.problem import Problem, Solution, points_of
from ..control.sequential import finished
from ..control.solve import solve
from ..costs import Cost
from ..errors import InputError, SolveError
from ..motions import Motion
from ..systems import Robot, System, TerminalSet
from ..systems.integrators import MAX_STEPS, Grid
from .drives import by_efforts
from .duration import best_duration
from .findings import Findings, TooCoarse, extrapolation
from .limits import Limits
from .meeting import Meeting
from .pace import refuse_haste
from .specification import CLEARANCE, Demands, Via, within_limits
from .surroundings import refuse_collisions
from .tasks import pose, solve_task

Requirement = Callable[[Problem], Problem]
"""Something more that a motion must do. It returns the problem with tighter bounds or more constraints."""

LONGEST_STEP = 2.5
"""In steps of the cost's own."""


@dataclass(frozen=True, eq=False)
class Mimic(Motion):
    """A local optimum of a cost, with the evidence for it.

    Attributes:
        total_cost: J, the integral of the running cost plus the terminal terms.
        optimality_residual: the largest entry of the Lagrangian's gradient, relative to its terms.
        dynamics_residual: the largest gap between a step and the next state, in the states' units.
        simulation_error: the same against a finer simulation; None under `euler`, which is a model in itself.
        problem, solution: what was solved, on the cost's own system.
        system: the body that `states` and `controls` belong to. It is driven by torques wherever the robot
            has inertias, also if the cost's effort is an acceleration.
        demands, findings: what more was asked of it; the collision checks, each constraint's price, and
            what lies outside the demonstrations.
    """

    total_cost: float
    optimality_residual: float
    dynamics_residual: float
    simulation_error: float | None
    problem: Problem
    solution: Solution
    system: System
    demands: Demands = field(default_factory=Demands)
    findings: Findings = field(default_factory=Findings)

    def to_dict(self) -> dict[str, Any]:
        """Return the evidence as plain data."""
        names = ("duration", "total_cost", "optimality_residual", "dynamics_residual", "simulation_error")
        return (
            {"steps": len(self.controls)}
            | {name: getattr(self, name) for name in names}
            | self.findings.to_dict()
        )

    def __str__(self) -> str:
        finer = (
            ""
            if self.simulation_error is None
            else f", and {self.simulation_error:.1e} against a finer simulation"
        )
        lines = [
            f"A motion of {self.duration:.4g} s in {len(self.controls)} steps, "
            f"with a total cost of {self.total_cost:.6g}.",
            f"Optimality residual {self.optimality_residual:.1e}; "
            f"dynamics residual {self.dynamics_residual:.1e}{finer}.",
        ]
        return "\n".join(lines + self.findings.lines())


def imitate(
    cost: Cost,
    start: ArrayLike | None = None,
    goal: ArrayLike | TerminalSet | None = None,
    *,
    duration: float | Literal["free"] | None = None,
    robot: System | None = None,
    steps: int | None = None,
    via: Sequence[Via] = (),
    hand_via: Sequence[Via] = (),
    hand_goal: ArrayLike | None = None,
    limits: Limits | Sequence[Limits] | None = None,
    floor: float | None = None,
    spheres: Sequence[tuple[ArrayLike, float]] = (),
    boxes: Sequence[Sequence[ArrayLike]] = (),
    clearance: float = CLEARANCE,
    self_collision: bool = True,
    allow_contact: Sequence[tuple[str, str]] = (),
    requirements: Sequence[Requirement] = (),
) -> Mimic:
    """Solve for the motion that minimises a cost within the system's limits.

    Args:
        start, goal: whole states, or positions at rest; by default the cost's. The goal may be a set.
        duration: seconds, which stretch the cost in time, or "free" for the cheapest.
        robot: another body with the same joints.
        steps: by default the cost's, or more if the motion needs them to obey the dynamics.
        via: (time, positions) to pass, or (time, whole state).
        hand_via: (time, point) for the hand. A point is x, y, z in the world, and perhaps roll, pitch, yaw.
        hand_goal: a point at which the hand ends at rest, in place of `goal`.
        limits: tighter than the robot's; of several, the tightest count.
        floor: the height of a horizontal plane to stay above.
        spheres, boxes: obstacles, as (centre, radius) and (centre, size) or (centre, size, roll-pitch-yaw).
        clearance: metres to keep from the floor and obstacles.
        self_collision: whether to check the links against each other, and keep them apart.
        allow_contact: pairs of links that may touch.

    Raises:
        SolveError: if no motion was found that passes the checks.
    """
    body = _body(cost)
    if robot is not None:
        cost = cost.on(_dressed_like(cost.system, robot))
        body = _body(cost, shown_on=body)
    system = cost.system
    if start is None and cost.start is None:
        raise InputError("This cost has no demonstrations to take a start from. Give a start.")
    if goal is not None and hand_goal is not None:
        raise InputError("There is a goal for the joints and one for the hand. Give only one.")
    own_start, own_goal = (_paced(cost, state, duration) for state in (cost.start, cost.goal))
    first = within_limits(system, own_start if start is None else start, "start")
    demands = Demands.checked(
        system, body, via=via, hand_via=hand_via, hand_goal=hand_goal, limits=limits, floor=floor,
        spheres=spheres, boxes=boxes, clearance=clearance, self_collision=self_collision,
        allow_contact=allow_contact,
    )  # fmt: skip
    demands, last = _hand_targets(cost, demands, first, own_goal if goal is None else goal)
    end = _ending(system, last)
    refuse_collisions(demands, first, end if hand_goal is None else None)
    if duration == "free":

        def attempt(begin: np.ndarray, finish: Any, seconds: float, fixed: int | None) -> Mimic:
            # The demonstrations, which set the price of time, had none of these demands.
            own = demands if begin is first else None
            return plan(cost, begin, finish, seconds, fixed or steps, requirements, own, torques=False)

        seconds = best_duration(cost, first, end, attempt)
    else:
        seconds = cost.duration if duration is None else float(duration)
    for waypoint in demands.waypoints:
        if seconds > 0 and not 0 < (waypoint.time or 0) < seconds:
            raise InputError(
                f"The motion does not pass {waypoint.name}. Give a time between 0 and {seconds:g} s."
            )
    mimic = plan(cost, first, end, seconds, steps, requirements, demands)
    return replace(mimic, findings=replace(mimic.findings, extrapolation=extrapolation(cost, mimic)))


def plan(
    cost: Cost,
    start: np.ndarray,
    end: np.ndarray | TerminalSet | None,
    duration: float,
    steps: int | None = None,
    requirements: Sequence[Requirement] = (),
    demands: Demands | None = None,
    *,
    torques: bool = True,
) -> Mimic:
    """Solve one task, on a finer grid each time that the motion fails against a finer simulation.

    Without `torques`, the optimum of a chain of integrators is returned as it is, which suffices to price it.
    """
    grid, solution = Grid(np.array([duration]), steps or cost.steps, cost.integrator), None
    grid, demands = grid if steps else _first_grid(cost, grid), demands or Demands()
    most = steps or min(MAX_STEPS, 16 * grid.steps)
    if any((each.time or 0) >= duration for each in demands.waypoints):
        raise SolveError(
            f"A motion of {duration:.3g} s ends before its last via-point. Give a longer duration."
        )
    # A cost that was learned between fixed ends says nothing of where to end, and would wander off.
    choose_end = cost.goal is None or not cost.demonstrations
    # Near the shortest duration that a grid allows, solvers are slow to give up. Keep off it where possible.
    ramp = 1 if (steps and torques) or cost.integrator == "euler" else 3
    while True:
        try:
            refuse_haste(cost.system, demands, start, end, grid, ramp)
            problem = pose(cost, grid, start, end)
            for requirement in requirements:
                problem = requirement(problem)
            if solution is not None and solution.solved[0]:
                solution = solve(problem, points_of(solution.expansion.motion(0), grid.steps)[None])
            else:
                solution = solve_task(cost, problem, start, end)
            if not (solution := finished(problem, solution)).solved[0]:
                raise SolveError(
                    f"No motion of {duration:.3g} s was found: {solution.failure}. The goal may be out of "
                    "reach; try a longer duration, or a start and a goal nearer to those demonstrated."
                )
            # A motion that is only priced on given steps must stay on them, or its price would jump.
            met = Meeting(demands, problem, solution, choose_end=choose_end, exact=torques or not steps)
            return _mimic(cost, met, demands, torques=torques)
        except TooCoarse as failure:
            if 2 * grid.steps > most:
                raise SolveError(
                    f"With {grid.steps} steps {failure}. Use more steps or a longer duration."
                ) from None
        grid = replace(grid, steps=2 * grid.steps)


def _first_grid(cost: Cost, grid: Grid) -> Grid:
    """Add steps to a slow motion. Gravity does not slow down with it, and long steps diverge."""
    if cost.integrator == "euler" or cost.system.is_linear:
        return grid
    longest = LONGEST_STEP * cost.duration / cost.steps
    while grid.step[0, 0] > longest and 2 * grid.steps <= MAX_STEPS:
        grid = replace(grid, steps=2 * grid.steps)
    return grid


def _paced(cost: Cost, state: np.ndarray | None, duration: float | str | None) -> Any:
    """Return one of the cost's own ends. Where the motion keeps its shape, its speed there changes too."""
    if state is None or duration is None or isinstance(duration, str) or not duration > 0:
        return state
    if not any(each.timed_for for each in cost.features):
        return state
    system = cost.system
    paced = state * (cost.duration / duration) ** (np.arange(len(state)) // system.position_count)
    return paced.clip(system.lower[: len(state)], system.upper[: len(state)])


def _body(cost: Cost, shown_on: Body | None = None) -> Body | None:
    if isinstance(cost.system, Robot) and "body" not in cost.memory:
        cost.memory["body"] = Body(cost.system, cost.demonstrations, shown_on)
    return cost.memory.get("body")


def _hand_targets(cost: Cost, demands: Demands, start: np.ndarray, goal: Any) -> tuple[Demands, Any]:
    """Refuse hand targets that are out of reach, and round the others to what the hand can attain.

    Return the goal too; for a hand goal, a pose that has it.
    """
    system, ends = cost.system, [cost.goal, *(each.states[-1] for each in cost.demonstrations)]
    seeds = [each[: system.position_count] for each in [end for end in ends if end is not None] or [start]]
    waypoints = tuple(
        each.attained_by(system, each.reach(system, seeds)) if each.hand else each
        for each in demands.waypoints
    )
    if hand_goal := demands.hand_goal:
        goal = hand_goal.reach(system, seeds)
        hand_goal = hand_goal.attained_by(system, goal)
    return replace(demands, waypoints=waypoints, hand_goal=hand_goal), goal


def _mimic(cost: Cost, met: Meeting, demands: Demands, *, torques: bool) -> Mimic:
    problem, solution, limits = met.problem, met.solution, demands.limits
    moved, followed = problem, solution
    if torques and limits:
        moved, followed = by_efforts(problem, solution, limits.follow, rounded=limits.on_jerk)
    elif torques:
        moved, followed = by_efforts(problem, solution)
    if limits and followed is not solution:
        followed = limits.smoothed(moved, followed)
    grid, at, size = problem.grid, followed.expansion, moved.system.state_size
    points = np.clip(at.points[0], moved.lower[0], moved.upper[0])
    simulated = at.grid.integrator != "euler"
    return Mimic(
        at.grid.times[0].copy(),
        points[:, :size],
        points[:-1, size:],
        total_cost=float(solution.values[0] - (cost.floor(grid.stage_phases) * grid.stage_weights[0]).sum()),
        optimality_residual=float(solution.optimality[0]),
        dynamics_residual=float(np.abs(at.defects * at.scales[:size]).max()),
        simulation_error=float(np.abs(at.integration_errors * at.scales[:size]).max()) if simulated else None,
        problem=problem,
        solution=solution,
        system=moved.system,
        demands=demands,
        findings=met.findings(at),
    )


def _dressed_like(learned: System, other: System) -> System:
    """Give another robot the driven joints, locks and drive of the one that the cost was learned on."""
    if not (isinstance(learned, Robot) and isinstance(other, Robot)) or other.names == learned.names:
        return other
    locked = {joint: value for joint, value in learned.locked.items() if joint in other.joints} | other.locked
    return other.replace(actuated=learned.actuated, locked=locked, drive=learned.drive)


def _ending(system: System, goal: ArrayLike | TerminalSet | None) -> np.ndarray | TerminalSet | None:
    """Return where to end. A terminal set that is one point becomes that state, which solves quicker."""
    goal = system.terminal_set if goal is None else goal
    if isinstance(goal, TerminalSet):
        zero, nonnegative = goal.at(system.x)
        if nonnegative.numel() or zero.numel() != system.state_size or not ca.is_linear(zero, system.x):
            return goal
        matrix, offset = (ca.evalf(part).full() for part in ca.linear_coeff(zero, system.x))
        if np.linalg.matrix_rank(matrix) < system.state_size:
            return goal
        goal = np.linalg.solve(matrix, -offset)
    return None if goal is None else within_limits(system, goal, "goal")
