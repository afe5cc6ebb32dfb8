"""What a URDF must satisfy, in words that say what to mend. urdfdom lets much of this pass in silence."""

import math
import re
from collections import Counter
from collections.abc import Iterator
from xml.etree.ElementTree import Element

from ..errors import InputError

MAX_LINKS = 2000

GRIPPER = re.compile("finger|grip|jaw|knuckle|thumb|claw", re.IGNORECASE)

_MOVING = ("revolute", "continuous", "prismatic")
_COUNTS = {
    "origin": {"xyz": 3, "rpy": 3, "quat_xyzw": 4},
    "axis": {"xyz": 3},
    "limit": {"lower": 1, "upper": 1, "effort": 1, "velocity": 1},
    "safety_controller": {"soft_lower_limit": 1, "soft_upper_limit": 1},
    "dynamics": {"damping": 1, "friction": 1},
    "mimic": {"multiplier": 1, "offset": 1},
    "mass": {"value": 1},
    "inertia": dict.fromkeys(["ixx", "iyy", "izz", "ixy", "ixz", "iyz"], 1),
}
_NONNEGATIVE = {"value", "ixx", "iyy", "izz", "damping", "friction"}
_ROUNDING = 1e-15  # CAD programs write an inertia of zero as -5e-20


def link_of(joint: Element, end: str) -> str:
    """Return the name of a joint's "parent" or "child" link."""
    tag = joint.find(end)
    if tag is None or not tag.get("link"):
        raise InputError(f'Joint {joint.get("name")!r} has no {end}. Add <{end} link="..."/>.')
    return tag.attrib["link"]


def validate(robot: Element) -> None:
    """Refuse all but one tree on a fixed base, with sound numbers."""
    if robot.tag != "robot":
        raise InputError(f"It starts with <{robot.tag}>, not <robot>, so it is no URDF. Convert it to one.")
    links, joints = robot.findall("link"), robot.findall("joint")
    if not links:
        raise InputError(
            "The robot has no links. If it came from a xacro file that only defines macros, give the file "
            "that calls them."
        )
    if len(links) > MAX_LINKS:
        raise InputError(f"It is past the limit of {MAX_LINKS} links. Keep one arm.")
    for kind, elements in ("link", links), ("joint", joints):
        for name, count in Counter(element.get("name") for element in elements).items():
            if not name:
                raise InputError(f"A {kind} has no name. Give it one.")
            if count > 1:
                raise InputError(f"{count} {kind}s are called {name!r}. Give each its own name.")
    if robot.get("version", "1.0") == "1.0" and robot.find("*//origin[@quat_xyzw]") is not None:
        raise InputError(
            'It has a quat_xyzw, which URDF 1.0 ignores. Write <robot version="1.1">, or use rpy.'
        )
    for joint in joints:
        _check_joint(joint)
    for link in links:
        for inertial in link.findall("inertial"):
            _check_numbers(inertial, f"Link {link.get('name')!r}")
    _check_tree(robot, [link.attrib["name"] for link in links], joints)


def _check_joint(joint: Element) -> None:
    owner, kind = f"Joint {joint.get('name')!r}", joint.get("type")
    if kind in ("floating", "planar"):
        raise InputError(
            f"{owner} is {kind}, and a floating base is not supported. "
            'If that part stood still, make it type="fixed".'
        )
    if kind not in (*_MOVING, "fixed"):
        raise InputError(f"{owner} has the type {kind!r}. Use {', '.join(_MOVING)} or fixed.")
    _check_numbers(joint, owner)
    axis, limit, mimic = joint.find("axis"), joint.find("limit"), joint.find("mimic")
    if kind != "fixed" and axis is not None and math.hypot(*map(float, axis.get("xyz", "0").split())) < 1e-9:
        raise InputError(f'{owner} has no direction. Give it one, such as <axis xyz="0 0 1"/>.')
    if (
        kind in ("revolute", "prismatic")
        and limit is not None
        and float(limit.get("lower", 0)) > float(limit.get("upper", 0))
    ):
        raise InputError(f"{owner} has its lower limit above its upper limit. Correct them.")
    if mimic is not None and not mimic.get("joint"):
        raise InputError(f'{owner} mimics no joint. Write <mimic joint="..."/>.')


def _check_numbers(parent: Element, owner: str) -> None:
    for tag in parent:
        for name, count in _COUNTS.get(tag.tag, {}).items():
            if (text := tag.get(name)) is None:
                continue
            try:
                values = [float(word) for word in text.split()]
            except ValueError:
                values = []
            largest = math.inf if tag.tag in ("limit", "safety_controller") else 1e12
            if len(values) != count or not all(abs(value) <= largest for value in values):
                wanted = "a finite number" if count == 1 else f"{count} finite numbers, separated by spaces"
                raise InputError(
                    f'{owner} has <{tag.tag} {name}="{text[:60]}">. Give {wanted}, with a decimal point.'
                )
            if name in _NONNEGATIVE and values[0] < -_ROUNDING * name.startswith("i"):
                raise InputError(
                    f'{owner} has <{tag.tag} {name}="{text}">, which cannot be negative. Correct it.'
                )


def _check_tree(robot: Element, links: list[str], joints: list[Element]) -> None:
    loop = "That is a closed chain, which is not supported. Make it a tree, with <mimic> for a parallelogram."
    for tag in robot:
        if tag.tag in (
            "loop_joint",
            "loop",
            "constraint",
            "drake:ball_constraint",
            "drake:linear_bushing_rpy",
        ):
            raise InputError(f"It joins two links with <{tag.tag}>. {loop}")
    parents: dict[str, str] = {}
    for joint in joints:
        parent, child = link_of(joint, "parent"), link_of(joint, "child")
        for link in {parent, child}.difference(links):
            raise InputError(
                f"Joint {joint.get('name')!r} names the link {link!r}, which is not declared. Declare it."
            )
        if child in parents:
            raise InputError(f"Link {child!r} hangs on both {parents[child]!r} and {parent!r}. {loop}")
        parents[child] = parent
    roots = [link for link in links if link not in parents]
    if len(roots) > 1:
        raise InputError(
            f"Nothing joins the links {roots[0]!r} and {roots[1]!r}. Add a joint, or remove one."
        )
    reached, level = set(roots), set(roots)
    while level := {child for child, parent in parents.items() if parent in level}:
        reached |= level
    for link in links:
        if link not in reached:
            raise InputError(f"The joints before link {link!r} run in a circle. {loop}")
    free = {
        link_of(joint, "child")
        for joint in joints
        if joint.get("type") != "fixed"
        and joint.find("mimic") is None
        and not GRIPPER.search(joint.attrib["name"])
    }

    def above(link: str) -> set[str]:
        chain = {link}
        while link in parents:
            chain.add(link := parents[link])
        return chain

    # With one free joint, the loop is left to <mimic> tags or is a gripper's, which is locked.
    for how, one, other in _ties(robot, links):
        if {one, other} <= reached and len((above(one) ^ above(other)) & free) > 1:
            raise InputError(f"It joins {one!r} and {other!r} with {how}. {loop}")


def _ties(robot: Element, links: list[str]) -> Iterator[tuple[str, str, str]]:
    """Yield the pairs of links that a simulator is told to join, as URDF itself cannot, and by what."""
    for joint in robot.iterfind("gazebo/joint"):
        one, other = (joint.findtext(end, "").strip() for end in ("parent", "child"))
        yield "a <gazebo> joint", one, other
    for tie in robot.iterfind("mujoco/equality/*[@body2]"):
        yield "a <mujoco> equality", tie.get("body1", ""), tie.attrib["body2"]
    for link in links:
        if re.fullmatch("closing_.+_1", link):
            yield "Onshape's closing frames", link, f"{link[:-1]}2"
