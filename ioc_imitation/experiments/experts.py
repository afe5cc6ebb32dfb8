"""The paper's experts. The true costs live here and nowhere that an estimator can reach."""

import casadi as ca
import numpy as np
from numpy.typing import ArrayLike

from ..costs import Cost
from ..motions import Motion
from ..planning import imitate
from ..systems import BUILTIN_SYSTEMS, Robot

OCP1_DURATION = 6.0
"""OCP 1's free final time is infinite. By this time a motion is within exp(-6) of the origin."""


def _square_course(x: ca.SX, u: ca.SX, t: ca.SX) -> ca.SX:
    sides = [(7.6 * t - 1, -0.9), (0.9, 7.2 * t - 2.7), (4.5 - 7.2 * t, 0.9), (-0.9, 6.6 - 7.6 * t)]
    target = ca.vertcat(*sides[3])
    for index in (2, 1, 0):
        target = ca.if_else(t < (index + 1) / 4, ca.vertcat(*sides[index]), target)
    return ca.sumsqr(x - target) + 2 * ca.sumsqr(u)


def true_cost(name: str, steps: int = 100) -> Cost:
    """Return the cost of `ocp1`, `ocp2` or `ocp3`."""
    running, duration, start = {
        "ocp1": (lambda x, u, t: ca.sumsqr(x) + ca.sumsqr(u), OCP1_DURATION, None),
        "ocp2": (lambda x, u, t: ca.sumsqr(x - t) + 0.3 * ca.sumsqr(u), 1.0, None),
        "ocp3": (_square_course, 1.0, (-1, -0.9)),
    }[name]
    return Cost.from_features(
        BUILTIN_SYSTEMS[name](), {name: running}, duration=duration, start=start, steps=steps
    )


def expert(name: str, start: ArrayLike | None = None, steps: int = 100) -> Motion:
    """Return the optimal motion of a task; only `ocp3` has a start of its own."""
    return imitate(true_cost(name, steps), start)


def _back_and_forth(time: np.ndarray) -> list[np.ndarray]:
    """Return the positions, velocities and accelerations of equation (22)."""
    rise = np.polynomial.Polynomial(np.pi * np.array([0, 0, 0, 40, -120, 96]))
    back = time >= 0.5
    first = [np.where(back, -1, 1) * rise.deriv(order)(time - back / 2) for order in range(3)]
    first[0] += np.where(back, -np.pi / 4, -3 * np.pi / 4)
    return [np.column_stack([values, -values]) for values in first]


def arm_expert(arm: Robot, steps: int = 100) -> Motion:
    """Return the 2-link arm's expert (22). Each step holds the expert's torque at its middle."""
    time = np.linspace(0, 1, steps + 1)
    torques = arm.inverse_dynamics.map(steps)(*(part.T for part in _back_and_forth(time[:-1] + 0.5 / steps)))
    return Motion(time, np.hstack(_back_and_forth(time)[:2]), torques.full().T)


def squared_torque_error(mimic: Motion, reference: Motion) -> float:
    """Sum over steps and joints, with each joint's torques divided by the reference's peak."""
    return float(np.sum(((mimic.controls - reference.controls) / np.abs(reference.controls).max(0)) ** 2))
