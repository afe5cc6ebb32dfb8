"""The Riccati sweep and imitation against dense algebra, closed forms and CasADi's own transcription."""

import casadi as ca
import numpy as np
import pytest
from arms import assert_obeys_pinocchio, chain, reaching
from numpy.testing import assert_allclose
from scipy.linalg import block_diag, null_space

from ioc_imitation import Cost, InputError, SolveError, System, TerminalSet, imitate, learn, point_mass
from ioc_imitation.control.bounds import solve_bounded
from ioc_imitation.control.ipopt import interior_point
from ioc_imitation.control.riccati import Riccati
from ioc_imitation.control.solve import straight_guess


def random_problem(seed, steps=8, size=3, width=5):
    """Return F, H, g, the pins, the dense H, and a basis of the motions that obey F and the pins."""
    rng = np.random.default_rng(seed)
    jacobians = np.eye(size, width) + rng.normal(size=(1, steps, size, width)) / 3
    roots = rng.normal(size=(1, steps + 1, width, width))
    hessians, gradient = roots @ roots.mT + 0.1 * np.eye(width), rng.normal(size=(1, steps + 1, width))
    hessians[:, -1, size:], hessians[:, -1, :, size:], gradient[:, -1, size:] = 0, 0, 0
    pinned = np.zeros(gradient.shape, bool)
    pinned[:, [0, -1], :size] = True
    dynamics = np.pad(block_diag(*jacobians[0]), ((0, 0), (0, width)))
    dynamics[:, width:] -= np.kron(np.eye(steps), np.eye(size, width))
    held = pinned.copy()
    held[:, -1] = True
    basis = null_space(np.vstack([dynamics, np.eye(gradient.size)[held.ravel()]]))
    return jacobians, hessians, gradient, pinned, block_diag(*hessians[0]), basis


@pytest.mark.parametrize("seed", range(5))
def test_the_sweep_solves_the_dense_problem_and_gives_its_covariance(seed):
    jacobians, hessians, gradient, pinned, dense, basis = random_problem(seed)
    inverse = basis @ np.linalg.inv(basis.T @ dense @ basis) @ basis.T
    sweep = Riccati(jacobians, hessians, pinned)
    assert sweep.convex.all()
    assert_allclose(sweep.solve(gradient[..., None])[0].ravel(), -inverse @ gradient.ravel(), atol=1e-6)
    assert_allclose(
        sweep.covariances()[0], [inverse[5 * k : 5 * k + 3, 5 * k : 5 * k + 3] for k in range(9)], atol=1e-6
    )
    least = np.linalg.eigvalsh(basis.T @ dense @ basis)[0]
    for factor in (0.99, 1.01):
        assert Riccati(jacobians, hessians - factor * least * np.eye(5), pinned).convex[0] == (factor < 1)


@pytest.mark.parametrize("seed", range(12))
def test_bounds_give_the_optimum_of_a_conic_solver(seed):
    import cvxpy as cp

    jacobians, hessians, gradient, pinned, dense, basis = random_problem(seed, steps=20)
    room = np.where(pinned, 0.0, 0.15)
    found = solve_bounded(jacobians, hessians, gradient, None, (-room, room), np.zeros(room.shape))
    free = cp.Variable(basis.shape[1])
    objective = cp.quad_form(free, cp.psd_wrap(basis.T @ dense @ basis)) / 2 + gradient.ravel() @ basis @ free
    cp.Problem(cp.Minimize(objective), [cp.abs(basis @ free) <= 0.15]).solve(cp.CLARABEL)
    assert found.settled.all()
    assert_allclose(found.step.ravel(), basis @ free.value, atol=2e-4)


def test_a_point_mass_follows_its_closed_form():
    mimic = imitate(reaching(point_mass(1), [0], [1, 1], 3.0, steps=300), [1], [0])
    assert_allclose(mimic.states[:, 0], np.sinh(3 - mimic.time) / np.sinh(3), atol=1e-5)
    assert mimic.total_cost == pytest.approx(1 / np.tanh(3), rel=1e-4)


def test_a_free_duration_follows_its_closed_form():
    """The integral of u^2 + 4 over a move of 3 is least at T = 3 / 2."""
    cost = Cost.from_features(point_mass(1), [lambda x, u, t: u**2 + 4], duration=1.0)
    assert imitate(cost, [0], [3], duration="free").duration == pytest.approx(1.5, rel=1e-3)
    with pytest.raises(SolveError, match="longer"):
        imitate(reaching(point_mass(1), [0], [0, 1]), [0], [3], duration="free")


def test_a_terminal_set_is_entered_at_its_cheapest_point():
    disc = TerminalSet(nonnegative=lambda x: 1 - ca.sumsqr(x - ca.DM([3, 4])))
    mimic = imitate(reaching(point_mass(2, terminal_set=disc), [0, 0], [0, 0, 1, 1]), [0, 0])
    assert_allclose(mimic.states[-1], [2.4, 3.2], atol=1e-6)


def test_an_arm_at_its_limits_agrees_with_a_plain_casadi_transcription():
    arm, weights, steps = chain(2, effort=9, velocity=2), [8, 5, 0.3, 0.2, 0.02, 0.04], 60
    mimic = imitate(reaching(arm, [0.6, -0.4], weights), [-0.8, 0.9], [0.6, -0.4], steps=steps)
    assert np.abs(mimic.states[:, 2:]).max() == pytest.approx(2)
    assert mimic.optimality_residual < 1e-6
    assert_obeys_pinocchio(arm, mimic)

    running = ca.dot(ca.DM(weights), (arm.z - ca.DM([0.6, -0.4, 0, 0, 0, 0])) ** 2)
    dynamics = {"x": arm.x, "u": arm.u, "ode": arm.rate, "quad": running}
    step = ca.integrator(
        "step", "rk", dynamics, 0, 2 / steps, {"number_of_finite_elements": 1, "simplify": True}
    )
    opti = ca.Opti()
    x, u = opti.variable(4, steps + 1), opti.variable(2, steps)
    reached = step.map(steps)(x0=x[:, :-1], u=u)
    opti.minimize(ca.sum2(reached["qf"]))
    opti.subject_to([reached["xf"] == x[:, 1:], x[:, 0] == mimic.states[0], x[:, -1] == mimic.states[-1]])
    # The bounds on speed at the nodes lie a little inside the limit where the speed bulges between two.
    slowest, fastest = (bound[0, 1:-1, 2:4].ravel() for bound in (mimic.problem.lower, mimic.problem.upper))
    assert np.abs([slowest, fastest]) == pytest.approx(2, rel=0.03)
    opti.subject_to([opti.bounded(-9, ca.vec(u), 9), opti.bounded(slowest, ca.vec(x[2:, 1:-1]), fastest)])
    opti.solver("ipopt", {"print_time": False}, {"print_level": 0, "sb": "yes", "tol": 1e-10})
    assert_allclose(mimic.states, opti.solve().value(x).T, atol=1e-5)

    problem = mimic.problem
    cold = interior_point(problem, straight_guess(arm, problem.grid, mimic.states[:1], mimic.states[-1:]))
    assert cold.solved[0]
    assert_allclose(cold.points[0, :, :4], mimic.states, atol=1e-5)


def test_a_longer_motion_gets_the_steps_that_it_needs():
    arm = chain(2)
    cost = reaching(arm, [1, 0], [8, 5, 0.01, 0.01, 0.02, 0.04], steps=12)
    mimic = imitate(cost, [-1, 1], [1, 0])
    assert len(mimic.controls) > 12
    assert_obeys_pinocchio(arm, mimic)
    with pytest.raises(SolveError, match="more steps"):
        imitate(cost, [-1, 1], [1, 0], steps=12)


def test_what_cannot_be_done_is_refused():
    cost = reaching(chain(2, effort=9), [0, 0], [1] * 6, steps=30)
    with pytest.raises(SolveError, match="out of reach"):
        imitate(cost, [0, 0], [3, 3], duration=0.1)
    with pytest.raises(InputError, match=r"joint2\.position is 40"):
        imitate(cost, [0, 0], [0, 40])
    with pytest.raises(InputError, match="2 finite numbers"):
        imitate(cost, [0, 0, 0])
    with pytest.raises(InputError, match="same joints"):
        imitate(cost, [0, 0], robot=chain(3))
    with pytest.raises(SolveError):
        imitate(Cost.from_features(point_mass(1), [lambda x, u, t: -(u**2)], duration=1), [0], [1])
    with pytest.raises(InputError, match="2 rates for 1 states"):
        System(lambda x, u, t: [u, u], ["x"], ["u"])


@pytest.mark.parametrize("seed", range(5))
def test_the_sweep_keeps_its_digits_where_pins_meet_light_and_heavy_links(seed):
    rng, steps, step = np.random.default_rng(seed), 40, 0.02
    turn = np.linalg.qr(rng.normal(size=(3, 3)))[0]
    push = turn @ np.diag([1e4, 1, 1]) @ turn.T
    slope = np.block([[np.eye(3), step * np.eye(3), step**2 / 2 * push], [0 * push, np.eye(3), step * push]])
    jacobians, hessians = np.tile(slope, (1, steps, 1, 1)), np.tile(np.eye(9), (1, steps + 1, 1, 1))
    pinned = np.zeros((1, steps + 1, 9), bool)
    pinned[:, [0, -1], :6] = pinned[:, rng.choice(steps, 15), 3] = True
    sweep = Riccati(jacobians, hessians, pinned)
    assert_allclose(sweep.minimisers((-sweep.penalty * pinned)[..., None])[pinned], 1, atol=2e-5)


def test_far_from_the_demonstrations_the_cheaper_basin_is_taken():
    truth = reaching(chain(2), [0.3, 0.2], [7.5, 7.3, 3, 4, 1, 0.3], steps=60)
    shown = tuple(imitate(truth, start, [0.3, 0.2]) for start in ([1, 0.5], [0.8, -0.3]))
    learned = learn(truth.system, shown).cost

    def paid(cost, start):
        mimic = imitate(cost, start, [0.3, 0.2])
        return truth(mimic.states[:-1], mimic.controls).mean()

    # A written cost has only the straight move to start from. It wins from the first start, not the second.
    assert paid(learned, [-2, -1]) == pytest.approx(paid(truth, [-2, -1]), rel=1e-4)
    assert paid(learned, [-1, 0]) < 0.8 * paid(truth, [-1, 0])
