"""Apprenticeship learning (Abbeel and Ng, 2004): a mixture of optimal policies with the expert's features.

Each round guesses the cost under which the expert most outperforms the policies found so far,

    maximise t    such that    w . mu(policy) >= w . mu(expert) + t,    |w| <= 1,    w in the planner's cone,

and plans for it. The "max-margin" form solves that program. The "projection" form only moves one mixture
towards the newest policy. Once t <= epsilon, no cost in the cone finds the mixture worse than the expert by
more than epsilon |w|. And if |mu(mixture) - mu(expert)|_1 <= e, the two differ by at most e under every cost
with |w|_inf <= 1, the expert's own among them.

Where the planner has a curvature, features are whitened by it. That only widens the unit ball, so the
guarantee holds for the plain norm too.
"""

import contextlib
from dataclasses import dataclass

import numpy as np
from scipy.optimize import nnls

from ..errors import InputError, SolveError
from .fit import Candidate, Fit
from .motion_planner import MotionPlanner
from .planner import Planner, Plans

FORMS = ("max-margin", "projection")

FLATTEST = 1e-6
"""Whitening takes no direction to be flatter than this share of the steepest."""


@dataclass(frozen=True, eq=False)
class Apprentice:
    """The policies found, and their mixture: draw one by `shares` at the start, then follow it.

    Attributes:
        costs: the weights that each policy is optimal for, shape (K, P).
        mismatch: mu(mixture) - mu(expert), shape (P,).
        margin: the last t.
    """

    costs: np.ndarray
    policies: list[Plans]
    shares: np.ndarray
    mismatch: np.ndarray
    margin: float
    converged: bool

    @property
    def nearest(self) -> int:
        """The number of the single policy that is most like the expert."""
        return _nearest(self.policies)

    @property
    def weights(self) -> np.ndarray:
        return self.costs[self.nearest]

    @property
    def bound(self) -> float:
        """The most by which mixture and expert can differ under any cost with |w|_inf <= 1."""
        return float(np.abs(self.mismatch).sum())

    def draw(self, rng: np.random.Generator) -> Plans:
        return self.policies[rng.choice(len(self.shares), p=self.shares)]


def apprenticeship(
    planner: Planner,
    *,
    form: str = "max-margin",
    epsilon: float = 1e-5,
    rounds: int = 100,
    patience: int | None = None,
) -> Apprentice:
    """Add policies until the margin t is at most `epsilon`, in the units of the planner's features.

    Args:
        patience: also stop after so many rounds that bring no single policy nearer to the expert.
    """
    if form not in FORMS:
        raise InputError(f"There is no form {form!r}. Choose from: {', '.join(FORMS)}.")
    if not (epsilon > 0 and rounds >= 1):
        raise InputError("Give a positive epsilon and one round or more.")
    expert, costs = planner.experts.mean(0), [planner.neutral]
    whiten = unit = np.eye(len(expert))
    if (curvature := planner.curvature(planner.neutral)) is not None:
        values, vectors = np.linalg.eigh(curvature)
        whiten = vectors / np.sqrt(np.maximum(values / values[-1], FLATTEST))
    cone, policies = planner.cone.within(whiten), [planner.plan(planner.neutral)]
    mixed, margin, trusted = None, 1.0, 1.0
    while True:
        gaps = np.array([each.features.mean(0) - expert for each in policies])
        whitened = gaps @ whiten
        if form == "projection":
            mixed = whitened[0] if mixed is None else mixed
        # At its optimum |y| = t, in `scale`s: the program is minimise |y|^2 / 2 - t such that y . gap >= t.
        scale = (
            min(np.linalg.norm(whitened, axis=1).min(), margin if len(gaps) > 1 else np.inf) + 1e-3 * epsilon
        )
        rows = np.column_stack(
            [
                (whitened if mixed is None else mixed[None]) / scale,
                -np.ones(1 if mixed is not None else len(gaps)),
            ]
        )
        rows /= np.linalg.norm(rows, axis=1, keepdims=True)
        found, _ = cone.minimise(unit, np.append(0 * expert, -1.0), at_least=(rows, np.zeros(len(rows))))
        direction = found[:-1] * scale
        margin = float(np.linalg.norm(direction))
        if margin <= epsilon or len(policies) > min(rounds, _nearest(policies) + (patience or rounds)):
            break
        weights = whiten @ direction
        weights *= np.linalg.norm(planner.neutral) / np.linalg.norm(weights)
        # Weights at the cone's edge can defeat a local planner. Any policy that narrows the margin will do.
        for share in (each for each in (1.0, 0.9, 0.5) if each <= trusted):
            tried = share * weights + (1 - share) * costs[_nearest(policies)]
            with contextlib.suppress(SolveError):
                policies.append(planner.plan(tried))
                break
        else:
            break
        costs.append(tried)
        trusted = share
        newest = (policies[-1].features.mean(0) - expert) @ whiten
        if direction @ newest > (1 - 1e-6) * margin**2:
            break  # the expert beats what the planner holds to be optimal, so no round can narrow the margin
        if mixed is not None:
            towards = newest - mixed
            mixed = mixed + towards * min(-(direction @ towards) / (towards @ towards), 1.0)
    gaps = np.array([each.features.mean(0) - expert for each in policies])
    shares = _nearest_mixture(gaps)
    return Apprentice(np.array(costs), policies, shares, shares @ gaps, margin, margin <= epsilon)


def _nearest(policies: list[Plans]) -> int:
    return int(np.argmin([each.losses.mean() for each in policies]))


def _nearest_mixture(gaps: np.ndarray) -> np.ndarray:
    """Return the shares, which sum to one, that minimise |shares . gaps|, as nonnegative least squares."""
    matrix = np.vstack([gaps.T / (np.linalg.norm(gaps, axis=1).min() + 1e-12), np.ones(len(gaps))])
    shares = nnls(matrix, np.eye(len(matrix))[-1], maxiter=100 * len(gaps))[0]
    return shares / shares.sum()


def fit(
    candidate: Candidate,
    *,
    form: str = "max-margin",
    epsilon: float = 1e-4,
    rounds: int = 30,
    patience: int | None = 8,
) -> Fit:
    """Return the cost of the policy that is most like the demonstrations. The mixture is in its evidence.

    Args:
        form: "max-margin" or "projection".
        epsilon: the margin to stop at, in the time means of the scaled features.
        rounds: the most calls of the planner, for each family.
        patience: stop early after so many rounds that bring no policy nearer, as on noisy data.
    """
    planner = MotionPlanner(
        candidate.features, candidate.task.projection.expansion, free_end=candidate.task.free_end
    )
    found = apprenticeship(planner, form=form, epsilon=epsilon, rounds=rounds, patience=patience)
    used = np.flatnonzero(found.shares)
    lines = [
        f"A mixture of {len(used)} of {len(found.shares)} policies has the demonstrations' mean "
        "features to "
        f"{found.bound:.2g} in the 1-norm, and so their cost to that much for any weights from -1 to 1. "
        f"The last margin is {found.margin:.2g}"
        + (". " if found.converged else f", above the {epsilon:g} asked for. ")
        + "The cost shown is that of the one policy that is most like the demonstrations."
    ]
    evidence = {
        "form": form,
        "margin": found.margin,
        "converged": found.converged,
        "feature_mismatch": found.mismatch.tolist(),
        "mixture": [{"share": float(found.shares[n]), "weights": found.costs[n].tolist()} for n in used],
        "lines": lines,
    }
    return candidate.solved(found.weights, evidence, found.policies[found.nearest].policy)
