"""Independent jobs through joblib: on the local cores, or on a Dask cluster."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

from .errors import InputError

Item, Result = TypeVar("Item"), TypeVar("Result")


@dataclass(frozen=True)
class Workers:
    """Where jobs run: `jobs` local processes (by default one a core), or the Dask `scheduler` at an address."""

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
        if self.scheduler is None and (self.jobs == 1 or len(items) < 2):
            return [_on_one_thread(function, item) for item in items]
        import joblib

        with self._backend(len(items)):
            return joblib.Parallel(batch_size=1)(
                joblib.delayed(_on_one_thread)(function, item) for item in items
            )

    @contextmanager
    def _backend(self, count: int) -> Iterator[None]:
        import joblib

        if self.scheduler is None:
            with joblib.parallel_config("loky", n_jobs=self.width, inner_max_num_threads=1, max_nbytes=None):
                yield
            return
        try:
            from distributed import Client
        except ImportError as error:
            raise InputError("--scheduler needs Dask. Install this package with its `dask` extra.") from error
        try:
            client = Client(self.scheduler, timeout=10)
        except (OSError, ValueError) as error:
            raise InputError(
                f"No Dask scheduler answers at {self.scheduler}. Start one, or leave out --scheduler."
            ) from error
        # Given `scatter`, joblib stops spreading large arguments itself. What it spreads is lost with a
        # worker, while arguments that travel inside a task are sent again.
        with client, joblib.parallel_config("dask", n_jobs=max(count, 2), client=client):
            yield


SERIAL = Workers(1)


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Our matrices are small: threads cost more than they save, and would make results depend on the machine."""
    from threadpoolctl import threadpool_limits

    with threadpool_limits(1):
        yield


def _on_one_thread(function: Callable[[Any], Result], item: Any) -> Result:
    with one_blas_thread():
        return function(item)
