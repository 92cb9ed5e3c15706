"""An append-only file of events, one JSON object a line."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from pydantic import TypeAdapter

from unstuck.engine.events import Call, Event
from unstuck.errors import UnstuckError

FORMAT = 1
_EVENT: TypeAdapter[Event] = TypeAdapter(Event)


def read_events(path: Path) -> list[Event]:
    """Every whole line. A torn last line, from a kill or a write in progress, is passed over."""
    if not path.exists():
        return []
    *lines, _torn = path.read_bytes().split(b"\n")
    return [_parse(line, f"{path}, line {number}") for number, line in enumerate(lines, 1)]


def _parse(line: bytes, where: str) -> Event:
    try:
        fields = json.loads(line)
        if fields.get("format", FORMAT) > FORMAT:
            raise UnstuckError(f"{where} was written by a newer unstuck. Upgrade to read it.")
        return _EVENT.validate_python(fields)
    except (ValueError, TypeError, AttributeError):
        raise UnstuckError(
            f"{where} is damaged, and was left as it is. "
            "Restore it, or move that run's folder out of the store."
        ) from None


class Ledger:
    def __init__(self, file: BinaryIO) -> None:
        self._file = file

    def append(self, event: Event) -> None:
        fields = {"type": event.type} | event.model_dump()
        self._file.write(json.dumps(fields, separators=(",", ":")).encode() + b"\n")
        self._file.flush()
        if isinstance(event, Call) and event.bill:
            os.fsync(self._file.fileno())  # it cost money, so it must outlive a power cut


@contextmanager
def open_ledger(path: Path) -> Iterator[Ledger]:
    """Open for appending, after the last whole line. The caller holds the leg's lock."""
    with path.open("ab") as file:
        file.truncate(path.read_bytes().rfind(b"\n") + 1)
        yield Ledger(file)
