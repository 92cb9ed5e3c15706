"""What notebooks call, and what runs notebooks."""

from unstuck.studies.setup import Setup

__all__ = ["Setup"]
