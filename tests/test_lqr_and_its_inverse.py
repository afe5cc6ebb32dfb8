import casadi as ca
import numpy as np
import pytest
import scipy.linalg
from numpy.testing import assert_allclose

from ioc_imitation import Cost, InputError, SolveError, System, imitate, learn
from ioc_imitation.control.lqr import lqr
from ioc_imitation.estimators.inverse_lqr import inverse_lqr


def definite(rng, size, *leading):
    root = rng.standard_normal((*leading, size, size))
    return root @ root.mT / size + 0.2 * np.eye(size)


def random_problem(rng, n, m, *leading):
    return {
        "A": 0.5 * np.eye(n) + 0.6 * rng.standard_normal((*leading, n, n)) / np.sqrt(n),
        "B": rng.standard_normal((*leading, n, m)),
        "Q": definite(rng, n, *leading),
        "R": definite(rng, m, *leading),
        "q": rng.standard_normal((*leading, n)),
        "r": rng.standard_normal((*leading, m)),
        "final_Q": definite(rng, n),
        "final_q": rng.standard_normal(n),
    }


def motions(regulator, starts, late=True):
    """Run from each start at the first step and, if `late`, at each of the last few steps too."""
    firsts = range(-min(len(regulator.gains), starts.shape[1]) * late, 1)
    runs = [regulator.rollout(start, first) for first in firsts for start in starts]
    return zip(*runs, strict=True)


@pytest.mark.parametrize("seed", range(3))
def test_time_varying_lqr_agrees_with_casadi(seed):
    rng, steps = np.random.default_rng(seed), 12
    p, drift = random_problem(rng, 3, 2, steps), rng.standard_normal((steps, 3))
    regulator = lqr(**p, steps=steps, c=drift)
    u, start = ca.SX.sym("u", 2, steps), ca.SX.sym("start", 3)
    x, total = start, 0
    for k in range(steps):
        total += (ca.bilin(p["Q"][k], x, x) + ca.bilin(p["R"][k], u[:, k], u[:, k])) / 2
        total += ca.dot(p["q"][k], x) + ca.dot(p["r"][k], u[:, k])
        x = ca.DM(p["A"][k]) @ x + ca.DM(p["B"][k]) @ u[:, k] + drift[k]
    total += ca.bilin(p["final_Q"], x, x) / 2 + ca.dot(p["final_q"], x)
    quiet = {"ipopt": {"print_level": 0, "sb": "yes", "tol": 1e-12}, "print_time": False}
    solver = ca.nlpsol("lqr", "ipopt", {"x": ca.vec(u), "p": start, "f": total}, quiet)
    first, at_zero = rng.standard_normal(3), float(solver(p=np.zeros(3))["f"])
    found = solver(p=first)
    assert_allclose(regulator.rollout(first)[1].ravel(), found["x"].full().ravel(), atol=1e-9)
    to_go = first @ regulator.values[0] @ first / 2 + regulator.slopes[0] @ first
    assert to_go == pytest.approx(float(found["f"]) - at_zero, abs=1e-6)


@pytest.mark.parametrize("seed", range(5))
def test_a_long_horizon_gives_scipys_riccati_solution(seed):
    p = random_problem(np.random.default_rng(seed), 4, 2)
    A, B, Q, R = (p[name] for name in "ABQR")
    P, regulator = scipy.linalg.solve_discrete_are(A, B, Q, R), lqr(A, B, Q, R, 300)
    assert_allclose(regulator.values[0], P, atol=1e-9)
    assert_allclose(regulator.gains[0], -np.linalg.solve(R + B.T @ P @ B, B.T @ P @ A), atol=1e-9)


def test_lqr_refuses_wrong_shapes_and_unbounded_costs():
    one = np.eye(2)
    with pytest.raises(InputError, match="Q has shape"):
        lqr(one, one, np.eye(3), one, 5)
    with pytest.raises(SolveError, match="no minimum"):
        lqr(one, one, one, -one, 5)
    with pytest.raises(InputError, match="states of shape"):
        inverse_lqr(one, one, np.ones((3, 5, 2)), np.ones((3, 5, 2)))


@pytest.mark.parametrize("seed", range(20))
def test_inverse_lqr_recovers_the_gains_of_random_systems(seed):
    rng = np.random.default_rng(seed)
    n, steps = 2 + seed % 5, (1, 6, 25)[seed % 3]
    p = random_problem(rng, n, rng.integers(1, n + 1))
    if seed % 4 == 0:
        p["Q"] = np.outer(p["q"], p["q"])  # on the edge of the cone
    if seed % 2:
        p["A"] = p["A"] + 0.1 * rng.standard_normal((steps, n, n))
    expert = lqr(**p, steps=steps)
    found = inverse_lqr(p["A"], p["B"], *motions(expert, rng.standard_normal((n + 2, n))))
    assert_allclose(found.regulator.gains, expert.gains, atol=1e-6)
    assert_allclose(found.regulator.offsets, expert.offsets, atol=1e-6)
    assert found.policy_determined
    assert min(np.linalg.eigvalsh(each)[0] for each in (found.Q, found.R, found.final_Q)) > -1e-7


@pytest.mark.parametrize("seed", range(20))
def test_gains_that_are_called_determined_are_right(seed):
    rng = np.random.default_rng(seed)
    p = random_problem(rng, 3, 1 + seed % 3)
    expert = lqr(**p, steps=2 + seed)
    found = inverse_lqr(p["A"], p["B"], *motions(expert, rng.standard_normal((1 + seed % 5, 3)), late=False))
    assert not found.policy_determined or np.abs(found.regulator.gains - expert.gains).max() < 1e-5


def test_inverse_lqr_says_when_the_data_are_too_few():
    rng = np.random.default_rng(0)
    p = random_problem(rng, 4, 2)
    expert = lqr(**p, steps=3)
    states, controls = motions(expert, rng.standard_normal((1, 4)), late=False)
    found = inverse_lqr(p["A"], p["B"], states, controls)
    assert not found.policy_determined
    assert_allclose(found.regulator.rollout(states[0][0])[1], controls[0], atol=1e-7)


def test_inverse_lqr_degrades_gently_with_noise():
    rng = np.random.default_rng(1)
    p = random_problem(rng, 3, 2)
    expert = lqr(**p, steps=8)
    states, controls = motions(expert, rng.standard_normal((30, 3)))
    found = inverse_lqr(
        p["A"], p["B"], states, [each + 1e-3 * rng.standard_normal(each.shape) for each in controls]
    )
    assert_allclose(found.regulator.gains, expert.gains, atol=1e-2)
    assert found.residual > 1e-5


def test_the_method_recovers_a_full_quadratic_cost_of_a_users_system():
    rng, steps = np.random.default_rng(3), 20
    p = random_problem(rng, 3, 2)
    A, B = ca.DM(p["A"] - np.eye(3)), ca.DM(p["B"])
    system = System(lambda x, u, t: A @ x + B @ u, ["a", "b", "c"], ["u", "v"])
    true = Cost.from_features(
        system,
        [
            lambda x, u, t: (
                ca.bilin(p["Q"], x, x) + ca.bilin(p["R"], u, u) + ca.dot(p["q"], x) + ca.dot(p["r"], u)
            )
        ],
        terminal=lambda x: ca.bilin(p["final_Q"], x, x),
        duration=2,
        steps=steps,
        integrator="euler",
    )
    *starts, new = rng.standard_normal((6, 3))
    shown = [imitate(true, start) for start in starts]
    cost = learn(system, shown, method="inverse-lqr", free_end=True, steps=steps, integrator="euler").cost
    assert_allclose(imitate(cost, new).controls, imitate(true, new).controls, atol=1e-4)
    assert "cannot determine" in " ".join(cost.evidence["method"]["lines"])  # a potential changes no motion
