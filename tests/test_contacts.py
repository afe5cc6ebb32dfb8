"""Learning when the demonstrator went round an obstacle, rode a given limit, or reached for a set."""

import json
from dataclasses import replace

import casadi as ca
import numpy as np
import pytest
from arms import chain, chain_urdf, reaching, rms

from benchmarks.bodies import arm, case, new_start_errors, optimum, within
from benchmarks.experts import weight_error
from benchmarks.optimiser import Optimiser
from ioc_imitation import Cost, Demonstration, InputError, Limits, Robot, imitate, learn, write_motion
from ioc_imitation.cli import main
from ioc_imitation.costs.words import terms
from ioc_imitation.learning.measuring import hand_poses
from ioc_imitation.report.study import Study

BALL = '<collision><geometry><sphere radius="{}"/></geometry></collision>'
URDF = (
    chain_urdf(2)
    .replace('<link name="tip"/>', f'<link name="tip">{BALL.format(0.02)}</link>')
    .replace("</inertial>", "</inertial>" + BALL.format(0.001))
)
GOAL, STARTS = (
    np.array([-0.5, 1.6]),
    np.array([[1.2, -1.9], [1, -1.5], [1.4, -2.3], [-1.2, 0.5], [1.1, -1.8]]),
)
KEPT = 0.032
"""From the tip's centre: its radius, the clearance and what `imitate` adds to that."""

BAR = [0.62, 0, 0, 0, 1, 0]


def noisy(motions, noise=1e-3):
    rng = np.random.default_rng(0)
    return [Demonstration(each.time, rng.normal(each.states[:, :2], noise)) for each in motions]


def tip(robot, positions):
    return hand_poses(robot, positions)[1]


def assert_unmarked_weights_are_right(estimate, truth, share):
    marked, found = (
        estimate.evidence.undetermined,
        {each["name"]: each["weight"] for each in terms(estimate.cost)},
    )
    assert len(marked) <= 1
    assert all(found[name] == pytest.approx(truth[name], rel=share) for name in truth if name not in marked)


def test_weights_are_read_through_an_obstacle_or_marked():
    task = case("obstacle", 2, 107)
    estimate, truth = learn(task.robot, task.shown, jobs=1, **task.given), task.expert.weights
    assert "4 of 5 demonstrations touch" in " ".join(estimate.evidence.notes)
    assert max(new_start_errors(estimate.cost, task)) < 0.001
    # The light last link speeds up within a sample, which hides its effort's weight.
    assert estimate.evidence.undetermined == ["joint2.effort^2"] and "within one time step" in str(estimate)
    low, high = estimate.evidence.intervals["joint2.effort^2"]
    assert low < truth["joint2.effort^2"] < high
    assert_unmarked_weights_are_right(estimate, truth, 0.05)


@pytest.mark.parametrize(
    ("given", "margin"),
    [
        ({"floor": -0.42}, lambda hand, a: hand[2] + 0.42 - KEPT),
        ({"boxes": [([1.13, 0, 0], [1, 1, 3])]}, lambda hand, a: 0.63 - KEPT + 0.01 - hand[0]),
        ({"limits": Limits(acceleration=14)}, lambda hand, a: ca.vertcat(14 - a, 14 + a)),
    ],
    ids=["floor", "box, at another clearance", "acceleration"],
)
def test_what_an_independent_expert_respected_stays_out_of_the_weights(given, margin):
    robot, rng = Robot(URDF), np.random.default_rng(0)
    expert = Optimiser(robot, ["constant"], "torque", GOAL, 1.2, 0)
    motions = [
        within(expert, expert.motion(each), lambda q, v, a: margin(robot.frame_placement(q, "tip")[1], a))
        for each in STARTS[:4]
    ]
    estimate = learn(robot, [expert.record(each, rng, noise=1e-3) for each in motions], jobs=1, **given)
    assert "demonstrations touch" in " ".join(estimate.evidence.notes)
    assert (estimate.evidence.family, estimate.evidence.effort) == ("constant", "torque")
    assert_unmarked_weights_are_right(estimate, expert.weights, 0.1)


def test_a_limit_of_jerk_stays_out_of_the_weights_and_with_the_cost():
    robot, weights, limits = chain(2), [8, 5, 0.6, 0.4, 0.05, 0.1], Limits(jerk=120)
    *shown, held = (
        imitate(reaching(robot, GOAL, weights, 1.2, steps=60), each, GOAL, limits=limits) for each in STARTS
    )
    cost = learn(robot, noisy(shown, 0), jobs=1, limits=limits).cost
    assert weight_error(cost, robot.names, weights) < 0.02
    assert rms(imitate(cost, STARTS[-1], GOAL), held.time, held.states[:, :2]) < 0.002


def test_obstacles_stay_with_the_cost_until_they_are_forgotten(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "arm.urdf").write_text(URDF)
    robot, takes = Robot(URDF), ["a.csv", "b.csv", "c.csv"]
    truth = reaching(robot, GOAL, [5, 9, 1.6, 0.7, 0.02, 0.03], 1.2, steps=50)
    for name, start in zip(takes, STARTS, strict=False):
        write_motion(name, robot, imitate(truth, start, GOAL, floor=-0.42))
    assert main(["learn", "arm.urdf", *takes, "-o", "cost.json", "--floor=-0.42", "--box=2,0,0,1,1,1"]) == 0

    def lowest(*words):
        assert main(["imitate", "cost.json", "-o", "mimic.csv", *words]) == 0
        return tip(robot, np.loadtxt("mimic.csv", delimiter=",", skiprows=1)[:, 1:3])[:, 2].min()

    assert (
        lowest() == pytest.approx(-0.42 + KEPT, abs=0.002) and "--forget-obstacles" in capsys.readouterr().out
    )
    assert lowest("--robot=arm.urdf", "--sphere=0,0,2,0.1") == pytest.approx(-0.42 + KEPT, abs=0.002)
    assert lowest("--floor=-0.4") == pytest.approx(-0.4 + KEPT, abs=0.002)
    assert lowest("--forget-obstacles") < -0.44
    cost = Cost.load("cost.json")
    assert len(imitate(cost, boxes=[([2, 0, 0], [1, 1, 1])]).demands.obstacles) == 2
    study = Study.of(cost, print)
    assert max(np.abs(study.gaps(index, study.mimics[index])).max() for index in range(3)) < 0.01
    assert main(["learn", "arm.urdf", *takes, "-o", "other.json", "--floor=-0.36"]) == 2
    assert "the floor" in capsys.readouterr().err
    document = json.loads((tmp_path / "cost.json").read_text())
    (tmp_path / "cost.json").write_text(json.dumps(document | {"respected": {"spheres": 3}}))
    assert main(["imitate", "cost.json", "-o", "mimic.csv"]) == 2 and "damaged" in capsys.readouterr().err


def test_a_reach_to_a_plane_ends_where_the_expert_would(tmp_path):
    robot, goal = arm(3, 2)
    hand = ca.Function("hand", [q := ca.SX.sym("q", 3)], [robot.frame_placement(q, "hand")[1]])
    plane = [*hand(goal).full().ravel(), 1, 1, 0]
    truth = reaching(robot, goal, [2, 3, 2, 1, 0.6, 0.4, 0.02, 0.03, 0.05], 1.0, steps=50)
    starts = goal + np.random.default_rng(0).uniform(-0.6, 0.6, (5, 3))
    held, *shown = (imitate(truth, each, goal_plane=plane, self_collision=False) for each in starts)
    assert np.ptp([each.states[-1, :3] for each in shown], axis=0).max() > 0.1
    estimate = learn(robot, shown, goal_plane=plane, jobs=1)
    estimate.cost.save(tmp_path / "cost.json")
    mimic = imitate(Cost.load(tmp_path / "cost.json"), starts[0], self_collision=False)
    np.testing.assert_allclose(mimic.states[-1], held.states[-1], atol=0.005)
    assert estimate.evidence.own["end_error"] < 0.002
    bar = imitate(estimate.cost, starts[0], goal_line=[*plane[:3], 0, 0, 1], self_collision=False)
    np.testing.assert_allclose(hand(bar.states[-1, :3]).full()[:2, 0], plane[:2], atol=1e-4)
    with pytest.raises(InputError, match="from the goal's plane"):
        learn(robot, shown, goal_plane=[2, 0, 0, 1, 0, 0])


def reaches_to_a_bar():
    robot = chain(2, axis="0 0 1")
    starts = np.array([0.3, 1.8]) + np.random.default_rng(0).uniform(-0.3, 0.3, (7, 2))
    truth = reaching(robot.driven_by("acceleration"), [0, 0], [0, 0, 0, 0, 1, 2], 1.0, steps=50)
    return robot, [imitate(truth, each, goal_line=BAR) for each in starts]


def test_the_ends_on_a_bar_tell_apart_costs_that_move_alike_between_them():
    """Whatever each joint's acceleration weighs, the optimum between two poses is the same cubic."""
    robot, motions = reaches_to_a_bar()
    told, untold = (learn(robot, noisy(motions[3:]), jobs=1, goal_line=each).cost for each in (BAR, None))
    assert weight_error(told, told.system.control_names, [1, 2]) < 0.02
    told_miss, untold_miss = (
        max(
            np.abs(imitate(cost, each.states[0], goal_line=BAR).states[-1] - each.states[-1]).max()
            for each in motions[:3]
        )
        for cost in (told, untold)
    )
    assert told_miss < 0.002 and untold_miss > 0.05


def test_ends_that_the_cost_did_not_choose_do_not_bend_it():
    robot, weights = chain(2, axis="0 0 1"), [8, 5, 0.6, 0.4, 0.05, 0.1]
    truth = reaching(robot, [-0.6, 1.3], weights, 1.0, steps=50)
    starts = np.array([0.3, 1.8]) + np.random.default_rng(0).uniform(-0.5, 0.5, (4, 2))
    shown = [
        imitate(truth, start, hand_goal=[0.62, y, 0])
        for start, y in zip(starts, [0.2, -0.1, 0.3, 0], strict=True)
    ]
    estimate = learn(robot, noisy(shown), jobs=1, goal_line=BAR)
    assert weight_error(estimate.cost, robot.names, weights) < 0.1 and "played no part" in str(estimate)
    assert estimate.evidence.own["end_error"] > 0.1 and estimate.expected_error > 0.05


def test_compare_takes_a_bar(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "arm.urdf").write_text(chain_urdf(2, axis="0 0 1"))
    robot, motions = reaches_to_a_bar()
    takes = [f"{number}.csv" for number in range(6)]
    for name, motion in zip(takes, motions, strict=False):
        write_motion(name, robot, motion)
    bar = f"--goal-line={','.join(map(str, BAR))}"
    assert (
        main(["compare", "arm.urdf", *takes, bar, "--methods=triangle", "--folds=2", "--jobs=1", "--json"])
        == 0
    )
    found = json.loads(capsys.readouterr().out)
    assert found["methods"][0]["held_out_error"] < 1e-4
    assert "Costs choose" in " ".join(found["notes"])


def test_the_benchmark_never_reads_another_problems_optimum(tmp_path):
    robot = chain(2)
    expert = Optimiser(robot, ["constant"], "torque", GOAL, 1.2, 0)
    others = [replace(expert, seed=1), replace(expert, robot=robot.changed({"tip.payload": 0.1}))]
    for each in expert, *others, expert:
        assert np.array_equal(optimum(each, STARTS[0], None, None, tmp_path).c, each.motion(STARTS[0]).c)
    assert len([*tmp_path.iterdir()]) == 3
