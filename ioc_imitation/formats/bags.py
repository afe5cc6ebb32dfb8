"""ROS 1 bags and ROS 2 bags (sqlite3 and MCAP), read without ROS."""

import os
import re
from array import array
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_typestore

from ..errors import InputError
from ..systems import System
from .messages import KINDS, Messages
from .options import ReadOptions
from .samples import ROS2_FILES, Log, limit_samples, listing

JOINT_STATE = "sensor_msgs/msg/JointState"
JOINT_TRAJECTORY = "trajectory_msgs/msg/JointTrajectory"


def bag_log(path: Path, system: System, options: ReadOptions) -> Log:
    """Read the one topic that holds the system's joints, or the one named."""
    path, notes = _locate(path)
    first_generation = path.name.lower().endswith((".bag", ".active")) and path.is_file()
    # The two messages have never changed, so the bag's own definitions, which can be unreadable, are unused.
    store = get_typestore(Stores.ROS1_NOETIC if first_generation else Stores.ROS2_HUMBLE)
    decode = store.deserialize_ros1 if first_generation else store.deserialize_cdr
    try:
        with rosbag1.Reader(path) if first_generation else rosbag2.Reader(path) as reader:
            connections = _choose(reader, decode, system, options.topic)
            limit_samples(sum(connection.msgcount for connection in connections))
            read = _states if connections[0].msgtype == JOINT_STATE else _trajectory
            stream = (
                (received, decode(raw, each.msgtype)) for each, received, raw in reader.messages(connections)
            )
            log = read(stream, Messages(system, options), connections[0].topic)
    except InputError:
        raise
    except Exception as error:  # damage surfaces as errors of struct, SQLite, YAML and the decompressors too
        tool = "rosbag reindex" if first_generation else "ros2 bag reindex` or `mcap recover"
        reason = " ".join(str(error).split())[:200].rstrip(".") or type(error).__name__
        raise InputError(
            f"It is no readable bag ({reason}). If its recording was cut short, try `{tool}`."
            + " If it is compressed, give its folder, with the metadata.yaml." * ("CDR" in reason)
        ) from error
    log.notes += notes
    return log


def _locate(path: Path) -> tuple[Path, list[str]]:
    """Return what to open, and notes. Only a ROS 2 bag's metadata says how it is split and compressed."""
    folder = path if path.is_dir() else path.parent
    metadata = folder / "metadata.yaml"
    if metadata.is_file():
        if path in (folder, metadata):
            return folder, []
        listed = os.fsdecode(metadata.read_bytes())
        parts = [each.name for each in _parts(folder) if re.search(rf"{re.escape(each.name)}(?!\.)", listed)]
        if parts == [path.name] and "zstd" in listed:
            return folder, []
        if path.name in parts and len(parts) > 1 and path.suffix != ".zstd":
            return path, [f"It is one of the {len(parts)} files of a split bag. Its folder gives them all."]
    elif path.is_dir():
        if len(files := _parts(path)) != 1:
            raise InputError(
                "It is a folder, but no ROS 2 bag with a metadata.yaml. Name the recordings in it"
                + " or, if they are one split bag, run `ros2 bag reindex`" * bool(files)
                + "."
            )
        path = files[0]
    if path.suffix == ".zstd":
        raise InputError(
            "It is a compressed file of a ROS 2 bag. Give the bag's folder, with its metadata.yaml, or "
            "unpack it with `zstd -d`."
        )
    return path, []


def _parts(folder: Path) -> list[Path]:
    return [each for each in folder.iterdir() if each.name.endswith(ROS2_FILES)]


def _choose(reader: Any, decode: Callable[..., Any], system: System, wanted: str | None) -> list[Any]:
    topics: dict[str, list[Any]] = {}
    for each in reader.connections:
        if each.msgtype in (JOINT_STATE, JOINT_TRAJECTORY):
            topics.setdefault(each.topic, []).append(each)
    if not topics:
        others = listing(sorted({each.topic for each in reader.connections})) or "none"
        raise InputError(
            f"It has no JointState or JointTrajectory topic; its topics are {others}. Record /joint_states."
        )
    if wanted is not None:
        fitting = (
            [wanted]
            if wanted in topics
            else [name for name in topics if name.strip("/") == wanted.strip("/")]
        )
        if not fitting:
            raise InputError(f"It has no joint topic {wanted}. Give --topic one of: {listing(topics)}.")
        return topics[fitting[0]]

    def has_joints(connections: list[Any]) -> bool:
        messages = (decode(raw, each.msgtype) for each, _, raw in reader.messages(connections))
        field = "name" if connections[0].msgtype == JOINT_STATE else "joint_names"
        return any(not set(getattr(message, field)).isdisjoint(system.position_names) for message in messages)

    fitting = list(topics)
    if len(fitting) > 1:
        fitting = [name for name in topics if has_joints(topics[name])] or fitting
    if len(fitting) > 1:
        raise InputError(
            f"The motion could be in {listing(fitting)}. Choose one, as in --topic {fitting[0]}."
        )
    return topics[fitting[0]]


def _nanoseconds(stamp: Any) -> int:
    return int(stamp.sec * 1_000_000_000 + stamp.nanosec)


def _origins(topic: str, clock: str) -> dict[str, list[str]]:
    return {"time": [f"{topic} ({clock})"]} | {kind: [topic] for kind in KINDS}


def _states(stream: Any, messages: Messages, topic: str) -> Log:
    stamps, receipts = array("q"), array("q")
    for received, message in stream:
        messages.add(message.name, message.position, message.velocity, message.effort)
        stamps.append(_nanoseconds(message.header.stamp))
        receipts.append(received)
    if not stamps:
        raise InputError(f"{topic} has no messages. Record it while the robot moves.")
    clock, name = np.asarray(stamps), "header stamps"
    # A simulated clock may start at 0, but zeros later on, or one stamp throughout, were never set.
    if (
        not np.ptp(clock)
        or not clock[np.argmax(clock != 0) :].all()
        or (clock[0] == 0 and clock.max() > 1e18)
    ):
        clock, name = np.asarray(receipts), "time of receipt, as the header stamps are not set"
    return messages.log((clock - clock[0]) / 1e9, _origins(topic, name), lambda row: f"message {row + 1}")


def _trajectory(stream: Any, messages: Messages, topic: str) -> Log:
    """Read one plan, or a stream of single set-points."""
    starts, offsets, plans = array("q"), array("q"), []
    for received, message in stream:
        plan = [(_nanoseconds(point.time_from_start), list(point.positions)) for point in message.points]
        if len(plan) > 1:
            if plan in plans:
                continue  # the same plan, published again
            plans.append(plan)
        if len(plans) > 1 or (plans and starts and plan):
            raise InputError(
                f"{topic} holds several trajectories, and the bag does not say how far each was followed. "
                "Use a JointState --topic, or keep one trajectory a bag."
            )
        for point in message.points:
            messages.add(message.joint_names, point.positions, point.velocities, point.effort)
            starts.append(_nanoseconds(message.header.stamp) or received)
            offsets.append(_nanoseconds(point.time_from_start))
    if not starts:
        raise InputError(f"{topic} has no trajectory points. Record a whole motion.")
    clock = np.asarray(starts) - starts[0] + np.asarray(offsets) - offsets[0]
    return messages.log(clock / 1e9, _origins(topic, "time from start"), lambda row: f"point {row + 1}")
