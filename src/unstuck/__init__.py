"""Measure what to do when a long-running coding agent stops improving."""

from unstuck.errors import UnstuckError

__all__ = ["UnstuckError"]
