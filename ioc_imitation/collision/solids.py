"""Solids for coal: those that a URDF gives a robot's links, and obstacles."""

from dataclasses import dataclass, replace
from typing import Any
from xml.etree.ElementTree import Element

import coal
import numpy as np
import pinocchio as pin
from numpy.typing import ArrayLike

from ..errors import InputError
from ..systems import Robot
from ..systems.geometry import UNREADABLE, load_mesh, numbers, origin
from ..systems.urdf import parse

STAND_IN_RADIUS = 0.06
"""Of the rods that stand in for absent geometry, as a share of the robot's length."""

FLOOR = "the floor"
_FAR = 1e4


@dataclass(frozen=True, eq=False)
class Solid:
    """A shape that is fixed to a joint of the model; joint 0 is the world.

    Attributes:
        name: of its link, or the obstacle in words.
        convex: the shape, or the convex hull of a `mesh`.
        centre, half_sides, radius: a box and a sphere about one centre that hold it, in its own frame.
        source: "collision" or "visual" for a tag of the URDF, else "stand-in" or "obstacle".
    """

    name: str
    convex: Any
    centre: np.ndarray
    half_sides: np.ndarray
    radius: float
    placement: np.ndarray
    mesh: Any = None
    joint: int = 0
    source: str = "obstacle"

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | ({} if self.mesh is None else {"convex": None})  # coal cannot pickle a hull

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state | ({} if state["mesh"] is None else {"convex": _hull(state["mesh"])}))


def finite(values: ArrayLike, count: int, what: str) -> np.ndarray:
    """Return exactly so many finite numbers, or refuse."""
    try:
        given = np.ravel(np.asarray(values, float))
        if len(given) == count and np.isfinite(given).all():
            return given
    except (TypeError, ValueError):
        pass
    raise InputError(f"The {what} is {values!s}. Give {count} finite number{'s' * (count > 1)}.")


def _placement(position: np.ndarray, angles: np.ndarray) -> np.ndarray:
    return pin.SE3(pin.rpy.rpyToMatrix(angles), position).homogeneous


def _primitive(name: str, shape: Any, half_sides: np.ndarray, radius: float | None = None) -> Solid:
    if not (np.isfinite(half_sides) & (half_sides > 0)).all():
        raise InputError(f"The size of {name} is not positive. Give lengths above 0 m.")
    return Solid(name, shape, np.zeros(3), half_sides, radius or float(np.linalg.norm(half_sides)), np.eye(4))


def in_words(point: np.ndarray) -> str:
    return f"({', '.join(f'{value:g}' for value in point)})"


def sphere(centre: ArrayLike, radius: float) -> Solid:
    place, size = finite(centre, 3, "sphere's centre"), finite(radius, 1, "sphere's radius")[0]
    solid = _primitive(f"the sphere at {in_words(place)}", coal.Sphere(size), np.full(3, size), size)
    return replace(solid, placement=_placement(place, np.zeros(3)))


def box(centre: ArrayLike, size: ArrayLike, angles: ArrayLike = (0, 0, 0)) -> Solid:
    """Return a box with sides of full length `size`, turned by roll, pitch and yaw as in a URDF."""
    place, sides = finite(centre, 3, "box's centre"), finite(size, 3, "box's size")
    solid = _primitive(f"the box at {in_words(place)}", coal.Box(*sides), sides / 2)
    return replace(solid, placement=_placement(place, finite(angles, 3, "box's roll, pitch and yaw")))


def floor(height: float) -> Solid:
    level = finite(height, 1, "floor's height")[0]
    shape = coal.Halfspace(np.array([0.0, 0.0, 1.0]), level)
    return replace(_primitive(FLOOR, shape, np.full(3, _FAR)), centre=np.array([0, 0, level - _FAR]))


def link_solids(robot: Robot, source: str, links: set[str] | None = None) -> tuple[list[Solid], set[str]]:
    """Return the solids of the "collision" or "visual" tags, and the links with one that cannot be read."""
    solids, unread = [], set()
    for link in parse(robot.urdf).findall("link"):
        name = link.attrib["name"]
        frame = robot.model.frames[robot.model.getFrameId(name, pin.BODY)]
        for tag in link.findall(source) if links is None or name in links else ():
            try:
                solid = _geometry(name, tag.findall("geometry/*")[0])
                local = origin(tag).homogeneous
            except UNREADABLE:
                unread.add(name)
                continue
            placement = frame.placement.homogeneous @ local
            solids.append(replace(solid, placement=placement, joint=frame.parentJoint, source=source))
    return solids, unread


def stand_ins(robot: Robot, joints: set[int]) -> list[Solid]:
    """Return rods from each of these joints to the joints and links that it carries."""
    model, solids = robot.model, []
    ends = [
        (model.parents[each], model.jointPlacements[each].translation) for each in range(1, model.njoints)
    ]
    length = sum(np.linalg.norm(end) for joint, end in ends if joint)
    leaves = set(range(1, model.njoints)) - set(model.parents)
    for joint in leaves:
        tips = [frame.placement.translation for frame in model.frames if frame.parentJoint == joint]
        ends.append((joint, max([*tips, 2 * model.inertias[joint].lever], key=np.linalg.norm)))
    radius = STAND_IN_RADIUS * max(length + max(np.linalg.norm(end) for _, end in ends[-len(leaves) :]), 0.1)
    for joint, end in ends:
        if joint in joints:
            half = float(np.linalg.norm(end)) / 2
            turn = pin.Quaternion.FromTwoVectors(
                np.array([0.0, 0, 1]), end + np.array([0, 0, 1e-12])
            ).matrix()
            name = next(
                each.name for each in model.frames if (each.type, each.parentJoint) == (pin.BODY, joint)
            )
            rod = _primitive(
                name, coal.Capsule(radius, 2 * half), radius + np.array([0, 0, half]), radius + half
            )
            placement = pin.SE3(turn, end / 2).homogeneous
            solids.append(replace(rod, placement=placement, joint=joint, source="stand-in"))
    return solids


def _geometry(name: str, tag: Element) -> Solid:
    if tag.tag == "mesh":
        return _mesh(name, tag)
    if tag.tag == "box":
        sides = finite(numbers(tag, "size"), 3, "size")
        return _primitive(name, coal.Box(*sides), sides / 2)
    radius = float(tag.attrib["radius"])
    if tag.tag == "sphere":
        return _primitive(name, coal.Sphere(radius), np.full(3, radius), radius)
    length, kind = float(tag.attrib["length"]), {"cylinder": coal.Cylinder, "capsule": coal.Capsule}[tag.tag]
    half = length / 2 + radius * (kind is coal.Capsule)
    return _primitive(name, kind(radius, length), np.array([radius, radius, half]), np.hypot(radius, half))


def _hull(mesh: Any) -> Any:
    mesh.buildConvexHull(False, "Qt")
    return mesh.convex


def _mesh(name: str, tag: Element) -> Solid:
    mesh = load_mesh(tag)
    corners = np.array(mesh.vertices())
    centre = (corners.min(0) + corners.max(0)) / 2
    radius = float(np.linalg.norm(corners - centre, axis=1).max())
    return Solid(name, _hull(mesh), centre, np.ptp(corners, axis=0) / 2, radius, np.eye(4), mesh)
