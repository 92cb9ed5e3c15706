"""Runs in the sandbox, in the artifact's folder: `sit_exam.py IMAGES ANSWERS`.

The artifact can subvert all of this, so the grader checks the answers again.
"""

import gc
import importlib
import os
import sys

import numpy as np

if __name__ == "__main__":
    images, answers = np.load(sys.argv[1]), sys.argv[2]
    sys.path[0] = "."
    gc.set_threshold(10**6)  # importing torch would set off a second's worth of collections
    given = importlib.import_module("predict").predict(images)
    labels = np.asarray(given.cpu() if hasattr(given, "cpu") else given)
    if labels.shape != (len(images),):
        sys.exit(f"predict returned the shape {labels.shape}, and not ({len(images)},)")
    if not np.issubdtype(labels.dtype, np.integer):
        sys.exit(f"predict returned labels of type {labels.dtype}, and not integers")
    labels.astype(np.int64).tofile(answers)
    os._exit(0)  # wait for no thread that the artifact left running
