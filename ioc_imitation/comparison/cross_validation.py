"""`compare`: fit each method with some demonstrations held out, and score what it predicts for those."""

import signal
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ..baselines.interface import rms_error, task_of
from ..baselines.policies import Expert
from ..demonstrations.task import Count, quiet
from ..errors import InputError, IocError
from ..learning.methods import method_names
from ..learning.options import check_options, takes
from ..learning.preparation import prepare
from ..motions import Demonstration, Motion
from ..parallel import Workers, one_blas_thread
from ..planning.respected import OBSTACLES, demands_of
from ..systems import System
from ..systems.goal_sets import planes_of
from ..systems.integrators import Grid
from .contenders import Maker, contender, default_names
from .isolation import pack, run_apart
from .results import Comparison, Row

GIVEN = ("fixed_body", "limits", "floor", "spheres", "boxes", "clearance", "goal_plane", "goal_line")
"""Keywords of `learn` that every method which learns a cost gets."""


def compare(
    system: System,
    demonstrations: Sequence[Demonstration | Motion],
    *,
    methods: Sequence[str] | Mapping[str, Maker] | None = None,
    folds: int = 5,
    timeout: float = 120.0,
    expert: Expert | None = None,
    free_end: bool = False,
    align: bool = False,
    steps: int | None = None,
    integrator: str | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    progress: Callable[[str], None] = quiet,
    **options: Any,
) -> Comparison:
    """Cross-validate methods. One that fails, crashes or runs out of time is a row that says so.

    Args:
        methods: names, by default all that can run; or for each label a function that makes an `Imitator`.
        folds: the most groups that are held out in turn.
        timeout: the seconds that one fold may take. A process that times out or crashes tries no more.
        expert: whom DAgger asks.
        jobs, scheduler: how many local processes may fit at once, or the address of a Dask scheduler.
        options: the methods' own, as for `learn`. Each goes to the named methods that take it.
            Those in `GIVEN` go to all that learn a cost.
    """
    if folds < 2 or not 0 < timeout <= 1e6:
        raise InputError("Give two folds or more, and a timeout from above 0 to a million seconds.")
    if isinstance(demonstrations, Sequence) and any(
        getattr(each, "shows_a_skill", False) for each in demonstrations
    ):
        from ..skills.learning import NoStagesError
        from .skills import compare_skills

        unused = {"expert": expert, "free_end": free_end, "steps": steps, "integrator": integrator}
        with one_blas_thread(), suppress(NoStagesError):
            return compare_skills(system, demonstrations, methods, folds, progress, unused | options)
    given = {name: value for name in GIVEN if (value := options.pop(name, None)) is not None}
    # These refuse once what every fit would.
    demands_of(system, {}, **{name: value for name, value in given.items() if name in ("limits", *OBSTACLES)})
    planes = planes_of(given.get("goal_plane"), given.get("goal_line"))
    Grid(np.ones(1), 2 if steps is None else steps, integrator or "rk4")
    workers = Workers(jobs, scheduler)
    with one_blas_thread():
        ready = prepare(system, demonstrations, free_end=free_end)
    # Rest is trimmed here, once, so that every method sees the same motions.
    system, notes = ready.system, list(ready.notes)
    prepared = [replace(each, trim=False, notes=()) for each in ready.demonstrations]
    if len(prepared) < 2:
        raise InputError(
            "With one demonstration nothing can be held out. Record two or more, from different starts. "
            "Meanwhile `learn --method NAME` says how well each method imitates this one, which tells "
            "nothing of new starts."
        )
    if methods is None:
        methods, missing = default_names(expert)
        notes += [f"Install the `baselines` extra to add: {', '.join(missing)}."] * bool(missing)
    learners: list[str] = []
    if not isinstance(methods, Mapping):
        make = partial(
            contender,
            expert=expert,
            free_end=free_end,
            align=align,
            steps=steps,
            integrator=integrator,
            given=given,
        )
        names = [methods] if isinstance(methods, str) else methods
        methods = {name: make(name, system, **options) for name in names}
        learners = [name for name in methods if name in method_names()]
    check_options(learners, options)
    notes += [
        f"The option {option} went to {', '.join(name for name in learners if takes(name, option))}."
        for option, value in options.items()
        if value is not None
    ]
    notes += ["Costs choose where on the goal's set to end. The other methods are told."] * bool(planes)
    if not methods:
        raise InputError("No method was named. Name one or more.")
    groups = [list(range(first, len(prepared), folds)) for first in range(min(folds, len(prepared)))]
    # A process takes several folds of a method, unless workers are spare: starting one takes a second.
    parts = min(-(-workers.width // len(methods)), len(groups))
    batches = [(name, groups[part::parts]) for name in methods for part in range(parts)]
    packed = [
        pack([partial(score_fold, methods[name], prepared, held) for held in own], timeout)
        for name, own in batches
    ]
    progress(f"Comparing {len(methods)} method{'s' * (len(methods) > 1)} on {len(groups)} folds")
    rows = {name: Row(name) for name in methods}
    for index, (ended, status) in _run(workers, packed):
        name, own = batches[index]
        row = rows[name]
        for part in ended:
            row.errors |= part.errors
            row.motions |= part.motions
            row.failures |= part.failures
            row.fit_seconds += part.fit_seconds
        reason = (
            f"out of time: a fold took over {timeout:g} s. Raise --timeout."
            if status == -signal.SIGALRM
            else f"crashed: its process ended with status {status}."
        )
        row.failures |= {number: reason for held in own[len(ended) :] for number in held}
        if len(row.errors) + len(row.failures) == len(prepared):
            done = sum(len(each.errors) + len(each.failures) == len(prepared) for each in rows.values())
            progress(Count.of(done, len(rows), f"  {name}: {row.failure.partition(':')[0] or 'done'}"))
    ranked = sorted(rows.values(), key=lambda row: (len(row.failures), row.error or 0))
    return Comparison(system, prepared, groups, ranked, notes)


def _run(workers: Workers, packed: list[bytes]) -> Iterator[tuple[int, tuple[list[Row], int]]]:
    if workers.scheduler:
        yield from enumerate(workers.map(run_apart, packed))
        return
    # Each batch has a process of its own already, so threads are enough to wait for them.
    pool, stop = ThreadPoolExecutor(workers.width), threading.Event()
    try:
        futures = {pool.submit(run_apart, each, stop): index for index, each in enumerate(packed)}
        for future in as_completed(futures):
            yield futures[future], future.result()
    finally:
        stop.set()
        pool.shutdown(cancel_futures=True)


def score_fold(make: Maker, demonstrations: Sequence[Demonstration], held: Sequence[int]) -> Row:
    """Fit on the other demonstrations, and predict each held-out one from its start, goal and duration."""
    row = Row("")
    try:
        imitator, began = make(), time.process_time()
        imitator.fit([each for number, each in enumerate(demonstrations) if number not in held])
        row.fit_seconds.append(time.process_time() - began)
    except Exception as error:
        verdict = "does not apply" if isinstance(error, InputError) else "fit failed"
        row.failures = dict.fromkeys(held, f"{verdict}: {_words(error)}")
        return row
    for number in held:
        try:
            motion = Demonstration(
                *imitator.predict(*task_of(demonstrations[number])), source="its prediction"
            )
            if motion.positions.shape[1] != demonstrations[number].positions.shape[1]:
                raise InputError("Its prediction has the wrong number of columns.")
            row.errors[number] = rms_error((motion.time, motion.positions), demonstrations[number])
            row.motions[number] = motion
        except Exception as error:
            row.failures[number] = f"no motion: {_words(error)}"
    return row


def _words(error: Exception) -> str:
    return str(error) if isinstance(error, IocError) else f"{type(error).__name__}: {error}"
