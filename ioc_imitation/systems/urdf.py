"""From a robot description to Pinocchio's model of it."""

from dataclasses import dataclass

import pinocchio as pin

from ..errors import InputError
from ..files import PathLike, read_bytes

MAX_BYTES = 20_000_000


@dataclass(frozen=True)
class Description:
    """A plain URDF that Pinocchio accepts, and what a person should know about how it was read."""

    text: str
    notes: tuple[str, ...] = ()


def read_description(path: PathLike, arguments: object, package_paths: object) -> Description:
    return Description(read_bytes(path, limit=MAX_BYTES).decode("utf-8-sig"))


def build_model(text: str) -> pin.Model:
    """Parse a URDF with a fixed base and joints of one degree of freedom; mimic joints come out independent."""
    try:
        return pin.buildModelFromXML(text)
    except ValueError as error:
        raise InputError("This is not a valid URDF.") from error
