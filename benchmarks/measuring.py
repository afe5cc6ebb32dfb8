"""Measuring a command or a function in a fresh process. A failure is a row with a `failure`, never a time."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import Any, TypeVar

Row = dict[str, Any]
Result = TypeVar("Result")

ROOT = Path(__file__).resolve().parent.parent
MOST_SECONDS = 1800


def data_folder() -> Path | None:
    folder = os.environ.get("IOC_IMITATION_DATA")
    return Path(folder).resolve() if folder else None


def to_json(value: Any, indent: int | None = None) -> str:
    return json.dumps(
        value, indent=indent, default=lambda each: each.tolist() if hasattr(each, "tolist") else str(each)
    )


def timed(function: Callable[..., Result], *arguments: Any, **options: Any) -> tuple[Result, Row]:
    """Return what the function returns, and its wall time and this process's CPU time."""
    wall, cpu = time.perf_counter(), time.process_time()
    result = function(*arguments, **options)
    return result, {"seconds": time.perf_counter() - wall, "cpu_seconds": time.process_time() - cpu}


def command(*arguments: Any) -> Row:
    """Measure a whole `ioc-imitation` command. With --json, `summary` is what it printed."""
    row, printed = _python("-m", "ioc_imitation", *map(str, arguments))
    return row | {"summary": json.loads(printed)} if "--json" in arguments and "failure" not in row else row


def call(function: Callable[..., Row], *arguments: Any, **options: Any) -> Row:
    """Return the row that a module's function gives in a fresh process, with that process's peak memory.

    The arguments travel as JSON. The times are the whole process's, unless the function gives its own.
    """
    row, printed = _python(
        "-m", __name__, to_json([function.__module__, function.__name__, arguments, options])
    )
    return row if "failure" in row else row | json.loads(printed.splitlines()[-1])


def _python(*arguments: str) -> tuple[Row, str]:
    import psutil

    with tempfile.TemporaryDirectory() as folder:
        usage, together, deadline = Path(folder, "usage"), 0, time.monotonic() + MOST_SECONDS
        with psutil.Popen(
            [
                sys.executable,
                "-I",
                str(ROOT / "benchmarks/launcher.py"),
                str(usage),
                sys.executable,
                *arguments,
            ],
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            cwd=ROOT,
            env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
        ) as launcher:
            # The kernel knows the peak of the largest process. That of all together has to be sampled.
            while True:
                with suppress(subprocess.TimeoutExpired):
                    printed, said = launcher.communicate(timeout=0.1)
                    break
                with suppress(psutil.Error):
                    family = launcher.children(recursive=True)
                    together = max(together, sum(each.memory_info().rss for each in family))
                    for each in family if time.monotonic() > deadline else ():
                        each.kill()
            if status := launcher.wait():
                last = "".join(said.strip().splitlines()[-1:])
                return {
                    "failure": f"over {MOST_SECONDS} s"
                    if time.monotonic() > deadline
                    else f"status {status}: {last}"
                }, ""
        row = json.loads(usage.read_text())
    return row | {"peak_mb": max(row["peak_mb"], together / 1e6)}, printed


if __name__ == "__main__":
    module, name, given, named = json.loads(sys.argv[1])
    print(to_json(getattr(import_module(module), name)(*given, **named)))
