"""The shapes that a URDF gives its links."""

import re
from dataclasses import replace
from pathlib import Path
from xml.etree.ElementTree import Element

import coal
import numpy as np
import pinocchio as pin

from ..files import read_bytes
from .shapes import Shape

MAX_MESH_BYTES = 100_000_000


def numbers(element: Element | None, attribute: str, default: str = "") -> np.ndarray:
    """Read an attribute such as xyz="0 0 1"."""
    return np.array((default if element is None else element.get(attribute, default)).split(), float)


def link_visuals(link: Element) -> list[Shape | None]:
    """Return each visual of a link in the link's frame, or None for one that cannot be drawn."""
    return [_visual(visual) for visual in link.findall("visual")]


def _visual(visual: Element) -> Shape | None:
    origin = visual.find("origin")
    try:
        shape = _geometry(visual.findall("geometry/*")[0])
        rotation = pin.rpy.rpyToMatrix(numbers(origin, "rpy", "0 0 0").reshape(3))
        shape = replace(shape, placement=pin.SE3(rotation, numbers(origin, "xyz", "0 0 0").reshape(3)))
        return shape if np.isfinite(shape.corners()).all() else None
    except (ValueError, LookupError, RuntimeError):
        return None


def _geometry(tag: Element) -> Shape:
    if tag.tag == "box":
        return Shape("box", numbers(tag, "size"))
    if tag.tag == "mesh":
        return _mesh(Path(tag.attrib["filename"].removeprefix("file://")), numbers(tag, "scale", "1"))
    width = 2 * float(tag.attrib["radius"])
    if tag.tag == "sphere":
        return Shape("sphere", width)
    return Shape("cylinder", (width, width, float(tag.attrib["length"])))


def _mesh(path: Path, scale: np.ndarray) -> Shape:
    """Load the triangles alone: a mesh's textures and colours would hide whose motion it shows."""
    if not (path.is_absolute() and path.is_file()):
        raise LookupError(path)
    contents = read_bytes(path, limit=MAX_MESH_BYTES)
    # Coal drops the root transform of a COLLADA file, and with it the file's unit of length.
    unit = path.suffix.lower() == ".dae" and re.search(
        rb"""<unit\b[^>]*\bmeter\s*=\s*["']([^"']+)""", contents
    )
    mesh = coal.MeshLoader().load(str(path), np.full(3, float(unit[1]) if unit else 1.0))
    triangles = map(mesh.tri_indices, range(mesh.num_tris))
    faces = np.array([(each[0], each[1], each[2]) for each in triangles])
    return Shape("mesh", scale, vertices=np.array(mesh.vertices()), faces=faces)
