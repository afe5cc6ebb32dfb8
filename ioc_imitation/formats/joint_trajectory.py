"""A motion as `joint_trajectory_controller` takes it: from rest to rest, with continuous acceleration.

A motion's controls are held over its steps, so its acceleration jumps, most of all at its ends. Its
positions c_k, with the first and the last repeated, become the control points of a uniform cubic B-spline:

    q_k = (c_(k-1) + 4 c_k + c_(k+1)) / 6,    v_k = (c_(k+1) - c_(k-1)) / 2h,
    a_k = (c_(k-1) - 2 c_k + c_(k+1)) / h^2.

That curve is a moving average of the motion, so it keeps the motion's bounds on position, velocity and
acceleration. It runs one step h late and within h^2 |a| / 6 of the motion. The controller joins points by
quintics, which reproduce a cubic exactly.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..errors import InputError, SolveError
from ..motions import Motion
from ..systems import Robot, System

Bounds = Mapping[str, tuple[float, float]]

NEAR_REST = 0.1
"""An end is blended into rest if it is slower than this many rad/s or m/s, or this share of the top speed."""

GENTLE = 1.0
"""A blend accelerates a joint no harder than the motion does, or than this many rad/s^2 or m/s^2."""

CLOSE = 5e-4
"""How near the curve keeps, in rad or m, to a motion that passes via-points or avoids collisions."""

STRETCHES = (1.0, 1.01, 1.02, 1.05, 1.1)
"""A motion that rides a limit may pass it once smoothed. The first of these that fits lengthens it."""


@dataclass(frozen=True, eq=False)
class JointTrajectory:
    """The points of a `trajectory_msgs/JointTrajectory`.

    Attributes:
        time: from the start, in seconds, shape (n,).
        positions, velocities, accelerations: shape (n, joints).
    """

    joints: tuple[str, ...]
    time: np.ndarray
    positions: np.ndarray
    velocities: np.ndarray
    accelerations: np.ndarray

    @property
    def duration(self) -> float:
        return float(self.time[-1])

    def stretched(self, factor: float) -> "JointTrajectory":
        return replace(
            self,
            time=self.time * factor,
            velocities=self.velocities / factor,
            accelerations=self.accelerations / factor**2,
        )

    def clock(self, motion: Motion, times: np.ndarray) -> np.ndarray:
        """Return when it is where the motion, which goes from rest to rest, is at some times."""
        first, last = self.time[[1, -2]]
        return first + (times - motion.time[0]) * (last - first) / motion.duration

    def at(self, times: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return q, v and a, a row for each time. Outside its span the trajectory rests at its ends."""
        times = np.clip(times, self.time[0], self.time[-1])
        before = np.minimum(np.searchsorted(self.time, times, "right"), len(self.time) - 1) - 1
        q, v, a = self.positions[before], self.velocities[before], self.accelerations[before]
        jerk = (self.accelerations[before + 1] - a) / np.diff(self.time)[before, None]
        t = (times - self.time[before])[:, None]
        return q + t * (v + t * (a / 2 + t * jerk / 6)), v + t * (a + t * jerk / 2), a + t * jerk

    def to_dict(self) -> dict[str, Any]:
        """Return the message's own fields. The zero stamp means "start on receipt"."""
        rows = (np.stack([self.positions, self.velocities, self.accelerations], 1) + 0.0).tolist()
        ticks = (divmod(round(seconds * 1e9), 10**9) for seconds in self.time.tolist())
        return {
            "header": {"stamp": {"sec": 0, "nanosec": 0}, "frame_id": ""},
            "joint_names": list(self.joints),
            "points": [
                {
                    "positions": q,
                    "velocities": v,
                    "accelerations": a,
                    "effort": [],
                    "time_from_start": {"sec": sec, "nanosec": nanosec},
                }
                for (q, v, a), (sec, nanosec) in zip(rows, ticks, strict=True)
            ],
        }


def position_controlled(system: System) -> Robot:
    """Return the system, if it is a robot that a trajectory controller can move."""
    if not isinstance(system, Robot):
        raise InputError(f"{system.name} has no joints, so it has no JointTrajectory. Write a .csv file.")
    if passive := [joint for joint in system.joints if joint not in system.actuated]:
        raise InputError(
            f"A trajectory controller cannot move {', '.join(passive)}, which has no motor. Write a .csv "
            "file, or drive the robot's torques with `Controller`."
        )
    return system


def joint_trajectory(system: System, motion: Motion, *, speed: float = 1.0) -> JointTrajectory:
    """Return a motion as a trajectory from rest to rest, at a share of its own speed.

    A `Mimic` keeps the tighter limits that it was solved with.

    Raises:
        InputError: if the motion does not start and end nearly at rest.
        SolveError: if the trajectory would pass the robot's limits.
    """
    robot = position_controlled(system)
    if not 0.001 <= speed <= 1:
        raise InputError(f"The speed is {speed:g}. Give a share of the motion's own, from 0.001 to 1.")
    if not np.isfinite(motion.states).all() or not (np.diff(motion.time) > 0).all():
        raise InputError("The motion has a state that is not finite, or a clock that does not rise. Mend it.")
    count, demands = len(robot.joints), getattr(motion, "demands", None)
    tighter = demands.limits.bounds if demands and demands.limits else {}
    positions, velocities = motion.states[:, :count], motion.states[:, count : 2 * count]
    own = zip(robot.state_names[:count], zip(robot.lower, robot.upper, strict=True), strict=False)
    low, high = np.transpose([tighter.get(name, bounds) for name, bounds in own])
    if (outside := ((positions < low - 1e-6) | (positions > high + 1e-6)).any(0)).any():
        raise SolveError(
            f"The motion takes {robot.joints[outside.argmax()]} past its limits. Use `imitate` for one."
        )
    _refuse_moving_ends(robot, positions, velocities)
    steps = (len(motion.time) - 1) * _parts(motion, positions, tighter)
    step = motion.duration / steps
    if not np.allclose(np.diff(motion.time), step, atol=0):
        from scipy.interpolate import CubicHermiteSpline

        even = np.linspace(motion.time[0], motion.time[-1], steps + 1)
        positions = CubicHermiteSpline(motion.time, positions, velocities)(even)
    points = np.pad(_blended(positions, velocities, step).clip(low, high), ((2, 2), (0, 0)), "edge")
    bends = np.diff(points, 2, axis=0)
    curve = JointTrajectory(
        robot.joints,
        step * np.arange(len(bends)),
        points[1:-1] + bends / 6,
        (points[2:] - points[:-2]) / (2 * step),
        bends / step**2,
    )
    for stretch in STRETCHES:
        trajectory = curve.stretched(stretch / speed)
        if not (excess := _excess(robot, trajectory, tighter)):
            return trajectory
    raise SolveError(
        f"As a smooth trajectory of {trajectory.duration:.3g} s, the motion needs {excess}. "
        "Solve for it with another duration, or with tighter limits."
    )


def _parts(motion: Motion, positions: np.ndarray, tighter: Bounds) -> int:
    """Return into how many parts to cut each step. More keep closer to the motion, at a higher jerk."""
    demands, findings = getattr(motion, "demands", None), getattr(motion, "findings", None)
    if not (demands and findings and (findings.prices or demands.obstacles)):
        return 1
    deviation = np.abs(np.diff(positions, 2, axis=0)).max() / 6
    # Under `euler`, which has no simulation error, there is no motion between the steps to keep to.
    if getattr(motion, "simulation_error", None) is not None and not any(
        name.endswith(".jerk") for name in tighter
    ):
        return max(1, int(np.ceil(np.sqrt(deviation / CLOSE))))
    if demands.obstacles and deviation > max(CLOSE, demands.clearance / 3):
        raise SolveError(
            f"As a smooth trajectory, the motion would cut corners by {deviation:.2g} rad, too much for its "
            "clearance. Use more steps."
        )
    return 1


def _refuse_moving_ends(robot: Robot, positions: np.ndarray, velocities: np.ndarray) -> None:
    allowed = NEAR_REST * max(1.0, np.abs(velocities).max())
    ends = {"start": 0, "goal": -1}
    if moving := [end for end, row in ends.items() if np.abs(velocities[row]).max() > allowed]:
        speeds = np.abs(velocities[ends[moving[0]]])
        joint = robot.joints[speeds.argmax()]
        options = (f"--{end}={','.join(f'{q:.6g}' for q in positions[ends[end]])}" for end in moving)
        raise InputError(
            f"A JointTrajectory goes from rest to rest, but at the {moving[0]} {joint} moves at "
            f"{speeds.max():.3g} {robot.unit(f'{joint}.velocity')}. Solve for a motion between the same "
            f"positions at rest: {' '.join(options)}"
        )


def _blended(positions: np.ndarray, velocities: np.ndarray, step: float) -> np.ndarray:
    """Add a run-up and a run-out at constant acceleration, and bend the whole back onto the motion's ends."""
    hardest = (np.abs(np.diff(positions, 2, axis=0)) / step**2).max(0, initial=GENTLE)

    def run(velocity: np.ndarray) -> np.ndarray:
        needed = (np.abs(velocity) / (hardest * step)).max()
        count = int(np.ceil(needed)) if needed > 0.5 else 0  # the spline itself has half a step to spare
        return np.cumsum(1 - (np.arange(count) + 0.5) / count)[:, None] * velocity * step

    first, last = positions[[0, -1]]
    points = np.vstack([first - run(velocities[0])[::-1], positions, last + run(velocities[-1])])
    phase = np.linspace(0, 1, len(points))[:, None]
    share = phase**2 * (3 - 2 * phase)
    points += (1 - share) * (first - points[0]) + share * (last - points[-1])
    points[[0, -1]] = first, last
    return points


def _excess(robot: Robot, trajectory: JointTrajectory, tighter: Bounds) -> str:
    """Say which limit the trajectory passes, at its points or between them; nothing if none."""
    count = len(robot.joints)
    q, v, a = trajectory.at(np.linspace(0, trajectory.duration, 8 * len(trajectory.time) - 7))
    jerk, unlimited = np.diff(trajectory.accelerations, axis=0) / trajectory.time[1], np.full(count, np.inf)
    needs = {
        "velocity": (v, robot.upper[count : 2 * count]),
        "acceleration": (a, unlimited),
        "jerk": (jerk, unlimited),
    }
    if robot.has_inertia:
        needs["effort"] = robot.efforts(q, v, a), robot.effort_limits
    for kind, (values, own) in needs.items():
        limits = np.minimum(own, [tighter.get(f"{joint}.{kind}", (0, np.inf))[1] for joint in robot.joints])
        peaks = np.abs(values).max(0)
        worst = int(np.argmax(peaks / limits))
        if peaks[worst] > limits[worst] * (1 + 1e-6):
            joint = robot.joints[worst]
            unit = robot.unit(f"{joint}.{kind}")
            return f"{peaks[worst]:.4g} {unit} of {joint}, whose limit is {limits[worst]:.4g}"
    return ""
