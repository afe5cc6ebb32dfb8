"""Recordings in, motions out: text tables, ROS bags, array files and data frames."""

from .reading import Recording, read_demonstration, read_motion, read_recording
from .writing import write_motion

__all__ = ["Recording", "read_demonstration", "read_motion", "read_recording", "write_motion"]
