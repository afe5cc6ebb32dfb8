"""Inverse LQR: the quadratic cost for which observed states and controls are stationary.

Along an optimal motion, with costates l_k,

    R u_k + r + B_k' l_(k+1) = 0,    l_k = Q x_k + q + A_k' l_(k+1).

These equations are homogeneous and linear in the cost. Eliminating the costates leaves M w = 0, whose
solutions are the costs that explain the data. It is solved by least squares over the positive semidefinite
costs of one scale.
"""

import contextlib
import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from ..control.lqr import Regulator, lqr, step_matrices
from ..control.riccati import Riccati
from ..costs import Feature
from ..costs.families import Family, Scales, product
from ..errors import InputError, SolveError
from ..systems import System
from .cone import FLOOR, Cone
from .fit import Candidate, Fit
from .motion_planner import neutral_weights, posed
from .roles import Roles

EXACT = 1e-9
"""A singular value of M below this share of the largest is zero."""

ALIKE = 3.0
"""A cost whose residual is within this factor of the least explains the data as well."""


@dataclass(frozen=True, eq=False)
class Stationary:
    """The weights that are most nearly stationary, and among equals the nearest to the plain ones.

    Attributes:
        residual: |M w| over the size of its terms: 0 for an optimal expert, near 1 for a random one.
        open: directions, as columns, in which w can move at the same scale and explain the data as well.
    """

    weights: np.ndarray
    residual: float
    open: np.ndarray


def most_stationary(
    jacobians: np.ndarray,
    gradients: np.ndarray,
    pinned: np.ndarray,
    cone: Cone,
    plain: np.ndarray,
    scale: np.ndarray,
) -> Stationary:
    """Minimise |M w| within the cone, at scale . w = scale . plain.

    Args:
        jacobians, pinned: as for `Riccati`.
        gradients: of each step's cost for each unit weight, shape (D, N + 1, n_z, P).
    """
    size = len(plain)
    # With unit Hessians the sweep projects the gradients onto the motions that obey the dynamics.
    sweep = Riccati(jacobians, np.eye(pinned.shape[-1]) + np.zeros((*pinned.shape, 1)), pinned)
    leak = sweep.minimisers(gradients) * (sweep.penalty * pinned)[..., None]
    matrix = sweep.minimisers(gradients + leak).reshape(-1, size)
    root = np.linalg.qr(np.vstack([matrix, np.zeros((size, size))]), mode="r")
    _, values, vectors = np.linalg.svd(root)
    equal = (scale[None], np.array([scale @ plain]))
    weights, exact = None, vectors[values <= EXACT * values[0]].T
    if exact.size and np.linalg.norm(scale @ exact) > 1e-6 * np.linalg.norm(scale):
        with contextlib.suppress(SolveError):  # if no exact solution is positive semidefinite
            nearest = cone.within(exact).minimise(
                np.eye(exact.shape[1]), -plain @ exact, equal=(equal[0] @ exact, equal[1])
            )
            weights = exact @ nearest[0]
    if weights is None:
        # In y = (S + least) V' w the least squares are well conditioned. The pull to the plain weights is
        # as strong as the residual that no cost explains, so it decides only what the data do not.
        least = (
            max(values[values > EXACT * values[0]].min(initial=np.inf) * 0.1, EXACT * values[0])
            if values[0]
            else 1.0
        )
        sizes = np.hypot(values, least)
        basis = vectors.T / sizes
        basis /= np.linalg.norm(scale @ basis)
        pull = least**2 * (plain @ basis) / np.linalg.norm(basis[:, 0] * sizes[0]) ** 2
        weights = (
            basis @ cone.within(basis).minimise(np.eye(size), -pull, equal=(equal[0] @ basis, equal[1]))[0]
        )
    misfit = np.linalg.norm(root @ weights)
    across = np.linalg.svd(scale[None])[2][1:].T
    _, values_across, directions = np.linalg.svd(root @ across)
    limit = max(ALIKE * misfit / np.linalg.norm(weights), EXACT * values[0])
    terms = np.linalg.norm(np.linalg.norm(root, axis=0) * weights)
    return Stationary(
        weights, float(misfit / (terms + 1e-300)), across @ directions[values_across <= limit].T
    )


@dataclass(frozen=True, eq=False)
class QuadraticCost:
    """The terms that `lqr` takes, scaled so that the mean of R's diagonal is one.

    Attributes:
        regulator: the optimal policy of this cost.
        freedom: in how many directions, beside its scale, the cost can change and explain the data as well.
            Costs that differ by a potential have one policy, so this is rarely zero.
        policy_determined: whether all those costs have one policy. If not, add motions from other starts.
    """

    Q: np.ndarray
    R: np.ndarray
    q: np.ndarray
    r: np.ndarray
    final_Q: np.ndarray
    final_q: np.ndarray
    regulator: Regulator
    residual: float
    freedom: int
    policy_determined: bool


def _aligned(
    states: Sequence[ArrayLike], controls: Sequence[ArrayLike], longest: int, size: int, inputs: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the points (x_k, u_k) of motions that end together, and a mask of the nodes that each has."""
    points = np.zeros((len(controls), longest + 1, size + inputs))
    seen = np.zeros(points.shape[:2], bool)
    for index, (x, u) in enumerate(
        zip(map(np.atleast_2d, states), map(np.atleast_2d, controls), strict=True)
    ):
        if (x.shape, u.shape[1:]) != ((len(u) + 1, size), (inputs,)) or not np.isfinite(x.sum() + u.sum()):
            raise InputError(
                f"Give each motion finite states of shape (K + 1, {size}), and controls (K, {inputs})."
            )
        points[index, -len(x) :], seen[index, -len(x) :] = np.hstack([x, np.pad(u, ((0, 1), (0, 0)))]), True
    return points, seen


def inverse_lqr(
    A: ArrayLike, B: ArrayLike, states: Sequence[ArrayLike], controls: Sequence[ArrayLike]
) -> QuadraticCost:
    """Recover a constant quadratic cost, with a terminal one, from optimal motions of x+ = A_k x + B_k u.

    All motions end at step N, the length of the longest. Short ones matter: long motions have settled by
    their end, and say little of the terminal cost. One of a single step is a pair (x_(N-1), u_(N-1)).

    Args:
        states, controls: for each motion, arrays of shape (K + 1, n_x) and (K, n_u).
    """
    if not len(controls) or len(states) != len(controls):
        raise InputError("Give the states and the controls of one motion or more.")
    jacobians = step_matrices(A, B, max(len(np.atleast_1d(each)) for each in controls))
    steps, size, inputs = *jacobians.shape[:2], jacobians.shape[2] - jacobians.shape[1]
    points, seen = _aligned(states, controls, steps, size, inputs)
    spreads = [np.sqrt(np.mean(each**2)) or 1.0 for each in np.hsplit(points[seen], [size])]
    scales = np.repeat(spreads, [size, inputs])
    points /= scales
    # Three quadratic forms, each with the unit weights of its matrix and then those of its vector.
    running, last, on_x, on_u = slice(None, -1), slice(-1, None), slice(None, size), slice(size, None)
    sides = (size, inputs, size)
    ends = np.cumsum([side * (side + 3) // 2 for side in sides])
    matrices, vectors, gradients = [], [], np.zeros((*points.shape, ends[-1]))
    for side, units, (nodes, part) in zip(
        sides,
        np.split(np.eye(ends[-1]), ends[:-1]),
        ((running, on_x), (running, on_u), (last, on_x)),
        strict=True,
    ):
        matrix, (row, column) = np.zeros((side, side, ends[-1])), np.tril_indices(side)
        matrix[row, column] = matrix[column, row] = units[:-side]
        gradients[:, nodes, part] = np.tensordot(points[:, nodes, part], matrix, 1) + units[-side:]
        matrices.append(matrix)
        vectors.append(units[-side:])
    pinned = np.zeros(points.shape, bool)
    pinned[np.arange(len(points)), seen.argmax(1), :size] = True
    gradients[~seen] = 0
    plain, scale = np.sum([np.trace(each) for each in matrices], 0), np.trace(matrices[1]) / inputs
    cone = Cone(
        np.zeros((0, len(plain))),
        [matrices[0], matrices[1] - FLOOR * np.eye(inputs)[..., None] * scale, matrices[2]],
    )
    scaled = np.broadcast_to(jacobians * scales / spreads[0], (len(points), *jacobians.shape))
    found = most_stationary(scaled, gradients, pinned, cone, plain, scale)

    def terms(weights: np.ndarray) -> dict[str, np.ndarray]:
        result = {}
        for name, matrix, vector, spread in zip(
            ("Q", "R", "final_Q"), matrices, vectors, (*spreads, spreads[0]), strict=True
        ):
            result[name] = matrix @ weights * (spreads[1] / spread) ** 2
            result[name.lower()] = vector @ weights * spreads[1] ** 2 / spread
        return result

    def policy(weights: np.ndarray) -> np.ndarray:
        regulator = lqr(A, B, steps=steps, **terms(weights))
        return np.append(regulator.gains * spreads[0], regulator.offsets) / spreads[1]

    own, nudge = policy(found.weights), FLOOR / 10
    slopes = [
        np.abs(policy(found.weights + nudge * direction) - own).max() / nudge for direction in found.open.T
    ]
    return QuadraticCost(
        **terms(found.weights),
        regulator=lqr(A, B, steps=steps, **terms(found.weights)),
        residual=found.residual,
        freedom=len(slopes),
        policy_determined=bool(max(slopes, default=0) < 1e-6 + 100 * found.residual),
    )


class FullQuadratic(Family):
    """All of Q, R, q and r, and with a free end all of the terminal terms."""

    @property
    def name(self) -> str:
        return "quadratic"

    def features(
        self,
        system: System,
        scales: Scales,
        *,
        terminal_time: float | None = None,
    ) -> list[Feature]:
        forms = [
            (system.state_names, None),
            (self.signals(system)[2], None),
            (system.state_names, terminal_time),
        ]
        return [
            product(factors, scales, terminal_time=time)
            for names, time in forms[: 2 if terminal_time is None else 3]
            for factors in (*itertools.combinations_with_replacement(names, 2), *zip(names))
        ]


FURTHER_FAMILIES = (FullQuadratic(),)


def fit(candidate: Candidate) -> Fit:
    """Learn a positive semidefinite cost from the optimality conditions along each motion."""
    task, features = candidate.task, candidate.features
    at, roles = task.projection.expansion, Roles.of(features)
    plain = neutral_weights(features, at)
    problem = posed(features, plain, at, task.free_end)
    lower, upper = problem.room(at.points)
    # A limit that is touched has a multiplier of its own, so nothing is asked of the cost there.
    pinned = (problem.lower == problem.upper) | (lower > -1e-4) | (upper < 1e-4)
    scale = (roles.effort if roles.effort.any() else roles.positive) * 1.0
    found = most_stationary(at.jacobian, features.gradients(at), pinned, Cone.of(features), plain, scale)
    moved = np.linalg.norm(found.open, axis=1) > 0.05
    lines = [f"The optimality conditions hold to {found.residual:.1e} of the size of their terms."]
    if found.open.size:
        lines.append(
            f"The demonstrations cannot determine the cost: it can change in {found.open.shape[1]} "
            "directions beside its "
            "scale and explain them as well. Weights marked ? are the plainest that fit. Demonstrations "
            "from other "
            "starts settle all of these but the changes that leave every motion as it is."
        )
    evidence = {
        "residual": found.residual,
        "freedom": found.open.shape[1],
        "undetermined": [features.members[index].name for index in np.unique(features.owners[moved])],
        "lines": lines,
    }
    return candidate.solved(found.weights, evidence)
