"""The layout of `cost.json`."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from ..errors import InputError
from ..files import PathLike, read_bytes, write_text
from ..motions import Motion
from ..systems import system_from_dict
from ..systems.portable import attach_meshes, detach_meshes
from .features import Feature
from .path import Path

FORMAT, VERSION = "ioc_imitation.cost", 2
MAX_BYTES = 500_000_000


def save(fields: dict[str, Any], path: PathLike) -> None:
    """Write the fields of a `Cost`, what a person reads first and the long arrays last."""
    parts = np.split(
        fields["weights"], np.cumsum([feature.basis.size for feature in fields["features"]])[:-1]
    )
    system, meshes = fields["system"].to_dict(), dict[str, str]()
    if "urdf" in system:
        system["urdf"], meshes = detach_meshes(system["urdf"])
    document = {
        "format": FORMAT,
        "version": VERSION,
        **{name: fields[name] for name in ("duration", "steps", "integrator", "start", "goal")},
        "features": [
            each.to_dict() | {"weights": part} for each, part in zip(fields["features"], parts, strict=True)
        ],
        "scales": dict(fields["scales"]),
        "respected": dict(fields["respected"]),
        "evidence": dict(fields["evidence"]),
        "system": system,
        "path": fields["path"] and fields["path"].to_dict(),
        "goals": fields["goals"],
        "alternatives": list(fields["alternatives"]),
        "demonstrations": [
            {"duration": motion.duration, "states": motion.states, "controls": motion.controls}
            for motion in fields["demonstrations"]
        ],
        "skill": fields.get("skill"),
        "meshes": meshes,
    }

    def line(value: Any) -> str:
        return json.dumps(value, allow_nan=False, default=lambda array: array.tolist())

    def lines(value: Any) -> str:
        return (
            "[\n  " + ",\n  ".join(map(line, value)) + "\n ]"
            if isinstance(value, list) and value
            else line(value)
        )

    entries = [f" {line(key)}: {lines(value)}" for key, value in document.items()]
    write_text(path, "{\n" + ",\n".join(entries) + "\n}\n")


@contextmanager
def loading(path: PathLike) -> Iterator[dict[str, Any]]:
    """Yield the fields of a `Cost`. What goes wrong with them inside the block is put down to the file."""
    content = read_bytes(path, limit=MAX_BYTES)
    remedy = "Restore it from a copy, or run `learn` again."
    try:
        document = json.loads(content)
        if not isinstance(document, dict) or document.get("format") != FORMAT:
            raise ValueError(f'it lacks "format": "{FORMAT}"')
        if document["version"] not in range(1, VERSION + 1):
            remedy = "Upgrade ioc_imitation."
            raise ValueError(
                f"its format version is {document['version']!r}, and this release reads 1 to {VERSION}"
            )
        yield _fields(document)
    except KeyError as error:
        raise InputError(f"{path} is damaged: the entry {error} is missing. {remedy}") from error
    except (
        ValueError,
        TypeError,
        AttributeError,
        IndexError,
        OverflowError,
        RuntimeError,
        SyntaxError,
    ) as error:
        raise InputError(
            f"{path} is damaged or is no cost file: {str(error).rstrip('.')}. {remedy}"
        ) from error


def _fields(document: dict[str, Any]) -> dict[str, Any]:
    described = document["system"]
    if meshes := document.get("meshes"):
        described = described | {"urdf": attach_meshes(described["urdf"], meshes)}
    system = system_from_dict(described)
    motions = []
    for entry in document["demonstrations"]:
        states, controls = np.array(entry["states"], float), np.array(entry["controls"], float)
        time = np.linspace(0, float(entry["duration"]), len(states))
        shapes = ((len(time), system.state_size), (len(time) - 1, system.control_size))
        if (
            (states.shape, controls.shape) != shapes
            or not np.isfinite(states.sum() + controls.sum())
            or not time[-1] > 0
        ):
            raise ValueError("a demonstration does not fit the system")
        motions.append(Motion(time, states, controls))
    scales = {name: (float(centre), float(spread)) for name, (centre, spread) in document["scales"].items()}
    if not all(np.isfinite(centre) and 0 < spread < np.inf for centre, spread in scales.values()):
        raise ValueError("a scale is not a positive number")
    features = tuple(Feature.from_dict(entry) for entry in document["features"])
    weights = [np.array(entry["weights"], float) for entry in document["features"]]
    if [part.shape for part in weights] != [(feature.basis.size,) for feature in features]:
        raise ValueError("a feature has the wrong number of weights")
    alternatives = tuple(np.array(each, float) for each in document.get("alternatives", ()))
    if any(each.shape != (sum(map(len, weights)),) or not np.isfinite(each).all() for each in alternatives):
        raise ValueError("alternative weights do not fit the features")
    return {
        "alternatives": alternatives,
        "path": Path.from_dict(document["path"]) if document.get("path") else None,
        "goals": np.asarray_chkfinite(goals, float).reshape(2, system.position_count)
        if (goals := document.get("goals"))
        else None,
        "system": system,
        "features": features,
        "weights": np.concatenate(weights),
        "duration": float(document["duration"]),
        "steps": int(document["steps"]),
        "integrator": document["integrator"],
        **{
            end: None if document[end] is None else system.full_state(document[end], end)
            for end in ("start", "goal")
        },
        "scales": scales,
        "demonstrations": tuple(motions),
        "evidence": dict(document["evidence"]),
        "respected": plain_respected(document.get("respected", {})),
    } | ({"skill": document["skill"]} if document.get("skill") else {})


def plain_respected(kept: dict[str, Any]) -> dict[str, Any]:
    """Return a cost's `respected` as lists and floats. Their sizes are checked where a motion is planned."""
    read: dict[str, Any] = {}
    for name, value in kept.items():
        if name in ("spheres", "boxes"):
            read[name] = [[np.array(part, float).tolist() for part in each] for each in value]
        elif name in ("acceleration", "jerk"):
            read[name] = {joint: float(size) for joint, size in value.items()}
        else:
            read[name] = None if value is None else float(value)
    return read
