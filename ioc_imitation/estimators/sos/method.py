"""The paper's two methods, `hjb-sos` and `triangle-sos`: from motions to a `Cost` that can be imitated."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import casadi as ca
import numpy as np
from numpy.typing import ArrayLike

from ...costs import Cost, Feature
from ...demonstrations.task import Task
from ...errors import SolveError
from ...motions import Motion
from ...systems import System, TerminalSet
from ...systems.expressions import Expression
from . import PolynomialEstimate, Samples, Setting, estimate_polynomials

WALL = 1e4
"""Outside its set a polynomial cost means nothing, and pays WALL |l|_1 e^3 (1 + e)^degree for an excess e."""

NEGLIGIBLE = 1e-6
"""A hundred times the solvers' tolerance."""


def samples_of(motions: Sequence[Motion]) -> list[Samples]:
    """Return motions as rows (x, u, t) that end at one time, so that the shorter ones start later.

    A held control acts half a step after its row, so a row takes the mean of the two beside it.
    """
    last, samples = max(motion.duration for motion in motions), []
    for motion in motions:
        held = np.pad(motion.controls, ((1, 1), (0, 0)), "edge")
        samples.append(
            Samples(motion.time - motion.time[-1] + last, motion.states, (held[:-1] + held[1:]) / 2)
        )
    return samples


def depends_on_time(system: System) -> bool:
    """Whether the polynomials do, if the user does not say. The paper poses only OCP 1 without time."""
    return system.name != "ocp1"


def polynomial_features(estimate: PolynomialEstimate) -> tuple[tuple[Feature, ...], np.ndarray]:
    """Return l as a feature, then a wall along the edges of its set that are not the system's own limits."""
    setting, cost = estimate.setting, estimate.functions["l"]
    system, size = setting.system, len(setting.system.names)
    if np.abs(cost.factors[cost.exponents[:, :size].any(1)]).sum() < NEGLIGIBLE:
        raise SolveError(
            "The estimated cost does not depend on the motion, so it prefers none. Lower the regularization "
            "or the degree, or use the default method, triangle."
        )
    names = [f"#{n}" for n in range(size + 1)]
    scaled: list[Expression] = [
        [names[n], ["div", ["sub", name, float(setting.centre[n])], float(setting.radius[n])]]
        for n, name in enumerate(system.names)
    ]
    scaled.append([names[-1], ["sub", ["twice", "phase"], 1.0]])
    features = [Feature(f"polynomial of degree {estimate.degree}", ["let", scaled, cost.expression(names)])]
    excesses = [["neg", cut.expression(names)] for cut in setting.cuts]
    excesses += [["sub", names[n], 1.0] for n in range(size) if setting.upper[n] < system.upper[n]]
    excesses += [["sub", -1.0, names[n]] for n in range(size) if setting.lower[n] > system.lower[n]]
    if excesses:
        wall = ["mul", ["pow", "#e", 3], ["pow", ["add", 1.0, "#e"], estimate.degree]]
        terms = [["let", [["#e", ["max", excess, 0.0]]], wall] for excess in excesses]
        height = WALL * float(np.abs(cost.factors).sum())
        features.append(Feature("wall around its set", ["let", scaled, ["mul", height, ["add", *terms]]]))
    return tuple(features), np.ones(len(features))


def _largest_terms(estimate: PolynomialEstimate, count: int = 6) -> str:
    cost, names = estimate.functions["l"], (*estimate.setting.system.names, "time")
    terms = []
    for index in np.argsort(-np.abs(cost.factors))[:count]:
        powers = [
            names[n] + f"^{power}" * (power > 1)
            for n, power in enumerate(cost.exponents[index].tolist())
            if power
        ]
        terms.append(" ".join([f"{cost.factors[index]:+.3g}", *powers]))
    return " ".join(terms)


def describe(estimate: PolynomialEstimate) -> dict[str, Any]:
    """Return the estimate's evidence, with `lines` for a person."""
    setting, checks = estimate.setting, estimate.certificates
    lines = [
        f"Its largest terms, with each coordinate scaled to [-1, 1]: {_largest_terms(estimate)}.",
        f"Program ({estimate.equation}) at degree {estimate.degree}, regularization "
        f"{estimate.regularization:g}: objective {estimate.objective:.4g}, {estimate.status} after "
        f"{estimate.iterations} iterations of {estimate.solver}.",
        f"Certificate checked: each inequality holds to {min(each.proved_minimum for each in checks):.1e} "
        f"(least Gram eigenvalue {min(each.least_eigenvalue for each in checks):.1e}, identities within "
        f"{max(each.identity_error for each in checks):.1e}, least sampled value "
        f"{min(each.sampled_minimum for each in checks):.1e}).",
    ]
    if setting.exact_rates is None:
        lines.append(f"It holds for the dynamics expanded to order {setting.order} about one point only.")
    if estimate.objective < NEGLIGIBLE:
        lines.append(
            "The objective is near the solver's tolerance, so the cost depends on where the solver stopped."
        )
    return estimate.to_dict() | {"lines": lines}


def sum_of_squares(
    triangle: bool,
    task: Task,
    *,
    degree: int = 4,
    regularization: float = 1e-6,
    time_dependent: bool | None = None,
    box: tuple[ArrayLike, ArrayLike] | None = None,
    inequalities: Callable[[ca.SX, ca.SX], Any] | None = None,
    order: int = 2,
    about: ArrayLike | None = None,
    solver: str | None = None,
) -> Cost:
    """Solve the paper's program on the projected demonstrations.

    Args:
        degree, regularization: of the polynomials, and the weight lambda of |l|_1.
        box: the lowest and the highest z = (x, u); by default as `Setting.around` chooses.
        inequalities: a function of CasADi columns x and u, whose polynomials g >= 0 cut the box.
        order, about: of the expansion of dynamics that are no polynomial; by default about the data's middle.
        solver: "clarabel" or "qics"; by default chosen by size.
    """
    system, motions = task.system, task.projection.motions
    timed = depends_on_time(system) if time_dependent is None else time_dependent
    samples = samples_of(motions)
    setting = Setting.around(
        system,
        samples,
        time_dependent=timed,
        box=box,
        inequalities=inequalities,
        terminal_set=TerminalSet() if task.free_end else None,
        order=order,
        about=about,
    )
    task.progress(f"Solving a sum-of-squares program of degree {degree} in {setting.count} variables")
    estimate = estimate_polynomials(
        setting, samples, triangle=triangle, degree=degree, regularization=regularization, solver=solver
    )
    evidence, longest = describe(estimate), max(motions, key=lambda motion: motion.duration)
    uneven = timed and min(motion.duration for motion in motions) < longest.duration * (1 - 1e-3)
    if uneven:
        evidence["lines"].append(
            "The program lets the shorter demonstrations start later, while imitation stretches the whole "
            "cost over a motion. Their errors include that difference; the longest is the default."
        )
    cost = task.cost(*polynomial_features(estimate), evidence)
    if not uneven:
        return cost
    start, goal = longest.states[[0, -1]].clip(
        system.lower[: system.state_size], system.upper[: system.state_size]
    )
    return replace(cost, duration=longest.duration, start=start, goal=None if cost.goal is None else goal)


hjb_sos = partial(sum_of_squares, False)
"""The baseline: programs (4) and (13)."""

triangle_sos = partial(sum_of_squares, True)
"""With the triangle inequality: programs (8), (17), (19) and (20)."""
