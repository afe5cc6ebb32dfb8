"""A `Request` in, a `Mimic` out."""

from dataclasses import replace

import numpy as np

from ..control.problem import points_of
from ..control.solve import solve
from ..costs import Cost
from ..errors import SolveError
from ..systems.integrators import MAX_STEPS, Grid, fastest_rate, integrator_for
from .constraining import Optimum, constrain
from .drives import by_efforts
from .findings import extrapolation
from .mimic import Mimic
from .pace import haste
from .region import Region
from .request import Request
from .tasks import pose, solve_task

LONGEST_STEP = 2.5
"""In steps of the cost's own."""


def plan(cost: Cost, request: Request, *, torques: bool = True) -> Mimic:
    """Solve one request, on a finer grid each time that the motion fails a check for its steps' length.

    Without `torques`, the optimum of a chain of integrators is returned as it is, which suffices to price it.
    """
    steps, demands, region = request.steps, request.demands, Region.of(cost, request)
    if any((each.time or 0) >= request.duration for each in demands.waypoints):
        raise SolveError(
            f"A motion of {request.duration:.3g} s ends before its last via-point. Give a longer duration."
        )
    grid, free = _first_grid(cost, request), None
    most = steps or min(MAX_STEPS, 16 * grid.steps)
    # Near the shortest duration that a grid allows, solvers are slow to give up. Keep off it where possible.
    ramp = 1 if (steps and torques) or cost.integrator == "euler" else 3
    while True:
        if not (flaw := haste(cost.system, request, grid, ramp)):
            free = _free_optimum(cost, request, grid, free)
            optimum = constrain(
                free,
                demands,
                # A cost that was learned between fixed ends says nothing of where to end.
                choose_end=cost.goal is None or not cost.demonstrations,
                # A motion that is only priced on given steps must stay on them, or its price would jump.
                exact=torques or not steps,
                confine=region.confine if region and not request.extrapolate else None,
            )
            found = optimum.too_coarse or _mimic(cost, request, optimum, torques=torques)
            if isinstance(found, Mimic):
                outside = extrapolation(cost, found)
                outside += region.excursions(optimum.solution.expansion) if region else ()
                return replace(found, findings=replace(found.findings, extrapolation=outside))
            flaw = found
        if 2 * grid.steps > most:
            raise SolveError(f"With {grid.steps} steps {flaw}. Use more steps or a longer duration.")
        grid = replace(grid, steps=2 * grid.steps)


def _first_grid(cost: Cost, request: Request) -> Grid:
    """Add steps to a slow motion. Gravity does not slow down with it, and long steps diverge.

    Coulomb friction is stiffest at rest, and may need implicit steps there.
    """
    grid = Grid(np.array([request.duration]), request.steps or cost.steps, cost.integrator)
    if cost.integrator == "rk4" and cost.system.sticks:
        count = cost.system.position_count
        rest = np.pad(request.start[:count], (0, len(cost.system.names) - count))
        rate = fastest_rate(cost.system, rest[None, None], grid.durations)
        grid = replace(grid, integrator=integrator_for(rate, grid.steps))
    if request.steps or cost.integrator == "euler" or cost.system.is_linear:
        return grid
    longest = LONGEST_STEP * cost.duration / cost.steps
    while grid.step[0, 0] > longest and 2 * grid.steps <= MAX_STEPS:
        grid = replace(grid, steps=2 * grid.steps)
    return grid


def _free_optimum(cost: Cost, request: Request, grid: Grid, coarser: Optimum | None) -> Optimum:
    """Return the optimum between the request's ends, before any of its demands."""
    problem = pose(cost, grid, request.start, request.end)
    for requirement in request.requirements:
        problem = requirement(problem)
    if coarser:
        solution = solve(problem, points_of(coarser.solution.expansion.motion(0), grid.steps)[None])
    else:
        solution = solve_task(cost, problem, request.start, request.end)
    if not solution.solved[0]:
        raise SolveError(
            f"No motion of {request.duration:.3g} s was found: {solution.failure}. The goal may be out of "
            "reach; try a longer duration, or a start and a goal nearer to those demonstrated."
        )
    return Optimum(problem, solution)


def _mimic(cost: Cost, request: Request, optimum: Optimum, *, torques: bool) -> Mimic | str:
    """Return the motion of the robot's own drive, or its flaw that shorter steps would cure."""
    problem, solution, demands = optimum.problem, optimum.solution, request.demands
    moved, followed, limits = problem, solution, demands.limits
    if torques and limits:
        moved, followed = by_efforts(problem, solution, limits.follow, rounded=limits.on_jerk)
        if followed is not solution:
            if (smoothed := limits.smoothed(moved, followed)) is None:
                return "the held torques take a joint past a limit of its motion"
            followed = smoothed
    elif torques:
        moved, followed = by_efforts(problem, solution)
    grid, at, size = problem.grid, followed.expansion, moved.system.state_size
    if flaw := optimum.flaw(demands, at):
        return flaw
    points = np.clip(at.points[0], moved.lower[0], moved.upper[0])
    goal = request.end if isinstance(request.end, np.ndarray) else None
    floor = cost.floor(grid.stage_phases, cost.weights_between(request.start, goal))
    simulated = at.grid.integrator != "euler"
    return Mimic(
        at.grid.times[0].copy(),
        points[:, :size],
        points[:-1, size:],
        total_cost=float(solution.values[0] - (floor * grid.stage_weights[0]).sum()),
        optimality_residual=float(solution.optimality[0]),
        dynamics_residual=float(np.abs(at.defects * at.scales[:size]).max()),
        simulation_error=float(np.abs(at.integration_errors * at.scales[:size]).max()) if simulated else None,
        problem=problem,
        solution=solution,
        system=moved.system,
        demands=demands,
        findings=optimum.findings(demands, at),
    )
