import os

import pytest
from helpers import files_in

from unstuck.engine import snapshots
from unstuck.engine.snapshots import Snapshots, WorkspaceTooLarge, remove_tree


@pytest.fixture
def store(tmp_path):
    return Snapshots(tmp_path / "objects")


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "work").mkdir()
    return tmp_path / "work"


def stored_bytes(store):
    return [path.read_bytes() for path in store.root.rglob("*") if path.is_file()]


def test_everything_comes_back_and_no_link_is_followed(store, folder, tmp_path):
    (tmp_path / "outside").mkdir()
    (tmp_path / "outside/secret").write_text("sealed")
    for path in (".git/refs/empty", "nested/.git/hooks"):
        (folder / path).mkdir(parents=True)
    (folder / ".gitignore").write_text("*.bin\n")
    (folder / "weights.bin").write_bytes(bytes(range(256)))
    (folder / "nested/.git/hooks/post-checkout").write_text(f"#!/bin/sh\ntouch {tmp_path}/ran")
    (folder / "nested/.git/hooks/post-checkout").chmod(0o755)
    (folder / "new\nline é").write_text("")
    links = {"file": tmp_path / "outside/secret", "dir": "../outside/", "loop": "loop", "gone": "x"}
    for name, target in links.items():
        (folder / name).symlink_to(target)

    store.restore(store.save(folder), tmp_path / "copy")

    assert files_in(tmp_path / "copy") == files_in(folder)
    assert b"sealed" not in stored_bytes(store)
    assert not (tmp_path / "ran").exists()


def test_a_tree_depends_on_content_and_run_bits_but_not_on_times(store, folder):
    (folder / "a").write_text("1")
    known = {}
    before = store.save(folder, known)
    os.utime(folder / "a", (0, 0))
    assert store.save(folder, known) == before
    (folder / "a").write_text("2")
    os.utime(folder / "a", (0, 0))
    changed = store.save(folder, known)
    (folder / "a").chmod(0o755)
    assert len({before, changed, store.save(folder, known)}) == 3


def test_an_unchanged_file_is_stored_once(store, folder):
    (folder / "large").write_bytes(os.urandom(1_000_000))
    for step in range(20):
        (folder / "small").write_text(str(step))
        store.save(folder)
    assert sum(map(len, stored_bytes(store))) < 1_010_000


def test_pipes_and_locked_files_do_not_stop_a_snapshot(store, folder, tmp_path):
    os.mkfifo(folder / "pipe")
    (folder / "locked").mkdir()
    (folder / "locked/file").write_text("kept")
    for path in ("locked/file", "locked", "."):
        (folder / path).chmod(0)
    store.restore(store.save(folder), tmp_path / "copy")
    assert files_in(tmp_path / "copy") == {"locked": ("folder",), "locked/file": (b"kept", False)}
    remove_tree(folder)
    assert not folder.exists()


def test_a_workspace_past_the_limit_is_refused_before_it_is_read(store, folder):
    with (folder / "sparse").open("wb") as file:
        file.truncate(snapshots.MAX_BYTES + 1)
    with pytest.raises(WorkspaceTooLarge, match="4 GB"):
        store.save(folder)
    assert stored_bytes(store) == []
