import re
from pathlib import Path

import casadi as ca
import numpy as np
import pytest
from numpy.testing import assert_allclose

from ioc_imitation import Cost, Demonstration, InputError, Robot, imitate, learn, read_demonstration
from ioc_imitation.costs.families import Family
from ioc_imitation.costs.features import WeightedFeatures
from ioc_imitation.costs.words import terms
from ioc_imitation.estimators.apprenticeship import apprenticeship
from ioc_imitation.estimators.max_margin import max_margin
from ioc_imitation.estimators.motion_planner import LessLoss, MotionPlanner, posed
from ioc_imitation.learning import Task, methods
from ioc_imitation.systems import BUILTIN_SYSTEMS

METHODS = ["bilevel", "inverse-lqr", "max-margin", "apprenticeship"]
KNOWN = {"free_end": True, "steps": 35, "integrator": "euler"}
KNOWN_WEIGHTS = [100, 100, 50, 50, 1, 1, 10, 10, 5, 5]
GOAL = [0.8, -0.5]
STARTS = [(0, 0.3), (-0.4, -1.2), (1.6, 0.2)]


def reach(arm, price=0.0):
    def running(x, u, t):
        return (
            ca.dot(ca.DM([30, 12, 2, 1, 0.5, 1]), (ca.vertcat(x, u) - ca.DM([*GOAL, 0, 0, 0, 0])) ** 2)
            + price
        )

    return Cost.from_features(arm, [running], duration=1.5, steps=40, goal=GOAL)


@pytest.fixture(scope="module")
def arm():
    return BUILTIN_SYSTEMS["two-link"]()


@pytest.fixture(scope="module")
def shown(arm):
    return [imitate(reach(arm), start) for start in STARTS]


@pytest.fixture(scope="module")
def task(arm, shown):
    return Task(arm, tuple(Demonstration.from_motion(each, 2) for each in shown))


@pytest.fixture
def planner(task):
    return MotionPlanner(task.features(Family("constant")), task.projection.expansion, free_end=False)


@pytest.fixture(scope="module")
def known(data):
    robot = Robot.from_urdf(data / "arm-known-cost/arm.urdf")
    paths = sorted((data / "arm-known-cost").glob("demo*.csv"))
    return robot, [read_demonstration(path, robot, window=(0, 3.5)) for path in paths]


@pytest.mark.parametrize("method", METHODS)
def test_each_method_imitates_from_a_new_start_after_saving(arm, shown, method, tmp_path):
    estimate = learn(arm, shown, method=method)
    estimate.cost.save(tmp_path / "cost.json")
    mimic = imitate(Cost.load(tmp_path / "cost.json"), (-0.8, 0.6), GOAL)
    assert_allclose(mimic.states[:, :2], imitate(reach(arm), (-0.8, 0.6)).states[:, :2], atol=5e-3)
    assert estimate.cost.evidence["method"]["lines"][0][:30] in str(estimate)


@pytest.mark.parametrize("method", METHODS)
def test_each_method_fits_the_features_it_is_given(arm, shown, method):
    parts = [lambda x, u, t, i=i: (ca.vertcat(x, u)[i] - [*GOAL, 0, 0, 0, 0][i]) ** 2 for i in range(6)]
    cost = learn(arm, shown, method=method, features=Cost.from_features(arm, parts, duration=1).features).cost
    weights = cost.weights
    assert_allclose(weights / weights[0] * 30, [30, 12, 2, 1, 0.5, 1], rtol=0.05)


def test_a_named_family_is_the_only_one_tried(arm, shown):
    evidence = learn(arm, shown, method="bilevel", family="line").cost.evidence["method"]
    assert [each["family"] for each in evidence["tried"]] == ["line"]
    with pytest.raises(InputError, match="no form"):
        learn(arm, shown, method="apprenticeship", form="other")


def test_bilevel_recovers_the_known_weights(known):
    cost = learn(*known, method="bilevel", **KNOWN).cost
    assert_allclose([term["weight"] for term in terms(cost)], KNOWN_WEIGHTS, rtol=1e-4)


@pytest.mark.parametrize("rows", [range(0, 36, 5), (0, 3, 7, 12, 16, 22, 29, 35)])
@pytest.mark.parametrize("method", ["bilevel", "triangle"])
def test_eight_waypoints_are_enough(known, rows, method):
    sparse = [Demonstration(each.time[[*rows]], each.positions[[*rows]]) for each in known[1]]
    cost = learn(known[0], sparse, method=method, **KNOWN).cost
    assert_allclose([term["weight"] for term in terms(cost)], KNOWN_WEIGHTS, rtol=0.05)


def test_bilevel_with_a_free_final_time_predicts_durations(arm):
    true = reach(arm, price=8.0)
    *timed, new = [imitate(true, start, duration="free") for start in [*STARTS, (-0.8, 0.6)]]
    assert np.ptp([each.duration for each in timed]) > 0.1
    cost = learn(arm, timed, method="bilevel", free_time=True).cost
    assert_allclose(cost.evidence["method"]["durations"], [each.duration for each in timed], rtol=2e-3)
    assert imitate(cost, (-0.8, 0.6), duration="free").duration == pytest.approx(new.duration, rel=5e-3)


def test_the_loss_has_the_derivatives_of_its_values(task, planner):
    at, features, rng = task.projection.expansion, task.features(Family("constant")), np.random.default_rng(0)
    expand = posed(features, planner.neutral, at, False).expand
    loss = LessLoss(WeightedFeatures(features, 0 * planner.neutral, at.grid), at.points, at.grid.step)
    points, direction = (
        at.points + rng.standard_normal(at.points.shape),
        1e-5 * rng.standard_normal(at.points.shape),
    )
    ahead, here, behind = (expand(points + side * direction * at.scales) for side in (1, 0, -1))
    assert_allclose(
        (loss.value(ahead) - loss.value(behind)) / 2,
        np.sum(loss.gradient(here) * direction, (1, 2)),
        rtol=1e-6,
    )
    change = (loss.gradient(ahead) - loss.gradient(behind)) / 2
    assert_allclose(change, np.matvec(loss.hessian(here, None), direction), atol=1e-12)


def test_each_expert_beats_every_rival_by_its_margin_less_its_slack(task, planner):
    found, at = max_margin(planner), task.projection.expansion
    cost = WeightedFeatures(task.features(Family("constant")), found.weights, at.grid)
    assert found.converged and found.slacks.max() < 1e-4 < max(each.losses.max() for each in found.rivals)
    # The last is a search that the weights were not fitted to.
    for rivals in [*found.rivals, planner.plan(found.weights, augmented=True)]:
        assert np.abs(rivals.policy.expansion.defects).max() < 1e-5
        lead = (cost.value(rivals.policy.expansion) - cost.value(at)) / at.grid.durations
        assert (lead >= rivals.losses - found.slacks - 1e-8).all()


@pytest.mark.parametrize("form", ["max-margin", "projection"])
def test_apprenticeship_matches_the_features_of_motions(planner, form):
    found = apprenticeship(planner, form=form, epsilon=1e-3)
    mixture = found.shares @ [each.features.mean(0) for each in found.policies]
    assert found.converged and found.shares.sum() == pytest.approx(1)
    assert np.linalg.norm(mixture - planner.experts.mean(0)) <= 1e-3


def test_the_examples_of_the_page_on_methods_run(arm, shown, monkeypatch):
    monkeypatch.setattr(methods, "_METHODS", dict(methods._METHODS))
    page = (Path(__file__).parents[1] / "docs/methods.md").read_text(encoding="utf-8")
    for example in re.findall(r"```python\n(.*?)```", page, re.DOTALL):
        exec(example, {})
    assert learn(arm, shown, method="neutral").imitation_error < 1
