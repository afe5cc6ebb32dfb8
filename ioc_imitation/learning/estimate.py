"""`learn`: prepare the demonstrations, run a method, and measure its cost by solving for it."""

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from importlib import import_module
from typing import Any

from numpy.typing import ArrayLike

from ..costs import Cost
from ..demonstrations.alignment import align as aligned
from ..demonstrations.discretisation import obey_euler
from ..demonstrations.task import Task, quiet
from ..errors import InputError
from ..parallel import Workers, one_blas_thread
from ..planning import Limits
from ..planning.request import CLEARANCE
from ..planning.respected import demands_of, respected_in
from ..systems import Robot, System
from ..systems.goal_sets import planes_of
from .body.findings import Finding
from .body.limits import given_limits, ridden_limits
from .constraints import ending_on, refuse_misses, with_constraints_told
from .measuring import Estimate, measure
from .methods import Method, find_method
from .preparation import Recordings, prepare


def learn(
    system: System,
    demonstrations: Recordings,
    *,
    method: str | Method = "triangle",
    free_end: bool = False,
    align: bool = False,
    steps: int | None = None,
    integrator: str | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    progress: Callable[[str], None] = quiet,
    mark: Mapping[str, float] | None = None,
    closed: str | None = None,
    fixed_body: bool = False,
    limits: Limits | Sequence[Limits] | None = None,
    floor: float | None = None,
    spheres: Sequence[tuple[ArrayLike, float]] = (),
    boxes: Sequence[Sequence[ArrayLike]] = (),
    clearance: float = CLEARANCE,
    goal_plane: ArrayLike | None = None,
    goal_line: ArrayLike | None = None,
    **options: Any,
) -> Estimate:
    """Estimate the cost that the demonstrations minimise.

    Args:
        method: a name, or a function `(task, **options) -> Cost`.
        free_end: also learn a terminal cost, so that imitation needs no goal.
        align: warp the clocks of hand-guided repeats onto one timing before they are learned from.
        steps, integrator: the discretisation; by default chosen from the data.
        jobs, scheduler: how many local processes may fit at once, or the address of a Dask scheduler.
        mark, closed: for a skill, places by their time in the first recording, and whether "low" or "high"
            values close the gripper.
        fixed_body: believe the system as it is described, and look for no payload, friction or limit.
        limits, floor, spheres, boxes, clearance: what the demonstrator had to respect, as for `imitate`.
        goal_plane, goal_line: the set on which the hand had to end, likewise.
        options: the method's own, such as `family` and `features`. One that is None is not passed on.

    Raises:
        InputError: if the demonstrations cannot give a right answer.
        SolveError: if no cost was found whose optimal motions can be solved for.
    """
    demonstrations = [*demonstrations] if isinstance(demonstrations, Iterable) else [demonstrations]
    if mark or closed or any(getattr(each, "shows_a_skill", False) for each in demonstrations):
        learn_skill = import_module("..skills.summary", __package__).learn_skill
        unused = {
            "method": method != "triangle",
            "free_end": free_end,
            "steps": steps,
            "integrator": integrator,
            "limits": limits,
            "floor": floor is not None,
            "sphere": len(spheres),
            "box": len(boxes),
            "goal_plane": goal_plane is not None,
            "goal_line": goal_line is not None,
        }
        if skill := learn_skill(system, demonstrations, mark or {}, closed, progress, unused | options):
            return skill
    name, function = (
        (method, find_method(method))
        if isinstance(method, str)
        else (getattr(method, "__name__", "own"), method)
    )
    options = {key: value for key, value in options.items() if value is not None}
    try:
        inspect.signature(function).bind(None, **options)
    except TypeError as error:
        raise InputError(
            f"The method {name} {error}. Leave that option out, or choose another method."
        ) from error
    with one_blas_thread():
        given = {"limits": limits, "floor": floor, "spheres": spheres, "boxes": boxes, "clearance": clearance}
        demands = demands_of(system, {}, **given)
        fixed_body |= integrator == "euler" and isinstance(system, Robot)  # its steps would pass for a body
        body = given_limits(
            ending_on(system, planes_of(goal_plane, goal_line), free_end=free_end), demands.limits
        )
        prepared = prepare(body.system, demonstrations, free_end=free_end, fixed_body=fixed_body)
        motions, notes = prepared.demonstrations, list(prepared.notes)
        motions = tuple(aligned(motions)) if align and len(motions) > 1 else motions
        if integrator is None and steps is None and obey_euler(prepared.system, motions):
            integrator = "euler"
            notes.append(
                "The recordings obey Euler's steps, and so do this cost's motions: they are a simulation's."
            )
        task = Task(prepared.system, motions, free_end, steps, integrator, Workers(jobs, scheduler), progress)
        progress(f"Learning from {len(motions)} demonstration{'s' * (len(motions) > 1)} of {system.name}")
        task = replace(task, fixed_body=fixed_body, respected=respected_in(demands, given))
        body = body.then(Finding(task.system, prepared.body))
        if not fixed_body and (ridden := ridden_limits(task)).changes:
            body, task = body.then(ridden), replace(task, system=ridden.system)
        refuse_misses(task)
        found = function(task, **options)
        found = with_constraints_told(task, measure(task, found) if isinstance(found, Cost) else found, name)
        changes, notes = body.changes | found.evidence.body, notes + found.evidence.notes
        return found.with_evidence(replace(found.evidence, method=name, notes=notes, body=changes))
