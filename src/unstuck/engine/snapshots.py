"""Content-addressed copies of workspaces.

A file is stored under the SHA-256 of its bytes, and a folder as a sorted listing of its entries,
so what does not change is stored once. Links are recorded and never followed, and a `.git` folder
is files like any other: git never runs.
"""

import hashlib
import io
import json
import os
import secrets
import shutil
import stat
import subprocess
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from unstuck.errors import UnstuckError

MAX_BYTES = 4 * 2**30
MAX_ENTRIES = 200_000
MAX_DEPTH = 64
MAX_PATH_BYTES = 2048
# A file's times cannot show a second change within one tick of the file system's clock.
SETTLED_NS = 2 * 10**9

Entry = tuple[str, str, str]  # name; folder, file, program or link; a digest or a link's target


class WorkspaceTooLarge(UnstuckError):
    pass


class Snapshots:
    def __init__(self, root: Path, durable: bool = False) -> None:
        """`durable` files outlive a power cut, as a paid run's must. They are slower to write."""
        self.root = root
        self._durable = durable

    def save(self, folder: Path, known: dict[tuple[int, ...], str] | None = None) -> str:
        """Store a folder. Pass one `known` each time, and unchanged files are not read again."""
        return self._save_folder(_scan(folder, _Tally(), 0), {} if known is None else known)

    def restore(self, tree: str, folder: Path) -> None:
        """Write a tree into a folder that is new or empty."""
        folder.mkdir(parents=True, exist_ok=True)
        for name, kind, content in self._listing(tree):
            path = folder / name
            if kind == "folder":
                self.restore(content, path)
            elif kind == "link":
                path.symlink_to(content)
            else:
                shutil.copyfile(self.stored(content), path)
                path.chmod(0o755 if kind == "program" else 0o644)

    def files(self, tree: str, folder: str = "") -> Iterator[Entry]:
        """Each file and link, by its path."""
        for name, kind, content in self._listing(tree):
            if kind == "folder":
                yield from self.files(content, f"{folder}{name}/")
            else:
                yield folder + name, kind, content

    def is_intact(self, tree: str, known: set[str]) -> bool:
        """Whether every file of a tree is stored as it was. `known` gathers those already read."""
        try:
            unread = {name for _, kind, name in self.files(tree) if kind != "link"} - known
            known |= {
                n for n in unread if hashlib.sha256(self.stored(n).read_bytes()).hexdigest() == n
            }
        except (UnstuckError, ValueError):
            return False
        return unread <= known

    def kind_at(self, tree: str, path: tuple[str, ...]) -> str | None:
        """What a tree has at a path. Nothing lies beyond a link."""
        entry: Entry | None = ("", "folder", tree)
        for name in path:
            entry = self._children(entry).get(name)
        return entry[1] if entry else None

    def graft(self, tree: str, donor: str, path: tuple[str, ...]) -> str:
        """`tree`, with whatever `donor` has at `path` in place of its own, be that nothing."""

        def grafted(
            ours: Entry | None, theirs: Entry | None, rest: tuple[str, ...]
        ) -> Entry | None:
            if not rest:
                return theirs
            children = self._children(ours)
            child = grafted(
                children.pop(rest[0], None), self._children(theirs).get(rest[0]), rest[1:]
            )
            listing = sorted([*children.values(), *([(rest[0], *child[1:])] if child else [])])
            return "", "folder", self._put(io.BytesIO(json.dumps(listing).encode()))

        root = grafted(("", "folder", tree), ("", "folder", donor), path)
        assert root
        return root[2]

    def _children(self, entry: Entry | None) -> dict[str, Entry]:
        listing = self._listing(entry[2]) if entry and entry[1] == "folder" else []
        return {child[0]: child for child in listing}

    def _listing(self, tree: str) -> list[Entry]:
        return [tuple(entry) for entry in json.loads(self.stored(tree).read_bytes())]

    def _save_folder(self, nodes: list["_Node"], known: dict[tuple[int, ...], str]) -> str:
        listing = json.dumps(list(self._entries(nodes, known)))
        return self._put(io.BytesIO(listing.encode()))

    def _entries(self, nodes: list["_Node"], known: dict[tuple[int, ...], str]) -> Iterator[Entry]:
        for node in nodes:
            mode = node.info.st_mode
            if stat.S_ISDIR(mode):
                yield node.path.name, "folder", self._save_folder(node.children, known)
            elif stat.S_ISLNK(mode):
                yield node.path.name, "link", os.readlink(node.path)  # noqa: PTH115, kept verbatim
            elif stat.S_ISREG(mode):
                kind = "program" if mode & stat.S_IXUSR else "file"
                yield node.path.name, kind, self._save_file(node, known)

    def _save_file(self, node: "_Node", known: dict[tuple[int, ...], str]) -> str:
        info = node.info
        signature = (info.st_ino, info.st_size, info.st_mtime_ns, info.st_ctime_ns)
        if signature in known:
            return known[signature]
        settled = time.time_ns() - info.st_ctime_ns > SETTLED_NS
        _allow(node.path, info, stat.S_IRUSR)
        with node.path.open("rb") as file:
            name = self._put(file)
        if settled:
            known[signature] = name
        return name

    def _put(self, file: io.BufferedIOBase) -> str:
        hasher = hashlib.sha256()
        while chunk := file.read(2**16):
            hasher.update(chunk)
        name = hasher.hexdigest()
        path = self._path(name)
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            file.seek(0)
            partial = path.with_name(f"partial-{secrets.token_hex(8)}")
            try:
                with partial.open("wb") as copy:
                    shutil.copyfileobj(file, copy)
                    if self._durable:
                        copy.flush()
                        os.fsync(copy.fileno())
            except OSError:
                partial.unlink(missing_ok=True)
                raise
            partial.replace(path)
        return name

    def _path(self, name: str) -> Path:
        return self.root / f"{name[:2]}/{name[2:]}"

    def stored(self, name: str) -> Path:
        path = self._path(name)
        if not path.exists():
            raise UnstuckError(f"The store has lost {path}. Restore it from a copy.")
        return path


@dataclass
class _Node:
    path: Path
    info: os.stat_result
    children: list["_Node"]


@dataclass
class _Tally:
    entries: int = 0
    bytes: int = 0


def _scan(folder: Path, tally: _Tally, depth: int) -> list[_Node]:
    """List a folder without reading any file, so that one past a limit is refused quickly."""
    _allow(folder, folder.lstat(), stat.S_IRUSR | stat.S_IXUSR)
    nodes = []
    for path in sorted(folder.iterdir(), key=lambda path: path.name):
        if depth >= MAX_DEPTH or len(os.fsencode(path)) > MAX_PATH_BYTES:
            raise WorkspaceTooLarge("The workspace's folders are nested too deeply.")
        info = path.lstat()
        tally.entries += 1
        tally.bytes += info.st_size
        if tally.entries > MAX_ENTRIES or tally.bytes > MAX_BYTES:
            raise WorkspaceTooLarge(
                f"The workspace is past its limit of {MAX_ENTRIES:,} files and "
                f"{MAX_BYTES // 2**30} GB."
            )
        children = _scan(path, tally, depth + 1) if stat.S_ISDIR(info.st_mode) else []
        nodes.append(_Node(path, info, children))
    return nodes


def _allow(path: Path, info: os.stat_result, bits: int) -> None:
    """Give the owner back rights that a command took away."""
    if info.st_mode & bits != bits:
        path.chmod(info.st_mode | bits | stat.S_IWUSR)


def remove_tree(folder: Path) -> None:
    try:
        shutil.rmtree(folder)
    except FileNotFoundError:
        pass
    except (OSError, RecursionError):
        # Locked folders, or nesting deeper than Python's stack. Neither command follows links.
        subprocess.run(["chmod", "-R", "u+rwx", folder.absolute()], capture_output=True)
        subprocess.run(["rm", "-rf", folder.absolute()], check=True)
