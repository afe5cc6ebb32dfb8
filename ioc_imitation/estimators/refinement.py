"""Gauss-Newton on the true imitation error: the bilevel method, from any weights that can be solved for.

    minimise over weights and end states    |optimal motions - raw samples|^2 / variance  +  prior.

Each trial is re-solved on the true dynamics and kept only if this falls. Sensitivities come from the
optimality system at the optimum: one more right-hand side of its Riccati sweep for each unknown.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any, cast

import numpy as np

from ..control.newton import newton, second_order
from ..control.problem import Problem, Solution
from ..control.riccati import Riccati, inner
from ..control.solve import solve
from ..control.tracking import Samples, Tracking
from ..costs.features import Features, WeightedFeatures
from ..errors import SolveError
from ..systems.scaling import kinds, pooled
from ..systems.taylor import Expansion
from .descent import NOISE_MARGIN, SMOOTH_SAMPLES, Descended, Descent, Model
from .prior import Prior
from .roles import Roles

STILL = 1e-3
"""As a share of their spread, how far the velocities at rest may be from zero."""

SLOW = 0.1
"""The most that they may be where a recording was cut."""

LEAST_ERROR = 5e-8
"""As a share of the spread: the solver's own accuracy."""

ROUGHNESS = 0.03
"""The share of the misfit that is lost in the jumps of optima, as joints stick a step sooner or later."""

Refined = Descended[Solution]


class Bilevel(Descent[Solution]):
    """The problem for some features and demonstrations.

    Args:
        start: motions that obey the dynamics, as near the samples as can be.
        noise: the scaled variance of white noise in the samples, shape (D, n_z).
        independent: how many demonstrations' worth of evidence a smooth misfit is; by default all.
            With none, only the references are refined.
        admissible: tells which weights may be stepped to.
        resting: for each demonstration, whether it begins and ends at rest; shape (D, 2).
        doubts: by how many seconds those ends may be mistimed.
        sharp: whether a motion may gain its speed within a step, and so seem to start with one.
        least_error: the scaled misfit below which no kind of record is trusted more for being fitted better.
    """

    def __init__(
        self,
        features: Features,
        start: Expansion,
        samples: Samples,
        noise: np.ndarray,
        *,
        free_end: bool,
        independent: float | None = None,
        admissible: Callable[[np.ndarray], bool] | None = None,
        resting: np.ndarray | None = None,
        doubts: np.ndarray | None = None,
        sharp: bool = False,
        least_error: float = LEAST_ERROR,
    ) -> None:
        self.features, self.start, self.samples, self.free_end = features, start, samples, free_end
        self._options: dict[str, Any] = {
            "independent": independent,
            "admissible": admissible,
            "resting": resting,
            "doubts": doubts,
            "sharp": sharp,
            "least_error": least_error,
        }
        self._each_noise = noise
        system, recorded = start.system, samples.counts > 0
        self.prior, self._groups = Prior(Roles.of(features), independent == 0), kinds(system, system.names)
        self.coordinates = int(recorded.sum())
        self._admissible = admissible
        self._least_error = least_error
        self._noise = pooled(noise, self._groups, recorded)
        self._smooth_samples = SMOOTH_SAMPLES * (independent / len(noise) if independent else 1.0)
        ends, open_by = self._end_variances(recorded)
        if resting is not None and doubts is not None:
            ends, open_by = self._at_rest(ends, open_by, resting, doubts, sharp)
        self._nodes = [0] if free_end else [0, -1]
        self._ends, self._end_precisions = (
            ends[:, self._nodes],
            1 / open_by[:, self._nodes].reshape(len(noise), -1),
        )

    @cached_property
    def _changes(self) -> np.ndarray:
        """The scaled change of the states in the first two and the last two steps, shape (D, 4, n_x)."""
        size = self.start.system.state_size
        return (
            np.abs(np.diff(self.start.points[..., :size], axis=1))[:, [0, 1, -2, -1]]
            / self.start.scales[:size]
        )

    def _end_variances(self, recorded: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the ends, and how far they may move: only as far as they are uncertain."""
        start, samples, grid = self.start, self.samples, self.start.grid
        size, count = start.system.state_size, start.system.position_count
        variances = (self._noise + pooled(samples.mean_squares(start), self._groups, recorded))[:size] + 1e-10
        # An unrecorded velocity is open by the positions' noise over a step, by what it changes in the step
        # beside that end, and by the angle that the motion turns through between sparse samples.
        per_step = start.scales[0] / start.scales[:size] / grid.step ** (np.arange(size) // count)
        turns = grid.durations[:, None] / samples.counts[:, :1] * start.scales[count] / start.scales[0]
        unrecorded = (0.005 + self._changes[:, [0, -1]] + turns[:, None] ** 2) ** 2
        unrecorded += variances[:count].mean() * per_step[:, None] ** 2
        return start.points[:, [0, -1], :size], np.where(recorded[:, None, :size], variances, unrecorded)

    def _at_rest(
        self, ends: np.ndarray, variances: np.ndarray, resting: np.ndarray, doubts: np.ndarray, sharp: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        """Hold the ends that are `resting` at rest, but for what a cut may have missed."""
        system, step = self.start.system, self.start.grid.step[..., None]
        size, count, scales = system.state_size, system.position_count, self.start.scales[: system.state_size]
        changes, steps = self._changes[:, [0, -1]], doubts[..., None] / step
        # The speed that is gained in the doubt of time, and within two deviations of the noise: v^2 = 2 a q.
        unseen = np.sqrt(4 * np.sqrt(self._noise[0]) * scales[0] / scales * changes / step)
        gained = np.hypot(changes * steps, np.minimum(unseen, SLOW) * (steps > 0))
        gained = (gained + sharp * (changes + np.abs(ends) / scales)) * (size == 2 * count)
        still = resting[..., None] & (np.arange(size) >= count) & (self.samples.counts[:, None, :size] == 0)
        variances = np.where(still, STILL**2 + gained**2, variances)
        variances[..., :count] += (self._changes[:, 1:3, :count] * steps / 2) ** 2
        return np.where(still, 0.0, ends), variances

    def problem(self, weights: np.ndarray, points: np.ndarray) -> Problem:
        """Pose the inner problems, between the ends of `points`."""
        objective = WeightedFeatures(self.features, weights, self.start.grid)
        return Problem.like(self.start, objective, points, free_end=self.free_end)

    def _tracking(self, mean_squares: np.ndarray) -> Tracking:
        """Weigh each kind of record by its misfit: white noise averages out, a smooth error hardly."""
        counts = np.maximum(self.samples.counts, 1)
        misfit = pooled(mean_squares, self._groups, self.samples.counts > 0)
        white = np.minimum(NOISE_MARGIN * self._noise, misfit)
        smooth = (misfit - white + self._least_error**2) / np.minimum(self._smooth_samples, counts)
        return Tracking(self.samples, (self.samples.counts > 0) / (white / counts + smooth))

    def _end_shifts(self, at: Expansion) -> np.ndarray:
        size = at.system.state_size
        return ((at.points[:, self._nodes, :size] - self._ends) / at.scales[:size]).reshape(
            len(at.points), -1
        )

    def _tangents(self, solution: Solution, pushes: np.ndarray) -> np.ndarray:
        """Return the optima's responses to columns that are added to the cost's gradient."""
        with np.errstate(all="ignore"):
            responses = cast(Riccati, solution.sweep).minimisers(pushes)
        return np.nan_to_num(responses, copy=False, posinf=0, neginf=0)

    def _linearised(
        self, solution: Solution, slopes: np.ndarray
    ) -> tuple[Model, Callable[[Solution], float]]:
        at, size, count = solution.expansion, self.start.system.state_size, self.features.size
        tracking = self._tracking(self.samples.mean_squares(at))
        sweep = cast(Riccati, solution.sweep)
        # Moving a pin by one is a linear term of minus its stiffness.
        pushes = np.zeros((*at.points.shape, count + size * len(self._nodes)))
        pushes[..., :count] = self.features.gradients(at)
        for place, node in enumerate(self._nodes):
            pushes[:, node, :size, count + place * size : count + (place + 1) * size] = (
                -sweep.penalty * np.eye(size) * sweep.pinned[:, node, :size, None]
            )
        tangents, positive = self._tangents(solution, pushes), self.prior.roles.positive
        # Scaling all weights moves no optimum. What seems to is the step that a loose solve left out.
        weights = slopes @ positive
        unsolved = tangents[..., :count] @ weights / positive.sum()
        tangents[..., np.flatnonzero(positive)] -= unsolved[..., None] / weights[positive]
        # What the samples do not see, such as a last velocity, moves by about a spread in a step at most.
        bends = tracking.hessian(at, None) + np.eye(len(at.scales)) / at.grid.steps
        hessians = np.array([inner(own, bend @ own) for own, bend in zip(tangents, bends, strict=True)])
        gradients = np.vecmat(tracking.gradient(at), tangents).sum(1)
        np.einsum("dii->di", hessians)[:, count:] += self._end_precisions
        gradients[:, count:] += self._end_precisions * self._end_shifts(at)

        def misfit(found: Solution) -> float:
            ends = np.sum(self._end_precisions * self._end_shifts(found.expansion) ** 2)
            return float(tracking.value(found.expansion).sum() + ends / 2)

        return Model(tangents, hessians, gradients, slopes), misfit

    def _solved(self, weights: np.ndarray, near: Solution, response: np.ndarray) -> Solution | None:
        if self._admissible and not self._admissible(weights):
            return None
        guess = near.points + response * self.start.scales
        problem = self.problem(weights, guess)
        near.expansion.forget()
        tolerance = tolerance_for(self.samples, problem.expand(guess))
        found = newton(problem, guess, near, tolerance=tolerance, iterations=10)
        return _swept(problem, found) if found.solved.all() else None

    def descend(self, weights: np.ndarray, *, patient: bool = False) -> tuple["Bilevel", Refined]:
        """Refine, and again from the result while that halves the error. Return the last problem too.

        The ends are held near where a descent starts. From sparse samples the projection's velocities there
        are a poor guess, and the optimal motions' are a better one.
        """
        problem, before, count = self, np.inf, self.start.system.position_count
        for remaining in reversed(range(6)):
            found = problem.refine(weights, iterations=50, patient=patient)
            error = np.sqrt(self.samples.mean_squares(found.solution.expansion)[:, :count].mean())
            if error > before / 2 or error < LEAST_ERROR or not found.iterations or not remaining:
                break
            weights, before, at = found.weights, error, found.solution.expansion
            problem = type(self)(
                self.features, at, self.samples, self._each_noise, free_end=self.free_end, **self._options
            )
        return problem, found

    def _first_solution(self, weights: np.ndarray, patient: bool) -> Solution:
        points = self.start.points.copy()
        points[:, self._nodes, : self._ends.shape[-1]] = self._ends
        problem = self.problem(weights, points)
        on_a_bound = (np.minimum(*np.abs(problem.room(points))) < 1e-2)[:, 1:-1].any()
        solver = solve if patient or on_a_bound else newton
        solution = solver(
            problem,
            self.start,
            tolerance=tolerance_for(self.samples, self.start),
            iterations=100 if patient else 25,
        )
        if not solution.solved.all():
            raise SolveError(
                "The estimated cost has no optimum near the demonstrations. Try a richer family."
            )
        return _swept(problem, solution)

    def refine(
        self,
        weights: np.ndarray,
        *,
        resume: Refined | None = None,
        iterations: int = 30,
        tolerance: float = 1e-3,
        patient: bool = False,
    ) -> Refined:
        """Descend from these weights until a step promises less than `tolerance` of the misfit.

        Args:
            resume: where an earlier descent from the same weights stopped.
            patient: whether to follow the first solve however far from the samples it goes.
        """
        first, tolerance = self.prior.theta(weights), max(tolerance, ROUGHNESS * self.start.system.sticks)
        if resume:
            return self._descend(first, resume.theta, resume.solution, iterations, tolerance)
        solution = self._first_solution(self.prior.weights(first)[0], patient)
        return self._descend(first, first, solution, iterations, tolerance)

    def assess(self, weights: np.ndarray, solution: Solution) -> Refined:
        """Return what holding out each demonstration would do to another method's weights and motions."""
        theta, problem = self.prior.theta(weights), self.problem(weights, solution.points)
        return replace(self._descend(theta, theta, _swept(problem, solution), 0, 0.0), weights=weights)


def tolerance_for(samples: Samples, motions: Expansion) -> float:
    """Return how well to solve for motions that are to be compared with samples: far better than they fit."""
    error = np.sqrt(samples.mean_squares(motions)[:, : motions.system.position_count].mean())
    return float(np.clip(error / 10, 1e-7, 1e-3))


def _swept(problem: Problem, solution: Solution) -> Solution:
    return solution if solution.sweep else replace(solution, sweep=second_order(problem, solution))
