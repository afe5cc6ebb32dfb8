"""The latest state of each joint, by name, whatever order or subset each message has."""

import math
import struct
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..errors import InputError
from ..formats.samples import listing

RESTING = 0.05
"""A joint slower than this many rad/s or m/s is at rest."""

BASELINE = 0.1
"""A velocity that is not reported is the change of position over at least this many seconds."""


@dataclass(frozen=True)
class JointState:
    """A `sensor_msgs/JointState`. A stamp of 0 was never set; a field of another length is absent."""

    stamp: float
    names: Sequence[str]
    positions: Sequence[float]
    velocities: Sequence[float] = ()
    efforts: Sequence[float] = ()

    def by_joint(self) -> Iterator[tuple[str, float, float, float]]:
        """Yield the name, position, velocity and effort of each joint that has a position. NaN is absent."""
        columns = (
            values if len(values) == len(self.names) else [math.nan] * len(self.names)
            for values in (self.positions, self.velocities, self.efforts)
        )
        for name, position, velocity, effort in zip(self.names, *columns, strict=True):
            if math.isfinite(position):
                yield name, position, velocity, effort


class Change(NamedTuple):
    """When the values that each joint reports last differed from those before, and its state then.

    Attributes:
        halted: whether the change was that its reported velocity became zero.
    """

    time: np.ndarray
    position: np.ndarray
    velocity: np.ndarray
    halted: np.ndarray


@dataclass
class _Joint:
    time: float
    position: float
    velocity: float
    anchor: tuple[float, float]
    estimate: float = math.nan
    values: bytes = b""
    change: tuple[float, float, float, bool] = (math.nan, math.nan, math.nan, False)

    @property
    def best_velocity(self) -> float:
        """Some drivers give only zeros: those are estimated."""
        return self.velocity if 0 < abs(self.velocity) < math.inf else self.estimate


class JointStates:
    def __init__(self) -> None:
        self._joints: dict[str, _Joint] = {}

    def __contains__(self, joint: str) -> bool:
        return joint in self._joints

    def update(self, message: JointState, now: float) -> None:
        time = message.stamp or now
        for name, position, velocity, effort in message.by_joint():
            joint = self._joints.setdefault(name, _Joint(time, position, velocity, (time, position)))
            halted = velocity == 0 and abs(joint.velocity) > 0
            joint.time, joint.position, joint.velocity = time, position, velocity
            since, before = joint.anchor
            if abs(time - since) >= BASELINE:
                joint.estimate = math.remainder(position - before, math.tau) / (time - since)
                joint.anchor = time, position
            values = struct.pack("3d", position, velocity, effort)  # in which NaN equals NaN
            if values != joint.values:
                joint.values, joint.change = values, (time, position, joint.best_velocity, halted)

    def positions(self, joints: Sequence[str], now: float, timeout: float) -> np.ndarray:
        """Return the joints' positions, unless one is missing or older than `timeout` seconds."""
        if missing := [name for name in joints if name not in self._joints]:
            heard = f"only of {listing(self._joints)}" if self._joints else "nor of any joint"
            raise InputError(
                f"The state is incomplete: no position of {listing(missing)} has come, {heard}. "
                "Check the driver, the joints' names and the parameter joint_states."
            )
        for name in joints:
            if abs(age := now - self._joints[name].time) > timeout:
                raise InputError(
                    f"The state of {name} is stale: {abs(age):.3g} s {'old' if age > 0 else 'ahead'}. "
                    "Check the driver, and that both use one clock (use_sim_time in a simulation)."
                )
        return np.array([self._joints[name].position for name in joints])

    def velocities(self, joints: Sequence[str]) -> np.ndarray:
        """Return the velocities, NaN while unknown."""
        return np.array([self._joints[name].best_velocity for name in joints])

    def last_change(self, joints: Sequence[str]) -> Change:
        """A relay may repeat old values under new stamps, so only a change is news."""
        return Change(*map(np.array, zip(*(self._joints[name].change for name in joints), strict=True)))
