"""What the commands share in talking to a person."""

import argparse
import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rich.progress import Progress

_bars: list["Progress"] = []


@contextmanager
def progress_bar() -> Iterator[None]:
    """On a terminal, show `progress` beside a bar and a clock, until there is a result or an error."""
    if sys.stderr.isatty():
        from rich.console import Console
        from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

        columns = BarColumn(20), TimeElapsedColumn(), TextColumn("{task.description}", markup=False)
        bar = Progress(
            *columns,
            console=Console(stderr=True),
            transient=True,
            redirect_stdout=False,
            refresh_per_second=4,
        )
        if bar.console.is_interactive:
            bar.add_task("Working", total=None)  # it pulses until the work can be counted
            bar.start()
            bar.console.show_cursor()  # a signal that ends the process would leave it hidden
            _bars.append(bar)
    try:
        yield
    finally:
        _remove_bar()


def _remove_bar() -> None:
    while _bars:
        _bars.pop().stop()


def progress(line: str) -> None:
    if not _bars:
        print(line, file=sys.stderr, flush=True)
        return
    done, total = getattr(line, "done", None), getattr(line, "total", None)
    _bars[0].update(_bars[0].task_ids[0], description=line.strip(), completed=done, total=total, refresh=True)


def say(text: str) -> None:
    """Print a result."""
    _remove_bar()
    print(text)


def add_json_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print the summary as JSON")


def report(arguments: argparse.Namespace, data: dict[str, Any], text: str) -> None:
    say(json.dumps(data, indent=1, default=lambda array: array.tolist()) if arguments.json else text)


def numbers(text: str) -> list[float]:
    """Read an option's comma-separated numbers."""
    try:
        return [float(part) for part in text.split(",")]
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not comma-separated numbers, as in 0.5,-1") from None
