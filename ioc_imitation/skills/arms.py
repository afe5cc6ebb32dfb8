"""A skill on the arm of one request, and that arm's geometry with what it carries."""

from collections.abc import Sequence
from copy import copy
from dataclasses import replace

import numpy as np

from ..collision import solids
from ..collision.body import Body
from ..collision.pairs import Pairs
from ..costs.cost import written_feature
from ..costs.features import Feature
from ..errors import InputError
from ..planning.request import Demands
from ..systems import Robot, System
from . import frames
from .kinematics import Hand
from .layout import Target
from .recordings import arm_of
from .skill import Skill

LOAD = 0.05
"""Metres: the radius of the ball at the hand that stands in for what it holds."""

ELBOW_ROOM = 0.02
"""Metres beyond the clearance that the arm should have at a place, for the way in and out."""

ALIKE = 0.05
"""Metres. An arm whose hand is this near to the demonstrator's at the same joints may use its postures."""


def effort(robot: Robot) -> tuple[Feature]:
    return (written_feature(robot, "effort", lambda x, u, t: u.T @ u, 1.0),)


def on_arm(skill: Skill, robot: System) -> Skill:
    """Return the skill for another robot. Unless that is built alike, it is left without any postures."""
    learned = skill.system
    if not isinstance(robot, Robot) or robot.actuated != robot.joints:
        raise InputError("A skill needs a robot whose joints are all driven. Give another one.")
    assert isinstance(learned, Robot)
    if set(learned.joints) <= set(robot.joints):
        locked = {joint: value for joint, value in learned.locked.items() if joint in robot.joints}
        keeps = (
            not robot.hand_was_named
            and robot.model.existFrame(learned.hand)
            and learned.model.existFrame(robot.hand)
        )
        robot = robot.replace(locked=locked | robot.locked, hand=learned.hand if keeps else robot.hand)
    arm = arm_of(robot)
    if arm.joints == learned.joints:
        same, postures = replace(skill, system=arm), np.array([place.posture for place in skill.places])
        if frames.distance(same.hand.poses(postures), skill.hand.poses(postures)).max() < ALIKE:
            same.memory["shown on"] = body_of(skill)
            return same
    places = tuple(replace(place, posture=np.zeros(0)) for place in skill.places)
    return replace(
        skill, system=arm, features=effort(arm), places=places, demonstrations=(), start=None, goal=None
    )


def body_of(skill: Skill) -> Body:
    if "body" not in skill.memory:
        skill.memory["body"] = Body(skill.hand.robot, skill.demonstrations, skill.memory.get("shown on"))
    return skill.memory["body"]


def made_room(hand: Hand, target: Target, demands: Demands, *, oriented: bool) -> Target:
    """Swing the spare joints at a place where the arm would stand against an obstacle, or itself."""
    if target.fixed or not target.named or (body := demands.body) is None:
        return target
    members = [
        (one, other) for one in body.outline for other in demands.obstacles if other.name != solids.FLOOR
    ]
    enough = demands.clearance + ELBOW_ROOM

    def rooms(postures: np.ndarray) -> np.ndarray:
        gaps = (
            Pairs(hand.robot, members).table(postures, enough).min(1)
            if members
            else np.full(len(postures), enough)
        )
        tangled = [
            demands.self_collision and bool(body.collisions_in(each[None], demands.allowed))
            for each in postures
        ]
        return np.minimum(gaps, enough) - tangled

    if rooms(target.posture[None])[0] >= enough:
        return target
    slopes = hand.linearised(target.posture)[1][: 12 if oriented else 3]
    swings = np.outer(np.linspace(-1.5, 1.5, 31), np.linalg.svd(slopes)[2][-1])
    postures = hand.reach(target.pose, target.posture + swings, oriented=oriented)
    poses = hand.poses(postures)
    postures = postures[
        (
            frames.distance(poses, target.pose)
            if oriented
            else np.linalg.norm((poses - target.pose)[:, :3, 3], axis=1)
        )
        < 1e-5
    ]
    postures = np.vstack([target.posture, postures])
    best = np.argmax(rooms(postures) - 0.005 * np.linalg.norm(postures - target.posture, axis=1))
    return replace(target, posture=postures[best], fixed=True)


def laden(body: Body, targets: Sequence[Target], obstacles: Sequence[solids.Solid]) -> Body:
    """Return the body with a ball for the load, small enough to clear the obstacles at each place."""
    model = body.robot.model
    frame = model.frames[model.getFrameId(body.robot.hand)]

    def ball(radius: float) -> solids.Solid:
        solid = solids.sphere(frame.placement.translation, radius)
        return replace(solid, name="the load", joint=frame.parentJoint, source="load")

    pairs = Pairs(body.robot, [(ball(LOAD), each) for each in obstacles if each.name != solids.FLOOR])
    if not len(pairs) or not any(each.grips for each in targets):
        return body
    radius = LOAD + min(0.0, pairs.table(np.array([each.posture for each in targets]), np.inf).min() - 0.005)
    result = copy(body)
    result.links = body.links | {"the load": frame.parentJoint}
    result.outline = body.outline + [ball(radius)] * int(radius > 0.005)
    return result
