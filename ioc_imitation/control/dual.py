"""Linear-quadratic control under `Rows`, through the dual program.

With M = E H^-1 E' for the rows E, the multipliers minimise m' M m / 2 + m . (values + E free) over m >= 0.
Only rows that might be active are taken in, and one Riccati pass gives the motion's response to them.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .riccati import Riccati

FEASIBLE = 1e-6
"""The violation that is put down to rounding, in a constraint's own units."""

RIDGE = 1e-9
"""Added to the unit diagonal of the dual program, whose rows may be redundant."""


@dataclass(frozen=True, eq=False)
class Rows:
    """values + slopes d >= 0 for the flattened, scaled deviation d of a motion; `slopes` is sparse."""

    values: np.ndarray
    slopes: Any

    @classmethod
    def on_steps(cls, size: int, steps: np.ndarray, values: np.ndarray, slopes: np.ndarray) -> "Rows":
        """Make rows that each depend on one d_k, from slopes of shape (R, n_z); d has `size` entries."""
        from scipy.sparse import csr_array

        rows, entries = np.nonzero(slopes)
        places = rows, steps[rows] * slopes.shape[1] + entries
        return cls(values, csr_array((slopes[rows, entries], places), (len(values), size)))

    @classmethod
    def of_bounds(cls, lower: np.ndarray, upper: np.ndarray) -> "Rows":
        """Make the rows of lower <= d <= upper, where those are finite and do not pin."""
        bounds = np.array([lower.ravel(), upper.ravel()])
        sides, entries = np.nonzero(np.isfinite(bounds) & (bounds[0] != bounds[1]))
        signs = 1.0 - 2 * sides
        return cls.on_steps(lower.size, entries, -signs * bounds[sides, entries], signs[:, None])

    @classmethod
    def joined(cls, parts: Sequence["Rows"]) -> "Rows":
        from scipy.sparse import vstack

        values = np.concatenate([each.values for each in parts])
        return cls(values, vstack([each.slopes for each in parts], "csr"))

    def after(self, deviation: np.ndarray) -> np.ndarray:
        return self.values + self.slopes @ deviation.ravel()

    def force(self, multipliers: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
        """Return what the rows add to the Lagrangian's gradient."""
        return -(multipliers @ self.slopes).reshape(shape)


def row_multipliers(
    sweep: Riccati,
    free: np.ndarray,
    rows: Rows,
    likely: np.ndarray | None = None,
    *,
    most: int = 2000,
    rounds: int = 60,
) -> np.ndarray | None:
    """Return the rows' multipliers, or None if no step meets them all.

    Args:
        sweep, free: the model of one motion, and its best step without the rows.
        likely: the multipliers of a similar program, which name the rows to try first.
        most, rounds: how many rows may be taken in, and how often, before it gives up. The program is dense.
    """
    unaided = rows.after(free)
    slack, multipliers = unaided, np.zeros(len(unaided))
    active = likely > 0 if likely is not None and len(likely) == len(slack) else np.zeros(len(slack), bool)
    fresh = np.flatnonzero(active | (np.abs(rows.values) < 10 * FEASIBLE))[:most]
    chosen, responses, matrix = np.zeros(0, int), np.zeros((0, free.size)), np.zeros((0, 0))
    for attempt in range(rounds):
        broken = np.setdiff1d(np.flatnonzero(slack < -FEASIBLE / 100), np.append(chosen, fresh))
        if not len(broken) and (attempt or not len(fresh)):
            return multipliers if slack.min(initial=0.0) > -10 * FEASIBLE else None
        worst = broken[np.argsort(slack[broken])]
        fresh = np.append(fresh, worst[:: len(worst) // 120 + 1])
        chosen = np.append(chosen, fresh)
        if len(chosen) > most or len(chosen) * free.size > 5e7:
            return None
        pushes = -rows.slopes[fresh].T.toarray().reshape(*free.shape, -1)
        added = sweep.minimisers(pushes).reshape(-1, len(fresh))
        columns, responses = rows.slopes[chosen] @ added, np.vstack([responses, added.T])
        old, own = np.vsplit(columns, [len(matrix)])
        matrix = np.block([[matrix, old], [old.T, (own + own.T) / 2]])
        norms = np.sqrt(np.abs(matrix.diagonal()) + 1 / sweep.penalty[0, 0, 0])
        try:
            sizes = _unbiased(matrix, unaided[chosen], norms, active[chosen])
        except (np.linalg.LinAlgError, RuntimeError, ValueError):
            return None
        change = sizes @ responses
        slack, multipliers = unaided + rows.slopes @ change, np.zeros(len(unaided))
        multipliers[chosen] = sizes
        # A row that only the give of the pinned ends can meet is not met.
        if slack[chosen].min() < -1e-4 or np.abs(change[sweep.pinned.ravel()]).max(initial=0) > 1e-3:
            return None
        active, kept = multipliers > 0, (sizes > 0) | (slack[chosen] < 1e-4)
        chosen, responses, matrix, fresh = chosen[kept], responses[kept], matrix[kept][:, kept], fresh[:0]
    return None


def _unbiased(matrix: np.ndarray, slack: np.ndarray, norms: np.ndarray, active: np.ndarray) -> np.ndarray:
    """Minimise m' M m / 2 + m . slack over m >= 0, for an M that may be singular.

    The ridge leaves each row violated in proportion to its multiplier, which is large where many rows are
    active one after another. Centring the ridge on the last solution takes that bias out.
    """
    ridged, sizes = matrix / np.outer(norms, norms) + RIDGE * np.eye(len(slack)), np.zeros(len(slack))
    for _ in range(4):
        centre, sizes = sizes, nonnegative(ridged, slack / norms - RIDGE * sizes, active)
        active = sizes > 0
        # A large bias is that of rows that no step can meet.
        if not FEASIBLE / 10 < (RIDGE * norms * (sizes - centre)).max() < 0.1:
            break
    return sizes / norms


def nonnegative(matrix: np.ndarray, vector: np.ndarray, positive: np.ndarray) -> np.ndarray:
    """Minimise m' M m / 2 + m . vector over m >= 0, given a guess at which entries are `positive`.

    SciPy's solver cannot start from a guess. So those entries are put first in M = R' R and left free, which
    leaves it only the corner of R that belongs to the others. Any that come out negative join those.
    """
    from scipy.linalg import cholesky, solve_triangular
    from scipy.optimize import nnls

    while True:
        order, count = np.argsort(~positive, kind="stable"), int(positive.sum())
        root = cholesky(matrix[order][:, order], overwrite_a=True)
        target, sizes = solve_triangular(root, -vector[order], trans="T"), np.zeros(len(vector))
        if count < len(vector):
            sizes[order[count:]] = nnls(root[count:, count:], target[count:], maxiter=20 * len(vector))[0]
        if count:
            left = target[:count] - root[:count, count:] @ sizes[order[count:]]
            sizes[order[:count]] = solve_triangular(root[:count, :count], left)
        if sizes.min() >= 0:
            return sizes
        positive = positive & (sizes > 0)
