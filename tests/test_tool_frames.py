"""The default hand, the gripper's joints and soft limits, on the layouts of common arms."""

import numpy as np
import pytest
from arms import reaching
from robot_builders import LIMIT, chain_urdf, limb, urdf

from ioc_imitation import Cost, Demonstration, Robot, imitate, learn


def arm(joints, *parts):
    """An arm that ends in `wrist_link`, with parts as (joint, type, parent, link, x[, leader])."""
    text = chain_urdf([*(f"j{n}" for n in range(1, joints)), "wrist"]).removesuffix("</robot>")
    for joint, kind, parent, link, x, *leader in parts:
        text += (
            f'<joint name="{joint}" type="{kind}"><parent link="{parent}"/><child link="{link}"/>'
            f'<origin xyz="{x} 0 0"/><axis xyz="0 1 0"/>{LIMIT}'
            + "".join(f'<mimic joint="{each}"/>' for each in leader)
            + f'</joint><link name="{link}"/>'
        )
    return text + "</robot>"


def fixed(link, x, parent="wrist_link"):
    return f"{link}_joint", "fixed", parent, link, x


FINGERS = [
    ("finger_joint1", "prismatic", "hand", "leftfinger", 0.058),
    ("finger_joint2", "prismatic", "hand", "rightfinger", 0.058, "finger_joint1"),
]
LAYOUTS = {
    "Franka": (
        arm(7, fixed("hand", 0.1), fixed("hand_tcp", 0.1, "hand"), *FINGERS), "hand_tcp", ["finger_joint1"],
    ),
    "Franka without a centre": (
        arm(7, fixed("link8", 0.1), fixed("hand", 0, "link8"), *FINGERS), "hand", ["finger_joint1"],
    ),
    "SO-101": (
        arm(5, fixed("gripper_frame_link", 0.1), ("gripper", "revolute", "wrist_link", "moving_jaw", 0.03)),
        "gripper_frame_link", ["gripper"],
    ),
    "SO-101 with numbered joints": (
        arm(5, fixed("gripperframe", 0.1), ("6", "revolute", "wrist_link", "moving_jaw", 0.2)),
        "gripperframe", ["6"],
    ),
    "WidowX": (
        arm(
            6, fixed("fingers_link", 0.06), fixed("ee_gripper_link", 0.03, "fingers_link"),
            ("gripper", "continuous", "wrist_link", "gripper_prop_link", 0.05),
            ("left_finger", "prismatic", "fingers_link", "left_finger_link", 0),
            ("right_finger", "prismatic", "fingers_link", "right_finger_link", 0, "left_finger"),
        ),
        "ee_gripper_link", ["gripper", "left_finger"],
    ),
    "unnamed fingers": (
        arm(6, fixed("end", 0.1), *((f"j{n}", "prismatic", "wrist_link", f"l{n}", 0.13) for n in (7, 8))),
        "end", ["j7", "j8"],
    ),
    "a camera and fixed fingers": (
        arm(6, fixed("end", 0.1), fixed("camera", 0.2), fixed("finger_1", 0.15), fixed("finger_2", 0.15)),
        "end", [],
    ),
    "a wrist named after its gripper": (
        arm(4, ("gripper_roll", "revolute", "wrist_link", "hand", 0.1), *FINGERS), "hand", ["finger_joint1"],
    ),
    "one fingertip": (arm(2, fixed("fingertip", 0.1)), "fingertip", []),
}  # fmt: skip


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_hand_is_the_tool_frame_whether_the_gripper_is_free_or_locked(layout):
    text, hand, gripper = LAYOUTS[layout]
    for robot in Robot(text), Robot(text, locked=dict.fromkeys(gripper, 0.5)):
        assert (robot.hand, sorted(robot.gripper)) == (hand, gripper)


def test_limbs_and_a_robot_that_is_all_finger_have_no_gripper():
    limbs = [limb(f"{side}{n}", f"{side}{n - 1}" if n else "torso") for side in "lr" for n in range(2)]
    assert Robot(urdf(limb("torso", "base"), *limbs)).gripper == ()
    finger = Robot(chain_urdf(["finger_upper", "finger_lower"]))
    assert (finger.gripper, finger.hand) == ((), "finger_lower_link")


@pytest.mark.parametrize(
    ("file", "hand"),
    [
        ("robots/urdf/panda.urdf", "panda_hand_tcp"),
        ("robots/urdf/ur5_robot.urdf", "tool0"),
        ("robots/urdf/kinova.urdf", "j2s6s200_end_effector"),
        ("robots/urdf/baxter.urdf", "left_gripper"),
        ("logs/ros1-pr2/pr2.urdf", "l_gripper_tool_frame"),
    ],
)
def test_the_tool_frames_of_published_robots(data, file, hand):
    assert Robot.from_urdf(data / file).hand == hand


def test_a_saved_cost_keeps_the_hand_that_it_was_learned_with(tmp_path):
    robot = Robot(LAYOUTS["SO-101"][0], hand="moving_jaw")
    reaching(robot, [0], np.ones(18)).save(tmp_path / "cost.json")
    assert Cost.load(tmp_path / "cost.json").system.hand == "moving_jaw"


@pytest.mark.parametrize(
    ("soft", "limits"),
    [
        ('soft_lower_limit="-1" soft_upper_limit="9"', (-1, 7)),
        ('soft_upper_limit="2"', (-7, 2)),
        ('soft_lower_limit="0" soft_upper_limit="0"', (-7, 7)),
        ("", (-7, 7)),
    ],
)
def test_soft_limits_narrow_a_joints_range(soft, limits):
    robot = Robot(chain_urdf(["a", "b"], extra=f'{LIMIT}<safety_controller k_velocity="1" {soft}/>'))
    for each in robot, robot.replace(locked={"b": 0}):
        assert (each.lower[0], each.upper[0]) == limits


def test_soft_limits_bound_the_motion_of_a_saved_cost(tmp_path):
    safety = '<safety_controller k_velocity="1" soft_lower_limit="-1" soft_upper_limit="0.5"/>'
    robot = Robot(chain_urdf(["a"], extra=LIMIT + safety))
    reaching(robot, [2], [100, 1, 0.01], steps=30).save(tmp_path / "cost.json")
    assert imitate(Cost.load(tmp_path / "cost.json"), [0], [0]).states[:, 0].max() == pytest.approx(
        0.5, abs=2e-3
    )


def test_a_recording_may_pass_a_soft_limit_that_its_mimic_keeps():
    robot = Robot(
        chain_urdf(["a"], extra=LIMIT + '<safety_controller k_velocity="1" soft_upper_limit="0.9"/>')
    )
    time = np.linspace(0, 2, 60)
    cost = learn(robot, [Demonstration(time, np.sin(time[:, None] * np.pi / 2) ** 2)], jobs=1).cost
    assert cost.demonstrations[0].states[:, 0].max() == pytest.approx(0.9)
    assert 0.85 < imitate(cost).states[:, 0].max() <= 0.9
