import json

import numpy as np
import pytest
from robot_builders import chain, chain_urdf, swing

from ioc_imitation import Demonstration, inspect, write_motion
from ioc_imitation.cli import main
from ioc_imitation.learning.preparation import prepare


@pytest.fixture
def report(capsys):
    def run(*words):
        assert main(["inspect", *map(str, words), "--json"]) == 0
        assert main(["inspect", *map(str, words)]) == 0
        found, end = json.JSONDecoder().raw_decode(text := capsys.readouterr().out)
        return found, text[end:]

    return run


@pytest.mark.parametrize(
    ("log", "joints", "samples", "rate", "duration", "still"),
    [
        ("rostopic-echo/fake_joints.csv", [f"joint_{i}" for i in range(6)], 2723, 1000, 2.7, False),
        ("ur-rtde/robot_data.csv", list("abcdef"), 256, 10, 25.5, True),
        (
            "ros2-kuka-lbr/rosbag2_2023_02_01-11_21_54",
            [f"lbr_joint_{i}" for i in range(7)],
            2839,
            400,
            7.1,
            True,
        ),
        ("ros1-pr2/joint_states_indexed.bag", None, 1598, 100, 16, True),
    ],
)
def test_public_logs(data, tmp_path, report, log, joints, samples, rate, duration, still):
    model = tmp_path / "arm.urdf" if joints else data / "logs/ros1-pr2/pr2.urdf"
    if joints:
        model.write_text(chain_urdf(joints))
    (recording,) = report(model, data / "logs" / log)[0]["recordings"]
    assert recording["joints"] == joints or (joints is None and "r_elbow_flex_joint" in recording["joints"])
    assert recording["samples"] == samples
    assert (recording["rate"], recording["duration"]) == pytest.approx((rate, duration), rel=0.02)
    assert ("still" in [finding["kind"] for finding in recording["findings"]]) == still


def test_the_published_acrobot_disagrees_with_its_own_plan(data, report):
    found, text = report(data / "acrobot-plan/published.urdf", data / "acrobot-plan/trajectory.csv")
    (recording,) = found["recordings"]
    assert {finding["kind"] for finding in recording["findings"]} == {"efforts", "limits"}
    assert recording["columns"]["effort"] == ["tau1", "tau2"]
    assert "`world` is used but not declared" in text and "torques disagree with the model" in text
    right = report(data / "acrobot-plan/double_pendulum.urdf", data / "acrobot-plan/trajectory.csv")[0]
    assert right["usable"] and not right["recordings"][0]["findings"]


def test_rest_is_measured():
    time = np.linspace(0, 4, 401)
    (summary,) = inspect(chain(), Demonstration(time, np.outer(np.clip(time, 1, 2.5), [1, -1]))).recordings
    assert summary.rest == pytest.approx((1, 1.5), abs=0.021)


def test_the_repeats_and_odd_ones_are_those_that_learn_acts_on():
    time = np.linspace(0, 13, 1301)
    phase = np.interp(time, [1, 2, 3, 4, 5, 6, 7, 8, 9, 10], [0, 1, 1, 0, 0, 1, 1, 0, 0, 1])
    path = phase**2 * (3 - 2 * phase)
    recordings = [
        Demonstration(time, np.outer(path, [1, -1]), source="thrice"),
        Demonstration(time[:290], np.outer(path[:290], [1, -1]), source="once"),
        Demonstration(time[:290], np.outer(np.sin(np.pi * path[:290]), [-1, -1]), source="astray"),
    ]
    found, prepared = inspect(chain(), recordings), prepare(chain(), recordings)
    spans = np.array([span for each in found.recordings for span in each.motions])
    assert spans[:3] == pytest.approx(np.array([[1, 2], [5, 6], [9, 10]]), abs=0.05)
    assert np.diff(spans[:-1]).ravel() == pytest.approx([each.duration for each in prepared.demonstrations])
    (odd,) = found.odd
    assert odd.startswith("astray is unlike") and odd in prepared.notes
    assert "splits it into 3 repeats" in str(found) and "with the warnings above" in str(found)


def test_options_reach_the_robot_and_the_reader(tmp_path, report, capsys):
    write_motion(tmp_path / "m.csv", chain(["shoulder"]), swing(chain(["shoulder"])))
    found, text = report("two-link", tmp_path / "m.csv")
    assert not found["usable"] and "--lock elbow=VALUE" in text
    found, _ = report(
        "two-link", tmp_path / "m.csv", "--lock", "elbow=0.5", "--window", ":1", "--hand", "forearm"
    )
    assert found["usable"] and found["recordings"][0]["duration"] == pytest.approx(1)
    assert (found["robot"]["locked"], found["robot"]["hand"]) == ({"elbow": 0.5}, "forearm")
    assert [each["upper"] for each in report("ocp2")[0]["robot"]["controls"]] == [0.3, 0.3]
    for words, cause in [
        (["three-link"], "one of: two-link"),
        (["ocp1", "--actuated", "a"], "has no joints"),
    ]:
        assert main(["inspect", *words]) == 2
        assert cause in capsys.readouterr().err
