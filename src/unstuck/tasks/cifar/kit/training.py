"""The training images, wherever they lie. No workspace holds a path, so none differs by machine."""

import shutil
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

# A shared folder's `bin` is on the sandbox's path, so this command gives its folder away.
COMMAND = "cifar-training-folder"


def training_set() -> tuple[NDArray[np.uint8], NDArray[np.uint8]]:
    """Images `[N, 32, 32, 3]` and N labels."""
    if command := shutil.which(COMMAND):
        folder = Path(command).parents[1]
    else:  # a person's own shell, where all of the package can be imported
        from unstuck.tasks.cifar.data import load, named_source

        folder = load(named_source()).training_folder
    return np.load(folder / "images.npy"), np.load(folder / "labels.npy")
