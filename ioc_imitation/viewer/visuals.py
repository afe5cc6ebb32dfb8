"""The shapes that a URDF gives its links."""

from dataclasses import replace
from xml.etree.ElementTree import Element

import numpy as np

from ..systems.geometry import UNREADABLE, numbers, origin, read_triangles
from .shapes import Shape


def link_visuals(link: Element) -> list[Shape | None]:
    """Return each visual of a link in the link's frame, or None for one that cannot be drawn."""
    return [_visual(visual) for visual in link.findall("visual")]


def _visual(visual: Element) -> Shape | None:
    try:
        shape = replace(_geometry(visual.findall("geometry/*")[0]), placement=origin(visual))
        return shape if np.isfinite(shape.corners()).all() else None
    except UNREADABLE:
        return None


def _geometry(tag: Element) -> Shape:
    if tag.tag == "box":
        return Shape("box", numbers(tag, "size"))
    if tag.tag == "mesh":
        return _mesh(tag)
    width = 2 * float(tag.attrib["radius"])
    if tag.tag == "sphere":
        return Shape("sphere", width)
    return Shape("cylinder", (width, width, float(tag.attrib["length"])))


def _mesh(tag: Element) -> Shape:
    """Load the triangles alone: a mesh's textures and colours would hide whose motion it shows."""
    vertices, faces = read_triangles(tag)
    return Shape("mesh", 1.0, vertices=vertices, faces=faces)
