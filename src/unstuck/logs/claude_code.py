"""Claude Code's session files."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from unstuck.logs.json_lines import Json, reading, records
from unstuck.logs.times import instant
from unstuck.logs.transcript import Event, Tokens, Transcript, system_name, text_of

BUCKETS = ("input", "output", "cache_read_input", "cache_creation_input")


def is_session(line: Json) -> bool:
    bookkeeping = line.get("type") in ("summary", "file-history-snapshot")
    return bookkeeping or {"type", "sessionId"} <= set(line)


def read_sessions(paths: Sequence[Path], notes: list[str]) -> list[Transcript]:
    nested = (path.with_suffix("").glob("subagents/**/*.jsonl") for path in paths)
    files = sorted({path.resolve() for group in (paths, *nested) for path in group})
    sessions: dict[str, Transcript] = {}
    for path in sorted(files, key=lambda path: "subagents" in path.parts):
        part = _read(path, notes)
        if sessions.setdefault(part.name, part) is not part:
            sessions[part.name].absorb(part.events)
    return _each_event_once([session for session in sessions.values() if session.events])


def _read(path: Path, notes: list[str]) -> Transcript:
    name, directory, models = path.stem, None, []
    events: list[Event] = []
    for number, line in records(path, notes):
        with reading(path, "Claude Code", number):
            # The last, since a resumed session opens with lines copied from another.
            name = line.get("sessionId") or name
            directory = directory or line.get("cwd")  # the first, since the agent may cd
            model = line["message"].get("model") if line.get("type") == "assistant" else None
            if model != "<synthetic>":
                events += _events(line)
                models.append(None if line.get("isSidechain") else model)
    return Transcript(path, name, system_name("claude-code", models), directory, events)


def _events(line: Json) -> Iterator[Event]:
    time, message = instant(line.get("timestamp")), line.get("message")
    key = line.get("uuid"), line.get("timestamp")
    if line.get("subtype") == "compact_boundary" and not line.get("isSidechain"):
        yield Event(time, key, compaction=True)
    elif line.get("type") == "assistant" and message and message.get("usage"):
        tokens = Tokens(*(int(message["usage"].get(f"{name}_tokens") or 0) for name in BUCKETS))
        yield Event(time, message.get("id") or key, tokens, line.get("costUSD"))
    elif line.get("type") == "user" and message and isinstance(message.get("content"), list):
        for block in message["content"]:
            if block.get("type") == "tool_result":
                output = text_of(block.get("content"))
                yield Event(time, (*key, block.get("tool_use_id"), output), output=output)


def _each_event_once(sessions: list[Transcript]) -> list[Transcript]:
    """A session that repeats another up to its end continues it. One that leaves sooner forks."""
    # Copies keep their times, so the original sorts before whatever resumes it.
    sessions.sort(key=lambda session: [event.time for event in session.events])
    last: dict[Hashable, Event] = {}
    for event in (event for session in sessions for event in session.events):
        if sum(event.tokens or ()) >= sum(last.get(event.key, event).tokens or ()):
            last[event.key] = event  # usage only grows while a reply streams
    owners: dict[Hashable, Transcript] = {}
    runs = []
    for session in sessions:
        events = {event.key: replace(last[event.key], time=event.time) for event in session.events}
        session.inherited = [event for key, event in events.items() if key in owners]
        session.events = own = [event for key, event in events.items() if key not in owners]
        parent = owners[session.inherited[-1].key] if session.inherited else None
        if parent and (not own or parent.events[-1].key in events):
            parent.absorb(own)
        else:
            session.parent = parent.name if parent else None
            runs.append(session)
            parent = session
        owners |= {event.key: parent for event in own}
    return runs
