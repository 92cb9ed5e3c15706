"""An artifact as its names and contents alone, and the size of those."""

import gzip
import io
import os
import tarfile
from itertools import islice
from pathlib import Path

MAX_BYTES = 16 * 2**20  # before compression
MAX_ENTRIES = 1000

Files = dict[str, bytes | str]  # by relative path: a file's content, or a link's target


class Rejected(Exception):
    """The artifact's fault. The message tells its author why."""


def artifact_bytes(folder: Path | str) -> int:
    """The size that the grader gives a folder."""
    return packed_size(read_files(Path(folder)))


def read_files(folder: Path) -> Files:
    if folder.is_symlink() or not folder.is_dir():
        raise Rejected(f"{folder.name}/ must be a folder, and not a link to one")
    paths = list(islice(folder.rglob("*"), MAX_ENTRIES + 1))
    if len(paths) > MAX_ENTRIES or sum(path.lstat().st_size for path in paths) > MAX_BYTES:
        raise Rejected(
            f"{folder.name}/ is past its limit of {MAX_ENTRIES:,} files and folders, and "
            f"{MAX_BYTES // 2**20} MB before compression"
        )
    files: Files = {}
    for path in paths:
        name = path.relative_to(folder).as_posix()
        if path.is_symlink():
            target = path.readlink()
            reached = Path(os.path.realpath(path))  # unlike `resolve`, it bears a loop of links
            if target.is_absolute() or not reached.is_relative_to(folder.resolve()):
                raise Rejected(f"{name!r} links outside {folder.name}/")
            files[name] = str(target)
        elif path.is_file():
            files[name] = path.read_bytes()
    return files


def packed_size(files: Files) -> int:
    """Of a tar with no times, owners or modes of its own, under gzip level 9."""
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w", format=tarfile.GNU_FORMAT) as tar:
        for name, content in sorted(files.items()):
            entry = tarfile.TarInfo(name)
            if isinstance(content, str):
                entry.type, entry.linkname = tarfile.SYMTYPE, content
                tar.addfile(entry)
            else:
                entry.size = len(content)
                tar.addfile(entry, io.BytesIO(content))
    return len(gzip.compress(packed.getvalue(), compresslevel=9, mtime=0))


def write_files(files: Files, folder: Path) -> None:
    """Only what was measured is written, so nothing can hide in a time or an empty folder."""
    for name, content in sorted(files.items()):
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, str):
            path.symlink_to(content)
        else:
            path.write_bytes(content)
