"""The default method on motions and sensors that are not the published cases."""

import numpy as np
import pytest
from arms import chain, diagonal, positions_of, reaching, rms, with_noise
from numpy.testing import assert_allclose

from ioc_imitation import Cost, Demonstration, Robot, imitate, learn

CART_AND_POLE = """<robot name="cart"><link name="rail"/>
<joint name="cart" type="prismatic"><parent link="rail"/><child link="cart"/><axis xyz="1 0 0"/>
<limit lower="-2" upper="2" effort="20" velocity="10"/></joint>
<link name="cart"><inertial><mass value="1"/>
<inertia ixx="0.01" iyy="0.01" izz="0.01" ixy="0" ixz="0" iyz="0"/></inertial></link>
<joint name="pole" type="continuous"><parent link="cart"/><child link="pole"/><axis xyz="0 1 0"/></joint>
<link name="pole"><inertial><origin xyz="0 0 -0.5"/><mass value="0.3"/>
<inertia ixx="0.01" iyy="0.01" izz="0.01" ixy="0" ixz="0" iyz="0"/></inertial></link></robot>"""


def recorded(truth, starts, goal, noise, rng):
    motions = [positions_of(imitate(truth, start, goal), len(goal)) for start in starts]
    return [with_noise(each, lambda values: rng.normal(0, noise, values.shape)) for each in motions]


def evidence(estimate):
    return estimate.cost.evidence["method"]


def error_from(start, goal, estimate, truth):
    expert = imitate(truth, start, goal)
    mimic = imitate(estimate.cost, start, goal, duration=truth.duration, steps=truth.steps)
    return rms(mimic, expert.time, expert.states[:, : len(goal)])


def least_jerk(phase):
    phase = np.clip(phase, 0, 1)[:, None]
    return 10 * phase**3 - 15 * phase**4 + 6 * phase**5


@pytest.mark.parametrize("seed", range(8))
def test_two_noisy_reaches_of_a_random_arm_are_fitted_down_to_their_noise(seed):
    rng = np.random.default_rng(seed)
    weights = np.repeat([10, 1, 0.1], 3) * np.exp(rng.uniform(-1, 1, 9))
    goal = rng.uniform(-1, 1, 3)
    truth = reaching(chain(3), goal, weights, rng.uniform(1, 2), steps=80)
    starts = goal + rng.uniform(-0.9, 0.9, (2, 3))
    estimate = learn(truth.system, recorded(truth, starts, goal, 0.005, rng))
    assert evidence(estimate)["family"] == "constant"
    assert estimate.imitation_error < 1.1 * 0.005


def test_a_cost_without_a_goal_is_learned_without_one():
    rng, weights, goal = np.random.default_rng(0), [0, 0, 0, 0.3, 0.2, 0.4, 0.1, 0.08, 0.03], [0.5, -0.4, 0.8]
    truth = reaching(chain(3), goal, weights, steps=100)
    estimate = learn(truth.system, recorded(truth, rng.uniform(-0.5, 0.5, (2, 3)), goal, 1e-4, rng))
    assert evidence(estimate)["family"] == "effort"
    found = diagonal(estimate.cost)
    assert_allclose(found * 0.1 / found[6], weights, rtol=0.05, atol=1e-9)


def test_a_swing_up_on_its_torque_limit_gives_its_weights():
    rng, hanging = np.random.default_rng(0), np.pi / 2
    truth = reaching(chain(1, effort=1.5), [-hanging], [1, 0.1, 0.5], 3.0, steps=150)
    assert np.mean(np.abs(imitate(truth, [hanging - 0.3], [-hanging]).controls) > 1.499) > 0.2
    shown = recorded(truth, hanging - rng.uniform(0.2, 0.4, (3, 1)), [-hanging], 1e-3, rng)
    estimate = learn(truth.system, shown)
    found = diagonal(estimate.cost)
    assert evidence(estimate)["family"] == "constant"
    assert_allclose(found / found[0], [1, 0.1, 0.5], rtol=0.1)


def test_a_noisy_cart_and_pole_gives_its_weights():
    rng, robot, goal = np.random.default_rng(0), Robot(CART_AND_POLE, actuated=["cart"]), [0, np.pi]
    truth = reaching(robot, goal, [2, 3, 0.2, 0.1, 0.1], 3.0, steps=300)
    estimate = learn(robot, recorded(truth, rng.uniform([-0.1, 0.2], [0.1, 0.4], (3, 2)), goal, 2e-3, rng))
    found = diagonal(estimate.cost)
    assert_allclose(found * 0.1 / found[-1], [2, 3, 0.2, 0.1, 0.1], rtol=0.2)


@pytest.mark.parametrize("options", [{}, {"family": "varying-effort"}])
def test_a_planners_moves_between_different_ends_give_its_profile_of_speed(tmp_path, options):
    rng, shown = np.random.default_rng(0), []
    for duration in (1.5, 2.0, 3.0):
        time, (start, goal) = np.arange(0, duration + 1, 0.004), rng.uniform(-1, 1, (2, 3))
        positions = start + (goal - start) * least_jerk((time - 0.5) / duration)
        shown.append(Demonstration(time, positions + rng.normal(0, 2e-5, positions.shape)))
    estimate = learn(chain(3), shown, **options)
    estimate.cost.save(tmp_path / "cost.json")
    start, goal = rng.uniform(-1.5, 1.5, (2, 3))
    mimic = imitate(Cost.load(tmp_path / "cost.json"), start, goal)
    # A cubic, the least acceleration, is 0.037 of the way off. Trimming the ends leaves a little.
    gaps = mimic.states[:, :3] - start - (goal - start) * least_jerk(mimic.time / mimic.duration)
    assert np.sqrt(np.mean((gaps / (goal - start)) ** 2)) < 0.02


@pytest.mark.parametrize("fault", ["coarse encoder", "glitches"])
def test_a_poor_sensor_does_not_call_for_richer_families(fault):
    rng, goal = np.random.default_rng(0), [0.5, -0.4]
    truth = reaching(chain(2), goal, [8, 5, 0.6, 0.4, 0.02, 0.04], 1.0, steps=150)
    shown = recorded(truth, rng.uniform(-1, 1, (3, 2)), goal, 1e-3 * (fault == "glitches"), rng)
    for number, each in enumerate(shown):
        if fault == "glitches":
            each.positions[40 + 30 * number, number % 2] += 0.05
        else:
            each.positions[:] = np.round(each.positions, 2)
    estimate = learn(truth.system, shown)
    assert [each["family"] for each in evidence(estimate)["tried"]] == ["constant"]
    assert error_from([-0.3, 0.6], goal, estimate, truth) < 0.005


def test_a_long_wiping_motion_is_followed():
    time = np.arange(0, 40, 0.08)
    fade = least_jerk(time / 2) - least_jerk((time - 38) / 2)
    shown = Demonstration(time, 0.3 * np.sin(3 * time[:, None] + np.arange(4)) * fade)
    assert learn(chain(4, inertia=False), shown).imitation_error < 2e-3


def test_a_reference_stays_near_its_motion_at_the_ends():
    time = np.linspace(0, 3, 90)
    shown = Demonstration(time, np.hstack([least_jerk(time / 3), np.sin(np.pi * least_jerk(time / 3))]))
    noisy = with_noise(shown, lambda values: np.random.default_rng(0).normal(0, 1e-3, values.shape))
    cost = learn(chain(2, inertia=False), noisy, family="spline:35").cost
    reference = np.abs(list(cost.reference(np.linspace(0, 1, 101)).values()))
    assert reference[:, [0, -1]].max() < 1.5 * reference[:, 10:-10].max()


def test_a_small_clear_motion_is_not_taken_for_rest():
    rng = np.random.default_rng(0)
    truth = reaching(chain(1), [0], [80, 0.2, 0.1], 0.8, steps=300)
    assert learn(truth.system, recorded(truth, [[0.03], [-0.02]], [0], 1e-4, rng)).imitation_error < 2e-4


def test_a_start_that_is_sharper_than_a_step_gets_finer_steps():
    rng, goal = np.random.default_rng(0), [0.5, -0.4]
    truth = reaching(chain(2, velocity=1.3), goal, [20, 30, 4, 11, 0.1, 0.06], 1.7, steps=400)
    estimate = learn(truth.system, recorded(truth, [[-0.4, 0.5], [1.3, 0.3], [0, -1.2]], goal, 1e-3, rng))
    expert = imitate(truth, [-0.3, 0.4], goal)
    assert rms(imitate(estimate.cost, [-0.3, 0.4], goal), expert.time, expert.states[:, :2]) < 0.003


def test_a_cost_on_a_six_joint_arms_hand_is_not_taken_for_one_on_accelerations(data):
    rng, robot = np.random.default_rng(0), Robot.from_urdf(data / "robots/urdf/ur5_robot.urdf")
    goal = np.array([0.1, -1.2, 1.4, -1.5, -1.5, 0])
    weights = [3] * 6 + [1] * 6 + [0.01, 0.003, 0.01, 0.05, 0.05, 0.05]
    joints, hand = (
        reaching(robot, goal, weights),
        "100 * ((hand.x - 0.5)^2 + (hand.y - 0.2)^2 + (hand.z - 0.2)^2)",
    )
    truth = Cost.from_features(robot, [joints.features[0].expression, hand], duration=1.2, steps=50)
    starts = goal + rng.uniform(-0.7, 0.7, (4, 6))
    estimate = learn(robot, recorded(truth, starts[:3], goal, 1e-3, rng))
    assert (evidence(estimate)["family"], evidence(estimate)["effort"]) == ("hand", "torque")
    assert error_from(starts[3], goal, estimate, truth) < 0.005
