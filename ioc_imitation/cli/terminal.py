"""What the commands share in talking to a person."""

import argparse
import json
import sys
from typing import Any


def progress(line: str) -> None:
    print(line, file=sys.stderr, flush=True)


def add_json_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print the summary as JSON")


def report(arguments: argparse.Namespace, data: dict[str, Any], text: str) -> None:
    print(json.dumps(data, indent=1, default=lambda array: array.tolist()) if arguments.json else text)


def numbers(text: str) -> list[float]:
    """Read an option's comma-separated numbers."""
    try:
        return [float(part) for part in text.split(",")]
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not comma-separated numbers, as in 0.5,-1") from None
