"""A fixed-base robot as a `System`."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import casadi as ca
import numpy as np
import pinocchio as pin

from ..errors import InputError
from ..files import PathLike
from . import newton_euler
from .batched import Batched
from .goal_sets import Planes, hand_on
from .linkage import LOCK_SLACK, Linkage
from .rigid_body import RigidBodyDerivatives
from .system import System
from .urdf import read_description

__all__ = ["DRIVES", "FRICTION_SPEED", "LOCK_SLACK", "Robot"]

FRICTION_SPEED = 0.05
"""Coulomb friction is smoothed as friction * tanh(v / FRICTION_SPEED), in rad/s or m/s."""

DRIVES = ("effort", "acceleration", "jerk")
_PER_TIME = {"position": "", "velocity": "/s", "acceleration": "/s^2", "jerk": "/s^3"}


class Robot(System):
    """M(q) a + C(q, v) v + g(q) + damping and friction = B u, with the state x = (q, v).

    Args:
        urdf: the text of a plain URDF; `Robot.from_urdf` reads a file.
        actuated: the driven joints; by default all. The others swing freely.
        locked: joints held at a position, which leave the state. A * in a name stands for any text.
        drive: what the control u is. With "acceleration" the joints are double integrators; with
            "jerk" the acceleration joins the state. The default is "effort" if the URDF has inertias.
        hand: the link or joint frame that counts as the end effector; by default the tool frame.
        changes: parameters in place of the URDF's, such as {"tool0.payload": 1.0}; see `systems.changes`.
        goal_planes: the hand ends at rest on all of these unless it is given a goal; see `goal_sets`.
        friction_speed: for `smoothed` alone; it is not saved.

    Attributes:
        joints: the joints of the state, in Pinocchio's order, without mimic and locked joints.
        model: Pinocchio's model, in which mimic joints are independent; see `configuration`.
        parents: for every joint that is not fixed in the URDF, the one before it, or "" at the base.
        mimics: the leader of each mimic joint.
        gripper: the joints that open and close a hand, free or locked, without those that mimic them.
        continuous: for each of `joints`, whether it turns without end, so that whole turns change no pose.
        hard_limits: the lowest and highest positions, shape (2, n). Soft limits may bound motions more.
        effort_limits: for each of `joints`, infinite where unset.
    """

    def __init__(
        self,
        urdf: str,
        *,
        actuated: Sequence[str] | None = None,
        locked: Mapping[str, float] | None = None,
        drive: str | None = None,
        hand: str | None = None,
        notes: Sequence[str] = (),
        changes: Mapping[str, float] | None = None,
        goal_planes: Planes = (),
        friction_speed: float = FRICTION_SPEED,
    ) -> None:
        self._friction_speed = friction_speed
        self.urdf, self.notes = urdf, tuple(notes)
        self._given: dict[str, Any] = {"drive": drive, "hand": hand, "notes": self.notes}
        self.changes = {name: float(value) for name, value in (changes or {}).items()}
        self.linkage = linkage = Linkage(urdf, locked or {}, self.changes)
        self.locked = linkage.locked
        self.joints, self.parents, self.mimics = linkage.joints, linkage.parents, linkage.mimics
        self.model, self.coupling, self.offset = linkage.model, linkage.coupling, linkage.offset
        self.gripper = linkage.gripper
        if isinstance(actuated, str):
            actuated = actuated.split(",")
        if actuated is not None and not len(actuated):
            raise InputError(f"No joint is driven. Choose at least one from: {', '.join(self.joints)}.")
        for joint in actuated or ():
            if joint not in self.joints:
                raise InputError(
                    f"There is no joint {joint!r} to drive. Choose from: {', '.join(self.joints)}."
                )
        self.actuated = tuple(joint for joint in self.joints if actuated is None or joint in actuated)
        self.selection = np.array(
            [[joint == driven for driven in self.actuated] for joint in self.joints], float
        )
        self.drive = drive or ("effort" if self.has_inertia else "acceleration")
        if self.drive not in DRIVES or (self.drive == "effort" and not self.has_inertia):
            raise InputError(
                f"This robot cannot be driven by {self.drive!r}. Efforts need inertias in the URDF."
            )
        if self.drive != "effort" and self.actuated != self.joints:
            raise InputError(
                "Passive joints need the robot's dynamics. Give the URDF inertias, or drive all joints."
            )
        if not self.has_inertia:
            lightest = self.joints[int(np.argmin(np.diag(self._generic_mass)))]
            self.notes += (
                f"The URDF gives no sound inertia to what {lightest} moves, so accelerations stand in for "
                "efforts and there are no torques to give.",
            )
        self.hand, self.hand_was_named = hand or linkage.hand, bool(hand)
        if not self.model.existFrame(self.hand):
            raise InputError(
                f"The robot has no link or frame {self.hand!r} to use as its hand. Name one of its links."
            )

        levels = list(_PER_TIME)[: 3 if self.drive == "jerk" else 2]
        states = [f"{joint}.{level}" for level in levels for joint in self.joints]
        controls = [f"{joint}.{self.drive}" for joint in self.actuated]
        (low, high, speed, self.effort_limits), ignored = linkage.limits()
        self.notes += ignored
        ranges = zip(self.joints, np.transpose([low, high]), strict=True)
        self.hard_limits = np.transpose([linkage.hard_limits.get(*each) for each in ranges])
        circular = [self.model.joints[self.model.getJointId(joint)].nq == 2 for joint in self.joints]
        self.continuous = np.isinf(high - low) & circular
        unlimited = np.full(len(self.joints) * (len(levels) - 2), np.inf)
        drive_limit = (
            self.effort_limits[self.selection.argmax(0)] if self.drive == "effort" else np.array(np.inf)
        )
        super().__init__(
            self._rate,
            states,
            controls,
            state_bounds=(
                np.concatenate([low, -speed, -unlimited]),
                np.concatenate([high, speed, unlimited]),
            ),
            control_bounds=(-drive_limit, drive_limit),
            state_units=[self.unit(name) for name in states],
            control_units=[self.unit(name) for name in controls],
            name=self.model.name,
        )
        self.position_names = self.joints
        self.goal_planes = [list(map(float, each)) for each in goal_planes]
        self.terminal_set = hand_on(self, goal_planes) if goal_planes else None
        self._drives: dict[str, Robot] = {self.drive: self}
        if self.drive == "effort":
            self._rigid_body = RigidBodyDerivatives(self.inverse_dynamics, self.mass_and_bias, self.selection)

    @classmethod
    def from_urdf(
        cls,
        path: PathLike,
        arguments: Mapping[str, str] | None = None,
        package_paths: Sequence[PathLike] = (),
        **options: Any,
    ) -> "Robot":
        """Read a URDF, xacro or MJCF file.

        Args:
            arguments: the values of a xacro file's arguments.
            package_paths: folders that hold the ROS packages of `$(find ...)` and `package://`.
            options: those of the constructor.
        """
        description = read_description(path, arguments, package_paths)
        return cls(description.text, notes=description.notes, **options)

    def replace(self, **changes: Any) -> "Robot":
        """Return the same robot with other constructor arguments; a default drive or hand is chosen anew."""
        arguments = self.to_dict() | self._given | changes
        if "locked" in changes and "actuated" not in changes:
            idle = {*self.joints} - {*self.actuated} | {*self.mimics, *(changes["locked"] or ())}
            arguments["actuated"] = [joint for joint in self.parents if joint not in idle]
        del arguments["kind"]
        return Robot(**arguments)

    def changed(self, changes: Mapping[str, float]) -> "Robot":
        """Return the robot with these `changes` too."""
        return self.replace(changes=self.changes | dict(changes)) if changes else self

    def driven_by(self, drive: str) -> "Robot":
        """Return the same robot with another drive. It is built once, as compiling takes time."""
        if drive not in self._drives:
            self._drives[drive] = self.replace(drive=drive, hand=self.hand)
            self._drives[drive]._drives = self._drives
        return self._drives[drive]

    @property
    def sticks(self) -> bool:
        return self.drive == "effort" and bool(self.linkage.friction.any())

    @cached_property
    def smoothed(self) -> tuple[System, ...]:
        return tuple(self.replace(friction_speed=width * FRICTION_SPEED) for width in (16, 4) if self.sticks)

    def friction_remainder(self, points: np.ndarray, changes: np.ndarray) -> np.ndarray:
        """Return the friction on the driven joints at points + changes, less its linear expansion."""
        velocities = slice(len(self.joints), self.state_size)
        v, dv = (each[..., velocities] @ self.coupling.T / self._friction_speed for each in (points, changes))
        remainder = np.tanh(v + dv) - np.tanh(v) - (1 - np.tanh(v) ** 2) * dv
        return (self.linkage.friction * remainder) @ self.coupling @ self.selection

    def beyond(self, joint: str) -> set[str]:
        """Return the joints that this one carries."""
        carried = {joint}
        for name, parent in self.parents.items():  # parents come first
            if parent in carried:
                carried.add(name)
        return carried - {joint}

    @property
    def rest_positions(self) -> np.ndarray:
        """Where a joint is taken to be if nothing says: at 0, or at the limit nearest to it."""
        return np.clip(0.0, self.lower[: len(self.joints)], self.upper[: len(self.joints)])

    def whole_turns(self, gaps: np.ndarray) -> np.ndarray:
        """Return the whole turns, in rad, in differences of positions; zero unless a joint is continuous."""
        return 2 * np.pi * np.round(gaps / (2 * np.pi)) * self.continuous

    def efforts(self, q: np.ndarray, v: np.ndarray, a: np.ndarray) -> np.ndarray:
        """Return tau(q, v, a) for arrays of shape (..., n_joints)."""
        return self._efforts(q, v, a)[0]

    @cached_property
    def _efforts(self) -> Batched:
        symbols = self.inverse_dynamics.sx_in()
        return Batched(symbols, [self.inverse_dynamics(*symbols)])

    def configuration(self, positions: np.ndarray) -> np.ndarray:
        """Return Pinocchio's configuration vector for `model`, given the positions of `joints`."""
        return pin.integrate(self.model, pin.neutral(self.model), self.coupling @ positions + self.offset)

    @cached_property
    def _generic_mass(self) -> np.ndarray:
        generic = self.configuration(np.linspace(0.3, 1.1, len(self.joints)))
        return self.coupling.T @ pin.crba(self.model, self.model.createData(), generic) @ self.coupling

    @cached_property
    def has_inertia(self) -> bool:
        """Whether every joint moves some mass, so that torques decide the motion."""
        eigenvalues = np.linalg.eigvalsh(self._generic_mass)
        return bool(eigenvalues[0] > 1e-12 * eigenvalues[-1] > 0)

    @cached_property
    def inverse_dynamics(self) -> ca.Function:
        """tau(q, v, a) for all of `joints`, with gravity, rotors, damping and friction."""
        q, v, a = (ca.SX.sym(name, len(self.joints)) for name in "qva")
        speed = self._spread(v)
        torques = newton_euler.inverse_dynamics(
            self.model, self._spread(q) + self.offset, speed, self._spread(a)
        )
        torques += ca.SX(self.linkage.rotors) * self._spread(a) + ca.SX(self.linkage.damping) * speed
        torques += ca.SX(self.linkage.friction) * ca.tanh(speed / self._friction_speed)
        return ca.Function("inverse_dynamics", [q, v, a], [ca.SX(self.coupling.T) @ torques])

    @cached_property
    def mass_and_bias(self) -> ca.Function:
        """M(q) and tau(q, v, 0)."""
        q, v, a = (ca.SX.sym(name, len(self.joints)) for name in "qva")
        mass = ca.triu2symm(ca.triu(ca.jacobian(self.inverse_dynamics(q, v, a), a)))
        return ca.Function("mass_and_bias", [q, v], [mass, self.inverse_dynamics(q, v, 0)], {"cse": True})

    def frame_placement(self, positions: ca.SX, frame: str) -> tuple[ca.SX, ca.SX]:
        """Return the rotation and the origin of a link or joint frame in the world, as expressions."""
        frames = [index for index, each in enumerate(self.model.frames) if each.name == frame]
        if not frames:
            raise InputError(f"The robot has no link or frame {frame!r}. Name one of its links.")
        return newton_euler.frame_placement(self.model, self._spread(positions) + self.offset, frames[-1])

    def _spread(self, values: ca.SX) -> ca.SX:
        return ca.SX(self.coupling) @ values

    def _rate(self, x: ca.SX, u: ca.SX, _: ca.SX) -> ca.SX:
        count = len(self.joints)
        if self.drive != "effort":
            return ca.vertcat(x[count:], u)
        mass, bias = self.mass_and_bias(x[:count], x[count:])
        return ca.vertcat(x[count:], ca.ldl_solve(ca.SX(self.selection) @ u - bias, *ca.ldl(mass, False)))

    @cached_property
    def _signals(self) -> dict[str, ca.SX]:
        count = len(self.joints)
        q, v, a = self.x[:count], self.x[count : 2 * count], self.rate[count : 2 * count]
        columns = {"acceleration": a}
        if self.has_inertia:
            effort = (
                ca.SX(self.selection) @ self.u if self.drive == "effort" else self.inverse_dynamics(q, v, a)
            )
            columns |= {"effort": effort, "net_effort": effort - self.inverse_dynamics(q, 0, 0)}
        turn, hand = self.frame_placement(q, self.hand)
        pose = {f"hand.{axis}": hand[index] for index, axis in enumerate("xyz")}
        pose |= {
            f"hand.{'xyz'[axis]}{'xyz'[along]}": turn[along, axis] for axis in range(3) for along in range(3)
        }
        return pose | {
            f"{joint}.{kind}": values[index]
            for kind, values in columns.items()
            for index, joint in enumerate(self.joints)
        }

    def signal(self, name: str) -> ca.SX:
        """Return a state or control, `hand.x`, or a joint's `acceleration`, `effort` or `net_effort`.

        The net effort is what remains once gravity is held. `hand.zx` is the world's x of the hand's z axis.
        """
        return (
            super().signal(name) if name in self.names or name not in self._signals else self._signals[name]
        )

    def sped_up(self, pace: ca.SX) -> ca.SX:
        count = len(self.joints)
        levels = [
            self.x[first : first + count] * pace ** (first // count)
            for first in range(0, self.state_size, count)
        ]
        if self.drive != "effort":
            return ca.vertcat(*levels, self.u * pace ** len(levels))
        weight = ca.SX(self.selection.T) @ self.inverse_dynamics(self.x[:count], 0, 0)
        return ca.vertcat(*levels, weight + (self.u - weight) * pace**2)

    @cached_property
    def _axes(self) -> np.ndarray:
        return newton_euler.joint_axes(self.model)

    def unit(self, name: str) -> str:
        joint, _, kind = name.rpartition(".")
        if set(kind) <= set("xyz"):
            return "m" if len(kind) == 1 else ""
        turns = self._axes[self.model.getJointId(joint) - 1, 3:].any()
        if kind in _PER_TIME:
            return ("rad" if turns else "m") + _PER_TIME[kind]
        return "N m" if turns else "N"

    def rates(self, points: np.ndarray, times: np.ndarray) -> np.ndarray:
        return self._rigid_body.rates(points) if self.drive == "effort" else super().rates(points, times)

    def linearize(
        self, points: np.ndarray, times: np.ndarray, rates: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        return (
            self._rigid_body.linearize(points, rates)
            if self.drive == "effort"
            else super().linearize(points, times)
        )

    def curvature(
        self,
        points: np.ndarray,
        times: np.ndarray,
        rates: np.ndarray,
        jacobians: np.ndarray,
        adjoints: np.ndarray,
    ) -> np.ndarray:
        if self.drive != "effort":
            return super().curvature(points, times, rates, jacobians, adjoints)
        return self._rigid_body.curvature(points, rates, jacobians, adjoints)

    def hessians(
        self, points: np.ndarray, times: np.ndarray, rates: np.ndarray, jacobians: np.ndarray
    ) -> np.ndarray:
        if self.drive != "effort":
            return super().hessians(points, times, rates, jacobians)
        return self._rigid_body.hessians(points, rates, jacobians)

    def to_dict(self) -> dict[str, Any]:
        return {
            "kind": "robot",
            "urdf": self.urdf,
            "actuated": list(self.actuated),
            "locked": self.locked,
            "drive": self.drive,
            "hand": self.hand,
        } | {key: value for key in ("changes", "goal_planes") if (value := getattr(self, key))}

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> "Robot":
        options = {key: data[key] for key in ("actuated", "locked", "drive", "hand")}
        return cls(
            data["urdf"], changes=data.get("changes"), goal_planes=data.get("goal_planes", ()), **options
        )
