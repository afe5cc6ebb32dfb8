"""The section on the cost itself: its terms in words and units."""

import re
from typing import Any

import casadi as ca
import numpy as np
from numpy.typing import ArrayLike

from ..control.problem import points_of
from ..costs import Cost
from ..costs.words import phrase
from ..systems.batched import Batched
from ..systems.integrators import Grid
from ..systems.taylor import Expansion
from .formulas import formula_of
from .markup import Html, bar, join, note, number, table, tag
from .plots import EXPERT, REFERENCE, Curve, grid, legend, plot
from .study import Study

KINDS = {
    "position": "being away from its reference",
    "hand": "the hand's being away from its reference",
    "velocity": "speed",
    "acceleration": "acceleration",
    "jerk": "jerk",
    "effort": "effort",
    "net_effort": "effort beyond holding its weight",
    "cross": "products of two deviations",
    "other": "features with formulas of their own",
    "final": "where it ends, once",
}


def kind_of(cost: Cost, term: dict[str, Any]) -> str:
    signal = term["signal"]
    if term["terminal"]:
        return "final"
    if not signal:
        return (
            "cross" if any(each.name == term["name"] and each.factors for each in cost.features) else "other"
        )
    if (ending := signal.rpartition(".")[2]) in KINDS:
        return ending
    if signal in cost.system.names:
        return "effort" if signal in cost.system.control_names else "position"
    return "hand"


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
    """Return each term's share of the cost: the method's, or else that of each square on the mimics.

    A moving reference can lie far outside the motion. Most of its distance is then paid by any motion, so it
    counts only as far out as its signal goes.
    """
    cost = study.cost
    if study.evidence.shares or not study.mimics or any(not each.factors for each in cost.features):
        return study.evidence.shares
    motions, paid = list(study.mimics.values()), {}
    clocks = Grid(np.array([each.duration for each in motions]), len(motions[0].controls), cost.integrator)
    points = np.array(
        [np.hstack([each.states, np.vstack([each.controls, each.controls[-1:]])]) for each in motions]
    )
    stages = Expansion(cost.system, clocks, points, cost.coordinate_scales).stage_points
    quadratures = {
        False: (stages, clocks.stage_phases, clocks.stage_weights),
        True: (points[:, -1:, None], np.ones((1, 1)), np.ones(1)),
    }
    for terminal, (at, phases, spans) in quadratures.items():
        names, matrix, _ = cost.quadratic(phases, terminal=terminal)
        values = signals_along(cost, names, at, clocks.durations[:, None, None])
        best = cost.reference(phases, terminal=terminal)
        for term in study.terms:
            if (name := term["signal"]) and term["terminal"] == terminal:
                if _has_moving_reference(term):
                    best[name] = best[name].clip(values[name].min(), values[name].max())
                gaps, place = (values[name] - best[name]) / cost.scales[name][1], names.index(name)
                paid[term["name"]] = float(np.sum(spans * matrix[..., place, place] * gaps**2))
    total = sum(paid.values())
    return (
        {name: each / total for name, each in paid.items()}
        if total > 0 <= min(paid.values(), default=0)
        else {}
    )


def _formula(study: Study, name: str) -> Html | None:
    """Write out a feature that has no words of its own. The sum-of-squares methods list its largest terms."""
    text, _ = formula_of(next(each for each in study.cost.features if each.name == name))
    if text is None and name.startswith("polynomial"):
        text = next(iter(study.evidence.lines), None)
    return tag("small", typeset(text)) if text and text != name else None


def _row(study: Study, term: dict[str, Any], share: float | None) -> list[Any]:
    weight, unit, (least, most) = term["weight"], term["unit"], term["weight_range"]
    loose = term["name"] in (study.evidence.undetermined or ())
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
        typeset(f"{number(weight**-0.5)} {unit}") if term["signal"] and weight > 0 else "",
        "" if share is None else f"{share:.1%}",
        None if share is None else bar(share),
    ]


def cost_section(study: Study) -> Html:
    cost, paid = study.cost, shares(study)
    groups = {kind: [term for term in study.terms if kind_of(cost, term) == kind] for kind in KINDS}
    rows: list[Any] = []
    for kind, members in groups.items():
        if members:
            rows += [f"For {KINDS[kind]}", *(_row(study, term, paid.get(term["name"])) for term in members)]
    totals = {
        KINDS[kind].removesuffix(", once"): sum(paid.get(term["name"], 0) for term in members)
        for kind, members in groups.items()
        if kind != "other"
    } | {term["name"]: paid.get(term["name"], 0) for term in groups["other"]}
    parts = [
        f"{totals[what]:.0%} for {what}"
        for what in sorted(totals, key=lambda what: -totals[what])
        if totals[what] >= 0.005
    ]
    unused = [name for name in paid if all(term["name"] != name for term in study.terms)]
    listed = " and ".join(filter(None, [", ".join(parts[:-1]), *parts[-1:]]))
    spent = f" Along its optimal motion it pays {listed}." * bool(parts)
    has_squares = any(term["signal"] for term in study.terms)
    heads = [
        "term",
        ">weight",
        "unit" * has_squares,
        ">" + "costs 1 at" * has_squares,
        ">" + "share" * bool(paid),
        "",
    ]
    return join(
        tag("p", "The motion minimises the weighted sum of these terms, added up over time.", spent),
        table(heads, rows),
        tag("p", f"Offered too, but not needed to explain the motion: {', '.join(unused)}.")
        if unused
        else None,
        note(
            "Scaling the whole cost changes no motion, so only ratios between weights mean anything.",
            " The deviations under “costs 1 at” are all equally expensive." * has_squares,
            " Shares are of the squared terms." * bool(paid and groups["cross"]),
            " In shares, a moving reference counts only as far out as the motion goes."
            * bool(paid and not study.evidence.shares and any(map(_has_moving_reference, study.terms))),
            " A weight marked ? was decided by the prior, not the data." * bool(study.evidence.undetermined),
        ),
        _references(study),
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
            "The cost pulls towards r(t). That is no path to follow: the other terms pull back.",
            " It acts as a force, and goes far out to speed the motion up or to brake it." * leaves,
            f" The terms are timed for {number(timed_for)} s: at another duration the motion keeps its shape."
            if timed_for
            else None,
        ),
        tag("details", tag("summary", "Plots of r(t)"), plots) if leaves else plots,
    )
