"""Time and peak memory of reading a 1 kHz, 7-joint recording of 1 and of 10 minutes, as CSV and as bags.

Run as `python benchmarks/reading.py`. Each file is read in a fresh process; the times leave out imports.
"""

import json
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ioc_imitation import Motion, Robot, read_demonstration, write_motion

JOINTS = [f"joint{n}" for n in range(1, 8)]
RATE = 1000
FILES = {"CSV": "motion.csv", "ROS 1 bag": "motion.bag", "ROS 2 sqlite3": "sqlite3", "ROS 2 MCAP": "mcap"}


def arm() -> Robot:
    parts = "".join(
        f'<joint name="{joint}" type="continuous"><parent link="link{n}"/><child link="link{n + 1}"/>'
        f'<origin xyz="0 0.1 0.2" rpy="0 1 1"/></joint><link name="link{n + 1}"><inertial><mass value="1"/>'
        '<inertia ixx="0.1" iyy="0.1" izz="0.1" ixy="0" ixz="0" iyz="0"/></inertial></link>'
        for n, joint in enumerate(JOINTS)
    )
    return Robot(f'<robot name="arm"><link name="link0"/>{parts}</robot>')


def motion(minutes: float) -> Motion:
    clock = np.arange(round(60 * minutes * RATE)) / RATE
    angles = np.outer(clock, np.linspace(0.5, 2, len(JOINTS)))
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


def measure(path: str, minutes: float) -> dict[str, float]:
    """Read one file in this process, and check what was read."""
    import ioc_imitation.formats.bags  # noqa: F401

    robot = arm()
    wall, cpu = time.perf_counter(), time.process_time()
    read = read_demonstration(path, robot)
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    error = np.abs(read.positions - motion(minutes).states[:, :7]).max()
    return {
        "samples": len(read.time),
        "seconds": wall,
        "cpu_seconds": cpu,
        "peak_mb": peak / 1e6,
        "error": error,
    }


def _in_fresh_process(job: str, path: Path, minutes: float) -> str:
    return subprocess.check_output([sys.executable, __file__, job, str(path), str(minutes)], text=True)


def run(durations: Sequence[float] = (1, 10)) -> list[dict[str, Any]]:
    """Return a row for each format and each duration in minutes."""
    rows = []
    for name, file in FILES.items():
        for minutes in durations:
            with tempfile.TemporaryDirectory() as folder:
                # Written elsewhere too, as a child process inherits the peak memory of its parent.
                _in_fresh_process("write", Path(folder, file), minutes)
                size = sum(each.stat().st_size for each in Path(folder).rglob("*"))
                measured = json.loads(_in_fresh_process("read", Path(folder, file), minutes))
            rows.append({"format": name, "minutes": minutes, "file_mb": size / 1e6} | measured)
    return rows


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["write", target, length] if target.endswith(".csv"):
            write_motion(target, arm(), motion(float(length)))
        case ["write", target, length]:
            write_bag(Path(target), motion(float(length)))
        case ["read", target, length]:
            print(json.dumps(measure(target, float(length))))
        case _:
            line = "{format:14} {minutes:3g} min {file_mb:6.0f} MB {seconds:6.2f} s, peak {peak_mb:.0f} MB"
            for result in run():
                print(line.format(**result))
