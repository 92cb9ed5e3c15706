"""Run git and installers, and turn a failure into a reason of one line."""

import os
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

REASON_CHARACTERS = 300
# Build code has no use for a model's key, and git must not be led to another repository.
WITHHELD = ("_API_KEY", "_AUTH_TOKEN", "GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")
# The user's settings must not change the files that are written, or write to their clone.
GIT_SETTINGS = ("core.autocrlf=false", "core.splitIndex=false", "core.sparseCheckout=false")


class Unavailable(Exception):
    """A feature cannot be prepared. The message is the reason."""


def run(argv: Sequence[str | Path], folder: Path, failure: str, env: Mapping[str, str]) -> str:
    inherited = {name: value for name, value in os.environ.items() if not name.endswith(WITHHELD)}
    try:
        done = subprocess.run(
            argv,
            cwd=folder,
            env={**inherited, **env},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
        )
    except OSError as error:
        raise Unavailable(f"{failure}: {error}") from error
    if done.returncode:
        said = " ".join((done.stderr or done.stdout).split())
        raise Unavailable(f"{failure}: {said[-REASON_CHARACTERS:]}")
    return done.stdout


def git(folder: Path, *arguments: str | Path, failure: str, **env: str) -> str:
    settings = [word for setting in GIT_SETTINGS for word in ("-c", setting)]
    # Inside someone's repository, `git apply` would skip every file and report success.
    env |= {"GIT_CEILING_DIRECTORIES": str(folder.resolve().parent), "GIT_TERMINAL_PROMPT": "0"}
    return run(["git", *settings, *arguments], folder, failure, env)
