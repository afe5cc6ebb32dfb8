"""The default method: the strict triangle program on the simplest family that explains the motion."""

from typing import Any

from ..costs import Cost
from ..costs.words import terms
from ..errors import InputError, SolveError
from ..estimators.triangle import Program
from .determination import determination
from .features import FeatureChoice
from .finer_steps import on_finer_steps
from .fitting import Fit, Rival, find_rival, fit
from .judging import CLOSE, explains, within
from .mixture import fit_mixture
from .selection import effort_of, select
from .task import Task


def triangle(
    task: Task,
    *,
    family: str | None = None,
    effort: str | None = None,
    features: FeatureChoice | None = None,
    solver: str = "structured",
) -> Cost:
    """Learn a cost with no features to pick.

    Args:
        family: the name of one, instead of the choice from the data.
        effort: likewise: "torque", "net-torque" (net of gravity) or "acceleration".
        features: fit a mixture of these instead of a family.
        solver: "structured", or "conic" for the slow reference.
    """
    if features is not None and (family or effort):
        raise InputError("Features say what the family and the effort would. Leave out one or the other.")
    task.progress("Fitting cost families" if features is None else "Fitting the features")
    evidence: dict[str, Any] = {}
    if features is None:
        found, evidence["tried"] = select(task, family, effort, solver)
        found = on_finer_steps(found, solver)
        evidence["effort"] = effort_of(found.task, found.family)
    else:
        found, evidence = fit_mixture(task, features, solver)
    task.progress(f"Refining {found.family.name}, and looking for a cheaper rival motion")
    found, rival_distance = _without_rivals(found.polished(), solver)
    task, at = found.task, found.task.projection.expansion
    weights, solution = found.refined.weights, found.refined.solution
    certificate = Program(found.features, at, free_end=task.free_end).certify(weights)
    cost = task.cost(
        found.features.members, weights / certificate.strictness if certificate else weights, None, solution
    )
    evidence |= {
        "family": found.family.name,
        "solver": solver,
        "pull": found.convex.strength,
        "bounds": certificate and certificate.bounds(at.scales[: task.system.position_count]).tolist(),
        "rival_distance": rival_distance,
        **determination(found, terms(cost)),
    }
    cost.evidence["method"].update(evidence, lines=_remarks(found, evidence))
    return cost


def _without_rivals(found: Fit, solver: str) -> tuple[Fit, float | None]:
    """Add each cheaper rival as a cut and fit again, if that leaves none and imitates nearly as well.

    Otherwise return the fit as it was, and the distance to its rival.
    """
    rivals: list[Rival] = []
    first = beaten = find_rival(found) if found.minima else None
    again = found
    while beaten and len(rivals) < 3:
        rivals.append(beaten[0])
        try:
            again = fit(found.task, found.family, found.features, solver=solver, rivals=rivals).polished()
        except SolveError:
            break
        if again.error > 1.2 * found.error and not (explains(again) or within(again, CLOSE)):
            break
        beaten = find_rival(again)
    return (found, first[1]) if first and beaten else (again, None)


def _remarks(found: Fit, evidence: dict[str, Any]) -> list[str]:
    system, lines = found.task.system, []
    if "shares" in evidence:
        shares = sorted(evidence["shares"].items(), key=lambda pair: -pair[1])
        lines.append(f"Shares of the cost: {', '.join(f'{name} {share:.0%}' for name, share in shares)}.")
        lines += [f"The data cannot tell apart: {', '.join(names)}." for names in evidence["confounded"]]
    elif evidence["effort"] == "acceleration":
        torques = getattr(system, "has_inertia", False)
        lines.append(
            "The effort is the joints' acceleration."
            + " The URDF has no inertias, so there are no torques to give." * (not torques)
        )
    if found.family.follows_a_curve:
        lines.append(
            "r(t) is not a path to follow. It anchors a spring that draws the motion along, and lies far "
            "from it where the spring is soft and the motion turns sharply."
        )
    if evidence["bounds"] is None:
        lines.append(
            "There is no bound: it needs a cost that is convex about the projected demonstrations in every "
            "direction, also past a limit that holds them."
            if found.minima
            else "There is no bound: the demonstrations are not local minima of this cost, only nearly "
            "stationary for it. Leave out --family for a cost that imitates them."
        )
    else:
        exact = system.is_linear and found.features.is_quadratic
        lines.append(
            "The bound is on the largest distance between a projected demonstration and the optimum "
            "between its ends. "
            + ("Here it is a theorem." if exact else "On nonlinear dynamics it is a local estimate.")
        )
    if not evidence["undetermined"]:
        lines.append("Within this family the demonstrations determine every weight; the prior decided none.")
    elif found.family.follows_a_curve and len(found.task.demonstrations) == 1:
        lines.append(
            "Weights marked ? are undetermined, and the prior decided them: "
            "one demonstration cannot tell how stiff a time-varying cost is. "
            "Add demonstrations from other starts."
        )
    elif found.minima:
        lines.append(
            "Weights marked ? are undetermined by the demonstrations, and the prior decided them. "
            "Add demonstrations from other starts."
        )
    if evidence["rival_distance"] is not None:
        lines.append(
            f"A cheaper motion lies {evidence['rival_distance']:.2g} {system.position_unit} away, "
            "and no cost of this family that imitates as well excludes it. "
            "The mimic is a local optimum only."
        )
    return lines
