"""A scripted demonstrator that puts a box into a bin, with a person's scatter in path, timing and waiting."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from ..motions import Demonstration
from ..skills import frames
from ..skills.kinematics import Hand, flat
from ..skills.recordings import arm_of
from ..systems import Robot

BOX = 0.04
"""Its side, in metres."""

BIN = (0.16, 0.05)
"""Its inner width and its height."""

OPEN, RATE = 0.04, 30.0

Layout = Mapping[str, np.ndarray]
"""The x, y, z, roll, pitch and yaw of each object, by its name."""


def random_layout(rng: np.random.Generator, middle: float, names: tuple[str, ...] = ("box", "bin")) -> Layout:
    """Scatter objects, 20 cm apart or more, over 40 by 40 cm about x = `middle`, turned up to 45 degrees."""
    while True:
        points = rng.uniform(-0.2, 0.2, (len(names), 2)) + np.array([middle, 0])
        if (np.linalg.norm(points - points[:, None], axis=-1) + np.eye(len(names)) > 0.2).all():
            return {
                name: np.array([*point, (name != "bin") * BOX / 2, 0, 0, rng.uniform(-1, 1) * np.pi / 4])
                for name, point in zip(names, points, strict=True)
            }


@dataclass(frozen=True, eq=False)
class Demonstrator:
    """Moves an arm from a `home` in which its hand points down, by strokes of least jerk that overlap."""

    robot: Robot
    home: np.ndarray

    def __call__(self, layout: Layout, rng: np.random.Generator, source: str = "pick") -> Demonstration:
        hand = Hand(arm_of(self.robot))
        first = hand.poses(self.home)
        here = np.append(first[:3, 3], 0.0)  # x, y, z and the yaw from that at home

        def at(name: str, height: float, scatter: float) -> np.ndarray:
            point = np.array([*layout[name][:2], height, layout[name][5]])
            return point + rng.normal(0, scatter, 4) * [1, 1, 1, 10]

        grasp, release = at("box", BOX / 2 + 0.002, 0.002), at("bin", 0.045, 0.004)
        program = [
            [at("box", 0.14, 0.008), grasp],
            [at("box", 0.17, 0.01), at("bin", 0.17, 0.012), release],
            [at("bin", 0.17, 0.01), here + rng.normal(0, 0.04, 4)],
        ]
        strokes, events, clock = [], [], rng.uniform(0.3, 1.5)
        for points in program:
            for point in points:
                seconds = (0.7 + 2 * np.linalg.norm((point - here)[:3])) * rng.uniform(0.8, 1.25)
                swerve = np.append(rng.normal(0, 0.04 * np.linalg.norm((point - here)[:2]), 3), 0)
                strokes.append((clock, seconds, point - here, swerve))
                here, end, clock = point, clock + seconds, clock + seconds - rng.uniform(0.2, 0.35)
            events.append(end + rng.uniform(0.1, 1.5))
            clock = events[-1] + 0.5 + rng.uniform(0.1, 1.5)
        time = np.arange(0, events[-1], 1 / RATE)
        path = np.tile(np.append(first[:3, 3], 0.0), (len(time), 1))
        for begin, seconds, change, swerve in strokes:
            done = _least_jerk((time - begin) / seconds)[:, None]
            path += done * change + 4 * done * (1 - done) * swerve
        poses = frames.pose(path[:, :3], frames.about_vertical(path[:, 3]) @ first[:3, :3])
        joints = hand.toward(flat(poses), np.tile(self.home, (len(time), 1)), 0.2, 0.02, 40)
        closed = _least_jerk((time - events[0]) / 0.5) - _least_jerk((time - events[1]) / 0.5)
        objects = {
            name: np.tile([*pose[:3], 0, 0, np.sin(pose[5] / 2), np.cos(pose[5] / 2)], (len(time), 1))
            for name, pose in layout.items()
        }
        held = np.clip(time, events[0], events[1])
        objects["box"][:, :3] += (
            np.column_stack([np.interp(held, time, each) for each in path.T[:3]]) - grasp[:3]
        )
        return Demonstration(
            time,
            joints + rng.normal(0, 2e-4, joints.shape),
            names=hand.robot.joints,
            source=source,
            gripper=OPEN + (BOX / 2 - OPEN) * closed,
            gripper_name=self.robot.gripper[0],
            objects=objects,
        )


def _least_jerk(phases: np.ndarray) -> np.ndarray:
    clipped = phases.clip(0, 1)
    return clipped**3 * (10 - 15 * clipped + 6 * clipped**2)


def five_link_demonstrator(robot: Robot) -> Demonstrator:
    return Demonstrator(robot, np.array([0.0, -0.1, 1.6, np.pi - 1.5, 0.0]))
