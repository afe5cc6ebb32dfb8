"""Simple shapes for links whose own are absent: a hub on each joint and rods from joint to joint."""

from collections.abc import Iterator
from itertools import pairwise
from xml.etree.ElementTree import Element

import numpy as np
import pinocchio as pin

from ..systems import Robot
from ..systems.geometry import numbers
from .shapes import Shape, at, pointing


class StandIns:
    """Makes a link's stand-in from the robot's kinematic tree, sized by the robot's reach."""

    def __init__(self, robot: Robot, urdf: Element) -> None:
        self.hand = robot.hand
        self.links = {link.get("name", ""): link for link in urdf.findall("link")}
        data = robot.model.createData()
        pin.framesForwardKinematics(robot.model, data, pin.neutral(robot.model))
        self.world = {
            frame.name: data.oMf[index].copy()
            for index, frame in enumerate(robot.model.frames)
            if frame.type == pin.BODY
        }
        self.joints: dict[str, Element] = {}
        self.children: dict[str, list[str]] = {name: [] for name in self.links}
        for joint in urdf.findall("joint"):
            parent, child = (joint.findall(end)[0].attrib["link"] for end in ("parent", "child"))
            self.joints[child] = joint
            self.children[parent].append(child)
        # The length of the longest chain that starts at each link. Frames come parents first.
        self.reach: dict[str, float] = {}
        for name in reversed(self.world):
            self.children[name] = [child for child in self.children[name] if self._is_solid(child)]
            self.reach[name] = max(
                float(np.linalg.norm(end.translation)) + self.reach.get(child, 0)
                for child, end in self._ends(name)
            )
        moving = [name for name, joint in self.joints.items() if joint.get("type") != "fixed"]
        self.size = max(self.reach[name] for name in moving) or 0.5

    def _is_solid(self, name: str) -> bool:
        """Whether a link is more than a named frame."""
        moves = self.joints[name].get("type") != "fixed"
        return moves or name == self.hand or bool(self.children[name]) or self._has_visual(name)

    def _has_visual(self, name: str) -> bool:
        return self.links[name].find("visual") is not None

    def _ends(self, name: str) -> list[tuple[str, pin.SE3]]:
        """Return the next links and their placements; a last link ends at twice its centre of mass."""
        center = numbers(self.links[name].find("inertial/origin"), "xyz", "0 0 0")
        ends = [(child, self.world[name].actInv(self.world[child])) for child in self.children[name]]
        return ends or [("", at(2 * center))]

    def _axis(self, name: str) -> np.ndarray | None:
        """Return the axis that a link turns about, in its own frame."""
        if name not in self.joints or self.joints[name].get("type") not in ("revolute", "continuous"):
            return None
        axis = numbers(self.joints[name].find("axis"), "xyz", "1 0 0")
        return axis / np.linalg.norm(axis)

    def foot(self) -> Shape:
        """Return a plate under the first link that has a visual, in the world's frame."""
        first = next(filter(self._has_visual, self.world), next(iter(self.world)))
        return Shape("cylinder", self.size * np.array([0.17, 0.17, 0.03]), self.world[first])

    def shapes(self, name: str) -> Iterator[Shape]:
        """Yield the stand-in of a link, in the link's frame."""
        width = 0.065 * self.size * np.clip(self.reach[name] / self.size, 0.01, 1) ** 0.2
        axis = self._axis(name)
        if axis is not None:
            yield Shape("cylinder", np.array([1.3, 1.3, 1.45]) * width, pointing(axis))
        elif name not in self.joints or self.joints[name].get("type") == "fixed":
            yield Shape("sphere", width)
        else:
            width /= 2
            yield Shape("box", 1.3 * width)
        for child, end in self._ends(name):
            # Arms bend where a link meets the next joint's axis.
            path, next_axis = [np.zeros(3), end.translation], self._axis(child)
            if next_axis is not None:
                along = end.rotation @ next_axis
                path.insert(1, end.translation - along * (along @ end.translation))
            for start, stop in pairwise(path):
                if (length := np.linalg.norm(stop - start)) > 0.05 * width:
                    yield Shape(
                        "cylinder", (width, width, length), pointing(stop - start, (start + stop) / 2)
                    )
                    yield Shape("sphere", width, at(stop))
