"""How the imitating node runs a skill, on a simulated clock and without rclpy."""

from concurrent.futures import Future
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from test_ros_logic import DEFAULTS, Cell
from test_skills import ARM, PERSON, picks, poses

from ioc_imitation import InputError, learn
from ioc_imitation.ros.goals import Goal
from ioc_imitation.ros.settings import ImitateSettings
from ioc_imitation.ros.skills import SkillImitator


@pytest.fixture(scope="module")
def skill():
    return learn(ARM, picks(1)).cost


class Bench(Cell):
    """Also the gripper's controller, which answers at once with the next of its `results`."""

    def __init__(self, skill, *results):
        super().__init__(skill, PERSON.home, ARM.joints[:5])
        self.results, self.commands, self.ready = list(results), [], True
        self.imitator = SkillImitator(
            skill, lambda sent: self.arm.receive(sent.to_dict(), self.now), lambda _: None, self
        )
        self.run(0.3)

    def is_ready(self):
        return self.ready

    def send(self, position, effort):
        self.commands.append((position, poses(self.imitator.robot, self.positions)[0, :3, 3]))
        response, result, (status, stalled) = Future(), Future(), self.results.pop(0)
        response.set_result(SimpleNamespace(accepted=True, get_result_async=lambda: result))
        if status:
            result.set_result(SimpleNamespace(status=status, result=SimpleNamespace(stalled=stalled)))
        return Goal(response, lambda: None)


DONE, STALLED, ABORTED, SILENT = (4, False), (6, True), (6, False), (None, False)


def stamped(parent, position, quaternion=(0, 0, 0, 1)):
    header = SimpleNamespace(frame_id=parent, stamp=SimpleNamespace(sec=100, nanosec=0))
    return (
        header,
        SimpleNamespace(**dict(zip("xyz", position, strict=True))),
        SimpleNamespace(**dict(zip("xyzw", quaternion, strict=True))),
    )


def transform(child, *given):
    header, translation, rotation = stamped(*given)
    own = SimpleNamespace(translation=translation, rotation=rotation)
    return SimpleNamespace(transforms=[SimpleNamespace(header=header, child_frame_id=child, transform=own)])


def test_the_gripper_acts_at_the_places_between_the_arms_trajectories(skill):
    cell, down = Bench(skill, DONE, STALLED, DONE), (0, 1, 0, 0)
    cell.imitator.places.hear_transforms(transform("camera", "base", (0.5, 0, 0.5)), np.inf)
    cell.imitator.places.hear_transforms(transform("seen", "camera", (-0.1, 0.2, -0.47), down), cell.now)
    header, position, orientation = stamped("camera", (0, -0.1, -0.45), down)
    pose = SimpleNamespace(position=position, orientation=orientation)
    cell.imitator.places.hear_pose("release", SimpleNamespace(header=header, pose=pose))
    cell.plan(speed=1, places=(("grasp", "seen"),))
    assert cell.execute().startswith("executing")
    [verdict] = cell.run(14)
    assert verdict.startswith("followed")
    positions, points = zip(*cell.commands, strict=True)
    assert positions == pytest.approx([0.04, 0.015, 0.04], abs=1e-3)
    assert_allclose(points[1:], [[0.4, 0.2, 0.03], [0.5, -0.1, 0.05]], atol=1e-3)
    assert [each["joint_names"] for each in cell.arm.received] == [list(ARM.joints[:5])] * 3
    with pytest.raises(InputError, match="seen was last heard of"):
        cell.plan(places=(("grasp", "seen"),))


@pytest.mark.parametrize("result", [ABORTED, SILENT])
def test_the_arm_stays_if_the_grasp_fails(skill, result):
    cell = Bench(skill, DONE, result)
    cell.plan(speed=1)
    cell.execute()
    [verdict] = cell.run(10)
    assert verdict.startswith("failed: The gripper")
    assert len(cell.arm.received) == 1
    assert not cell.imitator.executing


def test_a_stop_ends_the_whole_task(skill):
    cell = Bench(skill, DONE, DONE)
    cell.plan(speed=1)
    cell.execute()
    cell.run(1)
    assert cell.imitator.stop(cell.now).startswith("stopped: braking")
    assert not cell.run(5)
    assert (len(cell.commands), len(cell.arm.received)) == (1, 2)


def test_what_the_node_cannot_run_is_refused_before_anything_moves(skill):
    cell = Bench(skill)
    for settings, words in (
        ({"places": (("grasp", "unseen"),)}, "no sound pose or TF frame 'unseen'"),
        ({"joints": ARM.joints}, "names the gripper's finger"),
    ):
        with pytest.raises(InputError, match=words):
            cell.plan(**settings)
    cell.plan()
    cell.ready = False
    with pytest.raises(InputError, match="Nothing serves the gripper's action"):
        cell.execute()
    assert not cell.arm.received
    with pytest.raises(InputError, match="gripper_positions"):
        Bench(replace(skill, gripper="open")).plan()
    read = ImitateSettings.read({"places": "box=seen bin=0.4,-0.2,0"}.get)
    assert read == replace(DEFAULTS, places=(("box", "seen"), ("bin", (0.4, -0.2, 0))))
