"""The triangle program as it is written: one linear matrix inequality a line, by cvxpy and Clarabel.

This is the reference that the structured solve is held to. About step k of a demonstration,

    v_k = (its cost from k on) - a_k + p_k . dx + dx' P_k dx / 2,
    rv_k = (its cost up to k) - b_k + r_k . dx + dx' R_k dx / 2,

so that eps = a_0, and the conditions at the ends are a_N = 0, b_0 = 0 and, for a pinned end, b_N = a_0.
"""

from types import SimpleNamespace
from typing import Any

import cvxpy as cp
import numpy as np

from ...errors import SolveError
from .program import Program, TriangleResult
from .regulariser import LEAST_STRENGTH, Regulariser, strength


def solve_conic(
    program: Program, regulariser: Regulariser, share: float, fixed_strength: float | None = None
) -> TriangleResult:
    """Solve at a fixed lambda; or at the least one, and again at the one that its misfit calls for."""
    point = cp.Variable(program.features.size + 1)
    weights, constraints, excesses = point[:-1], [regulariser.signs @ point >= 0], []
    constraints += [
        cp.reshape(weights[block.ravel()], block.shape, "C") >> 0 for block in regulariser.roles.blocks
    ]
    constraints += [program.rivals @ weights >= 1] if len(program.rivals) else []
    for index in range(len(program.pinned)):
        excess, own = _demonstration(program, index, weights)
        excesses.append(excess)
        constraints += own
    eps = sum(excesses) / len(excesses)
    drawn = regulariser.price @ point + cp.norm(regulariser.spread @ point)
    drawn += cp.norm(regulariser.references @ point) if len(regulariser.references) else 0

    def solve_at(weight: float) -> TriangleResult:
        problem = cp.Problem(cp.Minimize(eps + weight * drawn), constraints)
        data, chain, inverse = problem.get_problem_data(cp.CLARABEL, solver_opts={})
        raw = chain.solve_via_data(problem, data)
        if "Infeasible" in str(raw.status) or not np.isfinite(raw.x).all():
            raise SolveError(
                "No cost of this family has the demonstrations as strict minima. Try a richer family."
            )
        # v_N and rv_0 grow without end at pinned ends, and Clarabel often gives up at a good point. So its
        # last point is taken whatever it says, and checked by sweeps that share nothing with it.
        kept = {name: getattr(raw, name) for name in ("x", "z", "s", "obj_val", "solve_time", "iterations")}
        problem.unpack_results(SimpleNamespace(status="Solved", **kept), chain, inverse)
        certificate = program.certify(point.value[:-1])
        if certificate is None:
            raise SolveError(
                f"The conic solver ended ({raw.status}) at weights that fail the check. "
                "Use the structured solver."
            )
        found, misfit = (
            point.value / certificate.strictness,
            float(certificate.eps.mean()) / certificate.strictness,
        )
        return TriangleResult(
            found[:-1],
            misfit,
            misfit + weight * regulariser(found),
            weight,
            raw.iterations,
            program.stray(certificate),
        )

    result = solve_at(fixed_strength or LEAST_STRENGTH)
    wanted = fixed_strength or strength(result.eps, (result.objective - result.eps) / result.strength, share)
    return result if wanted < 3 * result.strength else solve_at(wanted)


def _nonnegative(constant: Any, gradient: Any, hessian: Any) -> Any:
    """constant + gradient . d + d' hessian d / 2 >= 0 for all d."""
    column = cp.reshape(gradient, (-1, 1), "C")
    return cp.bmat([[cp.reshape(2 * constant, (1, 1), "C"), column.T], [column, hessian]]) >> 0


def _demonstration(program: Program, index: int, weights: Any) -> tuple[Any, list[Any]]:
    """Return one demonstration's eps and its constraints."""
    steps, size, width = program.jacobians.shape[1:]
    a, b = cp.Variable(steps + 1), cp.Variable(steps + 1)
    p, r = ([cp.Variable(size) for _ in range(steps + 1)] for _ in range(2))
    big_p, big_r = ([cp.Variable((size, size), symmetric=True) for _ in range(steps + 1)] for _ in range(2))
    states = np.eye(size, width)

    def step_cost(k: int) -> tuple[Any, Any, Any]:
        """Return c_k about the demonstration, less multipliers times the room left to nearby bounds."""
        flat = program.hessians[index, :, k].reshape(len(program.curved), -1).T
        constant, gradient = 0.0, program.gradients[index, k] @ weights
        for sign, room in zip((-1, 1), program.room, strict=True):
            near = np.flatnonzero(np.isfinite(room[index, k]) & ~program.pinned[index, k])
            if len(near):
                multipliers = cp.Variable(len(near), nonneg=True)
                constant = constant - sign * room[index, k, near] @ multipliers
                gradient = gradient + sign * np.eye(width)[:, near] @ multipliers
        return constant, gradient, cp.reshape(flat @ weights[program.curved], (width, width), "C")

    def rise(k: int, slopes: list[Any], bends: list[Any]) -> tuple[Any, Any]:
        """Return the gradient and the Hessian of value_(k+1)(F) - value_k."""
        jacobian = program.jacobians[index, k]
        hessian = jacobian.T @ bends[k + 1] @ jacobian - states.T @ bends[k] @ states
        if program.curvature is not None:
            flat = program.curvature[index, k].reshape(size, -1).T
            hessian += cp.reshape(flat @ slopes[k + 1], (width, width), "C")
        return jacobian.T @ slopes[k + 1] - states.T @ slopes[k], hessian

    constraints = [b[0] == 0]
    for k in range(steps):
        for sign, slack, slopes, bends in ((1, a, p, big_p), (-1, b, r, big_r)):  # (17b), then (17f)
            (constant, gradient, hessian), (slope, bend) = step_cost(k), rise(k, slopes, bends)
            constant = constant + sign * (slack[k] - slack[k + 1])
            constraints.append(_nonnegative(constant, gradient + sign * slope, hessian + sign * bend))
    for k in range(1, steps + program.free_end):  # (17k), and strictness
        constraints.append(_nonnegative(a[0] - a[k] - b[k], p[k] + r[k], big_p[k] + big_r[k]))
        constraints.append(big_p[k] + big_r[k] >> 2 * np.eye(size))
    if program.free_end:  # v_N lies under the terminal cost
        constant, gradient, hessian = step_cost(steps)
        constraints.append(
            _nonnegative(constant + a[-1], gradient[:size] - p[-1], hessian[:size, :size] - big_p[-1])
        )
    else:
        constraints += [a[-1] == 0, b[-1] == a[0]]
    return a[0], constraints
