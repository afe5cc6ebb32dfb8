"""How firmly the demonstrations hold a cost: noise, their own variation, and the doubt about its blocks."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..costs import Features
from ..costs.features import WeightedFeatures
from ..costs.words import listed
from ..estimators.fit import Fit
from ..estimators.prior import Prior
from ..estimators.roles import Roles
from .evidence import Evidence, Intervals
from .trials import FEWEST_FOLDS, Trial

DETERMINED = 0.25
"""A weight is determined if its 90% interval stays within this share of it; a share of the cost too."""

WIDEST = 100.0
"""An interval that spans more than this factor either way is not given."""

NORMAL = 1.645
"""The half-width of a 90% interval, in standard deviations."""

EXACT = 1e-5
"""Demonstrations that are followed to this share of the spread were made on the same steps."""


def covariances(fit: Fit, trial: Trial) -> list[np.ndarray]:
    """Return covariances of theta, of which the largest counts. They are huge along what is left open.

    The first is that of the samples' noise. A misfit beyond the noise varies between demonstrations, and the
    jackknife shows how, widened as Student's t is.
    """
    from scipy.special import stdtrit

    refined, count = fit.refined, len(fit.refined.folds)
    information = refined.information
    sizes = np.sqrt(np.maximum(information.diagonal(), 1e-9 * information.diagonal().max()) + 1e-300)
    values, vectors = np.linalg.eigh(information / np.outer(sizes, sizes))
    # On exact data, rounding alone would seem to determine everything.
    vectors = vectors * sizes[:, None]
    cleaned = (vectors * np.where(values > 1e-9 * values[-1], values, 0)) @ vectors.T
    values, vectors = np.linalg.eigh(cleaned + 1e-3 * refined.prior)
    white = (vectors / np.maximum(values, 1e-14 * values[-1])) @ vectors.T
    if trial.fitted.mean() < 1.5 * trial.noise:
        return [white]
    if count < FEWEST_FOLDS:
        return [4 * white]
    jackknife = np.atleast_2d(np.cov(refined.folds.T)) * (count - 1) ** 2 / count
    return [white, jackknife * (stdtrit(count - 1, 0.95) / NORMAL) ** 2]


def alternatives(fit: Fit, trial: Trial) -> list[np.ndarray]:
    """Return weights that the demonstrations support as well: seeded draws from what they leave open."""
    if not fit.minima or not fit.candidate.independent:
        return []
    prior, rng = Prior(Roles.of(fit.candidate.features)), np.random.default_rng(0)
    spread = np.linalg.inv(
        np.linalg.pinv(sum(covariances(fit, trial)), 1e-15, hermitian=True) + fit.refined.prior
    )
    values, vectors = np.linalg.eigh(spread)
    draws = vectors * np.sqrt(np.maximum(values, 0)) @ rng.standard_normal((len(values), 6))
    drawn = [prior.weights(prior.stepped(fit.refined.theta, each))[0] for each in draws.T]
    return [each for each in drawn if prior.roles.convex(each)][:3]


def determination(evidence: Evidence, fit: Fit, trial: Trial, rivals: Sequence[Trial]) -> Evidence:
    """Add the 90% intervals of the weights, relative to the first effort's, and name the undetermined."""
    features, refined = fit.candidate.features, fit.refined
    roles, names = Roles.of(features), [each.name for each in features.members]
    weighed = [n for n, part in enumerate(features.slices) if not roles.linear[part.start]]
    if not fit.minima or not fit.candidate.independent:
        return replace(evidence, undetermined=[names[n] for n in weighed])
    # Each term's mean weight over time, relative to the unit's, to first order in theta.
    means, unit = _means(features), _unit(features, refined.weights)
    weights, slopes = means @ refined.weights, means @ Prior(roles).weights(refined.theta)[1]
    contrasts = (
        slopes / np.where(np.abs(weights) < 1e-30, 1e-30, weights)[:, None] - slopes[unit] / weights[unit]
    )
    weights, spreads = weights / weights[unit], covariances(fit, trial)
    widths = NORMAL * np.sqrt(np.max([np.vecdot(contrasts @ each, contrasts) for each in spreads], 0).clip(0))
    # An interval speaks for the samples alone, so the prior's shift of the estimate is undone.
    shifts = np.clip(contrasts @ spreads[0] @ refined.prior_gradient, -widths, widths)
    for rival in rivals:
        assert rival.features is not None and rival.weights is not None
        theirs = _means(rival.features) @ rival.weights
        theirs = theirs / theirs[_unit(rival.features, rival.weights)]
        named = dict(zip((each.name for each in rival.features.members), theirs, strict=True))
        with np.errstate(all="ignore"):
            ratios = np.array([named.get(name, 0.0) for name in names]) / weights
            widths = np.maximum(widths, np.nan_to_num(np.abs(np.log(ratios)), nan=np.inf))
    # The demonstrator may have held its controls for a step as well, or not.
    lacking = _lacking(fit)
    ranges = shifts + np.sort([0 * lacking, lacking - lacking[unit]], 0) + [-widths, widths]
    if quick := [names[n] for n in np.flatnonzero(lacking > np.log(1 + DETERMINED))]:
        line = (
            f"The weight of {listed(quick)} acts within one time step, so it may be well above this. "
            "To read it, record at a higher rate, with a step for each sample (--steps)."
        )
        evidence = replace(evidence, lines=[*evidence.lines, line])
    loose = np.abs(ranges).max(0) > np.log(1 + DETERMINED)
    loose[unit] = (len(weighed) > 1 and loose[[n for n in weighed if n != unit]].all()) or widths[unit] > 1
    intervals = {
        names[n]: tuple(sorted((weights[n] * np.exp(ranges[:, n])).tolist()))
        for n in weighed
        if widths[n] < np.log(WIDEST if roles.positive[features.slices[n].start] else 2)
    }
    return replace(evidence, undetermined=[names[n] for n in weighed if loose[n]], intervals=intervals)


def _lacking(fit: Fit) -> np.ndarray:
    """Return what the logarithm of each term's weight lacks, if the demonstrator held no control for a step.

    Holding one moves the state by B. Over the step that costs B' H_xx B / 12 more than at its middle, which
    takes the place of some of that control's weight: on a light link, of most of it.
    """
    task, features, at = fit.candidate.task, fit.candidate.features, fit.refined.solution.expansion
    effort, size, lacking = Roles.of(features).effort, at.system.state_size, np.zeros(len(features.members))
    terms = np.unique(features.owners[effort])
    if (
        len(terms) == at.system.control_size
        and fit.error > EXACT * task.spread
        and at.grid.integrator != "euler"
    ):
        others, own = (
            WeightedFeatures(features, fit.refined.weights * each, at.grid).hessian(at, None)[:, :-1]
            for each in (~effort, effort)
        )
        moves = at.jacobian[..., size:]
        held = np.sum(moves * (others[..., :size, :size] @ moves), 2).mean((0, 1)) / 12
        lacking[terms] = np.log1p(np.abs(held / np.einsum("dkii->dki", own)[..., size:].mean((0, 1))))
    return lacking


def _means(features: Features) -> np.ndarray:
    """Return the matrix from the weights to each term's mean weight in SI units, as `terms` gives it."""
    means, phases = np.zeros((len(features.members), features.size)), np.linspace(0, 1, 101)
    for row, each, part in zip(means, features.members, features.slices, strict=True):
        factor = (
            each.expression[1] / np.prod([spread for _, spread in each.scales]) if each.factors else each.gain
        )
        row[part] = factor * each.basis(phases).mean(0)
    return means


def _unit(features: Features, weights: np.ndarray) -> int:
    efforts = features.owners[Roles.of(features).effort]
    return int(efforts[0] if len(efforts) else np.abs(_means(features) @ weights).argmax())


def shares(
    evidence: Evidence, fit: Fit, names: Sequence[str], others: Sequence[np.ndarray], rivals: Sequence[Fit]
) -> Evidence:
    """Add each given feature's share of the mimics' cost, and its range over other weights and mixtures."""

    def paid(own: Fit, weights: np.ndarray) -> np.ndarray:
        features = own.candidate.features
        totals = np.abs(
            np.bincount(features.owners, features.totals(own.refined.solution.expansion).sum(0) * weights)
        )
        amounts = dict(zip((each.name for each in features.members), totals, strict=True))
        found = np.array([amounts.get(name, 0.0) for name in names])
        return found / (found.sum() or 1.0)

    own = paid(fit, fit.refined.weights)
    width = NORMAL * np.sqrt(np.mean([(paid(fit, each) - own) ** 2 for each in others] or [0 * own], 0))
    every = np.array([own - width, own + width, *(paid(each, each.refined.weights) for each in rivals)]).clip(
        0, 1
    )
    ranges: Intervals = {
        name: (float(each.min()), float(each.max())) for name, each in zip(names, every.T, strict=True)
    }
    loose = [
        name for name, apart in zip(names, np.abs(every - own).max(0), strict=True) if apart > DETERMINED
    ]
    undetermined = evidence.undetermined
    if undetermined is not None:
        undetermined = [
            each.name for each in fit.candidate.features.members if each.name in (*undetermined, *loose)
        ]
    return replace(
        evidence,
        shares=dict(zip(names, own.tolist(), strict=True)),
        share_intervals=ranges,
        confounded=[loose] * (len(loose) > 1),
        undetermined=undetermined,
    )
