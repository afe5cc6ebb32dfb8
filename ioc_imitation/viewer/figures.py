"""What is drawn for a system: a tree of rigid bodies, each turning or sliding along one axis."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pinocchio as pin

from ..systems import Robot, System
from ..systems.newton_euler import joint_axes
from ..systems.urdf import parse
from .shapes import Shape, flat, pointing
from .stand_ins import StandIns
from .visuals import link_visuals


@dataclass(frozen=True, eq=False)
class Figure:
    """A Pinocchio model with shapes on its joints.

    Attributes:
        shapes: for each joint of `model`, in its frame; the first are fixed to the world.
        coupling, offset: the model's joint values are coupling @ positions + offset.
        traced: the points whose paths are drawn, the hand first: a joint, and a point in its frame.
        facing: the normal of the plane that it moves in, if there is one.
        notes: what a person should know about how it is drawn.
    """

    model: pin.Model
    shapes: list[list[Shape]]
    coupling: np.ndarray
    offset: np.ndarray
    traced: list[tuple[int, np.ndarray]]
    facing: np.ndarray | None
    notes: list[str] = field(default_factory=list)

    def joint_values(self, positions: np.ndarray) -> np.ndarray:
        return positions @ self.coupling.T + self.offset

    def placements(self, values: np.ndarray, joints: list[int]) -> np.ndarray:
        """Return some joints' homogeneous matrices for rows of joint values, shape (n, joints, 4, 4)."""
        data, neutral = self.model.createData(), pin.neutral(self.model)
        frames, result = data.oMi, np.empty((len(values), len(joints), 4, 4))
        for row, each in enumerate(values):
            pin.forwardKinematics(self.model, data, pin.integrate(self.model, neutral, each))
            result[row] = [frames[joint].homogeneous for joint in joints]
        return result

    def paths(self, values: np.ndarray) -> list[np.ndarray]:
        return [self.placements(values, [joint])[:, 0, :3] @ np.append(at, 1) for joint, at in self.traced]

    def corners(self, joint: int) -> np.ndarray:
        return np.vstack([np.empty((0, 3)), *(shape.corners() for shape in self.shapes[joint])])

    def swept_points(self, values: np.ndarray) -> np.ndarray:
        """Return points whose hull holds every shape in every given pose."""
        joints = list(range(self.model.njoints))
        frames = self.placements(values, joints)
        return np.vstack(
            [
                (
                    self.corners(joint) @ frames[:, joint, :3, :3].swapaxes(1, 2)
                    + frames[:, joint, None, :3, 3]
                ).reshape(-1, 3)
                for joint in joints
            ]
        )

    def to_dict(self) -> dict[str, Any]:
        bodies = []
        for joint, axis in enumerate(joint_axes(self.model), start=1):
            turns = bool(axis[3:].any())
            bodies.append(
                {
                    "parent": self.model.parents[joint],
                    "placement": flat(self.model.jointPlacements[joint].homogeneous.T),
                    "axis": flat(pointing(axis[3:] if turns else axis[:3]).homogeneous.T),
                    "turns": turns,
                    "shapes": [shape.to_dict() for shape in self.shapes[joint]],
                }
            )
        return {"base": [shape.to_dict() for shape in self.shapes[0]], "bodies": bodies}


def robot_figure(robot: Robot) -> Figure:
    """Draw each link by its visuals, or by a stand-in if they are absent."""
    model, urdf = robot.model, parse(robot.urdf)
    stand_ins = StandIns(robot, urdf)
    frames = [frame for frame in model.frames if frame.type == pin.BODY]
    visuals = {frame.name: link_visuals(stand_ins.links[frame.name]) for frame in frames}
    dressed = {frame.parentJoint for frame in frames if any(visuals[frame.name])}
    solid = {frames[0].name}.union(*stand_ins.children.values())
    shapes: list[list[Shape]] = [[] for _ in model.joints]
    for frame in frames:
        drawn = [shape for shape in visuals[frame.name] if shape]
        if None in visuals[frame.name] or (frame.parentJoint not in dressed and frame.name in solid):
            drawn += stand_ins.shapes(frame.name)
        shapes[frame.parentJoint] += [replace(s, placement=frame.placement * s.placement) for s in drawn]
    if 0 not in dressed and _common_axis(model) is None:
        shapes[0].append(stand_ins.foot())
    absent = sum(None in each for each in visuals.values())
    notes = [f"Simple shapes stand in for the meshes of {absent} link{'s' * (absent > 1)}."] * bool(absent)
    hand = [frame for frame in model.frames if frame.name == robot.hand][-1]
    traced = [(hand.parentJoint, np.array(hand.placement.translation))]
    figure = Figure(model, shapes, robot.coupling, robot.offset, traced, _common_axis(model), notes)
    # A pendulum's last frame sits on its last joint and shows nothing of its swing: trace the tip too.
    corners = figure.corners(hand.parentJoint)
    if figure.facing is not None and len(corners) and not hand.placement.translation.any():
        distances = np.linalg.norm(corners, axis=1)
        tip = corners[distances > 0.9 * distances.max()].mean(0)
        if np.linalg.norm(tip) > 0.8 * distances.max():
            traced.append((hand.parentJoint, tip))
    return figure


def _common_axis(model: pin.Model) -> np.ndarray | None:
    """Return the direction of the revolute joints' axes, if they are all parallel."""
    turning = pin.computeJointJacobians(model, model.createData(), pin.neutral(model)).reshape(6, -1)[3:]
    spread, directions = np.linalg.eigh(turning @ turning.T)
    return directions[:, 2] if spread[1] < 1e-3 * spread[2] else None


def ball_figure(system: System, positions: np.ndarray) -> Figure:
    """Draw a ball at the first states that share a unit, at most three, sized to suit the positions."""
    alike = [index for index in range(system.position_count) if system.units[index] == system.units[0]][:3]
    model = pin.Model()
    for axis, slide in enumerate((pin.JointModelPX, pin.JointModelPY, pin.JointModelPZ)[: len(alike)]):
        model.addJoint(axis, slide(), pin.SE3.Identity(), "xyz"[axis])
    ball = Shape("sphere", 0.07 * (np.ptp(positions[:, alike], axis=0).max() or 1))
    axes = ", ".join(f"{axis}: {system.names[index]}" for axis, index in zip("xyz", alike, strict=False))
    return Figure(
        model,
        [[] for _ in alike] + [[ball]],
        np.eye(system.position_count)[alike],
        np.zeros(len(alike)),
        [(len(alike), np.zeros(3))],
        np.array([0.0, 0, 1]) if len(alike) < 3 else None,
        [f"Axes {axes}."],
    )
