import hashlib
import os
import pickle
import struct
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import numpy as np
import pytest
from cifar_helpers import archive_of, records, use_made_up_images

from unstuck import UnstuckError
from unstuck.tasks.cifar import CifarTask
from unstuck.tasks.cifar.data import download, load
from unstuck.tasks.cifar.kit.training import training_set

made_up = pytest.fixture(use_made_up_images, autouse=True)


def as_python_2_pickled(rows):
    """torchvision's files are Python 2's, whose strings Python 3 cannot write."""

    def text(content):
        return b"T" + struct.pack("<i", len(content)) + content

    def whole(number):
        return b"J" + struct.pack("<i", number)

    dtype = b"cnumpy\ndtype\n" + text(b"u1") + b"K\x00K\x01\x87R"
    dtype += b"(K\x03" + text(b"|") + b"NNN" + whole(-1) * 2 + b"K\x00tb"
    array = b"cnumpy.core.multiarray\n_reconstruct\ncnumpy\nndarray\nK\x00\x85" + text(b"b")
    array += b"\x87R(K\x01" + whole(len(rows)) + whole(3072) + b"\x86" + dtype
    array += b"\x89" + text(rows[:, 1:].tobytes()) + b"tb"
    labels = b"](" + b"".join(map(whole, rows[:, 0].tolist())) + b"e"
    return b"\x80\x02}(" + text(b"data") + array + text(b"labels") + labels + b"u."


def as_python_3_pickled(rows, protocol, order):
    batch = {b"data": np.array(rows[:, 1:], order=order), b"labels": rows[:, 0].tolist()}
    return pickle.dumps(batch, protocol)


@pytest.mark.filterwarnings("ignore:numpy.core")
@pytest.mark.parametrize(
    "pickled",
    [
        as_python_2_pickled,
        lambda rows: as_python_3_pickled(rows, 2, "F"),
        lambda rows: as_python_3_pickled(rows, 4, "C"),
    ],
)
def test_every_layout_gives_one_task(tmp_path, made_up, pickled):
    folder = tmp_path / "torchvision/cifar-10-batches-py"
    folder.mkdir(parents=True)
    (folder / "data_batch_1").write_bytes(pickled(records(300, 1)))
    (folder / "test_batch").write_bytes(pickled(records(400, 0)))
    by_numpy = pickle.loads((folder / "test_batch").read_bytes(), encoding="bytes")
    assert (by_numpy[b"data"] == records(400, 0)[:, 1:]).all()
    for source in (folder, folder.parent, archive_of(folder), archive_of(made_up)):
        assert CifarTask(data=str(source)).identity == CifarTask().identity


def test_the_planes_become_pixels():
    images, labels = training_set()
    rows = records(300, 1)
    assert images.shape == (300, 32, 32, 3) and (labels == rows[:, 0]).all()
    assert images[7, 2, 5].tolist() == [rows[7, 1 + 1024 * c + 32 * 2 + 5] for c in range(3)]


def test_a_pickle_runs_nothing(tmp_path, made_up):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "sprung"),)

    (made_up / "data_batch_2").write_bytes(pickle.dumps({"data": Trap()}))
    with pytest.raises(UnstuckError, match=r"data_batch_2 is not a pickled batch.*mkdir"):
        load(str(made_up))
    assert not (tmp_path / "sprung").exists()


@pytest.mark.parametrize(
    ("name", "content", "reason"),
    [
        ("test_batch.bin", None, "must hold test_batch"),
        ("data_batch_1.bin", None, "at least one of data_batch_1"),
        ("data_batch_2.bin", b"\0" * 5000, "whole number of images"),
        ("data_batch_2.bin", b"\x0a" * 3073, "label above 9"),
        ("data_batch_2.bin", records(400, 0).tobytes(), "are the same"),
        ("data_batch_2", b"words", "not a pickled batch"),
    ],
    ids=range(6),
)
def test_bad_batches_are_named(made_up, name, content, reason):
    (made_up / name).write_bytes(content) if content else (made_up / name).unlink()
    with pytest.raises(UnstuckError, match=reason):
        load(str(made_up))


def test_a_broken_archive_is_refused(tmp_path, made_up):
    whole = archive_of(made_up).read_bytes()
    wrong_sum = whole[:-8] + bytes(4) + whole[-4:]
    for content in (whole[: len(whole) // 2], wrong_sum, b"<html>", b""):
        (tmp_path / "broken.tar.gz").write_bytes(content)
        with pytest.raises(UnstuckError, match=r"^[^\n]*cannot be read as CIFAR-10[^\n]*$"):
            load(str(tmp_path / "broken.tar.gz"))
    with pytest.raises(UnstuckError, match="No such file"):
        load(str(tmp_path / "absent"))
    assert not (tmp_path / "cache").exists()


def test_images_that_a_sandbox_could_read_are_refused(made_up):
    inside = Path(sys.prefix, "cifar.tar.gz")
    with pytest.raises(UnstuckError, match="would not be sealed"):
        load(str(inside))
    (made_up / "data_batch_2.bin").symlink_to(inside)
    with pytest.raises(UnstuckError, match="would not be sealed"):
        load(str(made_up))


def test_other_images_never_pass_for_cifar():
    info = CifarTask().info
    assert info.name == "not-cifar" and "not CIFAR-10's" in info.caveat


def test_the_real_images_are_known_and_their_number_is_reported(shared):
    task = CifarTask(data=str(shared("data/cifar/cifar-10-binary-one-batch.tar.gz")))
    assert task.images.test.labels[:8].tolist() == [3, 8, 8, 0, 6, 6, 1, 6]
    assert task.info.name == "cifar-train10k" and "10,000 of CIFAR-10's 50,000" in task.info.caveat


@pytest.fixture
def host():
    """A loopback server that gives its `answers` in turn: a status, a body and a stated length."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            status, body, length = server.answers.pop(0)
            self.send_response(status)
            self.send_header("Content-Length", str(length))
            self.end_headers()
            self.wfile.write(body)

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def test_only_a_whole_download_is_kept(tmp_path, made_up, host, capsys, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    body = archive_of(made_up).read_bytes()
    size, cache = len(body), tmp_path / "downloads"
    arguments = f"http://127.0.0.1:{host.server_port}/c.tar.gz", hashlib.sha256(body).hexdigest()
    for answer in [(200, body[:999], size), (200, body[::-1], size), (404, b"", 0)]:
        host.answers = [answer]
        with pytest.raises(UnstuckError, match=r"nothing was kept.*CIFAR=path"):
            download(*arguments, cache)
        assert not any(cache.iterdir())
    capsys.readouterr()
    host.answers = [(200, body, size)]
    assert load(str(download(*arguments, cache))).training_count == 300
    assert "100%" in capsys.readouterr().err
    assert download(*arguments, cache).read_bytes() == body  # the server has no answer left
