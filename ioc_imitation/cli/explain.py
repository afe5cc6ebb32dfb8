"""Write one offline page on what was learned and how far to trust it."""

import argparse

from ..outputs import PAGE, check_output
from .terminal import progress, say


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("cost", metavar="cost.json")
    parser.add_argument("-o", "--output", metavar="report.html", required=True)


def run(arguments: argparse.Namespace) -> None:
    from ..costs import Cost
    from ..report import explain

    check_output(arguments.output, PAGE, [arguments.cost])
    explain(Cost.load(arguments.cost), arguments.output, progress=progress)
    say(f"Wrote {arguments.output}.")
