"""The CasADi dynamics against Pinocchio, finite differences and the paper's closed form."""

import json
import pickle
from pathlib import Path

import casadi as ca
import numpy as np
import pinocchio as pin
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from ioc_imitation import InputError, Robot, System, TerminalSet
from ioc_imitation.systems import BUILTIN_SYSTEMS, expressions, system_from_dict
from ioc_imitation.systems.robot import FRICTION_SPEED

KINDS = ["revolute", "continuous", "prismatic", "fixed", "revolute", "prismatic", "revolute"]


def random_tree(seed):
    """Return a URDF, its mimic joints {name: (leader, multiplier, offset)}, and Robot's options."""
    random = np.random.default_rng(seed)

    def numbers(scale=1.0):
        return " ".join(map(str, scale * random.uniform(-1, 1, 3)))

    kinds = random.permutation(KINDS)
    free = [f"j{n}" for n in random.permutation(len(kinds)) if kinds[n] != "fixed"]
    mimics = {free[0]: (free[1], -0.7, 0.2)} | (
        {free[1]: (free[2 + seed % 2], 1.5, -0.1)} if seed % 3 else {}
    )
    parts = ['<link name="l-1"/>']
    for n, kind in enumerate(kinds):
        root = random.normal(size=(3, 3))
        inertia = 0.05 * root @ root.T
        moments = " ".join(
            f'i{a}{b}="{inertia[i, j]}"' for i, a in enumerate("xyz") for j, b in enumerate("xyz") if i <= j
        )
        axis = random.choice([numbers(3), numbers(), "0 0 1", "0 -1 0", "2 0 0"])
        mimic = (
            '<mimic joint="{}" multiplier="{}" offset="{}"/>'.format(*mimics[f"j{n}"])
            if f"j{n}" in mimics
            else ""
        )
        parts.append(
            f'<link name="l{n}"><inertial><origin xyz="{numbers(0.3)}" rpy="{numbers(3)}"/>'
            f'<mass value="{random.uniform(0.5, 2)}"/><inertia {moments}/></inertial></link>'
            f'<joint name="j{n}" type="{kind}"><parent link="l{random.integers(max(n - 3, -1), n)}"/>'
            f'<child link="l{n}"/>'
            f'<origin xyz="{numbers(0.5)}" rpy="{numbers(3)}"/><axis xyz="{axis}"/>{mimic}'
            f'<limit lower="-9" upper="9" effort="99" velocity="9"/>'
            f'<dynamics damping="{random.uniform(0, 1)}" friction="{random.uniform(0, 0.5)}"/></joint>'
        )
    return (
        f'<robot name="tree">{"".join(parts)}</robot>',
        mimics,
        {"locked": {free[2]: 0.4}, "actuated": free[4:]},
    )


def pinocchio_rate(text, mimics, robot, point):
    """Project the whole model's dynamics onto the free joints, using nothing of `robot` but its names."""
    model = pin.buildModelFromXML(text)
    names, count = list(model.names)[1:], len(robot.joints)

    def spread(positions):
        known = dict(zip(robot.joints, positions, strict=True)) | robot.locked

        def at(name):
            return known[name] if name in known else mimics[name][1] * at(mimics[name][0]) + mimics[name][2]

        return np.array([at(name) for name in names])

    slope = np.array([spread(row) - spread(0 * row) for row in np.eye(count)]).T
    q, v = pin.integrate(model, pin.neutral(model), spread(point[:count])), slope @ point[count : 2 * count]
    bias = pin.nonLinearEffects(model, model.createData(), q, v).copy()
    bias += model.damping * v + model.friction * np.tanh(v / FRICTION_SPEED)
    mass = pin.crba(model, model.createData(), q)
    drive = dict(zip(robot.actuated, point[2 * count :], strict=True))
    forces = np.array([drive.get(joint, 0) for joint in robot.joints]) - slope.T @ bias
    data = model.createData()
    pin.framesForwardKinematics(model, data, q)
    hand = data.oMf[model.getFrameId(robot.hand)].translation.copy()
    return np.r_[point[count : 2 * count], np.linalg.solve(slope.T @ mass @ slope, forces)], hand


def differences(function, point, step=1e-6):
    return np.stack([function(point + e) - function(point - e) for e in step * np.eye(len(point))], -1) / (
        2 * step
    )


@pytest.mark.parametrize("seed", range(12))
def test_random_trees_agree_with_pinocchio_and_finite_differences(seed):
    text, mimics, options = random_tree(seed)
    robot, random = Robot(text, **options), np.random.default_rng(seed)
    points, times = random.uniform(-1, 1, (3, len(robot.names))), np.zeros(3)
    rates, jacobians = robot.linearize(points, times)
    hessians = robot.hessians(points, times, rates, jacobians)
    hand = ca.Function("hand", [robot.x], [ca.vertcat(*(robot.signal(f"hand.{axis}") for axis in "xyz"))])
    for point, rate, jacobian, hessian in zip(points, rates, jacobians, hessians, strict=True):
        x, u = np.split(point, [robot.state_size])
        expected, place = pinocchio_rate(text, mimics, robot, point)
        assert_allclose(rate, expected, rtol=1e-9, atol=1e-9)
        assert_allclose(robot.dynamics(x, u, 0).full().ravel(), expected, rtol=1e-9, atol=1e-9)
        assert_allclose(hand(x).full().ravel(), place, atol=1e-12)
        # Central differences with a step of 1e-6 keep about six digits beside tanh(v / 0.05).
        assert_allclose(
            jacobian, differences(lambda z: robot.rates(z, np.array(0.0)), point), rtol=1e-5, atol=1e-6
        )
        assert_allclose(
            hessian, differences(lambda z: robot.linearize(z, np.array(0.0))[1], point), rtol=1e-5, atol=1e-5
        )
    adjoints = random.normal(size=rates.shape)
    curvature = robot.curvature(points, times, rates, jacobians, adjoints)
    assert_allclose(curvature, np.einsum("ki,kijl->kjl", adjoints, hessians), rtol=1e-8, atol=1e-8)
    again = system_from_dict(json.loads(json.dumps(robot.to_dict())))
    assert_array_equal(again.rates(points, times), rates)


def test_the_two_link_arm_is_equation_21():
    path = Path(__file__).parents[1] / "urdf/two_link.urdf"
    m1, m2, i1, i2, la1, la2, l1 = 1, 1, 1 / 12, 1 / 3, 1 / 2, 1, 1  # Table 4, where g = 0
    for robot in (Robot.from_urdf(path), BUILTIN_SYSTEMS["two-link"]()):
        for point in np.random.default_rng(0).uniform(-4, 4, (20, 6)):
            _, q2, v1, v2, *torques = point
            m11 = m1 * la1**2 + m2 * (l1**2 + la2**2 + 2 * l1 * la2 * np.cos(q2)) + i1 + i2
            m12 = m2 * (la2**2 + l1 * la2 * np.cos(q2)) + i2
            coriolis = (
                m2 * l1 * la2 * np.sin(q2) * np.array([-(v2**2) - 2 * v1 * v2, v1**2])
            )  # H2 as corrected
            expected = np.linalg.solve([[m11, m12], [m12, m2 * la2**2 + i2]], torques - coriolis)
            assert_allclose(robot.rates(point, np.array(0.0)), [v1, v2, *expected], rtol=1e-11, atol=1e-11)


def test_a_users_system_survives_json_and_pickling():
    unicycle = System(
        lambda x, u, t: [u[0] * ca.cos(x[2]) + 0.1 * t, u[0] * ca.sin(x[2]), u[1]],
        ["x", "y", "heading"],
        ["speed", "turn"],
        control_bounds=([0, -1], [np.inf, 1]),
        terminal_set=TerminalSet(zero=lambda x: x[2], nonnegative=lambda x: 1 - ca.sumsqr(x[:2])),
        state_units=["m", "m", "rad"],
    )
    z, t = np.array([0.3, -0.2, 0.7, 1.5, -0.4]), np.array(2.0)
    saved = json.dumps(unicycle.to_dict(), allow_nan=False)
    for again in (system_from_dict(json.loads(saved)), pickle.loads(pickle.dumps(unicycle))):
        assert (again.names, again.units) == (unicycle.names, unicycle.units)
        assert_array_equal([again.lower, again.upper], [unicycle.lower, unicycle.upper])
        assert_allclose(again.rates(z, t), [1.5 * np.cos(0.7) + 0.2, 1.5 * np.sin(0.7), -0.4])
        assert_allclose(again.linearize(z, t)[1], differences(lambda z: unicycle.rates(z, t), z), atol=1e-8)
        ends = ca.Function("ends", [again.x], again.terminal_set.at(again.x))(z[:3])
        assert_allclose([float(each) for each in ends], [0.7, 0.87])


@pytest.mark.parametrize(
    "formula",
    [
        *(
            lambda a, b, name=name: getattr(ca, name)(a * b)
            for name in ["sqrt", "tanh", "erf", "asin", "asinh", "atanh", "ceil", "fabs"]
        ),
        lambda a, b: a**b + a**2.5 - 1 / b + 2 * a - (a - b) ** 2,
        lambda a, b: ca.if_else(a > b, ca.atan2(a, b), ca.fmax(a, -b)) + ca.hypot(a, b),
        lambda a, b: (a == b) + 2 * (a != b) + ca.copysign(a, b - 0.5),
        lambda a, b: ca.SX(3),
        lambda a, b: b,
    ],
)
def test_formulas_keep_their_value_as_data(formula):
    symbols = {"a": ca.SX.sym("a"), "b": ca.SX.sym("b")}
    value = formula(*symbols.values())
    data = json.loads(json.dumps(expressions.from_casadi(value, symbols)))
    both = ca.Function("both", list(symbols.values()), [value, expressions.to_casadi(data, symbols.get)])
    for point in [(0.3, 0.8), (0.9, 0.2)]:
        assert_allclose(*map(float, both(*point)), rtol=1e-15)


@pytest.mark.parametrize("data", [["open", "x"], ["sin"], ["sub", 1], {"a": 1}, None, []])
def test_what_is_no_formula_is_refused(data):
    with pytest.raises(InputError, match="not a formula"):
        expressions.to_casadi(data, lambda name: ca.SX(1))
