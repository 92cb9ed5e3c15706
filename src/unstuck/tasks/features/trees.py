"""Lay the real tests over an agent's tree, without following any link that it left."""

import hashlib
import os
import shutil
from collections.abc import Iterator
from fnmatch import fnmatch
from pathlib import Path

from unstuck.engine.identity import digest
from unstuck.engine.snapshots import remove_tree

TEST_FOLDERS = {"test", "tests", "Tests"}
TEST_FILES = (
    *("test_*.py", "*_test.py", "conftest.py"),
    *("pytest.ini", ".pytest.ini", "pytest.toml", ".pytest.toml"),
    *("pyproject.toml", "setup.cfg", "tox.ini"),
)
LITTER = {".git", "__pycache__", ".pytest_cache"}


def files_under(folder: Path) -> Iterator[Path]:
    """Files and links, relative to the folder, in a fixed order."""
    for here, folders, files in os.walk(folder):
        links = [name for name in folders if Path(here, name).is_symlink()]
        folders[:] = sorted(set(folders) - LITTER)
        yield from (Path(here, name).relative_to(folder) for name in sorted(files + links))


def content_digest(folder: Path) -> str:
    def content(path: Path) -> str:
        data = os.fsencode(path.readlink()) if path.is_symlink() else path.read_bytes()
        return hashlib.sha256(data).hexdigest()

    return digest({path.as_posix(): content(folder / path) for path in files_under(folder)})


def is_testing(path: Path) -> bool:
    """Whether a file is a test, a test's data, or a setting that pytest reads."""
    return path.parts[0] in TEST_FOLDERS or any(fnmatch(path.name, name) for name in TEST_FILES)


def restore_tests(folder: Path, base: Path, sealed: Path) -> None:
    """Undo the agent's changes to tests and their settings, then add the feature's tests."""
    for here, folders, _ in os.walk(folder):
        # Compiled files could stand in for a test whose source has been put back.
        if "__pycache__" in folders:
            _remove(Path(here, "__pycache__"))
            folders.remove("__pycache__")
    for path in filter(is_testing, list(files_under(folder))):
        (folder / path).unlink()
    lay_over(folder, base, [path for path in files_under(base) if is_testing(path)])
    lay_over(folder, sealed, list(files_under(sealed)))


def lay_over(folder: Path, source: Path, paths: list[Path]) -> None:
    for path in paths:
        for parent in reversed(path.parents[:-1]):
            if (folder / parent).is_symlink() or not (folder / parent).is_dir():
                _remove(folder / parent)
                (folder / parent).mkdir()
        _remove(folder / path)
        shutil.copy(source / path, folder / path, follow_symlinks=False)


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        remove_tree(path)
    else:
        path.unlink(missing_ok=True)
