"""What was learned and how far to trust it, for a person."""

import textwrap
from typing import Any

import numpy as np

from ..costs import Cost
from ..costs.words import phrase, terms
from .evidence import Evidence

MOST_TERMS, MOST_DEMONSTRATIONS = 30, 8

EFFORTS = {"torque": "torque", "net-torque": "torque beyond holding its weight", "control": "control effort"}
BLOCKS = {
    "constant": "the distance from a fixed goal",
    "own-goal": "the distance from each motion's own goal",
    "line": "the distance from a goal that moves along a line",
    "spline": "the distance from a moving reference",
    "hand": "the hand's distance from a goal",
    "quartic": "large distances above all",
}


def summarise(cost: Cost, evidence: Evidence) -> str:
    parts = [
        map(_filled, verdict(cost, evidence)),
        _path(cost) if evidence.family == "path" else _terms(cost, evidence),
        _errors(cost, evidence),
        map(_filled, [*_remarks(cost, evidence), *evidence.lines, *evidence.notes]),
    ]
    return "\n\n".join(filter(None, map("\n".join, parts)))


def verdict(cost: Cost, evidence: Evidence) -> list[str]:
    """Say how far off a new motion will be, what the robot was doing, what is unknown, and what to record."""
    return [
        line for line in (_accuracy(cost, evidence), _finding(evidence), *_unknown(cost, evidence)) if line
    ]


def _accuracy(cost: Cost, evidence: Evidence) -> str:
    if evidence.error is None:
        return ""
    error = f"{evidence.error:.2g} {cost.system.position_unit}".strip() + " RMS"
    if hand := evidence.hand:
        error += f"; at the hand ({hand.frame}), {_plain(hand.mm)} mm and {_plain(hand.degrees)} degrees"
    count = len(evidence.records)
    if evidence.expected_error is not None:
        line = f"Expected error of a new motion: {error}. Each of the {count} demonstrations was held out in turn."
    else:
        why = (
            "it takes three demonstrations to hold one out" if count < 3 else "no demonstration was held out"
        )
        line = f"Expected error of a new motion: unknown, as {why}. On the demonstrations it is {error}."
    return line + " That is no better than a straight move: nothing was learned." * is_poor(cost, evidence)


def is_poor(cost: Cost, evidence: Evidence, margin: float = 1.0) -> bool:
    """Tell whether the error, beyond the recordings' noise, is large and no less than a straight move's."""
    noise = max((each.projection_error or 0 for each in evidence.records), default=0)
    least = max(margin * (evidence.straight_error or np.inf), 0.1 * cost.coordinate_scales[0])
    return bool((evidence.error or 0) >= np.hypot(least, 1.5 * noise))


def _finding(evidence: Evidence) -> str:
    if evidence.shares:
        ranges = {
            name: f" ({low:.0%} to {high:.0%})" for name, (low, high) in evidence.share_intervals.items()
        }
        ranked = sorted(evidence.shares, key=lambda name: -evidence.shares[name])
        return f"Shares of the cost: {', '.join(f'{n} {evidence.shares[n]:.0%}' + ranges.get(n, '') for n in ranked)}."
    if evidence.family == "path":
        return "The robot follows a path, which moves with its ends. No simpler cost was found to explain it."
    if not evidence.family or not evidence.effort:
        return ""
    names = {part.partition(":")[0].removesuffix("-pose") for part in evidence.family.split("+")}
    aims = {"effort", "varying-effort", "own-goal", "line", "spline", "coupled-spline"}
    names |= {"spline"} if ":" in evidence.family else set() if names & aims else {"constant"}
    paid = [text for name, text in BLOCKS.items() if name in names]
    varies = ", with weights that vary in time" * ("varying" in evidence.family)
    effort = EFFORTS.get(evidence.effort, evidence.effort)
    return f"The motions minimise {', '.join([*paid, *['speed'] * (evidence.effort != 'control')])} and {effort}{varies}.".replace(
        "minimise  and", "minimise"
    )


def _unknown(cost: Cost, evidence: Evidence) -> list[str]:
    lines = [f"The data cannot tell apart: {', '.join(names)}." for names in evidence.confounded]
    if evidence.alternatives and not evidence.shares:
        lines.append(f"Other costs predict about as well: {', '.join(evidence.alternatives[:4])}.")
    more = "Record three or more, " if len(evidence.records) < 3 else "Record more, "
    if evidence.family == "path":
        return [
            "Its stiffness, which decides how it gives way to a via-point or an obstacle, is undetermined: it is a default.",
            more + "between the ends that you will ask for.",
        ]
    if evidence.undetermined and evidence.minima:
        count = f"{len(evidence.undetermined)} of {len(terms(cost))}"
        lines += [
            f"Weights marked ? ({count}) are undetermined: they may be over 25% off.",
            more + "from other starts.",
        ]
    elif evidence.undetermined == []:
        lines.append("Among the costs that were tried, the demonstrations determine every weight to 25%.")
    return lines


def _terms(cost: Cost, evidence: Evidence) -> list[str]:
    lines = [f"The cost ({evidence.family or evidence.method}), a second and up to scale:"]
    groups: list[list[dict[str, Any]]] = []
    for term in terms(cost):
        last = groups[-1][0] if groups else None
        if (
            last
            and _kind(last, evidence) == _kind(term, evidence)
            and 0.9 < term["weight"] / last["weight"] < 1.1
        ):
            groups[-1].append(term)
        else:
            groups.append([term])
    least = sorted(abs(each[0]["weight"]) for each in groups)[-MOST_TERMS:][0]
    for term, *alike in (each for each in groups if abs(each[0]["weight"]) >= least):
        low, high = term["weight_range"]
        more = f"; the weight varies from {low:.3g} to {high:.3g}" * (high - low > 1e-3 * abs(high))
        more += f"; within 10%, also {', '.join(each['signal'] for each in alike)}" * bool(alike)
        mark = "?" if term["name"] in (evidence.undetermined or ()) else " "
        lines.append(f"  {term['weight']:>10.4g} {mark} {phrase(term)}{more}")
    return lines + [f"  and {len(groups) - MOST_TERMS} smaller terms"] * (len(groups) > MOST_TERMS)


def _kind(term: dict[str, Any], evidence: Evidence) -> object:
    """Return what terms share that can stand in one line: plain squares of one unit, marked alike."""
    plain = term["weight"] and term["reference"] and not np.any(np.round(term["reference"], 4))
    steady = np.ptp(term["weight_range"]) <= 1e-3 * abs(term["weight"])
    loose = term["name"] in (evidence.undetermined or ())
    return (term["unit"], term["terminal"], loose) if plain and steady else term["name"]


def _path(cost: Cost) -> list[str]:
    count, every = cost.system.position_count, terms(cost)
    width = max(len(name) for name in cost.system.position_names)
    lines = [f"The path, over {cost.duration:.3g} s:", f"  {'':{width}}     from       to    least     most"]
    for name, term in zip(cost.system.position_names, every, strict=False):
        lines.append(
            f"  {name:{width}}{''.join(f'{value:9.3f}' for value in term['reference'])} {term['unit']}"
        )
    weights = every[0]["weight"], every[count]["weight"]
    return [
        *lines,
        "The stiffness (?): {:.3g} on position, {:.3g} on velocity and 1 on acceleration, about the path's.".format(
            *weights
        ),
    ]


def _errors(cost: Cost, evidence: Evidence) -> list[str]:
    """Tabulate the worst demonstrations. A bound is shown only where it is narrower than the motion."""
    records, reach = (
        evidence.records,
        float(np.linalg.norm(cost.coordinate_scales[: cost.system.position_count])),
    )
    worst = sorted(records, key=lambda each: -(each.imitation_error or 0))[:MOST_DEMONSTRATIONS]
    bounded = any((each.bound or np.inf) < reach for each in worst)
    width, unit = max((len(each.source) for each in records), default=0), cost.system.position_unit or "units"
    lines = [
        f"Errors of position on the demonstrations, in {unit}, on {cost.steps} {cost.integrator} steps:",
        f"  {'':{width}}  projection (RMS)  imitation (RMS)" + "  bound (largest)" * bounded,
    ]
    for each in (each for each in records if any(each is other for other in worst)):
        bound = f"  {each.bound or 0:>15.2g}" * bounded
        lines.append(
            f"  {each.source:{width}}  {each.projection_error:>16.2g}  {each.imitation_error:>15.2g}{bound}"
        )
    lines += [f"  and {len(records) - len(worst)} that are imitated better"] * (len(worst) < len(records))
    return [*lines, f"Measured imitation error: {evidence.imitation_error:.2g} {unit} RMS."]


def _remarks(cost: Cost, evidence: Evidence) -> list[str]:
    lines = []
    if ":" in (evidence.family or ""):
        lines.append(
            "r(t) is no path: it anchors a spring, and lies far from the motion where that turns sharply."
        )
    if not evidence.minima:
        lines.append(
            "The demonstrations are not local minima of this cost, only nearly stationary for it. Leave out "
            "--family for a cost that imitates them."
        )
    if evidence.rival_distance is not None:
        lines.append(
            f"A cheaper motion lies {evidence.rival_distance:.2g} {cost.system.position_unit} away, and no cost of "
            "this family that imitates as well excludes it. The mimic is a local optimum only."
        )
    return lines


def _plain(value: float) -> str:
    return f"{value:.0f}" if value >= 10 else f"{value:.2g}"


def _filled(line: str) -> str:
    return textwrap.fill(line, 100, subsequent_indent="  ")
