"""When each stage and each rest happens, and where the stages' costs then want the hand and the joints."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..errors import InputError, SolveError
from ..motions import resample
from ..systems.integrators import MAX_STEPS, Grid
from .kinematics import flat
from .layout import Target
from .mimic import GripperEvent
from .passages import smoothed
from .places import SETTLE
from .stages import Stage

STAGE_STEPS, SHORTEST_STEP, LONGEST_STEP = 24, 0.03, 0.15
"""The steps that the shortest stage gets, if they then last between so many seconds."""

HEADROOM = 0.85
"""The share of each limit of velocity, acceleration and jerk that the demonstrated motion is timed to use."""


@dataclass(frozen=True, eq=False)
class Schedule:
    """The reference of a whole task at the N + 1 nodes of a grid.

    Attributes:
        stays: when the hand arrives at each place and when it leaves, in steps; shape (places, 2).
        hand, postures, slack: shape (N + 1, 12), (N + 1, p) and (N + 1, 2).
        pace: the duration of the stage that each node is in.
    """

    grid: Grid
    stays: np.ndarray
    hand: np.ndarray
    postures: np.ndarray
    slack: np.ndarray
    pace: np.ndarray

    @classmethod
    def of(
        cls,
        stages: Sequence[Stage],
        targets: Sequence[Target],
        rates: np.ndarray,
        duration: float | None,
        steps: int | None,
    ) -> "Schedule":
        """Time the stages as they were shown, but longer where they go further or `rates` demand.

        Args:
            rates: the limits of the joints' velocity, acceleration and jerk, shape (3, p).
        """
        ends, joints = (np.array([getattr(each, name) for each in targets]) for name in ("pose", "posture"))
        poses = [stage.poses(ends[n : n + 2]) for n, stage in enumerate(stages)]
        postures = [stage.postures(ends[n : n + 2], joints[n : n + 2]) for n, stage in enumerate(stages)]
        rests = np.array([each.rest for each in targets])
        least = np.array([_shortest(each, rates) for each in postures])
        lengths = np.maximum([*map(_natural, stages, poses)], least)
        if duration is not None:
            lengths = _fitted(lengths, least, duration, rests.sum())
        edges = np.cumsum(np.column_stack([np.append(0, lengths), rests]))
        step = np.clip(lengths.min() / STAGE_STEPS, SHORTEST_STEP, LONGEST_STEP)
        count = steps or int(np.clip(np.ceil(edges[-1] / min(step, lengths.min() / 4)), 10, MAX_STEPS))
        grid, stays = Grid(edges[-1:], count), (edges / edges[-1] * count).reshape(-1, 2)
        stays = np.where([[each.passing] for each in targets], stays, stays.round())
        if (stays[1:, 0] - stays[:-1, 1]).min() < 2.5:
            raise InputError(f"{count} steps leave too few for each stage. Use more, or a shorter duration.")
        clock = np.concatenate(
            [np.linspace(stays[n, 1], stays[n + 1, 0], len(own)) for n, own in enumerate(poses)]
        )
        paces = np.repeat(lengths, [*map(len, poses)])[:, None]
        parts = (
            flat(np.vstack(poses)),
            np.vstack(postures),
            np.vstack([stage.slack for stage in stages]),
            paces,
        )
        return cls(grid, stays, *(resample(clock, part, np.arange(count + 1)) for part in parts))

    @property
    def times(self) -> np.ndarray:
        """`stays` in seconds."""
        return self.stays * self.grid.step[0, 0]

    def gripper_moves(self, targets: Sequence[Target], opening: float) -> tuple[GripperEvent, ...]:
        """Return the gripper's moves from its first `opening`. It opens in the first half of a reach."""
        moves, free = list[GripperEvent](), 0.0
        for target, (arrival, departure) in zip(targets, self.times.tolist(), strict=True):
            if not target.grips:
                continue
            margin = min(SETTLE, (departure - arrival) / 4)
            begin, end = arrival + margin, departure - margin
            if target.passing:
                begin = max(arrival - target.seconds / 2, (free + arrival) / 2)
                end = min(begin + target.seconds, float(self.times[-1, 1]))
            if target.kind == "grasp" and abs(target.before - opening) > 0.05 * abs(
                target.before - target.after
            ):
                half = (free + begin) / 2
                moves.append(
                    GripperEvent("open", "open", free, free, half, opening, opening := target.before)
                )
            moves.append(
                GripperEvent(
                    target.name, target.kind, (arrival + departure) / 2, begin, end, opening, target.after
                )
            )
            free, opening = end, target.after
        return tuple(moves)


def _speeds(poses: np.ndarray) -> np.ndarray:
    return np.linalg.norm(np.diff(poses[:, :3, 3], axis=0), axis=1) + 0.01 / len(poses)


def _natural(stage: Stage, poses: np.ndarray) -> float:
    """Return a duration with the demonstrated accelerations, and at most half again the top speed."""
    asked, shown = _speeds(poses), _speeds(stage.poses(stage.geometry.ends))
    # The top speed is never held below that of a slow move, which a stage that stood still would demand.
    fastest = max(1.5 * shown.max(), 0.2 * stage.duration / len(poses))
    return stage.duration * max(
        1.0, np.sqrt(asked.sum() / max(shown.sum(), min(asked.sum(), 0.1))), asked.max() / fastest
    )


def _shortest(postures: np.ndarray, rates: np.ndarray) -> float:
    """Return the least duration in which some postures, at even phases, keep to the limits."""
    phases, least = np.linspace(0, 1, len(postures)), 0.1
    derivative = smoothed(postures, len(postures) / 40)
    for order, limits in enumerate(rates, 1):
        derivative = np.gradient(derivative, phases, axis=0)
        least = max(least, (np.abs(derivative) / (HEADROOM * limits)).max() ** (1 / order))
    return least


def _fitted(lengths: np.ndarray, least: np.ndarray, duration: float, rest: float) -> np.ndarray:
    """Share a duration among the stages. The gripper takes as long as ever."""
    if not 0 < duration < np.inf:
        raise InputError(f"The duration is {duration:g} s. Give a positive number of seconds.")
    if duration < least.sum() + rest:
        raise SolveError(
            f"Within the limits the task takes at least {least.sum() + rest + 0.005:.2f} s, of which the "
            f"gripper needs {rest:.2g} s. Give a longer duration."
        )
    scales = np.sort(np.append(least / lengths, duration / lengths.min()))
    totals = np.maximum(np.outer(scales, lengths), least).sum(1)
    return np.maximum(np.interp(duration - rest, totals, scales) * lengths, least)
