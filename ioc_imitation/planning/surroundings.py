"""Which pairs of solids one motion must keep apart, by how much, and what can be said of the result."""

from collections.abc import Collection, Mapping

import numpy as np

from ..collision.avoidance import Apart
from ..collision.body import Body, Links, links_of
from ..collision.pairs import Pairs
from ..collision.solids import FLOOR, Solid
from ..collision.sweeping import breaches, positions_at
from ..errors import InputError
from ..systems.taylor import Expansion
from .findings import Check
from .request import Demands

SLACK = 2e-3
"""Metres beyond the clearance that are aimed for, which leaves room for the motion between samples."""

SELF_CLEARANCE = 5e-3
"""Metres kept between links that would otherwise collide."""


class Surroundings:
    """The pairs that have been added so far.

    Args:
        poses: joint positions that the motion must pass, by their name in messages.
    """

    def __init__(self, body: Body, poses: Mapping[str, np.ndarray]) -> None:
        self._body, self._poses = body, poses
        self._members: list[tuple[Solid, Solid]] = []
        self._clearances: list[float] = []
        self._targets: list[float] = []

    @classmethod
    def between(
        cls, body: Body, demands: Demands, start: np.ndarray, end: np.ndarray, name: str = "a demonstration"
    ) -> "Surroundings":
        """Return those of a recorded motion, with all the obstacles."""
        found = cls(body, {f"the start of {name}": start, f"the end of {name}": end})
        for obstacle in demands.obstacles:
            found.add_obstacle(obstacle, demands.clearance, end)
        return found

    def apart(self) -> Apart:
        pairs = Pairs(self._body.robot, self._members)
        return Apart(pairs, np.array(self._clearances), np.array(self._targets))

    def add_obstacle(self, obstacle: Solid, clearance: float, end: np.ndarray) -> None:
        """Pair it with every moving link, except a first link that stands in the floor however it turns."""
        robot, members = self._body.robot, [(solid, obstacle) for solid in self._body.outline]
        if obstacle.name == FLOOR:
            heights = Pairs(robot, members).table(self._body.random_poses[:10], np.inf)
            planted = (np.ptp(heights, axis=0) < 1e-6) & [
                not robot.model.parents[one.joint] for one, _ in members
            ]
            members = [pair for pair, skip in zip(members, planted & ~planted.all(), strict=True) if not skip]
        self._add(members, clearance, end, "Move one of them")

    def add_links(self, links: Collection[Links], end: np.ndarray) -> None:
        members = [pair for pair in self._body.pairs().members if links_of(pair) in links]
        self._add(
            members, SELF_CLEARANCE, end, "Move it; if these links may touch, say so with --allow-contact"
        )

    def _add(
        self, members: list[tuple[Solid, Solid]], clearance: float, end: np.ndarray, remedy: str
    ) -> None:
        """Where a pose that must be passed is nearer than the clearance, that pair is held to less."""
        pairs, poses = Pairs(self._body.robot, members), np.array([*self._poses.values(), end])
        # A stand-in is thicker than the link may be, so only its core is known to be solid.
        cores = np.array([-0.8 * one.half_sides[0] * (one.source == "stand-in") for one, _ in members])
        distances = pairs.table(poses, 2 * (clearance + SLACK), 1e-9)
        for pose, pair in np.argwhere(distances[:-1] <= cores):
            one, other = members[pair]
            raise InputError(
                f"At {list(self._poses)[pose]}, {one.name} collides with {other.name}. {remedy}."
            )
        room = np.where(distances > cores, distances, np.inf).min(0)
        roomy, slack = room > 1.1 * clearance, np.clip(np.abs(room) / 4, 1e-4, SLACK)
        clearances = np.where(roomy, clearance, room - 2 * slack)
        hulls = np.minimum(room, pairs.table(poses[:-1], 2 * (clearance + SLACK)).min(0))
        self._members += members
        self._clearances += clearances.tolist()
        self._targets += np.minimum(clearances + SLACK, hulls - 1e-5).tolist()

    def _with_obstacles(self) -> tuple[Pairs, np.ndarray]:
        chosen = [index for index, (_, other) in enumerate(self._members) if other.source == "obstacle"]
        pairs = Pairs(self._body.robot, [self._members[index] for index in chosen])
        return pairs, np.array(self._clearances)[chosen]

    def intrusion(self, at: Expansion) -> str:
        """Prove a motion clear of the obstacles, to within a tenth of the slack, or say where it is not."""
        pairs, clearances = self._with_obstacles()
        places, which = breaches(pairs, at, clearances - np.minimum(SLACK / 10, np.abs(clearances) / 2))
        for time, pair in zip(places * at.grid.step[0, 0], which, strict=True):
            one, other = pairs.members[pair]
            return f"at {time:.3g} s the torques take {one.name} too near {other.name}"
        return ""

    def obstacle_check(self, at: Expansion) -> Check:
        """Describe the check of a motion in which `intrusion` found none."""
        pairs, clearances = self._with_obstacles()
        sources = {one.source for one, _ in pairs.members}
        if "stand-in" in sources:
            return Check(
                "not verified",
                "they were avoided by rods that stand in for absent geometry. Give the meshes with "
                "--robot and --package-path",
            )
        positions = positions_at(at, np.linspace(0, at.grid.steps, 4 * at.grid.steps + 1))
        rough = pairs.table(positions[::8], np.inf, clearances)
        bound = pairs.table(positions[::8][[rough.min(1).argmin()]], np.inf, np.inf).min() + SLACK
        distances = pairs.table(positions, bound, bound)
        one, other = pairs.members[int(distances.min(0).argmin())]
        return Check(
            "clear",
            f"by the URDF's {' and '.join(sorted(sources))} geometry, {one.name} comes nearest, "
            f"{1e3 * distances.min():.0f} mm from {other.name}",
        )


def refuse_collisions(demands: Demands, start: np.ndarray, end: object) -> None:
    """Refuse a start, a goal or a via-point that is in collision, before anything is solved."""
    if (body := demands.body) is None:
        return
    states = {"the start": start} | ({"the goal": end} if isinstance(end, np.ndarray) else {})
    states |= {each.name: each.target for each in demands.waypoints if not each.hand}
    poses = {name: state[: body.robot.position_count] for name, state in states.items()}
    surroundings, table = Surroundings(body, poses), np.array([*poses.values()])
    for obstacle in demands.obstacles:
        surroundings.add_obstacle(obstacle, demands.clearance, table[0])
    if demands.self_collision and (hits := body.collisions_in(table, demands.allowed)):
        surroundings.add_links(hits, table[0])


def self_check(body: Body, allowed: Collection[Links], *, wanted: bool) -> Check:
    """Describe the check of a motion in which `Body.collisions` found none."""
    if not wanted:
        return Check("not checked", "it was turned off")
    absent = f"the collision meshes of {len(body.unread)} links are absent or unreadable"
    remedy = "--robot with --package-path supplies them"
    if not len(body.pairs()) and body.unread:
        return Check("not checked", f"{absent} ({remedy})")
    if not any(solid.joint for solid in body.solids):
        return Check("not checked", "the URDF gives its moving links no collision geometry")
    reasons = body.excused | dict.fromkeys(allowed, "may touch")
    skipped = "".join(
        f"; not counting {' and '.join(sorted(links))}, which {why}" for links, why in reasons.items()
    )
    count = len({*map(links_of, body.pairs(allowed).members)})
    pairs = f"{count} pair{'s' * (count != 1)} of links checked{skipped}"
    bare = {solid.name for solid in body.outline if solid.source != "collision"}
    bare = {name for name in bare if body.links[name] not in {solid.joint for solid in body.solids}}
    if body.unread:
        return Check("partly checked", f"{pairs}, but {absent} ({remedy})")
    if bare:
        return Check(
            "partly checked", f"{pairs}, but there is no collision geometry for {', '.join(sorted(bare))}"
        )
    return Check("clear", pairs)
