"""Values that stand in for a URDF's, or that it has no place for, by name and in SI units.

JOINT.mass                        of the link that the joint moves, whose inertia scales with it
JOINT.damping, .friction          viscous and Coulomb
JOINT.rotor_inertia               as the joint feels it, through the gears
JOINT.max_velocity, .max_effort   its limits, with JOINT.lower and JOINT.upper
LINK.payload                      a point mass, at LINK.payload_x, _y and _z in that link's frame
"""

from collections.abc import Mapping

import numpy as np
import pinocchio as pin

from ..errors import InputError

OF_JOINTS = {"damping": "damping", "friction": "friction", "rotor_inertia": "armature"}
"""Pinocchio's names."""

LIMITS = ("lower", "upper", "max_velocity", "max_effort")
PAYLOAD = ("payload", "payload_x", "payload_y", "payload_z")


def point_mass_at(frame: pin.Frame, mass: float, centre: np.ndarray) -> pin.Inertia:
    """Return a point mass in a frame as an inertia of the joint that carries it."""
    return pin.Inertia(mass, frame.placement.act(centre), np.zeros((3, 3)))


def frame_named(model: pin.Model, name: str) -> pin.Frame:
    """Return a link's frame, or else a joint's."""
    return [each for each in model.frames if each.name == name][-1]


def apply_changes(model: pin.Model, changes: Mapping[str, float]) -> None:
    """Change a model in place, but for its limits. Masses come first, so that they scale no payload."""
    for name, value in sorted(changes.items(), key=lambda item: not item[0].endswith(".mass")):
        part, _, kind = name.rpartition(".")
        known = model.existFrame(part) if kind in PAYLOAD else model.existJointName(part)
        if not known or kind not in ("mass", *OF_JOINTS, *LIMITS, *PAYLOAD):
            raise InputError(
                f"The robot has no parameter {name!r}. Give a link's {', '.join(PAYLOAD)}, or a "
                f"joint's mass, {', '.join([*OF_JOINTS, *LIMITS])}, as in 'elbow.friction'."
            )
        if not np.isfinite(value) or (value < 0 and kind not in (*LIMITS[:2], *PAYLOAD[1:])):
            raise InputError(f"{name} cannot be {value:g}. Give a finite number, and no negative size.")
        if kind == "payload":
            frame = frame_named(model, part)
            centre = np.array([changes.get(f"{part}.{axis}", 0.0) for axis in PAYLOAD[1:]])
            model.inertias[frame.parentJoint] += point_mass_at(frame, value, centre)
        elif kind == "mass":
            own = model.inertias[model.getJointId(part)]
            inertia = own.inertia * (value / own.mass if own.mass else 1)
            model.inertias[model.getJointId(part)] = pin.Inertia(value, own.lever, inertia)
        elif kind in OF_JOINTS:
            getattr(model, OF_JOINTS[kind])[model.joints[model.getJointId(part)].idx_v] = value
