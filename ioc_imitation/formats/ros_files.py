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

TOPIC, GRIPPER_TOPIC = "/joint_trajectory", "/gripper_trajectory"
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


def gripper_trajectory(motion: Motion, arm: JointTrajectory) -> JointTrajectory | None:
    """Return where a skill's gripper begins and ends each move, on the clock of the arm's trajectory."""
    if not (moves := getattr(motion, "gripper_moves", ())):
        return None
    points = {each.begin: each.before for each in moves} | {each.end: each.after for each in moves}
    time, positions = np.transpose(sorted(points.items()))
    still = np.zeros((len(time), 1))
    return JointTrajectory(
        (getattr(motion, "gripper_name", ""),), arm.clock(motion, time), positions[:, None], still, still
    )


def write_yaml(path: PathLike, system: System, motion: Motion) -> None:
    import yaml

    arm = joint_trajectory(system, motion)
    text = yaml.safe_dump(arm.to_dict(), default_flow_style=None, sort_keys=False, width=10_000)
    if gripper := gripper_trajectory(motion, arm):
        # The file stays one message, and a controller refuses a joint that is not its own.
        text += f"# The gripper, {gripper.joints[0]!r}, is not in this trajectory. It belongs at:\n"
        rows = zip(gripper.time, gripper.positions[:, 0], strict=True)
        text += "".join(f"#   {position:.6g} at {time:.3f} s\n" for time, position in rows)
    write_text(path, text)


def write_mcap(path: PathLike, system: System, motion: Motion) -> None:
    from rosbags.rosbag2 import StoragePlugin, Writer
    from rosbags.typesys import Stores, get_typestore

    store, kind = get_typestore(Stores.ROS2_HUMBLE), MESSAGE_TYPES[0]
    arm = joint_trajectory(system, motion)
    topics = {TOPIC: arm} | ({GRIPPER_TOPIC: gripper} if (gripper := gripper_trajectory(motion, arm)) else {})
    with replacing(path) as scratch, TemporaryDirectory() as parent:
        # The library writes a bag's folder. Its one MCAP file is complete in itself.
        folder = Path(parent, "bag")
        with Writer(folder, version=8, storage_plugin=StoragePlugin.MCAP) as bag:
            for topic, trajectory in topics.items():
                message = store.serialize_cdr(build_message(trajectory, store.types, np.array), kind)
                bag.write(bag.add_connection(topic, kind, typestore=store), 0, message)
        scratch.write_bytes((folder / "bag.mcap").read_bytes())
