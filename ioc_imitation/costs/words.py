"""A cost in words and units."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .cost import Cost

PHASES = np.linspace(0, 1, 101)

KINDS = {
    "position": "distance from the reference",
    "hand": "the hand's distance from its reference",
    "velocity": "speed",
    "acceleration": "acceleration",
    "jerk": "jerk",
    "effort": "effort",
    "net_effort": "effort net of gravity",
    "cross": "cross terms",
    "other": "other features",
    "final": "the final state",
}


def unit_weight(cost: Cost) -> float:
    """Return what `terms` divides by: the weight on the first effort, or else the largest."""
    raw = _raw_terms(cost)
    efforts = [
        each["weight"]
        for each in raw
        if each["signal"] in cost.system.control_names or each["signal"].endswith("effort")
    ]
    return next((weight for weight in efforts if weight > 0), max(abs(each["weight"]) for each in raw) or 1.0)


def terms(cost: Cost) -> list[dict[str, Any]]:
    """Return each `weight (signal - reference)^2`, cross term or other feature, as data in SI units.

    `weight` is the mean over time; `weight_range` and `reference` hold the least and the most, and the
    first, last, least and most values.
    """
    unit, raw = unit_weight(cost), _raw_terms(cost)
    return [
        each | {"weight": each["weight"] / unit, "weight_range": [w / unit for w in each["weight_range"]]}
        for each in raw
    ]


def _raw_terms(cost: Cost) -> list[dict[str, Any]]:
    references = [cost.reference(PHASES, terminal=terminal) for terminal in (False, True)]
    result = []
    for feature, part in zip(cost.features, cost.compiled.slices, strict=True):
        if len(feature.factors) == 1:
            continue
        square = len(set(feature.factors)) == 1
        spread = np.prod([cost.scales[name][1] for name in feature.factors])
        factor = feature.expression[1] if feature.factors else 1.0
        weights = feature.basis(PHASES) @ cost.weights[part] * factor / spread
        path = references[feature.terminal][feature.factors[0]] if square else None
        result.append(
            {
                "name": feature.name,
                "signal": feature.factors[0] if square else "",
                "unit": cost.system.unit(feature.factors[0]) if square else "",
                "terminal": feature.terminal,
                "weight": float(weights.mean()),
                "weight_range": [float(weights.min()), float(weights.max())],
                "reference": None
                if path is None
                else [float(value) for value in (path[0], path[-1], path.min(), path.max())],
            }
        )
    return result


def kind_of(cost: Cost, term: dict[str, Any]) -> str:
    """Return which of `KINDS` one of `terms` is."""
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


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def listed(parts: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(parts[:-1]), *parts[-1:]]))


def in_unit(value: float, unit: str) -> str:
    return f"{value:.2g} {unit}".strip()


def phrase(term: dict[str, Any]) -> str:
    """Say what one of `terms` is paid for."""
    if term["reference"] is None:
        return str(term["name"])
    first, last, least, most = (f"{round(value, 4) + 0:.4g}" for value in term["reference"])
    signal, unit = "final " * term["terminal"] + term["signal"], f" {term['unit']}".rstrip()
    if least != most:
        return f"({signal} - r(t))^2, r from {first} to {last}{unit}" + f", between {least} and {most}" * (
            {least, most} != {first, last}
        )
    if first == "0":
        return f"{signal}^2" + f", in{unit}" * bool(unit)
    return f"({signal} {'+' if first.startswith('-') else '-'} {first.lstrip('-')}{unit})^2"
