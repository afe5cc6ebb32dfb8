"""Recordings in, motions out: tables, ROS bags, data sets, array files and data frames."""

from .reading import (
    Recording,
    read_demonstration,
    read_demonstrations,
    read_motion,
    read_recording,
    read_recordings,
)
from .writing import write_motion

__all__ = [
    "Recording",
    "read_demonstration",
    "read_demonstrations",
    "read_motion",
    "read_recording",
    "read_recordings",
    "write_motion",
]
