"""The weights that keep a planner bounded, and small quadratic programs over them."""

from collections.abc import Sequence
from dataclasses import dataclass

import clarabel
import numpy as np
import scipy.sparse
from scipy.sparse.csgraph import connected_components

from ..costs import Features
from ..errors import SolveError
from .roles import Roles

FLOOR = 1e-4
"""A weight that must stay clear of zero is at least this share of the mean positive weight."""

Rows = tuple[np.ndarray, np.ndarray]
"""A matrix, and the right-hand side that its product is compared with."""


@dataclass(frozen=True, eq=False)
class Cone:
    """The w with signs w >= 0 and each `block @ w` positive semidefinite; a block has shape (n, n, P)."""

    signs: np.ndarray
    blocks: Sequence[np.ndarray] = ()

    @classmethod
    def positive(cls, positive: np.ndarray, clear: np.ndarray, blocks: Sequence[np.ndarray] = ()) -> "Cone":
        """Return the cone in which some weights are nonnegative, and those marked `clear` above the floor."""
        return cls(
            (np.eye(len(positive)) - FLOOR * np.outer(clear, positive / positive.sum()))[positive], blocks
        )

    @classmethod
    def of(cls, features: Features) -> "Cone":
        """Return the cone of convex quadratic parts, with no effort free and no other weight negative.

        Blocks are positive definite by a hair, so that a linear term cannot pull a motion off for nothing.
        """
        roles, unit, blocks = Roles.of(features), np.eye(features.size), []
        for terminal in (False, True):
            pairs = [
                (each.factors, part.start)
                for each, part in zip(features.members, features.slices, strict=True)
                if len(each.factors) == 2 and each.terminal == terminal
            ]
            names = list(dict.fromkeys(name for factors, _ in pairs for name in factors))
            matrix = np.zeros((len(names), len(names), features.size))
            for factors, place in pairs:
                row, column = map(names.index, factors)
                matrix[row, column] = matrix[column, row] = unit[place]
            count, labels = connected_components(matrix.any(-1)) if names else (0, 0)
            for label in range(count):
                if (own := np.equal(labels, label)).sum() > 1:
                    floor = FLOOR * np.eye(own.sum())[..., None] * roles.positive / roles.positive.sum()
                    blocks.append(matrix[own][:, own] - floor)
        return cls.positive(roles.positive, roles.effort | roles.anchors.any(0), blocks)

    def within(self, basis: np.ndarray) -> "Cone":
        """Return the cone of the y for which basis y lies in this one."""
        return Cone(self.signs @ basis, [block @ basis for block in self.blocks])

    def minimise(
        self,
        hessian: np.ndarray,
        gradient: np.ndarray,
        *,
        at_least: Rows | None = None,
        equal: Rows | None = None,
        apex: np.ndarray | None = None,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Minimise y' hessian y / 2 + gradient . y over y = (w, more unknowns), with w - apex in the cone.

        The Hessian covers w alone. Returns y, and the multipliers of `at_least`.
        """
        size, count = len(gradient), self.signs.shape[1]
        nothing = (np.zeros((0, size)), np.zeros(0))
        at_least, equal, own = at_least or nothing, equal or nothing, [self.signs]
        cones = [
            clarabel.ZeroConeT(len(equal[1])),
            clarabel.NonnegativeConeT(len(at_least[1]) + len(self.signs)),
        ]
        for block in self.blocks:
            row, column = np.tril_indices(len(block))
            own.append(block[row, column] * np.where(row == column, 1.0, np.sqrt(2))[:, None])
            cones.append(clarabel.PSDTriangleConeT(len(block)))
        inside = np.vstack(own)
        settings = clarabel.DefaultSettings()
        settings.verbose, settings.max_threads = False, 1
        settings.direct_solve_method = "faer" if size > 80 else "qdldl"
        solution = clarabel.DefaultSolver(
            scipy.sparse.csc_matrix(np.pad(np.triu(hessian), (0, size - count))),
            gradient,
            scipy.sparse.csc_matrix(
                -np.vstack([equal[0], at_least[0], np.pad(inside, ((0, 0), (0, size - count)))])
            ),
            -np.concatenate([equal[1], at_least[1], inside @ (np.zeros(count) if apex is None else apex)]),
            cones,
            settings,
        ).solve()
        if "Infeasible" in str(solution.status) or not solution.r_prim < 1e-5:
            raise SolveError(f"The program for the weights ended as {solution.status}. Try other features.")
        return np.array(solution.x), np.array(solution.z[len(equal[1]) :][: len(at_least[1])])
