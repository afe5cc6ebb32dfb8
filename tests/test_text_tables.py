import csv
import subprocess
import sys
from datetime import datetime, timedelta
from decimal import Decimal

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from robot_builders import chain, chain_urdf, limb, swing, urdf

from ioc_imitation import InputError, Motion, Robot, point_mass, read_demonstration, read_motion, write_motion
from ioc_imitation.formats import samples

ARM = chain()
TIME = np.array([0, 0.125, 0.25, 0.5])
Q = np.array([[0.5, -1.25], [0.75, -1.0], [1.0, -0.5], [1.5, 0.25]])


def table(header="time,q1,q2", clock=TIME, values=Q):
    return (
        "\n".join([header, *(",".join(map(str, [t, *row])) for t, row in zip(clock, values, strict=True))])
        + "\n"
    )


@pytest.fixture
def read(tmp_path):
    def read_text(text, system=ARM, **options):
        (tmp_path / "log.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_demonstration(tmp_path / "log.csv", system, **options)

    return read_text


CLEAN = table()
START = datetime(2024, 1, 31, 23, 59, 59, 750000)
SAME = {
    "own labels": table("time,elbow.position,shoulder.position", values=Q[:, ::-1]),
    "joint names": table("t,Elbow,Shoulder", values=Q[:, ::-1]),
    "words": table("Time (s),Shoulder Angle (rad),Elbow Angle (rad)"),
    "from zero": table("timestamp,joint_0,joint_1"),
    "joints in brackets": table("time,position[shoulder],position[elbow]"),
    "beside accelerations": table("time,q1,q2,a1,a2", values=np.c_[Q, 2 * Q]),
    "axes": table("time,A1,A2"),
    "rtde": table("TIMESTAMP,TARGET_Q_0,TARGET_Q_1,ACTUAL_Q_0,ACTUAL_Q_1", values=np.c_[2 * Q, Q]).replace(
        ",", " "
    ),
    "rostopic, rearranged": table(
        "FIELD.HEADER.STAMP,%time,field.name0,field.name1,extra,field.position1,field.position0",
        [f"{int(t * 1e9)},7,elbow,shoulder,x" for t in TIME],
    ),
    "pos": table("TIME,POS1,POS2"),
    "degrees": table("time,q1 [deg],q2 [°]", values=np.degrees(Q)),
    "degree suffix": table("time_ms,q1_deg,q2_deg", TIME * 1000, np.degrees(Q)),
    "units row": table("time,q1,q2\nms,deg,rad", TIME * 1000, Q * [180 / np.pi, 1]),
    "blank units": table("time,q1,q2\n-,-,-"),
    "spreadsheet days": table(clock=[Decimal(45366) + Decimal(t) / 86400 for t in TIME]),
    "no header": CLEAN.partition("\n")[2],
    "no header, semicolons": CLEAN.partition("\n")[2].replace(",", ";").replace(".", ","),
    "no header, a title": "Second try\nRate,8\n" + CLEAN.partition("\n")[2],
    "units twice": table("time (s),q1 (rad),q2 (rad)\ns,rad,rad"),
    "beside Euler angles": table("time,q1,q2,ee_x,ee_y,ee_z,ee_rot_x", values=np.c_[Q, Q, Q]),
    "numbers for a header": table("0,1,2"),
    "opensim": "Coordinates\nversion=1\nnRows=4\nnColumns=3\ninDegrees=yes\n\n"
    "Units are S.I. units (second, meters, Newtons, ...)\nendheader\n"
    + table("time,shoulder,elbow", values=np.degrees(Q)).replace(",", "\t  "),
    "opensim in radians": "inDegrees=no\nendheader\n"
    + table("time,/jointset/a/shoulder/value,/jointset/b/elbow/value").replace(",", "\t"),
    "semicolons": CLEAN.replace(",", ";").replace(".", ","),
    "tabs": CLEAN.replace(",", "\t"),
    "spaces": CLEAN.replace(",", "   "),
    "padded": CLEAN.replace(",", " , "),
    "quoted commas": "\n".join(
        '"' + row.replace(",", '"|"').replace(".", ",").replace("|", ",") + '"' for row in CLEAN.split()
    ),
    "mark and crlf": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "empty rows": CLEAN.replace("\n", "\n\n,,\n"),
    "title": "Left arm, second try\nRate,8\nExported 2024-01-31 10:00\n\n" + CLEAN,
    "savetxt": "# " + CLEAN.replace(",", " "),
    "comment": CLEAN.replace("\n0.25", "\n# paused\n0.25"),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "cut short": CLEAN + "0.625,1.7",
    "repeated stamp": CLEAN + "0.5,1.5,0.25\n",
    "nanoseconds": table(clock=[1486559106139644064 + int(t * 1e9) for t in TIME]),
    "milliseconds": table(clock=[1486559106139 + int(t * 1e3) for t in TIME]),
    "unix seconds": table(clock=[f"1486559106.{int(t * 1e3) + 139}644064" for t in TIME]),
    "sec and nanosec": table("sec,nanosec,q1,q2", [f"7,{int(t * 1e9)}" for t in TIME]),
    "across midnight": table(clock=[(START + timedelta(seconds=t)).isoformat() + "Z" for t in TIME]),
    "local date": table(clock=[f"01/02/2024 10:00:{t:06.3f}" for t in TIME]),
    "long form": "time,joint,position\n"
    + "".join(f"{t},elbow,{b}\n{t},shoulder,{a}\n" for t, (a, b) in zip(TIME, Q, strict=True)),
    "plotjuggler": table("__time,/joint_states/shoulder/position,/joint_states/elbow/position") + "0.6,,\n",
    "plotjuggler arrays": table(
        "__time,/js/name.0,/js/name.1,/js/position.0,/js/position.1",
        [f"{t},elbow,shoulder" for t in TIME],
        Q[:, ::-1],
    ),
}


@pytest.mark.parametrize("form", SAME)
def test_every_form_gives_the_clean_result(read, form):
    demonstration = read(SAME[form])
    assert demonstration.names == ("shoulder", "elbow")
    assert_allclose(demonstration.time, TIME, atol=1e-12)
    assert_allclose(demonstration.positions, Q, atol=1e-14)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-8", "utf-8-sig"])
def test_text_as_excel_saves_it(read, encoding):
    text = table("Time [µs],épaule [°],coude [°]", TIME * 1e6, np.degrees(Q)).replace("\n", "\r\n")
    demonstration = read(text.encode(encoding), chain(["épaule", "coude"]))
    assert_allclose(np.c_[demonstration.time, demonstration.positions], np.c_[TIME, Q])


def test_utf_8_is_never_taken_for_windows_1252(read):
    assert read(table("time,廓滥剂肪廓,肘"), chain(["廓滥剂肪廓", "肘"])).names == ("廓滥剂肪廓", "肘")


def test_a_table_without_a_clock_takes_a_rate(read):
    assert_array_equal(read(table(""), rate=8).time, TIME)  # its own clock agrees
    rows = "".join(f"{a},{b}\n" for a, b in Q)
    counted = table("t,q1,q2", range(4))
    for text, options in ("q1,q2\n" + rows, {}), (rows, {}), (counted, {}), (table(""), {"position": "2,3"}):
        demonstration = read(text, rate=20, **options)
        assert_array_equal(np.c_[demonstration.time, demonstration.positions], np.c_[np.arange(4) / 20, Q])


REFUSED = {
    "no rows of numbers": "time,q1,q2\n",
    "4 columns have no names": table("", values=np.c_[Q, TIME]),
    "line 3 is NaN or empty": CLEAN.replace("0.75", "nan"),
    "line 4 is NaN or empty": CLEAN.replace("-0.5", ""),
    "line 3 is NaN or empty, or infinite": CLEAN.replace("0.75", "inf"),
    "Line 3 has 'oops'": CLEAN.replace("0.75", "oops"),
    "Line 3 has '0_75'": CLEAN.replace("0.75", "0_75"),
    "Line 3 has 4 cells": CLEAN.replace("0.75", "0,75"),
    "backwards at line 4": table(clock=[0, 0.2, 0.1, 0.3]),
    "line 3 is '#DIV/0!'": CLEAN.replace("0.125", "#DIV/0!"),
    "stands still": table(clock=[0, 0, 0, 0]),
    "--time-unit": table(clock=[0, 10, 20, 30]),
    "one decimal mark": CLEAN.replace(",", ";").replace("0.75", "1,234"),
    "dates change": table(clock=["01/02/2024 23:59:59"] + [f"02/02/2024 00:00:0{s}" for s in range(3)]),
    "no time column": table("frame,q1,q2"),
    "time could be time, stamp": table("time,stamp,q1,q2", values=np.c_[TIME, Q]),
    r"pos_meas\{n\} or pos_cmd\{n\}": table("time,pos_meas1,pos_meas2,pos_cmd1,pos_cmd2", values=np.c_[Q, Q]),
    "are both 'q1'": table("time,q1,q2,q1", values=np.c_[Q, TIME]),
    "may lack elbow": table("time,q1", values=Q[:, :1]),
    "a joint is missing": table("time,q1,q3"),
    "no columns for shoulder.position": table("time,x,y"),
    "unit of 'q1 .ticks.' is unknown": table("time,q1 [ticks],q2 [ticks]"),
    "not text": bytes(range(256)),
    "fewer than two samples": table(clock=TIME[:1], values=Q[:1]),
}


@pytest.mark.parametrize("cause", REFUSED)
def test_refusals_name_their_cause(read, cause):
    with pytest.raises(InputError, match=cause):
        read(REFUSED[cause])


def test_missing_file_and_too_many_samples(read, tmp_path, monkeypatch):
    with pytest.raises(InputError, match="No such file"):
        read_demonstration(tmp_path / "absent.csv", ARM)
    monkeypatch.setattr(samples, "MAX_SAMPLES", 3)
    with pytest.raises(InputError, match="limit of 3 samples"):
        read(CLEAN)


def test_once_a_pattern_is_given_only_those_given_are_read(read):
    text = table("time,a0,a1,vel1,vel2,m_elbow,m_shoulder", values=np.c_[Q, 2 * Q, 3 * Q])
    assert read(text, position="a{i}").velocities is None
    demonstration = read(text, position="a1,a0", velocity="vel{n}", effort="m_{joint}")
    assert_array_equal(demonstration.positions, Q[:, ::-1])
    assert_array_equal(demonstration.velocities, 2 * Q)
    assert_array_equal(demonstration.controls, 3 * Q[:, ::-1])
    with pytest.raises(InputError, match="does not find a column"):
        read(text, position="a{n}x")
    with pytest.raises(InputError, match="Add --position"):
        read(text, velocity="vel{n}")


def test_degrees_apply_to_angles_and_their_rates_alone(read):
    robot = Robot(urdf(limb("turn", "base"), limb("slide", "turn", "prismatic")))
    demonstration = read(table("t,q1,q2,qd1,qd2,tau1,tau2", values=np.c_[Q, Q, Q]), robot, angle_unit="deg")
    assert_allclose(demonstration.positions, Q * [np.pi / 180, 1])
    assert_allclose(demonstration.velocities, Q * [np.pi / 180, 1])
    assert_array_equal(demonstration.controls, Q)
    assert_allclose(read(SAME["degrees"], angle_unit="deg").positions, Q)


def test_numbered_columns_are_never_matched_by_a_guess(read):
    with pytest.raises(InputError, match="but not joint_0"):
        read(table("time,joint_0,joint_1"), chain(["joint_1", "joint_2"]))
    gripper = chain(["shoulder", "elbow", "finger"])
    assert read(CLEAN, gripper).names == ("shoulder", "elbow")
    with pytest.raises(InputError, match="2 columns"):  # shoulder and elbow, or shoulder and finger?
        read(CLEAN, gripper.replace(locked={"elbow": 0}))
    assert_array_equal(read(CLEAN, ARM.replace(locked={"shoulder": 0})).positions, Q[:, 1:])


def test_window_includes_its_ends_up_to_rounding(read):
    clock = np.cumsum(np.full(10, 0.1)) + 5
    demonstration = read(table(clock=clock, values=np.c_[clock, clock]), window=(0.3, 0.7))
    assert_allclose(demonstration.time, [0, 0.1, 0.2, 0.3, 0.4], atol=1e-12)
    assert demonstration.positions[0, 0] == clock[3] and not demonstration.trim
    with pytest.raises(InputError, match=r"within 0:0\.5"):
        read(CLEAN, window=(2, 3))


def test_wrapped_angles_are_made_continuous(read):
    clock = np.linspace(0, 5, 60)
    angles = np.c_[2.5 * clock, -clock]
    demonstration = read(table(clock=clock, values=(angles + np.pi) % (2 * np.pi) - np.pi))
    assert_allclose(demonstration.positions, angles, atol=1e-12)


def test_rostopic_rows_are_matched_by_their_own_names(read):
    header = "%time,field.header.seq,field.header.stamp,field.header.frame_id,field.name0,field.position0\n"
    rows = [
        f"{10**18 + n},0,{int(t * 1e9)},,{'finger,0.1' if n == 0 else ''}" for n, t in enumerate(TIME[:1])
    ]
    for n, (t, (a, b)) in enumerate(zip(TIME, Q, strict=True)):
        rows.append(
            f"{10**18},0,{int(t * 1e9)},,"
            + (f"elbow,shoulder,{b},{a}" if n % 2 else f"shoulder,elbow,{a},{b}")
        )
    demonstration = read(header + "\n".join(rows))
    assert_array_equal(demonstration.positions, Q)
    assert_allclose(demonstration.time, TIME)


@pytest.mark.parametrize(
    ("system", "last"),
    [
        (ARM, "elbow.effort"),
        (Robot(chain_urdf(["shoulder", "elbow"]), actuated=["elbow"]), "elbow.effort"),
        (chain(inertial=""), "elbow.acceleration"),
        (ARM.replace(drive="acceleration"), "elbow.effort"),
        (chain(["=a,b", "q(2)"]), "q(2).effort"),
        (point_mass(), "u2"),
    ],
)
def test_written_motions_come_back_exactly(tmp_path, system, last):
    random = np.random.default_rng(0)
    time = np.r_[0, np.cumsum(random.uniform(0.01, 0.1, 9))]
    motion = Motion(
        time, random.uniform(-1, 1, (10, system.state_size)), random.normal(size=(9, system.control_size))
    )
    write_motion(tmp_path / "m.csv", system, motion)
    header, *rows = csv.reader((tmp_path / "m.csv").read_text().splitlines())
    assert header[-1] == last and not any(label.startswith("=") for label in header)
    again = read_motion(tmp_path / "m.csv", system)
    for field in ("time", "states", "controls"):
        assert_array_equal(getattr(again, field), getattr(motion, field))
    if system.control_size == 1:
        assert {row[header.index("shoulder.effort")] for row in rows} == {"0.0"}
        assert rows[-1][-1] == rows[-2][-1]


def test_a_refused_write_keeps_the_file(tmp_path):
    (tmp_path / "m.xlsx").write_text("kept")
    with pytest.raises(InputError, match="format is unknown"):
        write_motion(tmp_path / "m.xlsx", ARM, swing(ARM))
    assert (tmp_path / "m.xlsx").read_text() == "kept"


def test_the_trajectory_csv_needs_no_heavy_library(tmp_path):
    write_motion(tmp_path / "m.csv", ARM, swing(ARM))
    script = (
        "import sys, ioc_imitation.cli.options; assert 'numpy' not in sys.modules;"
        "from ioc_imitation import read_motion; from ioc_imitation.systems import BUILTIN_SYSTEMS as B;"
        "read_motion(sys.argv[1], B['two-link']());"
        "print([name for name in ('pandas', 'rosbags', 'xacro', 'scipy.io') if name in sys.modules])"
    )
    assert subprocess.check_output([sys.executable, "-c", script, tmp_path / "m.csv"], text=True) == "[]\n"


def test_public_acrobot_tables(data):
    robot = Robot.from_urdf(data / "acrobot-plan/double_pendulum.urdf", actuated=["elbow"])
    plan = read_demonstration(data / "acrobot-plan/trajectory.csv", robot)
    raw = np.loadtxt(data / "acrobot-plan/trajectory.csv", delimiter=",", skiprows=1)
    assert_array_equal(
        np.c_[plan.time, plan.positions, plan.velocities, plan.controls], raw[:, [0, 1, 2, 3, 4, 6]]
    )
    with pytest.raises(InputError, match=r"--position 'pos_meas\{n\}'"):
        read_demonstration(data / "acrobot-hardware/experiment01.csv", robot)
