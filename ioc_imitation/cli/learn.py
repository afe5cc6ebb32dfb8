"""Estimate the cost behind recordings, re-solve with it, and say how well it imitates."""

import argparse
from typing import Any

from ..outputs import COST, check_output
from .constraints import add_body_options, body_options
from .options import add_recording_options, add_robot_options, load_system, read_recordings
from .skills import add_skill_options, skill_options
from .terminal import add_json_option, progress, report

_SHARED = ("free_end", "align", "steps", "integrator", "jobs", "scheduler")
_OF_METHODS = ("family", "features", "solver", "degree", "regularization", "time_dependent", "free_time")


def add_learning_options(parser: argparse.ArgumentParser, *, one_method: bool = True) -> None:
    """Add the options of `learn`, `batch` and `compare`; `learning_options` reads them back."""
    about = None if one_method else "Each goes to the methods that take it."
    add = parser.add_argument_group("method", about).add_argument
    if one_method:
        add(
            "--method",
            default="triangle",
            help="triangle (default), triangle-sos, hjb-sos, bilevel, inverse-lqr, max-margin or "
            "apprenticeship",
        )
    add("--family", help="constant, line, coupled, spline, spline:K, ... (default: chosen from the data)")
    add(
        "--minimise",
        choices=["torque", "net-torque", "acceleration"],
        help="the effort (default: chosen from the data)",
    )
    add(
        "--features",
        metavar="NAME,...",
        help="fit a mixture of torque, acceleration, jerk, torque-change, work, hand-jerk and NAME=FORMULA",
    )
    add(
        "--free-time",
        action="store_true",
        default=None,
        help="for bilevel: the expert also chose each duration, so learn a price of time too",
    )
    add(
        "--solver",
        help="structured (default) or conic, the slow reference; for the -sos methods, clarabel or qics",
    )
    add("--degree", type=int, metavar="D", help="of the -sos methods' polynomials")
    add("--regularization", type=float, metavar="L", help="the -sos methods' weight on the L1 term")
    add(
        "--time-dependent",
        action=argparse.BooleanOptionalAction,
        help="whether those polynomials depend on time",
    )
    add = parser.add_argument_group("learning").add_argument
    add("--free-end", action="store_true", help="also learn a terminal cost, so that imitate needs no goal")
    add("--align", action="store_true", help="warp hand-guided repeats onto one timing first")
    add("--steps", type=int, metavar="N", help="time steps (default: chosen from the data)")
    add("--integrator", choices=["rk4", "euler", "radau"], help="default: rk4, or radau for stiff dynamics")
    add("--jobs", type=int, metavar="N", help="processes for independent fits (default: one a core)")
    add("--scheduler", metavar="ADDRESS", help="run independent fits on this Dask scheduler")


def learning_options(arguments: argparse.Namespace) -> dict[str, Any]:
    """Return the keywords of `learn`. An option that the one method lacks is refused before any work."""
    from ..learning.options import check_options

    own = {name: getattr(arguments, name) for name in _OF_METHODS} | {"effort": arguments.minimise}
    if "method" in arguments:
        check_options([arguments.method], own)
        own["method"] = arguments.method
    return own | {name: getattr(arguments, name) for name in _SHARED}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "robot", metavar="ROBOT", help="a URDF or xacro file, or two-link, five-link, ocp1, ocp2 or ocp3"
    )
    parser.add_argument("recordings", nargs="+", metavar="RECORDING", help="tables, bags or arrays")
    parser.add_argument("-o", "--output", metavar="cost.json", required=True)
    add_json_option(parser)
    add_body_options(parser)
    add_skill_options(parser)
    add_learning_options(parser)
    add_robot_options(parser)
    add_recording_options(parser)


def run(arguments: argparse.Namespace) -> None:
    from ..learning import learn

    check_output(arguments.output, COST, [arguments.robot, arguments.limits, *arguments.recordings])
    options = learning_options(arguments) | skill_options(arguments) | body_options(arguments)
    system = load_system(arguments.robot, arguments)
    estimate = learn(
        system, read_recordings(arguments.recordings, system, arguments), progress=progress, **options
    )
    estimate.cost.save(arguments.output)
    report(arguments, estimate.to_dict(), f"{estimate}\nWrote {arguments.output}.")
