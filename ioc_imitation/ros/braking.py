"""The one point that brings a moving robot to rest, for a controller that has no goal to cancel.

The controller joins the robot's true state (q, v, a) to a point at rest, d ahead and T later. Its cubic
turns back if d < v T / 3, and its quintic if d < 0.4 v T. So the point must not be aimed from where the robot
once was. A joint's state may be old, delayed, or repeated under new stamps; the plan is never behind. Each
joint is therefore taken to be on the plan, unless a state that is still alive shows it to be elsewhere.
"""

import numpy as np

from ..formats.joint_trajectory import GENTLE, JointTrajectory
from ..systems import Robot
from .joint_states import BASELINE, RESTING, Change
from .planning import whole_turns

LAG = 0.25
"""The seconds by which the robot's reported state may trail the trajectory."""

ALIVE = 0.15
"""A state that has not changed for this many seconds may be frozen."""

BRAKING = (0.1, 0.5)
"""The least and the most seconds that a stop takes."""


def braking_point(
    robot: Robot, plan: JointTrajectory, began: float, now: float, seen: Change, tolerance: float
) -> JointTrajectory:
    """Return the stop of a robot that was sent `plan` at the time `began`.

    Args:
        seen: the last change in each joint's reported state.
        tolerance: how far from the plan a joint that follows it may be.
    """
    [planned], [velocity], [acceleration] = plan.at(np.array([now - began]))
    # A joint that reports a halt in mid-motion has been blocked, and then has nothing new to report.
    halted = seen.halted & (np.abs(plan.at(seen.time - began)[1].diagonal()) > RESTING)
    alive = halted | (np.abs(now - seen.time) <= ALIVE)
    speed = np.where(halted, 0, np.nan_to_num(seen.velocity))
    reported = seen.position - whole_turns(robot, plan.joints, seen.position - planned)
    astray = halted | alive & ~_follows(plan, now - began, reported, speed, tolerance)
    reported += alive * speed * (now - seen.time)

    lead = (reported - planned) * np.sign(velocity)
    ahead = alive & (lead > 0) & (speed * velocity > 0)
    position = np.where(astray | ahead, reported, planned)
    velocity, acceleration = np.where(astray, speed, velocity), np.where(astray, 0, acceleration)

    def room(low: np.ndarray, high: np.ndarray) -> np.ndarray:
        """The longest stop over v T / 2 that ends between these positions."""
        return 2 * np.where(velocity > 0, high - position, position - low).clip(0) / pace

    pace, hardest = np.abs(velocity).clip(1e-9), np.abs(plan.accelerations).max(0, initial=GENTLE)
    # A quintic from v to rest over v T / 2 peaks at an acceleration of 1.5 v / T. One that must also make up
    # for a robot's trailing by s seconds does not speed up if T is 10 s.
    trailing = np.where(alive & ~astray & (pace > RESTING), -lead / pace, 0).clip(0)
    wanted = np.maximum(1.5 * pace / hardest, 10 * trailing)
    low, high = _limits(robot, plan)
    within_plan = np.minimum(wanted, room(plan.positions.min(0), plan.positions.max(0)))
    seconds = np.where(astray, wanted, within_plan).max()
    seconds = float(np.clip(room(low, high).min(initial=seconds, where=pace > RESTING), *BRAKING))
    speeding_up = np.where(acceleration * velocity > 0, acceleration, 0)
    end = position + velocity * seconds / 2 + speeding_up * seconds**2 / 12
    end = end.clip(np.minimum(low, position), np.maximum(high, position))[None]
    return JointTrajectory(plan.joints, np.array([seconds]), end, 0 * end, 0 * end)


def _follows(
    plan: JointTrajectory, elapsed: float, position: np.ndarray, speed: np.ndarray, tolerance: float
) -> np.ndarray:
    """Say of each joint whether the plan has had its state: at any time if it moves, and lately if not."""
    passed = plan.at(np.linspace(0, elapsed, 10 * len(plan.time)))[0]
    on_path = (passed.min(0) - tolerance <= position) & (position <= passed.max(0) + tolerance)
    q = plan.at(np.linspace(elapsed - LAG, elapsed, 101))[0]
    # A velocity that is estimated shows a start only after up to two baselines.
    starting = plan.at(np.linspace(elapsed - LAG - 2 * BASELINE, elapsed, 101))[1]
    could_rest = (np.abs(q - position).min(0) <= tolerance) & (np.abs(starting).min(0) <= 2 * RESTING)
    return np.where(np.abs(speed) > RESTING, on_path, could_rest)


def _limits(robot: Robot, plan: JointTrajectory) -> np.ndarray:
    """Return the lower and upper limits of the controller's joints."""
    known = dict(zip(robot.joints, zip(robot.lower, robot.upper, strict=True), strict=False))
    return np.transpose([known.get(joint, (-np.inf, np.inf)) for joint in plan.joints])
