"""Compare the methods on held-out demonstrations, and draw their motions."""

import argparse

from ..outputs import PAGE, PLOT, check_output
from .constraints import add_body_options, body_options
from .learn import add_learning_options, learning_options
from .options import _names, add_recording_options, add_robot_options, load_system, read_recordings
from .terminal import add_json_option, progress, report


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("robot", metavar="ROBOT", help="a URDF or xacro file, or a built-in system")
    parser.add_argument("recordings", nargs="+", metavar="RECORDING", help="two demonstrations or more")
    parser.add_argument(
        "-o",
        "--output",
        default="comparison.html",
        metavar="FILE",
        help="the ranking with a 3D scene (.html), or plots (.png, .svg, .pdf); default: comparison.html",
    )
    add_json_option(parser)
    add = parser.add_argument_group("comparison").add_argument
    add(
        "--methods",
        type=_names,
        metavar="NAME,...",
        help="those of learn, cloning, dagger, dmp, promp, shifted-mean and least-jerk; "
        "for a skill, skill, "
        "cartesian-dmp, tp-gmm and frame-gaussians (default: all that can run)",
    )
    add("--folds", type=int, default=5, metavar="K", help="the most groups to hold out in turn (default: 5)")
    add(
        "--timeout",
        type=float,
        default=120,
        metavar="S",
        help="seconds for a method on one fold (default: 120)",
    )
    add("--expert", metavar="cost.json", help="a cost for DAgger to ask, which adds it to the table")
    add_body_options(parser)
    add_learning_options(parser, one_method=False)
    add_robot_options(parser)
    add_recording_options(parser)


def run(arguments: argparse.Namespace) -> None:
    from ..baselines.policies import optimal_expert
    from ..comparison import compare
    from ..comparison.results import check_picture
    from ..costs import Cost
    from ..errors import SolveError

    check_picture(arguments.output)
    kind = PAGE if arguments.output.lower().endswith((".html", ".htm")) else PLOT
    check_output(
        arguments.output, kind, [arguments.robot, arguments.expert, arguments.limits, *arguments.recordings]
    )
    system = load_system(arguments.robot, arguments)
    found = compare(
        system,
        read_recordings(arguments.recordings, system, arguments),
        methods=arguments.methods,
        folds=arguments.folds,
        timeout=arguments.timeout,
        expert=optimal_expert(Cost.load(arguments.expert)) if arguments.expert else None,
        progress=progress,
        **learning_options(arguments),
        **body_options(arguments),
    )
    try:
        if not any(row.errors for row in found.rows):
            raise SolveError("No method gave a motion. The table says why for each.")
        found.draw(arguments.output)
    finally:
        report(arguments, found.to_dict(), str(found))
    progress(f"Wrote {arguments.output}.")
