import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from robot_builders import chain, limb, urdf, write_bag

from ioc_imitation import InputError, Robot, read_demonstration
from ioc_imitation.demonstrations.matching import match

ARM = chain()
SLIDE = '<limit lower="0" upper="0.04" effort="50" velocity="1"/>'
HANDED = Robot(
    urdf(limb("shoulder", "base"), limb("elbow", "shoulder"), limb("finger", "elbow", "prismatic", SLIDE))
)
T = np.arange(101) / 50
Q = np.c_[0.3 + np.sin(T), np.cos(T)]
JOINTS = {"time": T, "shoulder": Q[:, 0], "elbow": Q[:, 1]}
WIDTH = np.interp(T, [0.9, 1.1], [0.04, 0.01])
POSE = np.c_[T, 2 * T, 1 + 0 * T, 0 * T, 0 * T, np.sin(T), np.cos(T)]
AXES = ["x", "y", "z", "qx", "qy", "qz", "qw"]


@pytest.fixture
def read(tmp_path):
    def from_csv(columns, robot=ARM, **options):
        pd.DataFrame(columns).to_csv(tmp_path / "take.csv", index=False)
        return read_demonstration(tmp_path / "take.csv", robot, **options)

    return from_csv


def test_a_finger_that_moves_is_the_gripper_and_no_joint_of_the_arm(read):
    shown = read(JOINTS | {"finger": WIDTH}, HANDED)
    assert (shown.names, shown.gripper_name) == (("shoulder", "elbow"), "finger")
    assert_allclose(shown.gripper, WIDTH)
    assert match(HANDED, [shown])[0].locked == {"finger": 0.04}
    for unmoved in (
        read(JOINTS | {"finger": WIDTH}, HANDED, gripper="none"),
        read(JOINTS | {"finger": 0.02}, HANDED),
    ):
        assert unmoved.gripper is None and unmoved.names == HANDED.joints


def test_a_column_is_the_gripper_by_its_name_or_by_choice(read):
    others = {"gripper_velocity": np.sin(9 * T), "gripper_cmd": np.cos(7 * T)}
    columns = JOINTS | others | {"Gripper width": WIDTH, "suction": 1.0 * (T > 1)}
    assert read(columns).gripper_name == "Gripper width"
    assert_array_equal(read(columns, gripper="suction").gripper, T > 1)
    with pytest.raises(InputError, match="no joint or column 'claw'"):
        read(columns, gripper="claw")
    with pytest.raises(InputError, match="could be left_gripper, right_gripper"):
        read(JOINTS | {"left_gripper": WIDTH, "right_gripper": np.sin(9 * T)})


def test_objects_and_the_gripper_keep_step_through_a_window(read):
    box = {f"Box.{axis}": series for axis, series in zip(AXES, POSE.T, strict=True)}
    cup = {f"cup_{axis} [mm]": 1000 * series for axis, series in zip("xyz", POSE.T, strict=False)}
    others = {f"{name}.{axis}": T for name in ("force", "hand") for axis in "xyz"}
    shown = read(JOINTS | box | cup | others | {"gripper": WIDTH}, window=(0.5, 1.5))
    assert list(shown.objects) == ["Box", "cup"] and shown.hand is None
    assert_allclose(shown.objects["Box"], POSE[25:76], atol=1e-12)
    assert_allclose(shown.take(slice(5, 9)).objects["cup"], POSE[30:34, :3])
    assert_allclose(shown.take(slice(20, 30)).gripper, WIDTH[45:55])


@pytest.mark.parametrize("prefix", ["", "hand.", "ee_"])
def test_hand_poses_need_no_joints_and_no_clock_and_may_flip_their_sign(read, prefix):
    flipped = POSE * np.where((np.arange(101) % 3 == 1)[:, None] & (np.arange(7) > 2), -1, 1)
    shown = read({prefix + AXES[axis]: flipped[:, axis] for axis in (0, 1, 2, 6, 3, 4, 5)}, rate=50)
    assert shown.positions.shape == (101, 0) and not shown.objects
    assert_allclose(shown.time, T)
    assert_allclose(shown.hand, POSE, atol=1e-12)


def test_a_gripper_that_publishes_briefly_is_held_and_crops_nothing(tmp_path):
    stamps = 10**18 + np.arange(101) * 20_000_000
    arm = [
        ("/js", at, {"name": ["shoulder", "elbow"], "position": q}) for at, q in zip(stamps, Q, strict=True)
    ]
    late = [("/js", stamps[row] + 1, {"name": ["finger"], "position": [WIDTH[row]]}) for row in range(44, 57)]
    bag = write_bag(tmp_path / "bag", sorted(arm + late, key=lambda each: each[1]))
    for robot in ARM, HANDED:
        shown = read_demonstration(bag, robot)
        assert_allclose(shown.positions, Q)
        assert_allclose(shown.gripper, WIDTH, atol=1e-6)
