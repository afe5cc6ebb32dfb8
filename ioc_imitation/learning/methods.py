"""The methods by name. A method is a function `(task, *, its own options) -> Cost`."""

import inspect
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from importlib import import_module
from typing import Any

from ..costs import Cost
from ..demonstrations.task import Task
from ..errors import InputError
from ..estimators.fit import Fit
from ..estimators.triangle import method as triangle_estimator
from .blocks import Blocks
from .body.motion import advice, from_motion
from .constraints import UNEXPLAINED, choose_by_the_ends
from .costs import estimate_of, refuse_failure
from .features import FeatureChoice
from .finer_steps import on_finer_steps
from .measuring import Estimate
from .search import Search

Method = Callable[..., Cost | Estimate]

ENTRY_POINTS = "ioc_imitation.methods"


def triangle(
    task: Task,
    *,
    family: str | None = None,
    effort: str | None = None,
    features: FeatureChoice | None = None,
    solver: str = "structured",
) -> Estimate:
    """Learn a cost with no features to pick.

    Args:
        family: the name of one, instead of the choice from the data.
        effort: likewise: "torque", "net-torque" (net of gravity) or "acceleration".
        features: fit a mixture of these instead of a family.
        solver: "structured", or "conic" for the slow reference.
    """
    if solver not in triangle_estimator.SOLVERS:
        raise InputError(
            f"There is no solver {solver!r}. Choose from: {', '.join(triangle_estimator.SOLVERS)}."
        )
    if task.contacts.goal:
        task = replace(task, held_ends=True)
    blocks = Blocks.of(task, family, effort, features, paths=True)
    search = Search(blocks, partial(triangle_estimator.fit, solver=solver))
    if body := from_motion(search):
        task = replace(task, system=body.system)
        search = Search(replace(blocks, task=task), search.estimator)
    search, chosen = choose_by_the_ends(search)
    if isinstance(chosen, Fit):
        chosen, bounds = on_finer_steps(search, chosen), None
        if not task.contacts.touching:  # else the cheapest motion goes through an obstacle
            task.progress("Looking for a cheaper rival motion")
            chosen = triangle_estimator.without_rivals(chosen, solver, 0.01 * task.spread)
            bounds = triangle_estimator.bounds(chosen)
        own = {"solver": solver, "bounds": bounds, "lines": [UNEXPLAINED] * search.blocks.task.held_ends}
        chosen = replace(chosen, evidence=chosen.evidence | own)
    estimate = estimate_of(search, chosen)
    refuse_failure(estimate, named=bool(family or features))
    if body:
        return estimate.with_evidence(replace(estimate.evidence, body=body.changes, notes=list(body.notes)))
    notes = estimate.evidence.notes + advice(search, estimate)
    return estimate.with_evidence(replace(estimate.evidence, notes=notes))


def _classic(module: str) -> Method:
    """Return the search around an estimator's `fit`, with that function's options beside its own."""
    home = import_module(f"..estimators.{module}", __package__)

    def method(
        task: Task, *, family: str | None = None, features: FeatureChoice | None = None, **options: Any
    ) -> Estimate:
        blocks = Blocks.of(task, family, None, features, paths=False)
        blocks = replace(blocks, further=getattr(home, "FURTHER_FAMILIES", ()))
        search = Search(blocks, partial(home.fit, **options))
        return estimate_of(search, search.choose())

    shared, own = (list(inspect.signature(each).parameters.values()) for each in (method, home.fit))
    method.__signature__ = inspect.Signature(shared[:-1] + own[1:])  # type: ignore[attr-defined]
    return method


def _sum_of_squares(name: str) -> Method:
    return getattr(import_module("..estimators.sos.method", __package__), name)


# Those that are seldom used are made when they are.
_METHODS: dict[str, Method | tuple[Callable[[str], Method], str]] = {
    "triangle": triangle,
    "triangle-sos": (_sum_of_squares, "triangle_sos"),
    "hjb-sos": (_sum_of_squares, "hjb_sos"),
    "bilevel": (_classic, "bilevel"),
    "inverse-lqr": (_classic, "inverse_lqr"),
    "max-margin": (_classic, "max_margin"),
    "apprenticeship": (_classic, "apprenticeship"),
}


def register_method(name: str, method: Method) -> None:
    """Add a method for this process. A package adds one in the entry points `ioc_imitation.methods`."""
    _METHODS[name] = method


def method_names() -> list[str]:
    from importlib.metadata import entry_points

    return list(dict.fromkeys([*_METHODS, *entry_points(group=ENTRY_POINTS).names]))


def find_method(name: str) -> Method:
    if name in _METHODS:
        found = _METHODS[name]
        return found[0](found[1]) if isinstance(found, tuple) else found
    from importlib.metadata import entry_points

    for entry in entry_points(group=ENTRY_POINTS, name=name):
        return entry.load()
    raise InputError(f"There is no method {name!r}. Choose from: {', '.join(method_names())}.")
