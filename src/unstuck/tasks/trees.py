"""Put files back over an agent's tree, without following any link that it left."""

import hashlib
import os
import shutil
from collections.abc import Callable, Collection, Iterable, Iterator
from fnmatch import fnmatchcase
from pathlib import Path, PurePath

from unstuck.engine.identity import digest
from unstuck.engine.snapshots import remove_tree

# Tests, their data, and the settings that pytest reads.
TEST_PATTERNS = (
    *("test", "tests", "Tests", "**/test_*.py", "**/*_test.py", "**/conftest.py"),
    *("**/pytest.ini", "**/.pytest.ini", "**/pytest.toml", "**/.pytest.toml"),
    *("**/pyproject.toml", "**/setup.cfg", "**/tox.ini"),
)
LITTER = (".git", "__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".tox", ".DS_Store")


def files_under(folder: Path, litter: Collection[str] = LITTER) -> Iterator[Path]:
    """Files and links, relative to the folder, in a fixed order."""
    for here, folders, files in os.walk(folder):
        links = [name for name in folders if Path(here, name).is_symlink()]
        folders[:] = sorted(name for name in folders if name not in litter)
        names = sorted(name for name in files + links if name not in litter)
        yield from (Path(here, name).relative_to(folder) for name in names)


def content_digest(folder: Path) -> str:
    def content(path: Path) -> str:
        data = os.fsencode(path.readlink()) if path.is_symlink() else path.read_bytes()
        return hashlib.sha256(data).hexdigest()

    return digest({path.as_posix(): content(folder / path) for path in files_under(folder)})


def matches(path: PurePath, patterns: Iterable[str]) -> bool:
    """Whether a pattern names the path or a folder above it. After `**/`, a name at any depth."""
    return any(
        fnmatchcase(part.name if pattern.startswith("**/") else str(part), pattern.split("**/")[-1])
        for pattern in patterns
        for part in (path, *path.parents[:-1])
    )


def restore_files(folder: Path, base: Path, chosen: Callable[[Path], bool]) -> None:
    """Make the `chosen` files of a folder those of `base`, removing any that `base` lacks."""
    for here, folders, _ in os.walk(folder):
        # Compiled files could stand in for a file whose source has been put back.
        if "__pycache__" in folders:
            remove_path(Path(here, "__pycache__"))
            folders.remove("__pycache__")
    for path in filter(chosen, list(files_under(folder))):
        (folder / path).unlink()
    lay_over(folder, base, list(filter(chosen, files_under(base))))


def restore_tests(folder: Path, base: Path, sealed: Path) -> None:
    """Undo the agent's changes to tests and their settings, then add the feature's tests."""
    restore_files(folder, base, lambda path: matches(path, TEST_PATTERNS))
    lay_over(folder, sealed, list(files_under(sealed)))


def lay_over(folder: Path, source: Path, paths: list[Path]) -> None:
    for path in paths:
        for parent in reversed(path.parents[:-1]):
            if (folder / parent).is_symlink() or not (folder / parent).is_dir():
                remove_path(folder / parent)
                (folder / parent).mkdir()
        remove_path(folder / path)
        shutil.copy(source / path, folder / path, follow_symlinks=False)


def remove_path(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        remove_tree(path)
    else:
        path.unlink(missing_ok=True)
