"""ROS 1 bags and ROS 2 bags (sqlite3 and MCAP), read without ROS."""

import os
import re
from array import array
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from ..errors import InputError
from ..systems import Robot, System
from .clocks import is_set, nanoseconds
from .messages import KINDS, Messages
from .options import ReadOptions
from .poses import AXES, HAND
from .samples import ROS2_FILES, Log, limit_samples, listing, parsing

JOINT_STATE = "sensor_msgs/msg/JointState"
JOINT_TRAJECTORY = "trajectory_msgs/msg/JointTrajectory"

_BATCH = 10_000


class _Bag:
    """An open bag. The messages that are read have never changed, so its own definitions are unused."""

    def __init__(self, reader: Any, ros1: bool) -> None:
        self.reader, self.ros1 = reader, ros1
        self.store: Any = get_typestore(Stores.ROS1_NOETIC if ros1 else Stores.ROS2_HUMBLE)
        self.decode: Any = self.store.deserialize_ros1 if ros1 else self.store.deserialize_cdr
        self.encode = self.store.serialize_ros1 if ros1 else self.store.serialize_cdr

    def connections(self, *kinds: str) -> list[Any]:
        return [each for each in self.reader.connections if each.msgtype in kinds]

    def raw(self, connections: list[Any]) -> Iterator[tuple[Any, int, bytes]]:
        limit_samples(sum(each.msgcount for each in connections))
        return self.reader.messages(connections) if connections else iter(())

    def decoded(self, connections: list[Any]) -> Iterator[tuple[str, int, Any]]:
        return (
            (each.topic, received, self.decode(raw, each.msgtype))
            for each, received, raw in self.raw(connections)
        )


def bag_log(path: Path, system: System, options: ReadOptions) -> Log:
    """Read the topics that hold the system's joints, or those named, and the objects' poses."""
    if set(options.patterns.values()) - {options.position}:
        raise InputError(
            "A message has one list of names. Give --velocity and --effort the pattern of --position."
        )
    path, notes = _locate(path)
    ros1 = path.name.lower().endswith((".bag", ".active")) and path.is_file()
    remedy = "If its recording was cut short, try `rosbag reindex`"
    if not ros1:
        remedy = (
            "If it is compressed, give its folder, with the metadata.yaml. " * path.is_file()
            + remedy.replace("rosbag reindex", "ros2 bag reindex` or `mcap recover")
        )
    with parsing("bag", remedy):
        reader: Any = rosbag1.Reader(path) if ros1 else rosbag2.Reader(path)
        if path.is_dir():  # `ros2 bag reindex` leaves the storage's name empty; the files' suffix tells it
            reader.storage.STORAGE_PLUGINS = {
                **reader.storage.STORAGE_PLUGINS,
                "": lambda part: rosbag2.Reader(part).storage,
            }
        with reader:
            log = _read(_Bag(reader, ros1), system, options)
    log.notes += notes
    log.used |= {"topic", "object"}
    return log


def _read(bag: _Bag, system: System, options: ReadOptions) -> Log:
    frames = _frames(bag, system, options) if options.objects else None
    if frames is not None and HAND in options.objects:
        if options.topics:
            raise InputError("The hand's poses stand in for the joints. Leave out --topic or --object hand.")
        stamps, receipts = frames.times(options.objects[HAND])
        clock = stamps if is_set(stamps) else receipts
        reference = np.array([clock, receipts])
        log = Log((clock - clock[0]) / 1e9, {}, {"time": [options.objects[HAND]]}, _message, sparse=True)
    else:
        log, clock, reference = _joints(bag, system, options)
    if frames is not None:
        for name, source in options.objects.items():
            poses = frames.poses(source, clock, reference).T
            log.values.setdefault("pose", {}).update(
                zip([f"{name}.{axis}" for axis in AXES], poses, strict=True)
            )
        log.origins["pose"] = list(options.objects.values())
        log.notes += dict.fromkeys(frames.notes)
    return log


def _frames(bag: _Bag, system: System, options: ReadOptions) -> Any:
    from .transforms import POSES, TF, Frames

    if not isinstance(system, Robot):
        raise InputError(f"{system.name} has no frames to place an object in. Leave out --object.")
    for kind in set(TF) - set(bag.store.types):
        bag.store.register(get_types_from_msg("geometry_msgs/TransformStamped[] transforms", kind))
    wanted = {source.strip("/") for source in options.objects.values()}
    poses = [each for each in bag.connections(*POSES) if each.topic.strip("/") in wanted]
    # A name that is no topic must be a frame; if it is neither, the error lists both.
    return Frames(
        system,
        bag.decoded(bag.connections(*TF) + (poses if len(poses) >= len(wanted) else bag.connections(*POSES))),
    )


def _message(row: int) -> str:
    return f"message {row + 1}"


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
                "It is a folder, but no LeRobot data set or ROS 2 bag with its metadata. Name the "
                "recordings in it"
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


def _joints(bag: _Bag, system: System, options: ReadOptions) -> tuple[Log, np.ndarray, np.ndarray]:
    """Return the log, its clock in nanoseconds, and the reference for other publishers' clocks."""
    connections = bag.connections(JOINT_STATE, JOINT_TRAJECTORY)
    if not connections:
        others = listing(sorted({each.topic for each in bag.reader.connections})) or "none"
        raise InputError(
            f"It has no JointState or JointTrajectory topic; its topics are {others}. Record /joint_states, "
            "or give the hand's poses as --object hand=TOPIC."
        )
    topics = list(dict.fromkeys(each.topic for each in connections))
    if wanted := {topic.strip("/"): topic for topic in options.topics}:
        for topic in wanted.keys() - {topic.strip("/") for topic in topics}:
            raise InputError(
                f"It has no joint topic {wanted[topic]}. Give --topic one of: {listing(topics)}."
            )
        connections = [each for each in connections if each.topic.strip("/") in wanted]
    states = [each for each in connections if each.msgtype == JOINT_STATE]
    plans = [each for each in connections if each.msgtype == JOINT_TRAJECTORY]
    messages = Messages(system, options, options.position)
    times = _states(bag, states, messages)
    # What was measured comes before what was commanded.
    if planned := bool(plans) and (bool(wanted) or not messages.has_arm()):
        times = np.hstack(
            [
                times,
                *(
                    _points(bag, [each for each in plans if each.topic == topic], messages)
                    for topic in topics
                ),
            ]
        )
    if not messages.count:
        raise InputError(f"{listing(topics)} has no messages. Record it while the robot moves.")
    topics = messages.choose_topics()
    clock, reference, notes = messages.clock(*times)
    origins = dict.fromkeys(("time", *KINDS), topics)
    place = (lambda row: f"point {row + 1}") if planned and not states else _message
    log = messages.log((clock - reference[0, 0]) / 1e9, origins, place)
    log.notes += notes
    return log, clock, reference


def _states(bag: _Bag, connections: list[Any], messages: Messages) -> np.ndarray:
    """Add the messages, and return their stamps and times of receipt, shape (2, n)."""
    stream, times = bag.raw(connections), [np.zeros((2, 0), int)]
    while batch := list(islice(stream, _BATCH)):
        stamps, alike = np.zeros(len(batch), int), defaultdict(list)
        for row, (each, _, raw) in enumerate(batch):
            alike[each.topic, len(raw)].append(row)
        for (topic, size), listed in alike.items():
            rows, tries = np.array(listed), 0
            content = np.frombuffer(b"".join([batch[row][2] for row in listed]), np.uint8).reshape(-1, size)
            while len(rows):
                message = bag.decode(content[0].tobytes(), JOINT_STATE)
                fields = [np.asarray(getattr(message, kind), float) for kind in KINDS]
                stamps[rows[0]] = nanoseconds(message.header.stamp)
                if (tries := tries + 1) <= 4 and (found := _like_first(bag, message, content)):
                    same, stamps[rows[found[0]]], fields = found
                    taken, rows, content = rows[same], rows[~same], content[~same]
                else:
                    taken, rows, content = rows[:1], rows[1:], content[1:]
                messages.put((messages.count + taken).tolist(), message.name, fields, topic)
        messages.count += len(batch)
        limit_samples(messages.count)
        times.append(np.array([stamps, [received for _, received, _ in batch]]))
    return np.hstack(times)


def _like_first(
    bag: _Bag, first: Any, content: np.ndarray
) -> tuple[np.ndarray, np.ndarray, list[np.ndarray]] | None:
    """Decode at once the rows of bytes that differ from the first message only in their numbers.

    Encoding it with all numbers 0 leaves the bytes that must agree, and a marker shows where a field lies.

    Returns:
        Which rows those are, their stamps, and their positions, velocities and efforts.
    """
    header = replace(
        first.header, stamp=replace(first.header.stamp, sec=0, nanosec=0), **{"seq": 0} if bag.ros1 else {}
    )
    blank = replace(first, header=header, **{kind: np.zeros(len(getattr(first, kind))) for kind in KINDS})
    template = np.frombuffer(bag.encode(blank, JOINT_STATE), np.uint8)
    fixed = np.flatnonzero(template)
    if (
        len(template) > content.shape[1]
        or not (same := (content[:, fixed] == template[fixed]).all(axis=1))[0]
    ):
        return None  # it is big-endian
    content, fields = content[same], []
    for kind in KINDS:
        size = len(getattr(first, kind))
        marked = bag.encode(replace(blank, **{kind: np.frombuffer(b"\xff" * 8 * size)}), JOINT_STATE)
        fields.append(
            content.take(np.flatnonzero(np.frombuffer(marked, np.uint8) != template), axis=1).view("<f8")
        )
    # Four bytes precede the stamp: ROS 1's sequence number, or the header of CDR.
    seconds, rest = np.ascontiguousarray(content[:, 4:12]).view("<i4").astype(int).T
    return same, seconds * 1_000_000_000 + rest, fields


def _points(bag: _Bag, connections: list[Any], messages: Messages) -> np.ndarray:
    """Add one plan, or a stream of single set-points. Return their times twice, as `_states` would."""
    times, plans = array("q"), []
    for topic, received, message in bag.decoded(connections):
        plan = [(nanoseconds(point.time_from_start), list(point.positions)) for point in message.points]
        if len(plan) > 1:
            if plan in plans:
                continue  # the same plan, published again
            plans.append(plan)
        if len(plans) > 1 or (plans and times and plan):
            raise InputError(
                f"{topic} holds several trajectories, and the bag does not say how far each was followed. "
                "Use a JointState --topic, or keep one trajectory a bag."
            )
        for point in message.points:
            messages.add(message.joint_names, point.positions, point.velocities, point.effort, topic=topic)
            times.append((nanoseconds(message.header.stamp) or received) + nanoseconds(point.time_from_start))
    return np.array([times, times], int)
