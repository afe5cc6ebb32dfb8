"""What is asked of one motion, checked against its system."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..collision import solids
from ..collision.body import Body, Links
from ..collision.solids import Solid, finite
from ..control.problem import Problem
from ..errors import InputError
from ..systems import Robot, System, TerminalSet
from .limits import JointBounds, Limits
from .waypoints import Waypoint

CLEARANCE = 0.01
MAX_ITEMS = 200
"""Of via-points, and of obstacles."""

START_NOISE = {"rad": 0.01, "m": 0.002, "rad/s": 0.02, "m/s": 0.005}
"""A measured start may lie so far past a limit."""

Via = tuple[float, ArrayLike]

Requirement = Callable[[Problem], Problem]
"""Something more that a motion must do. It returns the problem with tighter bounds or more constraints."""


@dataclass(frozen=True, eq=False)
class Demands:
    """See `imitate` for their meaning.

    Attributes:
        body: the geometry, if the system is a robot.
        allowed: pairs of links that may touch.
    """

    waypoints: tuple[Waypoint, ...] = ()
    hand_goal: Waypoint | None = None
    limits: JointBounds | None = None
    obstacles: tuple[Solid, ...] = ()
    clearance: float = CLEARANCE
    body: Body | None = None
    self_collision: bool = True
    allowed: frozenset[Links] = frozenset()

    @property
    def has_floor(self) -> bool:
        return any(each.name == solids.FLOOR for each in self.obstacles)

    @classmethod
    def checked(
        cls,
        system: System,
        body: Body | None,
        *,
        via: Sequence[Via],
        hand_via: Sequence[Via],
        hand_goal: ArrayLike | None,
        limits: Sequence[Limits],
        floor: float | None,
        spheres: Sequence[Sequence[Any]],
        boxes: Sequence[Sequence[Any]],
        clearance: float,
        self_collision: bool,
        allow_contact: Sequence[Sequence[str]],
    ) -> "Demands":
        if max(len(via) + len(hand_via), len(spheres) + len(boxes)) > MAX_ITEMS:
            raise InputError(f"There are more than {MAX_ITEMS} via-points or obstacles. Give fewer.")
        obstacles = [] if floor is None else [solids.floor(floor)]
        obstacles += [solids.sphere(*each) for each in _entries(spheres, "spheres", "(centre, radius)")]
        obstacles += [solids.box(*each) for each in _entries(boxes, "boxes", "(centre, size)", most=3)]
        obstacles = [
            *{(each.name, *each.half_sides, *each.placement.flat): each for each in obstacles}.values()
        ]
        waypoints = [_via(system, *each) for each in _entries(via, "via", "(time, positions)")]
        waypoints += [_for_hand(*each) for each in _entries(hand_via, "hand_via", "(time, point)")]
        allowed = frozenset(map(frozenset, _entries(allow_contact, "allow_contact", "(link, link)")))
        goal = None if hand_goal is None else _for_hand(None, hand_goal)
        if not isinstance(system, Robot) and (obstacles or len(hand_via) or goal or limits or allowed):
            raise InputError(
                f"{system.name} has no joints, links or hand. Leave out obstacles, limits and hand targets."
            )
        if not 0 <= clearance < np.inf:
            raise InputError(f"The clearance is {clearance:g} m. Give a distance of 0 or more.")
        if not all(isinstance(each, Limits) for each in limits):
            raise InputError("Give `limits` as a `Limits`; `read_limits` makes one from a file.")
        bounds = JointBounds.of(system, limits) if limits and isinstance(system, Robot) else None
        waypoints.sort(key=lambda each: each.time or 0.0)
        return cls(tuple(waypoints), goal, bounds, tuple(obstacles), clearance, body, self_collision, allowed)


@dataclass(frozen=True, eq=False)
class Request:
    """A motion to plan, from a whole state to a state, a set or a free end. See `imitate` for the rest."""

    start: np.ndarray
    end: np.ndarray | TerminalSet | None
    duration: float
    steps: int | None = None
    demands: Demands = field(default_factory=Demands)
    requirements: tuple[Requirement, ...] = ()
    extrapolate: bool = False


def _entries(given: Sequence[Any], what: str, form: str, most: int = 2) -> Sequence[Any]:
    if not all(isinstance(each, tuple | list) and 2 <= len(each) <= most for each in given):
        raise InputError(f"Give `{what}` as a list of {form}.")
    return given


def _via(system: System, time: float, positions: ArrayLike) -> Waypoint:
    state = within_limits(system, positions, "via-point")
    return Waypoint(finite(time, 1, "via-point's time")[0], state[: np.size(positions)])


def _for_hand(time: float | None, target: ArrayLike) -> Waypoint:
    numbers = finite(target, 6 if np.size(target) > 3 else 3, "hand's target")
    return Waypoint(None if time is None else finite(time, 1, "via-point's time")[0], numbers, hand=True)


def measured_start(
    system: System, values: ArrayLike, limits: JointBounds | None
) -> tuple[np.ndarray, tuple[str, ...]]:
    """Return the whole state, moved onto any limit that it passes by no more than noise, and notes."""
    state, notes = system.full_state(values, "start"), []
    for index, (name, unit) in enumerate(zip(system.state_names, system.units, strict=False)):
        own = system.lower[index], system.upper[index]
        inside = np.clip(state[index], *(limits.bounds.get(name, own) if limits else own))
        if 1e-9 < (gap := abs(state[index] - inside)) <= START_NOISE.get(unit, 0.0):
            notes.append(f"The start lay {gap:.2g} {unit} past a limit of {name}, and was moved onto it.")
            state[index] = inside
    return within_limits(system, state, "start"), tuple(notes)


def within_limits(system: System, values: ArrayLike | None, what: str) -> np.ndarray:
    """Return a whole state, or refuse one that is outside the system's limits."""
    state, size = system.full_state(np.asarray(values), what), system.state_size
    inside = np.clip(state, system.lower[:size], system.upper[:size])
    if (outside := np.abs(state - inside) > 1e-9).any():
        index = int(outside.argmax())
        raise InputError(
            f"The {what} is out of reach: {system.names[index]} is {state[index]:g}, outside its limits "
            f"[{system.lower[index]:g}, {system.upper[index]:g}]. Choose a {what} within them."
        )
    return inside
