"""First guesses that go round an obstacle.

Inside a solid the distance points to the nearest surface, which for a link that sweeps through it is
backwards at first and forwards later. Descent cannot cure that, so a way round is looked for first: the
joints are shifted by a random amount while they collide, with smooth ramps before and after.
"""

from collections.abc import Callable, Sequence

import numpy as np

from ..control.overshoot import state_limits
from ..control.problem import Problem
from ..control.solve import fit_controls
from ..systems.taylor import Expansion
from .avoidance import Apart
from .sweeping import positions_at

CANDIDATES, FULL_CHECKS = 3000, 200

Admissible = Callable[[np.ndarray], np.ndarray]
"""Tells which joint positions, shape (..., n), a way round may use."""


def _plateau(places: np.ndarray, corners: np.ndarray) -> np.ndarray:
    """Rise from 0 to 1 between the first two corners, shape (..., 4), and fall between the last two."""
    first, second, third, fourth = np.moveaxis(corners[..., None], -2, 0)
    ramps = (places - first) / (second - first + 1e-9), (fourth - places) / (fourth - third + 1e-9)
    height = np.clip(np.minimum(*ramps), 0, 1)
    return height**2 * (3 - 2 * height)


def escape(
    problem: Problem,
    apart: Apart,
    at: Expansion,
    held: Sequence[float],
    seed: int,
    admissible: Admissible | None,
) -> Expansion | None:
    """Return points near a motion that are clear, and unchanged at the `held` times, if any are found."""
    rng, places, nodes = np.random.default_rng(seed), apart.places(at), np.arange(at.grid.steps + 1.0)
    fixed = np.array([0, *(time / at.grid.step[0, 0] for time in held), at.grid.steps])
    path, shift = positions_at(at, places), np.zeros((len(nodes), at.system.position_count))
    for _ in range(8):
        depths = (apart.clearances - apart.pairs.table(path, apart.clearances)).max(1)
        if (depths <= 0).all():
            return shifted(problem, at.points, shift)
        first = int(np.argmax(depths > 0))
        last = first + int(np.argmax(np.append(depths[first:], 0) <= 0)) - 1
        ends = fixed[fixed < places[first]].max(), fixed[fixed >= places[first]].min()
        if places[last] >= ends[1]:
            return None
        corners, amounts = _candidates(
            problem, at, shift, rng, (ends[0], places[first], places[last], ends[1])
        )
        found = _first_clear(apart, places, path, depths, (first, last), corners, amounts, admissible)
        if found is None:
            return None
        path = path + _plateau(places, corners[found])[:, None] * amounts[found]
        shift += _plateau(nodes, corners[found])[:, None] * amounts[found]
    return None


def _candidates(
    problem: Problem, at: Expansion, shift: np.ndarray, rng: np.random.Generator, span: tuple[float, ...]
) -> tuple[np.ndarray, np.ndarray]:
    """Return random plateaus' corners and heights, the gentlest first, and last those past a limit."""
    count, (start, first, last, end) = at.system.position_count, span
    inner = rng.uniform(0, 0.6, (2, CANDIDATES)) ** 2
    second, third = first - inner[0] * (first - start), last + inner[1] * (end - last)
    outer = np.minimum(rng.uniform(0.2, 1.5, (2, CANDIDATES)), 1)
    corners = np.array(
        [second - outer[0] * (second - start), second, third, third + outer[1] * (end - third)]
    ).T
    sizes = np.exp(rng.uniform(np.log(0.01), np.log(2.0), (CANDIDATES, 1)))
    amounts = sizes * rng.standard_normal((CANDIDATES, count))
    nodes = np.unique(np.linspace(0, at.grid.steps, 40).round().astype(int))
    change = _plateau(nodes, corners)[..., None] * amounts[:, None]
    change = np.concatenate([change, np.gradient(change, at.grid.times[0, nodes], axis=1)], -1)
    states = at.points[0, nodes, : 2 * count] + np.pad(shift[nodes], ((0, 0), (0, count))) + change
    excess = states - np.clip(states, *state_limits(problem)[:, : 2 * count])
    order = np.argsort(((change**2 + 100 * excess**2) / at.scales[: 2 * count] ** 2).sum((1, 2)))
    return corners[order], amounts[order]


def _first_clear(
    apart: Apart,
    places: np.ndarray,
    path: np.ndarray,
    depths: np.ndarray,
    stretch: tuple[int, int],
    corners: np.ndarray,
    amounts: np.ndarray,
    admissible: Admissible | None,
) -> int | None:
    """Return the first candidate that clears a stretch of samples and spoils no other."""
    needed = np.flatnonzero((depths <= 0) | (np.arange(len(places)) <= stretch[1]))
    probes, checks = np.unique(np.linspace(*stretch, 4).astype(int)).tolist(), 0

    def clear(candidates: np.ndarray, samples: np.ndarray) -> np.ndarray:
        moved = (
            path[samples]
            + _plateau(places[samples], corners[candidates])[..., None] * amounts[candidates, None]
        )
        gaps = apart.pairs.table(moved.reshape(-1, path.shape[1]), apart.clearances) - apart.clearances
        return (gaps.min(1).reshape(moved.shape[:2]) >= 0) & (admissible(moved) if admissible else True)

    for batch in np.array_split(np.arange(len(amounts)), 30):
        for probe in dict.fromkeys(probes[::-1]):
            batch = batch[clear(batch, np.array([probe]))[:, 0]] if len(batch) else batch
        while len(batch):
            verdicts = clear(batch[:1], needed)[0]
            if verdicts.all():
                return int(batch[0])
            if (checks := checks + 1) == FULL_CHECKS:
                return None
            # Where one candidate fails, those like it do too.
            probes.append(int(np.percentile(needed[~verdicts], 50, method="nearest")))
            batch = batch[1:][clear(batch, np.array(probes[-1:]))[1:, 0]]
    return None


def shifted(problem: Problem, points: np.ndarray, shift: np.ndarray) -> Expansion:
    """Move the positions, and with them their derivatives and the controls."""
    system, times = problem.system, problem.grid.times[0]
    levels = [shift]
    while len(levels) * system.position_count < system.state_size:
        levels.append(np.gradient(levels[-1], times, axis=0))
    states = points[0, :, : system.state_size]
    before, after = (
        fit_controls(system, each, np.gradient(each, times, axis=0), times)
        for each in (states, states + np.hstack(levels))
    )
    points = points + np.hstack([*levels, after - before])
    return problem.expand(np.where(problem.lower == problem.upper, problem.lower, points))
