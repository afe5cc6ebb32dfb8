"""The triangle program over the weights alone: Riccati sweeps for v and rv, Newton steps, detours as cuts.

eps(w) is convex. With d the step to the optimum,

    d eps / d w_i = -g_i . d - d' H_i d / 2,        Hessian_ij = (g_i + H_i d)' H^-1 (g_j + H_j d).

Where strictness is tightest, the cheapest detour d through that step gives d' H(w) d / 2 >= |dx_k|^2, a
cut that is linear in w. The objective and the strictness are both homogeneous in w, so rescaling makes
any trial feasible and a line search on their ratio keeps every iterate strict.

A start that is no minimum is made one by a proximal term, whose weight is priced until it is gone. The
unknown is y = (w, s, proximal weight).
"""

from dataclasses import dataclass

import numpy as np

from ...control.riccati import inner
from ...errors import SolveError
from .cone_step import cone_step
from .program import Certificate, Program, TriangleResult
from .regulariser import Regulariser, strength

MOST_CUTS = 24
"""For each sweep."""

MOST_ITERATIONS, PROXIMAL_ITERATIONS = 40, 14


@dataclass(frozen=True, eq=False)
class _Iterate:
    """A strict point y, and the certificate of `factor` times it."""

    point: np.ndarray
    certificate: Certificate
    factor: float

    @property
    def eps(self) -> float:
        return float(self.certificate.eps.mean() / self.factor)


def solve_structured(
    program: Program,
    regulariser: Regulariser,
    share: float,
    fixed_strength: float | None = None,
    tolerance: float = 2e-3,
) -> TriangleResult:
    """Solve at a fixed lambda, or at the one that makes the regulariser worth `share` of eps."""
    # The proximal term also counts against rivals, so that a start that loses to one can be made feasible.
    cuts = [np.hstack([program.rivals, np.tile([0.0, 0.1], (len(program.rivals), 1))])]

    def evaluate(point: np.ndarray) -> _Iterate | None:
        certificate = program.certify(point[:-2], point[-1])
        if certificate is None:
            return None
        cuts.append(_cuts(program, certificate))
        factor = min(certificate.strictness, (cuts[0] @ point).min(initial=np.inf))
        return _Iterate(point / factor, certificate, factor) if factor > 0 else None

    def objective(at: _Iterate) -> float:
        return at.eps + weight * regulariser(at.point[:-1]) + price * at.point[-1]

    point = np.append(regulariser.plainest, [1.0, 0.0])
    if not regulariser.roles.linear.any() and not program.admits(point[:-2]):
        # Of a user's features, some may be concave. One that is convex by itself is the better start.
        alone = (
            np.append(row + 1e-4 * regulariser.plainest, [0.1, 0.0]) for row in np.diag(regulariser.plainest)
        )
        point = next((each for each in alone if program.admits(each[:-2])), point)
    while (current := evaluate(point)) is None:
        point[-1] = max(4 * point[-1], 0.25)
        if point[-1] > 1e8:
            raise SolveError("The features are not finite along the demonstrations. Check their formulas.")
    stalls = 0
    for iteration in range(1, MOST_ITERATIONS + 1):
        weight, price = fixed_strength or strength(current.eps, regulariser(current.point[:-1]), share), 0.0
        if current.point[-1]:
            if iteration > PROXIMAL_ITERATIONS:
                raise SolveError(
                    "No cost of this family has the demonstrations as strict minima. Try a richer family."
                )
            price = 2.0**iteration * objective(current) / current.point[-1]
        value = objective(current)
        target, predicted = _newton_step(program, regulariser, current, np.vstack(cuts), weight, price, value)
        if not current.point[-1] and (predicted > (1 - tolerance) * value or stalls == 8):
            break
        for length in (1.0, 0.5, 0.2, 0.05, 0.01, 0.001):
            trial = evaluate(current.point + length * (target - current.point))
            if trial is not None and objective(trial) < value:
                current = trial
            if trial is not None and (trial is current or length <= 0.2):
                break
        stalls = stalls + 1 if objective(current) > (1 - tolerance / 10) * value else 0
    return TriangleResult(
        current.point[:-2],
        current.eps,
        objective(current),
        weight,
        iteration,
        program.stray(current.certificate),
    )


def _cuts(program: Program, certificate: Certificate) -> np.ndarray:
    """Return rows c with c . y >= 1, from the widest directions at the steps where the tube is widest."""
    widths, size = certificate.widths, program.jacobians.shape[2]
    padded = np.pad(widths, ((0, 0), (1, 1)))
    peaks = (widths >= padded[:, :-2]) & (widths >= padded[:, 2:]) & (widths > 0.4 * widths.max())
    places = np.argwhere(peaks)[np.argsort(-widths[peaks])[:MOST_CUTS]]
    values, vectors = np.linalg.eigh(certificate.covariances[tuple(places.T)])
    order = np.argsort(-values, axis=None)[:MOST_CUTS]
    peak, direction = np.unravel_index(order[values.flat[order] > 0.4 * widths.max()], values.shape)
    motions, nodes = places[peak].T
    columns = np.array([np.sum(motions[:index] == motion) for index, motion in enumerate(motions)])
    pushes = np.zeros((*program.pinned.shape, columns.max() + 1))
    pushes[motions, nodes, :size, columns] = vectors[peak, :, direction]
    detours = (
        certificate.sweep.minimisers(pushes)[motions, :, :, columns] / values[peak, direction, None, None]
    )
    rows = np.zeros((len(detours), program.features.size + 2))
    for motion in np.unique(motions):
        rows[motions == motion, :-2] = program.detour_costs(motion, detours[motions == motion])
    rows[:, -1] = program.expansion.grid.step[motions, 0] * np.sum(detours**2, (1, 2)) / 2
    return rows


def _newton_step(
    program: Program,
    regulariser: Regulariser,
    at: _Iterate,
    cuts: np.ndarray,
    weight: float,
    price: float,
    value: float,
) -> tuple[np.ndarray, float]:
    """Minimise eps's quadratic model and the regulariser within the cuts. Return the point and its value."""
    step, count = at.certificate.optimum.step, len(program.pinned)
    extra = np.stack([np.zeros(step.shape), np.matvec(program.proximity, step)], -1)
    products = np.concatenate([program.products(step), extra], -1)
    gradient = -inner(step[..., None], products)[0] / 2
    gradient[:-2] -= inner(step[..., None], program.gradients)[0]
    products[..., :-2] += program.gradients
    hessian = -inner(products, at.certificate.optimum.sweep.minimisers(products)) * at.factor / count
    eigenvalues, eigenvectors = np.linalg.eigh((hessian + hessian.T) / 2)
    hessian = (eigenvectors * np.maximum(eigenvalues, 0)) @ eigenvectors.T
    unit = at.point[:-2][regulariser.roles.positive].mean() + at.point[-1]
    cuts = cuts[(cuts @ at.point < 30) | (np.arange(len(cuts)) < len(program.rivals))]
    linear = (gradient / count + np.append(weight * regulariser.price, price)) * unit / value
    change = unit * cone_step(
        hessian * unit**2 / value, linear, weight * unit / value, regulariser, cuts * unit, at.point / unit
    )
    target = at.point + change
    target[:-2][regulariser.roles.positive] = np.maximum(target[:-2][regulariser.roles.positive], 0)
    target[-1] *= bool(at.point[-1]) and target[-1] > 1e-6 * unit
    model = at.eps + gradient @ change / count + change @ hessian @ change / 2
    return target, float(model + weight * regulariser(target[:-1]) + price * target[-1])
