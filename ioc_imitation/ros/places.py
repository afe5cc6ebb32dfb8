"""Where a skill's places are now: as numbers, as TF frames, or as poses that were published."""

from typing import Any

import numpy as np

from ..errors import InputError
from ..formats.transforms import Frames
from ..skills import frames
from ..systems import Robot
from .settings import ImitateSettings


class Places:
    """Keeps the latest message of each frame."""

    def __init__(self, robot: Robot) -> None:
        self._robot = robot
        self._transforms: dict[str, tuple[Any, float]] = {}
        self._poses: dict[str, Any] = {}

    def hear_transforms(self, message: Any, now: float) -> None:
        """Take a `TFMessage`. A static one is heard at an infinite time, and never grows stale."""
        self._transforms |= {each.child_frame_id.strip("/"): (each, now) for each in message.transforms}

    def hear_pose(self, name: str, message: Any) -> None:
        self._poses[name] = message

    def forget_poses(self) -> None:
        """The objects are about to be moved, so these poses serve no second run."""
        self._poses.clear()

    def __call__(self, now: float, settings: ImitateSettings) -> dict[str, Any]:
        """Return the `place` of `imitate`. The parameter goes before a published pose."""
        given: dict[str, Any] = {name: f"the pose of {name}" for name in self._poses} | dict(settings.places)
        messages = [(name, 0, message) for name, (message, _) in self._transforms.items()]
        tree = Frames(
            self._robot, messages + [(f"the pose of {name}", 0, each) for name, each in self._poses.items()]
        )
        for name, frame in given.items():
            if not isinstance(frame, str):
                continue
            if not tree.has(frame):
                raise InputError(
                    f"There is no sound pose or TF frame {frame!r} for the place {name}. Publish it."
                )
            for link in tree.chain(frame.strip("/"))[:-1]:
                if (age := now - self._transforms.get(link, (None, now))[1]) > settings.place_timeout:
                    raise InputError(
                        f"The TF frame {link} was last heard of {age:.2g} s ago. Bring it into view."
                    )
            pose = tree.poses(frame, np.zeros(1, int), np.zeros((2, 1), int))
            given[name] = frames.to_numbers(frames.from_columns(pose)[0])
        return given
