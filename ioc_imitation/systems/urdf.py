"""From a robot description to Pinocchio's model of it."""

import os
import re
import tempfile
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath
from typing import IO
from xml.etree import ElementTree
from xml.etree.ElementTree import Element
from xml.parsers import expat

import pinocchio as pin

from ..errors import InputError
from ..files import PathLike, read_bytes
from .packages import Packages
from .urdf_checks import link_of, validate

MAX_BYTES = 20_000_000
DYNAMICS_TAGS = ("inertial", "origin", "parent", "child", "axis", "limit", "dynamics")
_MAX_DEPTH = 50
_XACRO_TAGS = {f"xacro:{tag}" for tag in ("include", "macro", "property", "arg")}
_COMMENT = re.compile(rb"<!--.*?(?:-->|\Z)", re.DOTALL)
_STDERR_LOCK = threading.Lock()


@dataclass(frozen=True)
class Description:
    """A plain URDF that Pinocchio accepts, and what a person should know about how it was read."""

    text: str
    notes: tuple[str, ...] = ()


def parse(document: str | bytes, *, text: bool = False) -> Element:
    """Parse XML as ROS does, which takes a prefix such as `drake:` without its declaration.

    The model is all in attributes, so the text between tags is left out unless it is asked for.
    """
    builder, parser = ElementTree.TreeBuilder(), expat.ParserCreate()
    parser.StartElementHandler, parser.EndElementHandler = builder.start, builder.end
    parser.CharacterDataHandler = builder.data if text else None
    try:
        parser.Parse(document.lstrip(), True)
    except (expat.ExpatError, ValueError, LookupError) as error:
        raise InputError(
            f"It is not well-formed XML: {error}. Mend it there, or give a URDF or xacro file in UTF-8."
        ) from error
    level = [root := builder.close()]
    for _ in range(_MAX_DEPTH):
        level = [child for element in level for child in element]
    if level:
        raise InputError(f"Its tags are nested past the limit of {_MAX_DEPTH}. Give a URDF or xacro file.")
    return root


def read_description(
    path: PathLike, arguments: Mapping[str, str] | None = None, package_paths: Sequence[PathLike] = ()
) -> Description:
    """Read a URDF, xacro or MJCF file into a text that needs no other file, except meshes to be drawn."""
    content, packages = read_bytes(path, limit=MAX_BYTES), Packages(path, package_paths)
    try:
        # ROS takes any bytes in a comment, and one before the declaration. The lines keep their numbers.
        robot = parse(_COMMENT.sub(lambda found: b"\n" * found[0].count(b"\n"), content), text=True)
        # A URDF that xacro made can keep stray macro calls, so only definitions show that it needs expanding.
        if ".xacro" in map(str.lower, Path(path).suffixes) or any(
            each.tag in _XACRO_TAGS for each in robot.iter()
        ):
            from .xacro_files import expand

            robot = parse(expand(Path(path), arguments or {}, packages), text=True)
        elif arguments:
            raise InputError("It is no xacro file, so it takes no arguments. Leave out --xacro-arg.")
        notes: list[str] = []
        if robot.tag == "mujoco":
            from .mjcf import to_urdf

            robot, notes = to_urdf(robot, Path(path))
        notes += _mend(robot, Path(path).name.partition(".")[0])
        validate(robot)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    robot[:] = [each for each in robot if each.tag in ("link", "joint", "material")]
    for each in robot.iter():
        each.text = each.tail = None
        each[:] = [child for child in each if ":" not in child.tag]
        each.attrib = {name: value for name, value in each.items() if ":" not in name and name != "xmlns"}
    for each in [*robot.iter("mesh"), *robot.iter("texture")]:
        each.set("filename", packages.resolve(each.get("filename", "")))
    meshes = {mesh.attrib["filename"] for mesh in robot.findall("link/visual/geometry/mesh")}
    if absent := sorted(mesh for mesh in meshes if not (os.path.isabs(mesh) and os.path.isfile(mesh))):
        # Notes go into cost.json, where a package's name belongs and a user's folder does not.
        example = absent[0] if re.match(r"package://\w", absent[0]) else PureWindowsPath(absent[0]).name
        notes.append(
            f"{len(absent)} of {len(meshes)} meshes were not found, such as {example}. Simple shapes "
            "are drawn in their place; --package-path says where packages are."
        )
    ElementTree.indent(robot, " ")
    return Description(ElementTree.tostring(robot, encoding="unicode"), tuple(notes))


def _mend(robot: Element, name: str) -> list[str]:
    """Supply what other tools let people leave out, where it can mean only one thing."""
    notes = []
    robot.set("name", robot.get("name") or name or "robot")
    joints = robot.findall("joint")
    declared = {link.get("name") for link in robot.findall("link")}
    if "world" not in declared and any(link_of(joint, "parent") == "world" for joint in joints):
        robot.insert(0, Element("link", name="world"))
        notes.append("The link `world` is used but not declared. It is taken as the fixed base.")
    for joint in joints:
        if joint.get("type") in ("revolute", "prismatic") and joint.find("limit") is None:
            ElementTree.SubElement(joint, "limit")
        for limit in joint.findall("limit"):
            for rate in ("effort", "velocity"):
                if limit.get(rate, "-1").strip() in ("-1", "-1.0"):  # SDF writes -1 for no limit
                    limit.set(rate, "0")
    for link in robot.findall("link"):
        for inertial in link.findall("inertial"):
            mass = inertial.find("mass")
            if inertial.find("inertia") is None and (mass is None or mass.get("value") in ("0", "0.0")):
                link.remove(inertial)
    return notes


@contextmanager
def _diverted_stderr() -> Iterator[IO[bytes]]:
    """Catch what C++ code writes to standard error."""
    with _STDERR_LOCK, tempfile.TemporaryFile() as log:
        saved = os.dup(2)
        os.dup2(log.fileno(), 2)
        try:
            yield log
        finally:
            os.dup2(saved, 2)
            os.close(saved)


def build_model(text: str) -> pin.Model:
    """Parse a fixed-base URDF with joints of one degree of freedom; mimic joints come out independent."""
    robot = parse(text)
    validate(robot)
    # A flaw in how the robot looks, or in a controller's settings, is no reason to refuse its dynamics.
    robot[:] = robot.findall("link") + robot.findall("joint")
    for each in robot:
        each[:] = [tag for tag in each if tag.tag in DYNAMICS_TAGS]
        for tag in each.iter():
            for name, value in tag.items() if tag.tag not in ("link", "joint", "parent", "child") else ():
                words = " ".join(value.split())
                tag.set(name, re.sub("(?i)inf(inity)?", "1e300", words) if tag.tag == "limit" else words)
        for dynamics in each.findall("dynamics"):
            dynamics.attrib = {"damping": "0"} | dynamics.attrib
    with _diverted_stderr() as log:
        try:
            model, failure = pin.buildModelFromXML(ElementTree.tostring(robot, encoding="unicode")), []
        except (ValueError, RuntimeError) as error:
            model, failure = None, [str(error)]
        log.seek(0)
        # urdfdom goes on without an <inertial> that it cannot read, so any error of its counts.
        reasons = re.findall(r"Error:\s*(.*)", log.read().decode(errors="replace")) or failure
    if reasons:
        raise InputError(f"The URDF is not valid: {'; '.join(reasons[:2]).rstrip('.')}. Mend it there.")
    return model
