"""Learning when the URDF is wrong."""

import json
from dataclasses import replace

import casadi as ca
import numpy as np
import pinocchio as pin
import pytest
from arms import chain, chain_urdf, reaching

from benchmarks.bodies import arm, case, new_start_errors, rods
from ioc_imitation import (
    Controller,
    Cost,
    Demonstration,
    InputError,
    Limits,
    Robot,
    imitate,
    learn,
    write_motion,
)
from ioc_imitation.baselines.primitives import LeastJerk
from ioc_imitation.cli import main
from ioc_imitation.demonstrations.task import Task
from ioc_imitation.learning.body.limits import ridden_limits
from ioc_imitation.learning.body.torques import from_torques

WEIGHTS, GOAL = [8, 5, 0.6, 0.4, 0.05, 0.1], [0.5, -0.4]
STARTS = [[-0.6, 0.3], [1.4, 0.5], [-0.3, -1.3], [1.2, -1.0]]


def test_changes_give_pinocchios_torques():
    robot, rng = arm(3, 0)[0], np.random.default_rng(0)
    model, hand = robot.model.copy(), robot.model.frames[robot.model.getFrameId("hand")].placement
    last = pin.Inertia.FromDynamicParameters(1.5 * model.inertias[3].toDynamicParameters())
    model.inertias[3] = last + pin.Inertia(0.7, hand.act(np.array([0, 0.1, 0])), np.zeros((3, 3)))
    model.armature = np.array([0, 0.2, 0])
    changes = {
        "hand.payload": 0.7,
        "hand.payload_y": 0.1,
        "joint3.mass": last.mass,
        "joint2.rotor_inertia": 0.2,
    }
    q, v, a = rng.standard_normal((3, 3))
    expected = (
        pin.rnea(model, model.createData(), q, v, a) + model.damping * v + [0.3 * np.tanh(v[0] / 0.05), 0, 0]
    )
    np.testing.assert_allclose(robot.changed(changes | {"joint1.friction": 0.3}).efforts(q, v, a), expected)
    for wrong in {"hand.friction": 1}, {"joint1.colour": 1}, {"hand.payload": -1}:
        with pytest.raises(InputError):
            robot.changed(wrong)


@pytest.mark.parametrize("torques", [True, False])
def test_a_payload_is_found_said_and_kept(torques, tmp_path):
    task = case("payload", 3, 0)
    estimate = learn(
        task.robot, [each if torques else replace(each, controls=None) for each in task.shown], jobs=1
    )
    found = estimate.to_dict()["body"]
    assert list(found) == ["hand.payload"] and found["hand.payload"]["value"] == pytest.approx(1, rel=0.05)
    assert found["hand.payload"]["interval"][0] < 1 < found["hand.payload"]["interval"][1]
    assert "more at the hand" in " ".join(str(estimate).split())
    estimate.cost.save(tmp_path / "cost.json")
    cost = Cost.load(tmp_path / "cost.json")
    assert max(new_start_errors(cost, task)) < 0.003
    # The controller's torque carries the payload too.
    goal = task.expert.goal
    mimic = imitate(cost, goal + 0.01, goal, self_collision=False)
    torque = Controller(cost, gravity="included", mimic=mimic)(mimic.states[0], 0.0)
    acceleration = mimic.states[1, 3:] / mimic.time[1]
    np.testing.assert_allclose(
        torque, task.expert.robot.efforts(goal + 0.01, 0 * goal, acceleration), atol=0.5
    )


def test_friction_and_rotors_are_found():
    task = case("friction", 2, 0)
    estimate = learn(task.robot, task.shown, jobs=1)
    assert estimate.cost.system.changes == pytest.approx(task.truth, rel=0.2)
    assert max(new_start_errors(estimate.cost, task)) < 0.01


def test_a_right_urdf_is_left_alone_whatever_the_torques_clock_and_offset():
    task = case("nothing", 3, 1)
    late = [replace(each, controls=np.vstack([each.controls[:1], each.controls[:-1]])) for each in task.shown]
    offset = [replace(each, controls=each.controls + np.array([0.5, -0.4, 0.2])) for each in task.shown]
    for shown in task.shown, task.shown[:1], late, offset:
        assert not from_torques(task.robot, shown).changes
    net = [
        replace(each, controls=each.controls - task.robot.efforts(each.positions, *np.zeros((2, 3))))
        for each in task.shown
    ]
    assert not from_torques(task.robot, net).changes


def test_a_ridden_speed_limit_is_found_and_kept():
    task = case("speed", 2, 3)
    cost = learn(task.robot, task.shown, jobs=1).cost
    limit = task.truth["joint2.max_velocity"]
    assert cost.system.changes == pytest.approx({"joint2.max_velocity": limit}, rel=0.03)
    mimic = imitate(cost, task.expert.goal + np.array([0, 0.9]), self_collision=False)
    assert np.abs(mimic.states[:, 3]).max() == pytest.approx(limit, rel=0.03)


@pytest.mark.parametrize(("joints", "seed"), [(2, 4), (2, 6), (3, 1)])
def test_rides_that_are_short_or_of_one_length_show_the_speed_limit(joints, seed):
    task = case("speed", joints, seed)
    cost = learn(task.robot, task.shown, jobs=1).cost
    assert cost.system.changes
    assert cost.system.changes == pytest.approx(
        {name: task.truth[name] for name in cost.system.changes}, 0.03
    )
    assert max(new_start_errors(cost, task)) < 5e-3


def test_a_ridden_torque_limit_is_found_and_a_cruise_is_no_limit():
    robot = chain(2)
    truth = reaching(robot, GOAL, [80, 50, 0.6, 0.4, 0.005, 0.01], 1.0, steps=100)
    limit = 0.4 * np.abs(imitate(truth, STARTS[0], GOAL).controls[:, 0]).max()
    limits = Limits(effort={robot.joints[0]: limit})
    shown = tuple(Demonstration.from_motion(imitate(truth, each, GOAL, limits=limits), 2) for each in STARTS)
    found = ridden_limits(Task(robot, shown)).system.changes
    assert found == pytest.approx({f"{robot.joints[0]}.max_effort": limit}, rel=0.03)
    time = np.linspace(0, 1, 101)
    share = np.cumsum(np.clip(8 * np.minimum(time, 1 - time), 0, 1)) / 100
    cruises = tuple(Demonstration(time, np.outer(share, [size, -size / 2])) for size in (0.6, 1.0, 1.3))
    assert not ridden_limits(Task(robot, cruises)).changes


def test_the_command_takes_limits_a_fixed_body_and_another_robot(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "arm.urdf").write_text(chain_urdf(2))
    heavy = chain(2).changed({f"{chain(2).hand}.payload": 0.5})
    truth, takes = reaching(heavy, GOAL, WEIGHTS, 1.0, steps=50), ["a.csv", "b.csv", "c.csv"]
    for name, start in zip(takes, STARTS, strict=False):
        write_motion(name, heavy, imitate(truth, start, GOAL))

    def run(*words):
        assert main([*words, "--json"]) == 0
        return json.loads(capsys.readouterr().out)

    assert (
        run("learn", "arm.urdf", *takes, "-o", "cost.json", "--fixed-body", "--family=constant")["body"] == {}
    )
    body = run("learn", "arm.urdf", *takes, "-o", "cost.json", "--max-velocity=5")["body"]
    assert body[f"{heavy.hand}.payload"]["value"] == pytest.approx(0.5, rel=0.02)
    assert body[f"{heavy.joints[0]}.max_velocity"]["source"] == "given"
    assert not imitate(Cost.load("cost.json"), robot=Robot.from_urdf("arm.urdf")).system.changes


def test_a_systems_parameters_are_fitted_as_far_as_they_show(tmp_path):
    true = rods({"m1": 1, "m2": 1, "l1": 1, "l2": 1})
    centre = ca.DM([1.0, 0, 0, 0])
    truth = Cost.from_features(
        true, [lambda x, u, t: ca.sumsqr(x - centre) + 0.1 * ca.sumsqr(u)], duration=2, steps=40
    )
    shown = [imitate(truth, [*each, 0, 0], [1, 0, 0, 0]) for each in STARTS[:3]]
    assert not learn(true, shown, jobs=1, family="constant").evidence.body
    estimate = learn(
        true.changed({"m1": 1.3, "m2": 0.7, "l1": 1.3, "l2": 0.7}), shown, jobs=1, family="constant"
    )
    estimate.cost.save(tmp_path / "cost.json")
    m1, m2, l1, l2 = Cost.load(tmp_path / "cost.json").system.parameters.values()
    assert [m2 * l2**2, m2 * l1 * l2, (m1 / 3 + m2) * l1**2] == pytest.approx([1, 1, 4 / 3], rel=1e-3)
    assert all(each.interval is None for each in estimate.evidence.body.values())
    assert estimate.imitation_error < 1e-3


def test_least_jerk_is_the_quintic():
    shown = Demonstration(np.arange(2.0), np.zeros((2, 2)))
    time, positions = LeastJerk().fit([shown]).predict(np.array([0, 1.0]), np.array([2, 0.0]), 3.0)
    phase = time / 3
    np.testing.assert_allclose(
        positions,
        np.array([0, 1]) + np.outer(phase**3 * (10 - 15 * phase + 6 * phase**2), [2, -1]),
        atol=1e-12,
    )
