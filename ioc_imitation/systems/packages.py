"""Finding ROS packages, and the meshes in them, without ROS."""

import os
import re
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path
from xml.etree import ElementTree

from ..errors import InputError
from ..files import PathLike

_DEPTH = 4


class Packages:
    """Looks in the given folders, then around the robot's file, then in a sourced ROS workspace."""

    def __init__(self, file: PathLike, folders: Sequence[PathLike] | PathLike = ()) -> None:
        self._home = Path(os.path.abspath(file)).parent
        given = [folders] if isinstance(folders, str | os.PathLike) else folders
        self._given = [Path(os.path.abspath(folder)) for folder in given]
        for folder in self._given:
            if not os.path.isdir(folder):
                raise InputError(f"The package path {folder} is no folder. Check --package-path.")
        self._found: dict[str, Path | None] = {}

    def find(self, name: str) -> Path | None:
        """Return the folder of a package: by its manifest, or failing that by the folder's own name."""
        if name not in self._found:
            declared = (each for each in self._candidates(name) if _is_package(each, name))
            called = (each for each in self._candidates(name) if each.name == name and _has_manifest(each))
            self._found[name] = next(chain(declared, called), None)
        return self._found[name]

    def _candidates(self, name: str) -> Iterator[Path]:
        for folder in self._given:
            yield from _below(folder, _DEPTH)
        around = [self._home, *self._home.parents]
        yield from around
        yield from (folder / name for folder in around)
        for folder in [*around[:2], *(each.parent for each in around if _has_manifest(each))]:
            yield from _below(folder, 1)
        for entry in filter(None, os.environ.get("AMENT_PREFIX_PATH", "").split(os.pathsep)):
            yield Path(entry, "share", name)
        for entry in filter(None, os.environ.get("ROS_PACKAGE_PATH", "").split(os.pathsep)):
            yield from _below(Path(entry), _DEPTH)

    def resolve(self, reference: str) -> str:
        """Return the absolute path of a mesh or texture if it is there, and else the reference as it is."""
        reference = reference.replace("file://package://", "package://")
        name = reference.replace("\\", "/").removeprefix("file://")
        # Onshape's exporter writes package:// before a path that starts beside the URDF.
        paths = [self._home / re.sub("^package:/+", "", name)]
        found = re.fullmatch(r"(?:package://|model://|\$\(find )([^/)]+)\)?/+(.*)", name)
        if found and (package := self.find(found[1])):
            paths.insert(0, package / found[2])
        return next((os.path.normpath(path) for path in paths if os.path.isfile(path)), reference)


def _below(folder: Path, depth: int) -> Iterator[Path]:
    """Yield a folder and those in it, nearest first, without entering packages or ignored build folders."""
    level = [folder]
    for _ in range(depth + 1):
        yield from level
        level = [
            child
            for each in level
            if not any(
                os.path.exists(each / mark) for mark in ("package.xml", "COLCON_IGNORE", "CATKIN_IGNORE")
            )
            for child in sorted(each.glob("[!.]*/"))
            if os.path.isdir(child)
        ]


def _has_manifest(folder: Path) -> bool:
    return os.path.isfile(folder / "package.xml")


def _is_package(folder: Path, name: str) -> bool:
    try:
        return ElementTree.parse(folder / "package.xml").findtext("name", "").strip() == name
    except (OSError, ElementTree.ParseError):
        # Without a manifest the folder's name counts, unless it only wraps the package.
        wraps = os.path.isdir(folder / "share" / name) or _has_manifest(folder / name)
        return folder.name == name and os.path.isdir(folder) and not wraps
