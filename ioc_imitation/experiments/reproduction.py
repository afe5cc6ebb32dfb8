"""Reproducing the paper's tables and figures into a folder."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from itertools import product
from pathlib import Path

from ..errors import InputError
from ..files import PathLike, replacing, write_text
from ..outputs import PLOT, Kind, check_output, signed
from ..parallel import Workers
from . import EXPERIMENTS, METHODS
from .figures import DRAWINGS
from .results import Result
from .runner import Runner
from .studies import SMALL, Design, Studies

OUTPUTS = {
    "json": Kind("a result", signed(rb'\A\{"seed": \d+, "small": ')),
    "md": Kind("a table", signed(rb"\A.*\s+\|.*\| published baseline +\| published triangle ")),
    "png": PLOT,
}


def reproduce(
    name: str,
    out: PathLike,
    *,
    small: bool = False,
    seed: int = 0,
    methods: Sequence[str] = METHODS,
    jobs: int | None = None,
    scheduler: str | None = None,
    progress: bool = True,
) -> dict[str, Result]:
    """Run one of `EXPERIMENTS`, or "all", and write NAME.json, NAME.md and NAME.png for each.

    Trials are kept in the folder `trials` of `out`, and a trial that is there is not run again.

    Args:
        small: two repeats at low degrees, in place of the paper's ten at up to degree 8.
        jobs, scheduler: the number of local processes, or the address of a Dask scheduler.
    """
    if name not in (*EXPERIMENTS, "all"):
        raise InputError(
            f"There is no experiment {name!r}. Choose from: {', '.join(sorted(EXPERIMENTS))}, all."
        )
    if not methods or not set(methods) <= set(METHODS):
        raise InputError(f"The experiments compare {', '.join(METHODS)}. Choose methods among those.")
    if seed < 0:
        raise InputError(f"The seed is {seed}. Give a whole number from 0 up.")
    folder, results = Path(out), {}
    names = EXPERIMENTS if name == "all" else [name]
    for each, (suffix, kind) in product(names, OUTPUTS.items()):
        check_output(folder / f"{each}.{suffix}", kind)
    runner = Runner(folder / "trials", Workers(jobs, scheduler), progress)
    studies = Studies(
        runner, SMALL if small else Design(), [each for each in METHODS if each in methods], seed
    )
    for each in names:
        results[each] = result = getattr(studies, each)()
        write_text(
            folder / f"{each}.json", json.dumps({"seed": seed, "small": small} | asdict(result)) + "\n"
        )
        write_text(folder / f"{each}.md", f"{result}\n")
        with replacing(folder / f"{each}.png") as scratch:
            DRAWINGS[each](result).savefig(scratch, dpi=120)
    return results
