"""The poses of objects in a bag, from TF or a topic of poses, in the frame of the robot's root link."""

import math
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import numpy as np
import pinocchio as pin
from scipy.spatial.transform import Rotation

from ..errors import InputError
from ..motions import resample
from ..systems import Robot
from .clocks import nanoseconds, synchronise
from .poses import continuous
from .samples import limit_samples, listing

TF = ("tf2_msgs/msg/TFMessage", "tf/msg/tfMessage")
POSES = ("geometry_msgs/msg/PoseStamped", "geometry_msgs/msg/TransformStamped")


class Frames:
    """A tree of frames whose poses vary in time. A topic of poses is one more frame, of the topic's name.

    Args:
        messages: the topic, the time of receipt and the message.
    """

    def __init__(self, robot: Robot, messages: Iterable[tuple[str, int, Any]]) -> None:
        self.notes: list[str] = []
        self._parents: dict[str, str] = {}
        self._times: dict[str, list[tuple[int, int]]] = defaultdict(list)
        self._poses: dict[str, list[tuple[float, ...]]] = defaultdict(list)
        fixed = [each for each in robot.model.frames if each.type == pin.BODY and each.parentJoint == 0]
        self._fixed = {each.name: pin.SE3ToXYZQUAT(each.placement) for each in fixed}
        for topic, received, message in messages:
            for each in getattr(message, "transforms", [message]):
                name = (topic if each is message else each.child_frame_id).strip("/")
                if hasattr(each, "pose"):
                    at, turn = each.pose.position, each.pose.orientation
                else:
                    at, turn = each.transform.translation, each.transform.rotation
                pose, parent = (
                    (at.x, at.y, at.z, turn.x, turn.y, turn.z, turn.w),
                    each.header.frame_id.strip("/"),
                )
                if any(pose[3:]) and math.isfinite(sum(pose)):
                    self._parents[name] = (
                        parent if self._parents.get(name, parent) == parent else "several frames"
                    )
                    self._times[name].append((nanoseconds(each.header.stamp), received))
                    self._poses[name].append(pose)
                    limit_samples(len(self._poses[name]))

    def chain(self, frame: str) -> list[str]:
        """Return a frame and its ancestors, up to a link that is fixed to the base or else to the top."""
        chain = [frame]
        while chain[-1] not in self._fixed and self._parents.get(chain[-1], frame) not in chain:
            chain.append(self._parents[chain[-1]])
        return chain

    def has(self, frame: str) -> bool:
        return frame.strip("/") in self._times

    def times(self, frame: str) -> np.ndarray:
        """Return the stamps and the times of receipt of a frame's messages, shape (2, n)."""
        if not self.has(frame):
            raise InputError(
                f"It has no TF frame or topic of poses {frame!r}. Give --object one of: "
                f"{listing(self._times, 30)}."
            )
        return np.array(self._times[frame.strip("/")]).T

    def poses(self, frame: str, clock: np.ndarray, reference: np.ndarray) -> np.ndarray:
        """Return x, y, z, qx, qy, qz, qw at the times `clock`, on the `reference` of `synchronise`."""
        self.times(frame)
        chain = self.chain(frame.strip("/"))
        turn, at = self._in_top(chain, clock, reference)
        if (link := chain[-1]) not in self._fixed:
            # The robot hangs on the same frame, or on none.
            joined = (
                [each, *self.chain(self._parents[each])] for each in self._fixed if each in self._parents
            )
            if base := next((each for each in joined if each[-1] == link), None):
                base_turn, base_at = self._in_top(base, clock, reference)
                turn, at, link = base_turn.inv() * turn, base_turn.inv().apply(at - base_at), base[0]
            elif link in ("", "world"):
                self.notes.append(
                    f"Nothing places the robot in the frame {link!r}, which is taken as its base."
                )
            else:
                raise InputError(
                    f"{frame} is given in {link!r}, which TF does not join to the robot's "
                    f"{listing(self._fixed, 3)}. "
                    "Record /tf and /tf_static too."
                )
        if link in self._fixed:
            mount = Rotation.from_quat(self._fixed[link][3:])
            turn, at = mount * turn, mount.apply(at) + self._fixed[link][:3]
        return np.hstack([at, turn.as_quat()])

    def _in_top(
        self, chain: list[str], clock: np.ndarray, reference: np.ndarray
    ) -> tuple[Rotation, np.ndarray]:
        """Return the pose of a chain's first frame in its last."""
        turn, at = Rotation.identity(len(clock)), np.zeros((len(clock), 3))
        for frame in chain[:-1]:
            stamps, receipts = self.times(frame)
            stamps, fault = synchronise(stamps, receipts, reference)
            stamps, first = np.unique(stamps, return_index=True)
            poses = continuous(np.array(self._poses[frame])[first])
            if fault and np.ptp(poses, axis=0).any():
                self.notes.append(
                    f"The stamps of {frame} {fault}, and were mended from the times of receipt."
                )
            poses = resample(stamps - clock[0], poses, clock - clock[0])
            step = Rotation.from_quat(poses[:, 3:])
            turn, at = step * turn, step.apply(at) + poses[:, :3]
        return turn, at
