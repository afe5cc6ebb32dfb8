"""`imitate` for a skill: the whole task as one optimal control problem."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from ..collision.body import Body
from ..control.between import locate, points_at
from ..control.constraints import PathConstraint
from ..control.problem import Problem
from ..control.solve import solve
from ..errors import InputError, SolveError
from ..planning.constraining import Optimum, constrain
from ..planning.drives import effort_limits
from ..planning.findings import Excess
from ..planning.limits import RATES
from ..planning.region import FAR
from ..planning.request import Demands, Requirement, measured_start, within_limits
from ..planning.upright import keep_upright, tilt_limit
from ..planning.waypoints import Waypoint
from ..systems import System, TerminalSet
from . import frames
from .arms import body_of, laden, on_arm
from .kinematics import unflat
from .layout import TURNED, Target, holds, levelled, met, targets
from .mimic import SkillMimic
from .objective import TaskCost
from .postures import followed
from .schedule import Schedule
from .skill import Skill
from .stages import POSITION_SLACK, Stage

ROW_STEP = 0.025
"""Seconds between the rows of a mimic, at most. Inside a step the motion is known exactly."""

DETOUR = 5.0
"""How many times further a joint may leave the demonstrated region to get round an obstacle."""

STRAY = (0.025, 0.1)
"""Metres by which the hand may leave the stages' path unasked: beside a place, and elsewhere."""


@dataclass(frozen=True, eq=False)
class Task:
    """A request to a skill, with its places met. `tilt` is in rad; see `imitate` for the rest."""

    skill: Skill
    stages: Sequence[Stage]
    targets: Sequence[Target]
    start: np.ndarray
    demands: Demands
    requirements: Sequence[Requirement]
    tilt: float | None
    extrapolate: bool

    @property
    def diverted(self) -> bool:
        """Whether the user asks for a way of their own."""
        return bool(self.demands.waypoints or self.requirements or self.tilt or self.extrapolate)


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
    hand, arm, count = skill.hand, skill.hand.robot, skill.system.position_count
    demands, tilt, stages = demanded(arm, body_of(skill)), tilt_limit(arm, upright), skill.stages
    if demands.limits:
        hand = hand.within(demands.limits)
    wanted, notes = targets(skill, place, move), list[str]()
    first, last = None, None if goal is None else within_limits(arm, goal, "goal")
    if start is not None:
        first, said = measured_start(arm, start, demands.limits)
        notes += said
    if (last is not None or demands.hand_goal) and wanted[-1].kind != "end":
        raise InputError(
            f"This skill ends at {wanted[-1].title}, so it takes no goal. Move that place instead."
        )
    if last is not None and last[count:].any():
        raise InputError("A skill ends at rest. Give the goal's positions alone.")
    for index, state in ((0, first), (-1, last)):
        if state is not None:
            wanted[index] = replace(wanted[index], pose=hand.poses(state[:count]))
    if demands.hand_goal:
        numbers = demands.hand_goal.target
        pose = frames.from_numbers(np.append(numbers, frames.to_numbers(wanted[-1].pose)[len(numbers) :]))
        wanted[-1] = replace(wanted[-1], pose=pose, exact=len(numbers) > 3)
    if not wanted[0].posture.size or (first is not None and not skill.demonstrations):
        stages, wanted = followed(
            hand, stages, wanted, None if first is None else first[:count], oriented=skill.oriented
        )
    turns = arm.whole_turns((wanted[0].posture if first is None else first[:count]) - wanted[0].posture)
    parks = wanted[-1].kind == "end" and not (wanted[-1].follows or demands.hand_goal)
    for index, state, as_shown in ((0, first, True), (-1, last, parks)):
        posture = wanted[index].posture
        if state is not None or (as_shown and skill.demonstrations):
            own = posture.clip(hand.lower, hand.upper) if state is None else state[:count]
            own = own - arm.whole_turns(own - posture)
            wanted[index] = replace(wanted[index], pose=hand.poses(own), posture=own, fixed=True)
    stretches = holds(wanted) * bool(tilt)
    for index, target in enumerate(wanted):
        for held in (wanted[begin].pose for begin, end in stretches if begin < index <= end):
            target = levelled(target, held, tilt or 0.0)
        anywhere = not target.named and any(each.named for each in wanted) and not demands.hand_goal
        wanted[index], turned = met(hand, target, oriented=skill.oriented, anywhere=anywhere)
        if turned > TURNED and target.named:
            notes.append(
                f"At {target.title} the hand is turned {np.degrees(turned):.0f} degrees from the pose "
                "asked for, as near as this arm can."
            )
    if first is None:
        wanted[0] = replace(wanted[0], fixed=True)
    begin = np.append(wanted[0].posture, np.zeros(count) if first is None else first[count:])
    demands = replace(demands, body=laden(body_of(skill), wanted, demands.obstacles), hand_goal=None)
    task = Task(skill, stages, wanted, begin, demands, requirements, tilt, extrapolate)
    mimic = _planned(task, duration, steps)
    states = mimic.states + np.append(turns, 0 * turns)
    return replace(mimic, states=states, turns=turns, findings=replace(mimic.findings, notes=tuple(notes)))


def _planned(task: Task, duration: float | None, steps: int | None) -> SkillMimic:
    """Solve it; again with the torque limits if it passes them, and on finer steps if a check asks."""
    arm, limits = task.skill.hand.robot, task.demands.limits
    rates = np.array(
        [limits.sizes(kind) if limits else np.full(len(arm.joints), np.inf) for kind in RATES[:3]]
    )
    rates[0] = np.minimum(rates[0], arm.upper[len(arm.joints) : arm.state_size])
    schedule, torques, refinements = (
        Schedule.of(task.stages, task.targets, rates, duration, steps),
        False,
        2 * (not steps),
    )
    while True:
        optimum, demands = _solved(task, schedule, torques=torques)
        if flaw := optimum.too_coarse or optimum.flaw(demands, optimum.solution.expansion):
            if not refinements:
                raise SolveError(
                    f"With {schedule.grid.steps} steps {flaw}. Use more steps or a longer duration."
                )
            schedule, refinements = (
                Schedule.of(task.stages, task.targets, rates, duration, 2 * schedule.grid.steps),
                refinements - 1,
            )
            continue
        mimic = _mimic(task, schedule, optimum, demands)
        rows = np.hsplit(np.hstack([mimic.states[:-1], mimic.controls]), 3)
        if torques or not arm.has_inertia or (np.abs(arm.efforts(*rows)) <= arm.effort_limits).all():
            return mimic
        torques = True


def _solved(task: Task, schedule: Schedule, *, torques: bool) -> tuple[Optimum, Demands]:
    hand, grid, count = task.skill.hand, schedule.grid, len(task.start) // 2
    arm, objective = hand.robot, TaskCost(hand, schedule, oriented=task.skill.oriented)
    scales = np.repeat([0.3, 0.5, 2.0], count)
    lower, upper = Problem.limits(arm, grid, task.start, None)
    constraints, stops = effort_limits(arm, grid) if torques else [], {}
    demands = replace(
        task.demands, waypoints=tuple(_attained(task, schedule, each) for each in task.demands.waypoints)
    )
    if not task.extrapolate:
        low, high = _region(task, schedule)
        lower[0, 1:, :count], upper[0, 1:, :count] = (
            np.clip(low, hand.lower, hand.upper),
            np.clip(high, hand.lower, hand.upper),
        )
    for target, (arrival, departure) in zip(task.targets[1:], schedule.stays[1:], strict=True):
        node = int(arrival)
        if not target.passing:
            resting = slice(node, int(departure) + 1)
            lower[0, resting, count : 2 * count] = upper[0, resting, count : 2 * count] = 0.0
        if target.named:
            stops[target.title] = node, int(departure)
        if target.fixed and not target.passing:
            lower[0, node, :count] = upper[0, node, :count] = target.posture
        else:
            column = (
                arm.x[:count] - target.posture
                if target.fixed
                else hand.miss(target.pose, oriented=task.skill.oriented)
            )
            constraints.append(PathConstraint(target.title, arm, column, 0, 0, [node], arrival - node))
    if not task.extrapolate:
        halves = np.arange(1, 2 * grid.steps + 1)
        above = PathConstraint(
            "height", arm, hand.column[2], _lowest(task), np.inf, (halves // 2).tolist(), halves % 2 / 2
        )
        constraints.append(above)
    problem = Problem(arm, grid, objective, scales, lower, upper, tuple(constraints))
    for first, last in holds(task.targets) if task.tilt else ():
        nodes = int(np.ceil(schedule.stays[first, 1])), int(schedule.stays[last, 0])
        problem = keep_upright(problem, task.tilt or 0.0, task.targets[first].posture, *nodes)
    for requirement in task.requirements:
        problem = requirement(problem)
    solution = solve(problem, objective.guess().clip(problem.lower, problem.upper))
    if not solution.solved[0]:
        raise SolveError(
            f"No motion of {grid.durations[0]:.3g} s was found through the places: {solution.failure}. "
            "Move them nearer to those demonstrated, or give a longer duration."
        )
    lowest = -np.inf if task.extrapolate else _lowest(task)
    free = Optimum(
        problem, solution, admissible=lambda positions: hand.values(positions)[0][..., 2] >= lowest
    )
    return constrain(free, demands, stops=stops), demands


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


def _shown(task: Task, schedule: Schedule) -> np.ndarray:
    """Return each joint's range in the demonstrations, as they were and as shifted to the request."""
    count = len(task.start) // 2
    rows = np.vstack([schedule.postures, *(each.states[:, :count] for each in task.skill.demonstrations)])
    return np.array([rows.min(0), rows.max(0)])


def _far(task: Task) -> np.ndarray:
    return np.array([FAR[unit] for unit in task.skill.system.units[: len(task.start) // 2]])


def _region(task: Task, schedule: Schedule) -> np.ndarray:
    if task.demands.waypoints:  # the user says where to go
        return np.array([task.skill.hand.lower, task.skill.hand.upper])
    detours = len(task.demands.obstacles) > task.demands.has_floor or task.tilt
    return _shown(task, schedule) + np.outer([-1, 1], _far(task) * (DETOUR if detours else 1.0))


def _lowest(task: Task) -> float:
    hand, waypoints = task.skill.hand, task.demands.waypoints
    vias = [
        each.target[2] if each.hand else hand.poses(each.target[: len(hand.lower)])[2, 3]
        for each in waypoints
    ]
    return min(task.skill.lowest, *(each.pose[2, 3] for each in task.targets), *vias) - 2e-4


def _refuse_straying(task: Task, schedule: Schedule, optimum: Optimum) -> None:
    """Refuse a motion that the arm's limits have forced far from the stages' path."""
    hand = task.skill.hand
    poses, wanted = hand.poses(optimum.solution.points[0, :, : len(hand.lower)]), unflat(schedule.hand)
    wanted[:, 2, 3] = np.maximum(wanted[:, 2, 3], _lowest(task))
    # An arm that cannot have every orientation is expected to give some of it up.
    turned = frames.angle(poses, wanted) if hand.dexterous else frames.tilt(poses, wanted) / 3
    gaps = np.hypot(
        np.linalg.norm((poses - wanted)[:, :3, 3], axis=1), frames.LEVER * turned * task.skill.oriented
    )
    excess = gaps - np.where(schedule.slack[:, 0] < 1.05 * POSITION_SLACK[0], *STRAY)
    if excess.max() > 0 and not (task.diverted or optimum.steered):
        index = min(
            int(np.searchsorted(schedule.stays[1:, 0], node := excess.argmax())), len(task.stages) - 1
        )
        ends = " to ".join(each.title for each in task.targets[index : index + 2])
        raise SolveError(
            f"The arm cannot follow the {task.stages[index].name} from {ends}: its hand would stray by "
            f"{1e3 * gaps[node]:.0f} mm. Move a place, or allow that with --extrapolate."
        )


def _mimic(task: Task, schedule: Schedule, optimum: Optimum, demands: Demands) -> SkillMimic:
    _refuse_straying(task, schedule, optimum)
    problem, solution, arm = optimum.problem, optimum.solution, task.skill.hand.robot
    at, size, parts = solution.expansion, arm.state_size, int(np.ceil(schedule.grid.step[0, 0] / ROW_STEP))
    time = np.linspace(0, schedule.grid.durations[0], parts * schedule.grid.steps + 1)
    exact = problem.expand(at.points.clip(problem.lower, problem.upper))  # so that a rest is exactly one
    rows = points_at(exact, *locate(exact, time))
    rows[-1, :size] = exact.points[0, -1, :size]
    rows = np.where(np.abs(rows) < 1e-7, 0.0, rows).clip(arm.lower, arm.upper)
    shown = _shown(task, schedule)
    beyond = np.maximum(shown[0] - rows[:, : size // 2], rows[:, : size // 2] - shown[1]).max(0)
    joint = int((beyond / _far(task)).argmax())
    outside = (Excess("motion", arm.names[joint], float(beyond[joint]), arm.units[joint]),)
    findings = replace(
        optimum.findings(demands, at), extrapolation=outside * bool(beyond[joint] > 1.01 * _far(task)[joint])
    )
    return SkillMimic(
        time,
        rows[:, :size],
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
