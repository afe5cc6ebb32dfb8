"""Arms, known costs and an independent simulator for the tests of learning."""

import dataclasses

import casadi as ca
import numpy as np
import pinocchio as pin
from scipy.integrate import solve_ivp

from ioc_imitation import Cost, Demonstration, Robot, System


def chain_urdf(links, last_mass=1.0, damping=0.05, effort=200, velocity=20, axis="0 1 0", inertia=True):
    """A planar chain of 0.4 m rods; with the default axis it works against gravity."""
    text = '<robot name="chain"><link name="link0"/>'
    for index in range(links):
        mass = (1.5 - 0.3 * index) * (last_mass if index == links - 1 else 1)
        inertial = (
            f'<inertial><origin xyz="0.2 0 0"/><mass value="{mass}"/><inertia ixx="0.001" '
            f'iyy="{mass * 0.0133}" izz="{mass * 0.0133}" ixy="0" ixz="0" iyz="0"/></inertial>'
        )
        text += (
            f'<joint name="joint{index + 1}" type="revolute"><parent link="link{index}"/>'
            f'<child link="link{index + 1}"/><origin xyz="{0.4 * (index > 0)} 0 0"/><axis xyz="{axis}"/>'
            f'<limit lower="-12" upper="12" effort="{effort}" velocity="{velocity}"/>'
            f'<dynamics damping="{damping}"/></joint><link name="link{index + 1}">{inertial * inertia}</link>'
        )
    return text + (
        f'<joint name="wrist" type="fixed"><parent link="link{links}"/><child link="tip"/>'
        '<origin xyz="0.4 0 0"/></joint><link name="tip"/></robot>'
    )


def chain(links, **options):
    return Robot(chain_urdf(links, **options))


def reaching(system, goal, weights, duration=2.0, **options):
    """sum_i weights_i (z_i - goal_i)^2 over z = (x, u), with `goal` padded by zeros."""
    centre = np.pad(np.asarray(goal, float), (0, len(weights) - len(goal)))
    running = [lambda x, u, t: ca.dot(ca.DM(weights), (ca.vertcat(x, u) - centre) ** 2)]
    return Cost.from_features(system, running, duration=duration, **options)


def linear_system(rng, states=3, controls=2, **options):
    a, b = rng.normal(size=(states, states)) / 2, rng.normal(size=(states, controls))
    names = [f"x{n}" for n in range(states)], [f"u{n}" for n in range(controls)]
    return System(lambda x, u, t: ca.DM(a) @ x + ca.DM(b) @ u, *names, **options)


def positions_of(motion, count, every=1):
    return Demonstration(motion.time[::every], motion.states[::every, :count])


def with_noise(demonstration, draw):
    """Add draw(values) to each recorded array."""
    parts = {name: getattr(demonstration, name) for name in ("positions", "velocities", "controls")}
    noisy = {name: values + draw(values) for name, values in parts.items() if values is not None}
    return dataclasses.replace(demonstration, **noisy)


def diagonal(cost, t=0.0):
    """The weight on each coordinate's square, by finite differences of the public running cost."""
    size, steps = cost.system.state_size, np.eye(len(cost.system.names))
    value = [[cost(z[:size], z[size:], t) for z in sign * steps] for sign in (1, 0, -1)]
    return np.array([1, -2, 1]) @ value / 2


def error_up_to_scale(found, truth):
    found, truth = np.asarray(found), np.asarray(truth, float)
    return np.linalg.norm(found * (found @ truth) / (found @ found) - truth) / np.linalg.norm(truth)


def rms(motion, time, positions):
    """The RMS distance between a motion's positions, interpolated by a cubic spline, and these samples."""
    from scipy.interpolate import CubicSpline

    return np.sqrt(
        np.mean((CubicSpline(motion.time, motion.states[:, : positions.shape[1]])(time) - positions) ** 2)
    )


def assert_obeys_pinocchio(robot, motion, tolerance=(5e-4, 1e-2), euler=False):
    """Simulate each step with Pinocchio's forward dynamics and SciPy; tolerances are in rad and rad/s."""
    model, data, count = robot.model, robot.model.createData(), len(robot.joints)

    def rate(_, x, torques):
        q, v = robot.configuration(x[:count]), x[count:]
        return np.concatenate([v, pin.aba(model, data, q, v, torques - robot.linkage.damping * v)])

    for k, (x, u, h) in enumerate(zip(motion.states, motion.controls, np.diff(motion.time), strict=False)):
        torques = robot.selection @ u
        if euler:
            reached = x + h * rate(0, x, torques)
        else:
            reached = solve_ivp(rate, (0, h), x, args=(torques,), rtol=1e-8, atol=1e-10, method="LSODA").y[
                :, -1
            ]
        assert (np.abs(reached - motion.states[k + 1]) <= np.repeat(tolerance, count)).all(), k
    assert (np.abs(motion.controls) <= robot.upper[2 * count :]).all()
    assert ((robot.lower[: 2 * count] <= motion.states) & (motion.states <= robot.upper[: 2 * count])).all()
