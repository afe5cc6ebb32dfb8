"""The sections on trust: what the data determined, how the recordings fit, and the bound."""

from typing import Any

import numpy as np

from ..costs.words import counted
from ..learning.verdict import moves
from .markup import Html, bar, bullets, join, note, number, table, tag
from .plots import interval_mark
from .study import Study
from .words import typeset

SOLVER_NOISE = 1e-4
"""Distances below this share of a position's spread are the solvers' own, and break no bound."""

NOT_PROMISED = (
    "It is about the demonstrated tasks alone. Another start, goal, duration or body is extrapolation.",
    "It is about the projected demonstration. The recording is off from that by the projection error.",
    "It is local. A cheaper motion may lie far away, unless the dynamics are linear and the cost is convex.",
    "It does not say that this is the expert's own cost. Other costs can give the same motions.",
    "It takes the model as true, and knows nothing of obstacles, tracking or the real robot's safety.",
)


def determination_section(study: Study) -> Html | None:
    evidence, loose = study.evidence, study.loose
    if not study.cost.demonstrations:
        return None
    if study.is_path:
        found = (
            "The data determine the path, to within the errors above, and not the stiffness. Other costs "
            "could give the same motions."
        )
        return join(tag("p", found), _families(study))
    confounded = bullets(
        f"The demonstrations cannot tell these apart: {typeset(', '.join(names))}."
        for names in evidence.confounded
    )
    if loose is None:
        unknown = (
            "This method does not say which weights the data determine. Take them as one choice of many."
        )
        return join(tag("p", unknown), confounded, _families(study))
    sizes = [abs(term["weight"]) for term in study.terms if term["weight"]] or [1.0]
    span = (max(min(sizes), 1e-8 * max(sizes)) / 4, max(sizes) * 4)
    rows: list[list[Any]] = []
    for term in study.terms:
        weight, interval = term["weight"], evidence.intervals.get(term["name"])
        verdict = tag("b.loose", "left open") if term["name"] in loose else tag("b.firm", "determined")
        written = (
            "\N{EN DASH}" * bool(evidence.intervals) if interval is None else " to ".join(_apart(*interval))
        )
        if interval == (weight, weight):
            verdict, written = tag("span", "sets the scale"), ""
        mark = interval_mark(weight, interval, span, hollow=term["name"] in loose) if weight > 0 else None
        rows.append([typeset(term["name"]), number(weight, 4), written, mark, verdict])
    total = len(study.terms)
    if len(loose) == total and not evidence.intervals:
        summary = (
            f"The demonstrations fix none of the {counted(total, 'weight')}: other values would imitate as "
            "well. The errors below stand, but how the cost answers a new start, goal or obstacle is a "
            "guess. Demonstrations from other starts would help."
        )
        return join(tag("p", summary), confounded, _families(study))
    summary = (
        f"The demonstrations leave {len(loose)} of {counted(total, 'weight')} open: other values would "
        "imitate as well. Demonstrations from other starts would help to fix them."
        if loose
        else "Within this family of costs, the demonstrations determine every weight."
    )
    return join(
        tag("p", summary),
        table(
            [
                "term",
                ">relative weight",
                ">" + "90% interval" * bool(evidence.intervals),
                "~log scale, lines at powers of 10",
                "",
            ],
            rows,
        ),
        confounded,
        note(
            "Intervals allow for noise, for how the demonstrations vary, and for other costs that predict as "
            "well. They take the robot's model as right."
        )
        if evidence.intervals
        else None,
        _families(study),
    )


def _apart(low: float, high: float) -> tuple[str, str]:
    """Write two numbers with enough digits to differ."""
    digits = next((n for n in range(3, 6) if number(low, n - 1) != number(high, n - 1)), 6)
    return number(low, digits), number(high, digits)


def _families(study: Study) -> Html | None:
    evidence = study.evidence
    if len(evidence.tried + evidence.screened) < 2:
        return None
    rows = [
        [
            each.family,
            number(each.weights, 6),
            number(each.imitation_error, 2),
            number(each.held_out_error, 2),
            "chosen" * each.chosen
            + "no fit" * (each.imitation_error is None)
            + "quick fit" * (quick and not each.chosen),
        ]
        for quick, group in enumerate((evidence.tried, evidence.screened))
        for each in group
    ]
    return tag(
        "details",
        tag("summary", f"The {len(rows)} families of costs that were tried"),
        table(["family", "~>parameters", f">imitation error {_in(study)}", ">held out", ""], rows),
    )


def _solver_noise(study: Study) -> float:
    return SOLVER_NOISE * float(study.cost.coordinate_scales[: study.cost.system.position_count].max())


def _in(study: Study) -> str:
    return f"({study.unit})" if study.unit else ""


def fit_section(study: Study) -> Html | None:
    records, units = study.evidence.records, study.cost.system.positions_by_unit
    if not records:
        return None

    def imitation(index: int) -> list[float | None]:
        """Return the measured error, or that of each unit from the projection if there are several."""
        if len(units) == 1:
            return [records[index].imitation_error]
        gaps = study.gaps(index, study.mimics[index]) if index in study.mimics else None
        return [None if gaps is None else np.sqrt(np.mean(gaps[:, own] ** 2)) for own in units.values()]

    errors = np.array([[each.projection_error or 0, each.imitation_error or 0] for each in records])
    longest, typical = errors.max() or 1.0, np.maximum(np.median(errors, axis=0), _solver_noise(study))
    rows = [
        [
            join(
                study.label(index),
                tag("b.loose", " stands out") if (errors[index] > 3 * typical).any() else None,
            ),
            number(motion.duration),
            number(record.samples, 9),
            number(record.projection_error, 2),
            *(number(error, 2) for error in imitation(index)),
            join(bar(errors[index, 0] / longest), bar(errors[index, 1] / longest, "mimic")),
        ]
        for index, (record, motion) in enumerate(zip(records, study.cost.demonstrations, strict=True))
    ]
    heads = [
        "recording",
        "~>duration (s)",
        "~>samples",
        "~" * (len(units) > 1) + f">projection {_in(study)}",
        *(">imitation" + f" ({unit})" * bool(unit) for unit in units),
        "~",
    ]
    return join(
        tag(
            "p",
            "Errors of position are RMS over time and joints. The ",
            tag("b.expert", "projection"),
            " is the nearest motion that the model allows, so its error is noise and faults of the "
            "model. What the ",
            tag("b.mimic", "imitation"),
            " adds to that is what the cost does not explain.",
        ),
        table(heads, rows),
        join(tag("h3", "Notes from reading them"), bullets(study.evidence.notes))
        if study.evidence.notes
        else None,
    )


def bound_section(study: Study) -> Html | None:
    cost, evidence = study.cost, study.evidence
    if not evidence.records or study.is_path:
        return None
    noise = _solver_noise(study)
    bounded, rows = any(record.bound is not None for record in evidence.records), []
    for index, mimic in study.bounded.items():
        bound, measured = (
            evidence.records[index].bound,
            np.linalg.norm(study.gaps(index, mimic), axis=1).max(),
        )
        verdict = None
        if bound is not None:
            verdict = tag("b.firm", "holds") if measured <= bound else tag("b.loose", "exceeded")
            verdict = tag("span", "within solver noise") if bound < measured <= bound + noise else verdict
            if measured <= bound and bound > np.linalg.norm(moves(cost)):
                verdict = tag("span", "holds, but is wider than the motion")
        rows.append([study.label(index), number(bound, 2), number(measured, 2), verdict])
    if not bounded:
        standing = "This cost comes with no bound, so only the measurement speaks for it."
    elif cost.system.is_linear and cost.compiled.is_quadratic:
        standing = "The dynamics are linear and the cost is quadratic, so the bound is a theorem."
    else:
        standing = "The problem is not linear-quadratic, so the bound is an estimate: trust the measurement."
    rival, lines = evidence.rival_distance, evidence.lines
    return join(
        tag(
            "p",
            "Both figures are for the largest Euclidean distance, over all joints together, between a "
            "projected demonstration and the optimum that joins its ends. ",
            standing,
        ),
        table(["recording", f">bound {_in(study)}", f">measured {_in(study)}", ""], rows) if rows else None,
        note(f"Solved here for {len(rows)} of the {len(evidence.records)} demonstrations.")
        if len(rows) < len(evidence.records)
        else None,
        None
        if rival is None
        else tag("p.warning", f"A cheaper motion was found {number(rival, 2)} {study.unit} away."),
        tag("h3", "What this does not promise"),
        bullets(NOT_PROMISED),
        join(tag("h3", "What the method reported"), bullets(lines)) if lines else None,
    )
