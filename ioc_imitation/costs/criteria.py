"""The classic answers to "what does a mover minimise?", each a sum over the joints or the hand's axes."""

from collections.abc import Collection

from ..errors import InputError
from ..systems import Robot, System
from .families import HAND_POSITION
from .features import Feature

CRITERIA = ("torque", "acceleration", "jerk", "torque-change", "work", "hand-jerk")

_NEED_JERK, _NEED_TORQUE = {"jerk", "torque-change", "hand-jerk"}, {"torque", "torque-change", "work"}


def drive_for(system: System, names: Collection[str]) -> str:
    """Return the drive on which these criteria are functions of the state and the control."""
    if not isinstance(system, Robot):
        raise InputError(
            f"{', '.join(names)}: these need a robot. For {system.name}, write formulas of its states."
        )
    if (unavailable := _NEED_TORQUE.intersection(names)) and not system.has_inertia:
        raise InputError(
            f"{', '.join(sorted(unavailable))}: these need inertias in the URDF. Leave them out."
        )
    passive = system.actuated != system.joints
    if (unavailable := _NEED_JERK.intersection(names)) and passive:
        raise InputError(f"{', '.join(sorted(unavailable))}: these need every joint driven. Leave them out.")
    return (
        "jerk"
        if _NEED_JERK.intersection(names)
        else "effort"
        if passive or _NEED_TORQUE.intersection(names)
        else "acceleration"
    )


def criterion(robot: Robot, name: str, power: float = 1.0) -> Feature:
    """Return one criterion. Work is |torque x velocity|, rounded off below a tenth of the typical `power`."""
    if name == "work":
        powers = [["mul", f"{joint}.effort", f"{joint}.velocity"] for joint in robot.actuated]
        return Feature(
            name,
            [
                "add",
                *(["sub", ["sqrt", ["add", ["sq", each], (power / 10) ** 2]], power / 10] for each in powers),
            ],
        )
    suffix = {
        "torque": "effort",
        "acceleration": "acceleration",
        "jerk": "jerk",
        "torque-change": "effort'",
    }.get(name)
    signals = (
        [f"{joint}.{suffix}" for joint in robot.joints]
        if suffix
        else [f"{axis}'''" for axis in HAND_POSITION]
    )
    return Feature(name, ["add", *(["sq", signal] for signal in signals)])
