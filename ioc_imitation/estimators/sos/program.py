"""The paper's programs (4), (8), (13), (17), (19) and (20), from one builder.

(20) is the most general, and the comments use its letters. Without time it is (19); with one
trajectory these are (17) and (8); and lines (b) to (e) alone are the baselines (13) and (4).
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from .polynomials import Polynomial, evaluate, monomials
from .putinar import Inequality
from .setting import Samples, Setting


@dataclass(frozen=True, eq=False)
class Condition:
    """p >= 0 on a set, while the mean of p over `points` is a slack epsilon that the objective pays for.

    Attributes:
        normalised: whether p's coefficients must sum to 1.
        defines: an unknown polynomial that p adds to others, so that a solver may substitute it.
    """

    inequality: Inequality
    points: np.ndarray
    normalised: bool = False
    defines: Polynomial | None = None

    @property
    def means(self) -> np.ndarray:
        """The mean over the points of each monomial of the certificate."""
        return evaluate(self.inequality.rows, self.points).mean(0)


@dataclass(frozen=True, eq=False)
class Stage:
    """The baseline's lines, or those of one trajectory. Each of `zeros` must vanish identically."""

    conditions: list[Condition]
    zeros: list[Polynomial]


@dataclass(eq=False)
class Program:
    """minimise  sum of the epsilons + regularization |l|_1  over `size` unknowns, of which l's come first."""

    regularization: float
    size: int = 0
    functions: dict[str, Polynomial] = field(default_factory=dict)
    stages: list[Stage] = field(default_factory=list)

    def declare(self, name: str, exponents: np.ndarray) -> Polynomial:
        self.functions[name] = Polynomial.unknown(exponents, self.size)
        self.size += len(exponents)
        return self.functions[name]

    @property
    def cost_size(self) -> int:
        return len(self.functions["l"].unknowns)

    @property
    def conditions(self) -> list[Condition]:
        return [condition for stage in self.stages for condition in stage.conditions]

    def slacks(self, unknowns: np.ndarray) -> list[float]:
        """Return the least epsilon of each condition."""
        return [
            float(each.inequality.polynomial.given(unknowns)(each.points).mean()) for each in self.conditions
        ]

    def objective(self, unknowns: np.ndarray) -> float:
        return sum(self.slacks(unknowns)) + self.regularization * float(
            np.abs(unknowns[: self.cost_size]).sum()
        )

    def equality_error(self, unknowns: np.ndarray) -> float:
        """Return the largest violation of lines (d), (e), (h), (i) and (j)."""
        gaps = [np.abs(zero.given(unknowns).factors).sum() for stage in self.stages for zero in stage.zeros]
        sums = [
            each.inequality.polynomial.given(unknowns).factors.sum()
            for each in self.conditions
            if each.normalised
        ]
        return float(max(*gaps, *np.abs(np.subtract(sums, 1))))


@dataclass(frozen=True, eq=False)
class Answer:
    """What a solver returns: the unknowns, and for each condition its Gram matrices."""

    unknowns: np.ndarray
    grams: list[list[np.ndarray]]
    status: str
    iterations: int


def build(
    setting: Setting, trajectories: Sequence[Samples], degree: int, regularization: float, *, triangle: bool
) -> Program:
    """State the program, with l, v and each rv full polynomials of one degree."""
    program, count = Program(regularization), setting.count
    everything, states = range(count), setting.value_variables
    paths = [setting.points(each) for each in trajectories]

    def rate(function: Polynomial) -> Polynomial:
        """d/dt along the dynamics: grad_x . f, plus the derivative in t."""
        terms = [function.derivative(n) * each for n, each in zip(states, setting.rates, strict=True)]
        return sum(terms[1:], terms[0])

    cost = program.declare("l", monomials(count, degree))
    value = program.declare("v", monomials(count, degree, states))
    if setting.terminal_equations is None:
        terminal = [value.at(path[-1]) for path in paths]  # (d) on the points where the trajectories end
    else:
        # (d) on {h = 0}: v(T, x) = sum_i h_i(x) q_i(x), for any polynomials q_i.
        last = value.fixed({count - 1: 1.0}) if setting.timed else value
        for n, equation in enumerate(setting.terminal_equations):
            factors = monomials(count, degree - equation.degree, range(setting.system.state_size))
            last -= equation * program.declare(f"q{n + 1}", factors)
        terminal = [last]
    forward = Inequality("L", cost + rate(value), setting.constraints(everything))  # (b)
    program.stages.append(Stage([Condition(forward, np.concatenate(paths), True)], terminal))  # (c), (e)

    for number, path in enumerate(paths if triangle else [], 1):
        reverse = program.declare(f"rv{number}", monomials(count, degree, states))
        start, total = path[0, -1] if setting.timed else -1.0, value.at(path[0])
        backward = Inequality(
            f"RL{number}", cost - rate(reverse), setting.constraints(everything, start)
        )  # (f)
        detour = Inequality(
            f"triangle{number}", value + reverse - total, setting.constraints(states, start)
        )  # (k)
        conditions = [
            Condition(backward, path, True),
            Condition(detour, path, defines=reverse),
        ]  # (g), (i), (l)
        program.stages.append(
            Stage(conditions, [reverse.at(path[0]), reverse.at(path[-1]) - total])
        )  # (h), (j)
    return program


def vanishing_rows(zero: Polynomial) -> np.ndarray:
    """Return the monomials whose coefficients are zero if this polynomial is."""
    return monomials(zero.count, zero.degree, sorted(zero.support))
