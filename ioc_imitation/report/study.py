"""What the report computes afresh: the cost's optimal motions, and the tube around the first."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ..control.problem import Problem, Solution, points_of
from ..costs import Cost
from ..costs.features import WeightedFeatures
from ..costs.words import listed, terms
from ..demonstrations.repeats import evenly
from ..demonstrations.task import Count
from ..errors import SolveError
from ..learning.evidence import Evidence
from ..learning.measuring import hand_poses, with_plain_errors
from ..learning.verdict import open_weights
from ..motions import Demonstration, Motion
from ..planning import imitate
from ..planning.detours import Detours
from ..planning.respected import solve_as_shown
from ..systems import Robot
from ..systems.integrators import Grid

MOST_SOLVED = 16
"""Of more demonstrations than this, the first, the four worst and an even spread of the others are solved."""

TUBE_WIDTH = 0.12
"""The tube is drawn at the cost that makes its largest radius this share of the motion's largest range."""


@dataclass(frozen=True, eq=False)
class Tube:
    """Where the motion can be, at any one time, for an extra cost of `level`.

    Attributes:
        radii: of each position, shape (N + 1, positions).
    """

    detours: Detours
    level: float
    radii: np.ndarray

    @classmethod
    def around(cls, problem: Problem, solution: Solution) -> "Tube":
        detours, count = Detours(problem, solution), problem.system.position_count
        # The largest dx_i with dx' S^-1 dx / 2 <= c is sqrt(2 c S_ii).
        variances = np.maximum(np.einsum("kii->ki", detours.covariances)[:, :count], 0)
        widest = TUBE_WIDTH * (np.ptp(detours.states[:, :count], axis=0).max() or 1.0)
        level = widest**2 / (2 * variances.max())
        return cls(detours, float(level), np.sqrt(2 * level * variances))


@dataclass(frozen=True, eq=False)
class Study:
    """A cost with all that is said of it. Motions are on the cost's own system.

    Attributes:
        terms: as `costs.words.terms` gives them.
        mimics: the optimum for some demonstrations, by their index; without any, for the cost's own task.
        bounded: the optimum between each one's projected ends, which is what the bound is about.
        failures: why a motion could not be solved for, by the same index.
        tube: around the first of `mimics`, if it is a strict minimum.
    """

    cost: Cost
    evidence: Evidence
    terms: list[dict[str, Any]]
    mimics: dict[int, Motion]
    bounded: dict[int, Motion]
    failures: dict[int, str]
    tube: Tube | None

    @classmethod
    def of(cls, cost: Cost, progress: Callable[[str], None]) -> "Study":
        evidence, solved, bounded, failures = Evidence.of(cost), {}, {}, {}
        chosen = _chosen(evidence) or [0] * (cost.start is not None)
        for done, index in enumerate(chosen):
            progress(Count.of(done, len(chosen), f"Solving for optimal motion {done + 1} of {len(chosen)}"))
            try:
                if not cost.demonstrations:
                    mimic = imitate(cost)
                    solved[index] = mimic.problem, mimic.solution
                    continue
                expert, ends = cost.demonstrations[index], evidence.records[index].ends
                solved[index] = _optimum(cost, expert, expert.states[[0, -1]])
                bounded[index] = solved[index][1].expansion.motion(0)
                if ends is not None and not np.allclose(ends, bounded[index].states[[0, -1]], atol=1e-6):
                    solved[index] = _optimum(cost, expert, ends)
            except SolveError as error:
                failures[index] = str(error)
        try:
            tube = Tube.around(*solved[min(solved)]) if solved else None
        except SolveError:
            tube = None
        mimics = {index: solution.expansion.motion(0) for index, (_, solution) in solved.items()}
        if cost.demonstrations and mimics and evidence.expected_error is None and evidence.hand is None:
            # Version 1 has the pooled error alone.
            pairs = [[cost.demonstrations[index] for index in mimics], mimics.values()]
            positions = np.array([[evenly(each.time, each.states) for each in own] for own in pairs])
            evidence = with_plain_errors(evidence, cost.system, *positions[..., : cost.system.position_count])
        return cls(cost, evidence, terms(cost), mimics, bounded, failures, tube)

    @property
    def unit(self) -> str:
        """Of errors of position."""
        return self.cost.system.position_unit

    @property
    def is_path(self) -> bool:
        return self.evidence.family == "path"

    @cached_property
    def loose(self) -> set[str] | None:
        """The terms whose weights the data leave open: none if they were given, and None if nobody says."""
        return open_weights(self.cost, self.evidence) if self.cost.demonstrations else set()

    @property
    def caveat(self) -> str:
        """A clause for any sentence whose figure rests on the weights."""
        if self.is_path:
            return ", by the default stiffness and not by the data"
        return ", by weights that the data may not determine" * (self.loose != set())

    def points(self, positions: np.ndarray) -> dict[tuple[str, str], np.ndarray]:
        """Return what distances are measured between, by name and unit: the hand, or else the positions."""
        system = self.cost.system
        if isinstance(system, Robot) and np.ptp(hand := hand_poses(system, positions)[1], axis=-2).any():
            return {("the hand", "mm"): 1e3 * hand}
        return {
            (listed([system.position_names[n] for n in columns]), unit): positions[..., columns]
            for unit, columns in system.positions_by_unit.items()
        }

    def label(self, index: int) -> str:
        """Name a demonstration, with its number if its source is not its own."""
        sources = [record.source for record in self.evidence.records] or ["the cost's own task"]
        if sources.count(source := sources[index]) == 1:
            return source
        return f"demonstration {index + 1}" if source == Demonstration.source else f"{source} ({index + 1})"

    def gaps(self, index: int, mimic: Motion) -> np.ndarray:
        """Return a mimic's positions less those of a projected demonstration, by step."""
        expert = points_of(self.cost.demonstrations[index], len(mimic.controls))
        count = self.cost.system.position_count
        return mimic.states[:, :count] - expert[:, :count]


def _chosen(evidence: Evidence) -> list[int]:
    records = evidence.records
    if len(records) <= MOST_SOLVED:
        return list(range(len(records)))
    ranked = sorted(range(1, len(records)), key=lambda index: -(records[index].imitation_error or 0))
    spread = np.linspace(4, len(ranked) - 1, MOST_SOLVED - 5).round().astype(int)
    return sorted({0, *ranked[:4], *(ranked[place] for place in spread)})


def _optimum(cost: Cost, expert: Motion, ends: np.ndarray) -> tuple[Problem, Solution]:
    """Solve a demonstration's task, as `learn` did to measure the error."""
    system = cost.system
    grid = Grid(np.array([expert.duration]), cost.steps, cost.integrator)
    start, goal = ends.clip(system.lower[: system.state_size], system.upper[: system.state_size])
    free = any(each.terminal for each in cost.features) or (cost.goal is None and not system.terminal_set)
    objective = WeightedFeatures(cost.compiled, cost.weights_between(start, None if free else goal), grid)
    problem = Problem.between(system, grid, objective, cost.coordinate_scales, start, None if free else goal)
    solution = solve_as_shown(problem, points_of(expert, grid.steps)[None], cost.respected)
    if not solution.solved[0]:
        raise SolveError(f"{solution.failure}.")
    return problem, solution
