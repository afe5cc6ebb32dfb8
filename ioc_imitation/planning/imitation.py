"""Imitation: the motion that is optimal for a cost on the true dynamics."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Literal, cast

import casadi as ca
import numpy as np
from numpy.typing import ArrayLike

from ..collision.body import Body
from ..costs import Cost
from ..errors import InputError
from ..systems import Robot, System, TerminalSet
from ..systems.goal_sets import hand_on, planes_of
from ..systems.integrators import Grid
from .duration import best_duration
from .limits import Limits
from .mimic import Mimic
from .planner import plan
from .request import Demands, Request, Requirement, Via, measured_start, within_limits
from .respected import NOTE, OBSTACLES, with_respected
from .surroundings import refuse_collisions
from .turns import on_shown_turns
from .upright import keep_upright, tilt_limit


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
    goal_plane: ArrayLike | None = None,
    goal_line: ArrayLike | None = None,
    limits: Limits | Sequence[Limits] | None = None,
    floor: float | None = None,
    spheres: Sequence[tuple[ArrayLike, float]] = (),
    boxes: Sequence[Sequence[ArrayLike]] = (),
    clearance: float | None = None,
    forget_obstacles: bool = False,
    self_collision: bool = True,
    allow_contact: Sequence[tuple[str, str]] = (),
    requirements: Sequence[Requirement] = (),
    extrapolate: bool = False,
    unwrapped: bool = False,
    place: Mapping[str, ArrayLike] | None = None,
    move: Mapping[str, ArrayLike] | None = None,
    upright: float | bool | None = None,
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
        goal_plane, goal_line: or a point and a normal, or a point and a direction, anywhere on which it does.
        limits: tighter than the robot's; of several, the tightest count.
        floor: the height of a horizontal plane to stay above.
        spheres, boxes: obstacles, as (centre, radius) and (centre, size) or (centre, size, roll-pitch-yaw).
        clearance: metres to keep from the floor and obstacles; by default as `learn` was told, or 0.01.
        forget_obstacles: whether to leave out the floor and the obstacles that `learn` was given.
        self_collision: whether to check the links against each other, and keep them apart.
        allow_contact: pairs of links that may touch.
        extrapolate: whether the motion may leave the demonstrated region by far without the evidence for it.
        unwrapped: whether continuous joints' angles count whole turns from the start.
        place, move: for a skill, by name: x, y, z[, roll, pitch, yaw], and dx, dy, dz[, yaw].
        upright: the degrees by which the hand may tilt from how it held an object, or from its start.

    Raises:
        SolveError: if no motion was found that passes the checks.
    """
    if planes := planes_of(goal_plane, goal_line):
        if goal is not None or hasattr(cost, "plan_stages") or not isinstance(cost.system, Robot):
            raise InputError(
                "A goal plane or line is for a robot's cost, and goes without a goal. Leave it out."
            )
        goal = hand_on(cast(Robot, _configured_like(cost.system, robot or cost.system)), planes)
    if goal is not None and hand_goal is not None:
        raise InputError("There is a goal for the joints and one for the hand. Give only one.")
    # Obstacles belong to the place, and limits to the robot.
    kept = {
        name: value
        for name, value in cost.respected.items()
        if not (forget_obstacles if name in OBSTACLES else robot)
    }
    demanded: Callable[..., Demands] = partial(
        Demands.checked, via=via, hand_via=hand_via, hand_goal=hand_goal, self_collision=self_collision,
        allow_contact=allow_contact,
        **with_respected(kept, limits=limits, floor=floor, spheres=spheres, boxes=boxes, clearance=clearance),
    )  # fmt: skip
    if plan_stages := getattr(cost, "plan_stages", None):  # a skill
        return plan_stages(
            start, goal, demanded, robot=robot, duration=duration, steps=steps, place=place or {},
            move=move or {}, upright=upright, requirements=requirements, extrapolate=extrapolate,
        )  # fmt: skip
    if place or move:
        raise InputError("This cost has no places. Learn it from recordings with a gripper, or with --mark.")
    body = _body(cost)
    if robot is not None:
        cost = cost.on(_configured_like(cost.system, robot))
        body = _body(cost, shown_on=body)
    system = cost.system
    if start is None and cost.start is None:
        raise InputError("This cost has no demonstrations to take a start from. Give a start.")
    own_start, own_goal = (_paced(cost, state, duration) for state in (cost.start, cost.goal))
    demands = demanded(system, body)
    first, notes = measured_start(system, own_start if start is None else start, demands.limits)
    demands, last = _hand_targets(cost, demands, first, own_goal if goal is None else goal)
    end = _ending(system, last)
    refuse_collisions(demands, first, end if hand_goal is None else None)
    seconds = cost.duration if duration is None or duration == "free" else float(duration)
    Grid(np.array([seconds]), steps or cost.steps, cost.integrator)  # refuses a bad duration
    if tilt := tilt_limit(system, upright):
        requirements = [*requirements, partial(keep_upright, limit=tilt, held=first[: system.position_count])]
    request = Request(first, end, seconds, steps, demands, tuple(requirements), extrapolate)
    request, turns = on_shown_turns(cost, request, unwrapped=unwrapped)
    if duration == "free":
        request = replace(request, duration=best_duration(cost, request))
    for waypoint in demands.waypoints:
        if not 0 < (waypoint.time or 0) < request.duration:
            raise InputError(
                f"The motion does not pass {waypoint.name}. Give a time between 0 and {request.duration:g} s."
            )
    mimic = plan(cost, request)
    states = mimic.states + np.pad(turns, (0, mimic.states.shape[1] - len(turns)))
    notes += (NOTE,) * any(name in kept for name in OBSTACLES)
    return replace(mimic, states=states, turns=turns, findings=replace(mimic.findings, notes=notes))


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


def _configured_like(learned: System, other: System) -> System:
    """Give another robot the driven joints, locks, drive and hand of the one that the cost was learned on.

    It keeps a hand that was named for it, or that the first robot lacks, such as a new tool's.
    """
    if not (isinstance(learned, Robot) and isinstance(other, Robot)):
        return other
    changes: dict[str, Any] = {"goal_planes": learned.goal_planes} if learned.goal_planes else {}
    if other.names != learned.names:
        locked = {joint: value for joint, value in learned.locked.items() if joint in other.joints}
        changes |= {"actuated": learned.actuated, "locked": locked | other.locked, "drive": learned.drive}
    shared = other.model.existFrame(learned.hand) and learned.model.existFrame(other.hand)
    if other.hand != learned.hand and shared and not other.hand_was_named:
        changes["hand"] = learned.hand
    return other.replace(**changes) if changes else other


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
