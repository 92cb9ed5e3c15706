"""A task of your own, in a folder. See docs/own-task.md."""

from unstuck.tasks.own.task import OwnTask, load_task

__all__ = ["OwnTask", "load_task"]
