"""What the commands share in talking to a person."""

import argparse
import json
import os
import sys
from collections.abc import Iterable
from typing import Any

from ..errors import InputError


def progress(line: str) -> None:
    print(line, file=sys.stderr, flush=True)


def add_json_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print the summary as JSON")


def report(arguments: argparse.Namespace, data: dict[str, Any], text: str) -> None:
    print(json.dumps(data, indent=1, default=lambda array: array.tolist()) if arguments.json else text)


def check_output(output: str, inputs: Iterable[str | None]) -> None:
    """Refuse, before any work, an output that is a folder or would take the place of an input."""
    if os.path.isdir(output):
        raise InputError(f"The output {output} is a folder. Name a file.")
    for path in inputs:
        if path and os.path.exists(path) and os.path.exists(output) and os.path.samefile(path, output):
            raise InputError(f"The output {output} is also an input, which would be lost. Name another file.")


def numbers(text: str) -> list[float]:
    """Read an option's comma-separated numbers."""
    try:
        return [float(part) for part in text.split(",")]
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not comma-separated numbers, as in 0.5,-1") from None
