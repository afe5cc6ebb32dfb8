"""Linear-quadratic control within bounds: finding which of them are active, to pin those in the sweep."""

from dataclasses import dataclass, replace

import numpy as np

from .riccati import Riccati

MOST_CANDIDATES = 800
"""The dual problem is dense in the bounds that might be active. With more of them than this it is not tried.
"""

SLACK = 1e-9


@dataclass(frozen=True, eq=False)
class BoundedStep:
    """The minimiser of a linear-quadratic problem within bounds.

    Attributes:
        multipliers: of the bounds, positive on an upper one and negative on a lower one.
        sweep: the sweep with the active bounds pinned.
        settled: for each motion, whether the set of active bounds stopped changing.
    """

    step: np.ndarray
    costates: np.ndarray
    multipliers: np.ndarray
    sweep: Riccati
    settled: np.ndarray


def solve_bounded(
    jacobians: np.ndarray,
    hessians: np.ndarray,
    gradient: np.ndarray,
    defects: np.ndarray | None,
    bounds: tuple[np.ndarray, np.ndarray],
    multipliers: np.ndarray,
    sweep: Riccati | None = None,
) -> BoundedStep:
    """Solve with lower <= d <= upper, by pinning the bounds that push and releasing those that pull.

    `multipliers` is a guess, which names the bounds to try first. `sweep` is reused where it pins the
    same entries. The result means nothing for a motion on which its sweep is not convex.
    """
    lower, upper = bounds
    fixed, known = lower == upper, [] if sweep is None else [sweep]

    def pinning(side: np.ndarray, guess: np.ndarray) -> BoundedStep:
        """Solve with the upper bounds pinned where side is 1, and the lower ones where it is -1."""
        active = side != 0
        own = next((each for each in known if np.array_equal(active, each.pinned)), None)
        own = own or Riccati(jacobians, hessians, active)
        target, usable = np.where(side > 0, upper, np.where(side < 0, lower, 0.0)), own.convex[:, None, None]
        with np.errstate(all="ignore"):
            linear = gradient + guess * active - own.penalty * target
            parts = own.solve(linear[..., None], None if defects is None else defects[..., None])
            step, costates = (np.where(usable, part[..., 0], 0.0) for part in parts)
        pushes = (guess + own.penalty * (step - target)) * (active & usable)
        wrong = (~fixed & (side * pushes < 0)) | (~active & (_beyond(step, bounds) != 0))
        return BoundedStep(step, costates, pushes * ~wrong, own, ~wrong.any((1, 2)))

    side, guess = np.where(fixed, 1.0, np.sign(multipliers)), multipliers
    suspects = side
    for attempt in range(12):
        found = pinning(side, guess)
        if found.settled.all() or not found.sweep.convex.all():
            break
        guess = found.multipliers
        side = np.where(fixed, 1.0, np.where(side != 0, np.sign(guess), _beyond(found.step, bounds)))
        suspects = np.where(side != 0, side, suspects)
        # Switching all at once can cycle where bounds on states meet. The dual problem cannot.
        if attempt == 1 and (loose := pinning(fixed * 1.0, multipliers)).sweep.convex.all():
            exact = _dual_multipliers(loose, bounds, suspects * ~fixed)
            if exact is not None:
                found = pinning(np.where(fixed, 1.0, np.sign(exact)), np.where(fixed, multipliers, exact))
                excess = np.maximum(lower - found.step, found.step - upper).max((1, 2))
                return replace(found, settled=found.sweep.convex & (excess < 1e-4))
    return found


def _beyond(step: np.ndarray, bounds: tuple[np.ndarray, np.ndarray]) -> np.ndarray:
    """Return 1 above the upper bound, -1 below the lower, and 0 between."""
    return (step > bounds[1] + SLACK) * 1.0 - (step < bounds[0] - SLACK)


def _dual_multipliers(
    loose: BoundedStep, bounds: tuple[np.ndarray, np.ndarray], sides: np.ndarray
) -> np.ndarray | None:
    """Return the bounds' multipliers, from the solution without them and a guess at which may be active.

    With E picking those entries and M = E H^-1 E', the multipliers m >= 0 minimise m' M m / 2 - m . excess.
    """
    from scipy.linalg import cholesky, solve_triangular
    from scipy.optimize import nnls

    free, sides = ~loose.sweep.pinned, sides.copy()
    for _ in range(10):
        places = [np.nonzero(own) for own in sides]
        width = max(len(nodes) for nodes, _ in places)
        if width > MOST_CANDIDATES or width * sides.size > 3e7:
            return None
        pushes = np.zeros((*sides.shape, width))
        for motion, place in enumerate(places):
            pushes[motion, place[0], place[1], np.arange(len(place[0]))] = sides[motion][place]
        responses = loose.sweep.minimisers(pushes)
        step, multipliers = loose.step.copy(), np.zeros(sides.shape)
        for motion, place in enumerate(places):
            if count := len(place[0]):
                sign, own = sides[motion][place], responses[motion, ..., :count]
                excess = sign * (
                    step[motion][place]
                    - np.where(sign > 0, bounds[1][motion][place], bounds[0][motion][place])
                )
                matrix = -sign[:, None] * own[place]
                try:
                    root = cholesky(
                        matrix + np.diag(1e-9 * matrix.diagonal() + 1 / loose.sweep.penalty[motion, 0])
                    )
                    sizes = nnls(root, solve_triangular(root, excess, trans="T"), maxiter=10 * count)[0]
                except (np.linalg.LinAlgError, RuntimeError, ValueError):
                    return None
                step[motion] += own @ sizes
                multipliers[motion][place] = sign * sizes
        beyond = _beyond(step, bounds) * free * (multipliers == 0)
        if ((beyond == 0) | (beyond == sides)).all():
            return multipliers
        sides = np.where(beyond != 0, beyond, sides)
    return None
