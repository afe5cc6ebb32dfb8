"""What takes a skill or its motion: the demo, trajectory files, pages, `compare` and `Controller`."""

import json
import re

import mujoco
import numpy as np
import pytest
import yaml
from numpy.testing import assert_allclose
from rosbags.highlevel import AnyReader
from test_skills import ARM, picks

from ioc_imitation import Controller, Cost, InputError, compare, imitate
from ioc_imitation.baselines.stages import STAGE_BASELINES
from ioc_imitation.cli import main
from ioc_imitation.skills import frames


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    out = tmp_path_factory.mktemp("pick")
    assert main(["demo", "--pick", "--out", str(out)]) == 0
    return out


def test_the_demos_scene_has_the_places_and_a_finger_that_moves(folder):
    scene = json.loads(re.search(r'\{"base":.*"title":"five_link"\}', (folder / "scene.html").read_text())[0])
    assert {"grasp", "release", "demonstrations"} <= {
        each["label"].split(" at ")[0] for each in scene["props"]
    }
    finger = scene["motions"][0]["joints"][5]
    assert (finger[0], min(finger), finger[-1]) == pytest.approx((0.04, 0.02, 0.04), abs=1e-3)


def test_the_report_tells_the_task(folder):
    assert main(["explain", str(folder / "cost.json"), "-o", str(folder / "report.html")]) == 0
    page = (folder / "report.html").read_text()
    assert "<strong>grasp</strong>: at (" in page
    assert "following bin" in page
    skill = Cost.load(folder / "cost.json")
    errors = [1e3 * stage.error for stage in skill.stages]
    opening = page.partition("</header>")[0]
    assert "The grasp moves with the box, and the release moves with the bin." in opening
    assert f"{min(errors):.0f} to {max(errors):.0f} mm from the hand" in opening
    assert f"{skill.evidence['imitation_hand_error']['degrees']:.2g} degrees" in opening
    widest = float(re.search(r"and at most (\d+) mm", page)[1])
    assert widest == pytest.approx(1e3 * np.linalg.norm(skill.paths.std(0, ddof=1), axis=1).max(), rel=0.05)


def test_ros_files_keep_the_gripper_apart_and_the_arm_rests_while_it_moves(folder):
    for name in ("mimic.yaml", "mimic.mcap", "mimic.mcap"):
        assert main(["imitate", str(folder / "cost.json"), "-o", str(folder / name)]) == 0
    text = (folder / "mimic.yaml").read_text()
    assert yaml.safe_load(text)["joint_names"] == list(ARM.joints[:5])
    with AnyReader([folder / "mimic.mcap"]) as bag:
        found = {each.topic: bag.deserialize(raw, each.msgtype) for each, _, raw in bag.messages()}
    arm, gripper = found["/joint_trajectory"], found["/gripper_trajectory"]
    clock, times = (
        np.array([p.time_from_start.sec + 1e-9 * p.time_from_start.nanosec for p in each.points])
        for each in (arm, gripper)
    )
    assert gripper.joint_names == ["finger"]
    assert [each.positions[0] for each in gripper.points] == pytest.approx([0.04, 0.02, 0.02, 0.04], abs=1e-3)
    assert f"at {times[1]:.3f} s" in text
    for begin, end in times.reshape(-1, 2):
        assert (
            np.abs([each.velocities for each in arm.points])[(clock >= begin) & (clock <= end)].max() < 1e-5
        )


def test_the_controller_gives_torques_and_the_grippers_value(folder):
    skill = Cost.load(folder / "cost.json")
    controller = Controller(skill, gravity="included", rate=250, move={"box": (0.1, 0, 0)})
    plan = imitate(skill, move={"box": (0.1, 0, 0)})
    model = mujoco.MjModel.from_xml_string(ARM.urdf.replace('type="prismatic"', 'type="fixed"'))
    model.opt.timestep = 0.004
    model.opt.disableflags |= mujoco.mjtDisableBit.mjDSBL_CONTACT
    world, grasp = mujoco.MjData(model), plan.events[0]
    world.qpos[:] = plan.positions[0]
    assert controller.gripper == pytest.approx(0.04, abs=1e-3)
    for time in np.arange(0, grasp.end + 0.05, 0.004):
        world.qfrc_applied[:] = controller(np.r_[world.qpos, world.qvel], time)
        mujoco.mj_step(model, world)
    assert_allclose(world.qpos, plan.during("carry")[0], atol=2e-3)
    assert controller.gripper == pytest.approx(0.02)
    with pytest.raises(InputError, match="Leave out `replan`"):
        Controller(skill, gravity="included", mimic=plan, replan=10)


@pytest.mark.parametrize("name", STAGE_BASELINES)
def test_a_baseline_finds_a_rule_that_its_demonstrations_share(name):
    """Each goes between its own ends at the same pace, and rises by the same 10 cm on the way."""
    rng, phases = np.random.default_rng(0), np.linspace(0, 1, 50)[:, None]
    done = phases**2 * (3 - 2 * phases)
    ends = rng.uniform(-0.1, 0.1, (5, 2, 1, 3)) * [1, 1, 0] + np.array([[[0, 0, 0]], [[0, 0.3, 0]]])
    paths = ends[:, 0] + done * (ends[:, 1] - ends[:, 0]) + 4 * done * (1 - done) * [0, 0, 0.1]
    hand = frames.pose(paths, np.eye(3))
    predicted = STAGE_BASELINES[name](hand[:4])(hand[4, [0, -1]])
    assert np.linalg.norm(predicted - paths[4], axis=1).mean() < 0.025
    assert predicted[:, 2].max() == pytest.approx(0.1, abs=0.01)


def test_compare_scores_paths_between_the_held_out_places(tmp_path):
    found = compare(ARM, picks(3, varied=True), methods=["skill", "frame-gaussians"], folds=3)
    assert [row.method for row in found.rows] == ["skill", "frame-gaussians"]
    assert found.to_dict()["unit"] == "m"
    assert not any(row.failures for row in found.rows)
    assert found.rows[0].error < 0.02
    found.draw(tmp_path / "comparison.html")
    with pytest.raises(InputError, match="Choose its methods from"):
        compare(ARM, picks(2), methods=["promp"])
