"""Judging fits by their re-solved error: whether one explains the motion, and which of two is better."""

import numpy as np

from ..costs import Basis
from ..systems.scaling import kinds, pooled
from .fitting import Fit

NEAR_ENOUGH, CURVE_NEAR_ENOUGH = 3e-3, 3e-4
"""A smooth error below this share of the spread is put down to the time steps, not to the cost. A free
reference is there only to follow the motion, so its positions are held to the smaller one."""

LEAST_GAIN, HELD_OUT_GAIN = 0.85, 0.99
"""A richer family must also shrink the RMS error to this share; or the held-out error, if there is one."""

CLOSE = 0.01
"""A cost about a goal or a line that comes within this share of the spread gives way only to one that halves
its error, and never to a free reference."""

SLOW = Basis(3, 11)
"""What a richer cost could take from the error of one without a spline lies mostly in these curves."""


def _criterion(found: Fit, misfits: np.ndarray, columns: slice, unknowns: int) -> float:
    projection = found.task.projection
    counts = np.minimum(projection.samples.counts, projection.expansion.grid.steps + 1)[:, columns]
    return float(np.sum(counts * np.log(misfits)) + unknowns * np.log(counts.sum()))


def score(found: Fit) -> float:
    """Return the Bayesian information criterion of the re-solved error, over each kind of record."""
    system, recorded = found.task.system, found.task.projection.samples.counts > 0
    misfits = pooled(found.refined.mean_squares, kinds(system, system.names), recorded)
    return _criterion(found, misfits + (CURVE_NEAR_ENOUGH / 2) ** 2, slice(None), found.features.size)


def position_score(found: Fit) -> float:
    """Return the criterion on positions alone, counting the fitted ends: it compares across systems."""
    system, scales = found.task.system, found.task.projection.expansion.scales
    unknowns = found.features.size + len(found.task.demonstrations) * system.state_size * (
        2 - found.task.free_end
    )
    return _criterion(
        found,
        np.array(found.error**2 + (CURVE_NEAR_ENOUGH * scales[0]) ** 2),
        slice(system.position_count),
        unknowns,
    )


def explains(found: Fit) -> bool:
    """Tell whether the motion is imitated about as well as any motion of the model could follow it."""
    projection, system = found.task.projection, found.task.system
    tests = [(slice(system.position_count), NEAR_ENOUGH)]
    if found.family.follows_a_curve:
        tests = [
            (slice(system.position_count), CURVE_NEAR_ENOUGH),
            (slice(system.state_size, None), NEAR_ENOUGH),
        ]
    for part, slack in tests:
        misfit, best, noise = (
            each[:, part].mean()
            for each in (found.refined.mean_squares, projection.mean_squares, projection.noise)
        )
        chance = 2 / np.sqrt(1 + projection.samples.counts[:, part].sum())
        if misfit > max(1.15 * best, noise * (1 + chance)) + slack**2:
            return misfit < 4 * max(best, noise) and not found.family.follows_a_curve and _is_jitter(found)
    return True


def _gaps(found: Fit, basis: Basis) -> np.ndarray:
    """Return the part in a basis of the scaled gaps from the mimics to the projected demonstrations."""
    at = found.task.projection.expansion
    curves = np.linalg.qr(basis(np.linspace(0, 1, at.grid.steps + 1)))[0]
    gaps = (at.points - found.refined.solution.points) / at.scales
    gaps[:, -1, at.system.state_size :] = gaps[:, -2, at.system.state_size :]
    return curves @ (curves.T @ gaps)


def _is_jitter(found: Fit) -> bool:
    """Tell whether the error has no more of a slow part than noise has, as when glitches make most of it."""
    count, samples = found.task.system.position_count, found.task.projection.samples.counts[:, 0].mean()
    slow, misfit = np.mean(_gaps(found, SLOW)[..., :count] ** 2), found.refined.mean_squares[:, :count].mean()
    return bool(samples > 4 * SLOW.size and slow < 1.5 * SLOW.size / samples * misfit + NEAR_ENOUGH**2)


def promises(found: Fit, reference: Basis) -> bool:
    """Tell whether a finer reference could earn its place. It moves all mimics alike, within its basis."""
    system, projection = found.task.system, found.task.projection
    gaps = _gaps(found, reference)
    shared = gaps.mean(0) ** 2 - (gaps.var(0, ddof=1) / len(gaps) if found.held_out_error else 0)
    excess = np.maximum(found.refined.mean_squares - projection.noise, 0).mean(0)
    parts = [slice(system.position_count)] + [slice(system.state_size, None)] * bool(
        projection.samples.counts[:, -1].all()
    )
    least = (1 - (HELD_OUT_GAIN if found.held_out_error else LEAST_GAIN) ** 2) / 2
    return any(shared[:, part].mean() > least * excess[part].mean() for part in parts)


def within(found: Fit | None, share: float) -> bool:
    """Tell whether a fit's error is below this share of the positions' spread."""
    return found is not None and found.error < share * found.task.projection.expansion.scales[0]


def is_close(found: Fit | None) -> bool:
    return found is not None and not found.family.follows_a_curve and within(found, CLOSE)


def has_little_to_gain(found: Fit) -> bool:
    """Tell whether the model, or demonstrations that differ, explain the error, and not the curve."""
    projection = found.task.projection
    least = np.sqrt(np.mean(projection.position_errors(projection.mean_squares) ** 2))
    return found.error < 1.3 * least or len(found.task.demonstrations) > 2


def better(found: Fit, best: Fit) -> bool:
    """Tell whether a later family earns its place: by the criterion, and on the error beyond the noise."""
    if is_close(best):
        return found.error < best.error / 2
    if found.held_out_error and best.held_out_error and not explains(found):
        return found.held_out_error < HELD_OUT_GAIN * best.held_out_error
    if found.task is not best.task:
        return found.error <= (LEAST_GAIN if found.features.size >= best.features.size else 1.0) * best.error
    excess, before = (
        np.maximum(each.refined.mean_squares - each.task.projection.noise, 0).mean() for each in (found, best)
    )
    earns = excess <= LEAST_GAIN**2 * before or found.features.size <= best.features.size or explains(found)
    return earns and score(found) < score(best)
