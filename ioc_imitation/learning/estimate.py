"""`learn`: prepare the demonstrations, run a method, and measure its cost by solving for it."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from importlib import import_module
from typing import Any

import numpy as np

from ..control.problem import Problem
from ..control.solve import solve
from ..costs import Cost
from ..costs.features import WeightedFeatures
from ..costs.words import terms
from ..errors import InputError, SolveError
from ..motions import Motion
from ..parallel import Workers, one_blas_thread
from ..systems import System
from .methods import Method, find_method
from .preparation import Recordings, prepare
from .summary import summarise
from .task import Task, quiet


@dataclass(frozen=True, eq=False)
class Estimate:
    """A learned cost, and its optimal motion for each demonstration's task, solved on the true dynamics."""

    cost: Cost
    mimics: tuple[Motion, ...]

    @property
    def imitation_error(self) -> float:
        """The RMS distance in position between the mimics and the recorded samples."""
        return float(self.cost.evidence["imitation_error"])

    def to_dict(self) -> dict[str, Any]:
        """Return the summary as plain data."""
        grid = {"steps": self.cost.steps, "integrator": self.cost.integrator}
        return {**self.cost.evidence, **grid, "terms": terms(self.cost)}

    def __str__(self) -> str:
        return summarise(self.cost)


def learn(
    system: System,
    demonstrations: Recordings,
    *,
    method: str | Method = "triangle",
    free_end: bool = False,
    align: bool = False,
    steps: int | None = None,
    integrator: str | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    progress: Callable[[str], None] = quiet,
    mark: Mapping[str, float] | None = None,
    closed: str | None = None,
    **options: Any,
) -> Estimate:
    """Estimate the cost that the demonstrations minimise.

    Args:
        method: a name, or a function `(task, **options) -> Cost`.
        free_end: also learn a terminal cost, so that imitation needs no goal.
        align: warp the clocks of hand-guided repeats onto one timing before they are learned from.
        steps, integrator: the discretisation; by default chosen from the data.
        jobs, scheduler: how many local processes may fit at once, or the address of a Dask scheduler.
        mark, closed: for a skill, places by their time in the first recording, and whether "low" or "high"
            values close the gripper.
        options: the method's own, such as `family` and `features`. One that is None is not passed on.

    Raises:
        InputError: if the demonstrations cannot give a right answer.
        SolveError: if no cost was found whose optimal motions can be solved for.
    """
    demonstrations = [*demonstrations] if isinstance(demonstrations, Iterable) else [demonstrations]
    if mark or closed or any(getattr(each, "shows_a_skill", False) for each in demonstrations):
        learn_skill = import_module("..skills.summary", __package__).learn_skill
        unused = {
            "method": method != "triangle",
            "free_end": free_end,
            "steps": steps,
            "integrator": integrator,
        }
        if skill := learn_skill(system, demonstrations, mark or {}, closed, progress, unused | options):
            return skill
    name, function = (
        (method, find_method(method))
        if isinstance(method, str)
        else (getattr(method, "__name__", "own"), method)
    )
    options = {key: value for key, value in options.items() if value is not None}
    try:
        inspect.signature(function).bind(None, **options)
    except TypeError as error:
        raise InputError(
            f"The method {name} {error}. Leave that option out, or choose another method."
        ) from error
    with one_blas_thread():
        prepared = prepare(system, demonstrations, free_end=free_end)
        motions, workers = prepared.demonstrations, Workers(jobs, scheduler)
        task = Task(
            prepared.system, motions, free_end, steps, integrator, workers, progress, prepared.paused, align
        )
        progress(
            f"Projecting {len(motions)} demonstration{'s' * (len(motions) > 1)} onto the dynamics of "
            f"{system.name}"
        )
        return _measure(task, function(task, **options), name, prepared.notes)


def _measure(task: Task, cost: Cost, method: str, notes: list[str]) -> Estimate:
    task, solution = cost.memory.get("fitted") or (task, None)
    projection, at = task.projection, task.projection.expansion
    if solution is None:
        task.progress("Solving for the learned cost's own motions")
        problem = Problem.like(
            at, WeightedFeatures(cost.compiled, cost.weights, at.grid), at.points, free_end=task.free_end
        )
        solution = solve(problem, at.points)
    if not solution.solved.all():
        raise SolveError(
            f"A cost was estimated, but no optimal motion was found for it: {solution.failure}. "
            "Try the default method and family, or more demonstrations."
        )
    errors = projection.position_errors(projection.samples.mean_squares(solution.expansion))
    distances = projection.position_errors(projection.mean_squares)
    evidence = {
        **cost.evidence,
        "method": {"name": method, **cost.evidence.get("method", {})},
        "imitation_error": float(np.sqrt(np.mean(errors**2))),
        "demonstrations": [
            {
                "source": each.source,
                "duration": each.duration,
                "samples": len(each.time),
                "projection_error": float(distance),
                "imitation_error": float(error),
                "ends": points[[0, -1], : cost.system.state_size].tolist(),
            }
            for each, distance, error, points in zip(
                task.demonstrations, distances, errors, solution.points, strict=True
            )
        ],
        "notes": notes,
    }
    return Estimate(
        replace(cost, evidence=evidence), tuple(map(solution.expansion.motion, range(len(errors))))
    )
