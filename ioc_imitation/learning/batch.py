"""`learn_many`: a cost for each of many tasks, side by side."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from typing import Any

from ..demonstrations.task import Count, quiet
from ..errors import IocError, SolveError
from ..parallel import CrashError, Workers
from ..systems import System
from .estimate import learn
from .measuring import Estimate
from .methods import Method, find_method, register_method
from .preparation import Recordings

Outcome = Estimate | IocError


def learn_many(
    system: System, tasks: Mapping[str, Recordings], **options: Any
) -> dict[str, Estimate | IocError]:
    """Return each task's estimate, or the error that stopped it alone. The options are those of `learn`."""
    outcomes = dict(learn_each(system, tasks, **options))
    return {name: outcomes[name] for name in tasks}


def learn_each(
    system: System,
    tasks: Mapping[str, Recordings],
    *,
    method: str | Method = "triangle",
    jobs: int | None = None,
    scheduler: str | None = None,
    progress: Callable[[str], None] = quiet,
    **options: Any,
) -> Iterator[tuple[str, Outcome]]:
    """Yield each task's name and outcome as soon as it is known."""
    workers, names = Workers(jobs, scheduler), list(tasks)
    registered = {method: find_method(method)} if isinstance(method, str) else {}
    attempt = partial(_attempt, system, registered, options | {"method": method})

    def outcomes() -> Iterator[tuple[str, Outcome]]:
        left = dict(tasks)
        with suppress(CrashError):
            for index, outcome in workers.as_completed(attempt, tasks.values()):
                del left[names[index]]
                yield names[index], outcome
        # A crash takes the jobs beside it along. One at a time, it takes only its own.
        for name, recordings in left.items():
            try:
                yield name, dict(workers.as_completed(attempt, [recordings]))[0]
            except CrashError as error:
                yield name, error

    for count, (name, outcome) in enumerate(outcomes(), 1):
        news = "failed" if isinstance(outcome, IocError) else "done"
        progress(Count.of(count, len(names), f"{count} of {len(names)}: {name} {news}"))
        yield name, outcome


def _attempt(
    system: System, registered: Mapping[str, Method], options: dict[str, Any], recordings: Recordings
) -> Outcome:
    for name, method in registered.items():
        register_method(name, method)  # this may be another process than the one that knew it
    try:
        return learn(system, recordings, jobs=1, **options)
    except IocError as error:
        return error
    except Exception as error:
        return SolveError(f"The method broke ({type(error).__name__}: {error}). Try another method.")
