"""Play motions together in 3D: live in the browser, or as one offline page."""

import argparse
import os
from collections.abc import Sequence
from pathlib import Path

from ..errors import InputError
from ..outputs import PAGE, check_output
from .options import add_recording_options, add_robot_options, load_system, read_recordings


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("robot", metavar="ROBOT", help="a URDF or xacro file, or a built-in system")
    parser.add_argument("trajectories", nargs="+", metavar="TRAJECTORY", help="recordings or written motions")
    parser.add_argument("-o", "--output", metavar="scene.html", help="write a page instead of playing live")
    parser.add_argument("--no-browser", action="store_true", help="print the live address without opening it")
    add_robot_options(parser)
    add_recording_options(parser)


def run(arguments: argparse.Namespace) -> None:
    from ..viewer import show

    paths = list({os.path.realpath(path): path for path in arguments.trajectories}.values())
    output = arguments.output
    if output is not None:
        if Path(output).suffix.lower() not in (".html", ".htm", ""):
            raise InputError(f"The scene is a web page, and {output} is not named as one. Use -o scene.html.")
        check_output(output, PAGE, [arguments.robot, *paths])
    system = load_system(arguments.robot, arguments)
    read = read_recordings(paths, system, arguments)
    motions = dict(zip(_labels([each.source for each in read]), read, strict=True))
    show(system, motions, output, browser=not arguments.no_browser)


def _labels(paths: Sequence[str]) -> list[str]:
    """Name motions by their files, with as little of the path as tells them apart, and their episodes."""
    files = [Path(os.path.abspath(path)) for path in paths]
    labels, depth = [file.name if file.name.endswith(")") else file.stem for file in files], 0
    while len(set(labels)) < len(files) and depth < max(len(file.parts) for file in files):
        depth += 1
        labels = [os.path.join(*file.parts[1:][-depth:]) for file in files]
    return labels
