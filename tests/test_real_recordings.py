"""Recordings as other tools write them give the motion, or an error that names the cause."""

import shutil

import numpy as np
import pytest
import yaml
from numpy.testing import assert_allclose
from robot_builders import chain, chain_urdf, write_bag
from rosbags import rosbag2
from scipy.io import savemat

from ioc_imitation import Demonstration, InputError, Robot, inspect, read_demonstration

ARM, NAMES = chain(), ["elbow", "shoulder"]  # the reverse of the robot's order
TIME = 0.01 * np.arange(100)
Q = np.column_stack([np.sin(TIME + 1), np.cos(2 * TIME)])
STAMPS = 1_700_000_000_500_000_000 + 10_000_000 * np.arange(100)
MESSAGES = [
    ("/joint_states", at, {"name": NAMES, "position": q[::-1]}) for at, q in zip(STAMPS, Q, strict=True)
]


def table(header, row):
    """`row` gives the cells for a time, a stamp in nanoseconds, and positions in the order of NAMES."""
    rows = [",".join(map(str, row(*each))) for each in zip(TIME, STAMPS, Q[:, ::-1].tolist(), strict=True)]
    return "".join(f"{line}\n" for line in [header] * bool(header) + rows)


def echo(frame="", rest=("", "")):
    return table("", lambda t, at, q: [*divmod(at, 10**9), frame, *NAMES, *q, *rest])


def franka(start, state, command, gap=()):
    arrays = [*(state + name for name in ("q", "q_d", "dq", "dq_d", "tau_J", "tau_ext_hat_filtered"))]
    header = [f"{name}[{i}]" for name in arrays for i in (0, 1)] + ["sent commands"] * len(gap)
    header += [f"{command}{name}[{i}]" for name in ("q_d", "O_T_EE_d", "tau_J_d") for i in (0, 1)]
    return table(
        ", ".join([start, *header]),
        lambda t, at, q: [round(5e4 + 1e3 * t), 1, *q[::-1], 9, 9, 1, 2, 9, 9, 3, 4, 9, 9, *gap, *[9] * 6],
    )


CONTROLLER = table(
    "%time,field.header.stamp,"
    + ",".join(
        f"field.{name}{i}" for name in ("joint_names", "desired.positions", "actual.positions") for i in "01"
    ),
    lambda t, at, q: [at, at, *NAMES, 9, 9, *q],
)
TABLES = {
    "ros2 echo": echo(),
    "ros2 echo with a frame and unset efforts": echo("base_link", [0.0, 0.0, "nan", "nan"]),
    "ros2 echo that lost a message": "A message was lost!!!\n\ttotal count change:1\n\ttotal count: 1---\n"
    + echo(),
    "ros2 echo saved by a spreadsheet": "sep=;\n" + echo().replace(",", ";").replace("\n", ";\n") + ";;;\n",
    "libfranka": franka("time, success_rate", "state.", "cmd."),
    "early libfranka": franka("duration, success rate", "", "", [""]),
    "a list of names": table("Time,name,position_0,position_1", lambda t, at, q: [t, f'"{NAMES}"', *q]),
    "lists": table("time,name,position", lambda t, at, q: [t, f'"{NAMES}"', f"\"array('d', {q})\""]),
    "numbered names": table(
        "sec,nanosec,name_0,name_1,position_0,position_1", lambda t, at, q: [*divmod(at, 10**9), *NAMES, *q]
    ),
    "a trial's name": table("time,name,position_0,position_1", lambda t, at, q: [t, "pour", *q[::-1]]),
    "long form in degrees": table(
        "time,joint,angle [deg]",
        lambda t, at, q: [t, "elbow", f"{np.degrees(q[0])}\n{t}", "shoulder", np.degrees(q[1])],
    ),
    "one name in capitals": echo().replace("elbow", "ELBOW", 1),
    "a MATLAB timetable": table("Time,q_1,q_2", lambda t, at, q: [f"{t} sec", *q[::-1]]),
    "Simulink's clock": table("tout,q1,q2", lambda t, at, q: [t, *q[::-1]]),
}


def assert_read(source, rows=slice(None), **options):
    read = read_demonstration(source, ARM, **options)
    assert_allclose(np.column_stack([read.time, read.positions]), np.column_stack([TIME, Q])[rows], atol=1e-9)
    return read


@pytest.fixture
def saved(tmp_path):
    def save(text):
        (tmp_path / "log.csv").write_text(text)
        return tmp_path / "log.csv"

    return save


@pytest.mark.parametrize("form", TABLES)
def test_a_table_gives_the_motion(saved, form):
    read = assert_read(saved(TABLES[form]))
    if "libfranka" in form:
        assert (read.velocities == [1, 2]).all() and (read.controls == [3, 4]).all()


def test_an_echo_without_velocities_keeps_its_efforts(saved):
    read = assert_read(saved(echo(rest=["", 4.0, 3.0])))
    assert read.velocities is None and (read.controls == [3, 4]).all()


def test_chosen_columns_still_go_by_the_names_in_their_row(saved):
    assert_read(saved(CONTROLLER), position="field.actual.positions{i}")


REFUSED = {
    r"desired.positions\{i\} or field.actual": CONTROLLER,
    "YAML.*--csv": "header:\n  stamp:\n    sec: 1\nname:\n- elbow\nposition:\n- 0.5\n---\n",
    "Line 101 is no whole JointState": echo() + "1700000002,0,,elbow,shoulder,0.5\n",
    "no positions with joint names": table("time,name[0],position[0]", lambda t, at, q: [t, "", q[0]]),
    "must all have one of the units": table("time,joint,position [grad]", lambda t, at, q: [t, "elbow", 1]),
}


@pytest.mark.parametrize("cause", REFUSED)
def test_a_refusal_names_its_cause(saved, cause):
    with pytest.raises(InputError, match=cause):
        read_demonstration(saved(REFUSED[cause]), ARM)


def test_arrays_go_by_their_names_wherever_those_are(tmp_path):
    log = {"position": Q[:, ::-1], "name": np.array(NAMES, object)}
    savemat(tmp_path / "log.mat", {"t": TIME, "log": log})
    assert_read(tmp_path / "log.mat")
    assert_read({"t": TIME} | log | {"name": np.tile(NAMES, (len(TIME), 1))})
    with pytest.raises(InputError, match="3 names, but no array"):
        read_demonstration({"t": TIME} | log | {"name": [*NAMES, "finger"]}, ARM)


@pytest.mark.parametrize(
    "start", [b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM", b"# Created by Octave 6.1.0\n# name: t\n"]
)
def test_other_kinds_of_mat_file_are_refused_with_the_way_to_save_them(tmp_path, start):
    (tmp_path / "log.mat").write_bytes(start.ljust(600, b"1"))
    with pytest.raises(InputError, match="-v7"):
        read_demonstration(tmp_path / "log.mat", ARM)


@pytest.mark.parametrize("kind", ["db3", "mcap"])
def test_a_split_bag(tmp_path, kind):
    bag, rest = (
        write_bag(tmp_path / f"a_{kind}", MESSAGES[:40]),
        write_bag(tmp_path / f"b_{kind}", MESSAGES[40:]),
    )
    (first,), (second,) = (each.glob(f"*.{kind}") for each in (bag, rest))
    shutil.copy(second, bag)
    metadata = yaml.safe_load((bag / "metadata.yaml").read_text())
    (about,) = metadata.values()
    about["relative_file_paths"].append(second.name)
    about["message_count"] = about["topics_with_message_count"][0]["message_count"] = len(MESSAGES)
    about["duration"]["nanoseconds"] = int(np.ptp(STAMPS))
    (bag / "metadata.yaml").write_text(yaml.safe_dump(metadata))
    assert_read(bag)
    assert "one of the 2 files" in assert_read(first, slice(40)).notes[0]
    (bag / "metadata.yaml").unlink()
    with pytest.raises(InputError, match="ros2 bag reindex"):
        read_demonstration(bag, ARM)


@pytest.mark.parametrize("mode", ["FILE", "MESSAGE"])
def test_a_compressed_bag(tmp_path, monkeypatch, mode):
    class Compressing(rosbag2.Writer):
        def open(self):
            self.set_compression(rosbag2.CompressionMode[mode], rosbag2.CompressionFormat.ZSTD)
            super().open()

    monkeypatch.setattr(rosbag2, "Writer", Compressing)
    (part,) = write_bag(bag := tmp_path / "bag", MESSAGES).glob("bag*")
    assert_read(bag)
    assert_read(part)
    (bag / "metadata.yaml").unlink()
    with pytest.raises(InputError, match=r"compressed.*metadata\.yaml"):
        read_demonstration(part, ARM)


def test_a_ros_1_bag_that_was_not_renamed(tmp_path):
    assert_read(write_bag(tmp_path / "run.bag", MESSAGES).rename(tmp_path / "run.bag.active"))


@pytest.mark.parametrize("every", [1, 10])
@pytest.mark.parametrize("pose", [[0, 0], [-1, 2]])
def test_a_second_publisher_on_one_topic_is_dropped_or_stops_learning(tmp_path, every, pose):
    idle = [("/joint_states", at + 3_000_000, {"name": NAMES, "position": pose}) for at in STAMPS[::every]]
    bag = write_bag(tmp_path / "bag", sorted(MESSAGES + idle, key=lambda each: each[1]))
    if every == 1 and any(pose):  # nothing says which of the two is the robot
        found = inspect(ARM, bag)
        assert not found.usable and [each.kind for each in found.recordings[0].findings] == ["jumps"]
    else:
        assert "no robot could have made" in assert_read(bag).notes[0]


@pytest.mark.parametrize("noise", [0, 0.01, 0.1])
def test_noise_and_encoder_steps_are_neither_jumps_nor_a_want_of_strength(noise):
    arm = Robot(chain_urdf(ARM.joints).replace('effort="500"', 'effort="10"'))
    positions = np.round(Q + noise * np.random.default_rng(0).normal(size=Q.shape), 2)
    assert inspect(arm, Demonstration(TIME, positions)).usable


def test_an_exporters_placeholder_for_the_effort_limit_stops_learning():
    arm = Robot(chain_urdf(ARM.joints).replace('effort="500"', 'effort="1"'))
    (finding,) = inspect(arm, Demonstration(TIME, Q)).recordings[0].findings
    assert finding.fatal and "at shoulder, whose effort limit is 1" in finding.text
