"""Run one command to its end or its deadline, keeping the head and tail of what it prints."""

import os
import selectors
import signal
import subprocess
import tempfile
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

KEPT_BYTES = 8_000  # from each end
POLL_SECONDS = 0.05


class Interrupted(BaseException):
    """The lab is stopping. Like Ctrl-C, it passes through handlers of ordinary errors."""


@dataclass(frozen=True)
class Completed:
    output: str
    exit_code: int | None  # None after a time-out


class _HeadAndTail:
    def __init__(self) -> None:
        self.head = b""
        self.tail = b""
        self.size = 0

    def add(self, chunk: bytes) -> None:
        self.size += len(chunk)
        room = KEPT_BYTES - len(self.head)
        self.head += chunk[:room]
        self.tail = (self.tail + chunk[room:])[-KEPT_BYTES:]

    def text(self) -> str:
        cut = self.size - len(self.head) - len(self.tail)
        gap = f"\n[{cut:,} bytes cut]\n".encode() if cut else b""
        return (self.head + gap + self.tail).decode(errors="replace")


def run_process(
    argv: Sequence[str],
    *,
    stdin: str,
    cwd: Path,
    env: Mapping[str, str],
    seconds: float,
    stopping: threading.Event,
) -> Completed:
    with tempfile.TemporaryFile() as source:
        source.write(stdin.encode(errors="replace"))
        source.seek(0)
        process = subprocess.Popen(
            argv,
            stdin=source,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            cwd=cwd,
            env=env,
            start_new_session=True,
        )
    output = _HeadAndTail()
    with process:
        try:
            ended = _follow(process, output, time.monotonic() + seconds, stopping)
        finally:
            _kill_group(process)
    return Completed(output.text(), process.returncode if ended else None)


def _follow(
    process: "subprocess.Popen[bytes]",
    output: _HeadAndTail,
    deadline: float,
    stopping: threading.Event,
) -> bool:
    """Collect output. Returns whether the command ended before the deadline."""
    assert process.stdout
    with selectors.DefaultSelector() as selector:
        selector.register(process.stdout, selectors.EVENT_READ)
        while time.monotonic() < deadline:
            if stopping.is_set():
                raise Interrupted
            ended = process.poll() is not None
            if ended:
                _kill_group(process)  # a background job would hold the pipe open
            if not selector.select(POLL_SECONDS):
                if ended:
                    return True
            elif chunk := os.read(process.stdout.fileno(), 2**16):
                output.add(chunk)
            else:
                with suppress(subprocess.TimeoutExpired):
                    process.wait(POLL_SECONDS)
                    return True
    return False


def _kill_group(process: "subprocess.Popen[bytes]") -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)
