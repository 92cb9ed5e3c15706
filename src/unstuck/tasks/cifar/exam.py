"""Run an artifact on the test images. The labels never leave this process."""

import secrets
import shlex
import shutil
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from unstuck.engine import Sandbox
from unstuck.engine.snapshots import remove_tree
from unstuck.errors import UnstuckError
from unstuck.tasks.cifar.batches import CLASSES, Batch
from unstuck.tasks.cifar.kit.packing import Files, Rejected, write_files

SCRIPT = Path(__file__).with_name("sit_exam.py")
SHOWN_CHARACTERS = 1000  # of a crash. All that the artifact prints could carry test images out


def accuracy_of(files: Files, test: Batch, sandbox: Sandbox, seconds: float) -> float:
    if "predict.py" not in files:
        raise Rejected("the artifact has no predict.py")
    shuffled = Batch(np.random.default_rng().permutation(test.records))
    scratch = Path(tempfile.mkdtemp())
    try:
        guesses = _predictions(files, shuffled.images, sandbox, seconds, scratch)
    finally:
        remove_tree(scratch)
    if wrong := guesses[(guesses < 0) | (guesses >= CLASSES)].tolist():
        raise Rejected(f"predict returned the label {wrong[0]}, outside 0 to {CLASSES - 1}")
    return float(np.mean(guesses == shuffled.labels))


def _predictions(
    files: Files, images: NDArray[np.uint8], sandbox: Sandbox, seconds: float, scratch: Path
) -> NDArray[np.int64]:
    artifact, paper = scratch / "artifact", scratch / "exam"
    write_files(files, artifact)
    paper.mkdir()
    np.save(paper / "images.npy", np.ascontiguousarray(images))
    answers = artifact / f".answers-{secrets.token_hex(8)}"
    words = [sys.executable, shutil.copy(SCRIPT, paper), paper / "images.npy"]
    command = f'{shlex.join(map(str, words))} "$PWD/{answers.name}"'
    done = sandbox.run(command, artifact, seconds, [paper])
    if done.exit_code is None:
        raise Rejected(f"predict took more than {seconds:g} seconds")
    if done.exit_code and "No module named 'torch'" in done.output and not find_spec("torch"):
        raise UnstuckError("torch is not installed. Run `make torch`, or `pip install torch`.")
    if done.exit_code:
        # Without the scratch folder's name, one crash always reads the same.
        said = done.output.replace(str(scratch), "")[-SHOWN_CHARACTERS:].strip()
        raise Rejected(f"predict failed, with exit code {done.exit_code}:\n{said}")
    artifact.chmod(0o700)
    if answers.is_symlink() or not answers.is_file() or answers.stat().st_size != 8 * len(images):
        raise Rejected(f"predict ended without giving {len(images):,} labels")
    answers.chmod(0o600)
    return np.fromfile(answers, np.int64)
