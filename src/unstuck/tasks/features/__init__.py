"""Add a feature to a code base, so that its sealed tests pass. See docs/features.md."""

from unstuck.tasks.features.task import FeatureTask

__all__ = ["FeatureTask"]
