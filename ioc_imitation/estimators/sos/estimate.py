"""From samples to a polynomial cost with a checked certificate."""

import numbers
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from ...errors import InputError, SolveError
from .polynomials import Polynomial
from .program import Answer, Program, build
from .putinar import Verification, verify
from .reference import solve_plainly
from .setting import Samples, Setting
from .size import Size, admit

SOLVERS = ("clarabel", "qics")

MAX_DEGREE = 30

ACCEPTED = 1e-4
"""How far an inequality or an equality may be left unproved. L's coefficients sum to 1."""


@dataclass(frozen=True, eq=False)
class PolynomialEstimate:
    """A solution of one of the paper's programs.

    Attributes:
        equation: the program's number in the paper.
        functions: "l", "v", and "rv1", "rv2", ..., as polynomials of the setting's scaled variables.
        slacks: the epsilon of each inequality.
    """

    setting: Setting
    equation: int
    degree: int
    regularization: float
    functions: dict[str, Polynomial]
    objective: float
    slacks: dict[str, float]
    certificates: tuple[Verification, ...]
    equality_error: float
    size: Size
    solver: str
    status: str
    iterations: int

    def to_dict(self) -> dict[str, Any]:
        """Return the evidence as plain data."""
        setting, names = self.setting, (*self.setting.system.names, "time")[: self.setting.count]
        simple = (
            "equation",
            "degree",
            "regularization",
            "objective",
            "slacks",
            "solver",
            "status",
            "iterations",
        )
        return {name: getattr(self, name) for name in simple} | {
            "time_dependent": setting.timed,
            "box": {name: [float(setting.lower[n]), float(setting.upper[n])] for n, name in enumerate(names)},
            "expansion_order": setting.order if setting.exact_rates is None else None,
            "largest_gram_block": self.size.gram_block,
            "certificates": [asdict(each) for each in self.certificates],
            "equality_error": self.equality_error,
        }


def _solve(program: Program, solver: str) -> tuple[Answer, tuple[Verification, ...]]:
    if solver == "clarabel":
        answer = solve_plainly(program)
    else:
        from .interior_point import solve_by_schur_complement

        answer = solve_by_schur_complement(program)
    checks = tuple(
        verify(condition.inequality, answer.unknowns, grams)
        for condition, grams in zip(program.conditions, answer.grams, strict=True)
    )
    for check in checks:
        if not min(check.proved_minimum, check.sampled_minimum) >= -ACCEPTED:
            raise SolveError(
                f"the certificate that {solver} gave proves only {check.name} >= {check.proved_minimum:.1e}"
            )
    if not (error := program.equality_error(answer.unknowns)) <= ACCEPTED:
        raise SolveError(f"the answer that {solver} gave misses an equality by {error:.1e}")
    return answer, checks


def estimate_polynomials(
    setting: Setting,
    trajectories: Sequence[Samples],
    *,
    triangle: bool = True,
    degree: int = 4,
    regularization: float = 1e-6,
    solver: str | None = None,
    memory: float | None = None,
) -> PolynomialEstimate:
    """Solve the paper's program for these trajectories, and check its certificates.

    Args:
        triangle: whether to add the reverse value functions and the triangle inequality to the baseline.
        solver: "clarabel" or "qics"; by default chosen by size, and QICS takes over if Clarabel fails.
        memory: the bytes that it may use; by default half of the machine's.

    Raises:
        InputError: before any work, if the program is too large.
        SolveError: if no answer passes the check.
    """
    if not isinstance(degree, numbers.Integral) or not 2 <= degree <= MAX_DEGREE:
        raise InputError(f"The degree is {degree}. Give a whole number from 2 to {MAX_DEGREE}.")
    if not 0 < regularization < np.inf:
        raise InputError(f"The regularization is {regularization}. Give a positive number, such as 1e-6.")
    if solver not in (None, *SOLVERS):
        raise InputError(f"There is no solver {solver!r}. Choose from: {', '.join(SOLVERS)}.")
    size = admit(setting, degree, 1 + triangle * len(trajectories), solver, memory)
    program = build(setting, trajectories, degree, regularization, triangle=triangle)
    failures = []
    for name in [solver] if solver else SOLVERS[SOLVERS.index(size.solver) :]:
        try:
            answer, checks = _solve(program, name)
            break
        except SolveError as error:
            failures.append(str(error))
    else:
        raise SolveError(
            f"The sum-of-squares program was not solved: {'; '.join(failures)}. Try another degree or "
            "regularization, or the default method, triangle."
        )
    equations = (4, 13) if not triangle else (8, 17) if len(trajectories) == 1 else (19, 20)
    return PolynomialEstimate(
        setting,
        equations[setting.timed],
        int(degree),
        float(regularization),
        {key: each.given(answer.unknowns) for key, each in program.functions.items() if key[0] != "q"},
        program.objective(answer.unknowns),
        dict(zip((check.name for check in checks), program.slacks(answer.unknowns), strict=True)),
        checks,
        program.equality_error(answer.unknowns),
        size,
        name,
        answer.status,
        int(answer.iterations),
    )
