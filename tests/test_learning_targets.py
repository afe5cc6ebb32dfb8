"""The accuracy that the default method must reach, with default settings, on each kind of task."""

import json

import casadi as ca
import numpy as np
import pytest
from arms import (
    assert_obeys_pinocchio,
    chain,
    chain_urdf,
    diagonal,
    error_up_to_scale,
    positions_of,
    reaching,
    rms,
    with_noise,
)
from numpy.testing import assert_allclose

from ioc_imitation import (
    Cost,
    Demonstration,
    Robot,
    System,
    cost_error,
    imitate,
    learn,
    read_demonstration,
    read_motion,
    write_motion,
)
from ioc_imitation.cli import main
from ioc_imitation.experiments.experts import arm_expert, expert, squared_torque_error, true_cost
from ioc_imitation.systems import BUILTIN_SYSTEMS


def run(*arguments):
    assert main([str(each) for each in arguments]) == 0


def family(estimate):
    return estimate.cost.evidence["method"]["family"]


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    run("demo", "--out", folder)
    return folder


def test_the_demo_imitates_the_papers_expert(demo):
    arm = BUILTIN_SYSTEMS["two-link"]()
    shown, mimic = arm_expert(arm), read_motion(demo / "mimic.csv", arm)
    assert {each.name for each in demo.iterdir()} == {"expert.csv", "cost.json", "mimic.csv", "scene.html"}
    assert len(mimic.controls) == 100
    assert rms(mimic, shown.time, shown.states[:, :2]) < 1e-3
    assert squared_torque_error(mimic, shown) <= 0.01
    assert_obeys_pinocchio(arm, mimic)


@pytest.mark.parametrize("offset", [(a, b) for a in (-0.2, 0, 0.2) for b in (-0.2, 0, 0.2) if a or b])
def test_from_another_start_the_demos_cost_is_gentle_and_converges(demo, offset):
    cost = Cost.load(demo / "cost.json")
    shown = arm_expert(cost.system)
    mimic = imitate(cost, shown.states[0, :2] + offset)
    assert (np.abs(mimic.controls).max(0) <= 1.5 * np.abs(shown.controls).max(0)).all()
    apart = np.linalg.norm((mimic.states - shown.states)[:, :2], axis=1)
    assert (apart <= np.minimum.accumulate(apart) + 1e-3).all()
    assert_obeys_pinocchio(cost.system, mimic)


def test_another_duration_rescales_the_demos_motion(demo):
    cost = Cost.load(demo / "cost.json")
    own, slow = imitate(cost), imitate(cost, duration=2.5)
    assert slow.duration == 2.5
    assert_allclose(slow.states[:, :2], own.states[:, :2], atol=1e-3)
    assert imitate(cost, duration="free").duration == pytest.approx(1, rel=0.01)


KNOWN_WEIGHTS = [1, 1, 0.5, 0.5, 0.01, 0.01]


def test_the_known_cost_of_four_published_motions(data, tmp_path, capsys):
    folder, options = (
        data / "arm-known-cost",
        "--integrator euler --steps 35 --window 0:3.5 --free-end --json",
    )
    run(
        "learn",
        folder / "arm.urdf",
        *sorted(folder.glob("*.csv")),
        "-o",
        tmp_path / "cost.json",
        *options.split(),
    )
    summary, cost = json.loads(capsys.readouterr().out), Cost.load(tmp_path / "cost.json")
    assert summary["method"]["family"] == "constant"
    assert summary["method"]["undetermined"] == []
    assert_allclose(diagonal(cost) / diagonal(cost)[0], KNOWN_WEIGHTS, rtol=1e-4)
    assert cost([np.pi / 2, 0, 0, 0], [0, 0], 1.0) == pytest.approx(0, abs=1e-6)
    shown = read_demonstration(folder / "demo3.csv", cost.system)
    mimic = imitate(cost, shown.positions[0])
    assert rms(mimic, shown.time, shown.positions) < 1e-5
    assert_obeys_pinocchio(cost.system, mimic, (1e-7, 1e-7), euler=True)


@pytest.mark.parametrize("seed", range(8))
def test_the_known_cost_under_noise(data, seed):
    arm, rng = Robot.from_urdf(data / "arm-known-cost/arm.urdf"), np.random.default_rng(seed)
    clean = [
        read_demonstration(path, arm, window=(0, 3.5)) for path in sorted(data.glob("arm-known-cost/*.csv"))
    ]
    shown = [
        with_noise(each, lambda values: 0.05 * values.std(0) * rng.normal(size=values.shape))
        for each in clean
    ]
    estimate = learn(arm, shown, integrator="euler", steps=35, free_end=True)
    assert family(estimate) == "constant"
    assert error_up_to_scale(diagonal(estimate.cost), KNOWN_WEIGHTS) < 0.02


def test_three_links_from_positions_carry_over_to_new_starts_and_a_heavier_link(tmp_path):
    arm, heavy, goal, rng = chain(3), chain(3, last_mass=1.5), [0.5, -0.4, 0.8], np.random.default_rng(0)
    truth = reaching(arm, goal, [8, 5, 3, 0.6, 0.4, 0.5, 0.02, 0.04, 0.05], steps=400)
    shown = [positions_of(imitate(truth, rng.uniform(-1, 1, 3), goal), 3) for _ in range(3)]
    estimate = learn(arm, shown)
    assert estimate.cost.steps < 400
    assert_allclose(diagonal(estimate.cost) / diagonal(estimate.cost)[0], diagonal(truth) / 8, rtol=0.01)
    estimate.cost.save(tmp_path / "cost.json")
    (tmp_path / "heavy.urdf").write_text(chain_urdf(3, last_mass=1.5))
    for body, options in [(arm, []), (arm, []), (heavy, ["--robot", tmp_path / "heavy.urdf"])]:
        start = rng.uniform(-1, 1, 3)
        run(
            "imitate",
            tmp_path / "cost.json",
            "-o",
            tmp_path / "mimic.csv",
            "--start=" + ",".join(map(str, start)),
            *options,
        )
        mimic, best = read_motion(tmp_path / "mimic.csv", body), imitate(truth, start, goal, robot=body)
        assert rms(best, mimic.time, mimic.states[:, :3]) < 0.005
        assert_obeys_pinocchio(body, mimic)


@pytest.fixture(scope="module")
def plan(data):
    acrobot = Robot.from_urdf(data / "acrobot-plan/double_pendulum.urdf", actuated=["elbow"])
    return acrobot, read_demonstration(data / "acrobot-plan/trajectory.csv", acrobot)


def test_the_acrobots_plan_is_imitated_and_no_rival_is_left(plan):
    estimate = learn(*plan)
    mimic = imitate(estimate.cost)
    assert rms(mimic, plan[1].time, plan[1].positions) < 0.02
    assert estimate.cost.evidence["method"]["rival_distance"] is None
    assert_obeys_pinocchio(plan[0], mimic)


def test_the_acrobots_angle_weights_are_found_though_its_plan_is_no_minimum(plan):
    estimate = learn(*plan, family="constant")
    weights = diagonal(estimate.cost)
    assert_allclose(weights[:2] / weights[4], [0.2074, 0.7716], rtol=0.15)
    assert "not local minima" in str(estimate)
    assert estimate.imitation_error > 0.5


def test_a_real_acrobot_learned_on_two_runs_matches_the_third(data, tmp_path):
    folder = data / "acrobot-hardware"
    runs, options = (
        sorted(folder.glob("*.csv")),
        ["--actuated", "elbow", "--position", "pos_meas{n}", "--window", "0:5"],
    )
    run("learn", folder / "double_pendulum.urdf", *runs[:2], "-o", tmp_path / "cost.json", *options)
    cost = Cost.load(tmp_path / "cost.json")
    mimic, third = (
        imitate(cost),
        read_demonstration(runs[2], cost.system, position="pos_meas{n}", window=(0, 5)),
    )
    assert rms(mimic, third.time, third.positions) < 0.035
    assert_obeys_pinocchio(cost.system, mimic)


def test_a_users_unicycle_on_uneven_clocks_of_different_lengths(tmp_path):
    unicycle = System(
        lambda x, u, t: [u[0] * ca.cos(x[2]), u[0] * ca.sin(x[2]), u[1]],
        ["x", "y", "heading"],
        ["speed", "turn"],
        control_bounds=(-3, 3),
        state_units=["m", "m", "rad"],
        control_units=["m/s", "rad/s"],
    )
    weights, rng, shown = [1, 2, 0.5, 1, 0.4], np.random.default_rng(0), []
    truth = reaching(unicycle, [0, 0, 0], weights, steps=600)
    for start, duration in [([-2, 0.6, 0], 2.0), ([-1.5, -0.7, 0.5], 2.6), ([-2, 0.2, -0.6], 3.0)]:
        motion = imitate(truth, start, [0, 0, 0], duration=duration)
        rows = np.unique([0, *rng.choice(600, 200), 600])
        shown.append(Demonstration(motion.time[rows], motion.states[rows]))
    estimate = learn(unicycle, shown)
    assert family(estimate) == "constant"
    assert error_up_to_scale(diagonal(estimate.cost), weights) < 0.01
    estimate.cost.save(tmp_path / "cost.json")
    run("imitate", tmp_path / "cost.json", "-o", tmp_path / "mimic.csv", "--start=-1,0.5,0.3")
    assert (tmp_path / "mimic.csv").read_text().startswith("time,x,y,heading,speed,turn\n")
    mimic = read_motion(tmp_path / "mimic.csv", unicycle)
    assert rms(imitate(truth, [-1, 0.5, 0.3], [0, 0, 0]), mimic.time, mimic.states) < 2e-3


def test_a_light_damped_link_is_integrated_implicitly():
    arm, weights = chain(2, damping=8.0), [8, 5, 0.6, 0.4, 0.02, 0.04]
    truth = reaching(arm, [0.5, -0.4], weights, 3.0, steps=60, integrator="radau")
    estimate = learn(arm, [imitate(truth, start, [0.5, -0.4]) for start in ([0, 0.5], [1.2, -1])])
    assert estimate.cost.integrator == "radau"
    assert estimate.imitation_error < 1e-4
    assert_obeys_pinocchio(arm, imitate(estimate.cost, [0.1, 0.1]))


def test_a_panda_with_unequal_weights_at_its_speed_limits(data):
    panda = Robot.from_urdf(data / "panda-kinesthetic/panda.urdf", locked={"panda_finger_joint1": 0})
    rng, goal = np.random.default_rng(0), np.array([0.3, -0.3, 0.2, -2, 0.3, 1.8, 0.5])
    weights = np.repeat([10, 1, 0.02], 7) * np.exp(rng.uniform(-0.7, 0.7, 21))
    truth = reaching(panda, goal, weights, 1.5, steps=50)
    estimate = learn(
        panda, [imitate(truth, goal + rng.uniform(-0.5, 0.5, 7), goal, steps=50) for _ in range(3)]
    )
    assert_allclose(diagonal(estimate.cost) / diagonal(estimate.cost)[0], weights / weights[0], rtol=0.01)


@pytest.mark.parametrize("noise", [0, 0.05])
@pytest.mark.parametrize("name", ["ocp1", "ocp2"])
def test_the_papers_point_masses_from_one_trajectory(name, noise):
    truth, rng, errors = true_cost(name), np.random.default_rng(0), []
    for _ in range(10):
        low, high = truth.system.lower[:2], truth.system.upper[:2]
        shown = Demonstration.from_motion(expert(name, rng.uniform(low + noise, high - noise)), 2)
        shown = with_noise(shown, lambda values: rng.uniform(-noise, noise, values.shape))
        errors.append(cost_error(truth, learn(truth.system, shown).cost))
    assert np.mean(errors) <= 0.05


def test_unequal_coupled_weights_are_found_from_enough_trajectories_and_called_undetermined_from_too_few():
    system, matrix = BUILTIN_SYSTEMS["ocp1"](), np.array([[1.0, 0.6], [0.6, 3.0]])
    truth = Cost.from_features(
        system, [lambda x, u, t: ca.bilin(ca.DM(matrix), x) + 2 * u[0] ** 2 + 5 * u[1] ** 2], duration=6
    )
    estimate = learn(system, [imitate(truth, start) for start in ([0.9, 0.1], [-0.3, 0.8], [0.5, -0.7])])
    assert cost_error(truth, estimate.cost) <= 0.05
    assert estimate.cost.evidence["method"]["undetermined"] == []
    # Along an eigenvector the motion is a straight line, which many costs explain.
    line = np.linalg.eig(matrix / [[2], [5]])[1][:, 0]
    lone = learn(system, imitate(truth, 0.9 * line))
    assert lone.cost.evidence["method"]["undetermined"]
    assert "undetermined" in str(lone)


def test_the_square_course_from_one_demonstration_and_from_three():
    system, starts = BUILTIN_SYSTEMS["ocp3"](), np.random.default_rng(0).uniform(-1, 1, (12, 2))
    one, three = (
        learn(system, [expert("ocp3"), *(expert("ocp3", each) for each in starts[:count])]).cost
        for count in (0, 2)
    )

    def error(cost, start):
        return np.sum((imitate(cost, start).states - expert("ocp3", start).states) ** 2)

    assert error(one, [-1, -0.9]) <= 2.5e-5
    assert np.mean([error(one, start) for start in starts[2:]]) <= 0.521
    assert np.mean([error(three, start) for start in starts[2:]]) <= 1e-3


def test_the_intervals_cover_the_truth_nine_times_in_ten():
    weights = [8, 3, 0.6, 0.3, 0.05, 0.1]
    arm, rng = chain(2), np.random.default_rng(0)
    truth = reaching(arm, [0.5, -0.4], weights, 1.2, steps=40)
    clean = [
        Demonstration.from_motion(imitate(truth, start, [0.5, -0.4], steps=40), 2)
        for start in ([0, 0.3], [1, 0.1], [0.2, -1])
    ]
    covered = []
    for _ in range(100):
        shown = [
            with_noise(each, lambda values: 0.02 * values.std() * rng.normal(size=values.shape))
            for each in clean
        ]
        intervals = learn(arm, shown, family="constant").cost.evidence["method"]["intervals"]
        covered.append(
            [
                intervals[f"{name}^2"][0] <= weight / 0.05 <= intervals[f"{name}^2"][1]
                for name, weight in zip(arm.names, weights, strict=True)
                if name != "joint1.effort"
            ]
        )
    assert ((np.sum(covered, 0) >= 80) & (np.sum(covered, 0) <= 97)).all()


def test_one_motion_in_every_format_gives_the_same_cost(tmp_path):
    import scipy.io
    from robot_builders import write_bag

    arm = chain(2)
    motion = imitate(
        reaching(arm, [0.5, -0.4], [8, 5, 0.6, 0.4, 0.02, 0.04], steps=50), [0, 0.5], [0.5, -0.4], steps=50
    )
    shown = Demonstration.from_motion(motion, 2)
    arrays = {
        "time": shown.time,
        "position": shown.positions,
        "velocity": shown.velocities,
        "effort": shown.controls,
    }
    write_motion(tmp_path / "a.csv", arm, motion)
    np.savez(tmp_path / "a.npz", **arrays)
    scipy.io.savemat(tmp_path / "a.mat", arrays)
    rows = [
        {"name": list(arm.joints), **{key: arrays[key][row] for key in list(arrays)[1:]}} for row in range(51)
    ]
    for name in ("a.bag", "a.db3", "a.mcap"):
        write_bag(
            tmp_path / name,
            [("/joint_states", 10**9 + round(t * 1e9), row) for t, row in zip(shown.time, rows, strict=True)],
        )
    expected = diagonal(learn(arm, shown).cost)
    for source in [
        arrays,
        *(tmp_path / f"a.{suffix}" for suffix in ("csv", "npz", "mat", "bag", "db3", "mcap")),
    ]:
        assert_allclose(diagonal(learn(arm, read_demonstration(source, arm)).cost), expected, rtol=1e-4)


def test_a_motion_that_is_saturated_most_of_the_way():
    arm, weights = chain(2, effort=10), [8, 5, 0.6, 0.4, 0.05, 0.1]
    truth = reaching(arm, [0.3, -0.2], weights, 1.0, steps=44)
    shown = [imitate(truth, start, [0.3, -0.2]) for start in ([-0.3, 0.2], [0.7, -0.6])]
    assert np.mean(np.abs(shown[0].controls[:, 0]) > 9.999) > 0.8
    estimate = learn(arm, shown)
    assert family(estimate) == "constant"
    assert error_up_to_scale(diagonal(estimate.cost), weights) < 1e-3
