"""A skill: the costs of a task's stages, with its places, and its entry in `cost.json`."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..costs import Cost, storage
from ..errors import InputError
from ..files import PathLike
from ..planning.mimic import Mimic
from ..systems import Robot
from . import frames
from .kinematics import Hand
from .places import Place
from .stages import Blocks, Geometry, Stage


@dataclass(frozen=True, eq=False)
class Skill(Cost):
    """The cost of a task in stages. Its `features` are the effort alone, and its system is the arm alone.

    Attributes:
        places: the start, and the end of each of `stages`.
        objects: the default pose of each recorded object, whether or not a place follows it.
        gripper: its name in the recordings, or "" without one; `opening` is its value at the start.
        lowest: the least height of the hand in any demonstration.
        oriented: whether the demonstrations show how the hand is turned.
        paths: the hand's positions in each demonstration, shape (D, n, 3).
    """

    stages: tuple[Stage, ...] = ()
    places: tuple[Place, ...] = ()
    objects: Mapping[str, np.ndarray] = field(default_factory=dict)
    gripper: str = ""
    opening: float = 0.0
    lowest: float = 0.0
    oriented: bool = True
    paths: np.ndarray = field(default_factory=lambda: np.zeros((0, 0, 3)))

    @property
    def hand(self) -> Hand:
        if "hand" not in self.memory:
            assert isinstance(self.system, Robot)
            self.memory["hand"] = Hand(self.system)
        return self.memory["hand"]

    @property
    def defaults(self) -> dict[str, np.ndarray]:
        """The default pose of all that the user may place: events, marks, and the objects that matter."""
        followed = {place.follows for place in self.places}
        objects = {name: pose for name, pose in self.objects.items() if name in followed}
        return {place.name: place.pose for place in self.places if place.named} | objects

    def __call__(self, x: ArrayLike, u: ArrayLike, t: ArrayLike = 0.0) -> Any:
        raise InputError(
            "A skill's cost depends on where its places are. `imitate` gives it for a whole motion."
        )

    def plan_stages(self, *request: Any, **options: Any) -> Mimic:
        """Do for `imitate` what `imitate_skill` does."""
        from .imitation import imitate_skill

        return imitate_skill(self, *request, **options)

    def save(self, path: PathLike) -> None:
        own = {name: getattr(self, name) for name in ("gripper", "opening", "lowest", "oriented")}
        stages = [
            asdict(stage) | {"curves": stage.curves.round(7), "slack": stage.slack.round(7)}
            for stage in self.stages
        ]
        own |= {
            "places": [*map(asdict, self.places)],
            "objects": dict(self.objects),
            "stages": stages,
            "paths": self.paths.round(4),
        }
        storage.save(self.__getstate__() | {"skill": own}, path)

    @classmethod
    def from_entries(cls, entries: Mapping[str, Any], fields: Mapping[str, Any]) -> "Skill":
        """Rebuild a skill. Damage raises an error of Python's own, which the loader puts in words."""
        count = fields["system"].position_count
        places = tuple(
            Place(**each | {"pose": _array(each["pose"], 4, 4), "posture": _array(each["posture"], count)})
            for each in entries["places"]
        )
        skill = cls(
            **fields,
            stages=tuple(_stage(each, count) for each in entries["stages"]),
            places=places,
            objects={name: _array(pose, 4, 4) for name, pose in entries["objects"].items()},
            gripper=str(entries["gripper"]),
            opening=float(_array(entries["opening"])),
            lowest=float(_array(entries["lowest"])),
            oriented=bool(entries["oriented"]),
            paths=_array(entries["paths"], -1, -1, 3),
        )
        known = ["", *skill.objects]
        for place in places:
            if place.follows not in known or _array([place.seconds, place.before, place.after], 3)[0] < 0:
                raise ValueError(f"its place {place.name!r} is not sound")
            known.append(place.name)
        if len(places) != len(skill.stages) + 1 or not skill.stages or not isinstance(skill.system, Robot):
            raise ValueError("its stages do not fit its places")
        return skill


def described(pose: np.ndarray) -> dict[str, list[float]]:
    numbers = frames.to_numbers(pose).tolist()
    return {"position": numbers[:3], "rpy": numbers[3:]}


def _array(values: Any, *shape: int) -> np.ndarray:
    """Return finite numbers of a shape, in which -1 stands for any size."""
    array = np.array(values, float)
    fits = array.ndim == len(shape) and all(
        size in (-1, own) for size, own in zip(shape, array.shape, strict=True)
    )
    if not (fits and np.isfinite(array).all()):
        raise ValueError("an array of its skill has the wrong shape, or is not finite")
    return array


def _stage(entry: Mapping[str, Any], joints: int) -> Stage:
    own = entry["geometry"]
    first, last = own["placed"]
    geometry = Geometry(
        Blocks(**own["blocks"]),
        (first, last),
        _array(own["ends"], 2, 4, 4),
        float(own["span"]),
        _array(own["base"], 3),
    )
    curves = _array(entry["curves"], -1, -1, 19 + joints)
    slack, duration = _array(entry["slack"], curves.shape[1], 2), float(_array(entry["duration"]))
    if min(slack.min(), duration) <= 0:
        raise ValueError("a stage's duration or slack is not positive")
    stage = Stage(
        str(entry["name"]), duration, geometry, curves, _array(entry["layouts"], 3, 6), slack, entry["error"]
    )
    stage.poses(geometry.ends)  # so that damage shows now
    return stage
