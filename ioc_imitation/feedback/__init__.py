"""Feedback about a planned motion."""

from .controller import Controller

__all__ = ["Controller"]
