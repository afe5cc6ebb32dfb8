"""Behaviour cloning and DAgger: regress the action on the state, goal and time, then run that policy.

The action is the rate dx/dt that a control causes, and the model turns it back into a control. Regressing
torques themselves would leave the policy to learn the robot's inertia from a few motions.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..control.riccati import Riccati
from ..control.solve import fit_controls
from ..costs import Basis, Cost
from ..demonstrations.projection import project
from ..errors import InputError, SolveError
from ..motions import Demonstration, Motion, resample
from ..planning import imitate
from ..systems import System
from ..systems.integrators import Grid, advance
from .interface import Prediction, optional

Expert = Callable[[Motion, np.ndarray], np.ndarray]
"""Given the learner's motion and its goal, the controls for its first N states, shape (N, n_u)."""

IN_TIME = Basis(3, 8)
RIDGES = (1e-6, 1e-4, 1e-2, 1.0)
LANDMARKS = 150

RUNAWAY = 30.0
"""A state is stopped at this many spreads from the demonstrations' mean, as it is at its limits."""


def _with_time(inputs: np.ndarray) -> np.ndarray:
    """Return the terms of a linear feedback law whose gains vary smoothly with the phase, the last column."""
    affine = np.column_stack([inputs[:, :-1], np.ones(len(inputs))])
    return np.hstack(
        [affine, 0.3 * (affine[:, :, None] * IN_TIME(inputs[:, -1])[:, None]).reshape(len(inputs), -1)]
    )


def ridge_policy(ridge: float, samples: int) -> Any:
    """Return scikit-learn's ridge regression on time-varying linear terms and on a radial kernel."""
    optional("sklearn")
    from sklearn.kernel_approximation import Nystroem
    from sklearn.linear_model import Ridge
    from sklearn.pipeline import make_pipeline, make_union
    from sklearn.preprocessing import FunctionTransformer

    kernel = Nystroem(n_components=min(LANDMARKS, samples), random_state=0)
    return make_pipeline(make_union(FunctionTransformer(_with_time), kernel), Ridge(ridge))


class Cloning:
    """A policy fitted to the demonstrations, once those are projected onto the dynamics.

    Args:
        regressor: any scikit-learn regressor with several outputs. By default `ridge_policy`, with the ridge
            whose rollouts best follow demonstrations that were left out.
    """

    def __init__(
        self,
        system: System,
        *,
        regressor: Any = None,
        steps: int | None = None,
        integrator: str | None = None,
    ) -> None:
        optional("sklearn")
        self.system, self._given, self._steps, self._integrator = system, regressor, steps, integrator

    def fit(self, demonstrations: Sequence[Demonstration]) -> "Cloning":
        at, size = (
            project(self.system, demonstrations, self._steps, self._integrator).expansion,
            self.system.state_size,
        )
        self._at, self._centre = at, at.points[:, :-1].mean((0, 1))
        self._seen = (at.points, at.points[:, -1, :size], at.grid.durations)
        # Labels of states far beyond any demonstrated are huge, and would swamp the rest.
        self._farthest = 2 + np.abs((at.points - self._centre) / at.scales)[..., :size].max()
        self._train()
        return self

    def _inputs(
        self, states: np.ndarray, goals: np.ndarray, durations: np.ndarray, phases: np.ndarray
    ) -> np.ndarray:
        """Return rows of the scaled state, goal, duration and phase, from states (D, K, n_x)."""
        size, count, scales = self.system.state_size, self.system.position_count, self._at.scales
        task = np.column_stack(
            [
                (goals[:, :count] - self._centre[:count]) / scales[:count],
                np.log(durations / self._at.grid.durations.mean()),
            ]
        )
        parts = [(states - self._centre[:size]) / scales[:size], task[:, None], phases[:, None]]
        rows = np.concatenate(
            [np.broadcast_to(part, (*states.shape[:2], part.shape[-1])) for part in parts], -1
        )
        return rows.reshape(-1, rows.shape[-1])

    def _fitted(self, regressor: Any, motions: np.ndarray) -> Any:
        (points, goals, durations), size = (part[motions] for part in self._seen), self.system.state_size
        inputs = self._inputs(
            points[:, :-1, :size], goals, durations, np.arange(self._at.grid.steps) / self._at.grid.steps
        )
        times = np.linspace(0, durations, points.shape[1]).T[:, :-1]
        rates = self.system.rates(points[:, :-1], times) / self._at.scales[:size]
        useful = np.abs(inputs[:, :size]).max(1) <= self._farthest
        return regressor.fit(inputs[useful], rates.reshape(len(inputs), -1)[useful])

    def _train(self, *, tune: bool = True) -> None:
        at, size, every = self._at, self.system.state_size, np.arange(len(self._seen[0]))
        if self._given is not None:
            self.regressor = self._fitted(optional("sklearn.base").clone(self._given), every)
            return

        def error(ridge: float) -> float:
            total, count = 0.0, len(at.points)
            for held in np.array_split(np.arange(count), min(count, 3)):
                kept = np.setdiff1d(every, held) if len(every) > 1 else every
                regressor = self._fitted(ridge_policy(ridge, len(kept) * at.grid.steps), kept)
                ends = at.points[held][:, [0, -1], :size]
                points = self._rollouts(regressor, ends[:, 0], ends[:, 1], at.grid.durations[held])
                total += np.sum((points - at.points[held])[..., : self.system.position_count] ** 2)
            return total

        if tune:
            self._ridge = min(RIDGES, key=error)
        self.regressor = self._fitted(ridge_policy(self._ridge, len(every) * at.grid.steps), every)

    def _rollouts(
        self, regressor: Any, starts: np.ndarray, goals: np.ndarray, durations: np.ndarray
    ) -> np.ndarray:
        """Run a policy on the true dynamics, within the limits. Return z, shape (D, N + 1, n_z)."""
        system, size, scales = self.system, self.system.state_size, self._at.scales
        grid = Grid(durations, self._at.grid.steps, self._at.grid.integrator)
        points = np.zeros((*grid.times.shape, len(scales)))
        points[:, 0, :size] = starts
        reach = RUNAWAY * scales + np.abs(points[:, 0] - self._centre)
        lower, upper = (np.clip(self._centre + side * reach, system.lower, system.upper) for side in (-1, 1))
        for step in range(grid.steps):
            inputs = self._inputs(points[:, [step], :size], goals, durations, np.array([step / grid.steps]))
            rates = scales[:size] * regressor.predict(inputs).reshape(len(starts), -1)
            points[:, step, size:] = fit_controls(system, points[:, step, :size], rates, grid.times[:, step])
            with np.errstate(all="ignore"):
                states = advance(system, grid.tableau, points[:, step], grid.times[:, step], grid.step[:, 0])
            states = np.where(np.isfinite(states), states, points[:, step, :size])
            points[:, step + 1, :size] = states.clip(lower[:, :size], upper[:, :size])
        return points

    def predict(self, start: np.ndarray, goal: np.ndarray, duration: float) -> Prediction:
        ends = self.system.full_state(start, "start")[None], self.system.full_state(goal, "goal")[None]
        points = self._rollouts(self.regressor, *ends, np.array([duration], float))[0]
        return np.linspace(0, duration, len(points)), points[:, : self.system.position_count]


class Dagger(Cloning):
    """Cloning, and then rounds in which the policy runs and an expert says what it should have done.

    Args:
        rounds, rollouts: how often, and on how many motions at a time, the expert is asked.
        jitter: how far the starts are scattered about the demonstrations', in spreads of position.
    """

    def __init__(
        self,
        system: System,
        expert: Expert,
        *,
        rounds: int = 5,
        rollouts: int = 4,
        jitter: float = 1.0,
        seed: int = 0,
        **options: Any,
    ) -> None:
        super().__init__(system, **options)
        self._expert, self._rounds, self._rollout_count, self._jitter, self._seed = (
            expert,
            rounds,
            rollouts,
            jitter,
            seed,
        )

    def fit(self, demonstrations: Sequence[Demonstration]) -> "Dagger":
        super().fit(demonstrations)
        system, at, rng = self.system, self._at, np.random.default_rng(self._seed)
        size, count = system.state_size, system.position_count
        for number in range(self._rounds):
            like = (number * self._rollout_count + np.arange(self._rollout_count)) % len(at.points)
            starts, goals, durations = (
                at.points[like, 0, :size],
                at.points[like, -1, :size],
                at.grid.durations[like],
            )
            starts[:, :count] += self._jitter * at.scales[:count] * rng.uniform(-1, 1, (len(like), count))
            points = self._rollouts(
                self.regressor, starts.clip(system.lower[:size], system.upper[:size]), goals, durations
            )
            for own, goal, duration in zip(points, goals, durations, strict=True):
                motion = Motion(
                    np.linspace(0, duration, len(own)), own[:, :size].copy(), own[:-1, size:].copy()
                )
                advice = np.asarray(self._expert(motion, goal), float)
                if advice.shape != motion.controls.shape or not np.isfinite(advice).all():
                    raise InputError(
                        f"The expert's answer has shape {advice.shape}. Return finite controls of shape "
                        f"{motion.controls.shape}."
                    )
                own[:-1, size:] = advice.clip(system.lower[size:], system.upper[size:])
            seen = self._seen
            self._seen = (
                np.vstack([seen[0], points]),
                np.vstack([seen[1], goals]),
                np.append(seen[2], durations),
            )
            self._train(tune=number in (0, self._rounds - 1))
        return self


def optimal_expert(cost: Cost) -> Expert:
    """Return an expert that plans by a cost from the learner's start, and steers back by LQR feedback."""

    def advise(motion: Motion, goal: np.ndarray) -> np.ndarray:
        if motion.states.shape[1] != cost.system.state_size:
            raise InputError("The expert's cost is for other joints. Give a cost of this robot.")
        mimic = imitate(cost, motion.states[0], goal, duration=motion.duration)
        if mimic.system.names != cost.system.names:
            raise InputError(
                "The expert's cost is not one of the robot's own controls. Give one that weighs torques."
            )
        at, size = mimic.solution.expansion, cost.system.state_size
        # The end is left free here: gains that force a state onto the goal in the last steps are unbounded.
        pinned = np.zeros(at.points.shape, bool)
        pinned[:, 0, :size] = True
        sweep = Riccati(at.jacobian, mimic.problem.objective.hessian(at, None), pinned)
        if not sweep.convex.all():
            raise SolveError(
                "The expert's cost gives no feedback law. Give a convex cost, or an expert of your own."
            )
        steps = np.minimum(
            (motion.time[:-1] / motion.duration * at.grid.steps + 1e-6).astype(int), at.grid.steps - 1
        )
        gaps = (motion.states - resample(mimic.time, mimic.states, motion.time))[:-1] / at.scales[:size]
        return mimic.controls[steps] + np.matvec(sweep.gains[0, steps], gaps) * at.scales[size:]

    return advise
