"""The gains of a cost about its plan, as far as a loop of some bandwidth can apply them."""

import numpy as np

from ..control.riccati import Riccati
from ..errors import SolveError
from .reference import Reference
from .timing import Timing

DECAY, UNDERACTUATED_DECAY = 10.0, 0.5
"""The least rate, in 1/s, at which errors die away at rest. Asking much of a passive joint takes torques that
saturate, which shrinks the region that it can be caught from."""

ROUNDS = 12


class Gains:
    """A linear-quadratic regulator about the plan and the rest after it.

    A goal that is pinned would take gains without bound at the end. In its place stands the value function
    of the rest: that of the cost's last step, stiffened until all errors decay at a rate a. To be `firm` is
    to add the running cost a dx' P dx, which does the same along the whole plan.

    With steps of h seconds, the loop's crossovers are the eigenvalues of R^-1 B' P B / h. In the directions
    where they pass the bandwidth, the control's weight R is raised until they do not.

    Attributes:
        hessians, values, matrices: the weights H_k so changed, P_k, and the unscaled K_k, for k = 0..N.
        limited: whether the bandwidth changed anything.
    """

    def __init__(self, reference: Reference, bandwidth: float, decay: float | None, *, firm: bool) -> None:
        self._reference, system, step = reference, reference.system, reference.step
        size, passive = system.state_size, system.control_size < system.position_count
        asked = decay or (UNDERACTUATED_DECAY if passive else min(DECAY, 0.3 / step))
        decay = min(asked, bandwidth / (6 * max(size / system.position_count - 1, 1)))
        weights, inputs, self.limited = (
            reference.hessians.copy(),
            reference.jacobians[..., size:],
            decay < asked,
        )
        for _ in range(ROUNDS):
            self._sweep(weights, decay, firm=firm)
            later = np.concatenate([self.values[1:], self.values[-1:]])
            root = np.linalg.cholesky(weights[:, size:, size:])
            whitened = np.linalg.solve(root, inputs.mT)
            ratios, directions = np.linalg.eigh(whitened @ later @ whitened.mT / (bandwidth * step))
            # No gain of a held control crosses over much beyond 1 / h.
            if bandwidth * step > 2 or ratios.max() <= 1:
                break
            directions, self.limited = root @ directions, True
            weights[:, size:, size:] += (
                directions * np.maximum(1.5 * ratios - 1, 0)[:, None]
            ) @ directions.mT

    def _sweep(self, weights: np.ndarray, decay: float, *, firm: bool) -> None:
        reference, size = self._reference, self._reference.system.state_size
        self.hessians = weights.copy()
        ending, gain = reference.final_hessian, np.zeros((reference.system.control_size, size))
        if reference.holds:
            ending, gain = _stationary(np.exp(decay * reference.step) * reference.jacobians[-1], weights[-1])
            self.hessians[slice(None) if firm else -1, :size, :size] += 2 * decay * reference.step * ending
        stages = self.hessians.copy()
        stages[-1, :size, :size] = ending
        sweep = Riccati(reference.jacobians[None, :-1], stages[None], np.zeros((1, *stages.shape[:2]), bool))
        self.values = sweep.values[0]
        self.matrices = reference.unscaled(np.concatenate([sweep.gains[0], gain[None]]))

    def stable(self, timing: Timing) -> bool:
        """Tell whether the rest is held by a loop of this timing.

        With a latency of (m + f) periods T, the held control changes inside a period:

            x+ = e^(A T) x + G((1 - f) T) u_(-m) + (G(T) - G((1 - f) T)) u_(-m-1),
            G(s) = int_0^s e^(A t) B dt.
        """
        from scipy.linalg import expm

        reference, period = self._reference, timing.longest_period
        if not reference.holds:
            return True
        size, inputs = reference.system.state_size, reference.system.control_size
        slopes = reference.system.linearize(reference.points[-1:], np.array([reference.duration]))[1][0]
        cycles, share = divmod(timing.longest_latency / period, 1)
        whole, part = (
            expm(np.pad(slopes, ((0, inputs), (0, 0))) * period * s)[:size] for s in (1, 1 - share)
        )
        # The map from (x, u_-1, ..., u_(-m-1)) to (x, u_0, ..., u_(-m-1)), and from that to the next.
        width = size + inputs * (int(cycles) + 1)
        acting = np.insert(
            np.eye(width), [size] * inputs, np.pad(self.matrices[-1], ((0, 0), (0, width - size))), 0
        )
        moved = whole[:, :size] @ acting[:size]
        moved += np.hstack([part[:, size:], (whole - part)[:, size:]]) @ acting[-2 * inputs :]
        loop = np.vstack([moved, acting[size:-inputs]])
        return bool(np.isfinite(loop).all() and np.abs(np.linalg.eigvals(loop)).max() < 1)


def _stationary(jacobian: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return P and K of an endless horizon. Stabilising dynamics that grow faster gives a least decay."""
    from scipy.linalg import solve_discrete_are

    size, unit = len(jacobian), np.trace(weights)
    weights = (weights + weights.T) / (2 * unit)
    try:
        value = solve_discrete_are(
            jacobian[:, :size],
            jacobian[:, size:],
            weights[:size, :size],
            weights[size:, size:],
            s=weights[:size, size:],
        )
    except (np.linalg.LinAlgError, ValueError):
        raise SolveError(
            "No gains make the errors at the goal die away so fast. Give a lower `decay`."
        ) from None
    total = weights + jacobian.T @ value @ jacobian
    return unit * value, -np.linalg.solve(total[size:, size:], total[size:, :size])
