"""The Python that a task names, and what the sandbox must see to run it."""

import filecmp
import subprocess
from dataclasses import dataclass
from pathlib import Path

from unstuck.engine.sandbox import interpreter_homes
from unstuck.errors import UnstuckError

QUESTION = """import sys
print(sys.executable, sys.prefix, sys.base_prefix, "%d.%d" % sys.version_info[:2], sep="\\n")"""


@dataclass(frozen=True)
class Interpreter:
    version: str
    folders: list[Path]  # the first holds the `bin` that goes first on the path


def inspect_python(python: Path) -> Interpreter:
    try:
        answer = subprocess.check_output([python, "-Ic", QUESTION], text=True)
        real, prefix, base_prefix, version = answer.splitlines()
    except (OSError, ValueError, subprocess.CalledProcessError):
        raise UnstuckError(f"{python} is not a working Python. Name its bin/python.") from None
    first_on_path = Path(prefix, "bin/python")
    if not (first_on_path.exists() and filecmp.cmp(first_on_path, real)):
        raise UnstuckError(
            f"{first_on_path} is not {python}, so commands would run another Python. Name a "
            f"virtual environment of it: {python} -m venv --system-site-packages FOLDER"
        )
    return Interpreter(version, list(interpreter_homes(python, Path(prefix), Path(base_prefix))))
