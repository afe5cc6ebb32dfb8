"""The nodes' parameters, declared once for the nodes and the launch files.

A value may come in its own type or as text, so that `speed:=1` and `goal:=0.5,-1` mean what they say.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, fields
from typing import Any, TypeVar

from ..errors import InputError

Kind = TypeVar("Kind", bound="Settings")


def _names(value: Any) -> tuple[str, ...]:
    parts = value.strip("[] ").split(",") if isinstance(value, str) else value
    return tuple(name for part in parts if (name := str(part).strip("'\" ")))


def _numbers(value: Any) -> tuple[float, ...]:
    return tuple(map(float, _names([value] if isinstance(value, int | float) else value)))


def _number(least: float, most: float = 1e6) -> Callable[[Any], float]:
    def read(value: Any) -> float:
        if isinstance(value, bool) or not (math.isfinite(number := float(value)) and least <= number <= most):
            raise ValueError(f"it is not from {least:g} to {most:g}")
        return number

    return read


def _places(value: Any) -> tuple[tuple[str, str | tuple[float, ...]], ...]:
    """Read NAME=FRAME and NAME=X,Y,Z,..., separated by spaces."""
    pairs = [each.split("=") for each in (value.split() if isinstance(value, str) else map(str, value))]
    if any(len(each) != 2 or not all(each) for each in pairs):
        raise ValueError("it is not NAME=FRAME or NAME=X,Y,Z, separated by spaces")
    return tuple((name, _numbers(where) if "," in where else where) for name, where in pairs)


def _flag(value: Any) -> bool:
    if (text := str(value).lower()) not in ("true", "false"):
        raise ValueError("it is neither true nor false")
    return text == "true"


def _parameter(default: Any, read: Callable[[Any], Any], description: str) -> Any:
    return field(default=default, metadata={"read": read, "description": description})


@dataclass(frozen=True)
class Settings:
    joint_states: str = _parameter("/joint_states", str, "The topic of the robot's JointState messages")

    FIXED = ("joint_states", "cost", "controller", "gripper_controller")
    """What a node reads only when it starts."""

    @classmethod
    def declared(cls) -> list[tuple[str, Any, str]]:
        """Return each parameter's name, default and description. ROS has no empty list, so that is ""."""
        return [
            (each.name, "" if each.default == () else each.default, each.metadata["description"])
            for each in fields(cls)
        ]

    @classmethod
    def read(cls: type[Kind], get: Callable[[str], Any]) -> Kind:
        """Read and check the values that `get(name)` gives."""
        values: dict[str, Any] = {}
        for each in fields(cls):
            given = get(each.name)
            try:
                values[each.name] = each.default if given is None else each.metadata["read"](given)
            except (TypeError, ValueError) as error:
                raise InputError(
                    f"The parameter {each.name} cannot be {given!r}: {error}. {each.metadata['description']}."
                ) from error
        return cls(**values)


@dataclass(frozen=True)
class RecordSettings(Settings):
    folder: str = _parameter("demonstrations", str, "The folder for demo_001.csv, demo_002.csv and so on")
    joints: tuple[str, ...] = _parameter((), _names, "The joints to record; by default all")


@dataclass(frozen=True)
class ImitateSettings(Settings):
    cost: str = _parameter("cost.json", str, "The file that `learn` wrote")
    controller: str = _parameter(
        "joint_trajectory_controller", str, "The controller, whose action or else whose topic gets the plan"
    )
    joints: tuple[str, ...] = _parameter(
        (), _names, "The controller's joints, if it has more than the cost moves; the others hold still"
    )
    goal: tuple[float, ...] = _parameter(
        (), _numbers, "A position for each of the cost's joints; by default the demonstrated goal"
    )
    duration: float = _parameter(0.0, _number(0), "The seconds to solve for; 0 means as demonstrated")
    speed: float = _parameter(0.25, _number(0.001, 1), "The share of the plan's speed to move at, up to 1")
    limits: str = _parameter("", str, "A MoveIt joint_limits.yaml to plan within; by default none")
    floor: tuple[float, ...] = _parameter((), _numbers, "A height to stay above, in m; by default none")
    allow_contact: tuple[str, ...] = _parameter((), _names, "Links that may touch, two by two")
    extrapolate: bool = _parameter(False, _flag, "Whether a plan may leave the demonstrated region by far")
    upright: float = _parameter(0.0, _number(0, 90), "The degrees that the hand may tilt; 0 means any")
    places: tuple[tuple[str, str | tuple[float, ...]], ...] = _parameter(
        (), _places, "A skill's places, as NAME=FRAME or NAME=X,Y,Z[,ROLL,PITCH,YAW], separated by spaces"
    )
    place_timeout: float = _parameter(2.0, _number(0.001), "The seconds after which a TF frame is stale")
    gripper_controller: str = _parameter("gripper_controller", str, "The controller that serves gripper_cmd")
    gripper_positions: tuple[float, ...] = _parameter(
        (), _numbers, "The gripper's positions for open and closed; by default from the recordings"
    )
    gripper_effort: float = _parameter(0.0, _number(0), "The max_effort of each GripperCommand")
    preview_page: str = _parameter("", str, "An .html file to draw each plan in; by default none")
    state_timeout: float = _parameter(0.5, _number(0.001), "The seconds after which a joint's state is stale")
    path_tolerance: float = _parameter(
        0.1, _number(1e-6), "How far a joint may stray from the plan before the robot is stopped, in rad or m"
    )
    goal_tolerance: float = _parameter(
        0.02, _number(1e-6), "How near to the goal each joint must end, in rad or m"
    )
