"""The systems that ship with the package: dynamics and domains only, never a task's cost."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from .robot import Robot
from .system import System, TerminalSet


def point_mass(dimensions: int = 2, gain: float = 1.0, *, name: str = "point mass", **options: Any) -> System:
    """Return dx/dt = gain u, with states x1, x2, ... and controls u1, u2, ...; `options` go to `System`."""
    numbers = range(1, dimensions + 1)
    return System(
        lambda x, u, t: gain * u, [f"x{n}" for n in numbers], [f"u{n}" for n in numbers], name=name, **options
    )


def _task(
    name: str, gain: float, states: tuple[float, float], controls: tuple[float, float], end: Any
) -> System:
    ending = TerminalSet.point(end)
    return point_mass(2, gain, name=name, state_bounds=states, control_bounds=controls, terminal_set=ending)


BUILTIN_SYSTEMS: dict[str, Callable[[], System]] = {
    "two-link": lambda: Robot.from_urdf(Path(__file__).with_name("two_link.urdf")),
    "five-link": lambda: Robot.from_urdf(Path(__file__).with_name("five_link.urdf")),
    "ocp1": lambda: _task("ocp1", 1, (-1, 1), (-1, 1), (0, 0)),
    "ocp2": lambda: _task("ocp2", 5, (0, 1), (-1, 0.3), (1, 1)),
    "ocp3": lambda: _task("ocp3", 10, (-1, 1), (-1, 1), (-0.9, -1)),
}


def system_from_dict(data: dict[str, Any]) -> System:
    """Rebuild what `System.to_dict` returned."""
    return Robot.from_dict(data) if data["kind"] == "robot" else System.from_dict(data)
