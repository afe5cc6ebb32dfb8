"""Writing a `trajectory_msgs/JointTrajectory` without ROS: as YAML, and as an MCAP bag."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from ..files import PathLike, replacing, write_text
from ..motions import Motion
from ..systems import System
from .joint_trajectory import JointTrajectory, joint_trajectory

TOPIC = "/joint_trajectory"
"""No controller listens here, so playing a bag moves nothing until the topic is remapped."""

MESSAGE_TYPES = (
    "trajectory_msgs/msg/JointTrajectory",
    "trajectory_msgs/msg/JointTrajectoryPoint",
    "std_msgs/msg/Header",
    "builtin_interfaces/msg/Time",
    "builtin_interfaces/msg/Duration",
)


def build_message(
    trajectory: JointTrajectory, classes: Mapping[str, Any], array: Callable[[Sequence[float]], Any] = list
) -> Any:
    """Return the message, made of the classes that a library has for `MESSAGE_TYPES`."""
    message, point, header, time, duration = (classes[name] for name in MESSAGE_TYPES)
    fields = trajectory.to_dict()
    points = []
    for each in fields["points"]:
        offset = duration(**each.pop("time_from_start"))
        points.append(point(time_from_start=offset, **{name: array(row) for name, row in each.items()}))
    stamp = time(**fields["header"]["stamp"])
    return message(header=header(stamp=stamp, frame_id=""), joint_names=fields["joint_names"], points=points)


def write_yaml(path: PathLike, system: System, motion: Motion) -> None:
    import yaml

    fields = joint_trajectory(system, motion).to_dict()
    write_text(path, yaml.safe_dump(fields, default_flow_style=None, sort_keys=False, width=10_000))


def write_mcap(path: PathLike, system: System, motion: Motion) -> None:
    from rosbags.rosbag2 import StoragePlugin, Writer
    from rosbags.typesys import Stores, get_typestore

    store, kind = get_typestore(Stores.ROS2_HUMBLE), MESSAGE_TYPES[0]
    message = build_message(joint_trajectory(system, motion), store.types, np.array)
    with replacing(path) as scratch, TemporaryDirectory() as parent:
        # The library writes a bag's folder. Its one MCAP file is complete in itself.
        folder = Path(parent, "bag")
        with Writer(folder, version=8, storage_plugin=StoragePlugin.MCAP) as bag:
            bag.write(bag.add_connection(TOPIC, kind, typestore=store), 0, store.serialize_cdr(message, kind))
        scratch.write_bytes((folder / "bag.mcap").read_bytes())
