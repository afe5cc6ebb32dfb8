"""Motions played together in meshcat's viewer, as one offline page or live on loopback."""

from .props import Box, Floor, JointTube, Sphere, Tube, ViaPoint
from .scene import scene_html, show

__all__ = ["Box", "Floor", "JointTube", "Sphere", "Tube", "ViaPoint", "scene_html", "show"]
