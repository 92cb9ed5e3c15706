"""A store, a sandbox and a spend cap: where legs run, one at a time or side by side."""

import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any, TypeVar

from filelock import Timeout
from tqdm import tqdm

from unstuck.engine.cap import SpendCap, check_unit, most_new_dollars
from unstuck.engine.events import Drive
from unstuck.engine.interfaces import Agent, Task
from unstuck.engine.ledger import open_ledger
from unstuck.engine.legs import Leg, first_leg
from unstuck.engine.loop import Driver, Trigger
from unstuck.engine.process import Interrupted
from unstuck.engine.progress import Progress, make_bar
from unstuck.engine.sandbox import Sandbox
from unstuck.engine.spend import Budget, Unit
from unstuck.engine.store import Store
from unstuck.engine.tools import Toolbox
from unstuck.engine.trace import Trace
from unstuck.engine.workspace import open_workspace
from unstuck.errors import UnstuckError

Item = TypeVar("Item")
Result = TypeVar("Result")
MAX_THREADS = 256
VERSION = version("unstuck")


class DryRun(UnstuckError):
    """A dry run has printed its plan, and stops here."""


class Lab:
    def __init__(
        self,
        store: Store | Path | str,
        sandbox: Sandbox | None = None,
        *,
        max_spend: float | None = None,
        needs_cap: bool = False,
        dry_run: bool = False,
        workers: int | None = None,
        executor: Callable[[int], Executor] = ThreadPoolExecutor,
        quiet: bool = False,
    ) -> None:
        """`max_spend` caps new spend in dollars; with `needs_cap`, nothing is paid for without it.

        At most `workers` legs are driven at once. `executor` makes a pool of a given size.
        """
        if workers is not None and workers < 1:
            raise UnstuckError(f"There must be at least one worker, not {workers}.")
        self.store = store if isinstance(store, Store) else Store(store)
        sandbox = sandbox or Sandbox()
        self.sandbox = replace(sandbox, hidden=(*sandbox.hidden, self.store.root))
        self.cap = SpendCap(max_spend)
        self.dry_run = dry_run
        self._lacks_cap = needs_cap and max_spend is None
        self.quiet = quiet
        self._free_workers = threading.Semaphore(workers or MAX_THREADS)
        self._executor = executor
        self._progress: Progress | None = None

    def leg(self, task: Task, agent: Agent, seed: int, *, restart: bool = False) -> Leg:
        """A seed's first leg: the starter workspace and a blank context.

        With `restart`, it and its forks have a tool that discards their own work.
        """
        return first_leg(task, agent, seed, self.store.snapshots, restart)

    def run(self, leg: Leg, budget: Budget, until: Trigger | None = None) -> Trace:
        """Drive a leg until its budget is spent or `until` fires, and return it up to there.

        What the store already holds is read, not run again.
        """
        trace, ended = self.recall(leg, budget, until)
        if not ended:
            with self._free_workers, self._locked(leg.run):
                trace, ended = self.recall(leg, budget, until)  # another driver may have gone on
                if not ended:
                    self._drive(leg, trace, budget, _ending(budget, until))
        self._show(trace)
        return trace

    def recall(self, leg: Leg, budget: Budget, until: Trigger | None = None) -> tuple[Trace, bool]:
        """As much of `run`'s result as the store holds, and whether that is all of it."""
        check_unit(leg.agent, budget)
        ended = _ending(budget, until)
        trace = self._stored(leg).until(ended)
        return trace, not trace.unanswered and bool(ended(trace))

    def run_all(self, legs: Sequence[Leg], budget: Budget, title: str = "runs") -> list[Trace]:
        """Check that the legs fit the cap, then drive them side by side."""
        self.approve(sum(self.most_new_dollars(leg, budget) for leg in legs), legs)
        with self.progress(title, budget.amount * len(legs), budget.unit):
            return self.map(lambda leg: self.run(leg, budget), legs)

    def most_new_dollars(self, leg: Leg, budget: Budget) -> float:
        check_unit(leg.agent, budget)
        return most_new_dollars(leg.agent, budget, self._stored(leg).spend)

    def approve(self, dollars: float, legs: Sequence[Leg]) -> None:
        """Print the most that a plan could newly spend, and refuse one that does not fit."""
        models = {leg.start.system: leg.agent for leg in legs if not leg.agent.offline}
        for system, agent in models.items():
            self._check_served(agent, [leg for leg in legs if leg.start.system == system])
        if unpriced := [agent.name for agent in models.values() if agent.tariff is None]:
            if self.cap.limit < float("inf"):
                raise UnstuckError(
                    f"{unpriced[0]} has no known price, so MAX_SPEND cannot hold. "
                    "Give --price IN,OUT; a model that costs nothing has the price 0,0."
                )
            self.say(f"{unpriced[0]} has no known price, so its cost in dollars is unknown.")
        elif models or self.dry_run:
            self.say(f"This could newly spend at most ${dollars:,.2f}.")
        if dollars > (room := self.cap.limit - self.cap.spent):
            raise UnstuckError(
                f"The plan could spend ${dollars:,.2f}, calls in flight included, and MAX_SPEND "
                f"leaves ${room:,.2f}. Raise it, or lower the seeds or the budget."
            )
        if self.dry_run:
            raise DryRun("Dry run: nothing was run.")
        if dollars and self._lacks_cap:
            raise UnstuckError(
                f"A paid study needs MAX_SPEND. This one could spend ${dollars:,.2f}."
            )

    def map(
        self, work: Callable[[Item], Result], items: Sequence[Item], most: int | None = None
    ) -> list[Result]:
        """Do `work` on each item in parallel. One failure does not cut the others short."""
        if len(items) == 1 and threading.current_thread() is not threading.main_thread():
            return [work(items[0])]  # Ctrl-C goes to the main thread, so this one may do the work
        with self._executor(max(1, min(most or MAX_THREADS, len(items)))) as pool:
            futures = [pool.submit(work, item) for item in items]
            try:
                wait(futures)
            except KeyboardInterrupt:
                self.say("Stopping once the calls in flight are recorded.")
                self.sandbox.stopping.set()
                wait(futures)
                self.sandbox.stopping.clear()
                raise
        return [future.result() for future in futures]

    @contextmanager
    def progress(self, title: str, total: float, unit: Unit) -> Iterator[None]:
        self._progress = Progress(title, total, unit, self.quiet)
        try:
            yield
        finally:
            self._progress.close()
            self._progress = None

    def counting(self, title: str, total: int, things: str) -> "tqdm[Any]":
        """A bar for work whose cost is not known beforehand."""
        return make_bar(title, total, things, self.quiet)

    def say(self, line: str) -> None:
        if not self.quiet:
            print(line, file=sys.stderr, flush=True)

    def _stored(self, leg: Leg) -> Trace:
        return self.store.read(leg.run) or Trace(leg.start)

    def _show(self, trace: Trace) -> None:
        if self._progress and not self.quiet:
            self._progress.show(trace, self.cap.spent)

    def _check_served(self, agent: Agent, legs: Sequence[Leg]) -> None:
        if (now := agent.served()) is None:
            return
        for leg in legs:
            for event in self._stored(leg).events:
                if isinstance(event, Drive) and event.served not in (None, now):
                    raise UnstuckError(
                        f"{leg.run} was made by {event.served}, but the server now has {now}. "
                        "Give the new model a --tag, so that its runs are kept apart."
                    )

    @contextmanager
    def _locked(self, run: str) -> Iterator[None]:
        """Wait for any other driver of this leg. Its work is then read, not repeated."""
        lock = self.store.lock(run)
        waited = 0
        while not lock.is_locked:
            if self.sandbox.stopping.is_set():
                raise Interrupted
            if waited == 2:
                self.say(f"Waiting for {run}, which something else is driving.")
            with suppress(Timeout):
                lock.acquire(timeout=1)
            waited += 1
        try:
            yield
        finally:
            lock.release()

    def _drive(self, leg: Leg, trace: Trace, budget: Budget, ended: Trigger) -> None:
        if self.dry_run:
            raise DryRun("Dry run: nothing was run.")
        if self._lacks_cap and leg.agent.tariff and leg.agent.tariff.dearest_call:
            raise UnstuckError("A paid study needs MAX_SPEND.")
        context = leg.agent.blank_context()
        for event in self.store.context_events(trace):
            context.observe(event)
        scratch, tree = self.store.scratch(leg.run), trace.points[-1].tree
        with (
            open_ledger(self.store.ledger(leg.run)) as ledger,
            open_workspace(scratch, self.store.snapshots, tree) as workspace,
        ):
            if not self.store.ledger(leg.run).stat().st_size:
                ledger.append(leg.start)
            toolbox = Toolbox(
                leg.task,
                workspace,
                self.sandbox,
                leg.agent.command_seconds,
                offered=[tool["name"] for tool in leg.start.settings["tools"]],
                starter=leg.start.settings["starter"],
            )
            driver = Driver(leg, trace, context, toolbox, ledger, self.cap, self._show)
            driver.record(
                Drive(
                    time=datetime.now(UTC).isoformat(timespec="seconds"),
                    version=VERSION,
                    budget=budget,
                    isolated=self.sandbox.isolated,
                    served=leg.agent.served(),
                )
            )
            driver.run(ended)


def _ending(budget: Budget, until: Trigger | None) -> Trigger:
    return lambda trace: budget.reached(trace.spend) or (until(trace) if until else None)
