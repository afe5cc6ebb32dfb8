"""A robot's geometry, and which pairs of its links count as colliding when they touch."""

from collections.abc import Collection, Sequence
from functools import cached_property
from itertools import combinations

import numpy as np
import pinocchio as pin

from ..errors import InputError
from ..motions import Motion
from ..systems import Robot
from ..systems.taylor import Expansion
from .pairs import Pairs
from .solids import Solid, link_solids, stand_ins
from .sweeping import breaches

TOUCH = 1e-3
"""Links of a model that come this near in a demonstration, in metres, are taken to touch in it."""

ALWAYS, OFTEN = 0.9, 0.2
"""Links that touch in the first share of random poses overlap by design, and so do links that abut and
touch in the second: crude shapes reach across the joints between them."""

Links = frozenset[str]


class Body:
    """The solids of one robot, and what has been found out about their pairs.

    Args:
        demonstrations: motions that the robot `shown_on` made without harm.

    Attributes:
        unread: the links with collision geometry that could not be read, such as an absent mesh.
        excused: for pairs of links that were found touching and do not count, the reason.
    """

    def __init__(
        self, robot: Robot, demonstrations: Sequence[Motion] = (), shown_on: "Body | None" = None
    ) -> None:
        self.robot, self._demonstrations, self._shown_on = robot, demonstrations, shown_on or self
        self.solids, self.unread = link_solids(robot, "collision")
        self.links = {frame.name: frame.parentJoint for frame in robot.model.frames if frame.type == pin.BODY}
        self.excused: dict[Links, str] = {}
        self._counted: set[Links] = set()
        self._pairs: dict[frozenset[Links], Pairs] = {}

    @cached_property
    def outline(self) -> list[Solid]:
        """What meets obstacles: each moving link's collision geometry, else its visuals, else a stand-in."""
        lacking = {*self.links} - {solid.name for solid in self.solids} | self.unread
        visuals, unseen = link_solids(self.robot, "visual", lacking)
        solids = self.solids + visuals
        unknown = unseen | (self.unread - {solid.name for solid in visuals})
        bare = {self.links[name] for name in unknown} | (
            {*self.links.values()} - {each.joint for each in solids}
        )
        # A link between two axes that cross has no extent of its own.
        bare -= {joint for joint in bare if self._is_a_point(joint)} - {self.links[name] for name in unknown}
        return [solid for solid in solids + stand_ins(self.robot, bare) if solid.joint]

    def _is_a_point(self, joint: int) -> bool:
        model = self.robot.model
        children = [each for each in range(1, model.njoints) if model.parents[each] == joint]
        return bool(children) and not any(model.jointPlacements[each].translation.any() for each in children)

    @cached_property
    def _candidates(self) -> list[tuple[Solid, Solid]]:
        """Pairs that can move against each other, less neighbours across a joint and a gripper's fingers."""
        robot = self.robot
        carriers = self._carriers()

        def apart(one: Solid, other: Solid) -> bool:
            first, second = carriers[one.name], carriers[other.name]
            neighbours = robot.parents.get(first) == second or robot.parents.get(second) == first
            coupled = robot.mimics.get(first, first) == robot.mimics.get(second, second)
            return one.joint != other.joint and not neighbours and not coupled

        return [pair for pair in combinations(self.solids, 2) if apart(*pair)]

    def _carriers(self) -> dict[str, str]:
        """Return the joint of the URDF, locked or not, that carries each link; "" at the base."""
        frames, carriers = self.robot.model.frames, {}
        for name in self.links:
            index = self.robot.model.getFrameId(name, pin.BODY)
            while index and (frames[index].type == pin.BODY or frames[index].name not in self.robot.parents):
                index = frames[index].parentFrame
            carriers[name] = frames[index].name if index else ""
        return carriers

    def pairs(self, allowed: Collection[Links] = ()) -> Pairs:
        """Return the pairs of the robot's own solids that are checked."""
        for name in set().union(*allowed) - self.links.keys():
            raise InputError(f"The robot has no link {name!r}. Choose from: {', '.join(self.links)}.")
        skipped = frozenset({*allowed, *self.excused})
        if skipped not in self._pairs:
            kept = [pair for pair in self._candidates if links_of(pair) not in skipped]
            self._pairs[skipped] = Pairs(self.robot, kept)
        return self._pairs[skipped]

    def collisions(self, at: Expansion, allowed: Collection[Links] = ()) -> dict[Links, float]:
        """Return the pairs of links that collide in a motion, each with a time at which it does."""
        pairs = self.pairs(allowed)
        places, which = breaches(pairs, at, np.zeros(len(pairs)))
        found = {links_of(pairs.members[pair]): place for place, pair in zip(places, which, strict=True)}
        return {links: place * at.grid.step[0, 0] for links, place in found.items() if self._counts(links)}

    def collisions_in(self, poses: np.ndarray, allowed: Collection[Links] = ()) -> set[Links]:
        """Return the pairs of links that collide in any of some poses."""
        pairs = self.pairs(allowed)
        touching = np.flatnonzero((pairs.table(poses, TOUCH, TOUCH) <= 0).any(0)) if len(pairs) else ()
        return set(filter(self._counts, (links_of(pairs.members[pair]) for pair in touching)))

    def _counts(self, links: Links) -> bool:
        if links not in self._counted:
            share = self._touching(links, self.random_poses).mean()
            if share >= ALWAYS:
                self.excused[links] = "overlap in nearly every pose"
            elif share >= OFTEN and self._abut(links):
                self.excused[links] = "overlap where they join"
            elif self._touch_when_shown(links):
                self.excused[links] = "touch in the demonstrations"
            else:
                self._counted.add(links)
        return links in self._counted

    def _abut(self, links: Links) -> bool:
        """Tell whether, with the joints at mid-range, two links are nearer than they are thick."""
        members = [pair for pair in self._candidates if links_of(pair) == links]
        thickness = np.array([2 * min(solid.half_sides.min() for solid in pair) for pair in members])
        middle = self._ranges.mean(0, keepdims=True)
        return bool((Pairs(self.robot, members).table(middle, thickness) < thickness).any())

    def _touch_when_shown(self, links: Links) -> bool:
        """Ask the body that made the demonstrations. Where it lacks a link's geometry, this one lends it."""
        shown, count = self._shown_on, self.robot.position_count
        if not (self._demonstrations and links <= shown.links.keys()):
            return False
        poses = np.vstack([motion.states[:, :count] for motion in self._demonstrations])
        return bool((self if links & shown.unread else shown)._touching(links, poses).any())

    def _touching(self, links: Links, poses: np.ndarray) -> np.ndarray:
        members = [pair for pair in self._candidates if links_of(pair) == links]
        if not members:
            return np.zeros(len(poses), bool)
        return Pairs(self.robot, members).table(poses, TOUCH, TOUCH).min(1) < TOUCH

    @cached_property
    def _ranges(self) -> np.ndarray:
        robot, count = self.robot, self.robot.position_count
        limits = np.array([robot.lower[:count], robot.upper[:count]])
        return np.clip(limits, robot.rest_positions - 2 * np.pi, robot.rest_positions + 2 * np.pi)

    @cached_property
    def random_poses(self) -> np.ndarray:
        return np.random.default_rng(0).uniform(
            self._ranges[0], self._ranges[1], (300, self.robot.position_count)
        )


def links_of(pair: tuple[Solid, Solid]) -> Links:
    return frozenset(solid.name for solid in pair)
