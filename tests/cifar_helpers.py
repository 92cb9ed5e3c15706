"""Made-up images in CIFAR-10's layouts. An image's brightness gives its label away."""

import tarfile
from importlib.util import find_spec

import numpy as np
import pytest

needs_torch = pytest.mark.skipif(not find_spec("torch"), reason="needs torch: run `make torch`")
READS_BRIGHTNESS = "def predict(images): return images[:, 0, 0, 0] // 25\n"


def records(count, seed):
    rng = np.random.default_rng(seed)
    labels = rng.permutation(count) % 10
    pixels = 25 * labels[:, None] + rng.integers(25, size=(count, 3072))
    return np.column_stack([labels, pixels]).astype(np.uint8)


def write_batches(folder):
    folder.mkdir(parents=True)
    records(300, 1).tofile(folder / "data_batch_1.bin")
    records(400, 0).tofile(folder / "test_batch.bin")
    return folder


def archive_of(folder):
    with tarfile.open(path := folder.parent / "images.tar.gz", "w:gz", compresslevel=1) as tar:
        tar.add(folder, folder.name)
    return path


def use_made_up_images(tmp_path, monkeypatch):
    """Every test has images of its own, so none can start the download."""
    folder = write_batches(tmp_path / "images/cifar-10-batches-bin")
    monkeypatch.setenv("UNSTUCK_CIFAR", str(folder))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return folder
