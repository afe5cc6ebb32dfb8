"""Independent jobs: on the local cores through joblib, or on a Dask cluster."""

import logging
import os
import pickle
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

from .errors import InputError, SolveError

Item = TypeVar("Item")
Result = TypeVar("Result")
Job = Callable[[], Any]

PATIENCE = 20.0
"""Seconds to wait for a scheduler, and for a worker whenever it has none."""


class CrashError(SolveError):
    """A job ended the process that ran it."""

    def __str__(self) -> str:
        return "A worker process died, perhaps for want of memory. Try fewer --jobs or --steps."


@dataclass(frozen=True)
class Workers:
    """Where jobs run: `jobs` local processes (by default one a core), or a Dask `scheduler`'s address."""

    jobs: int | None = None
    scheduler: str | None = None

    def __post_init__(self) -> None:
        if self.jobs is not None and self.jobs < 1:
            raise InputError(f"{self.jobs} jobs were asked for. Give one or more.")

    @property
    def width(self) -> int:
        """How many jobs are worth starting at once."""
        import joblib

        return self.jobs or (8 if self.scheduler else joblib.cpu_count())

    def map(self, function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
        """Return function(item) for each item, in order. Each job has one BLAS thread."""
        items = list(items)
        results = dict((self if self.scheduler or len(items) > 1 else SERIAL).as_completed(function, items))
        return [results[index] for index in range(len(items))]

    def as_completed(
        self, function: Callable[[Item], Result], items: Iterable[Item]
    ) -> Iterator[tuple[int, Result]]:
        """Yield each item's number and function(item) as soon as it is known."""
        jobs = [partial(_on_one_thread, function, *numbered) for numbered in enumerate(items)]
        if self.scheduler:
            return _on_cluster(jobs, self.scheduler)
        return (job() for job in jobs) if self.width == 1 else _on_cores(jobs, self.width)


SERIAL = Workers(1)


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Our matrices are small: threads cost more than they save, and make results depend on the machine."""
    from threadpoolctl import threadpool_limits

    with threadpool_limits(1):
        yield


def _on_one_thread(function: Callable[[Item], Result], index: int, item: Item) -> tuple[int, Result]:
    with one_blas_thread():
        return index, function(item)


def _on_cores(jobs: Sequence[Job], width: int) -> Iterator[Any]:
    import joblib
    from joblib.externals.loky.process_executor import TerminatedWorkerError

    with joblib.parallel_config("loky", n_jobs=width, inner_max_num_threads=1, max_nbytes=None):
        pool = joblib.Parallel(
            batch_size=1, return_as="generator_unordered", initializer=_end_with, initargs=(os.getpid(),)
        )
    try:
        yield from pool(joblib.delayed(job)() for job in jobs)
    except TerminatedWorkerError as error:
        raise CrashError from error


def _end_with(parent: int) -> None:
    """Left alone, the workers of a parent that was killed finish their jobs and then idle for minutes."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def _on_cluster(jobs: Sequence[Job], address: str) -> Iterator[Any]:
    """Send each job whole inside its task, which the scheduler keeps and hands out again if a worker dies.

    joblib's Dask backend would scatter every argument over 1 kB, which is then lost with its worker, and
    it waits for ever on a task that the scheduler has given up.
    """
    import cloudpickle

    try:
        import distributed
    except ImportError as error:
        raise InputError("--scheduler needs Dask. Install this package with its `dask` extra.") from error
    try:
        client = distributed.Client(address, timeout=PATIENCE, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"No Dask scheduler answers at {address}. Start one, or leave out --scheduler."
        ) from error
    with _silenced(logging.getLogger("distributed.client")), client:
        waiting = {client.submit(_on_a_worker, cloudpickle.dumps(job), pure=False) for job in jobs}
        while waiting:
            try:
                done = _next_done(client, waiting)
                waiting -= done
                outcomes = [pickle.loads(future.result(PATIENCE)) for future in done]
            except distributed.KilledWorker as error:
                raise CrashError from error
            except Exception as error:
                raise SolveError(
                    f"The cluster at {address} gave no result ({error}). Check that it is up, "
                    "and that it has workers with this version of ioc_imitation."
                ) from error
            for outcome in outcomes:
                if isinstance(outcome, Exception):
                    raise outcome
                yield outcome


def _next_done(client: Any, futures: set[Any]) -> set[Any]:
    """Wait for some to end. A job may end while there is no worker, as when it has killed the last one."""
    staffed = time.monotonic()
    while not (done := {future for future in futures if future.done()}):
        if client.nthreads():
            staffed = time.monotonic()
        elif time.monotonic() - staffed > PATIENCE:
            raise TimeoutError(f"it has had no worker for {PATIENCE:g} s")
        time.sleep(0.05)
    return done


@contextmanager
def _silenced(logger: logging.Logger) -> Iterator[None]:
    """The client logs tracebacks when it loses its scheduler, which our own error says in a line."""
    before, logger.disabled = logger.disabled, True
    try:
        yield
    finally:
        logger.disabled = before


_ONE_AT_A_TIME = threading.Lock()


def _on_a_worker(packed: bytes) -> bytes:
    """A Dask worker may have many threads, but the BLAS limit and our caches belong to the whole process."""
    import cloudpickle

    with _ONE_AT_A_TIME:
        job = pickle.loads(packed)
        try:
            return cloudpickle.dumps(job())
        except Exception as error:
            return cloudpickle.dumps(error)
