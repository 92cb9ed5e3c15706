"""All that it takes to drive one leg, in this process or on another machine."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from importlib.metadata import version

from filelock import Timeout

from unstuck.engine.cap import SpendCap
from unstuck.engine.events import Drive
from unstuck.engine.ledger import open_ledger
from unstuck.engine.legs import Leg
from unstuck.engine.loop import Driver, Trigger
from unstuck.engine.process import Interrupted
from unstuck.engine.sandbox import Sandbox
from unstuck.engine.snapshots import Snapshots
from unstuck.engine.spend import Budget
from unstuck.engine.store import Store
from unstuck.engine.tools import Toolbox
from unstuck.engine.trace import Trace
from unstuck.engine.workspace import open_workspace

VERSION = version("unstuck")


@dataclass(frozen=True)
class Job:
    leg: Leg
    budget: Budget
    until: Trigger | None
    store: Store
    sandbox: Sandbox
    cap: SpendCap

    def ended(self, trace: Trace) -> str | None:
        return self.budget.reached(trace.spend) or (self.until(trace) if self.until else None)

    def recall(self) -> tuple[Trace, bool]:
        """As much of the result as the store holds, and whether that is all of it."""
        trace = (self.store.read(self.leg.run) or Trace(self.leg.start)).until(self.ended)
        return trace, not trace.unanswered and bool(self.ended(trace))

    def run(self, on_event: Callable[[Trace], None], say: Callable[[str], None]) -> Trace:
        with self._locked(say):
            trace, ended = self.recall()  # another driver may have gone on
            if not ended:
                self._drive(trace, on_event)
        return trace

    @contextmanager
    def _locked(self, say: Callable[[str], None]) -> Iterator[None]:
        """Wait for any other driver of this leg. Its work is then read, not repeated."""
        lock = self.store.lock(self.leg.run)
        waited = 0
        while not lock.is_locked:
            if self.sandbox.stopping.is_set():
                raise Interrupted
            if waited == 2:
                say(f"Waiting for {self.leg.run}, which something else is driving.")
            with suppress(Timeout):
                lock.acquire(timeout=1)
            waited += 1
        try:
            yield
        finally:
            lock.release()

    def _drive(self, trace: Trace, on_event: Callable[[Trace], None]) -> None:
        leg, store = self.leg, self.store
        context = leg.agent.blank_context()
        for event in store.context_events(trace):
            context.observe(event)
        snapshots = Snapshots(store.snapshots.root, durable=not leg.agent.offline)
        with (
            open_ledger(store.ledger(leg.run)) as ledger,
            open_workspace(store.scratch(leg.run), snapshots, trace.points[-1].tree) as workspace,
        ):
            if ledger.is_empty:
                ledger.append(leg.start)
            toolbox = Toolbox(
                leg.task,
                workspace,
                self.sandbox,
                leg.agent.command_seconds,
                offered=[tool["name"] for tool in leg.start.settings["tools"]],
                starter=leg.start.settings["starter"],
                is_record=trace.is_record,
            )
            driver = Driver(leg, trace, context, toolbox, ledger, self.cap, on_event)
            driver.record(
                Drive(
                    time=datetime.now(UTC).isoformat(timespec="seconds"),
                    version=VERSION,
                    budget=self.budget,
                    isolated=self.sandbox.isolated,
                    served=leg.agent.served(),
                )
            )
            driver.run(self.ended)
