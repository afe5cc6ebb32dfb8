"""Rest, repeats, odd ones out, the choice of effort, richer families and mixtures of criteria."""

import dataclasses

import casadi as ca
import numpy as np
import pytest
from arms import (
    assert_obeys_pinocchio,
    chain,
    diagonal,
    error_up_to_scale,
    positions_of,
    reaching,
    rms,
    with_noise,
)
from numpy.testing import assert_allclose

from ioc_imitation import Cost, Demonstration, InputError, Robot, imitate, learn, read_demonstration
from ioc_imitation.costs.criteria import CRITERIA
from ioc_imitation.demonstrations.alignment import align
from ioc_imitation.learning.preparation import prepare

ARM, GOAL, WEIGHTS = chain(2), [0.5, -0.4], [8, 5, 0.6, 0.4, 0.02, 0.04]
STARTS = ([-0.4, 0.5], [1.3, -1.2], [0.1, -1.3])


def method(estimate):
    return estimate.cost.evidence["method"]


def minimum_jerk(start, goal, duration, step=0.02):
    phase = np.linspace(0, 1, round(duration / step) + 1)[:, None]
    return np.add(start, np.subtract(goal, start) * phase**3 * (10 - 15 * phase + 6 * phase**2))


def recording(*parts, step=0.02, noise=1e-5, seed=0):
    """Join paths; a number is that many seconds of rest."""
    rows = [next(part for part in parts if np.ndim(part))[:1]]
    for part in parts:
        rows.append(part[1:] if np.ndim(part) else np.repeat(rows[-1][-1:], round(part / step), 0))
    positions = np.vstack(rows)
    positions = positions + noise * np.random.default_rng(seed).normal(size=positions.shape)
    return Demonstration(step * np.arange(len(positions)), positions, source="take.csv")


def test_rest_around_a_motion_does_not_change_its_cost():
    truth = reaching(ARM, GOAL, WEIGHTS, 1.0, steps=50)
    padded = [
        recording(rest, imitate(truth, start, GOAL).states[:, :2], 2.0)
        for rest, start in zip((0.5, 1, 3), STARTS, strict=True)
    ]
    estimate = learn(ARM, padded)
    assert [each.duration for each in estimate.cost.demonstrations] == pytest.approx([1, 1, 1], abs=0.03)
    assert method(estimate)["family"] == "constant"
    assert error_up_to_scale(diagonal(estimate.cost), WEIGHTS) < 0.02
    assert "trimmed" in str(estimate)


def test_the_slow_tail_of_an_approach_and_a_window_are_kept():
    time = np.linspace(0, 8, 401)
    approach = Demonstration(time, np.exp(-time)[:, None] * [1, -0.5])
    assert prepare(ARM, approach).demonstrations[0].duration == 8
    whole = dataclasses.replace(recording(1.0, minimum_jerk([0, 0], GOAL, 1), 1.0), trim=False)
    assert prepare(ARM, whole).demonstrations[0].duration == pytest.approx(3)


OUT, BACK = minimum_jerk([0, 0], [1, -1], 1.2), minimum_jerk([1, -1], [0, 0], 1.0)


@pytest.mark.parametrize(
    ("parts", "durations"),
    [
        ([1.0, *[np.vstack([OUT, BACK[1:]]), 1.0] * 3], [2.2] * 3),
        ([1.0, *[OUT, 0.6, BACK, 1.5] * 2], [2.8] * 2),
        ([1.0, OUT, 1.0, BACK, 1.0, OUT, 1.0, BACK, 1.0, OUT, 1.0], [1.2] * 3),
        ([1.0, OUT, 0.8, BACK, 1.0], [3.0]),
    ],
    ids=["loops", "out-pause-back", "the way back is left out", "one motion with a pause"],
)
def test_a_recording_is_split_only_into_repeats(parts, durations):
    prepared = prepare(ARM, recording(*parts, noise=1e-4))
    assert [each.duration for each in prepared.demonstrations] == pytest.approx(durations, abs=0.25)
    assert any("repeats" in note for note in prepared.notes) == (len(durations) > 1)


def detour(height, lag=0.0):
    phase = np.linspace(0, 1, 81)
    warped = (phase + lag * np.sin(np.pi * phase))[:, None]
    return Demonstration(
        2 * phase,
        warped * [1, 0.5] + np.multiply(height, np.sin(np.pi * warped) ** 4),
        source=f"{height[0]}.csv",
    )


def test_a_demonstration_unlike_the_others_is_flagged():
    alike = [detour([0.5 + 0.02 * n, -0.4]) for n in range(5)]
    assert not any("unlike" in note for note in prepare(ARM, alike).notes)
    flagged = [note for note in prepare(ARM, [*alike, detour([-0.3, 0.4])]).notes if "unlike" in note]
    assert len(flagged) == 1
    assert flagged[0].startswith("-0.3.csv")


def test_alignment_restores_the_peak_that_uneven_timing_blurs():
    shown = [detour([1.5, -1.0], lag) for lag in (-0.15, -0.05, 0.05, 0.15)]
    peaks = [np.interp(1.0, each.time, each.positions[:, 0]) for each in align(shown)]
    assert np.ptp(peaks) < 0.05
    tops = [
        imitate(learn(ARM, shown, effort="acceleration", family="spline:19", align=flag).cost)
        .states[:, 0]
        .max()
        for flag in (False, True)
    ]
    blurred = np.mean([each.positions[:, 0] for each in shown], 0).max()
    assert max(abs(top - 2.01) for top in tops) < abs(blurred - 2.01) / 10


@pytest.mark.parametrize("effort", ["torque", "net-torque", "acceleration"])
def test_the_effort_is_chosen_from_the_data(effort):
    signal = {"torque": "effort", "net-torque": "net_effort"}.get(effort, effort)
    formulas = [f"(joint1.position - {GOAL[0]})^2", f"(joint2.position - {GOAL[1]})^2"]
    formulas += [f"joint{n}.{kind}^2" for kind in ("velocity", signal) for n in (1, 2)]
    truth = Cost.from_features(ARM, formulas, [8, 5, 0.6, 0.4, 0.05, 0.1], duration=2, steps=200)
    estimate = learn(ARM, [positions_of(imitate(truth, start, GOAL), 2, 2) for start in STARTS])
    assert (method(estimate)["effort"], method(estimate)["family"]) == (effort, "constant")
    mimic, best = imitate(estimate.cost, [1, 0.4], GOAL), imitate(truth, [1, 0.4], GOAL)
    assert rms(mimic, best.time, best.states[:, :2]) < 2e-3
    assert_obeys_pinocchio(ARM, mimic)


def test_a_robot_without_inertias_learns_and_says_that_it_has_no_torques():
    estimate = learn(chain(2, inertia=False), detour([0.5, -0.4]))
    assert estimate.imitation_error < 1e-3
    assert "no torques" in str(estimate)


EFFORT = "0.3 * (joint1.velocity^2 + joint2.velocity^2) + 0.02 * (joint1.effort^2 + joint2.effort^2)"
PLAIN = "(joint1.position - 0.5)^2 + (joint2.position + 0.4)^2"


@pytest.mark.parametrize(
    ("name", "formula"),
    [
        ("hand", f"0.2 * ({PLAIN}) + 30 * (hand.x - 0.6)^2 + 60 * (hand.z + 0.1)^2"),
        ("quartic", f"2 * ({PLAIN}) + 30 * (joint1.position - 0.5)^4 + 20 * (joint2.position + 0.4)^4"),
        ("coupled", f"6 * ({PLAIN}) + 8 * (joint1.position - 0.5) * (joint2.position + 0.4)"),
        ("varying", f"(1 + 40 * phase^2) * ({PLAIN})"),
    ],
)
def test_richer_families_are_chosen_where_they_are_true(name, formula):
    truth = Cost.from_features(ARM, [formula, EFFORT], duration=1.5, steps=60)
    estimate = learn(ARM, [imitate(truth, start, GOAL) for start in (*STARTS, [1.2, 0.3])])
    assert method(estimate)["family"].startswith(name)
    best = imitate(truth, [-0.2, -0.9], GOAL)
    assert rms(imitate(estimate.cost, [-0.2, -0.9], GOAL), best.time, best.states[:, :2]) < 5e-3


def test_wrapped_angles_reach_the_goal_a_turn_away():
    wheel = chain(1, axis="0 0 1")
    truth = reaching(wheel, [0.3], [4, 0.5, 0.5], 2.5)
    shown = [imitate(truth, [start], [0.3]) for start in (-1.5, 2.0)]
    cost = learn(wheel, shown, family="wrapped").cost
    assert error_up_to_scale(diagonal(cost)[1:], [0.5, 0.5]) < 1e-3
    assert cost([1 + 2 * np.pi, 0], [0]) == pytest.approx(cost([1, 0], [0]))
    turned = imitate(cost, [2 + 2 * np.pi], [0.3 + 2 * np.pi])
    assert_allclose(turned.states[:, 0] - 2 * np.pi, shown[1].states[:, 0], atol=1e-4)


def test_a_users_features_are_fitted_and_saved_as_data(tmp_path):
    features = {
        "height": "(hand.z - 0.2)^2",
        "speed": lambda x, u, t: ca.sumsqr(x[2:]),
        "effort": "joint1.effort^2 + joint2.effort^2",
    }
    truth = Cost.from_features(ARM, features, [20, 0.5, 0.02], duration=1.5, steps=50)
    learn(ARM, [imitate(truth, start, GOAL) for start in STARTS[:2]], features=features).cost.save(
        tmp_path / "cost.json"
    )
    cost = Cost.load(tmp_path / "cost.json")
    assert_allclose(cost.weights / cost.weights[0], truth.weights / 20, rtol=1e-3)
    assert sum(cost.evidence["method"]["shares"].values()) == pytest.approx(1)


@pytest.mark.parametrize(
    ("features", "message"),
    [
        ("jerks", "Choose from"),
        ("a=hand.w^2", "hand.w"),
        ("a=__import__('os').system('true')", "not a formula"),
        ("a=log(-1 - hand.z^2)", "not finite"),
        ("torque,torque", "name of its own"),
    ],
)
def test_bad_features_are_named(features, message):
    with pytest.raises(InputError, match=message):
        learn(ARM, detour([0.5, 0.4]), features=features)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("criterion", ["jerk", "torque"])
def test_noisy_reaches_reveal_what_they_minimise(criterion, seed):
    rng, shown = np.random.default_rng(seed), []
    truth = Cost.from_features(ARM, [lambda x, u, t: ca.sumsqr(u)], duration=0.8, steps=80)
    for _ in range(4):
        start = np.array([0.9, 0.8]) + rng.uniform(-0.4, 0.4, 2)
        goal = start + rng.choice([-1, 1], 2) * rng.uniform(0.5, 1, 2)
        path = (
            minimum_jerk(start, goal, 0.8, 0.01)
            if criterion == "jerk"
            else imitate(truth, start, goal).states[:, :2]
        )
        clean = Demonstration(np.linspace(0, 0.8, len(path)), path)
        shown.append(with_noise(clean, lambda values: 0.003 * rng.normal(size=values.shape)))
    estimate = learn(ARM, shown, features=CRITERIA)
    assert set(method(estimate)["shares"]) == set(CRITERIA)
    assert method(estimate)["shares"][criterion] >= 0.9
    assert_obeys_pinocchio(ARM, imitate(estimate.cost))


def test_criteria_that_give_the_same_motion_are_called_so():
    """On one horizontal joint, torque is acceleration."""
    time = np.linspace(0, 1, 101)
    cubic = with_noise(
        Demonstration(time, (3 * time**2 - 2 * time**3)[:, None]),
        lambda values: 1e-3 * np.random.default_rng(0).normal(size=values.shape),
    )
    estimate = learn(chain(1, axis="0 0 1", damping=0), cubic, features="torque,acceleration")
    assert [set(names) for names in method(estimate)["confounded"]] == [{"torque", "acceleration"}]
    assert "cannot tell apart" in str(estimate)


def test_hand_guided_panda_recordings_give_a_mimic_within_the_limits(data):
    panda = Robot.from_urdf(data / "panda-kinesthetic/panda.urdf")
    *shown, held = (
        read_demonstration(path, panda) for path in sorted(data.glob("panda-kinesthetic/*.csv"))[:4]
    )
    estimate = learn(panda, shown)
    assert method(estimate)["effort"] == "acceleration"
    (held,) = prepare(panda, held).demonstrations
    mimic = imitate(estimate.cost, held.positions[0], held.positions[-1], duration=held.duration)
    assert rms(mimic, held.time, held.positions) < 0.13
    assert_obeys_pinocchio(mimic.system, mimic)
