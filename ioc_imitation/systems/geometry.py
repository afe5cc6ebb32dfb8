"""What the <visual> and <collision> tags of a URDF hold: numbers, a placement, and meshes."""

import re
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element

import coal
import numpy as np
import pinocchio as pin

from ..files import read_bytes

MAX_MESH_BYTES = 100_000_000

UNREADABLE = (ValueError, LookupError, RuntimeError)
"""What a malformed tag, or a mesh that is absent or damaged, raises."""


def numbers(tag: Element | None, attribute: str, default: str = "") -> np.ndarray:
    """Read an attribute such as xyz="0 0 1"."""
    values = np.array((default if tag is None else tag.get(attribute, default)).split(), float)
    if not np.isfinite(values).all():
        raise ValueError(f"{attribute} is not finite")
    return values


def origin(tag: Element) -> pin.SE3:
    """Return the placement of a <visual> or <collision> in its link's frame."""
    angles, position = (numbers(tag.find("origin"), key, "0 0 0").reshape(3) for key in ("rpy", "xyz"))
    return pin.SE3(pin.rpy.rpyToMatrix(angles), position)


def load_mesh(tag: Element) -> Any:
    """Return the triangles of a <mesh> as coal's model, scaled and in metres."""
    path = Path(tag.attrib["filename"].removeprefix("file://"))
    if not (path.is_absolute() and path.is_file()):
        raise LookupError(path)
    contents = read_bytes(path, limit=MAX_MESH_BYTES)
    # Coal drops the root transform of a COLLADA file, and with it the file's unit of length.
    unit = path.suffix.lower() == ".dae" and re.search(
        rb"""<unit\b[^>]*\bmeter\s*=\s*["']([^"']+)""", contents
    )
    scale = numbers(tag, "scale", "1") * np.full(3, float(unit[1]) if unit else 1.0)
    return coal.MeshLoader().load(str(path), scale)
