"""The section on the cost itself: its terms in words and units."""

import re
from collections import Counter
from dataclasses import replace
from typing import Any

import casadi as ca
import numpy as np
from numpy.typing import ArrayLike

from ..control.problem import points_of
from ..costs import Cost
from ..costs.words import KINDS, PHASES, kind_of, listed, phrase, unit_weight
from ..motions import Motion
from ..systems.batched import Batched
from ..systems.integrators import Grid
from ..systems.taylor import Expansion
from .formulas import formula_of
from .markup import Html, bar, join, note, number, table, tag
from .plots import EXPERT, REFERENCE, Curve, grid, legend, plot
from .study import Study


def typeset(text: str) -> str:
    return re.sub(r"\^([2-9])(?!\.?\d)", lambda power: "²³⁴⁵⁶⁷⁸⁹"[int(power[1]) - 2], text)


def per_square(unit: str) -> str:
    """Return the unit of a weight on the square of a signal."""
    return unit and typeset(f"per ({unit})^2" if re.search(r"\W", unit) else f"per {unit}^2")


def signals_along(
    cost: Cost, names: list[str], points: np.ndarray, durations: ArrayLike
) -> dict[str, np.ndarray]:
    """Return signals as their terms see them in motions of these durations; see `Feature.timed_for`."""
    if not names:
        return {}
    system, duration = cost.system, ca.SX.sym("duration")
    own = {name: each.timed_for for each in cost.features for name in each.factors}
    signals = [
        ca.substitute(system.signal(name), system.z, system.sped_up(duration / timed_for))
        if (timed_for := own[name])
        else system.signal(name)
        for name in names
    ]
    clock = np.broadcast_to(durations, points.shape[:-1])[..., None]
    values = Batched([system.z, duration], [ca.vertcat(*signals)])(points, clock)[0]
    return dict(zip(names, np.moveaxis(values, -1, 0), strict=True))


def _has_moving_reference(term: dict[str, Any]) -> bool:
    return bool(term["reference"] and not term["terminal"] and np.ptp(term["reference"]) > 1e-4)


def shares(study: Study) -> dict[str, float]:
    """Return each term's share of the cost: the method's, or else that of each square along the mimics.

    The latter follow from the weights, so there are none unless the data determined them all.
    """
    if study.evidence.shares or study.loose != set() or not all(each.factors for each in study.cost.features):
        return study.evidence.shares
    paid = Counter[str]()
    for mimic in study.mimics.values():
        paid.update(_paid(study, mimic))
    total = sum(paid.values())
    return {name: each / total for name, each in paid.items()} if total > 0 <= min(paid.values()) else {}


def _paid(study: Study, mimic: Motion) -> dict[str, float]:
    """Return what each square costs along one motion."""
    goal = None if study.cost.goal is None else mimic.states[-1]
    cost, paid = replace(study.cost, weights=study.cost.weights_between(mimic.states[0], goal)), {}
    clock = Grid(np.array([mimic.duration]), len(mimic.controls), cost.integrator)
    points = points_of(mimic, clock.steps)[None]
    stages = Expansion(cost.system, clock, points, cost.coordinate_scales).stage_points
    quadratures = {
        False: (stages, clock.stage_phases, clock.stage_weights),
        True: (points[:, -1:, None], np.ones((1, 1)), np.ones(1)),
    }
    for terminal, (at, phases, spans) in quadratures.items():
        names, matrix, _ = cost.quadratic(phases, terminal=terminal)
        values, best = (
            signals_along(cost, names, at, mimic.duration),
            cost.reference(phases, terminal=terminal),
        )
        for term in study.terms:
            if (name := term["signal"]) and term["terminal"] == terminal:
                gaps, place = (values[name] - best[name]) / cost.scales[name][1], names.index(name)
                paid[term["name"]] = float(np.sum(spans * matrix[..., place, place] * gaps**2))
    return paid


def _formula(study: Study, name: str) -> Html | None:
    """Write out a feature that has no words of its own. The sum-of-squares methods list its largest terms."""
    text, _ = formula_of(next(each for each in study.cost.features if each.name == name))
    if text is None and name.startswith("polynomial"):
        text = next(iter(study.evidence.lines), None)
    return tag("small", typeset(text)) if text and text != name else None


def _row(study: Study, term: dict[str, Any], share: float | None) -> list[Any]:
    weight, unit, (least, most) = term["weight"], term["unit"], term["weight_range"]
    loose = term["name"] in (study.loose or ())
    varies = f"The weight varies from {number(least)} to {number(most)}." * (most - least > 1e-3 * abs(most))
    formula, cut, rest = phrase(term).rpartition("^2, ")
    about = f"{rest}. " if cut and not rest.startswith("in ") else ""
    return [
        join(
            typeset(f"{formula}^2" if cut else rest),
            _formula(study, term["name"]) if kind_of(study.cost, term) == "other" else None,
            tag("small", typeset(about), varies) if about or varies else None,
        ),
        join(
            tag("b.loose", "? ", title="The prior decided this weight") if loose else None, number(weight, 4)
        ),
        per_square(unit),
        "" if share is None else f"{share:.1%}",
        None if share is None else bar(share),
    ]


def cost_section(study: Study) -> Html:
    if study.is_path:
        return _path(study)
    cost, paid = study.cost, shares(study)
    groups = {kind: [term for term in study.terms if kind_of(cost, term) == kind] for kind in KINDS}
    rows: list[Any] = []
    for kind, members in groups.items():
        if members:
            rows += [
                KINDS[kind].capitalize(),
                *(_row(study, each, paid.get(each["name"])) for each in members),
            ]
    totals = {
        KINDS[kind]: sum(paid.get(term["name"], 0) for term in members)
        for kind, members in groups.items()
        if kind != "other"
    } | {term["name"]: paid.get(term["name"], 0) for term in groups["other"]}
    parts = [
        f"{totals[what]:.0%} for {what}"
        for what in sorted(totals, key=lambda what: -totals[what])
        if totals[what] >= 0.005
    ]
    unused = [name for name in paid if all(term["name"] != name for term in study.terms)]
    has_squares, scale = any(term["signal"] for term in study.terms), unit_weight(cost)
    heads = ["term", ">relative weight", "~" + "unit" * has_squares, ">" + "share" * bool(paid), "~"]
    return join(
        tag(
            "p",
            "The motion minimises the weighted sum of these terms over time.",
            " A weight marked ? is undetermined: over 25% open, or the prior's choice alone."
            * bool(study.loose),
            " Whether the data determine these weights is not known." * (study.loose is None),
            f" Along its mimics it pays {listed(parts)}{study.caveat}." * bool(parts),
        ),
        table(heads, rows),
        tag("p", f"Offered too, but not in this cost: {', '.join(unused)}.") if unused else None,
        note(
            "Scaling the whole cost changes no motion, so only the ratios of weights matter.",
            f" Total costs and prices, here and from imitate, are {number(scale, 4)} times this sum."
            * (abs(scale - 1) > 1e-9),
            " Shares are of the squared terms." * bool(paid and groups["cross"]),
        ),
        _references(study),
    )


def _path(study: Study) -> Html:
    """Show a tracking cost as what it is. Its weights w^4, 2 w^2 and 1 say no more than the rate w."""
    cost, system = study.cost, study.cost.system
    weights, path = {term["signal"]: term["weight"] for term in study.terms}, cost.reference(PHASES)
    rate = (weights[system.names[0]] / weights[system.control_names[0]]) ** 0.25
    return join(
        tag(
            "p",
            f"The cost is the squared distance from this path, drawn between the ends of {study.label(0)}. "
            "For another start or goal the path moves with them, and at another duration it keeps its shape.",
        ),
        tag(
            "p",
            f"Pushed off the path, the motion returns with a time constant of {number(1 / rate, 2)} s, "
            "which is a default stiffness and no finding. The path says what was done, and not why.",
        ),
        grid(
            plot(name, unit, [Curve(cost.duration * PHASES, path[name], REFERENCE)])
            for name, unit in zip(system.names[: system.position_count], system.units, strict=False)
        ),
    )


def _references(study: Study) -> Html | None:
    cost = study.cost
    moving = list(filter(_has_moving_reference, study.terms))
    if not moving:
        return None
    phases, names = np.linspace(0, 1, 201), [term["signal"] for term in moving]
    best, first = cost.reference(phases), cost.demonstrations[:1]
    shown = [signals_along(cost, names, points_of(each, len(each.controls)), each.duration) for each in first]
    figures, leaves = [], False
    for name, term in zip(names, moving, strict=True):
        unit, path, window = typeset(term["unit"]), best[name], (-np.inf, np.inf)
        curves = []
        for values in (each[name] for each in shown):
            curves.append(Curve(np.linspace(0, cost.duration, len(values)), values, EXPERT, "broad"))
            room = max(np.ptp(values), cost.scales[name][1])
            window = values.min() - room, values.max() + room
        if path.min() < window[0] or path.max() > window[1]:
            # Its spikes at the ends would flatten the rest.
            usual, leaves = path[len(path) // 10 : -len(path) // 10], True
            window = min(window[0], usual.min()), max(window[1], usual.max())
        figures.append(
            plot(name, unit, [*curves, Curve(cost.duration * phases, path, REFERENCE)], window=window)
        )
    plots = join(
        legend([("reference", REFERENCE, "")] + [(study.label(0), EXPERT, "broad")] * len(first)),
        grid(figures),
    )
    timed_for = next((each.timed_for for each in cost.features if each.timed_for), None)
    return join(
        tag("h3", "The moving reference r(t)"),
        tag(
            "p",
            "The cost draws the motion towards r(t), as a spring would. It is no path to follow.",
            " It acts as a force, and goes far out to speed the motion up or to brake it." * leaves,
            f" The terms are timed for {number(timed_for)} s: at another duration the motion keeps its shape."
            if timed_for
            else None,
        ),
        tag("details", tag("summary", "Plots of r(t)"), plots) if leaves else plots,
    )
