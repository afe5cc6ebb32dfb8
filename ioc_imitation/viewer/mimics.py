"""The scene of a mimic, with what it was asked to pass and to avoid."""

from typing import TYPE_CHECKING

import coal

from ..collision.solids import FLOOR, Solid
from ..planning.waypoints import hand_position
from ..skills.skill import Skill
from ..systems import Robot
from ..systems.batched import Batched
from .props import Box, Floor, Prop, Sphere, ViaPoint
from .remarks import remarks_on
from .scene import Playable, scene_html
from .skills import skill_html

if TYPE_CHECKING:
    from ..costs import Cost
    from ..planning import Mimic


def mimic_html(cost: "Cost", mimic: "Mimic") -> str:
    """Return an offline page that plays a mimic beside a demonstration, with obstacles and via-points."""
    system, demands = mimic.system, mimic.demands
    props = [_obstacle(solid) for solid in demands.obstacles]
    for waypoint in filter(None, [*demands.waypoints, demands.hand_goal]):
        point, count = waypoint.target[:3], system.position_count
        if isinstance(system, Robot) and not waypoint.hand:
            point = Batched([system.x[:count]], [hand_position(system)])(waypoint.target[:count])[0]
        if len(point) > 1:
            props.append(
                ViaPoint(point, "goal" if waypoint.time is None else f"via-point at {waypoint.time:g} s")
            )
    if isinstance(cost, Skill):
        return skill_html(cost, mimic, props)
    shown: dict[str, list[Playable]] = {"demonstration": list(cost.demonstrations[:1]), "mimic": [mimic]}
    played = {label: motions for label, motions in shown.items() if motions}
    return scene_html(system, played, props=props, remarks=remarks_on(mimic))


def _obstacle(solid: Solid) -> Prop:
    if solid.name == FLOOR:
        return Floor(solid.convex.d)
    if isinstance(solid.convex, coal.Sphere):
        return Sphere(solid.placement[:3, 3], solid.radius)
    return Box(solid.placement[:3, 3], 2 * solid.half_sides, solid.placement[:3, :3])
