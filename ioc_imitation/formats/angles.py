"""From degrees, or LeRobot's normalised units, to radians."""

import numpy as np

from ..errors import InputError
from ..systems import Robot, System
from ..systems.chains import angle_names
from .columns import arm_joints, free_fingers
from .labels import DEGREE
from .samples import Log

_SERVO_COUNTS = (4095, 4096)
"""The counts in a turn of a Feetech or Dynamixel servo, as LeRobot's versions divide it."""


def to_radians(log: Log, system: System, unit: str | None) -> bool:
    """Convert the joints whose labels state no unit. Return whether the angles' unit is known."""
    positions, angles, fingers = log.values.get("position", {}), angle_names(system), free_fingers(system)
    stated = [log.units.get(("position", joint)) for joint in positions if joint in angles]
    if None in stated or (unit == "rad" and set(stated) <= {1}) or (unit == "deg" and DEGREE in stated):
        log.used.add("angle_unit")
    if unit is None and log.lerobot and isinstance(system, Robot):
        unit = _lerobot_unit(log, system)
    for joint in positions if unit is not None else ():
        scale, offset = DEGREE if unit == "deg" and joint in angles else 1.0, 0.0
        # LeRobot's gripper goes from 0 to 100 even where its arm is in degrees.
        percent = (
            joint in fingers and log.lerobot and 7 < np.abs(_finite(positions[joint])).max(initial=0) <= 101
        )
        if (unit == "normalised" or percent) and ("position", joint) not in log.units:
            scale, offset = _across_limits(
                system, joint, _finite(positions[joint]), 0 if joint in fingers else -100
            )
        for kind in "position", "velocity", "acceleration":
            if joint in log.values.get(kind, ()) and (kind, joint) not in log.units:
                log.values[kind][joint] = scale * log.values[kind][joint] + offset * (kind == "position")
    return unit is not None or (bool(stated) and None not in stated)


def _finite(series: np.ndarray) -> np.ndarray:
    return series[np.isfinite(series)]


def _across_limits(system: System, joint: str, values: np.ndarray, least: float) -> tuple[float, float]:
    """Return the scale and the offset that take `least` to the joint's lower limit, and 100 to its upper."""
    if not isinstance(system, Robot):
        raise InputError(
            f"{system.name} has no joints whose limits could span a normalised unit. Leave it out."
        )
    low, high = system.hard_limits[:, system.joints.index(joint)]
    if np.isinf(high - low) and joint in angle_names(system):
        low, high = -np.pi, np.pi  # the servo's whole turn
    if np.isinf(high - low):
        raise InputError(f"{joint} has no limits for a normalised unit to span. Give it some in the URDF.")
    if len(values) and (most := np.quantile(np.abs(values), 0.98)) > 101:
        raise InputError(f"{joint} reaches {most:.4g}, so it is not normalised. Try --angle-unit deg.")
    scale = (high - low) / (100 - least)
    return scale, low - least * scale


def _lerobot_unit(log: Log, robot: Robot) -> str:
    """Return the unit that the values show, which LeRobot does not record."""
    turning = [joint for joint in arm_joints(robot) if joint in angle_names(robot)]
    seen = {
        joint: np.unique(_finite(each))
        for joint, each in log.values.get("position", {}).items()
        if joint in turning
    }
    seen = {joint: values for joint, values in seen.items() if len(values)}
    size = max((np.abs(values[[0, -1]]).max() for values in seen.values()), default=0)
    if size < 2 * np.pi + 0.1:
        return "rad"
    varied = [values[:: 1 + len(values) // 40] for values in seen.values() if len(values) > 10]
    limits = np.degrees(robot.hard_limits.T)
    outside = any(
        values[0] < low - 10 or values[-1] > high + 10
        for joint, values in seen.items()
        for low, high in [limits[robot.joints.index(joint)]]
    )
    # A normalised joint moves in steps of 200 over the counts in its own calibrated range.
    ranges = np.arange(400, 4097)
    counts = [ranges[_whole(np.outer(ranges / 200, values + 100))][:1].tolist() for values in varied]
    evidence = [
        ("deg", size > 100.01, f"they reach {size:.4g}"),
        (
            "deg",
            any(all(_whole((values - values[0]) * turn / 360) for values in varied) for turn in _SERVO_COUNTS)
            and len(varied) > 0,
            "they move in a servo's counts of 0.088",
        ),
        ("normalised", size == 100, "they stop at 100"),
        ("normalised", all(counts) and len(set(map(tuple, counts))) > 1, "each joint has steps of its own"),
        ("normalised", outside, "as degrees they would pass the joints' limits"),
    ]
    for unit, shown, reason in evidence:
        if shown:
            log.notes.append(f"The angles are read with --angle-unit {unit}, as {reason}.")
            return unit
    raise InputError(
        "Its angles may be degrees, or normalised from -100 to 100, and LeRobot does not record which. Give "
        "--angle-unit deg if the robot was set to use_degrees, and --angle-unit normalised if not."
    )


def _whole(values: np.ndarray) -> np.ndarray:
    return (np.abs(values - np.round(values)) < 0.01).all(axis=-1)
