"""From MJCF to URDF, through Pinocchio's parser.

That parser reads one named body with one joint at a time, drops the pose of the top one, and knows neither
actuators nor couplings. So the document is first rewritten as an equal one that it reads rightly.
"""

import tempfile
from collections.abc import Iterator
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, tostring

import numpy as np
import pinocchio as pin

from ..errors import InputError
from ..files import read_bytes
from .urdf import MAX_BYTES, parse
from .urdf_checks import MAX_LINKS

_MOST_INCLUDES = 100
_ORIENTATIONS = ("quat", "euler", "axisangle", "xyaxes", "zaxis")


def to_urdf(document: Element, path: Path) -> tuple[Element, list[str]]:
    """Return the robot in a <mujoco> document, and what it leaves out."""
    _include(document, path.parent)
    try:
        scene = _Scene(document)
        with tempfile.TemporaryDirectory() as folder:
            Path(file := f"{folder}/robot.xml").write_bytes(tostring(scene.plain))
            model = pin.buildModelFromMJCF(file)
            shapes = pin.buildGeomFromMJCF(model, file, pin.COLLISION)
        return scene.urdf(model, shapes), scene.notes
    except InputError:
        raise
    except (ValueError, RuntimeError, LookupError) as error:
        raise InputError(
            f"The MJCF is not valid ({str(error)[:200]}). Check that MuJoCo loads it."
        ) from error


def _include(document: Element, folder: Path) -> None:
    seen: set[str] = set()
    while (parent := document.find(".//include/..")) is not None:
        index = [each.tag for each in parent].index("include")
        if (name := parent[index].get("file", "")) in seen or len(seen) == _MOST_INCLUDES:
            raise InputError(
                f"It includes {name!r} twice, or over {_MOST_INCLUDES} files. Include each once."
            )
        seen.add(name)
        parent[index : index + 1] = parse(read_bytes(folder / name, limit=MAX_BYTES))


def _numbers(text: str) -> np.ndarray:
    return np.array(text.split(), float)


def _text(values: np.ndarray) -> str:
    return " ".join(repr(float(value)) for value in np.ravel(values))


def _limited(tag: Element, switch: str, span: str) -> np.ndarray:
    """Return a range, which is infinite if it is absent, empty or switched off."""
    ends = _numbers(tag.get(span, "0 0"))
    return ends if ends.any() and tag.get(switch) != "false" else np.array([-np.inf, np.inf])


def _origin(parent: Element, placement: pin.SE3) -> None:
    SubElement(
        parent, "origin", xyz=_text(placement.translation), rpy=_text(pin.rpy.matrixToRpy(placement.rotation))
    )


class _Scene:
    """An MJCF document, and a `plain` one with its defaults applied, in radians and quaternions."""

    def __init__(self, document: Element) -> None:
        self._document, self.notes = document, list[str]()
        self._compiler = {key: value for each in document.findall("compiler") for key, value in each.items()}
        self._angle = np.pi / 180 if self._compiler.get("angle", "degree") == "degree" else 1.0
        self._defaults: dict[str, list[Element]] = {"main": []}
        for each in document.findall("default"):
            self._inherit(each, self._defaults["main"])
        if (
            tag := next(
                (
                    each
                    for each in document.iter()
                    if each.tag in ("replicate", "attach", "composite", "flexcomp")
                ),
                None,
            )
        ) is not None:
            raise InputError(
                f"It has a <{tag.tag}>, which is not supported. Save it from MuJoCo with mj_saveLastXML."
            )
        if len(document.findall(".//body")) > MAX_LINKS:
            raise InputError(f"It is past the limit of {MAX_LINKS} bodies. Keep one arm.")
        self._joints: dict[str, Element] = {}
        self._geoms: dict[str, Element] = {}
        self._bodies, self._weighed = 0, True
        self.plain = Element("mujoco", model=document.get("model", "robot"))
        SubElement(
            self.plain,
            "compiler",
            angle="radian",
            inertiafromgeom=self._compiler.get("inertiafromgeom", "auto"),
        )
        world = SubElement(SubElement(self.plain, "worldbody"), "body", name="world")
        for body in document.findall("worldbody/body") + document.findall("worldbody/frame"):
            if body.find("freejoint") is None and body.find("joint[@type='free']") is None:
                self._add(body, world, "main", moves=False)
            elif body.find(".//body/joint") is not None:
                raise InputError(
                    f"The body {body.get('name')!r} is free, and a floating base is not supported. Remove "
                    f"its free joint."
                )
            else:
                self.notes.append(f"The free body {body.get('name')!r} is no part of the robot.")
        for name in "armature", "stiffness":
            if any(float(joint.get(name, "0").split()[0]) for joint in self._joints.values()):
                self.notes.append(f"The joints' {name} is not in the model, as URDF has none.")
        if not self._weighed:
            self.notes.append("A moving body has meshes and no <inertial>, so no inertia is known.")

    def _inherit(self, default: Element, inherited: list[Element]) -> None:
        own = self._defaults[default.get("class", "main")] = [*inherited, *default]
        for each in default.findall("default"):
            self._inherit(each, own)

    def _resolved(self, tag: Element, inherited: str = "main") -> Element:
        """Return an element with its class's defaults, and with a quaternion for its orientation."""
        given: dict[str, str] = {}
        for each in [*self._defaults[tag.get("class", inherited)], tag]:
            if each.tag == tag.tag or (each.tag == "general" and tag.get("joint")):
                turned = not set(_ORIENTATIONS).isdisjoint(each.keys())
                given = {
                    key: value for key, value in given.items() if not turned or key not in _ORIENTATIONS
                } | each.attrib
        for kind in set(_ORIENTATIONS[1:]) & set(given):
            given["quat"] = _text(
                np.roll(pin.Quaternion(self._rotation(kind, _numbers(given.pop(kind)))).coeffs(), 1)
            )
        return Element(
            tag.tag,
            {
                key: " ".join(value.split())
                for key, value in given.items()
                if key not in ("class", "childclass", "material")
            },
        )

    def _rotation(self, kind: str, values: np.ndarray) -> np.ndarray:
        if kind == "euler":  # axes in lower case turn with the frame
            turn = np.eye(3)
            for axis, angle in zip(self._compiler.get("eulerseq", "xyz"), self._angle * values, strict=True):
                step = pin.exp3(angle * np.eye(3)["xyz".index(axis.lower())])
                turn = turn @ step if axis.islower() else step @ turn
            return turn
        first = values[:3] / np.linalg.norm(values[:3])
        if kind == "axisangle":
            return pin.exp3(self._angle * values[3] * first)
        if kind == "zaxis":
            return pin.Quaternion.FromTwoVectors(np.eye(3)[2], first).matrix()
        third = np.cross(first, values[3:]) / np.linalg.norm(np.cross(first, values[3:]))
        return np.column_stack([first, np.cross(third, first), third])

    def _add(self, body: Element, parent: Element, inherited: str, moves: bool) -> None:
        inherited = body.get("childclass", inherited)
        placed = self._resolved(body).attrib
        joints = [self._resolved(each, inherited) for each in body.findall("joint")]
        for count in range(max(len(joints), 1), 0, -1):  # a body with several joints becomes a chain
            self._bodies += 1
            name = body.get("name") if count == 1 else None
            parent = SubElement(
                parent,
                "body",
                {key: placed.pop(key) for key in ("pos", "quat") if key in placed},
                name=name or f"body{self._bodies}",
            )
            for joint in joints[-count:][:1]:
                self._add_joint(joint, parent)
        moves = moves or bool(joints)
        for each in body:
            if each.tag in ("body", "frame"):
                self._add(each, parent, inherited, moves)
            elif each.tag == "inertial" or (each.tag == "site" and each.get("name")):
                parent.append(self._resolved(each, inherited))
            elif each.tag == "geom" and (geom := self._resolved(each, inherited)).get("type") != "plane":
                geom.set("name", f"geom{len(self._geoms)}")
                self._geoms[geom.attrib["name"]] = geom
                kept = ("name", "pos", "quat", "type", "size", "fromto", "mass", "density")
                shape = SubElement(parent, "geom", {key: value for key, value in geom.items() if key in kept})
                if "mesh" in geom.attrib:  # a point stands in, so that the file need not be there
                    shape.attrib = {k: v for k, v in shape.items() if k in kept[:3]} | {"size": "1e-6"}
                    weightless = 0 in (float(geom.get("mass", 1)), float(geom.get("density", 1)))
                    self._weighed &= not moves or weightless or body.find("inertial") is not None

    def _add_joint(self, joint: Element, body: Element) -> None:
        name, kind = (
            joint.attrib.setdefault("name", f"joint{len(self._joints) + 1}"),
            joint.get("type", "hinge"),
        )
        if kind not in ("hinge", "slide") or name in self._joints:
            raise InputError(
                f"Joint {name!r} is a {kind} joint, or its name is taken. Use hinge and slide joints with "
                f"names of their own."
            )
        self._joints[name] = joint
        start = float(joint.get("ref", 0)) * (self._angle if kind == "hinge" else 1)
        SubElement(
            body,
            "joint",
            name=name,
            type=kind,
            pos=joint.get("pos", "0 0 0"),
            axis=self._axis(name),
            ref=repr(start),
        )

    def _axis(self, joint: str) -> str:
        axis = _numbers(self._joints[joint].get("axis", "0 0 1"))
        return _text(axis / (np.linalg.norm(axis) or 1))

    def urdf(self, model: pin.Model, shapes: pin.GeometryModel) -> Element:
        """Return Pinocchio's model as a URDF, with a link at each joint, body and site."""
        robot = Element("robot", name=self.plain.attrib["model"])
        frames = [each for each in model.frames if each.type == pin.BODY] + [
            each for each in model.frames if each.type == pin.OP_FRAME
        ]
        links = []
        for index, name in enumerate(model.names):
            own = next(each for each in frames if each.parentJoint == index)
            links.append(
                SubElement(robot, "link", name=own.name if own.placement.isIdentity() else f"{name}_axis")
            )
            if index:
                self._joint(
                    robot, name, links[model.parents[index]], links[index], model.jointPlacements[index]
                )
            if (inertia := model.inertias[index]).mass > 0 and self._weighed:
                tag = SubElement(links[index], "inertial")
                SubElement(tag, "origin", xyz=_text(inertia.lever))
                SubElement(tag, "mass", value=_text(inertia.mass))
                SubElement(
                    tag,
                    "inertia",
                    {
                        f"i{'xyz'[a]}{'xyz'[b]}": _text(inertia.inertia[a, b])
                        for a in range(3)
                        for b in range(a, 3)
                    },
                )
        names = {link.get("name") for link in links}
        for frame in frames:
            if frame.name not in names:
                names.add(frame.name)
                self._joint(
                    robot,
                    None,
                    links[frame.parentJoint],
                    SubElement(robot, "link", name=frame.name),
                    frame.placement,
                )
        for shape in shapes.geometryObjects:
            geom = self._geoms[shape.name]
            touches = geom.get("contype") != "0" or geom.get("conaffinity") != "0"
            for kind in ["visual"] * (geom.get("group", "0") in "012") + ["collision"] * touches:
                tag = SubElement(links[shape.parentJoint], kind)
                _origin(tag, shape.placement)
                SubElement(tag, "geometry").append(self._shape(geom, shape.geometry))
        # The checks of a URDF know what these mean.
        ties = SubElement(SubElement(robot, "mujoco"), "equality")
        for tie in self._document.findall("equality/connect") + self._document.findall("equality/weld"):
            if tie.get("active") != "false":
                SubElement(ties, tie.tag, {"body2": "world"} | tie.attrib)
        return robot

    def _joint(
        self, robot: Element, name: str | None, parent: Element, child: Element, placement: pin.SE3
    ) -> None:
        tag = SubElement(robot, "joint", name=name or f"{child.attrib['name']}_fixed", type="fixed")
        SubElement(tag, "parent", link=parent.attrib["name"])
        SubElement(tag, "child", link=child.attrib["name"])
        _origin(tag, placement)
        if name is None:
            return
        joint, slides = self._joints[name], self._joints[name].get("type") == "slide"
        ends = _limited(joint, "limited", "range") * (1 if slides else self._angle)
        tag.set("type", "prismatic" if slides else "revolute" if np.isfinite(ends).all() else "continuous")
        SubElement(tag, "axis", xyz=self._axis(name))
        effort = min(
            np.abs(_limited(joint, "actuatorfrclimited", "actuatorfrcrange")).min(),
            sum(self._efforts(name)) or np.inf,
        )
        lower, upper, effort = (_text(each) for each in np.nan_to_num([*ends, effort], posinf=0, neginf=0))
        SubElement(tag, "limit", lower=lower, upper=upper, effort=effort, velocity="0")
        SubElement(
            tag,
            "dynamics",
            damping=joint.get("damping", "0").split()[0],
            friction=joint.get("frictionloss", "0"),
        )
        for tie in self._document.findall("equality/joint[@joint2]"):
            if tie.get("joint1") == name and tie.get("active") != "false":
                offset, multiplier, *higher = _numbers(tie.get("polycoef", "0 1"))
                if any(higher):
                    raise InputError(
                        f"Joint {name!r} follows another by a polynomial, which is not supported. Make it "
                        f"linear."
                    )
                SubElement(
                    tag,
                    "mimic",
                    joint=tie.attrib["joint2"],
                    multiplier=_text(multiplier),
                    offset=_text(offset),
                )

    def _efforts(self, joint: str) -> Iterator[float]:
        """Yield the largest effort of each of a joint's actuators."""
        for each in self._document.findall("actuator/*"):
            if each.get("joint") == joint:
                actuator = self._resolved(each)
                force = np.abs(_limited(actuator, "forcelimited", "forcerange")).min()
                control = (
                    np.abs(_limited(actuator, "ctrllimited", "ctrlrange")).min()
                    if each.tag == "motor"
                    else np.inf
                )
                yield abs(_numbers(actuator.get("gear", "1"))[0]) * min(force, control)

    def _shape(self, geom: Element, solid: pin.GeometryObject) -> Element:
        if "mesh" in geom.attrib:
            assets = [self._resolved(each) for each in self._document.findall("asset/mesh")]
            mesh = {each.get("name") or Path(each.get("file", "")).stem: each for each in assets}[
                geom.attrib["mesh"]
            ]
            folder = self._compiler.get("meshdir", self._compiler.get("assetdir", ""))
            return Element(
                "mesh",
                filename=str(Path(folder, mesh.get("file", geom.attrib["mesh"]))),
                scale=mesh.get("scale", "1 1 1"),
            )
        kind = geom.get("type", "sphere")
        if kind == "sphere":
            return Element(kind, radius=_text(solid.radius))
        if kind in ("capsule", "cylinder"):
            return Element(kind, radius=_text(solid.radius), length=_text(2 * solid.halfLength))
        return Element(
            "box",
            size=_text(
                2 * _numbers(geom.attrib["size"])[:3] if "fromto" not in geom.attrib else 2 * solid.halfSide
            ),
        )
