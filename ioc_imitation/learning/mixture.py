"""What a mover minimises: a mixture of given features, with no free reference to hide behind."""

from typing import Any

import numpy as np

from ..costs.families import Family
from ..errors import SolveError
from .features import FeatureChoice, chosen_features, entries_of
from .fitting import Fit, fit
from .judging import explains, position_score
from .task import Task

MIXTURE = Family("features")

UNDECIDED = 6.0
"""Information criteria that differ by less are no strong evidence."""


def fit_mixture(task: Task, features: FeatureChoice, solver: str) -> tuple[Fit, dict[str, Any]]:
    """Fit the user's own features all together, or criteria one more at a time while each earns its place.

    Criteria are so alike that noise would spread the cost over all of them if they were fitted together.
    """
    entries = entries_of(features)
    names = [name for name, _ in entries]
    if any(definition is not None for _, definition in entries):
        found = _fit(task, features, solver, insist=True)
        return found, {"shares": _shares(found, names), "confounded": []}
    chosen: list[str] = []
    best, confounded, tried = None, [], []
    while len(chosen) < len(names) and not (best and explains(best)):
        fits = {}
        for name in (each for each in names if each not in chosen):
            label = " + ".join([*chosen, name])
            try:
                fits[name] = found = _fit(task, [*chosen, name], solver, insist=len(names) == 1).polished()
            except SolveError:
                task.progress(f"  {label}: the demonstrations are no minima of it")
                continue
            task.progress(f"  {label}: imitates to {found.error:.2g} {task.system.position_unit} RMS")
            tried.append({"family": label, "weights": found.features.size, "imitation_error": found.error})
        scores = {name: position_score(each) for name, each in fits.items()}
        winner = min(scores, key=scores.__getitem__, default=None)
        if winner is None or (best and scores[winner] > position_score(best) - UNDECIDED):
            break
        best = fits[winner]
        chosen.append(winner)
        if alike := [name for name in scores if name != winner and scores[name] < scores[winner] + UNDECIDED]:
            confounded.append([winner, *alike])
    if best is None:
        raise SolveError(
            "The demonstrations are minima of none of these features. Offer others, or leave out --features."
        )
    return best, {"shares": _shares(best, names), "confounded": confounded, "tried": tried}


def _fit(task: Task, features: FeatureChoice, solver: str, *, insist: bool) -> Fit:
    task, compiled = chosen_features(task, features)
    return fit(task, MIXTURE, compiled, solver=solver, insist=insist)


def _shares(found: Fit, names: list[str]) -> dict[str, float]:
    """Return each feature's share of the cost of the mimics, which unlike the recordings hold no noise."""
    features = found.features
    paid = np.abs(
        np.bincount(
            features.owners, features.totals(found.refined.solution.expansion).sum(0) * found.refined.weights
        )
    )
    own = {
        each.name: float(amount)
        for each, amount in zip(features.members, paid, strict=True)
        if each.name in names
    }
    return {name: own.get(name, 0.0) / (sum(own.values()) or 1.0) for name in names}
