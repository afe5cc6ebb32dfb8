"""A motion that is returned stays where the demonstrations went, and means what was asked."""

import json
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from arms import assert_obeys_pinocchio, chain, chain_urdf, reaching
from robot_builders import chain_urdf as limbs

from benchmarks.safety import TOO_FAR, heights, outside, recorded, summary, sweep
from ioc_imitation import Cost, Demonstration, InputError, Limits, Robot, imitate, learn
from ioc_imitation.cli import main
from ioc_imitation.costs import Basis

TURN = 2 * np.pi
REGION = "the demonstrated region"


def shown_by(cost, *tasks, **more):
    """The cost as if it had been learned from its own motions between these ends."""
    motions = tuple(imitate(cost, *task) for task in tasks)
    ends = {"start": motions[0].states[0], "goal": motions[0].states[-1]}
    return replace(cost, demonstrations=motions, **ends, **more)


def reach(robot, start, goal, seconds=2.0):
    phase = np.linspace(0, 1, 100)[:, None]
    progress = phase**3 * (10 - 15 * phase + 6 * phase**2)
    path = np.add(start, np.subtract(goal, start) * progress)
    return learn(robot, [Demonstration(seconds * phase[:, 0], path)], jobs=1).cost


def prices(mimic):
    return [each.constraint for each in mimic.findings.prices]


@pytest.fixture(scope="module")
def lured():
    """Shown in half a second, its anchor at 3 rad hardly tells. Given time, it goes all the way there."""
    robot = chain(2, axis="0 0 1").driven_by("acceleration")
    return shown_by(reaching(robot, [3, 0], [1, 1, 0, 0, 0.1, 0.1], 0.5, steps=40), ([0, 0], [0.5, 0.3]))


@pytest.fixture(scope="module")
def dipping():
    """Shown folding its elbow. Between two other poses at that height, its hand swings low."""
    cost = reaching(chain(2).driven_by("acceleration"), [0, 0], [0, 0, 0, 0, 1, 1], steps=40)
    return shown_by(cost, ([0.6, 0.3], [0.6, 0.9]), ([1.4, -2], [1.3, -2]), ([0, 2.5], [0, 2.6]))


def test_an_unsupported_excursion_gives_way_to_the_optimum_inside(lured):
    free, kept = (imitate(lured, duration=5, extrapolate=each) for each in (True, False))
    assert free.states[:, 0].max() > 2.5 and "The motion lies outside" in str(free)
    assert kept.states[:, 0].max() == pytest.approx(0.54, abs=1e-3) and prices(kept) == [REGION]
    walls = Limits(position={"joint1": (-1, 0.54)})
    written = imitate(replace(lured, demonstrations=()), duration=5, limits=walls)
    assert kept.total_cost == pytest.approx(written.total_cost, rel=1e-4)
    assert_obeys_pinocchio(kept.system, kept)


def test_a_written_cost_is_exempt(lured):
    assert imitate(replace(lured, demonstrations=()), duration=5).states[:, 0].max() > 2.5


def test_an_excursion_stands_only_if_the_alternatives_agree_and_the_cost_predicts_well():
    robot, features = chain(1).driven_by("acceleration"), [lambda x, u, t: x[0] ** 2, lambda x, u, t: -x[0]]
    cost = Cost.from_features(robot, [*features, lambda x, u, t: u**2], [1, 6, 0.1], duration=0.5, steps=40)
    cost = shown_by(cost, ([0], [0.5]))

    def peak(pull, error):
        alternatives = (cost.weights, np.array([1, pull, 0.1]))
        known = replace(cost, alternatives=alternatives, evidence={"expected_error": error})
        return imitate(known, duration=5).states[:, 0].max()

    assert peak(6.2, 0.01) == pytest.approx(imitate(cost, duration=5, extrapolate=True).states[:, 0].max())
    assert max(peak(2, 0.01), peak(6.2, 1)) < 0.55
    # The same weights, were they free to vary, have been tried only along the demonstration.
    weights, varying = cost.weights.repeat(2), [replace(each, basis=Basis(1, 2)) for each in cost.features]
    shaped = replace(cost, features=tuple(varying), weights=weights, alternatives=(weights,))
    assert imitate(shaped, duration=5).states[:, 0].max() < 0.55


def test_the_region_covers_what_the_request_names(lured):
    mimic = imitate(lured, [-1, 0], duration=5, via=[(2.5, [2, 1])])
    assert 2 <= mimic.states[:, 0].max() < 2.05 and mimic.states[:, 0].min() == pytest.approx(-1)


def test_a_via_point_of_the_hand_gives_spare_joints_no_licence():
    robot = chain(3, axis="0 0 1").driven_by("acceleration")
    cost = reaching(robot, [0, 0, 3], [0, 0, 1, 0, 0, 0, 0.1, 0.1, 0.1], 0.5, steps=40)
    cost = shown_by(cost, ([0, 1, 0], [0.5, 1, 0.3]))
    angles = np.cumsum([0.25, 1, 0.15])
    point = 0.4 * np.array([np.cos(angles).sum(), np.sin(angles).sum(), 0])
    free, kept = (
        imitate(cost, duration=5, hand_via=[(2.5, point)], extrapolate=each) for each in (True, False)
    )
    assert free.states[20, 2] > 0.6 and kept.states[:, 2].max() < 0.35


def test_between_a_real_picks_places_the_hand_keeps_above_the_table(data):
    robot, shown, _ = recorded("pick", 5, data, np.random.default_rng(0))
    cost = learn(robot, shown, jobs=1).cost
    lowest = min(heights(robot, each.positions).min() for each in shown)
    for first, last in pairwise(shown):
        mimic = imitate(cost, first.positions[0], last.positions[-1])
        assert heights(robot, mimic.states[:, :7]).min() > lowest - 0.005


def test_a_duration_of_zero_is_bad_input_also_with_a_via_point(lured):
    with pytest.raises(InputError, match="positive number of seconds"):
        imitate(lured, duration=0, via=[(0.2, [0, 0])])


def test_a_motion_that_cannot_stay_inside_is_refused_with_the_joint_and_the_amount(lured, tmp_path, capsys):
    lured.save(tmp_path / "cost.json")
    command = ["imitate", str(tmp_path / "cost.json"), "-o", str(tmp_path / "mimic.csv"), "--json"]
    command += ["--start=0,0,0,3", "--max-acceleration=4", "--duration=3"]
    assert main(command) == 3 and not (tmp_path / "mimic.csv").exists()
    error = capsys.readouterr().err
    assert "rad in joint" in error and "--extrapolate" in error
    assert main([*command, "--extrapolate"]) == 0
    assert json.loads(capsys.readouterr().out)["hand"] == "tip"


def test_the_hand_goes_no_lower_than_it_was_shown(dipping):
    robot, ends = dipping.system, ([1.4, -1.2], [0.2, 2.2])
    lowest = min(heights(robot, each.states[:, :2]).min() for each in dipping.demonstrations)
    free, kept = (imitate(dipping, *ends, extrapolate=each).states[:, :2] for each in (True, False))
    assert heights(robot, free[[0, -1]]).min() > lowest > heights(robot, free).min() + 0.01
    assert heights(robot, kept).min() == pytest.approx(lowest, abs=1.5e-3)


def test_a_way_round_an_obstacle_does_not_lead_through_the_table():
    cost = reaching(
        Robot(chain_urdf(3).replace("0 1 0", "0 0 1", 1)), [0], np.repeat([0, 1, 1e-3], 3), steps=30
    )
    cost = shown_by(cost, ([-0.8, 0, 0], [0.8, 0, 0]))
    lowest = heights(cost.system, cost.demonstrations[0].states[:, :3]).min()
    sphere = [((1.15, 0, lowest + 0.06), 0.08)]
    free, kept = (imitate(cost, spheres=sphere, extrapolate=each).states[:, :3] for each in (True, False))
    assert heights(cost.system, free).min() < lowest - 0.03
    assert heights(cost.system, kept).min() > lowest - 0.005


def test_one_reach_asked_for_slower_stays_on_its_range():
    cost = reach(chain(2, axis="0 0 1"), [-0.8, 0.6], [0.8, 1.0])
    for duration in (3.7, 10):
        assert outside(imitate(cost, duration=duration).states[:, :2], np.zeros((0, 2))) < 0.05


@pytest.mark.parametrize("task", [("noisy", 2, 2), ("drawn", 2, 1)])
def test_seeded_requests_are_answered_near_the_demonstrations(task):
    row = summary(task[0], [sweep(*task, requests=8, seed=1)])
    assert row["answered"] == row["feasible"] >= 6 and row["farthest"] <= TOO_FAR


@pytest.fixture(scope="module")
def turning():
    robot = Robot(limbs(["a", "b"], kind="continuous", extra="")).driven_by("acceleration")
    return shown_by(reaching(robot, [3.9, -0.6], [3, 3, 1, 1, 0.1, 0.1], steps=30), ([3.1, 0.2], [3.9, -0.6]))


def test_whole_turns_of_a_continuous_joint_change_no_motion(turning):
    rng, poses = np.random.default_rng(0), np.array([[3.0, 0.3], [3.6, -0.3], [4.0, -0.5]])
    plain = imitate(turning, poses[0], poses[2], via=[(0.7, poses[1])])
    for _ in range(4):
        start, via, goal = poses + TURN * rng.integers(-3, 4, poses.shape)
        mimic = imitate(turning, start, goal, via=[(0.7, via)])
        assert mimic.states[:, :2] == pytest.approx(plain.states[:, :2] + start - poses[0], abs=1e-6)
        assert mimic.controls == pytest.approx(plain.controls, abs=1e-4)
    assert imitate(turning, [-3.13, 0.2]).states[[0, -1], 0] == pytest.approx([-3.13, 3.9 - TURN])


def test_several_turns_can_be_asked_for_or_shown(turning):
    mimic = imitate(turning, [3.1 - TURN, 0.2], [3.9 + TURN, -0.6], unwrapped=True)
    assert mimic.states[[0, -1], 0] == pytest.approx([3.1 - TURN, 3.9 + TURN])
    screwing = shown_by(replace(turning, demonstrations=()), ([0, 0], [4 * TURN, 0]))
    assert imitate(screwing, [0.1, 0], [0.3, 0]).states[-1, 0] == pytest.approx(4 * TURN + 0.3)


def test_a_start_within_noise_of_a_limit_is_moved_onto_it(lured):
    limits = Limits(position={"joint1": (0, 1)})
    mimic = imitate(lured, [-0.002, 0], limits=limits)
    assert mimic.states[0, 0] == 0 and "0.002 rad past a limit of joint1.position" in str(mimic)
    assert imitate(lured, [0, -12.004], [0.5, -11.9], extrapolate=True).states[0, 1] == -12
    with pytest.raises(InputError, match="outside"):
        imitate(lured, [-0.05, 0], limits=limits)


def test_another_robot_keeps_the_costs_hand_unless_it_has_a_new_one():
    cost = reaching(Robot(chain_urdf(2), hand="link2"), [0, 0], np.ones(6), steps=20, start=[0, 0])
    tool = '<joint name="j" type="fixed"><parent link="tip"/><child link="tcp"/></joint>'
    tool += '<link name="tcp"/></robot>'
    bodies = chain(2), Robot(chain_urdf(2), hand="tip"), Robot(chain_urdf(2).replace("</robot>", tool))
    assert [imitate(cost, robot=each).hand for each in bodies] == ["link2", "tip", "tcp"]
