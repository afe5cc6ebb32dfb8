"""Keeping pairs of solids apart while a motion is optimised."""

from dataclasses import dataclass, replace

import numpy as np

from ..control.between import tangents_at
from ..control.constraints import Constraint
from ..control.dual import Rows
from ..control.problem import Problem, Solution, Status
from ..control.solve import solve
from ..systems.taylor import Expansion
from .pairs import Pairs
from .sweeping import breaches, positions_at, travels

SPACING, NEAR = 0.02, 0.1
"""The most that a solid moves between samples, and how near a pair must be to get a row; both as shares of
the robot's reach."""

ROUNDS = 5


@dataclass(frozen=True, eq=False)
class Planes(Constraint):
    """Distances linearised in the joints: normals . q(places) >= offsets, at times counted in steps."""

    local = True

    places: np.ndarray
    normals: np.ndarray
    offsets: np.ndarray

    def values(self, at: Expansion) -> np.ndarray:
        return np.vecdot(self.normals, positions_at(at, self.places)) - self.offsets

    def rows(self, at: Expansion) -> Rows:
        places, poses = np.unique(self.places, return_inverse=True)
        steps = np.minimum(places.astype(int), at.grid.steps - 1)
        tangents = tangents_at(at, steps, places - steps)[:, : self.normals.shape[1]]
        return Rows.on_steps(
            at.points.size, steps[poses], self.values(at), np.vecmat(self.normals, tangents[poses])
        )


class Apart(Constraint):
    """Distances of at least `targets` at closely spaced times, in order to keep `clearances` at all times."""

    smooth, local = False, True

    def __init__(self, pairs: Pairs, clearances: np.ndarray, targets: np.ndarray) -> None:
        self.pairs, self.clearances, self.targets = pairs, clearances, targets
        self._levers = pairs.levers.max(0)
        self._reach = float(self._levers.max())
        self._near = NEAR * self._reach + targets.max()
        self.tolerated = max(targets.max(), 2e-3)  # inside a solid, the nearest way out may be no way at all
        self._last: tuple[Expansion, Planes] | None = None

    def places(self, at: Expansion) -> np.ndarray:
        parts = np.clip(np.ceil(travels(at) @ self._levers / (SPACING * self._reach)), 1, 40)
        even = [step + np.arange(1, count + 1) / count for step, count in enumerate(np.nan_to_num(parts))]
        return np.concatenate(even)

    def planes(self, at: Expansion, places: np.ndarray | None = None) -> Planes:
        if places is None and self._last and self._last[0] is at:
            return self._last[1]
        chosen = self.places(at) if places is None else places
        positions = positions_at(at, chosen)
        poses, pairs, distances, normals = self.pairs.contacts(positions, self._near)
        offsets = np.vecdot(normals, positions[poses]) - distances + self.targets[pairs]
        planes = Planes(chosen[poses], normals, offsets)
        self._last = (at, planes) if places is None else None
        return planes

    def values(self, at: Expansion) -> np.ndarray:
        return self.planes(at).values(at) if np.isfinite(at.defects).all() else np.array([np.nan])

    def rows(self, at: Expansion) -> Rows:
        return self.planes(at).rows(at)

    def trusted(self, at: Expansion, deviation: np.ndarray) -> float:
        change = np.abs(deviation[0] * at.scales)[:, : len(self._levers)]
        return min(1.0, 2 * self._near / max((change @ self._levers).max(), 1e-300))

    def optimise(self, problem: Problem, start: Expansion) -> Solution:
        """Return a clear optimum. Planes laid far from it would hold it back, so they are laid anew."""
        best, settled = self._descend(problem, start)
        for _ in range(ROUNDS):
            if settled or not best.solved[0]:
                break
            found, settled = self._descend(problem, best.expansion)
            if not (found.solved[0] and found.values[0] < best.values[0]):
                break
            best = found
        return best

    def _descend(self, problem: Problem, start: Expansion) -> tuple[Solution, bool]:
        """Descend on the true distances; then converge on their planes, adding more until all is clear."""
        found = solve(problem.under(self), start, iterations=60, fallback=False)
        if not found.solved[0] and self.violation(found.expansion) > self.targets.max():
            return found, False
        planes, laid = [self.planes(found.expansion)], found.points
        for _ in range(12):
            found = solve(problem.under(*planes), found.expansion, found, fallback=False)
            if not found.solved[0]:
                return found, False
            places = np.unique(breaches(self.pairs, found.expansion, self.clearances)[0])
            if not len(places):
                moved = np.abs(found.points - laid)[0, :, : len(self._levers)] @ self._levers
                return found, bool(moved.max() < SPACING * self._reach)
            sampled = self.places(found.expansion)
            tight = (
                self.pairs.table(positions_at(found.expansion, sampled), self.targets) < self.targets - 1e-4
            )
            nearby = np.clip(places[:, None] + np.linspace(-0.1, 0.1, 5), 0, problem.grid.steps)
            planes.append(self.planes(found.expansion, np.union1d(nearby, sampled[tight.any(1)])))
        return replace(found, statuses=(Status.BLOCKED,)), False
