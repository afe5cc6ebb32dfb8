"""The search and its evidence: people's motions, experts off their optimum, and paths between any ends."""

import json
from pathlib import Path

import numpy as np
import pytest
from arms import chain, diagonal, reaching, rms
from numpy.testing import assert_allclose

from benchmarks.bodies import arm
from benchmarks.experts import random_arm, weight_error
from benchmarks.optimiser import Optimiser
from benchmarks.search import case, score
from ioc_imitation import (
    Cost,
    Demonstration,
    InputError,
    Robot,
    SolveError,
    imitate,
    learn,
    read_demonstration,
)
from ioc_imitation.costs import Basis
from ioc_imitation.costs.families import Family
from ioc_imitation.demonstrations.alignment import path_distance, warp
from ioc_imitation.demonstrations.repeats import agreed, cut
from ioc_imitation.demonstrations.rest import moves_in
from ioc_imitation.learning import Task
from ioc_imitation.learning.criterion import Score, contenders, search
from ioc_imitation.learning.trials import NEAR_ENOUGH, Trial
from ioc_imitation.report import report_html
from ioc_imitation.systems import BUILTIN_SYSTEMS

ARM, GOAL = chain(2), np.array([0.5, -0.4])
VERSION_1 = Path(__file__).parent / "version_1"


def least_jerk(phase):
    return phase**3 * (10 - 15 * phase + 6 * phase**2)


def reach(start, goal, bump=0.0, duration=2.0, rng=None, source="take.csv", lag=0.0):
    """A person's reach, with a detour of the second joint in its middle."""
    phase = np.linspace(0, 1, round(100 * duration) + 1)[:, None]
    own = phase + lag * np.sin(np.pi * phase)
    positions = start + np.subtract(goal, start) * least_jerk(own) + np.sin(np.pi * own) ** 6 * [0, bump]
    noise = 0 if rng is None else rng.normal(0, 5e-4, positions.shape)
    return Demonstration(duration * phase[:, 0], positions + noise, source=source)


def overshoot(mimic):
    positions = mimic.states[:, : mimic.system.position_count]
    return np.abs(positions - positions.clip(*np.sort(positions[[0, -1]], 0))).max()


def test_the_simplest_hypothesis_within_a_standard_error_is_chosen():
    scores = {
        "simple": Score(np.array([2.0, 2.1, 1.9, 2.0]), 1),
        "level": Score(np.array([1.3, 0.8, 1.2, 0.9]), 2),
        "best": Score(np.ones(4), 3),
    }
    assert contenders(scores) == ["level", "best"]
    unsteady = Score(np.array([9.0, 0.6, 9.0, 0.6]), 1.5)
    assert contenders(scores | {"outdone": unsteady}) == ["level", "best"]
    found = search(
        [0], lambda n: [n - 1, n + 1], lambda n: None if n < 0 else Score(np.full(3, 1 + abs(n - 3)), n)
    )
    assert (sorted(found), contenders(found)[0]) == ([0, 1, 2, 3, 4], 3)


@pytest.mark.parametrize(
    "name", ["constant", "line+hand", "varying-effort", "varying:9", "coupled-spline:7", "path"]
)
def test_a_family_is_called_what_it_was_named(name):
    assert Family.named(name).name == name


@pytest.mark.parametrize("name", ["line+spline", "path+hand", "hand:5", "spline:3", "line+"])
def test_blocks_that_do_not_go_together_are_refused(name):
    with pytest.raises(InputError):
        Family.named(name)


@pytest.mark.parametrize("seed", range(6))
def test_one_straight_reach_is_not_overshot_when_slower_or_nearer(seed):
    rng = np.random.default_rng(seed)
    start, goal = rng.uniform(-1, 1, (2, 2))
    time = np.linspace(0, 2, 151)
    shares = least_jerk(time / 2) if seed % 2 else 1 / (1 + np.exp(-8 * (time - rng.uniform(0.8, 1.1))))
    shown = Demonstration(
        time, start + np.outer(shares, goal - start) + rng.normal(0, 1e-3 * (seed % 3), (151, 2))
    )
    cost = learn(ARM, shown).cost
    own, slow = (imitate(cost, duration=t, extrapolate=True) for t in (cost.duration, 10))
    assert rms(slow, own.time * 10 / own.duration, own.states[:, :2]) < 2e-3
    assert overshoot(slow) < 0.01
    for share in (0.3, 1.6):
        assert overshoot(imitate(cost, goal=start + share * (goal - start), extrapolate=True)) < 0.01


def test_a_cost_about_the_demonstrated_goal_moves_with_the_goal():
    expert = Optimiser(ARM, ["constant"], "acceleration", GOAL, 2.0, 0)
    estimate = learn(ARM, expert.record(expert.motion(GOAL - 1), np.random.default_rng(0)))
    assert estimate.evidence.family == "constant"
    assert overshoot(imitate(estimate.cost, goal=GOAL - 0.6, extrapolate=True)) < 0.01


def test_the_demonstrated_goal_leaves_such_a_cost_where_it_is():
    """Smoothing misplaces a sharp end, and that is no new goal."""
    truth = reaching(chain(3), [0.5, -0.4, 0.2], [10, 20, 8, 1, 2, 1.5, 0.01, 0.005, 0.02], 1.5, steps=50)
    estimate = learn(truth.system, imitate(truth, [0, 0.1, 0.6], [0.5, -0.4, 0.2], steps=50))
    assert estimate.cost.goals is not None and estimate.imitation_error < 1e-8


def test_reaches_to_different_goals_give_one_cost_about_each_own_goal(tmp_path):
    rng = np.random.default_rng(1)
    experts = [Optimiser(ARM, ["constant"], "torque", goal, 1.2, 0) for goal in rng.uniform(-1, 1, (5, 2))]
    *shown, new = (each.record(each.motion(each.goal + rng.uniform(-0.8, 0.8, 2)), rng) for each in experts)
    estimate = learn(ARM, shown)
    assert (estimate.evidence.family, estimate.evidence.effort) == ("own-goal", "torque")
    estimate.cost.save(tmp_path / "cost.json")
    mimic = imitate(Cost.load(tmp_path / "cost.json"), *new.positions[[0, -1]])
    assert rms(mimic, new.time, new.positions) < 2e-3


def test_two_ways_are_named_and_one_is_taken():
    rng = np.random.default_rng(0)
    bumps = {"a.csv": 0.7, "b.csv": -0.7, "c.csv": -0.72, "d.csv": 0.68, "e.csv": -0.69}
    shown = [
        reach(rng.normal([-0.8, 0.6], 0.02), [0.8, 1], bump, rng=rng, source=name)
        for name, bump in bumps.items()
    ]
    estimate = learn(ARM, shown)
    assert [each.source for each in estimate.evidence.records] == ["b.csv", "c.csv", "e.csv"]
    assert any("different ways" in note and "a.csv, d.csv" in note for note in estimate.evidence.notes)
    mimic = imitate(estimate.cost)
    assert np.interp(mimic.duration / 2, mimic.time, mimic.states[:, 1]) == pytest.approx(0.1, abs=0.03)


def test_a_reach_that_was_recorded_backwards_is_left_out():
    rng = np.random.default_rng(0)
    shown = [reach([0.8, 1], [-0.8, 0.6], -0.9, source="bad.csv")]
    shown += [reach(rng.normal([-0.8, 0.6], 0.02), [0.8, 1], 0.6, t, rng) for t in (1.8, 1.9, 2.0, 2.1)]
    estimate = learn(ARM, shown)
    assert any(note.startswith("bad.csv is unlike") for note in estimate.evidence.notes)
    assert path_distance(shown[1].positions, imitate(estimate.cost, duration=3.7).states[:, :2]) < 0.02


def test_a_persons_path_keeps_its_peak_and_its_errors_are_those_of_imitate(tmp_path):
    rng = np.random.default_rng(0)
    takes = [
        reach(
            rng.normal(0, 0.03, 2),
            rng.normal([1, 0], 0.03),
            rng.normal(0.6, 0.02),
            rng.uniform(1.8, 2.4),
            rng,
            lag=lag,
        )
        for lag in rng.uniform(-0.12, 0.12, 16)
    ]
    estimate = learn(ARM, [each.take(slice(None)) for each in takes[:6]])
    estimate.cost.save(tmp_path / "cost.json")
    cost = Cost.load(tmp_path / "cost.json")
    assert estimate.evidence.family == "path"
    assert imitate(cost).states[:, 1].max() == pytest.approx(0.6, abs=0.04)
    assert np.abs(cost.reference(np.linspace(0, 1, 50))["joint2.position"]).max() < 0.7

    def error(recordings):
        mimics = [imitate(cost, *each.positions[[0, -1]], duration=each.duration) for each in recordings]
        pairs = zip(mimics, recordings, strict=True)
        return np.sqrt(np.mean([rms(mimic, each.time, each.positions) ** 2 for mimic, each in pairs]))

    assert estimate.imitation_error == pytest.approx(error(takes[:6]), rel=0.1)
    assert 0.5 < estimate.expected_error / error(takes[6:]) < 2
    assert f"{estimate.expected_error:.2g} rad RMS a joint, on held-out" in " ".join(str(estimate).split())
    assert "at the hand (tip)" in " ".join(str(estimate).split())


def test_an_expert_off_its_optimum_gets_its_blocks_and_honest_evidence():
    covered, factors = [], []
    for seed in range(12):
        rng, expert = np.random.default_rng(seed), Optimiser(ARM, ["constant"], "torque", GOAL, 1.2, seed)
        optima = [expert.motion(GOAL + rng.uniform(-0.8, 0.8, 2)) for _ in range(9)]
        recordings = [
            expert.record(expert.off_its_optimum(each, rng), rng, noise=2e-4, rate=50) for each in optima
        ]
        estimate = learn(ARM, recordings[:5])
        mimics = [imitate(estimate.cost, each.c[0], GOAL, duration=1.2) for each in optima[5:]]
        errors = [
            rms(mimic, each.time, each.positions) for mimic, each in zip(mimics, recordings[5:], strict=True)
        ]
        factors.append(estimate.expected_error / np.sqrt(np.mean(np.square(errors))))
        assert max(errors) < 0.045
        intervals = estimate.evidence.intervals.items()
        covered += [
            low <= expert.weights.get(name, 0) <= high for name, (low, high) in intervals if low < high
        ]
    assert np.mean(np.abs(np.log2(factors)) < 1) >= 0.9
    assert len(covered) > 24 and np.mean(covered) >= 0.8


def test_scribbles_that_share_nothing_are_no_success():
    rng, phases = np.random.default_rng(0), np.linspace(0, 1, 120)
    shapes = Basis(3, 14)(phases) @ np.pad(rng.normal(0, 0.4, (6, 10, 2)), ((0, 0), (2, 2), (0, 0)))
    with pytest.raises(SolveError, match="straight move"):
        learn(ARM, [Demonstration(4 * phases, each) for each in shapes])


def test_features_and_varying_weights_go_together():
    features = {
        "place": "(joint1.position - 0.5)^2 + (joint2.position + 0.4)^2",
        "push": "joint1.effort^2 + joint2.effort^2",
    }
    truth = Cost.from_features(
        ARM,
        [f"(5 + 200 * phase^2) * ({features['place']})", features["push"]],
        [1, 0.05],
        duration=1,
        steps=40,
    )
    shown = [imitate(truth, start, GOAL) for start in ([0, 0.3], [1, 0.1], [0.2, -1])]
    constant, varying = (learn(ARM, shown, features=features, family=name) for name in (None, "varying"))
    assert varying.imitation_error < min(1e-3, constant.imitation_error / 10)


def test_jerk_is_judged_from_the_rest_that_imitate_starts_at():
    """People do not start with no acceleration, and a fit that gave them one would flatter the cost."""
    time = np.linspace(0, 1, 101)
    shown = [
        Demonstration(time, np.outer(3 * time**2 - 2 * time**3, move))
        for move in ([1, 0.5], [0.5, -1], [-1, 1])
    ]
    estimate = learn(ARM, shown, features="jerk")
    errors = [
        rms(imitate(estimate.cost, *each.positions[[0, -1]]), each.time, each.positions) for each in shown
    ]
    assert estimate.imitation_error == pytest.approx(np.sqrt(np.mean(np.square(errors))), rel=0.02)


def test_the_known_cost_needs_no_options(data):
    arm = Robot.from_urdf(data / "arm-known-cost/arm.urdf")
    estimate = learn(
        arm, [read_demonstration(path, arm) for path in sorted(data.glob("arm-known-cost/*.csv"))]
    )
    assert (estimate.cost.integrator, estimate.evidence.family) == ("euler", "constant")
    assert_allclose(
        diagonal(estimate.cost) / diagonal(estimate.cost)[0], [1, 1, 0.5, 0.5, 0.01, 0.01], rtol=1e-3
    )


@pytest.mark.parametrize("seed", range(10))
def test_idle_ends_with_creep_and_twitches_are_rest(seed):
    rng = np.random.default_rng(seed)
    before, after = rng.integers(50, 300, 2)
    positions = np.pad(reach([0, 0], [1, -0.7]).positions, ((before, after), (0, 0)), "edge")
    positions += np.cumsum(rng.normal(0, 1e-4, positions.shape), 0)
    positions[10:20, 0] += 0.008 * np.hanning(10)
    ((first, last),) = moves_in(np.arange(len(positions)) / 100, positions)
    assert abs(first - before) < 20 and abs(last - before - 200) < 20


def idle_reaches(rng):
    """Five noisy reaches of four joints, between rests, from about one start."""
    (start, goal), shown = rng.uniform(-0.8, 0.8, (2, 4)), []
    for _ in range(5):
        duration, own = rng.uniform(1.8, 2.4), start + rng.normal(0, 0.15, 4)
        time = np.arange(-rng.uniform(0.4, 1.2), duration + rng.uniform(0.4, 1.2), 0.01)
        positions = own + (goal - own) * least_jerk(np.clip(time / duration, 0, 1)[:, None])
        shown.append(Demonstration(time, positions + rng.normal(0, 2e-3, positions.shape)))
    return start, goal, shown


def test_repeats_are_cut_alike_though_noise_hides_their_onsets():
    scatters = []
    for seed in range(10):
        cuts = [cut(each, ARM)[0][0] for each in idle_reaches(np.random.default_rng(seed))[2]]
        scatters.append(
            [np.std([each.recording.time[each.first] for each in own]) for own in (cuts, agreed(cuts))]
        )
    alone, together = np.mean(scatters, 0)
    assert together < min(alone / 3, 0.03)


@pytest.mark.parametrize("seed", [1, 5, 39, 51, 71])
def test_no_cost_wins_by_bending_to_the_cuts_of_noisy_reaches(seed):
    start, goal, shown = idle_reaches(rng := np.random.default_rng(seed))
    cost, start = learn(chain(4), shown).cost, start + rng.normal(0, 0.15, 4)
    slower = imitate(cost, start, goal, duration=6)
    assert rms(slower, slower.time, start + (goal - start) * least_jerk(slower.time[:, None] / 6)) < 0.02
    assert overshoot(slower) < 0.01


@pytest.mark.parametrize(("joints", "seed", "count"), [(2, 0, 1), (3, 2, 1), (5, 5, 1), (3, 3, 3)])
def test_exact_recordings_with_sharp_starts_give_their_cost_and_no_other_body(joints, seed, count, tmp_path):
    expert = random_arm(tmp_path, joints, seed)
    shown = [read_demonstration(path, expert.robot) for path in expert.record(tmp_path, count + 1, 50)[1:]]
    estimate = learn(expert.robot, shown, jobs=1)
    assert not estimate.evidence.body
    assert weight_error(estimate.cost, expert.robot.names, expert.weights) < 1e-5


def test_one_recording_of_a_plain_cost_is_not_taken_for_a_path():
    task = case(156)
    assert (task.about["blocks"], task.about["effort"], len(task.shown)) == ("constant", "torque", 1)
    evidence = learn(task.robot, task.shown, jobs=1).evidence
    assert (evidence.family, evidence.effort) == ("constant", "torque")


@pytest.mark.parametrize("seed", range(3))
def test_a_far_anchor_does_not_displace_a_path_for_a_milliradian(seed):
    rng, shown = np.random.default_rng(seed), []
    for _ in range(4):
        share = least_jerk(np.linspace(0, 1, rng.integers(180, 210)))[:, None]
        start, goal = rng.normal([[-0.8, 0.6], [0.8, 1.0]], 0.02)
        positions = start + (goal - start) * share + np.sin(np.pi * share) * [0, 0.6]
        shown.append(Demonstration(np.arange(len(share)) / 100, rng.normal(positions, 1e-3)))
    assert learn(BUILTIN_SYSTEMS["two-link"](), shown, jobs=1).evidence.family == "path"


@pytest.mark.parametrize("seed", range(3, 6))
def test_a_far_anchor_does_not_win_by_moving_the_cut_ends_of_repeats(seed):
    rng, shown, goal = np.random.default_rng(seed), [], np.array([1.063, -1.437])
    for before, after in rng.uniform(0.3, 1, (8, 2)):
        time = np.arange(0, before + 1.026 + after, 0.004)
        share = (1 - np.cos(np.pi * np.clip((time - before) / 1.026, 0, 1)))[:, None] / 2
        start = rng.normal([0.937, -0.744], 0.01)
        shown.append(Demonstration(time, rng.normal(start + (goal - start) * share, 1e-3)))
    cost = learn(arm(2, 226)[0], shown, jobs=1).cost
    assert overshoot(imitate(cost, [0.94, -0.64], goal, duration=2, self_collision=False)) < 0.01


def test_a_shape_under_varying_weights_moves_with_a_new_goal(tmp_path):
    rng = np.random.default_rng(0)
    shown = [reach(rng.normal(-GOAL, 0.3), GOAL, 0.4, rng=rng) for _ in range(5)]
    learn(ARM, shown, family="varying", effort="acceleration").cost.save(tmp_path / "cost.json")
    cost, shift = Cost.load(tmp_path / "cost.json"), np.array([0.3, -0.2])
    first, moved = (imitate(cost, own - GOAL, own + GOAL, extrapolate=True) for own in (0 * shift, shift))
    assert_allclose(moved.states[:, :2], first.states[:, :2] + shift, atol=3e-3)


def test_a_fit_that_threads_every_sample_is_judged_by_what_it_predicts():
    task = Task(ARM, tuple(reach(np.full(2, start), GOAL) for start in (-1, -0.5, 0, 1)))
    families = Family(varying=True), Family(varying=True, coupled="states")
    modest, threading = (
        Trial(task, family, *np.full((2, 4), np.square([errors]).T), 1e-6, task.features(family))
        for family, errors in zip(families, [(5e-3, 0.013), (1e-3, 0.07)], strict=True)
    )
    assert modest.score(NEAR_ENOUGH).loss < threading.score(NEAR_ENOUGH).loss


def test_cross_terms_do_not_hide_a_spring_at_the_hand():
    task = case(177)
    searched, told = (score(task, told=each) for each in (False, True))
    blocks = set(searched["family"].split("+"))
    assert blocks >= set(task.about["blocks"].split("+")) and "coupled" not in blocks
    assert searched["effort"] == task.about["effort"] and searched["error"] < 2 * told["error"]


def test_a_family_that_explains_is_still_tried_with_other_efforts():
    rng, expert = np.random.default_rng(0), Optimiser(chain(3), ["varying"], "torque", np.zeros(3), 1.0, 0)
    shown = [expert.record(expert.motion(start), rng) for start in rng.uniform(-0.7, 0.7, (5, 3))]
    evidence = learn(expert.robot, shown).evidence
    assert "varying" in evidence.family and evidence.effort == "torque"


@pytest.mark.parametrize("lag", [-0.15, 0.1])
def test_warping_finds_the_timing(lag):
    phases = np.linspace(0, 1, 201)
    found = warp(reach([0, 0], [1, 0], 0.5, lag=lag).positions, reach([0, 0], [1, 0], 0.5).positions)
    assert_allclose(found[30:-30], (phases + lag * np.sin(np.pi * phases))[30:-30], atol=5e-3)


def test_the_path_distance_ignores_timing():
    line = reach([0, 0], [1, 0]).positions
    assert path_distance(line, reach([0, 0.02], [1, 0.02], lag=0.2).positions) == pytest.approx(
        0.02, rel=0.01
    )


@pytest.mark.parametrize(
    "row", (VERSION_1 / "default_motions.txt").read_text().splitlines(), ids=lambda row: row.split()[0]
)
def test_a_file_of_the_first_release_opens_whole_and_gives_its_default_motion(row, tmp_path):
    """The files, and eleven positions of each default motion, were written by release 0.1.0."""
    name, *positions = row.split()
    cost = Cost.load(VERSION_1 / f"{name}.json")
    mimic = imitate(cost)
    assert rms(mimic, np.linspace(0, cost.duration, 11), np.array(positions, float).reshape(-1, 2)) < 1e-5
    cost.save(tmp_path / "again.json")
    old, new = (
        json.loads(path.read_text()) for path in (VERSION_1 / f"{name}.json", tmp_path / "again.json")
    )
    assert {key: new[key] for key in old} == old | {"version": 2}
    assert "could not" not in report_html(cost)


def test_a_job_that_cannot_fit_is_refused_before_it_starts():
    with pytest.raises(InputError, match="GB"):
        learn(
            chain(4),
            [Demonstration(np.arange(20.0), np.linspace(0, [1, 1, 1, n / 300], 20)) for n in range(40)],
            family="constant",
            effort="torque",
            steps=5000,
        )
