"""What the <visual> and <collision> tags of a URDF hold: numbers, a placement, and meshes."""

import base64
import io
import re
import zipfile
import zlib
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element

import coal
import numpy as np
import pinocchio as pin

from ..files import read_bytes

MAX_MESH_BYTES = 100_000_000
PACKED = "data:application/x-npz;base64,"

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
    if len(quaternion := numbers(tag.find("origin"), "quat_xyzw")):  # URDF 1.1
        if not quaternion.reshape(4).any():
            raise ValueError("the quaternion is zero")
        return pin.XYZQUATToSE3(np.append(position, quaternion / np.linalg.norm(quaternion)))
    return pin.SE3(pin.rpy.rpyToMatrix(angles), position)


def read_triangles(tag: Element) -> tuple[np.ndarray, np.ndarray]:
    """Return the vertices of a <mesh>, scaled and in metres, and the three vertices of each triangle."""
    source = tag.attrib["filename"]
    vertices, triangles, unit = _unpack(source) if source.startswith(PACKED) else _read(source)
    return vertices * (numbers(tag, "scale", "1") * np.full(3, unit)), triangles


def load_mesh(tag: Element) -> Any:
    """Return the triangles of a <mesh> as coal's model, scaled and in metres."""
    source = tag.attrib["filename"]
    if not source.startswith(PACKED):
        path, unit = _locate(source)
        return coal.MeshLoader().load(path, numbers(tag, "scale", "1") * np.full(3, unit))
    vertices, triangles = read_triangles(tag)
    mesh = coal.BVHModelOBBRSS()
    mesh.beginModel(len(triangles), len(vertices))
    mesh.addVertices(vertices)
    mesh.addTriangles(triangles)
    mesh.endModel()
    return mesh


def _locate(source: str) -> tuple[str, float]:
    """Return the path of a mesh, and its unit of length in metres."""
    path = Path(source.removeprefix("file://"))
    if not (path.is_absolute() and path.is_file()):
        raise LookupError(path)
    contents = read_bytes(path, limit=MAX_MESH_BYTES)
    # Coal drops the root transform of a COLLADA file, and with it the file's unit of length.
    unit = path.suffix.lower() == ".dae" and re.search(
        rb"""<unit\b[^>]*\bmeter\s*=\s*["']([^"']+)""", contents
    )
    return str(path), float(unit[1]) if unit else 1.0


def _read(source: str) -> tuple[np.ndarray, np.ndarray, float]:
    path, unit = _locate(source)
    mesh = coal.MeshLoader().load(path)
    triangles = [(each[0], each[1], each[2]) for each in map(mesh.tri_indices, range(mesh.num_tris))]
    if not triangles:
        raise ValueError("the mesh has no triangles")
    return np.array(mesh.vertices()), np.array(triangles), unit


def pack(source: str) -> str:
    """Return the triangles that a <mesh> names, as text. `PACKED` and that text can take the name's place."""
    if source.startswith(PACKED):
        return source.removeprefix(PACKED)
    (vertices, triangles, unit), archive = _read(source), io.BytesIO()
    # Assimp reads single precision, so nothing is lost.
    np.savez_compressed(archive, vertices=vertices.astype("f4"), triangles=triangles.astype("i4"), unit=unit)
    return base64.b64encode(archive.getvalue()).decode()


def _unpack(source: str) -> tuple[np.ndarray, np.ndarray, float]:
    try:
        with np.load(io.BytesIO(base64.b64decode(source.removeprefix(PACKED)))) as archive:
            if sum(member.file_size for member in archive.zip.infolist()) > 2 * MAX_MESH_BYTES:
                raise ValueError("the mesh is too large")
            vertices, triangles = archive["vertices"].astype(float), archive["triangles"].astype(np.int64)
            unit = float(archive["unit"])
    except (zipfile.BadZipFile, zlib.error, EOFError, TypeError, AttributeError, MemoryError) as error:
        raise ValueError("the mesh is damaged") from error
    # Coal trusts its input, and would read past the end of the vertices.
    if not (
        vertices.shape[1:] == triangles.shape[1:] == (3,)
        and np.isfinite(vertices * unit).all()
        and 0 <= triangles.min() <= triangles.max() < len(vertices)
    ):
        raise ValueError("the mesh is damaged")
    return vertices, triangles, unit
