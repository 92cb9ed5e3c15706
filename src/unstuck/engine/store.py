"""The folder that holds every ledger and snapshot."""

import json
from collections.abc import Callable, Iterator
from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout

from unstuck.engine.events import Event, Json, Start, Stop
from unstuck.engine.identity import digest
from unstuck.engine.ledger import read_events
from unstuck.engine.snapshots import Snapshots
from unstuck.engine.trace import Trace
from unstuck.errors import UnstuckError


class Store:
    def __init__(self, root: Path | str) -> None:
        self.root = Path(root).expanduser().absolute()
        self.snapshots = Snapshots(self.root / "objects")

    def ledger(self, run: str) -> Path:
        return self.root / "runs" / run / "ledger.jsonl"

    def scratch(self, run: str) -> Path:
        return self.root / "work" / run

    def lock(self, run: str) -> BaseFileLock:
        return FileLock(self.ledger(run).with_name("lock"))

    def read(self, run: str) -> Trace | None:
        """A leg's whole history, or None if it has not begun."""
        events = read_events(self.ledger(run))
        if not events:
            return None
        if not isinstance(events[0], Start):
            raise UnstuckError(f"{self.ledger(run)} is damaged: its first line is missing.")
        return Trace(events[0], events[1:])

    def traces(self) -> Iterator[Trace]:
        return filter(None, map(self.read, self._names()))

    def find(self, name: str) -> Trace:
        """The leg with this name, or the only one whose name or digest begins so."""
        matches = [
            run
            for run in self._names()
            if run.startswith(name) or run.rpartition("-")[2].startswith(name)
        ]
        # "seed1" means that seed, and not seed10 as well.
        matches = [run for run in matches if run.rpartition("-")[0] == name] or matches
        if len(matches) > 1:
            raise UnstuckError(f"{name!r} could be any of: {', '.join(matches[:8])}.")
        if not matches or not (trace := self.read(matches[0])):
            raise UnstuckError(f"No run {name!r} in {self.root}. `unstuck status` lists them.")
        return trace

    def context_events(self, trace: Trace) -> list[Event]:
        """The events that make up a leg's context: those that it inherits, then its own."""
        chain = [trace]
        while (origin := chain[-1].start.origin) and origin.keeps_context:
            parent = self.read(origin.parent)
            if parent is None:
                raise UnstuckError(f"{origin.parent}, the parent of {chain[-1].run}, is missing.")
            chain.append(parent.upto(origin.step))
        return [event for link in reversed(chain) for event in link.events]

    def state(self, trace: Trace) -> str:
        """One of running, finished, interrupted and failed."""
        if isinstance(last := trace.events[-1], Stop):
            return last.state
        try:
            with self.lock(trace.run).acquire(blocking=False):
                return "interrupted"
        except Timeout:
            return "running"

    def choose(self, key: object, more: Callable[[list[Json]], list[Json]]) -> list[Json]:
        """The choices stored under `key`, after adding those that `more` makes given them."""
        path = self.root / "choices" / f"{digest(key)[:16]}.json"
        with FileLock(path.with_suffix(".lock")):
            made: list[Json] = json.loads(path.read_bytes()) if path.exists() else []
            if added := more(made):
                path.with_suffix(".partial").write_text(json.dumps(made + added, indent=1))
                path.with_suffix(".partial").replace(path)
        return made + added

    def _names(self) -> list[str]:
        if not (self.root / "runs").is_dir():
            raise UnstuckError(f"There are no runs in {self.root}. Name the store with --store.")
        return sorted(path.parent.name for path in self.root.glob("runs/*/ledger.jsonl"))
