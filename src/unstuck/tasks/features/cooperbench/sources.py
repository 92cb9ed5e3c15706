"""A task's base tree from git, and the files that a patch makes of it."""

import tempfile
from pathlib import Path

from unstuck.tasks.features.cooperbench.commands import Unavailable, git
from unstuck.tasks.features.cooperbench.dataset import Recipe
from unstuck.tasks.trees import files_under, lay_over


def write_base(recipe: Recipe, repositories: Path | None, folder: Path) -> None:
    """The base commit's files and no history, which could hold the answer."""
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        clone = _find_clone(recipe, repositories) if repositories else _fetch(recipe, scratch)
        failure = f"commit {recipe.commit[:12]} cannot be read from the {recipe.repository} clone"
        # With an index of its own, git leaves the clone as it is.
        for command in (("read-tree", recipe.commit), ("checkout-index", "--all")):
            index = str(scratch / "index")
            git(clone, "--work-tree", folder, *command, failure=failure, GIT_INDEX_FILE=index)


def write_patched(base: Path, patch: Path, folder: Path) -> None:
    """Only the files that the patch adds to `base`, or changes in it."""
    failure = f"its {patch.name} does not apply"
    counts = git(folder, "apply", "--numstat", "-z", patch, failure=failure)
    touched = {Path(line.split("\t", 2)[2]) for line in counts.split("\0") if line}
    lay_over(folder, base, [path for path in files_under(base) if path in touched])
    git(folder, "apply", "--ignore-whitespace", "--whitespace=nowarn", patch, failure=failure)
    if deleted := touched - set(files_under(folder)):
        raise Unavailable(f"its {patch.name} deletes {min(deleted)}, which is not supported")


def _find_clone(recipe: Recipe, repositories: Path) -> Path:
    for folder in sorted(repositories.iterdir()):
        if folder.name.removesuffix(".git").lower() == recipe.repository.lower():
            return folder
    raise Unavailable(f"{repositories} has no clone named {recipe.repository}")


def _fetch(recipe: Recipe, scratch: Path) -> Path:
    failure = f"cloning {recipe.url} failed"
    git(scratch, "init", "--quiet", "--bare", "clone", failure=failure)
    clone = scratch / "clone"
    git(clone, "fetch", "--quiet", "--depth=1", recipe.url, recipe.commit, failure=failure)
    return clone
