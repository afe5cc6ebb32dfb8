"""The pull towards the plainest cost, which decides what the demonstrations leave open:

    pull(w, s) = T (s + 3 |W - s I| + 0.01 |b| / sqrt(K)),    Q >= 0,    R >= 0.001 s,    s >= 0.

The norms are not squared, so it is homogeneous like eps, and a weight leaves s only for a real gain.
"""

from dataclasses import dataclass

import numpy as np

from ..roles import Roles

LEAST_PULL = 1e-6


@dataclass(frozen=True, eq=False)
class Pull:
    """Over y = (w, s): the value is price . y + sum_j |norms[j] y|, and signs y >= 0 must hold."""

    price: np.ndarray
    norms: list[np.ndarray]
    signs: np.ndarray
    roles: Roles

    @classmethod
    def of(cls, roles: Roles, duration: float, knots: int = 1) -> "Pull":
        rows = np.eye(len(roles.positive) + 1)
        weights, common = rows[:-1], rows[-1]
        spread = np.vstack([weights[roles.positive] - common, np.sqrt(2) * weights[roles.coupling]])
        norms = [3 * spread, 0.01 / np.sqrt(knots) * weights[roles.linear]]
        signs = np.vstack(
            [weights[roles.positive] - 1e-3 * roles.effort[roles.positive, None] * common, common]
        )
        return cls(duration * common, [duration * matrix for matrix in norms if len(matrix)], signs, roles)

    def __call__(self, point: np.ndarray) -> float:
        return float(self.price @ point + sum(np.linalg.norm(matrix @ point) for matrix in self.norms))


def strength(eps: float, pull: float, share: float) -> float:
    """Return lambda for a misfit eps: the pull is worth a fixed share of it, as in minimising eps pull^share."""
    return max(LEAST_PULL, share * eps / pull)
