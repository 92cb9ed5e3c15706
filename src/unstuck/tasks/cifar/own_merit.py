"""A user's merit: a Python file that defines `merit(accuracy, size_bytes)`."""

import math
import runpy
from collections.abc import Callable
from pathlib import Path

from unstuck.errors import UnstuckError
from unstuck.tasks.cifar.kit.scoring import BRIEF_ACCURACY, BRIEF_BYTES

Merit = Callable[[float, float], float]


def load_merit(path: Path) -> Merit:
    """It is the user's own code, so it runs outside the sandbox. It is tried once, on the brief."""

    def checked(accuracy: float, size_bytes: float) -> float:
        value = defined(accuracy, size_bytes)
        if isinstance(value, bool) or not math.isfinite(value):
            raise ValueError(f"merit({accuracy}, {size_bytes}) is {value}")
        return float(value)

    try:
        defined: Merit = runpy.run_path(str(path))["merit"]
        checked(BRIEF_ACCURACY, BRIEF_BYTES)
    except Exception as error:
        raise UnstuckError(
            f"{path} must define merit(accuracy, size_bytes), which returns a number: {error!r}"
        ) from None
    return checked
