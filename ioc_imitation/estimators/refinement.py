"""Gauss-Newton on the true imitation error: the bilevel method, from any weights that can be solved for.

    minimise over weights and end states    |optimal motions - raw samples|^2 / variance  +  prior.

Each trial is re-solved on the true dynamics and kept only if this falls. Sensitivities come from the
optimality system at the optimum: one more right-hand side of its Riccati sweep for each unknown.

The unknowns theta are the logarithms of the positive weights, and each other weight over its anchor,
which makes a linear weight minus its reference, and a coupling a correlation.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..control.newton import newton, second_order
from ..control.problem import Problem, Solution
from ..control.riccati import inner
from ..control.solve import solve
from ..control.tracking import Samples, Tracking
from ..costs.features import Features, WeightedFeatures
from ..errors import SolveError
from ..systems.scaling import kinds, pooled
from ..systems.taylor import Expansion
from .roles import Roles

# The prior's standard deviations, in theta.
WITHIN_KIND, BETWEEN_KINDS, CORRELATION, REFERENCE, KINK = 1 / 3, 2.0, 0.5, 1e3, 10.0

SMOOTH_SAMPLES = 8
"""A misfit that is not white noise counts as this many independent samples a coordinate and demonstration."""

STILL = 1e-3
"""As a share of their spread, how far the velocities in a stretch of rest may be from zero."""

LEAST_ERROR = 1e-7
"""As a share of the spread: the solver's own accuracy."""


@dataclass(frozen=True, eq=False)
class Refined:
    """Weights, the optimal motions that they give, and how firmly the samples hold them.

    Attributes:
        mean_squares: the scaled error of each coordinate against the raw samples, shape (D, n_z).
        information: the Gauss-Newton Hessian in theta of the samples alone, with the ends eliminated.
        prior, prior_gradient: the Hessian and the gradient in theta of the prior.
        optimism: the factor by which the misfit would grow on demonstrations that were held out in turn.
    """

    weights: np.ndarray
    theta: np.ndarray
    solution: Solution
    mean_squares: np.ndarray
    information: np.ndarray
    prior: np.ndarray
    prior_gradient: np.ndarray
    iterations: int
    optimism: float


class Bilevel:
    """The problem for some features and demonstrations.

    Args:
        start: motions that obey the dynamics, as near the samples as can be.
        noise: the scaled variance of white noise in the samples, shape (D, n_z).
        independent: how many demonstrations' worth of evidence a smooth misfit is; by default all.
            With none, only the references are refined.
        admissible: tells which weights may be stepped to.
        resting: for each demonstration, whether it begins and ends in a stretch of rest; shape (D, 2).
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
        least_error: float = LEAST_ERROR,
    ) -> None:
        self.features, self.start, self.samples, self.free_end = features, start, samples, free_end
        self._options: dict[str, Any] = {
            "independent": independent,
            "admissible": admissible,
            "resting": resting,
            "least_error": least_error,
        }
        self._each_noise = noise
        system, recorded = start.system, samples.counts > 0
        self.roles, self._groups = Roles.of(features), kinds(system, system.names)
        self._admissible = admissible
        self._least_error = least_error
        self._noise = pooled(noise, self._groups, recorded)
        self._smooth_samples = SMOOTH_SAMPLES * (independent / len(noise) if independent else 1.0)
        self._frozen = independent == 0
        # The ends may move as far as they are uncertain, so that they cannot absorb a misfit of the cost.
        size, count, grid = system.state_size, system.position_count, start.grid
        variances = (self._noise + pooled(samples.mean_squares(start), self._groups, recorded))[:size] + 1e-10
        # An unrecorded velocity is open by the positions' noise over a step, by what it changes in the step
        # beside that end, and by the angle that the motion turns through between sparse samples.
        noisy = (
            variances[:count].mean()
            * (start.scales[0] / start.scales[:size] / grid.step ** (np.arange(size) // count)) ** 2
        )
        changes = np.abs(np.diff(start.points[..., :size], axis=1))[:, [0, -1]] / start.scales[:size]
        turns = grid.durations[:, None] / samples.counts[:, :1] * start.scales[count] / start.scales[0]
        unrecorded = noisy[:, None] + (0.005 + changes + turns[:, None] ** 2) ** 2
        ends, open_by = (
            start.points[:, [0, -1], :size],
            np.where(recorded[:, None, :size], variances, unrecorded),
        )
        if resting is not None:
            still = resting[..., None] & (np.arange(size) >= count)
            ends, open_by = np.where(still, 0.0, ends), np.where(still, STILL**2, open_by)
        self._nodes = [0] if free_end else [0, -1]
        self._ends, self._end_precisions = (
            ends[:, self._nodes],
            1 / open_by[:, self._nodes].reshape(len(noise), -1),
        )

    def weights(self, theta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return w and dw/dtheta."""
        positive, anchors = self.roles.positive, self.roles.anchors
        sizes = np.exp(np.where(positive, theta, anchors @ theta))
        weights = np.where(positive, sizes, theta * sizes)
        return weights, np.diag(sizes) + weights[:, None] * anchors

    def theta(self, weights: np.ndarray, least: float = 1e-4) -> np.ndarray:
        """Return theta, with each positive weight raised to at least this share of their mean."""
        positive = self.roles.positive
        logarithms = np.log(np.maximum(weights, least * weights[positive].mean()))
        return np.where(positive, logarithms, weights / np.exp(self.roles.anchors @ logarithms))

    def _stepped(self, theta: np.ndarray, step: np.ndarray) -> np.ndarray:
        """Take a step along a straight line in w, on which each positive weight bends away before zero.

        Stationarity is linear in w, so the valleys of the misfit are straight there and curved in theta.
        """
        weights, slopes = self.weights(theta)
        bent = np.where(step > -0.75, 1 + step, np.exp(4 * np.minimum(step, 0) + 3) / 4)
        return self.theta(np.where(self.roles.positive, weights * bent, weights + slopes @ step), 1e-12)

    def problem(self, weights: np.ndarray, points: np.ndarray) -> Problem:
        """Pose the inner problems, between the ends of `points`."""
        objective = WeightedFeatures(self.features, weights, self.start.grid)
        return Problem.like(self.start, objective, points, free_end=self.free_end)

    def _prior(self, theta: np.ndarray, first: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return its Hessian and its centre: weights of one kind are alike, and each kind is as at first.

        References are nearly free, but flat at their ends.
        Likeness has Student's tails, so that weights which are plainly unequal are let go.
        """
        roles = self.roles
        flat = roles.kinks.T @ roles.kinks / KINK**2
        curves = first - roles.kinks.T @ np.linalg.lstsq(roles.kinks @ roles.kinks.T, roles.kinks @ first)[0]
        if self._frozen:
            return flat + np.diag(np.where(roles.linear, REFERENCE**-2, 1e10)), curves
        same = (roles.groups[:, None] == roles.groups) & roles.positive
        members = np.maximum(same.sum(1, keepdims=True), 1)
        mean = same / members
        apart = np.diag(roles.positive) - mean
        ties = 5 / (4 * WITHIN_KIND**2 + (apart @ theta) ** 2)
        hessian = apart.T @ (ties[:, None] * apart) + mean.T @ (mean / members) / BETWEEN_KINDS**2
        hessian += np.diag(roles.coupling / CORRELATION**2 + roles.linear / REFERENCE**2)
        return hessian + flat, np.where(roles.linear, curves, mean @ first)

    def _tracking(self, mean_squares: np.ndarray) -> Tracking:
        """Weigh each kind of record by its misfit: white noise averages out, a smooth error hardly."""
        counts = np.maximum(self.samples.counts, 1)
        misfit = pooled(mean_squares, self._groups, self.samples.counts > 0)
        white = np.minimum(self._noise, misfit)
        smooth = (misfit - white + self._least_error**2) / np.minimum(self._smooth_samples, counts)
        return Tracking(self.samples, (self.samples.counts > 0) / (white / counts + smooth))

    def _end_shifts(self, at: Expansion) -> np.ndarray:
        size = at.system.state_size
        return ((at.points[:, self._nodes, :size] - self._ends) / at.scales[:size]).reshape(
            len(at.points), -1
        )

    def _model(
        self, problem: Problem, solution: Solution, tracking: Tracking, slopes: np.ndarray
    ) -> "_Model":
        at, size, count = solution.expansion, problem.system.state_size, self.features.size
        sweep = solution.sweep or second_order(problem, solution)
        # Moving a pin by one is a linear term of minus its stiffness.
        pushes = np.zeros((*at.points.shape, count + size * len(self._nodes)))
        pushes[..., :count] = self.features.gradients(at)
        for place, node in enumerate(self._nodes):
            pushes[:, node, :size, count + place * size : count + (place + 1) * size] = (
                -sweep.penalty * np.eye(size) * sweep.pinned[:, node, :size, None]
            )
        with np.errstate(all="ignore"):
            tangents = np.nan_to_num(sweep.minimisers(pushes), copy=False, posinf=0, neginf=0)
        # What the samples do not see, such as a last velocity, moves by about a spread in a step at most.
        bends = tracking.hessian(at, None) + np.eye(len(at.scales)) / at.grid.steps
        hessians = np.array([inner(own, bend @ own) for own, bend in zip(tangents, bends, strict=True)])
        gradients = np.vecmat(tracking.gradient(at), tangents).sum(1)
        chain = np.eye(pushes.shape[-1])  # from w to theta, which is cheaper here than on the tangents
        chain[:count, :count] = slopes
        hessians, gradients = chain.T @ hessians @ chain, gradients @ chain
        np.einsum("dii->di", hessians)[:, count:] += self._end_precisions
        gradients[:, count:] += self._end_precisions * self._end_shifts(at)
        return _Model(tangents, chain, hessians, gradients, count)

    def descend(self, weights: np.ndarray, *, patient: bool = False) -> tuple["Bilevel", Refined]:
        """Refine, and again from the result while that halves the error. Return the last problem too.

        The ends are held near where a descent starts. From sparse samples the projection's velocities there
        are a poor guess, and the optimal motions' are a better one.
        """
        problem, before, count = self, np.inf, self.start.system.position_count
        for remaining in reversed(range(6)):
            found = problem.refine(weights, iterations=50, patient=patient)
            error = np.sqrt(found.mean_squares[:, :count].mean())
            if error > before / 2 or error < LEAST_ERROR or not found.iterations or not remaining:
                break
            weights, before, at = found.weights, error, found.solution.expansion
            problem = Bilevel(
                self.features, at, self.samples, self._each_noise, free_end=self.free_end, **self._options
            )
        return problem, found

    def _first_solution(self, problem: Problem, patient: bool) -> Solution:
        on_a_bound = (np.minimum(*np.abs(problem.room(self.start.points))) < 1e-2)[:, 1:-1].any()
        solver = solve if patient or on_a_bound else newton
        solution = solver(problem, self.start, iterations=100 if patient else 25)
        if not solution.solved.all():
            raise SolveError(
                "The estimated cost has no optimum near the demonstrations. Try a richer family."
            )
        return solution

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
        first = self.theta(weights)
        theta = first if resume is None else resume.theta
        problem = self.problem(self.weights(theta)[0], (resume.solution if resume else self.start).points)
        solution = resume.solution if resume else self._first_solution(problem, patient)

        def total(theta: np.ndarray, at: Expansion) -> float:
            ends = np.sum(self._end_precisions * self._end_shifts(at) ** 2)
            return float(tracking.value(at).sum() + (ends + (theta - centre) @ prior @ (theta - centre)) / 2)

        # White noise adds to the misfit without bound, and no step can take it away.
        most = SMOOTH_SAMPLES * float(np.count_nonzero(self.samples.counts))
        reach, failures, shaping = 2.0, 0, ~self.roles.linear
        for iteration in range(iterations + 1):
            mean_squares = self.samples.mean_squares(solution.expansion)
            tracking, (weights, slopes) = self._tracking(mean_squares), self.weights(theta)
            (prior, centre), model = (
                self._prior(theta, first),
                self._model(problem, solution, tracking, slopes),
            )
            value, moved = total(theta, solution.expansion), False
            while iteration < iterations and failures < 3 + iteration and not moved:
                change, promised = model.step(prior, prior @ (theta - centre), shaping, reach)
                if promised < 0.02 + tolerance * min(value, most):
                    break
                step, gain = change[0, : len(theta)], -1.0
                stepped = self._stepped(theta, step)
                trial_weights = self.weights(stepped)[0]
                if self.roles.convex(trial_weights) and (
                    not self._admissible or self._admissible(trial_weights)
                ):
                    guess = solution.points + model.response(change) * problem.scales
                    trial_problem = self.problem(trial_weights, guess)
                    trial = newton(trial_problem, guess, solution, iterations=10)
                    gain = value - total(stepped, trial.expansion) if trial.solved.all() else -1.0
                if gain < 0.25 * promised:
                    reach = min(reach, max(np.abs(step[shaping]).max(), 0.1)) / 3
                elif gain > 0.7 * promised:
                    reach = min(2 * reach, 3.0)
                if gain > 0:
                    theta, problem, solution, moved = stepped, trial_problem, trial, True
                else:
                    failures += 1
            if not moved:
                break
        optimism = 1 + model.leave_one_out(prior) / max(
            float(tracking.value(solution.expansion).sum()), 1e-300
        )
        return Refined(
            weights,
            theta,
            solution,
            mean_squares,
            model.information,
            prior,
            prior @ (theta - centre),
            iteration,
            optimism,
        )


class _Model:
    """The Gauss-Newton model in (theta, a demonstration's own ends), with those ends eliminated.

    Args:
        tangents: the motions' derivatives in (w, the ends), shape (D, N + 1, n_z, unknowns).
        chain: the derivative of those in these unknowns.
    """

    def __init__(
        self, tangents: np.ndarray, chain: np.ndarray, hessians: np.ndarray, gradients: np.ndarray, size: int
    ) -> None:
        self._tangents, self._chain, self._hessians, self._gradients = tangents, chain, hessians, gradients
        cross = hessians[:, size:, :size]
        solved = np.linalg.solve(
            hessians[:, size:, size:], np.concatenate([cross, gradients[:, size:, None]], -1)
        )
        self._follow, self._own = solved[..., :-1], solved[..., -1]
        self._each = (
            hessians[:, :size, :size] - cross.mT @ self._follow,
            gradients[:, :size] - np.vecmat(self._own, cross),
        )
        self.information, self._gradient = (part.sum(0) for part in self._each)

    def response(self, change: np.ndarray) -> np.ndarray:
        """Return the scaled change of the motions, to first order."""
        return np.matvec(self._tangents, (change @ self._chain.T)[:, None])

    def leave_one_out(self, prior: np.ndarray) -> float:
        """Return how much the misfits would rise in all, were each demonstration left out of the fit in turn.

        Without demonstration d the weights move by (H - H_d)^-1 g_d, which is one Newton step of that fit.
        """
        hessians, gradients = self._each[0], self._each[1] - self._gradient / len(self._own)
        rest = self.information + prior - hessians
        ridge = 1e-12 * np.trace(self.information + prior) * np.eye(len(prior))
        moves = np.linalg.solve(rest + ridge, gradients[..., None])[..., 0]
        return float(np.sum(moves * (gradients + np.matvec(hessians, moves) / 2)))

    def step(
        self, prior: np.ndarray, pull: np.ndarray, shaping: np.ndarray, reach: float
    ) -> tuple[np.ndarray, float]:
        """Return the unknowns' change and its promised gain; no shaping weight moves beyond `reach`."""
        damping = 1e-12 * np.trace(self.information) / len(pull)
        for _ in range(60):
            step = -np.linalg.solve(
                self.information + prior + damping * np.diag(shaping), self._gradient + pull
            )
            if np.abs(step[shaping]).max() <= reach:
                break
            damping = max(3 * damping, 1e-2)
        change = np.hstack([np.tile(step, (len(self._own), 1)), -self._own - self._follow @ step])
        change *= min(1.0, reach / 0.02)  # once the weights can hardly move, the references are held back too
        step = change[0, : len(step)]
        on_samples = np.sum(change * (self._gradients + np.matvec(self._hessians, change) / 2))
        return change, -float(on_samples + step @ (pull + prior @ step / 2))
