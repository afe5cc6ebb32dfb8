"""The blocks of a robot's parameters, what is believed of them beforehand, and their share of the torques.

tau = tau(URDF) + Y(q, v, a) pi(theta), where pi is linear in all but the payload's centre.
"""

from dataclasses import dataclass
from functools import cached_property

import casadi as ca
import numpy as np
import pinocchio as pin
from scipy.special import stdtrit

from ...systems import Robot, newton_euler
from ...systems.changes import PAYLOAD, frame_named, point_mass_at
from ...systems.robot import FRICTION_SPEED
from .findings import Change, Finding

Blocks = frozenset[str]

MASS_DOUBT, MOST_MASS_FACTOR = 0.2, 2.0
"""A link's mass is expected within this share of the URDF's, and may be this factor off."""

CENTRE_DOUBT = 0.1
"""Of a payload's distance from the hand, as a share of the arm's length."""


@dataclass(frozen=True, eq=False)
class Parameters:
    """theta: the changes from `nominal` of a payload, its centre, and four parameters of each joint.

    Args:
        torques, speeds, accelerations: each joint's typical size, which sets what friction it may have.
    """

    robot: Robot
    torques: np.ndarray
    speeds: np.ndarray
    accelerations: np.ndarray

    KINDS = ("mass", "damping", "friction", "rotor_inertia")

    @cached_property
    def names(self) -> list[str]:
        of_joints = [f"{joint}.{kind}" for kind in self.KINDS for joint in self.robot.joints]
        return [f"{self.robot.hand}.{kind}" for kind in PAYLOAD] + of_joints

    @cached_property
    def blocks(self) -> np.ndarray:
        return np.array(["payload", *["centre"] * 3, *np.repeat(self.KINDS, len(self.robot.joints))])

    @cached_property
    def nominal(self) -> np.ndarray:
        linkage, rows = self.robot.linkage, self._rows
        masses = [linkage.inertias[joint].mass for joint in self.robot.joints]
        payload = [self.robot.changes.get(name, 0.0) for name in self.names[:4]]
        return np.r_[payload, masses, linkage.damping[rows], linkage.friction[rows], linkage.rotors[rows]]

    @cached_property
    def doubts(self) -> np.ndarray:
        """The prior's standard deviations."""
        masses, model = self.nominal[self.blocks == "mass"], self.robot.model
        places = [*model.jointPlacements[2:], frame_named(model, self.robot.hand).placement]
        length = max(sum(np.linalg.norm(each.translation) for each in places), 0.1)
        torques = self.torques / 2
        joints = [MASS_DOUBT * masses + 1e-9, torques / self.speeds, torques, torques / self.accelerations]
        return np.concatenate([[masses.sum() / 3], [CENTRE_DOUBT * length] * 3, *joints])

    @cached_property
    def bounds(self) -> np.ndarray:
        """What is physically possible, shape (2, P)."""
        masses, centre = self.blocks == "mass", self.blocks == "centre"
        lower = np.where(masses, self.nominal / MOST_MASS_FACTOR, np.where(centre, -np.inf, 0))
        upper = np.where(masses, self.nominal * MOST_MASS_FACTOR + 1e-9, np.inf)
        return np.array([lower, upper]) - self.nominal

    @cached_property
    def _rows(self) -> list[int]:
        return [self.robot.model.getJointId(joint) - 1 for joint in self.robot.joints]

    def regressor(self, q: np.ndarray, v: np.ndarray, a: np.ndarray) -> np.ndarray:
        """Return Y at points of shape (T, n), as (T, n, 10 + 4 n): the hand's link, then the joints' own."""
        robot, (count, size) = self.robot, q.shape
        model, coupling, data = robot.model, robot.coupling, robot.model.createData()
        links = np.array(
            [
                pin.computeJointTorqueRegressor(model, data, robot.configuration(own), *rates).reshape(
                    model.nv, -1
                )
                * 1.0
                for own, *rates in zip(q, v @ coupling.T, a @ coupling.T, strict=True)
            ]
        )
        links = np.pad((coupling.T @ links).reshape(count, size, -1, 10), ((0, 0), (0, 0), (1, 0), (0, 0)))
        inertias = np.array([robot.linkage.inertias[joint].toDynamicParameters() for joint in robot.joints])
        masses = np.vecdot(links[:, :, 1:][:, :, self._rows], inertias / (inertias[:, :1] + 1e-12))
        own = [each[:, None] * np.eye(size) for each in (v, np.tanh(v / FRICTION_SPEED), a)]
        return np.concatenate([links[:, :, self._hand.parentJoint], masses, *own], -1)

    def shares(self, point: ca.SX, *, net: bool) -> ca.SX:
        """Return dtau/dtheta as an expression of (q, v, a), shape (n, P), and `net` of gravity if asked."""
        robot, (q, v, a) = self.robot, ca.vertsplit(point, len(self.robot.joints))
        coupling, model = ca.SX(robot.coupling), robot.model.copy()

        def torques(joint: int, inertia: pin.Inertia) -> ca.SX:
            for index in range(model.njoints):
                model.inertias[index] = inertia if index == joint else pin.Inertia.Zero()
            state = coupling @ q + robot.offset, coupling @ v, coupling @ a
            return coupling.T @ newton_euler.inverse_dynamics(model, *state, gravity=not net)

        payload = torques(self._hand.parentJoint, point_mass_at(self._hand, 1.0, self.nominal[1:4]))
        links = [robot.linkage.inertias[joint] for joint in robot.joints]
        masses = [
            torques(row + 1, link) / (link.mass + 1e-12) for row, link in zip(self._rows, links, strict=True)
        ]
        own = [ca.diag(each) for each in (v, ca.tanh(v / FRICTION_SPEED), a)]
        return ca.densify(ca.horzcat(payload, ca.SX(len(links), 3), *masses, *own))

    @cached_property
    def _hand(self) -> pin.Frame:
        return frame_named(self.robot.model, self.robot.hand)

    def linear(self, theta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return pi and its derivative in theta."""

        def payload(change: np.ndarray) -> np.ndarray:
            mass, *centre = self.nominal[:4] + change
            return mass * point_mass_at(self._hand, 1.0, np.array(centre)).toDynamicParameters()

        slopes = np.eye(len(theta) + 6, len(theta), -6)
        # It is quadratic in each, so central differences are exact.
        slopes[:10, :4] = (
            np.transpose([payload(theta[:4] + e) - payload(theta[:4] - e) for e in np.eye(4)]) / 2
        )
        return np.r_[payload(theta[:4]) - payload(np.zeros(4)), theta[4:]], slopes

    def neighbours(self, blocks: Blocks, allowed: Blocks) -> list[Blocks]:
        """Return the hypotheses with one block more, less or swapped."""
        near = [blocks ^ {one} for one in sorted(allowed)]
        near += [blocks ^ {one, other} for one in sorted(blocks) for other in sorted(allowed - blocks)]
        return [each for each in near if "payload" in each or "centre" not in each]

    def finding(self, blocks: Blocks, theta: np.ndarray, widths: np.ndarray, source: str) -> Finding:
        """Return the robot with these changes, which are known to within `widths`."""
        values, ends = (
            self.nominal + theta,
            self.nominal + np.clip([theta - widths, theta + widths], *self.bounds),
        )
        changes = {
            self.names[index]: Change(
                float(values[index]),
                float(self.nominal[index]),
                ends[:, index].tolist(),
                self._unit(self.names[index]),
                source,
            )
            for index in np.flatnonzero(np.isin(self.blocks, list(blocks)))
            if abs(theta[index]) > 1e-3 * widths[index] or self.blocks[index] == "centre"
        }
        return Finding.of(self.robot, changes)

    def _unit(self, name: str) -> str:
        joint, _, kind = name.rpartition(".")
        if kind in ("mass", *PAYLOAD):
            return "m" if kind in PAYLOAD[1:] else "kg"
        turns = self.robot.unit(f"{joint}.position") == "rad"
        return {"damping": ("N s/m", "N m s"), "friction": ("N", "N m"), "rotor_inertia": ("kg", "kg m^2")}[
            kind
        ][turns]


def typical(values: np.ndarray) -> np.ndarray:
    """Return each joint's RMS over the last but one axis, and no less than a tenth of the largest."""
    sizes = np.sqrt(np.mean(values**2, -2))
    return np.maximum(sizes, sizes.max(-1, keepdims=True) / 10) + 1e-9


def half_widths(variances: np.ndarray, folds: np.ndarray) -> np.ndarray:
    """Return those of 90% intervals: the wider of the curvature's and the jackknife's over folds."""
    count = len(folds)
    jackknife = stdtrit(count - 1, 0.95) * np.sqrt((count - 1) * folds.var(0)) if count > 2 else 0
    return np.maximum(1.645 * np.sqrt(variances), jackknife)
