"""Read the data set's layout. Its Dockerfiles and scripts are parsed, and never run."""

import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from unstuck.errors import UnstuckError
from unstuck.tasks.features.cooperbench.commands import Unavailable

DOCKERFILES = "*_task/task*/Dockerfile"
LANGUAGES = {"python": "Python", "golang": "Go", "node": "TypeScript", "rust": "Rust"}
FEATURE_FILES = ("feature.md", "feature.patch", "tests.patch")

Install = list[list[str]]  # arguments for `pip install`; each is tried until one works


@dataclass(frozen=True)
class Recipe:
    """One task of the data set: a repository at a commit, which several features share."""

    folder: Path
    language: str
    url: str
    commit: str
    installs: list[Install]

    @property
    def repository(self) -> str:
        return self.url.rstrip("/").rpartition("/")[2].removesuffix(".git")

    @property
    def name(self) -> str:
        return f"{self.repository.lower()}/{self.folder.name.removeprefix('task')}"

    def feature(self, number: str) -> Path:
        folder = self.folder / f"feature{number}"
        if not (number.isdigit() and folder.is_dir()):
            raise Unavailable("the data set has no such feature")
        if self.language != "Python":
            raise Unavailable(f"it is in {self.language}, and only Python features can run")
        for path in (self.folder / "runner.sh", *(folder / name for name in FEATURE_FILES)):
            if not path.is_file():
                raise Unavailable(f"the data set lacks its {path.name}")
        return folder

    def test_patterns(self) -> list[str]:
        """The test files that the runner names, on pytest's command line or in a variable."""
        script = _commands(self.folder / "runner.sh")
        return re.findall(r"(?<![\w./-])(?:[\w-]+/)*test[\w*-]*\.py\b", script)


def read_recipes(path: Path) -> dict[str, Recipe]:
    """The tasks by name, from the repository or its `dataset` folder."""
    if not path.is_dir():
        raise UnstuckError(f"There is no folder {path}. Give the path of a copy of CooperBench.")
    found = [*path.resolve().glob(DOCKERFILES), *path.resolve().glob(f"dataset/{DOCKERFILES}")]
    recipes = {recipe.name: recipe for recipe in map(_read_recipe, sorted(found)) if recipe}
    if not recipes:
        raise UnstuckError(
            f"{path} holds no CooperBench tasks. Give the repository or its dataset folder."
        )
    return recipes


def _read_recipe(dockerfile: Path) -> Recipe | None:
    text = _commands(dockerfile)
    image = re.search(r"^FROM (\w+)", text, re.MULTILINE)
    clone = re.search(r"git clone (\w+://\S+).*?git checkout ([0-9a-f]{40})", text, re.DOTALL)
    if not (image and clone):
        return None
    # What comes before the clone sets up the image, not the project.
    installs = list(_installs(text[clone.end() :]))
    language = LANGUAGES.get(image[1], image[1])
    return Recipe(dockerfile.parent, language, clone[1], clone[2], installs)


def _commands(script: Path) -> str:
    """A script without its comments, and with continued lines joined."""
    text = script.read_text(encoding="utf-8", errors="replace")
    return re.sub(r"(^|[ \t])#.*", "", text, flags=re.MULTILINE).replace("\\\n", " ")


def _installs(text: str) -> Iterator[Install]:
    for step in re.split(r"&&|\n", text):
        choices = [
            [word for word in shlex.split(arguments) if word != "--system"]
            for arguments in re.findall(r"\bpip install ([^|]+)", step)
        ]
        if choices and choices != [["--upgrade", "pip"]]:
            yield choices
