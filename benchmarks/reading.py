"""Time and peak memory of reading a 1 kHz, 7-joint recording of 1 and of 10 minutes, as CSV and as bags,
and of `inspect` on 500 episodes of 10 s at 30 Hz.

Each file is read in a fresh process. The times of `inspect` are those of the whole command; the others leave
out imports.
"""

import json
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ioc_imitation import Motion, Robot, read_demonstration, write_motion

from .measuring import Row, call, command, timed
from .tables import table

JOINTS = [f"joint{n}" for n in range(1, 8)]
RATE = 1000
PACES = np.linspace(0.5, 2, len(JOINTS))
FILES = {"CSV": "motion.csv", "ROS 1 bag": "motion.bag", "ROS 2 sqlite3": "sqlite3", "ROS 2 MCAP": "mcap"}


def arm() -> Robot:
    parts = "".join(
        f'<joint name="{joint}" type="continuous"><parent link="link{n}"/><child link="link{n + 1}"/>'
        f'<origin xyz="0 0.1 0.2" rpy="0 1 1"/><limit effort="500" velocity="5"/></joint>'
        f'<link name="link{n + 1}"><inertial><mass value="1"/>'
        '<inertia ixx="0.1" iyy="0.1" izz="0.1" ixy="0" ixz="0" iyz="0"/></inertial></link>'
        for n, joint in enumerate(JOINTS)
    )
    return Robot(f'<robot name="arm"><link name="link0"/>{parts}</robot>')


def motion(minutes: float) -> Motion:
    clock = np.arange(round(60 * minutes * RATE)) / RATE
    angles = np.outer(clock, PACES)
    return Motion(clock, np.hstack([np.sin(angles), np.cos(angles)]), -np.sin(angles[:-1]))


def write_bag(path: Path, recorded: Motion) -> None:
    from rosbags import rosbag1, rosbag2
    from rosbags.typesys import Stores, get_typestore

    old, kind = path.suffix == ".bag", "sensor_msgs/msg/JointState"
    store: Any = get_typestore(Stores.ROS1_NOETIC if old else Stores.ROS2_HUMBLE)
    encode = store.serialize_ros1 if old else store.serialize_cdr
    plugin = rosbag2.StoragePlugin.MCAP if path.name == "mcap" else rosbag2.StoragePlugin.SQLITE3
    with rosbag1.Writer(path) if old else rosbag2.Writer(path, version=8, storage_plugin=plugin) as writer:
        connection = writer.add_connection("/joint_states", kind, typestore=store)
        for row, state in enumerate(recorded.states):
            stamp = 1_700_000_000 * 10**9 + row * 10**9 // RATE
            moment = store.types["builtin_interfaces/msg/Time"](*divmod(stamp, 10**9))
            header = store.types["std_msgs/msg/Header"](*[row] * old, moment, "")
            effort = recorded.controls[min(row, len(recorded.controls) - 1)]
            message = store.types[kind](header, JOINTS, state[:7], state[7:], effort)
            writer.write(connection, stamp, encode(message, kind))


def measure(path: str) -> Row:
    """Read one file, and check it joint by joint, which takes little memory."""
    import ioc_imitation.formats.bags  # noqa: F401

    read, row = timed(read_demonstration, path, arm())
    clock = np.arange(len(read.time)) / RATE
    error = max(
        np.abs(column - np.sin(pace * clock)).max()
        for column, pace in zip(read.positions.T, PACES, strict=True)
    )
    return row | {"samples": len(read.time), "error": error}


def write_episodes(folder: Path, count: int = 500, length: int = 300) -> Path:
    """Write a LeRobot data set of version 2, which has a file an episode and so is the slower to read."""
    import pyarrow
    from pyarrow import parquet

    (folder / "data").mkdir(parents=True)
    (folder / "meta").mkdir()
    features = {"observation.state": {"names": [f"{joint}.pos" for joint in (*JOINTS, "gripper")]}}
    (folder / "meta/info.json").write_text(json.dumps({"fps": 30, "features": features}))
    random, phase = np.random.default_rng(0), np.clip(np.linspace(-0.2, 1.2, length), 0, 1)[:, None]
    for number in range(count):
        angles = phase**2 * (3 - 2 * phase) * random.normal(1, 0.1, 7) + 1e-4 * random.normal(
            size=(length, 7)
        )
        columns = {
            "observation.state": list(np.hstack([angles, np.abs(phase - 0.5) < 0.2]).astype(np.float32)),
            "timestamp": np.arange(length) / 30,
            "episode_index": np.full(length, number),
        }
        parquet.write_table(pyarrow.table(columns), folder / f"data/episode_{number:06d}.parquet")
    return folder


def run(durations: Sequence[float] = (1, 10)) -> Iterator[Row]:
    """Yield a row for each format and each duration in minutes."""
    for name, file in FILES.items():
        for minutes in durations:
            with tempfile.TemporaryDirectory() as folder:
                path = Path(folder, file)
                if name == "CSV":
                    write_motion(path, arm(), motion(minutes))
                else:
                    write_bag(path, motion(minutes))
                size = sum(each.stat().st_size for each in Path(folder).rglob("*"))
                yield {"format": name, "minutes": minutes, "file_mb": size / 1e6} | call(measure, path)
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "arm.urdf").write_text(arm().urdf)
        row = command("inspect", Path(folder, "arm.urdf"), write_episodes(Path(folder, "set")), "--json")
        samples = sum(each["samples"] for each in row.pop("summary", {}).get("recordings", ()))
        yield {"format": "LeRobot, `inspect` of 500 episodes", "samples": samples} | row


def markdown(rows: Sequence[Row]) -> str:
    given = {"format": "format", "minutes": "minutes", "file_mb": "file MB", "samples": "samples read"}
    return table(rows, given | {"seconds": "s", "peak_mb": "peak MB", "error": "largest error (rad)"})
