"""A URDF that can be passed around: it carries its meshes, and names no folder."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import PureWindowsPath
from xml.etree import ElementTree

from .geometry import PACKED, UNREADABLE, pack
from .urdf import DYNAMICS_TAGS, parse

BUDGETS = {"collision": 200_000_000, "visual": 20_000_000}
"""Meshes of each kind are packed, in this order, until all that is packed has so many characters."""


def detach_meshes(urdf: str) -> tuple[str, dict[str, str]]:
    """Return a URDF that names no folder, and the meshes that could be read, packed and by their names in it.

    What the model does not use is left out, as a texture, a sensor or a plugin may name a folder too.
    """
    robot = parse(urdf)
    robot.attrib = {key: value for key, value in robot.items() if key in ("name", "version")}
    robot[:] = robot.findall("link") + robot.findall("joint")
    for each in robot:
        each[:] = [tag for tag in each if tag.tag in (*DYNAMICS_TAGS, "mimic", "safety_controller", *BUDGETS)]
    for each in [*robot.iter("visual"), *robot.iter("collision")]:
        each[:] = [tag for tag in each if tag.tag in ("origin", "geometry")]
    names: dict[str, str] = {}
    packed: dict[str, str] = {}
    for kind, budget in BUDGETS.items():
        for mesh in robot.iterfind(f"link/{kind}//mesh"):
            source = mesh.get("filename", "")
            if source not in names:
                # A Windows path takes either slash. The number tells equal names apart.
                own = mesh.get("name", "") if source.startswith(PACKED) else source
                names[source] = f"{len(names) + 1}/{PureWindowsPath(own).name}"
                if sum(map(len, packed.values())) < budget:
                    with suppress(*UNREADABLE):
                        packed[names[source]] = pack(source)
            mesh.attrib = {"filename": names[source]} | {k: v for k, v in mesh.items() if k == "scale"}
    ElementTree.indent(robot, " ")
    return ElementTree.tostring(robot, encoding="unicode"), packed


def attach_meshes(urdf: str, packed: Mapping[str, str]) -> str:
    """Return the URDF of `detach_meshes` with its meshes inside it. They are unpacked when they are used."""
    robot = parse(urdf)
    for mesh in robot.iter("mesh"):
        if (name := mesh.get("filename", "")) in packed:
            mesh.attrib |= {"name": name, "filename": PACKED + packed[name]}
    return ElementTree.tostring(robot, encoding="unicode")
