"""MoveIt's `joint_limits.yaml`, which ros2_control and Universal Robots' descriptions use too."""

import math
from typing import Any

import yaml

from ..errors import InputError
from ..files import PathLike, read_bytes
from ..planning.limits import RATES, Limits

MAX_BYTES = 1_000_000


class _Loader(yaml.SafeLoader):
    """Plain YAML, and xacro's tags for angles."""


_Loader.add_constructor("!degrees", lambda _, node: math.radians(float(node.value)))
_Loader.add_constructor("!radians", lambda _, node: float(node.value))


def read_limits(path: PathLike) -> Limits:
    """Read the limits of each joint. One counts unless its `has_..._limits` is false.

    The default scaling factors are settings of MoveIt's planners and not limits, so they are not applied.
    """
    content = read_bytes(path, limit=MAX_BYTES)
    try:
        document = yaml.load(content, _Loader)
    except (yaml.YAMLError, ValueError, TypeError, RecursionError) as error:
        raise InputError(f"{path} is not YAML: {' '.join(str(error).split())}. Mend it there.") from error
    for _ in range(3):  # a ROS 2 parameter file nests them under a node's name
        if isinstance(document, dict) and "joint_limits" not in document and len(document) == 1:
            (document,) = document.values()
    joints = document.get("joint_limits") if isinstance(document, dict) else None
    if not (isinstance(joints, dict) and joints and all(isinstance(each, dict) for each in joints.values())):
        raise InputError(
            f"{path} has no `joint_limits` with an entry for each joint. Give a MoveIt joint_limits.yaml."
        )
    found: dict[str, dict[str, Any]] = {kind: {} for kind in ("position", *RATES)}
    for joint, entry in joints.items():
        for kind, limits in found.items():
            keys = ["min_position", "max_position"] if kind == "position" else [f"max_{kind}"]
            if entry.get(f"has_{kind}_limits") is False or not any(key in entry for key in keys):
                continue
            try:
                values = [
                    float(entry.get(key, -math.inf if key == "min_position" else math.inf)) for key in keys
                ]
            except (TypeError, ValueError, OverflowError):
                raise InputError(
                    f"{path}: {' or '.join(keys)} of {joint} is not a number. Mend it there."
                ) from None
            if kind == "position":
                limits[str(joint)] = tuple(values)
            elif values[0] != 0:  # MoveIt's setup assistant writes 0 for a limit that is unset
                limits[str(joint)] = values[0]
    return Limits(**found)
