"""A task's own Python environment: what the project needs, without the project."""

import importlib.metadata
import os
import re
import shutil
import site
import sys
import sysconfig
import tempfile
import venv
from pathlib import Path

from unstuck.engine.snapshots import remove_tree
from unstuck.tasks.features.cooperbench.commands import Unavailable, run
from unstuck.tasks.features.cooperbench.dataset import Install, Recipe
from unstuck.tasks.trees import files_under, lay_over

FINDER = Path(__file__).with_name("built_modules.py")
# For `Sandbox(hidden=...)`. unstuck's own click, Jinja and Pillow are later releases, which
# already have some of the features.
HOST_PACKAGES = (
    *map(Path, site.getsitepackages([sys.prefix, sys.base_prefix])),
    Path("/usr/lib/python3/dist-packages"),
)


def import_paths(base: Path, recipe: Recipe) -> tuple[str, ...]:
    """Where the tree keeps its packages: in `src`, in a sub-project that is tested, or on top."""
    tested = sorted({pattern.partition("/")[0] for pattern in recipe.test_patterns()})
    inner = [name for name in tested if (base / name / "pyproject.toml").is_file()]
    source = ["src"] if any(base.glob("src/**/*.py")) else []
    return (*source, *inner, ".")


def build_environment(recipe: Recipe, base: Path, folder: Path) -> None:
    """Follow the Dockerfile's installs on a copy of the tree, which is then thrown away."""
    venv.create(folder, symlinks=True)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as name:
        copy = shutil.copytree(base, Path(name, recipe.repository), symlinks=True)
        for install in recipe.installs:
            _install(install, recipe, copy, folder)
        for root in import_paths(base, recipe):
            _keep_built_modules(base / root, copy / root, folder / "built")
            _remove_installed_copies(base / root, _site_packages(folder))
    shutil.copy(FINDER, _site_packages(folder))
    (_site_packages(folder) / f"{FINDER.stem}.pth").write_text(f"import {FINDER.stem}\n")


def plugin_options(folder: Path) -> list[str]:
    """Grading loads no pytest plugin unasked. xdist is left out, as a test run has one core."""
    installed = importlib.metadata.distributions(path=[str(_site_packages(folder))])
    points = (point for package in installed for point in package.entry_points)
    names = {point.name for point in points if point.group == "pytest11"}
    return [f"-p{name}" for name in sorted(names) if not name.startswith("xdist")]


def _install(choices: Install, recipe: Recipe, copy: Path, folder: Path) -> None:
    project = re.sub(r"\W", "_", recipe.repository).upper()
    env = {
        f"SETUPTOOLS_SCM_PRETEND_VERSION_FOR_{project}": "0",  # there are no tags to read it from
        "CFLAGS": os.environ.get("CFLAGS", "-O1"),  # compiles several times sooner
    }
    for arguments in choices:
        try:
            run([*_installer(folder), *arguments], copy, "its environment would not build", env)
            return
        except Unavailable:
            if arguments is choices[-1]:
                raise


def _installer(folder: Path) -> list[str]:
    python = str(folder / "bin/python")
    if uv := shutil.which("uv", path=Path(sys.executable).parent) or shutil.which("uv"):
        # The sandbox mounts the environment read-only, so nothing can be compiled later.
        return [uv, "pip", "install", "--quiet", "--compile-bytecode", "--python", python]
    return [sys.executable, "-m", "pip", "--python", python, "install", "--quiet"]


def _keep_built_modules(before: Path, after: Path, built: Path) -> None:
    new = set(files_under(after)) - set(files_under(before))
    modules = [path for path in new if path.suffix in (".py", ".so")]
    built.mkdir(exist_ok=True)
    lay_over(built, after, [path for path in modules if (before / path.parent).is_dir()])


def _remove_installed_copies(source: Path, installed: Path) -> None:
    """A dependency can bring in a later release of the project, with the feature in it.

    The metadata stays, since projects read their own version from it.
    """
    for path in source.iterdir():
        twin = installed / path.name
        if path.suffix == ".py":
            twin.unlink(missing_ok=True)
        elif (path / "__init__.py").is_file():
            remove_tree(twin)
        elif path.is_dir() and twin.is_dir():  # a namespace, which other packages share
            _remove_installed_copies(path, twin)


def _site_packages(folder: Path) -> Path:
    return Path(sysconfig.get_path("purelib", "venv", {"base": str(folder)}))
