"""Write one offline page on what was learned and how far to trust it."""

import argparse

from .terminal import check_output, progress


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("cost", metavar="cost.json")
    parser.add_argument("-o", "--output", metavar="report.html", required=True)


def run(arguments: argparse.Namespace) -> None:
    from ..costs import Cost
    from ..report import explain

    check_output(arguments.output, [arguments.cost])
    explain(Cost.load(arguments.cost), arguments.output, progress=progress)
    print(f"Wrote {arguments.output}.")
