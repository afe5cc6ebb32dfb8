"""The `ioc-imitation` command.

Each subcommand is a module with `configure(parser)` and `run(arguments)`. They import numerical
libraries inside `run`, so that `--help` is quick.
"""

import argparse
from collections.abc import Sequence
from contextlib import nullcontext
from importlib import import_module
from typing import Any

from .. import __version__
from ..process import exit_status
from .terminal import progress_bar

COMMANDS = ["demo", "learn", "batch", "imitate", "show", "inspect", "explain", "compare", "reproduce"]


class _Command(argparse.ArgumentParser):
    """A subcommand's parser, whose options may stand between its files."""

    _parsing = False

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        if self._parsing:  # before Python 3.13, the intermixed parse calls this method
            return super().parse_known_args(args, namespace)
        self._parsing = True
        try:
            return self.parse_known_intermixed_args(args, namespace)
        finally:
            self._parsing = False


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="ioc-imitation", description="Learn the cost behind a robot's demonstrations, and imitate it."
    )
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND", parser_class=_Command)
    for name in COMMANDS:
        module = import_module(f".{name}", __name__)
        command = commands.add_parser(name, help=module.__doc__, description=module.__doc__)
        module.configure(command)
        command.set_defaults(run=module.run, command=name)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command and return its exit status."""
    arguments = build_parser().parse_args(argv)

    def work() -> None:
        # `show` may serve for hours, and `reproduce` counts its own trials.
        with nullcontext() if arguments.command in ("show", "reproduce") else progress_bar():
            arguments.run(arguments)

    return exit_status(work)
