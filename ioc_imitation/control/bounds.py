"""Linear-quadratic control within bounds: finding which of them are active, to pin those in the sweep."""

from dataclasses import dataclass, replace

import numpy as np

from .dual import Rows, row_multipliers
from .riccati import Riccati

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

    def response(self, force: np.ndarray, defects: np.ndarray) -> np.ndarray:
        """Return the step for another gradient and other defects, with the pinned entries held still."""
        return self.sweep.minimisers(force[..., None], defects[..., None])[..., 0]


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
            exact = found.multipliers * ~fixed
            for one in np.flatnonzero(~found.settled)[:, None]:
                own = loose.sweep if len(exact) == 1 else Riccati(jacobians[one], hessians[one], fixed[one])
                pushes = _dual_multipliers(own, loose.step[one], (lower[one], upper[one]), suspects[one])
                if pushes is None:
                    break
                exact[one] = pushes
            else:
                found = pinning(np.where(fixed, 1.0, np.sign(exact)), np.where(fixed, multipliers, exact))
                excess = np.maximum(lower - found.step, found.step - upper).max((1, 2))
                return replace(found, settled=found.sweep.convex & (excess < 1e-4))
    return found


def _beyond(step: np.ndarray, bounds: tuple[np.ndarray, np.ndarray]) -> np.ndarray:
    """Return 1 above the upper bound, -1 below the lower, and 0 between."""
    return (step > bounds[1] + SLACK) * 1.0 - (step < bounds[0] - SLACK)


def _dual_multipliers(
    sweep: Riccati, free: np.ndarray, bounds: tuple[np.ndarray, np.ndarray], sides: np.ndarray
) -> np.ndarray | None:
    """Return the multipliers of one motion's bounds, given a guess at the `sides` that are active."""
    rows = Rows.of_bounds(*bounds)
    multipliers = row_multipliers(sweep, free, rows, -(rows.slopes @ sides.ravel()), most=800, rounds=10)
    return None if multipliers is None else rows.force(multipliers, free.shape)
