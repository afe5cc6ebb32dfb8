"""What every method is given."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import casadi as ca
import numpy as np

from ..control.problem import Solution
from ..costs import Cost, Feature, Features
from ..costs.families import Family
from ..demonstrations.projection import Projection, project
from ..motions import Demonstration
from ..parallel import SERIAL, Workers
from ..systems import System
from ..systems.batched import Batched
from ..systems.scaling import spreads


def quiet(_: str) -> None:
    """Report no progress."""


@dataclass(frozen=True, eq=False)
class Task:
    """A system and demonstrations whose columns are its own.

    Attributes:
        free_end: whether the motions end wherever is cheapest, so that a terminal cost is to be learned.
        steps, integrator: the user's choice, if any; `projection.expansion.grid` is what is used.
        progress: takes one line of news for a person.
    """

    system: System
    demonstrations: tuple[Demonstration, ...]
    free_end: bool = False
    steps: int | None = None
    integrator: str | None = None
    workers: Workers = SERIAL
    progress: Callable[[str], None] = field(default=quiet)

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"progress": quiet, "workers": SERIAL}

    @cached_property
    def projection(self) -> Projection:
        return project(self.system, self.demonstrations, self.steps, self.integrator)

    def scales(self, signals: Sequence[str] = ()) -> dict[str, tuple[float, float]]:
        """Return the centre and the spread of the states, the controls and any further signals."""
        system, at = self.system, self.projection.expansion
        names, values, widths = list(system.names), at.points[:, :-1], at.scales
        if further := [name for name in signals if name not in names]:
            more = Batched([system.z], [ca.vertcat(*map(system.signal, further))])(values)[0]
            names, values = names + further, np.concatenate([values, more], -1)
            widths = np.concatenate([widths, spreads(system, further, more)])
        placed = [
            index < system.position_count or name.startswith("hand.") for index, name in enumerate(names)
        ]
        centres = values.mean((0, 1)) * placed
        return {
            name: (float(centre), float(width))
            for name, centre, width in zip(names, centres, widths, strict=True)
        }

    def features(self, family: Family) -> Features:
        """Return a family's features, scaled to the demonstrations."""
        scales = self.scales([name for names in family.signals(self.system) for name in names])
        ending = float(self.projection.expansion.grid.durations.mean()) / 10 if self.free_end else None
        return Features(self.system, family.features(self.system, scales, terminal_time=ending))

    def cost(
        self,
        features: Sequence[Feature],
        weights: np.ndarray,
        evidence: Mapping[str, Any] | None = None,
        solution: Solution | None = None,
    ) -> Cost:
        """Return the cost of these weights, with the first demonstration's task as its default.

        Args:
            evidence: plain data from the method; its "lines" are printed in the summary.
            solution: the optimal motions for the demonstrations, if the method has them already.
        """
        at, size = self.projection.expansion, self.system.state_size
        start, goal = np.clip((solution or at).points[0, [0, -1]], self.system.lower, self.system.upper)[
            :, :size
        ]
        cost = Cost(
            self.system,
            tuple(features),
            np.asarray(weights, float),
            float(at.grid.durations[0]),
            at.grid.steps,
            at.grid.integrator,
            start,
            None if self.free_end or self.system.terminal_set else goal,
            self.scales([name for feature in features for name in feature.factors]),
            self.projection.motions,
            {"method": dict(evidence or {})},
        )
        cost.memory["fitted"] = (self.projection, solution)
        return cost
