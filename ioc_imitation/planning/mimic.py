"""The motion that `imitate` returns."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..control.problem import Problem, Solution
from ..motions import Motion
from ..systems import Robot, System
from .findings import Findings
from .request import Demands


@dataclass(frozen=True, eq=False)
class Mimic(Motion):
    """A local optimum of a cost, with the evidence for it.

    Attributes:
        total_cost: J, the integral of the running cost plus the terminal terms.
        optimality_residual: the largest entry of the Lagrangian's gradient, relative to its terms.
        dynamics_residual: the largest gap between a step and the next state, in the states' units.
        simulation_error: the same against a finer simulation; None under `euler`, which is a model in itself.
        problem, solution: what was solved, on the cost's own system.
        system: the body that `states` and `controls` belong to. It is driven by torques wherever the robot
            has inertias, also if the cost's effort is an acceleration.
        demands, findings: what more was asked of it; the collision checks, each constraint's price, and
            what lies outside the demonstrations.
        turns: the whole turns, in rad, by which each joint of `states` differs from the `solution`.
    """

    total_cost: float
    optimality_residual: float
    dynamics_residual: float
    simulation_error: float | None
    problem: Problem
    solution: Solution
    system: System
    demands: Demands = field(default_factory=Demands)
    findings: Findings = field(default_factory=Findings)
    turns: np.ndarray | float = 0.0

    @property
    def hand(self) -> str | None:
        """The frame that counts as the hand."""
        return self.system.hand if isinstance(self.system, Robot) else None

    def to_dict(self) -> dict[str, Any]:
        """Return the evidence as plain data."""
        names = (
            "duration",
            "total_cost",
            "optimality_residual",
            "dynamics_residual",
            "simulation_error",
            "hand",
        )
        return (
            {"steps": len(self.controls)}
            | {name: getattr(self, name) for name in names}
            | self.findings.to_dict()
        )

    def __str__(self) -> str:
        finer = (
            ""
            if self.simulation_error is None
            else f", and {self.simulation_error:.1e} against a finer simulation"
        )
        lines = [
            f"A motion of {self.duration:.4g} s in {len(self.controls)} steps, "
            f"with a total cost of {self.total_cost:.6g}.",
            f"Optimality residual {self.optimality_residual:.1e}; "
            f"dynamics residual {self.dynamics_residual:.1e}{finer}.",
        ]
        return "\n".join(
            lines + [f"The hand is the frame {self.hand}."] * bool(self.hand) + self.findings.lines()
        )
