"""Single runs of the paper's experiments. Each takes and returns plain data, so that it can be stored."""

import functools
import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..costs import Cost
from ..costs.error import cost_error, scale_free_error
from ..estimators.sos import PolynomialEstimate, Samples, Setting, estimate_polynomials
from ..estimators.sos.method import depends_on_time, polynomial_features, samples_of
from ..learning import learn
from ..motions import Demonstration, Motion
from ..planning import imitate
from ..systems import BUILTIN_SYSTEMS, Robot, System
from .experts import arm_expert, expert, squared_torque_error, true_cost

STEPS = 100

ARM_EXPANSION = (-np.pi / 2, np.pi / 2, 0, 0, 0, 0)
"""The point (x, u) about which the paper expands the arm's dynamics."""


def random_starts(task: str, count: int, seed: Sequence[int], margin: float = 0.0) -> np.ndarray:
    """Draw starts uniformly from a task's states. A larger count only adds to those of a smaller one."""
    system = BUILTIN_SYSTEMS[task]()
    return np.random.default_rng(seed).uniform(
        system.lower[:2] + margin, system.upper[:2] - margin, (count, 2)
    )


@functools.cache
def load_solvers() -> None:
    """Import and compile the solvers, which is no part of an estimate's time."""
    system, samples = BUILTIN_SYSTEMS["ocp1"](), samples_of([expert("ocp1", (0.5, 0.5), 10)])
    for solver in ("clarabel", "qics"):
        estimate_polynomials(
            Setting.around(system, samples, time_dependent=False), samples, degree=2, solver=solver
        )


def polynomials(
    method: str, system: System, samples: Sequence[Samples], **options: Any
) -> PolynomialEstimate:
    """Solve the program of `hjb-sos` or `triangle-sos` in the paper's setting."""
    about = ARM_EXPANSION if isinstance(system, Robot) else None
    setting = Setting.around(system, samples, time_dependent=depends_on_time(system), about=about)
    return estimate_polynomials(setting, samples, triangle=method == "triangle-sos", **options)


def polynomial_cost(found: PolynomialEstimate, motions: Sequence[Motion]) -> Cost:
    """Return an estimate as a cost, whose default task is the first motion's."""
    setting, first = found.setting, motions[0]
    scales = {name: (setting.centre[n], setting.radius[n]) for n, name in enumerate(setting.system.names)}
    task = first.duration, STEPS, "rk4", first.states[0], first.states[-1]
    features, weights = polynomial_features(found)
    return Cost(setting.system, features, weights, *task, scales, tuple(motions))


def estimate(
    method: str, system: System, motions: Sequence[Motion], noise: np.ndarray | None = None, **options: Any
) -> Cost:
    """Estimate a cost. As in the paper, its methods see the samples as they are, with no projection.

    Args:
        noise: added to each row (x, u) of each motion, shape (D, N + 1, n_z).
        options: the degree and the regularization of the paper's methods.
    """
    size = system.state_size
    shifts = np.zeros((len(motions), 1, len(system.names))) if noise is None else noise

    def observed(states: np.ndarray, controls: np.ndarray, shift: np.ndarray) -> list[np.ndarray]:
        return np.split(
            (np.hstack([states, controls]) + shift).clip(system.lower, system.upper), [size], axis=1
        )

    if method == "triangle":
        demonstrations = []
        for motion, shift in zip(motions, shifts, strict=True):
            states, controls = observed(
                motion.states, np.vstack([motion.controls, motion.controls[-1:]]), shift
            )
            seen = Demonstration.from_motion(replace(motion, states=states), system.position_count)
            demonstrations.append(replace(seen, controls=controls))
        return learn(system, demonstrations, jobs=1).cost
    samples = [
        Samples(each.time, *observed(each.states, each.controls, shift))
        for each, shift in zip(samples_of(motions), shifts, strict=True)
    ]
    return polynomial_cost(polynomials(method, system, samples, **options), motions)


def on_steps(motion: Motion) -> Motion:
    """Return a mimic that needed a finer grid on the grid that errors are summed over."""
    stride = len(motion.controls) // STEPS
    controls = motion.controls.reshape(STEPS, stride, -1).mean(1)
    return Motion(motion.time[::stride], motion.states[::stride], controls)


def _follow(cost: Cost, reference: Motion) -> Motion:
    """Imitate from the reference's start, on the steps of the reference."""
    steps = STEPS * -(-cost.steps // STEPS)
    return on_steps(imitate(replace(cost, steps=steps), *reference.states[[0, -1]], extrapolate=True))


def accuracy(
    method: str, task: str, count: int, seed: list[int], noise: float = 0.0, **options: Any
) -> dict[str, Any]:
    """The error (9) of the cost from so many random starts, and the CPU time of estimating it."""
    truth = true_cost(task)
    motions = [imitate(truth, start) for start in random_starts(task, count, seed, noise)]
    shifts = np.random.default_rng([*seed, 1]).uniform(-noise, noise, (count, STEPS + 1, 4))
    load_solvers()
    began = time.process_time()
    cost = estimate(method, truth.system, motions, shifts, **options)
    return {"seconds": time.process_time() - began, "error": cost_error(truth, cost)}


def course(
    method: str, starts: list[list[float]], further: list[list[float]], **options: Any
) -> dict[str, Any]:
    """Learn OCP 3 from its own start and any `further` ones, then imitate from each of `starts`."""
    truth = true_cost("ocp3")
    cost = estimate(method, truth.system, [imitate(truth, start) for start in [None, *further]], **options)
    experts = [imitate(truth, start) for start in starts]
    mimics = [_follow(cost, each).states for each in experts]
    errors = [float(np.sum((mimic - each.states) ** 2)) for mimic, each in zip(mimics, experts, strict=True)]
    return {"error": errors, "states": mimics[0].tolist()}


def two_link() -> Robot:
    arm = BUILTIN_SYSTEMS["two-link"]()
    assert isinstance(arm, Robot)
    return arm


def arm(method: str, **options: Any) -> dict[str, Any]:
    """Learn from the arm's expert (22), and imitate on the true dynamics."""
    robot = two_link()
    reference = arm_expert(robot)
    mimic = _follow(estimate(method, robot, [reference], **options), reference)
    return {"error": squared_torque_error(mimic, reference), "states": mimic.states.tolist()}


def value_function(method: str, start: list[float], side: int, **options: Any) -> dict[str, Any]:
    """OCP 1's estimated v on a grid, and its distance from x1^2 + x2^2 in the manner of (9).

    The default method has a value function only along its demonstration, so here v is its cost's optimum.
    """
    system, motion = BUILTIN_SYSTEMS["ocp1"](), expert("ocp1", start)
    grid = np.stack(np.meshgrid(*[np.linspace(-1, 1, side)] * 2), -1).reshape(-1, 2)
    if method == "triangle":
        cost = estimate(method, system, [motion])
        values = np.array([imitate(cost, state).total_cost for state in grid])
    else:
        found = polynomials(method, system, samples_of([motion]), **options)
        values = found.functions["v"](found.setting.scale(grid, np.zeros_like(grid), np.zeros(len(grid))))
    return {
        "error": scale_free_error((grid**2).sum(1), values),
        "values": values.reshape(side, side).tolist(),
    }
