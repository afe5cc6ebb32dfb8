"""`imitate` for a skill: the whole task as one optimal control problem."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from ..collision.body import Body
from ..control.between import locate, points_at
from ..control.constraints import PathConstraint
from ..control.newton import newton
from ..control.problem import Problem
from ..control.solve import solve
from ..errors import InputError, SolveError
from ..planning.constraining import Optimum, constrain
from ..planning.drives import effort_limits
from ..planning.limits import RATES
from ..planning.request import Demands, Requirement
from ..planning.upright import keep_upright, tilt_limit
from ..planning.waypoints import Waypoint
from ..systems import System, TerminalSet
from .arms import body_of, on_arm
from .layout import holds, met, targets
from .mimic import SkillMimic
from .objective import TaskCost
from .region import Region
from .schedule import Schedule
from .skill import Skill
from .task import Task

SCALES = (0.3, 0.5, 2.0)
"""Typical spreads of the joints' positions, velocities and accelerations."""

ROW_STEP = 0.025
"""Seconds between the rows of a mimic, at most. Inside a step the motion is known exactly."""


def imitate_skill(
    skill: Skill,
    start: ArrayLike | None,
    goal: ArrayLike | TerminalSet | None,
    demanded: Callable[[System, Body], Demands],
    *,
    robot: System | None,
    duration: float | str | None,
    steps: int | None,
    place: Mapping[str, ArrayLike],
    move: Mapping[str, ArrayLike],
    upright: float | bool | None,
    requirements: Sequence[Requirement],
    extrapolate: bool,
) -> SkillMimic:
    """Do as `imitate` says. `demanded` checks its constraints against an arm."""
    if isinstance(duration, str) or isinstance(goal, TerminalSet):
        raise InputError("A skill takes neither a free duration nor a set as its goal. Leave it out.")
    skill = skill if robot is None else on_arm(skill, robot)
    demands, tilt = demanded(skill.system, body_of(skill)), tilt_limit(skill.system, upright)
    task = Task.of(skill, targets(skill, place, move), start, goal, demands, requirements, tilt, extrapolate)
    try:
        return _planned(task, duration, steps)
    except SolveError as straight:
        # The line between two places may lead too near to the base, where the arm has no room.
        notes = (*task.notes, "The hand swings round the base, as it cannot go straight between the places.")
        try:
            return _planned(
                replace(task, stages=[each.swinging() for each in task.stages], notes=notes), duration, steps
            )
        except SolveError:
            raise straight from None


def _planned(task: Task, duration: float | None, steps: int | None) -> SkillMimic:
    """Solve it; again with the torque limits if it passes them, and on finer steps if a check asks."""
    arm, limits = task.hand.robot, task.demands.limits
    rates = np.array(
        [limits.sizes(kind) if limits else np.full(len(arm.joints), np.inf) for kind in RATES[:3]]
    )
    rates[0] = np.minimum(rates[0], arm.upper[len(arm.joints) : arm.state_size])
    torques, refinements = False, 0 if steps else 2
    while True:
        schedule = Schedule.of(task.stages, task.targets, rates, duration, steps)
        vias = tuple(_attained(task, schedule, each) for each in task.demands.waypoints)
        demands, region = replace(task.demands, waypoints=vias), Region(task, schedule)
        spans = zip(task.targets, schedule.stays.astype(int).tolist(), strict=True)
        stops = {target.title: (first, last) for target, (first, last) in spans if target.named}
        optimum = constrain(_optimum(task, schedule, region, torques=torques), demands, stops=stops)
        if flaw := optimum.too_coarse or optimum.flaw(demands, optimum.solution.expansion):
            if not refinements:
                raise SolveError(
                    f"With {schedule.grid.steps} steps {flaw}. Use more steps or a longer duration."
                )
            steps, refinements = 2 * schedule.grid.steps, refinements - 1
            continue
        if not optimum.steered:
            region.refuse_straying(optimum.solution.points[0, :, : len(arm.joints)])
        mimic = _mimic(task, schedule, region, optimum, demands)
        rows = np.hsplit(np.hstack([mimic.states[:-1], mimic.controls]), 3)
        if torques or not arm.has_inertia or (np.abs(arm.efforts(*rows)) <= arm.effort_limits).all():
            return mimic
        torques = True


def _optimum(task: Task, schedule: Schedule, region: Region, *, torques: bool) -> Optimum:
    """Return the optimum through the places, before the request's limits, via-points and obstacles."""
    hand, oriented = task.hand, task.skill.oriented
    objective = TaskCost(hand, schedule, oriented=oriented)
    problem, guess = _posed(task, schedule, region, objective), objective.guess()
    spare = [each for each in task.targets[1:] if not (each.fixed or each.passing)]
    if spare and not (task.demands.obstacles or task.demands.waypoints or task.tilt or task.requirements):
        # The cost alone all but meets each place. Pinning its postures there spares the slower solver.
        loose = newton(problem, guess.clip(problem.lower, problem.upper))
        if loose.solved[0]:
            guess, pinned = loose.points, list(task.targets)
            for target in spare:
                index = pinned.index(target)
                near = guess[0, int(schedule.stays[index, 0]), : len(task.turns)]
                found = met(
                    hand, replace(target, posture=near), oriented=oriented, anywhere=not target.named
                )[0]
                pinned[index] = replace(found, fixed=True)
            problem = _posed(replace(task, targets=pinned), schedule, region, objective)
    problem = problem.under(*effort_limits(hand.robot, schedule.grid) if torques else ())
    for requirement in task.requirements:
        problem = requirement(problem)
    solution = solve(problem, guess.clip(problem.lower, problem.upper))
    if not solution.solved[0]:
        raise SolveError(
            f"No motion of {schedule.grid.durations[0]:.3g} s was found through the places: "
            f"{solution.failure}. Move them nearer to those demonstrated, or give a longer duration."
        )
    return Optimum(problem, solution, admissible=region.is_above)


def _posed(task: Task, schedule: Schedule, region: Region, objective: TaskCost) -> Problem:
    hand, arm, grid, count = task.hand, task.hand.robot, schedule.grid, len(task.turns)
    lower, upper = Problem.limits(arm, grid, task.start, None)
    lower[0, 1:, :count], upper[0, 1:, :count] = region.bounds
    constraints = []
    for target, (arrival, departure) in zip(task.targets[1:], schedule.stays[1:], strict=True):
        node = int(arrival)
        if not target.passing:
            resting = slice(node, int(departure) + 1)
            lower[0, resting, count : 2 * count] = upper[0, resting, count : 2 * count] = 0.0
        if target.fixed and not target.passing:
            lower[0, node, :count] = upper[0, node, :count] = target.posture
        else:
            miss = (
                arm.x[:count] - target.posture
                if target.fixed
                else hand.miss(target.pose, oriented=task.skill.oriented)
            )
            constraints.append(PathConstraint(target.title, arm, miss, 0, 0, [node], arrival - node))
    if np.isfinite(region.lowest):
        nodes, shares = np.divmod(np.arange(1, 2 * grid.steps + 1) / 2, 1)
        constraints.append(
            PathConstraint("height", arm, hand.column[2], region.lowest, np.inf, nodes.tolist(), shares)
        )
    problem = Problem(arm, grid, objective, np.repeat(SCALES, count), lower, upper, tuple(constraints))
    for first, last in holds(task.targets) if task.tilt else ():
        span = int(np.ceil(schedule.stays[first, 1])), int(schedule.stays[last, 0])
        problem = keep_upright(problem, task.tilt or 0.0, task.targets[first].posture, *span)
    return problem


def _attained(task: Task, schedule: Schedule, waypoint: Waypoint) -> Waypoint:
    arm, times = task.skill.system, schedule.times
    if not (np.maximum(times[:-1, 1] - (waypoint.time or 0), (waypoint.time or 0) - times[1:, 0]) < 0).any():
        spans = ", ".join(f"{begin:.3g} to {end:.3g} s" for begin, end in times.ravel()[1:-1].reshape(-1, 2))
        raise InputError(f"The arm is not on its way at {waypoint.name}. Give a time from {spans}.")
    seeds = [schedule.postures[round((waypoint.time or 0) / schedule.grid.step[0, 0])]]
    if waypoint.hand:
        return waypoint.attained_by(arm, waypoint.reach(arm, seeds))
    turns = task.skill.hand.robot.whole_turns(waypoint.target[: len(seeds[0])] - seeds[0])
    return replace(waypoint, target=waypoint.target - np.pad(turns, (0, len(waypoint.target) - len(turns))))


def _mimic(task: Task, schedule: Schedule, region: Region, optimum: Optimum, demands: Demands) -> SkillMimic:
    problem, solution, arm = optimum.problem, optimum.solution, task.hand.robot
    at, size, parts = solution.expansion, arm.state_size, int(np.ceil(schedule.grid.step[0, 0] / ROW_STEP))
    time = np.linspace(0, schedule.grid.durations[0], parts * schedule.grid.steps + 1)
    exact = problem.expand(at.points.clip(problem.lower, problem.upper))  # so that a rest is exactly one
    rows = points_at(exact, *locate(exact, time))
    rows[-1, :size] = exact.points[0, -1, :size]
    rows = np.where(np.abs(rows) < 1e-7, 0.0, rows).clip(arm.lower, arm.upper)
    outside = region.excursions(rows[:, : size // 2])
    findings = replace(optimum.findings(demands, at), extrapolation=outside, notes=task.notes)
    return SkillMimic(
        time,
        rows[:, :size] + np.append(task.turns, 0 * task.turns),
        rows[:-1, size:],
        total_cost=float(solution.values[0]),
        optimality_residual=float(solution.optimality[0]),
        dynamics_residual=float(np.abs(at.defects * at.scales[:size]).max()),
        simulation_error=float(np.abs(at.integration_errors * at.scales[:size]).max()),
        problem=problem,
        solution=solution,
        system=arm,
        demands=demands,
        findings=findings,
        turns=task.turns,
        gripper_name=task.skill.gripper,
        gripper_moves=schedule.gripper_moves(task.targets, task.skill.opening),
        places={each.name: each.pose for each in task.targets if each.named},
        stages={
            stage.name: (begin, end)
            for stage, (begin, end) in zip(
                task.stages, schedule.times.ravel()[1:-1].reshape(-1, 2).tolist(), strict=True
            )
        },
    )
