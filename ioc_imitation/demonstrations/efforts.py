"""The efforts that a recorded motion needs, as moving averages that allow for its noise."""

from collections.abc import Callable, Sequence

import numpy as np

from ..motions import Demonstration
from ..systems import Robot, System
from .smoothing import white_noise


def rms(values: np.ndarray) -> np.ndarray:
    return np.sqrt(np.mean(values**2, axis=0))


def window_length(time: np.ndarray) -> int:
    """Return the samples in a window that averages noise but not the motion: a twelfth, or 0.25 s at most."""
    return max(2, round(min(len(time) / 12, 0.25 / np.median(np.diff(time)))))


def moving_sums(values: np.ndarray, span: int) -> np.ndarray:
    """Return the sum over every run of `span` rows."""
    total = np.cumsum(np.vstack([np.zeros_like(values[:1]), values]), axis=0)
    return total[span:] - total[:-span]


def effort_residuals(
    robot: Robot, demonstration: Demonstration
) -> tuple[np.ndarray, np.ndarray, Callable[[], np.ndarray]]:
    """Compare the efforts that the motion needs with those recorded, and with none at passive joints.

    Returns:
        For each joint, as RMS of moving averages: the difference, the efforts' size, and a function for the
        noise, which takes most of the time and is seldom needed.
    """
    passive = ~robot.selection.any(axis=1)
    block = max(1, window_length(demonstration.time) // 8)

    def thinned(values: np.ndarray) -> np.ndarray:
        return values[: len(values) // block * block].reshape(-1, block, values[0].size).mean(axis=1)

    time, positions = thinned(demonstration.time), thinned(demonstration.positions)
    span, steps = window_length(time[:, 0]), np.diff(time, axis=0)
    lengths = (steps[1:] + steps[:-1]) / 2
    usable = np.maximum(steps[1:], steps[:-1]) <= 10 * np.median(steps)

    def averaged(values: np.ndarray) -> np.ndarray:
        weights = usable * lengths + 1e-12
        return moving_sums(moving_sums(weights * values, span), span) / moving_sums(
            moving_sums(weights, span), span
        )

    def needed(q: np.ndarray) -> list[np.ndarray]:
        """Return the efforts by central differences, and as explicit Euler would have needed them."""
        v = np.diff(q, axis=0) / steps
        a = np.diff(v, axis=0) / lengths
        return [
            averaged(robot.efforts(q[1:-1], (v[1:] + v[:-1]) / 2, a)),
            averaged(robot.efforts(q[:-2], v[:-1], a)),
        ]

    given = [np.zeros_like(positions[2:])] * 2
    if demonstration.controls is not None:
        recorded = thinned(demonstration.controls) @ robot.selection.T
        given = [(recorded[:-2] + recorded[1:-1]) / 2, recorded[:-2]]
    models = needed(positions)
    residual = np.min(
        [rms(model - averaged(each)) for model, each in zip(models, given, strict=True)], axis=0
    )

    def noise() -> np.ndarray:
        """What noise does to the needed efforts is found by adding as much again."""
        shaken = (
            white_noise(demonstration.positions)
            / np.sqrt(block)
            * np.random.default_rng(0).normal(size=(4, *positions.shape))
        )
        of_model = rms(np.vstack([needed(positions + each)[0] - models[0] for each in shaken]))
        return of_model + white_noise(given[1]) / np.sqrt(span)

    # Large terms that cancel, as gravity and inertia do in a swing, leave errors in proportion to them.
    inner, zero = positions[1:-1], np.zeros(len(robot.joints))
    gravity = robot.efforts(inner, zero, zero)
    size = np.maximum(rms(models[0]), rms(averaged(gravity)))
    accelerations = np.diff(np.diff(positions, axis=0) / steps, axis=0) / lengths
    for joint in np.flatnonzero(passive):
        inertial = robot.efforts(inner, zero, accelerations * np.eye(len(robot.joints))[joint]) - gravity
        size[joint] = max(size[joint], rms(averaged(inertial))[joint])
    return residual, np.maximum(size, 0.2 * size.max()), noise


def effort_limits(robot: Robot) -> np.ndarray:
    return np.where(robot.selection.any(axis=1), robot.effort_limits, np.inf)


def near_effort_limits(system: System, demonstrations: Sequence[Demonstration]) -> list[bool]:
    """Say which demonstrations may need more effort than the robot has, from a few samples of all at once."""
    if (
        not isinstance(system, Robot)
        or system.drive != "effort"
        or all(len(each.time) < 3 for each in demonstrations)
    ):
        return [False] * len(demonstrations)
    points = []
    for each in demonstrations:
        rows = slice(None, None, window_length(each.time) if len(each.time) > 24 else 1)
        time, q = each.time[rows], each.positions[rows]
        v = np.diff(q, axis=0) / np.diff(time)[:, None]
        a = 2 * np.diff(v, axis=0) / (time[2:] - time[:-2])[:, None]
        points.append(np.array([q[1:-1], (v[1:] + v[:-1]) / 2, a]))
    q, v, a = np.hstack(points)
    loads = np.split(
        system.efforts(q, v, a) / effort_limits(system), np.cumsum([each.shape[1] for each in points])
    )
    return [len(each) > 0 and bool(rms(each).max() > 0.8) for each in loads[:-1]]
