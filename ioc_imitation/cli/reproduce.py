"""Reproduce one of the paper's tables or figures, or all of them."""

import argparse

from ..experiments import EXPERIMENTS, METHODS


def configure(parser: argparse.ArgumentParser) -> None:
    add, names = parser.add_argument, [*sorted(EXPERIMENTS), "all"]
    add("name", choices=names, metavar="NAME", help=", ".join(names))
    add(
        "--out",
        required=True,
        metavar="DIR",
        help="for the numbers and figures; a second run resumes from it",
    )
    add("--small", action="store_true", help="two repeats at low degrees: a quick check")
    add("--seed", type=int, default=0, help="of the random starts and the noise (default: 0)")
    add("--method", choices=METHODS, action="append", help="only this method's column; repeatable")
    add("--jobs", type=int, metavar="N", help="processes to run trials in (default: one a core)")
    add("--scheduler", metavar="ADDRESS", help="run the trials on this Dask cluster")


def run(arguments: argparse.Namespace) -> None:
    from ..experiments.reproduction import reproduce

    options = {name: getattr(arguments, name) for name in ("small", "seed", "jobs", "scheduler")}
    results = reproduce(arguments.name, arguments.out, methods=arguments.method or METHODS, **options)
    print("\n\n".join(str(results[name]) for name in sorted(results)))
