"""Satisfy as many clauses as possible of an over-constrained formula. See docs/maxsat.md."""

from unstuck.tasks.maxsat.task import MaxSatTask

__all__ = ["MaxSatTask"]
