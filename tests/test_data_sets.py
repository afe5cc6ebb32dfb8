"""LeRobot, HDF5, Parquet and Excel, and sources of many episodes."""

import json
import zipfile

import h5py
import numpy as np
import openpyxl
import pandas as pd
import pytest
from data_sets import write_lerobot, write_mat73, write_robomimic
from numpy.testing import assert_allclose
from robot_builders import chain, limb, urdf

from ioc_imitation import InputError, Robot, inspect, read_demonstration, read_demonstrations
from ioc_imitation.cli import main
from ioc_imitation.formats import samples, workbooks

LOW, HIGH = np.array([-1.9, -1.0, -0.2]), np.array([1.9, 2.6, 1.7])
LIMITS = [
    f'<limit lower="{a}" upper="{b}" effort="500" velocity="9"/>' for a, b in zip(LOW, HIGH, strict=True)
]
JOINTS = ["joint1", "joint2", "gripper"]
SERVO_ARM = Robot(
    urdf(*(limb(j, p, extra=e) for j, p, e in zip(JOINTS, ["base", *JOINTS], LIMITS, strict=False)))
)
NAMES = ["joint_1.pos", "joint_2.pos", "gripper.pos"]
ARM = chain()


def motion(number, joints=2):
    time = np.arange(60 + number) / 30
    return 0.2 + np.sin(np.outer(time, 1 + 0.2 * np.arange(joints)) + 0.1 * number) * 0.7


def opening(number):
    return np.interp(np.arange(60 + number), [25, 35], [80, 10])


def lerobot(folder, unit, version=3, names=NAMES, numbers=(0, 2, 7)):
    """Write angles as a servo with 2,400 and 2,700 counts in its ranges reports them."""

    def state(q):
        share, counts = (q - LOW[:2]) / (HIGH - LOW)[:2], np.array([2400, 2700])
        return {
            "rad": q,
            "deg": np.round(q / (2 * np.pi) * 4095) * 360 / 4095,
            "normalised": np.round(share * counts) / counts * 200 - 100,
            "smooth": share * 100 - 50,
        }[unit]

    return write_lerobot(folder, {n: np.c_[state(motion(n)), opening(n)] for n in numbers}, names, version)


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize("unit", ["deg", "normalised"])
def test_lerobot_is_read_in_the_unit_that_its_values_show(tmp_path, version, unit):
    read = read_demonstrations(lerobot(tmp_path, unit, version), SERVO_ARM)
    assert f"--angle-unit {unit}" in read[0].notes[0]
    for number, each in zip((0, 2, 7), read, strict=True):
        assert each.source.endswith(f"(episode {number})") and each.names == ("joint1", "joint2")
        assert_allclose(each.time, np.arange(60 + number) / 30, atol=1e-6)
        assert_allclose(each.positions, motion(number), atol=8e-4)  # half a count
        assert_allclose(each.gripper, LOW[2] + opening(number) / 100 * 1.9, atol=1e-6)


def test_where_the_values_do_not_show_the_unit_both_are_named(tmp_path):
    folder = lerobot(tmp_path, "smooth")
    with pytest.raises(InputError, match=r"--angle-unit deg .* --angle-unit normalised"):
        read_demonstrations(folder, SERVO_ARM)
    read = read_demonstration(folder, SERVO_ARM, angle_unit="normalised", episodes=2)
    assert_allclose(read.positions, (motion(2) + (LOW + HIGH)[:2] / 2) / 2, atol=1e-6)


@pytest.mark.parametrize(
    ("names", "options"),
    [
        (["shoulder", "elbow", "gripper"], {}),
        ({"motors": ["main_shoulder", "main_elbow", "main_gripper"]}, {}),
        (["pan.pos", "flex.pos", "gripper.pos"], {"position": "observation.state"}),
        (["motor_0", "motor_1", "gripper"], {}),
    ],
)
def test_lerobots_names_in_other_spellings(tmp_path, names, options):
    read = read_demonstration(lerobot(tmp_path, "rad", 2, names), ARM, episodes="7", **options)
    assert_allclose(np.c_[read.positions, read.gripper], np.c_[motion(7), opening(7)], atol=1e-5)


def test_names_that_do_not_match_are_not_guessed(tmp_path):
    folder = lerobot(tmp_path, "rad", names=["pan.pos", "elbow_flex.pos", "gripper.pos"])
    with pytest.raises(InputError, match=r"--position observation\.state"):
        read_demonstrations(folder, chain(["Rotation", "Pitch"]))


def test_the_gripper_may_be_named_by_its_column(tmp_path):
    read = read_demonstration(lerobot(tmp_path, "deg"), SERVO_ARM, gripper="gripper.pos", episodes=0)
    assert read.names == ("joint1", "joint2")
    assert_allclose(read.gripper, opening(0))


@pytest.mark.parametrize("version", [2, 3])
def test_episodes_are_chosen_by_their_numbers(tmp_path, version):
    folder = lerobot(tmp_path, "deg", version, numbers=range(8))
    assert [len(each.time) for each in read_demonstrations(folder, SERVO_ARM, episodes="0,2,5-7")] == [
        60,
        62,
        65,
        66,
        67,
    ]
    for options, cause in [
        ({"episodes": "3,9"}, "no episode 9"),
        ({"episodes": "20"}, "no episode 20"),
        ({"episodes": "5-2"}, "no list"),
        ({}, "holds 8 episodes"),
    ]:
        with pytest.raises(InputError, match=cause):
            read_demonstration(folder, SERVO_ARM, **options)
    assert read_demonstrations(next(folder.rglob("*.parquet")), SERVO_ARM)[0].gripper_name == "gripper"


@pytest.mark.parametrize("joints", [2, 3, 7])
def test_robomimic(tmp_path, joints):
    robot = chain([f"a{n}x" for n in range(joints)])
    path = write_robomimic(
        tmp_path / "low_dim.hdf5", {n: (motion(n, joints), opening(n) / 1000) for n in (0, 2, 10)}
    )
    for number, each in zip((0, 2, 10), read_demonstrations(path, robot), strict=True):
        assert_allclose(each.time, np.arange(60 + number) / 20)
        assert_allclose(each.positions, motion(number, joints))
        assert_allclose(each.velocities, 20 * np.gradient(each.positions, axis=0))
        assert_allclose(each.gripper, opening(number) / 2000)
    assert len(read_demonstration(path, robot, episodes=[10], rate=20).time) == 70
    with pytest.raises(InputError, match="clock of its own, at 20 Hz"):
        read_demonstrations(path, robot, rate=50)


def test_aloha(tmp_path):
    q, still = motion(0, 12), np.ones(60)
    with h5py.File(path := tmp_path / "episode_0.hdf5", "w") as file:
        file["observations/qpos"] = np.c_[q[:, :6], still, q[:, 6:], opening(0) / 100]
        file["observations/qvel"] = file["action"] = np.zeros((60, 14))
        file.create_dataset("observations/images/cam_high", (60, 480, 640, 3), "uint8")
    sides = [[f"{side}_{n}" for n in "abcdef"] for side in ("right", "left")]
    both = Robot(urdf(*(limb(j, p) for side in sides for j, p in zip(side, ["base", *side], strict=False))))
    with pytest.raises(InputError, match="--rate"):
        read_demonstration(path, both)
    read = read_demonstration(path, both, rate=50)
    assert_allclose(read.positions[:, [read.names.index(j) for j in sides[1] + sides[0]]], q)
    one = chain(list("abcdef"))
    with pytest.raises(InputError, match=r"left_\{joint\} or .*right_\{joint\}"):
        read_demonstration(path, one, rate=50)
    assert read_demonstration(path, one, rate=50, position="observations.qpos.left_{joint}").gripper is None
    right = read_demonstration(path, one, rate=50, position="observations.qpos.right_{joint}")
    assert_allclose(
        np.c_[right.time, right.positions, right.gripper],
        np.c_[np.arange(60) / 50, q[:, 6:], opening(0) / 100],
    )


T, Q = np.arange(60) / 30, motion(0)
FRAME = pd.DataFrame({"time": T, "elbow": Q[:, 1], "shoulder": Q[:, 0]})


def named_arrays(path):
    with h5py.File(path, "w") as file:
        file["q"] = Q[:, ::-1]
        file.attrs.update(fps=30, joint_names=["elbow", "shoulder"])


def compound(path):
    with h5py.File(path, "w") as file:
        file["log"] = FRAME.to_records(index=False)


def workbook(path):
    book = openpyxl.Workbook()
    book.active.append(["Operator", "trial"])
    book.active.append(["A", 3])
    sheet = book.create_sheet("Log")
    for row in [
        ["Left arm"],
        [],
        ["Time (ms)", "Shoulder [°]", "Elbow [°]", "remark"],
        *np.c_[1000 * T, np.degrees(Q)].tolist(),
    ]:
        sheet.append(row)
    book.save(path)


FILES = {
    "flat.parquet": FRAME.to_parquet,
    "indexed.parquet": FRAME.set_index("time").to_parquet,
    "lists.parquet": pd.DataFrame(
        {
            "stamp": pd.to_datetime(T, unit="s"),
            "name": [["elbow", "shoulder"]] * 60,
            "position": list(Q[:, ::-1]),
        }
    ).to_parquet,
    "named.h5": named_arrays,
    "compound.h5": compound,
    "new.mat": lambda path: write_mat73(path, {"t": T[:, None], "q": Q[:, ::-1]}, ["elbow", "shoulder"]),
    "book.xlsx": workbook,
}


@pytest.mark.parametrize("name", FILES)
def test_one_motion_in_each_kind_of_file(tmp_path, name):
    FILES[name](tmp_path / name)
    read = read_demonstration(tmp_path / name, ARM)
    assert_allclose(np.c_[read.time, read.positions], np.c_[T, Q], atol=1e-8)
    content = (tmp_path / name).read_bytes()
    (tmp_path / name).write_bytes(content[: len(content) // 2])
    with pytest.raises(InputError, match="no readable"):
        read_demonstration(tmp_path / name, ARM)


@pytest.mark.parametrize("name", FILES)
def test_each_kind_of_file_keeps_to_the_limits(tmp_path, monkeypatch, name):
    FILES[name](tmp_path / name)
    monkeypatch.setattr(samples, "MAX_SAMPLES", 50)
    with pytest.raises(InputError, match="limit of 50 samples"):
        read_demonstration(tmp_path / name, ARM)


def test_small_files_that_unpack_past_the_limits_are_not_unpacked(tmp_path, monkeypatch):
    with h5py.File(tmp_path / "huge.h5", "w") as file:
        file.create_dataset("q", (10**11, 2), float, compression="gzip")
    with pytest.raises(InputError, match="limit of 5,000,000 samples"):
        read_demonstration(tmp_path / "huge.h5", ARM, rate=50)
    monkeypatch.setattr(workbooks, "MAX_WORKBOOK_BYTES", 10**6)
    with zipfile.ZipFile(tmp_path / "huge.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/worksheets/sheet1.xml", " " * 2_000_000)
    with pytest.raises(InputError, match="past the limit"):
        read_demonstration(tmp_path / "huge.xlsx", ARM)


def test_a_column_of_episodes_splits_a_table(tmp_path):
    pd.concat([FRAME.assign(episode="b"), FRAME[:40].assign(episode="a")]).to_csv(
        tmp_path / "all.csv", index=False
    )
    assert [each.samples for each in inspect(ARM, tmp_path / "all.csv").recordings] == [60, 40]


def test_every_command_takes_a_source_of_many_episodes(tmp_path, capsys):
    phase = np.linspace(0, 1, 31)[:, None]
    ease = phase**3 * (10 - 15 * phase + 6 * phase**2)
    reaches = {n: np.array([0.5, 0.1 * n]) * (1 - ease) + np.array([-0.4, 0.9]) * ease for n in range(4)}
    folder = str(write_lerobot(tmp_path / "tasks/reach", reaches, ["shoulder.pos", "elbow.pos"]))

    def run(*words):
        assert main([str(word) for word in words]) == 0
        return capsys.readouterr().out

    assert "The other 3 episodes" in run("inspect", "two-link", "--angle-unit", "rad", folder)
    run("show", "two-link", folder, "--episodes", "1,3", "-o", tmp_path / "scene.html")
    assert "reach (episode 3)" in (tmp_path / "scene.html").read_text()
    chosen = ["--episodes", "0-2"]
    assert json.loads(run("learn", "two-link", folder, *chosen, "-o", tmp_path / "c.json", "--json"))
    assert "3 imitated" in run("batch", "two-link", tmp_path / "tasks", *chosen, "--out", tmp_path / "out")
