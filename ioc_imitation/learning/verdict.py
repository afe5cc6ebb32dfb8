"""The plain verdict on a learned cost, with which the terminal's summary and the report both open."""

from collections.abc import Sequence

import numpy as np

from ..costs import Cost
from ..costs.words import counted, in_unit, listed, terms
from .body.findings import sentences
from .evidence import Evidence, HandError

Verdict = dict[str, str]
"""Sentences by their headings."""

LEARNED, EXPECTED, UNKNOWN, NEXT = "Learned", "Expected error", "Still unknown", "Record next"
ROBOT = "Robot"

MISFIT = 0.15
"""An RMS imitation error above this share of the largest move is called poor."""

EFFORTS = {"net-torque": "torque net of gravity", "control": "control effort"}
BLOCKS = {
    "constant": "the distance from a fixed goal",
    "own-goal": "the distance from each motion's own goal",
    "line": "the distance from a goal that moves along a line",
    "spline": "the distance from a moving reference",
    "hand": "the hand's distance from a goal",
    "quartic": "the fourth power of the distance",
}


def verdict(cost: Cost, evidence: Evidence) -> Verdict:
    """Say what the robot was doing, how far off a new motion will be, what is unknown, and what to record."""
    if not evidence.records and evidence.error is None:
        return {LEARNED: "Nothing: this cost was written down, and has no demonstrations."}
    return {
        LEARNED: _finding(cost, evidence) + _misfit(cost, evidence),
        **({ROBOT: " ".join(sentences(evidence.body))} if evidence.body else {}),
        EXPECTED: _accuracy(cost, evidence),
        UNKNOWN: _unknown(cost, evidence),
        NEXT: _advice(cost, evidence),
    }


def is_poor(cost: Cost, evidence: Evidence, margin: float = 1.0) -> bool:
    """Tell whether the error, beyond the recordings' noise, is large and no less than a straight move's."""
    noise = max((each.projection_error or 0 for each in evidence.records), default=0)
    least = max(margin * (evidence.straight_error or np.inf), 0.1 * cost.coordinate_scales[0])
    return bool((evidence.error or 0) >= np.hypot(least, 1.5 * noise))


def open_weights(cost: Cost, evidence: Evidence) -> set[str] | None:
    """Name the terms whose weights the data leave open; None if the method does not say."""
    names = {term["name"] for term in terms(cost)}
    if evidence.undetermined is None and not evidence.intervals:
        return None
    loose = names - set(evidence.intervals) if evidence.undetermined is None else set(evidence.undetermined)
    return names & loose.union(*evidence.confounded)


def moves(cost: Cost) -> np.ndarray:
    """Return the largest range that each position covers in one demonstration."""
    count = cost.system.position_count
    ranges = [np.ptp(each.states[:, :count], axis=0) for each in cost.demonstrations]
    return np.max([np.zeros(count), *ranges], axis=0)


def hand_in_words(hand: HandError) -> str:
    mm, degrees = (_plain(value) for value in (hand.mm, hand.degrees))
    return f"{mm} mm and {degrees} degrees at the hand ({hand.frame})"


def _plain(value: float) -> str:
    return f"{value:.0f}" if value >= 10 else f"{value:.2g}" if value >= 0.01 else "under 0.01"


def _finding(cost: Cost, evidence: Evidence) -> str:
    if not evidence.minima:
        return "A cost for which the demonstrations are not local minima, only nearly stationary."
    if is_poor(cost, evidence):
        return "Nothing: this cost is no nearer to the demonstrations than a straight move."
    if evidence.shares:
        return _mixture(cost, evidence)
    if evidence.family == "path":
        searched = " No simpler cost was found for it." * (len(evidence.tried + evidence.screened) > 1)
        return f"To track a path of {cost.duration:.2g} s, which moves with its start and goal.{searched}"
    if evidence.family in (None, "features") or not evidence.effort:
        method = f", by the method {evidence.method}" * bool(evidence.method)
        return f"A cost of {counted(len(terms(cost)), 'term')}{method}."
    family = evidence.family or ""
    names = {part.partition(":")[0].removesuffix("-pose") for part in family.split("+")}
    aims = {"effort", "varying-effort", "own-goal", "line", "spline", "coupled-spline"}
    names |= {"spline"} if ":" in family else set() if names & aims else {"constant"}
    paid = [text for name, text in BLOCKS.items() if name in names]
    paid += ["speed"] * (evidence.effort != "control") + [EFFORTS.get(evidence.effort, evidence.effort)]
    sure = open_weights(cost, evidence) == set() and not evidence.alternatives
    varies = ", with weights that vary in time" * ("varying" in family)
    return f"{'The motions minimise' if sure else 'One cost that fits weighs'} {listed(paid)}{varies}."


def _misfit(cost: Cost, evidence: Evidence) -> str:
    poor = (evidence.imitation_error or 0) > MISFIT * moves(cost).max() > 0
    return " It imitates the demonstrations poorly, so do not take it for the demonstrator's cost." * bool(
        poor
    )


def _mixture(cost: Cost, evidence: Evidence) -> str:
    """Give each share with its range, and say so where the data did not decide it."""
    shares, ranges, loose = evidence.shares, evidence.share_intervals, open_weights(cost, evidence)
    parts = [
        f"{name} {shares[name]:.0%}" + (" ({:.0%} to {:.0%})".format(*ranges[name]) if name in ranges else "")
        for name in sorted(shares, key=lambda name: -shares[name])
        if shares[name] >= 0.005
    ]
    doubt = ", shares that the data do not determine" * (loose != set() or bool(evidence.confounded))
    return f"Of the criteria offered, the motions minimise {listed(parts)}{doubt}."


def _accuracy(cost: Cost, evidence: Evidence) -> str:
    if evidence.error is None:
        return "Unknown, as none was measured."
    errors = evidence.errors_by_unit or {cost.system.position_unit: evidence.error}
    error = listed([in_unit(value, unit) for unit, value in errors.items()]) + " RMS"
    error = f"{hand_in_words(evidence.hand)}; {error} a joint" if evidence.hand else error
    if evidence.expected_error is not None:
        return f"{error}, on held-out demonstrations."
    why = (
        "it takes three demonstrations to hold one out" if len(evidence.records) < 3 else "none was held out"
    )
    return f"Unknown, as {why}. On those shown, {error}."


def _unknown(cost: Cost, evidence: Evidence) -> str:
    if evidence.family == "path":
        return "How it gives way to a via-point or an obstacle: its stiffness is undetermined, and a default."
    loose = open_weights(cost, evidence)
    lines = [f"The data cannot tell apart {_some(names)}." for names in evidence.confounded]
    if loose is None:
        lines.append("Which weights the data determine, as this method does not say.")
    elif loose:
        count = f"{len(loose)} of {len(terms(cost))}"
        lines.append(f"Weights marked ? ({count}) are undetermined: they may be over 25% off.")
    if evidence.alternatives and not evidence.shares:
        lines.append(f"Other costs predict about as well: {_some(evidence.alternatives)}.")
    if evidence.rival_distance is not None:
        lines.append("A cheaper motion was found elsewhere, so the mimic is a local optimum only.")
    return " ".join(lines) or "Whether an untried cost fits too. In this one, each weight is known to 25%."


def _some(names: Sequence[str], most: int = 6) -> str:
    return listed([*names[:most], *[f"{len(names) - most} more"] * (len(names) > most)])


def _advice(cost: Cost, evidence: Evidence) -> str:
    missing = 3 - len(evidence.records)
    more = f"At least {counted(missing, 'more demonstration')}" if missing > 0 else "More demonstrations"
    if evidence.family == "path":
        return f"{more}, between the starts and goals that you will ask for."
    if evidence.confounded:
        return f"{more}, in other directions and at other speeds."
    if missing > 0 or open_weights(cost, evidence) != set():
        return f"{more}, from other starts."
    return "Nothing, unless you will ask for starts or goals far from those shown."
