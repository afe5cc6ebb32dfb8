"""The paper's programs: their lines checked afresh through CasADi, their solvers against each other."""

from dataclasses import replace

import casadi as ca
import numpy as np
import pytest
from numpy.testing import assert_allclose

from ioc_imitation import InputError, SolveError, System, TerminalSet, point_mass
from ioc_imitation.estimators.sos import Samples, Setting, estimate, estimate_polynomials
from ioc_imitation.estimators.sos.interior_point import solve_by_schur_complement
from ioc_imitation.estimators.sos.method import samples_of
from ioc_imitation.estimators.sos.program import build
from ioc_imitation.estimators.sos.putinar import verify
from ioc_imitation.estimators.sos.reference import solve_plainly
from ioc_imitation.experiments.experts import arm_expert, expert
from ioc_imitation.systems import BUILTIN_SYSTEMS
from ioc_imitation.systems.expressions import to_casadi

OCP1, OCP2, ARM = (BUILTIN_SYSTEMS[name]() for name in ("ocp1", "ocp2", "two-link"))


def decay(start, duration=6.0):
    """OCP 1's expert in closed form."""
    time = np.linspace(0, duration, 101)
    shape = np.array([np.sinh(duration - time), -np.cosh(duration - time)]) / np.sinh(duration)
    return Samples(time, np.outer(shape[0], start), np.outer(shape[1], start))


def curved(start):
    """A motion to the origin that is optimal for no cost of low degree, so that slacks are paid."""
    left = np.linspace(1, 0, 61)[:, None]
    states = np.array(start) * left ** np.array([2, 3])
    return Samples(4 * (1 - left[:, 0]), states, -np.array(start) * [2, 3] * left ** np.array([1, 2]) / 4)


def chases():
    """Two experts of OCP 2, the second seen only from t = 0.3 on."""
    whole, other = samples_of([expert("ocp2", start) for start in ((0.2, 0.7), (0.8, 0.1))])
    return [whole, Samples(other.time[30:], other.states[30:], other.controls[30:])]


CASES = {
    4: (OCP1, lambda: [curved((0.7, -0.4))], False, False),
    8: (OCP1, lambda: [curved((0.7, -0.4))], False, True),
    19: (OCP1, lambda: [curved((0.7, -0.4)), curved((-0.2, -0.9))], False, True),
    13: (OCP2, chases, True, False),
    17: (OCP2, lambda: chases()[:1], True, True),
    20: (OCP2, chases, True, True),
}


def in_si_units(found, name):
    """Return one of an estimate's polynomials as a CasADi expression of the system's own x, u and t."""
    setting = found.setting
    scaled = (ca.vertcat(setting.system.z, setting.system.t) - setting.centre) / setting.radius
    return to_casadi(found.functions[name].expression("01234567"), lambda digit: scaled[int(digit)])


def rows(trajectory):
    return np.column_stack([trajectory.states, trajectory.controls, trajectory.time])


@pytest.mark.parametrize("equation", CASES)
def test_both_solvers_reach_one_optimum_that_obeys_every_published_line(equation):
    system, make, timed, triangle = CASES[equation]
    trajectories = make()
    setting = Setting.around(system, trajectories, time_dependent=timed)
    options = {"triangle": triangle, "degree": 3 if timed else 4, "regularization": 1e-2}
    plain, found = (
        estimate_polynomials(setting, trajectories, solver=each, **options) for each in estimate.SOLVERS
    )
    assert (found.equation, plain.solver, found.solver) == (equation, "clarabel", "qics")
    assert found.objective == pytest.approx(plain.objective, rel=1e-3)

    def at(formula, points):
        function = ca.Function("f", [ca.vertcat(system.z, system.t)], [formula])
        return function(np.atleast_2d(points).T).full()[0]

    def rate(function):
        return ca.jtimes(function, system.x, system.rate) + ca.gradient(function, system.t)

    cost, value, small = in_si_units(found, "l"), in_si_units(found, "v"), 1e-5
    anywhere = np.random.default_rng(0).uniform(setting.lower, setting.upper, (3000, 5))
    forward = cost + rate(value)
    assert at(forward, anywhere).min() > -small  # (b)
    paid = at(forward, np.vstack([rows(each) for each in trajectories])).mean()  # (c)
    assert abs(at(value, rows(trajectories[0])[-1])) < small  # (d)
    assert_allclose(at(forward, setting.upper), 1, atol=small)  # (e): the scaled variables are all 1 there
    for number, path in enumerate(map(rows, trajectories if triangle else []), 1):
        reverse, total = in_si_units(found, f"rv{number}"), at(value, path[0])[0]
        backward, detour = cost - rate(reverse), value + reverse - total
        later = anywhere[anywhere[:, -1] >= path[0, -1]]
        assert min(at(backward, later).min(), at(detour, later).min()) > -small  # (f), (k)
        assert_allclose(at(reverse, path[[0, -1]]), [0, total], atol=small)  # (h), (j)
        assert_allclose(at(backward, setting.upper), 1, atol=small)  # (i)
        paid += at(backward, path).mean() + at(detour, path).mean()  # (g), (l)
    assert found.objective == pytest.approx(paid + 1e-2 * np.abs(found.functions["l"].factors).sum())  # (a)


def test_the_structured_linear_algebra_follows_the_steps_of_qics_itself():
    trajectories = [curved((0.7, -0.4)), curved((-0.2, -0.9))]
    setting = Setting.around(OCP1, trajectories, time_dependent=False)
    program = build(setting, trajectories, 2, 1e-2, triangle=True)
    ours, theirs = (solve_by_schur_complement(program, structured=each) for each in (True, False))
    assert abs(ours.iterations - theirs.iterations) <= 1
    assert_allclose(ours.unknowns, theirs.unknowns, atol=1e-5)


def test_the_published_triangle_constraints_exclude_no_cost():
    trajectories = [curved((0.7, -0.4)), curved((-0.2, -0.9))]
    setting = Setting.around(OCP1, trajectories, time_dependent=False)
    baseline = build(setting, trajectories, 4, 1e-2 / 3, triangle=False)
    program = build(setting, trajectories, 4, 1e-2, triangle=True)
    answer = solve_plainly(baseline)

    # Take the baseline's l and v as they are, and rv_j = v(x0_j) - v.
    value = baseline.functions["v"]
    unknowns = [answer.unknowns]
    for trajectory in trajectories:
        reverse = -answer.unknowns[value.unknowns]
        reverse[0] += value.given(answer.unknowns)(setting.points(trajectory)[:1])[0]
        unknowns.append(reverse)
    unknowns = np.concatenate(unknowns)
    assert program.equality_error(unknowns) < 1e-7
    for condition in program.conditions:
        # RL is L, so L's certificate proves it; the triangle holds with equality everywhere.
        nothing = [np.zeros((square.size,) * 2) for square in condition.inequality.squares]
        grams = answer.grams[0] if condition.normalised else nothing
        assert verify(condition.inequality, unknowns, grams).proved_minimum > -1e-6
    assert program.objective(unknowns) == pytest.approx(3 * baseline.objective(answer.unknowns))
    # What the solver gains on that point comes from taking a mean of samples for an integral.
    assert program.objective(solve_plainly(program).unknowns) == pytest.approx(
        program.objective(unknowns), rel=0.02
    )


def test_the_true_cost_of_ocp1_is_among_the_optima():
    # l = (|x|^2 + |u|^2) / 8 and v = |x|^2 / 8 give L = |x + u|^2 / 8, whose coefficients sum to 1.
    trajectories = [decay(start, 12) for start in ((0.7, -0.4), (0.1, 0.9))]
    setting = Setting.around(OCP1, trajectories, time_dependent=False)
    found = estimate_polynomials(setting, trajectories, degree=6, regularization=1e-2)
    assert found.solver == "qics"
    assert found.objective == pytest.approx(1e-2 * 4 / 8, rel=1e-3)


def test_semi_algebraic_sets_and_a_terminal_circle():
    circle = TerminalSet(zero=lambda x: ca.sumsqr(x) - 0.04)
    system = point_mass(state_bounds=(-1, 1), control_bounds=(-1, 1), terminal_set=circle)
    time = np.linspace(0, 0.7, 30)
    ways = np.array([[np.cos(angle), np.sin(angle)] for angle in (0.0, 2.0, 4.0)])
    trajectories = [Samples(time, np.outer(0.9 - time, way), np.tile(-way, (30, 1))) for way in ways]

    def solved(inequalities, solver):
        setting = Setting.around(system, trajectories, time_dependent=False, inequalities=inequalities)
        return estimate_polynomials(setting, trajectories, regularization=1e-2, solver=solver)

    def discs(x, u):
        return [1 - ca.sumsqr(x), 1 - ca.sumsqr(u)]

    found = solved(discs, "qics")
    assert found.objective == pytest.approx(solved(discs, "clarabel").objective, rel=1e-3)
    assert found.objective < 0.99 * solved(None, "qics").objective  # a smaller set asks less
    angles = np.linspace(0, 6, 13)
    assert_allclose(
        found.functions["v"](0.2 * np.column_stack([np.cos(angles), np.sin(angles), 0 * angles, 0 * angles])),
        0,
        atol=1e-7,
    )
    with pytest.raises(InputError, match="polynomials"):
        solved(lambda x, u: ca.cos(x[0]), "qics")
    with pytest.raises(InputError, match="leaves the set"):
        solved(lambda x, u: 0.5 - ca.sumsqr(x), "qics")


@pytest.mark.parametrize("order", [1, 2, 3])
def test_the_arms_expansion_errs_at_the_next_order(order):
    trajectories = samples_of([arm_expert(ARM)])
    setting = Setting.around(ARM, trajectories, time_dependent=True, order=order)
    directions = np.random.default_rng(0).uniform(-1, 1, (20, 7))

    def error(distance):
        points = distance * directions
        true = ARM.rates((setting.centre + setting.radius * points)[:, :6], np.zeros(20)) / setting.radius[:4]
        return np.abs(np.column_stack([rate(points) for rate in setting.rates[:4]]) - true).max()

    assert np.log2(error(0.02) / error(0.01)) == pytest.approx(order + 1, abs=0.1)


def test_polynomial_dynamics_are_kept_whole_with_their_time():
    system = System(lambda x, u, t: t * u - x**3, ["x"], ["u"], state_bounds=(0, 4), control_bounds=(-1, 1))
    trajectory = Samples(np.array([1.0, 3.0]), np.ones((2, 1)), np.zeros((2, 1)))
    rate, clock = Setting.around(system, [trajectory], time_dependent=True).rates
    point = np.array([[0.5, -0.5, 1.0]])  # x = 3, u = -0.5, t = 3
    assert (rate(point), clock(point)) == (pytest.approx((-1.5 - 27) / 2), 1)
    with pytest.raises(InputError, match="depend on time"):
        Setting.around(system, [trajectory], time_dependent=False)


def test_a_program_that_is_too_large_is_refused_before_it_is_built(monkeypatch):
    monkeypatch.delattr(estimate, "build")
    trajectories = samples_of([arm_expert(ARM)])
    setting = Setting.around(ARM, trajectories, time_dependent=True)
    with pytest.raises(InputError, match=r"side 792 and 2 x 19,448 coefficients.*Degree 5 would fit"):
        estimate_polynomials(setting, trajectories, degree=8, memory=1e9)
    with pytest.raises(InputError, match=r"side 792.*Degree 3 would fit"):
        estimate_polynomials(setting, trajectories, degree=8, memory=4e9, solver="clarabel")
    with pytest.raises(InputError, match="No degree would fit"):
        estimate_polynomials(setting, trajectories, memory=1e6)


def test_an_answer_that_fails_its_check_is_never_returned(monkeypatch):
    def spoiled(program):
        answer = solve_plainly(program)
        return replace(answer, unknowns=answer.unknowns - 0.01 * (np.arange(program.size) == 0))

    monkeypatch.setattr(estimate, "solve_plainly", spoiled)
    trajectories = [decay((0.7, -0.4))]
    setting = Setting.around(OCP1, trajectories, time_dependent=False)
    with pytest.raises(SolveError, match="proves only L >= -1"):
        estimate_polynomials(setting, trajectories, degree=2, solver="clarabel")
    assert estimate_polynomials(setting, trajectories, degree=2).solver == "qics"


@pytest.mark.parametrize(
    "options",
    [{"degree": 1}, {"degree": 2.5}, {"regularization": 0}, {"regularization": np.nan}, {"solver": "scs"}],
)
def test_bad_options_are_named(options):
    trajectories = [decay((0.7, -0.4))]
    with pytest.raises(InputError, match=next(iter(options))):
        estimate_polynomials(
            Setting.around(OCP1, trajectories, time_dependent=False), trajectories, **options
        )


def test_timed_trajectories_must_end_together():
    with pytest.raises(InputError, match="end at one time"):
        Setting.around(OCP1, [decay((1, 0), 2), decay((0, 1), 3)], time_dependent=True)
