"""What moves: robots, point masses and users' own dynamics, with their integrators and expansions."""

from .builtin import BUILTIN_SYSTEMS, point_mass, system_from_dict
from .robot import Robot
from .system import System, TerminalSet

__all__ = ["BUILTIN_SYSTEMS", "Robot", "System", "TerminalSet", "point_mass", "system_from_dict"]
