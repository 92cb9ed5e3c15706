"""A leg's live folder."""

import errno
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from unstuck.engine.events import Grade
from unstuck.engine.interfaces import Task
from unstuck.engine.sandbox import Sandbox
from unstuck.engine.snapshots import Snapshots, WorkspaceTooLarge, remove_tree
from unstuck.errors import UnstuckError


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

    def grade(
        self, tree: str, task: Task, sandbox: Sandbox, is_record: Callable[[float], bool]
    ) -> Grade:
        """Grade a stored tree, so that what was graded is exactly what was kept."""
        info = task.info
        if tree in self._grades:
            return self._grades[tree]
        grade = self._grade_once(tree, task, sandbox)
        if info.regrades and grade.score is not None and is_record(grade.score):
            # The first score is left out, since it may have won by luck.
            again = [self._grade_once(tree, task, sandbox) for _ in range(info.regrades)]
            failed = [grade for grade in again if grade.score is None]
            grade = (failed or sorted(again, key=lambda g: g.score or 0)[len(again) // 2 :])[0]
        # A noisy grade stands too, or submitting one tree again would be another throw of the dice.
        if (info.repeatable or info.regrades) and grade.status != "error":
            self._grades[tree] = grade
        return grade

    def _grade_once(self, tree: str, task: Task, sandbox: Sandbox) -> Grade:
        copy = self._scratch / "graded"
        self.snapshots.restore(tree, copy)
        try:
            return task.grade(copy, sandbox)
        except Exception as error:
            if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
                raise  # the step is run again once there is room
            return Grade(status="error", feedback=f"The grader failed: {error!r}")
        finally:
            remove_tree(copy)


@contextmanager
def open_workspace(scratch: Path, snapshots: Snapshots, tree: str) -> Iterator[Workspace]:
    try:
        yield Workspace(scratch, snapshots, tree)
    finally:
        remove_tree(scratch)


def grade_folder(folder: Path, task: Task, sandbox: Sandbox) -> Grade:
    """Grade any folder once, on a copy."""
    with tempfile.TemporaryDirectory() as scratch:
        snapshots = Snapshots(Path(scratch, "objects"))
        try:
            tree = snapshots.save(folder)
        except WorkspaceTooLarge as error:
            return Grade(status="rejected", feedback=str(error))
        with open_workspace(Path(scratch, "work"), snapshots, tree) as workspace:
            return workspace.grade(tree, task, sandbox, is_record=lambda score: False)


def starter_score(task: Task, sandbox: Sandbox) -> float:
    """Grading the starter shows that the task works here, before anything is spent on it."""
    with tempfile.TemporaryDirectory() as folder:
        task.write_starter(Path(folder))
        grade = grade_folder(Path(folder), task, sandbox)
    if grade.score is None:
        reason = " ".join([*grade.feedback.split(), *grade.details.get("log", "").split()])
        raise UnstuckError(f"The starter gets no score, so nothing was run: {_ends(reason)}")
    return grade.score


def _ends(text: str) -> str:
    return text if len(text) < 500 else f"{text[:100]} … {text[-400:]}"
