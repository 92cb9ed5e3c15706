"""Turn a repository, a benchmark and a check into a task folder. The repository is only read."""

import json
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path

from jinja2 import Environment, PackageLoader

from unstuck.engine.snapshots import MAX_BYTES, MAX_ENTRIES
from unstuck.errors import UnstuckError
from unstuck.tasks.own.task import load_task
from unstuck.tasks.trees import LITTER, TEST_PATTERNS

SECRETS = (".env", ".env.*", "*.env", ".envrc")
MAKEFILES = ("Makefile", "makefile", "GNUmakefile")
ENVIRONMENT_MARKS = ("pyvenv.cfg", "conda-meta")
_TEMPLATES = Environment(
    loader=PackageLoader("unstuck.tasks.own"), trim_blocks=True, keep_trailing_newline=True
)
_TEMPLATES.filters["toml"] = lambda value: json.dumps(value, ensure_ascii=False)


@dataclass(frozen=True)
class Recipe:
    benchmark: str
    check: str
    minimize: bool = True
    noisy: bool = True
    timed: bool = False  # the score is how long the benchmark takes, whatever it prints
    goal: str = ""
    protect: Sequence[str] = ()
    python: Path | None = None


def wrap(repository: Path, folder: Path, recipe: Recipe) -> list[str]:
    """Write the task, whole or not at all. Returns the paths that were left out."""
    repository, folder = repository.resolve(), folder.resolve()
    if folder.is_relative_to(repository):
        raise UnstuckError(f"Put the task outside {repository}, which is never changed.")
    if folder.exists() and any(folder.iterdir()):
        raise UnstuckError(f"{folder} is not empty, and nothing in it was changed.")
    left_out = _left_out(repository)
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        draft = Path(scratch, folder.name)
        shutil.copytree(
            repository,
            draft / "workspace",
            symlinks=True,
            ignore=lambda here, names: [name for name in names if Path(here, name) in left_out],
        )
        (draft / "sealed").mkdir()
        values = _values(repository, recipe)
        for name in ("task.toml", "instruction.md"):
            (draft / name).write_text(_TEMPLATES.get_template(f"{name}.j2").render(values), "utf-8")
        load_task(draft)
        draft.replace(folder)
    return sorted(str(path.relative_to(repository)) for path in left_out if path.name not in LITTER)


def _values(repository: Path, recipe: Recipe) -> dict[str, object]:
    commands = [recipe.benchmark, recipe.check]
    named = [path for command in commands for path in _paths_named(repository, command)]
    own_pythons = [repository / name / "bin/python" for name in (".venv", "venv")]
    python = recipe.python or next(filter(Path.exists, own_pythons), None)
    # Otherwise an installed copy of the package, and not the workspace's, would be measured.
    prefix = "export PYTHONPATH=$PWD/src; " * any(repository.glob("src/**/*.py"))
    # Snapshots keep no times, so make could take an old build to be up to date.
    prefix += "export MAKEFLAGS=-B; " * any((repository / name).exists() for name in MAKEFILES)
    benchmark, check = (prefix + command for command in commands)
    timed = f"TIMEFORMAT=%R; exec 3>&2; {{ time {{ ({benchmark}) >&3 2>&3; }}; }} 2>&1"
    return {
        "recipe": recipe,
        "benchmark": benchmark,
        "score": timed if recipe.timed else benchmark,
        "check": check,
        "protected": list(dict.fromkeys([*recipe.protect, *named, *TEST_PATTERNS])),
        "python": python and os.path.abspath(python),  # noqa: PTH100, as links must stay
    }


def _paths_named(repository: Path, command: str) -> list[str]:
    """The files and folders that a command names, `-m` modules and the Makefile included."""
    words = re.findall(r"[\w./+-]+", command)
    modules = [name.replace(".", "/") for name in re.findall(r"python\S* -m ([\w.]+)", command)]
    modules += [f"src/{name}" for name in modules if (repository / "src").is_dir()]
    paths = [Path(os.path.normpath(word)) for word in words if not word.startswith(("/", ".."))]
    found = [str(p) for p in paths if str(p) not in (".", "src") and (repository / p).exists()]
    # These are protected even if they are not there, or a pytest.py could stand in for pytest.
    found += MAKEFILES * ("make" in words)
    return found + [name + ending for name in modules for ending in ("", ".py")]


def _left_out(repository: Path) -> set[Path]:
    """Secrets, environments, litter and whatever git ignores. Refuses what is too large."""
    found = _ignored_by_git(repository)
    entries = size = 0
    for here, folders, files in os.walk(repository):
        paths = [Path(here, name) for name in folders + files]
        found |= set(filter(_is_unwanted, paths))
        folders[:] = [name for name in folders if Path(here, name) not in found]
        kept = [path for path in paths if path not in found]
        entries, size = entries + len(kept), size + sum(path.lstat().st_size for path in kept)
        if entries > MAX_ENTRIES or size > MAX_BYTES:
            raise UnstuckError(
                f"{repository} is past a workspace's limit of {MAX_ENTRIES:,} files and "
                f"{MAX_BYTES // 2**30} GB. Keep large data outside it, and name it as read_only."
            )
    return found


def _is_unwanted(path: Path) -> bool:
    return (
        any(fnmatch(path.name, pattern) for pattern in (*SECRETS, *LITTER))
        or any((path / mark).exists() for mark in ENVIRONMENT_MARKS)
        or not (path.is_symlink() or path.is_file() or path.is_dir())
    )


def _ignored_by_git(repository: Path) -> set[Path]:
    """Nothing, where the folder is no git repository."""
    command = [
        "git",
        "ls-files",
        "-z",
        "--others",
        "--ignored",
        "--exclude-standard",
        "--directory",
    ]
    listed = subprocess.run(command, cwd=repository, capture_output=True).stdout
    return {repository / os.fsdecode(name) for name in listed.split(b"\0") if name}
