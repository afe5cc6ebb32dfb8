"""Kinematics and the recursive Newton-Euler algorithm in CasADi, over a model that Pinocchio parsed.

Every joint has one degree of freedom, and q holds an angle or a length for each (Pinocchio keeps a
cosine and a sine for a continuous joint). Vectors are in the frame of their joint unless said otherwise.
"""

import casadi as ca
import numpy as np
import pinocchio as pin


def _constant(values: np.ndarray) -> ca.SX:
    """Round what is within 1e-11 of 0 or 1, as a rounded pi / 2 leaves it, so that products simplify."""
    whole = np.round(values)
    return ca.SX(ca.DM(np.where(np.abs(values - whole) < 1e-11, whole, values)))


def joint_axes(model: pin.Model) -> np.ndarray:
    """Return each joint's motion subspace (linear, angular), shape (n, 6)."""
    data = model.createData()
    neutral = pin.neutral(model)
    columns = [pin.computeJointJacobian(model, data, neutral, joint) for joint in range(1, model.njoints)]
    return np.array([np.reshape(jacobian, (6, -1))[:, index] for index, jacobian in enumerate(columns)])


def _local_placements(model: pin.Model, q: ca.SX) -> list[tuple[ca.SX, ca.SX]]:
    """Return the rotation and the origin of each joint in its parent's frame."""
    placements = []
    for index, axis in enumerate(joint_axes(model)):
        rest = model.jointPlacements[index + 1]
        rotation, origin = _constant(rest.rotation), _constant(rest.translation)
        if axis[3:].any():
            # Rodrigues: R = a a' + cos(q) (I - a a') + sin(q) [a]x
            along = np.outer(axis[3:], axis[3:])
            turn = ca.cos(q[index]) * _constant(np.eye(3) - along) + ca.sin(q[index]) * _constant(
                pin.skew(axis[3:])
            )
            rotation = rotation @ (_constant(along) + turn)
        else:
            origin = origin + rotation @ _constant(axis[:3]) * q[index]
        placements.append((rotation, origin))
    return placements


def frame_placement(model: pin.Model, q: ca.SX, frame: int) -> tuple[ca.SX, ca.SX]:
    """Return the rotation and the origin of a frame in the world."""
    local = _local_placements(model, q)
    fixed = model.frames[frame]
    rotation, origin = _constant(fixed.placement.rotation), _constant(fixed.placement.translation)
    joint = fixed.parentJoint
    while joint:
        turn, shift = local[joint - 1]
        rotation, origin, joint = turn @ rotation, turn @ origin + shift, model.parents[joint]
    return rotation, origin


def inverse_dynamics(model: pin.Model, q: ca.SX, v: ca.SX, a: ca.SX, *, gravity: bool = True) -> ca.SX:
    """Return tau = M(q) a + C(q, v) v + g(q)."""
    placements, axes, zero = _local_placements(model, q), joint_axes(model), ca.SX.zeros(3)
    # Outwards: angular velocity w, its rate, and the acceleration of the origin, with gravity as the base's.
    motions = [(zero, zero, _constant(-model.gravity.linear) if gravity else zero)]
    forces, moments = [zero], [zero]
    for index, (rotation, origin) in enumerate(placements):
        slide, turn = _constant(axes[index, :3]), _constant(axes[index, 3:])
        spin, spin_rate, acceleration = motions[model.parents[index + 1]]
        acceleration = acceleration + ca.cross(spin_rate, origin) + ca.cross(spin, ca.cross(spin, origin))
        spin = rotation.T @ spin
        acceleration = rotation.T @ acceleration + slide * a[index] + 2 * ca.cross(spin, slide * v[index])
        spin_rate = rotation.T @ spin_rate + turn * a[index] + ca.cross(spin, turn * v[index])
        spin = spin + turn * v[index]
        motions.append((spin, spin_rate, acceleration))
        body = model.inertias[index + 1]
        centre, inertia = _constant(body.lever), _constant(body.inertia)
        force = body.mass * (
            acceleration + ca.cross(spin_rate, centre) + ca.cross(spin, ca.cross(spin, centre))
        )
        forces.append(force)
        moments.append(inertia @ spin_rate + ca.cross(spin, inertia @ spin) + ca.cross(centre, force))
    # Inwards: each joint carries its own body and all beyond it.
    torques = ca.SX.zeros(len(placements))
    for index, (rotation, origin) in reversed(list(enumerate(placements))):
        force, moment, parent = forces[index + 1], moments[index + 1], model.parents[index + 1]
        torques[index] = ca.dot(_constant(axes[index]), ca.vertcat(force, moment))
        force = rotation @ force
        forces[parent] = forces[parent] + force
        moments[parent] = moments[parent] + rotation @ moment + ca.cross(origin, force)
    return torques
