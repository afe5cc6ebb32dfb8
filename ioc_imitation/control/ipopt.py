"""One motion of a `Problem` by CasADi's IPOPT, for hard starts, many active bounds and general constraints.

IPOPT is handed the same stage derivatives that Newton's method uses, so there is no graph to build.
"""

from collections.abc import Callable
from typing import Any, cast

import casadi as ca
import numpy as np

from ..systems.taylor import Expansion
from .constraints import PathConstraint
from .problem import Problem, Solution, Status, stationarity

_FAILURES = {
    "Infeasible_Problem_Detected": Status.INFEASIBLE,
    "Restoration_Failed": Status.INFEASIBLE,
    "Diverging_Iterates": Status.UNBOUNDED,
    "Invalid_Number_Detected": Status.NOT_FINITE,
}


class _Callback(ca.Callback):
    """A CasADi function whose nonzeros come from NumPy."""

    def __init__(
        self, name: str, inputs: list[int], outputs: list[ca.Sparsity], function: Callable[..., Any]
    ) -> None:
        super().__init__()
        self._inputs, self._outputs, self._function = inputs, outputs, function
        self.raised: BaseException | None = None
        self.construct(name, {})

    def get_n_in(self) -> int:
        return len(self._inputs)

    def get_n_out(self) -> int:
        return len(self._outputs)

    def get_sparsity_in(self, index: int) -> ca.Sparsity:
        return ca.Sparsity.dense(self._inputs[index], 1)

    def get_sparsity_out(self, index: int) -> ca.Sparsity:
        return self._outputs[index]

    def has_eval_buffer(self) -> bool:
        return True

    def eval_buffer(self, arguments: Any, results: Any) -> int:
        try:
            with np.errstate(all="ignore"):
                given = [
                    np.frombuffer(each) for each, size in zip(arguments, self._inputs, strict=True) if size
                ]
                for result, values in zip(results, self._function(*given), strict=True):
                    if result is not None:
                        np.frombuffer(result)[:] = np.ravel(values)
        except BaseException as error:  # it cannot cross the solver, so it is raised again after it
            self.raised = error
        return int(self.raised is not None)


def _pattern(
    shape: tuple[int, int], blocks: list[tuple[np.ndarray, np.ndarray]]
) -> tuple[ca.Sparsity, np.ndarray]:
    """Return the sparsity of blocks of (rows, columns), and the order that sorts their entries into it."""
    pairs = [np.broadcast_arrays(*block) for block in blocks]
    rows, columns = (np.concatenate([pair[side].ravel() for pair in pairs]) for side in (0, 1))
    order = np.lexsort((rows, columns))
    starts = np.searchsorted(columns[order], np.arange(shape[1] + 1))
    return ca.Sparsity(*shape, starts.tolist(), rows[order].tolist()), order


class _Transcription:
    """The problem over the flat vector of scaled points. Rows are the defects, then each constraint."""

    def __init__(self, problem: Problem, guess: np.ndarray) -> None:
        self.problem, self.expansion = problem, problem.expand(guess)
        self.constraints = cast(tuple[PathConstraint, ...], problem.constraints)
        self._at = (guess / problem.scales).ravel()
        size, steps = problem.system.state_size, problem.grid.steps
        shapes = [(steps, size)] + [constraint.lower.shape for constraint in self.constraints]
        self._splits = np.cumsum([rows * columns for rows, columns in shapes])
        self._shapes, self.size, self.rows = shapes, guess.size, int(self._splits[-1])
        variables, rows = np.arange(guess.size).reshape(guess.shape[1:]), self.split(np.arange(self.rows))
        blocks = [(rows[0][0, ..., None], variables[:-1, None]), (rows[0][0], variables[1:, :size])]
        for constraint, own in zip(self.constraints, rows[1:], strict=True):
            blocks.append((own[0, ..., None], variables[constraint.nodes, None]))
        self.jacobian_pattern, self._jacobian_order = _pattern((self.rows, self.size), blocks)
        self._upper = np.triu_indices(guess.shape[-1])
        triangle = (variables[:, self._upper[0]], variables[:, self._upper[1]])
        self.hessian_pattern, self._hessian_order = _pattern((self.size, self.size), [triangle])
        with np.errstate(all="ignore"):
            curvature = np.abs(np.einsum("dkii->dki", problem.objective.hessian(self.expansion, None))).mean()
        self.unit = curvature if 0 < curvature < np.inf else 1.0

    def split(self, rows: np.ndarray) -> list[np.ndarray]:
        parts = np.split(rows, self._splits[:-1])
        return [part.reshape(1, *shape) for part, shape in zip(parts, self._shapes, strict=True)]

    def expand(self, flat: np.ndarray) -> Expansion:
        if not np.array_equal(flat, self._at):
            self._at = flat.copy()
            self.expansion = self.problem.expand(
                flat.reshape(self.expansion.points.shape) * self.problem.scales
            )
        return self.expansion

    def values(self, flat: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        at = self.expand(flat)
        rows = [at.defects] + [each.evaluate(at) for each in self.constraints]
        return self.problem.objective.value(at) / self.unit, np.concatenate(rows, axis=None)

    def gradient(self, flat: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.values(flat)[0], self.problem.objective.gradient(self.expansion) / self.unit

    def jacobian(self, flat: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        rows, at = self.values(flat)[1], self.expansion
        blocks = [at.jacobian, -np.ones(at.defects.shape), *(each.jacobian(at) for each in self.constraints)]
        return rows, np.concatenate(blocks, axis=None)[self._jacobian_order]

    def hessian(self, flat: np.ndarray, weight: np.ndarray, multipliers: np.ndarray) -> tuple[np.ndarray]:
        at, (costates, *others) = self.expand(flat), self.split(multipliers)
        share = max(weight[0], 1e-12) / self.unit  # IPOPT gives the objective no weight while it restores
        total = share * self.problem.objective.hessian(at, costates / share)
        for each, own in zip(self.constraints, others, strict=True):
            each.add_hessian(at, own[0], total)
        return (total[0][:, self._upper[0], self._upper[1]].ravel()[self._hessian_order],)


def interior_point(problem: Problem, guess: np.ndarray, *, iterations: int = 400) -> Solution:
    """Solve a problem of one motion and path constraints from points (1, N + 1, n_z), and check it."""
    flat, size = _Transcription(problem, guess), problem.system.state_size
    column, scalar, rows = (ca.Sparsity.dense(count, 1) for count in (flat.size, 1, flat.rows))
    callbacks = {
        "nlp": _Callback("nlp", [flat.size, 0], [scalar, rows], flat.values),
        "grad_f": _Callback("grad_f", [flat.size, 0], [scalar, column], flat.gradient),
        "jac_g": _Callback("jac_g", [flat.size, 0], [rows, flat.jacobian_pattern], flat.jacobian),
        "hess_lag": _Callback("hess_lag", [flat.size, 0, 1, flat.rows], [flat.hessian_pattern], flat.hessian),
    }
    unknowns = ca.MX.sym("z", flat.size)
    value, constraints = callbacks["nlp"](unknowns, ca.MX(0, 1))
    settings = {
        "print_level": 0, "sb": "yes", "max_iter": iterations, "tol": 1e-9, "constr_viol_tol": 1e-9,
        "mu_strategy": "adaptive", "bound_relax_factor": 1e-10, "honor_original_bounds": "yes",
    }  # fmt: skip
    options: dict[str, Any] = {name: callbacks[name] for name in ("grad_f", "jac_g", "hess_lag")}
    options |= {"print_time": False, "show_eval_warnings": False, "calc_lam_p": False, "no_nlp_grad": True}
    solver = ca.nlpsol(
        "motion", "ipopt", {"x": unknowns, "f": value, "g": constraints}, options | {"ipopt": settings}
    )
    lower, upper = problem.lower.copy(), problem.upper.copy()
    lower[0, -1, size:] = upper[0, -1, size:] = guess[0, -1, size:]
    zero = np.zeros(problem.grid.steps * size)
    result = solver(
        x0=(guess / problem.scales).ravel(),
        lbx=(lower / problem.scales).ravel(),
        ubx=(upper / problem.scales).ravel(),
        lbg=np.concatenate([zero, *(each.lower for each in flat.constraints)], axis=None),
        ubg=np.concatenate([zero, *(each.upper for each in flat.constraints)], axis=None),
    )
    for callback in callbacks.values():
        if callback.raised:
            raise callback.raised
    at = flat.expand(result["x"].full().ravel())
    costates, *others = flat.split(result["lam_g"].full().ravel() * flat.unit)
    multipliers = result["lam_x"].full().reshape(guess.shape) * flat.unit
    below, above = problem.room(at.points)
    multipliers *= (
        np.where(multipliers > 0, above, -below) < 1e-5
    )  # the barrier leaves a trace on every bound
    with np.errstate(all="ignore"):
        pushes = multipliers.copy()
        for each, own in zip(flat.constraints, others, strict=True):
            np.add.at(pushes[0], each.nodes, np.vecmat(own[0], each.jacobian(at)))
        optimality = stationarity(at, problem.objective.gradient(at), costates, pushes)
        worst = max([np.abs(at.defects).max(), *(each.violation(at) for each in flat.constraints)])
        values = problem.objective.value(at)
    solved = optimality[0] < 1e-5 and worst < 1e-6 and solver.stats()["success"]
    status = Status.SOLVED if solved else _FAILURES.get(solver.stats()["return_status"], Status.NOT_CONVERGED)
    return Solution(at, costates, multipliers, values, optimality, (status,))
