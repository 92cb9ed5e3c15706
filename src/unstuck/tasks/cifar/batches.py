"""Read CIFAR-10's batches from an archive or a folder, in its binary layout or as pickles."""

import hashlib
import io
import pickle
import re
import tarfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from unstuck.errors import UnstuckError

CLASSES = 10
PIXELS = 3 * 32 * 32
TEST = "test_batch"
FILE_NAME = re.compile(rf"(data_batch_[1-5]|{TEST})(\.bin)?")
MAX_FILE_BYTES = 64 * 2**20  # a batch has 31 MB


@dataclass(frozen=True)
class Batch:
    records: NDArray[np.uint8]  # a row an image: its label, then its red, green and blue planes

    @property
    def labels(self) -> NDArray[np.uint8]:
        return self.records[:, 0]

    @property
    def images(self) -> NDArray[np.uint8]:
        return self.records[:, 1:].reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1)

    @cached_property
    def digest(self) -> str:
        """That of the batch's binary file, whichever layout it came from."""
        return hashlib.sha256(self.records.tobytes()).hexdigest()


def batch_files(folder: Path) -> list[Path]:
    """Those in the folder, or else one level down, as under torchvision's `root`."""
    for pattern in ("*", "cifar-10-batches-*/*"):
        if found := [path for path in folder.glob(pattern) if FILE_NAME.fullmatch(path.name)]:
            return sorted(found)
    return []


def read_batches(source: Path) -> dict[str, Batch]:
    """By name, with no suffix. An archive is never unpacked to disk."""
    try:
        files = _in_folder(source) if source.is_dir() else _in_archive(source)
        return {name.removesuffix(".bin"): _parse(name, file) for name, file in files}
    except tarfile.TarError:
        problem = "it is not a whole tar archive"
    except (OSError, EOFError, zlib.error, ValueError) as error:
        problem = str(error).rstrip(".")
    raise UnstuckError(f"{source} cannot be read as CIFAR-10: {problem}.")


def _in_folder(folder: Path) -> Iterator[tuple[str, IO[bytes]]]:
    for path in batch_files(folder):
        with path.open("rb") as file:
            yield path.name, file


def _in_archive(archive: Path) -> Iterator[tuple[str, IO[bytes]]]:
    with tarfile.open(archive) as tar:
        for member in tar:
            name = PurePosixPath(member.name).name
            if FILE_NAME.fullmatch(name) and member.isfile() and (file := tar.extractfile(member)):
                yield name, file
        while tar.fileobj and tar.fileobj.read(2**20):
            pass  # gzip checks its sum only at the very end


def _parse(name: str, file: IO[bytes]) -> Batch:
    content = file.read(MAX_FILE_BYTES + 1)
    if len(content) > MAX_FILE_BYTES:
        raise ValueError(f"{name} is larger than {MAX_FILE_BYTES // 2**20} MB")
    if not name.endswith(".bin"):
        content = _from_pickle(name, content)
    if not content or len(content) % (1 + PIXELS):
        raise ValueError(f"{name} does not hold a whole number of images")
    batch = Batch(np.frombuffer(content, np.uint8).reshape(-1, 1 + PIXELS))
    if batch.labels.max() >= CLASSES:
        raise ValueError(f"{name} has a label above {CLASSES - 1}")
    return batch


def _from_pickle(name: str, content: bytes) -> bytes:
    """The same batch in the binary layout."""
    try:
        batch = _PlainUnpickler(io.BytesIO(content), encoding="latin1").load()
        batch = {_text(key): value for key, value in batch.items()}
        _, shape, _, by_column, raw = batch["data"].state
        pixels = np.frombuffer(_text(raw).encode("latin1"), np.uint8)
        pixels = pixels.reshape(shape, order="F" if by_column else "C")
        return np.column_stack([np.array(batch["labels"], np.uint8), pixels]).tobytes()
    except Exception as error:  # a broken pickle can raise anything
        raise ValueError(f"{name} is not a pickled batch ({str(error)[:100]!r})") from None


def _text(value: Any) -> Any:
    return value.decode("latin1") if isinstance(value, bytes) else value


class _Inert:
    """Stands in for numpy's array and type. It keeps what it is given, and runs nothing."""

    def __init__(self, *_: object) -> None:
        self.state: Any = None

    def __setstate__(self, state: Any) -> None:
        self.state = state


class _PlainUnpickler(pickle.Unpickler):
    """A pickle can name any function to call. This one imports none."""

    def find_class(self, module: str, name: str) -> Any:
        if module.partition(".")[0] == "numpy" and name in ("_reconstruct", "ndarray", "dtype"):
            return _Inert
        if (module, name) == ("_codecs", "encode"):  # how Python 3 writes bytes for Python 2
            return lambda text, _: text
        raise pickle.UnpicklingError(f"it asks for {module}.{name}")
