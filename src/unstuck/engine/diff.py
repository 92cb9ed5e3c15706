"""What changed between two stored workspaces."""

import difflib
from collections.abc import Iterator

from unstuck.engine.snapshots import Snapshots

MAX_COMPARED_BYTES = 200_000


def changed_paths(snapshots: Snapshots, before: str, after: str) -> list[str]:
    """Git's own files are left out."""
    differing = set(snapshots.files(before)) ^ set(snapshots.files(after))
    return sorted({path for path, _, _ in differing if ".git" not in path.split("/")})


def changes(snapshots: Snapshots, before: str, after: str) -> Iterator[str]:
    """The lines of a unified diff. Large and binary files get one line."""
    old, new = ({path: rest for path, *rest in snapshots.files(tree)} for tree in (before, after))
    for path in changed_paths(snapshots, before, after):
        old_lines, new_lines = (_lines(snapshots, files.get(path)) for files in (old, new))
        yield f"=== {path}" + (
            " (new)" if path not in old else " (gone)" if path not in new else ""
        )
        if old_lines is not None and new_lines is not None:
            yield from list(difflib.unified_diff(old_lines, new_lines, n=1, lineterm=""))[2:]


def _lines(snapshots: Snapshots, entry: list[str] | None) -> list[str] | None:
    if entry is None:
        return []
    kind, content = entry
    if kind == "link":
        return [f"a link to {content}"]
    path = snapshots.stored(content)
    if path.stat().st_size > MAX_COMPARED_BYTES or b"\0" in (data := path.read_bytes()):
        return None
    return data.decode(errors="replace").splitlines()
