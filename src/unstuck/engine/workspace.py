"""A leg's live folder."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from unstuck.engine.events import Grade
from unstuck.engine.interfaces import Task
from unstuck.engine.sandbox import Sandbox
from unstuck.engine.snapshots import Snapshots, WorkspaceTooLarge, remove_tree


class Workspace:
    def __init__(self, scratch: Path, snapshots: Snapshots, tree: str) -> None:
        self._scratch = scratch
        self.snapshots = snapshots
        self.folder = scratch / "workspace"
        self._known: dict[tuple[int, ...], str] = {}
        self._grades: dict[str, Grade] = {}
        self.restore(tree)

    def snapshot(self) -> str:
        if not self.folder.exists():  # an unisolated command can delete it
            self.folder.mkdir(parents=True)
        return self.snapshots.save(self.folder, self._known)

    def restore(self, tree: str) -> None:
        remove_tree(self._scratch)
        self.snapshots.restore(tree, self.folder)

    def grade(self, tree: str, task: Task, sandbox: Sandbox) -> Grade:
        """Grade a stored tree, so that what was graded is exactly what was kept."""
        if task.info.repeatable and tree in self._grades:
            return self._grades[tree]
        copy = self._scratch / "graded"
        self.snapshots.restore(tree, copy)
        try:
            self._grades[tree] = task.grade(copy, sandbox)
            return self._grades[tree]
        except Exception as error:
            return Grade(status="error", feedback=f"The grader failed: {error!r}")
        finally:
            remove_tree(copy)


@contextmanager
def open_workspace(scratch: Path, snapshots: Snapshots, tree: str) -> Iterator[Workspace]:
    try:
        yield Workspace(scratch, snapshots, tree)
    finally:
        remove_tree(scratch)


def grade_folder(folder: Path, task: Task, sandbox: Sandbox, scratch: Path) -> Grade:
    """Grade any folder as a submission is graded, on a copy."""
    snapshots = Snapshots(scratch / "objects")
    try:
        tree = snapshots.save(folder)
    except WorkspaceTooLarge as error:
        return Grade(status="rejected", feedback=str(error))
    with open_workspace(scratch / "work", snapshots, tree) as workspace:
        return workspace.grade(tree, task, sandbox)
