"""Where a skill's motion may go: the demonstrated region, widened to the request, near the stages' path."""

import numpy as np

from ..errors import SolveError
from ..planning.findings import Excess
from ..planning.region import FAR
from . import frames
from .kinematics import unflat
from .schedule import Schedule
from .stages import POSITION_SLACK
from .task import Task

DETOUR = 5.0
"""How many times further a joint may leave the region to get round an obstacle, or to stay upright."""

STRAY = (0.025, 0.1)
"""Metres by which the hand may leave the stages' path unasked: beside a place, and elsewhere."""


class Region:
    """That of one task.

    Attributes:
        bounds: of the joints, shape (2, p).
        lowest: the hand's least height.
    """

    def __init__(self, task: Task, schedule: Schedule) -> None:
        hand, demands, count = task.skill.hand, task.demands, len(task.turns)
        self._task, self._schedule = task, schedule
        # The demonstrations as they were, and as shifted to the request.
        rows = np.vstack([schedule.postures, *(each.states[:, :count] for each in task.skill.demonstrations)])
        self._shown = np.array([rows.min(0), rows.max(0)])
        self._far = np.array([FAR[unit] for unit in hand.robot.units[:count]])
        detours = len(demands.obstacles) > demands.has_floor or task.tilt
        room = np.inf if task.extrapolate or demands.waypoints else DETOUR if detours else 1.0
        self.bounds = (self._shown + np.outer([-1, 1], room * self._far)).clip(hand.lower, hand.upper)
        vias = [
            each.target[2] if each.hand else hand.poses(each.target[:count])[2, 3]
            for each in demands.waypoints
        ]
        heights = [task.skill.lowest, *(each.pose[2, 3] for each in task.targets), *vias]
        self.lowest = -np.inf if task.extrapolate else min(heights) - 2e-4

    def is_above(self, positions: np.ndarray) -> np.ndarray:
        return self._task.hand.values(positions)[0][..., 2] >= self.lowest

    def excursions(self, positions: np.ndarray) -> tuple[Excess, ...]:
        """Return the joint that leaves the region by farthest, if it does by far."""
        arm, beyond = (
            self._task.hand.robot,
            np.maximum(self._shown[0] - positions, positions - self._shown[1]).max(0),
        )
        joint = int((beyond / self._far).argmax())
        found = Excess("motion", arm.names[joint], float(beyond[joint]), arm.units[joint])
        return (found,) if found.beyond > 1.01 * self._far[joint] else ()

    def refuse_straying(self, positions: np.ndarray) -> None:
        """Refuse the joints at the schedule's nodes, if the limits have forced the hand far off its path."""
        task, schedule = self._task, self._schedule
        if task.demands.waypoints or task.requirements or task.extrapolate:
            return
        poses, wanted = task.hand.poses(positions), unflat(schedule.hand)
        wanted[:, 2, 3] = np.maximum(wanted[:, 2, 3], self.lowest)
        # An arm that cannot have every orientation is expected to give some of it up.
        turned = frames.angle(poses, wanted) if task.hand.dexterous else frames.tilt(poses, wanted) / 3
        lever = frames.LEVER * (task.skill.oriented and not task.tilt)
        gaps = np.hypot(np.linalg.norm((poses - wanted)[:, :3, 3], axis=1), lever * turned)
        excess = gaps - np.where(schedule.slack[:, 0] < 1.05 * POSITION_SLACK[0], *STRAY)
        if excess[node := excess.argmax()] > 0:
            index = min(int(np.searchsorted(schedule.stays[1:, 0], node)), len(task.stages) - 1)
            ends = " to ".join(each.title for each in task.targets[index : index + 2])
            raise SolveError(
                f"The arm cannot follow the {task.stages[index].name} from {ends}: its hand would stray by "
                f"{1e3 * gaps[node]:.0f} mm. Move a place, or allow that with --extrapolate."
            )
