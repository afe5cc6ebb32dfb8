"""The regulariser rho draws towards the plainest cost, which decides what the demonstrations leave open:

    rho(w, s) = T (s + firmness |W / W0 - s I| + tether |b - b0(W)| / sqrt(K)),   Q >= 0,   R >= 0.001 s R0.

W0 is 1 on states and the softness R0 on efforts, and b0(W) is the reference that suits W best. The norms
are not squared, so the regulariser is homogeneous like eps, and a weight leaves s only for a real gain.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..roles import Roles
from .program import Program

LEAST_STRENGTH = 1e-6


@dataclass(frozen=True, eq=False)
class Regulariser:
    """Over y = (w, s): the value is price . y + |spread y| + |references y|, and signs y >= 0 must hold."""

    roles: Roles
    completion: np.ndarray
    duration: float
    knots: int
    firmness: float = 3.0
    softness: float = 1.0
    tether: float = 0.01

    @classmethod
    def of(cls, program: Program) -> "Regulariser":
        roles = Roles.of(program.features)
        knots = max(
            (each.basis.size for each in program.features.members if len(each.factors) == 1), default=1
        )
        return cls(roles, program.completion(roles), float(program.expansion.grid.durations.mean()), knots)

    @cached_property
    def plainest(self) -> np.ndarray:
        """The weights W0 and b0(W0)."""
        return self.completion @ (self.roles.positive * np.where(self.roles.effort, self.softness, 1.0))

    @cached_property
    def _rows(self) -> tuple[np.ndarray, np.ndarray]:
        """Pick w / W0, and s."""
        rows = np.eye(len(self.completion) + 1)
        return rows[:-1] / np.where(self.roles.effort, self.softness, 1.0)[:, None], rows[-1]

    @cached_property
    def price(self) -> np.ndarray:
        return self.duration * self._rows[1]

    @cached_property
    def spread(self) -> np.ndarray:
        (weights, common), roles = self._rows, self.roles
        return (
            self.firmness
            * self.duration
            * np.vstack([weights[roles.positive] - common, 2**0.5 * weights[roles.coupling]])
        )

    @cached_property
    def references(self) -> np.ndarray:
        apart = (np.eye(len(self.completion)) - self.completion)[self.roles.linear]
        return self.tether * self.duration / self.knots**0.5 * np.pad(apart, ((0, 0), (0, 1)))

    @cached_property
    def signs(self) -> np.ndarray:
        (weights, common), roles = self._rows, self.roles
        return np.vstack(
            [weights[roles.positive] - 1e-3 * roles.effort[roles.positive, None] * common, common]
        )

    def __call__(self, point: np.ndarray) -> float:
        return float(
            self.price @ point + np.linalg.norm(self.spread @ point) + np.linalg.norm(self.references @ point)
        )


def strength(eps: float, regulariser: float, share: float) -> float:
    """Return the lambda at which rho is worth a share of eps, as in minimising eps rho^share."""
    return max(LEAST_STRENGTH, share * eps / regulariser)
