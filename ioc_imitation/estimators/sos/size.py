"""How large a program will be, counted before anything is built."""

import contextlib
import os
from dataclasses import dataclass
from pathlib import Path

from ...errors import InputError
from .polynomials import monomial_count
from .putinar import gram_degree
from .setting import Setting

PLAIN_BLOCK = 15
"""Clarabel factors a dense matrix of side n (n + 1) / 2 for an n x n Gram block. Past this n it is slower."""

MAX_OPERATIONS = 2e12
"""Of one iteration: about a minute on one core, and a solve takes some twenty."""


@dataclass(frozen=True)
class Size:
    """A program's largest Gram block and identity, and what a solver is expected to need."""

    solver: str
    gram_block: int
    coefficients: int
    memory: float
    operations: float

    def fits(self, memory: float) -> bool:
        return self.memory <= memory and self.operations <= MAX_OPERATIONS


def measure(setting: Setting, degree: int, stages: int, solver: str | None = None) -> Size:
    """Count the program that has so many HJB inequalities, and choose its solver if none is given."""
    highest = max([degree, degree - 1 + setting.dynamics_degree, *(cut.degree for cut in setting.cuts)])
    block, others = (monomial_count(setting.count, gram_degree(highest, each)) for each in (0, 2))
    rows, shared = (monomial_count(setting.count, each) for each in (2 * gram_degree(highest, 0), degree))
    solver = solver or ("clarabel" if block <= PLAIN_BLOCK else "qics")
    if solver == "clarabel":
        sides = [block**2 / 2 + rows, *[others**2 / 2] * setting.count]
        memory, operations = (
            80 * stages * sum(side**2 for side in sides),
            stages * sum(side**3 / 3 for side in sides),
        )
    else:
        memory = 8 * (stages * rows * (rows + shared) + 4 * rows**2) + 2000 * stages * block**2
        operations = stages * (rows**3 / 3 + 4 * block**4) + (stages - 1) * rows * shared * (rows + shared)
    return Size(solver, block, rows, memory + 2e8, operations)


def usable_memory() -> float:
    """Return half of the bytes that the machine, or the container, has."""
    total = float(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    with contextlib.suppress(OSError, ValueError):
        total = min(total, float(Path("/sys/fs/cgroup/memory.max").read_text()))
    return total / 2


def admit(setting: Setting, degree: int, stages: int, solver: str | None, memory: float | None) -> Size:
    """Return the size of a program, or refuse it and name the degree that would fit."""
    memory = usable_memory() if memory is None else memory
    size = measure(setting, degree, stages, solver)
    if size.fits(memory):
        return size
    fitting = 1
    while measure(setting, fitting + 1, stages, solver).fits(memory):
        fitting += 1
    remedy = f"Degree {fitting} would fit" if fitting > 1 else "No degree would fit"
    raise InputError(
        f"At degree {degree} in {setting.count} variables the program is too large: Gram blocks of side "
        f"{size.gram_block:,} and {stages} x {size.coefficients:,} coefficients to match need "
        f"{size.memory / 1e9:,.1f} GB and {size.operations:.0e} operations an iteration, against limits of "
        f"{memory / 1e9:,.1f} GB and {MAX_OPERATIONS:.0e}. {remedy}. The default method, triangle, "
        "has no such limit."
    )
