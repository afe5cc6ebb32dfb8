"""The program as it is written, through cvxpy and Clarabel: for small Gram blocks, and as the reference."""

import warnings

import numpy as np

from ...errors import SolveError
from .program import Answer, Program, vanishing_rows


def solve_plainly(program: Program) -> Answer:
    import cvxpy as cp

    unknowns, slacks = cp.Variable(program.size), cp.Variable(len(program.conditions))
    constraints = [
        zero.matrix(vanishing_rows(zero), program.size) @ unknowns == 0
        for stage in program.stages
        for zero in stage.zeros
    ]
    grams = []
    for slack, condition in zip(slacks, program.conditions, strict=True):
        inequality = condition.inequality
        coefficients = inequality.polynomial.matrix(inequality.rows, program.size)
        grams.append([cp.Variable((square.size, square.size), PSD=True) for square in inequality.squares])
        terms = [
            (square.multiplication @ square.gathering) @ cp.vec(gram, order="C")
            for square, gram in zip(inequality.squares, grams[-1], strict=True)
        ]
        constraints += [
            coefficients @ unknowns == sum(terms),
            (condition.means @ coefficients) @ unknowns <= slack,
        ]
        if condition.normalised:
            constraints.append(coefficients.sum(0) @ unknowns == 1)
    objective = cp.sum(slacks) + program.regularization * cp.norm1(unknowns[: program.cost_size])
    problem = cp.Problem(cp.Minimize(objective), constraints)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Solution may be inaccurate")  # the status says so
            problem.solve(cp.CLARABEL, max_threads=1)
    except cp.SolverError as error:
        raise SolveError("Clarabel stopped on a numerical error") from error
    if problem.status not in (cp.OPTIMAL, cp.OPTIMAL_INACCURATE):
        raise SolveError(f"Clarabel ended with the status {problem.status}")
    return Answer(
        unknowns.value,
        [[np.array(gram.value) for gram in each] for each in grams],
        "optimal" if problem.status == cp.OPTIMAL else "near optimal",
        problem.solver_stats.num_iters,
    )
