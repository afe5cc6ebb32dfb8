"""`hjb-sos` and `triangle-sos` as users meet them, and the error measure (9)."""

from dataclasses import replace

import casadi as ca
import numpy as np
import pytest
from numpy.testing import assert_allclose

from ioc_imitation import Cost, InputError, Robot, SolveError, imitate, learn, point_mass
from ioc_imitation.costs.error import cost_error
from ioc_imitation.experiments.experts import expert, true_cost
from ioc_imitation.systems import BUILTIN_SYSTEMS

PENDULUM = """<robot name="pendulum"><link name="base"/>
<joint name="pivot" type="continuous"><parent link="base"/><child link="rod"/><axis xyz="0 1 0"/></joint>
<link name="rod"><inertial><origin xyz="0 0 -0.5"/><mass value="1"/>
<inertia ixx="0.08" iyy="0.08" izz="0.01" ixy="0" ixz="0" iyz="0"/></inertial></link></robot>"""


def test_the_expert_of_ocp1_is_its_closed_form():
    motion, start = expert("ocp1", (0.7, -0.4)), np.array([0.7, -0.4])
    assert_allclose(motion.states, np.outer(np.sinh(6 - motion.time) / np.sinh(6), start), atol=1e-4)
    assert_allclose(motion.states, np.outer(np.exp(-motion.time), start), atol=np.exp(-6))


@pytest.mark.parametrize(("method", "equation"), [("hjb-sos", 13), ("triangle-sos", 17)])
def test_ocp3_is_imitated_from_the_saved_cost_alone(method, equation, tmp_path):
    motion = expert("ocp3")
    estimate = learn(BUILTIN_SYSTEMS["ocp3"](), motion, method=method)
    evidence = estimate.to_dict()["method"]
    assert (evidence["equation"], evidence["solver"], evidence["largest_gram_block"]) == (
        equation,
        "qics",
        21,
    )
    assert min(each["proved_minimum"] for each in evidence["certificates"]) > -1e-6
    assert "Certificate checked" in str(estimate)
    estimate.cost.save(tmp_path / "cost.json")
    mimic = imitate(replace(Cost.load(tmp_path / "cost.json"), demonstrations=()))  # no warm start
    assert np.abs(mimic.states - motion.states).max() < 0.01


def test_ocp1_is_posed_without_time_unless_told():
    system, motions = (
        BUILTIN_SYSTEMS["ocp1"](),
        [expert("ocp1", start) for start in ((0.7, -0.4), (0.2, 0.9))],
    )
    for given, equation in (None, 19), (True, 20):
        evidence = learn(system, motions, method="triangle-sos", degree=2, time_dependent=given).to_dict()[
            "method"
        ]
        assert evidence["equation"] == equation


def test_a_shorter_demonstration_starts_later():
    whole, other = expert("ocp2", (0.2, 0.7)), expert("ocp2", (0.8, 0.1))
    tail = replace(other, time=other.time[30:] - 0.3, states=other.states[30:], controls=other.controls[30:])
    estimate = learn(BUILTIN_SYSTEMS["ocp2"](), [tail, whole], method="triangle-sos", degree=2)
    assert estimate.cost.duration == pytest.approx(1)
    assert_allclose(estimate.cost.start, whole.states[0], atol=1e-3)
    assert "start later" in " ".join(estimate.to_dict()["method"]["lines"])


def test_a_urdf_without_limits_is_imitated_inside_the_box(tmp_path):
    robot = Robot(PENDULUM)
    truth = Cost.from_features(
        robot, [lambda x, u, t: 20 * x[0] ** 2 + x[1] ** 2 + u[0] ** 2], duration=1, steps=50
    )
    motion = imitate(truth, [0.5], [0.0])
    learn(robot, motion, method="triangle-sos").cost.save(tmp_path / "cost.json")
    cost = Cost.load(tmp_path / "cost.json")
    mimic = imitate(cost)
    assert np.abs(imitate(truth, [0.5], [0.0], steps=cost.steps).states - mimic.states)[:, 0].max() < 0.05
    lower, upper = np.array(list(cost.evidence["method"]["box"].values()))[:3].T
    far = np.random.default_rng(0).normal(size=(200, 3))
    far = (lower + upper) / 2 + 3 * (upper - lower) * far / np.abs(far).max(1, keepdims=True)
    assert cost(far[:, :2], far[:, 2:]).min() > cost(mimic.states[:-1], mimic.controls).max()


def test_a_free_end_has_no_value_at_the_last_time():
    system = point_mass(1, state_bounds=(-1, 1), control_bounds=(-1, 1))
    truth = Cost.from_features(system, [lambda x, u, t: x[0] ** 2 + u[0] ** 2], duration=1, steps=40)
    motions = [imitate(truth, [start]) for start in (0.9, -0.5)]
    cost = learn(system, motions, method="triangle-sos", free_end=True).cost
    assert cost.goal is None
    assert imitate(cost, [0.9]).states[-1] == pytest.approx(0.9 / np.cosh(1), abs=0.01)


def test_a_cost_that_prefers_nothing_is_refused():
    with pytest.raises(SolveError, match="Lower the regularization"):
        learn(BUILTIN_SYSTEMS["ocp3"](), expert("ocp3"), method="hjb-sos", degree=2, regularization=1e3)


def test_the_cost_error_against_integrals_by_hand():
    truth = true_cost("ocp1")

    def error(formula):
        return cost_error(truth, Cost.from_features(truth.system, [formula], duration=6))

    # On [-1, 1] the means of z^2 and z^4 are 1/3 and 1/5.
    whole, half, mixed = 4 / 5 + 12 / 9, 2 / 5 + 2 / 9, 2 / 5 + 6 / 9
    assert error(lambda x, u, t: 7 * ca.sumsqr(x) + 7 * ca.sumsqr(u)) < 1e-12
    assert error(lambda x, u, t: ca.sumsqr(x)) == pytest.approx(np.sqrt(1 - mixed**2 / whole / half))
    assert error(lambda x, u, t: t * (ca.sumsqr(x) + ca.sumsqr(u))) == pytest.approx(0.5)
    assert error(lambda x, u, t: x[0]) == pytest.approx(1)
    assert cost_error(truth, lambda x, u, t: np.zeros(len(x))) == 1


def test_the_cost_error_in_many_dimensions_needs_a_box():
    system = point_mass(4)
    truth = Cost.from_features(system, [lambda x, u, t: x[0] + u[3]], duration=1)
    other = Cost.from_features(system, [lambda x, u, t: x[0]], duration=1)
    with pytest.raises(InputError, match="Give a box"):
        cost_error(truth, other)
    assert cost_error(truth, other, (-1, 1)) == pytest.approx(np.sqrt(0.5), abs=1e-3)
    with pytest.raises(InputError, match="one system"):
        cost_error(true_cost("ocp1"), other)
