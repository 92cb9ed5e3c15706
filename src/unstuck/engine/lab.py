"""A store, a sandbox and a spend cap: where legs run, one at a time or side by side."""

import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from tqdm import tqdm

from unstuck.engine.cap import SharedSpendCap, SpendCap, check_unit, most_new_dollars
from unstuck.engine.events import Drive
from unstuck.engine.interfaces import Agent, Task
from unstuck.engine.job import Job
from unstuck.engine.legs import Leg, first_leg
from unstuck.engine.loop import Trigger
from unstuck.engine.progress import Progress, make_bar
from unstuck.engine.remote import run_remotely
from unstuck.engine.sandbox import Sandbox
from unstuck.engine.spend import Budget, Unit
from unstuck.engine.store import Store
from unstuck.engine.trace import Trace
from unstuck.errors import UnstuckError

Item = TypeVar("Item")
Result = TypeVar("Result")
MAX_THREADS = 256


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
        peek: bool = False,
        workers: int | None = None,
        executor: Executor | None = None,
        quiet: bool = False,
    ) -> None:
        """`max_spend` caps new spend in dollars; with `needs_cap`, nothing is paid for without it.

        At most `workers` legs are driven at once: in threads here, or by an `executor` whose
        workers share the store. With `peek` none is driven, and each is read as far as it has come.
        """
        if workers is not None and workers < 1:
            raise UnstuckError(f"There must be at least one worker, not {workers}.")
        self.store = store if isinstance(store, Store) else Store(store)
        sandbox = sandbox or Sandbox()
        self.sandbox = replace(sandbox, hidden=(*sandbox.hidden, self.store.root))
        self.cap = SharedSpendCap(max_spend, self.store) if executor else SpendCap(max_spend)
        self.dry_run = dry_run
        self.peek = peek
        self.unfinished: set[str] = set()  # the legs that a peek found short of their end
        self._lacks_cap = needs_cap and max_spend is None
        self._announced = -1.0  # a study approves its whole plan, and then each part again
        self.quiet = quiet
        self._free_workers = threading.Semaphore(workers or MAX_THREADS)
        self._driving: dict[str, threading.Lock] = {}
        self._executor = executor
        self._progress: Progress | None = None

    def leg(self, task: Task, agent: Agent, seed: int, *, restart: bool = False) -> Leg:
        """A seed's first leg: the starter workspace and a blank context.

        With `restart`, it and its forks have a tool that discards their own work.
        """
        self.store.create()
        return first_leg(task, agent, seed, self.store.snapshots, restart)

    def run(self, leg: Leg, budget: Budget, until: Trigger | None = None) -> Trace:
        """Drive a leg until its budget is spent or `until` fires, and return it up to there.

        What the store already holds is read, not run again.
        """
        trace, ended = self.recall(leg, budget, until)
        if not ended and not self.peek:
            trace = self._drive(self._job(leg, budget, until))
        self._show(trace)
        return trace

    def recall(self, leg: Leg, budget: Budget, until: Trigger | None = None) -> tuple[Trace, bool]:
        """As much of `run`'s result as the store holds, and whether that is all of it."""
        trace, ended = self._job(leg, budget, until).recall()
        if self.peek and not ended:
            self.unfinished.add(leg.run)
        return trace, ended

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
        if self.peek:
            return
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
        elif self.dry_run or (models and self.cap.spent + dollars > self._announced):
            self._announced = self.cap.spent + dollars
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
        """Do `work` on each item in parallel. One failure does not cut the others short.

        `most` bounds the threads that would contend for this machine. A cluster lifts it.
        """
        if len(items) == 1 and threading.current_thread() is not threading.main_thread():
            return [work(items[0])]  # Ctrl-C goes to the main thread, so this one may do the work
        with ThreadPoolExecutor(most if most and not self._executor else MAX_THREADS) as pool:
            try:
                futures = [pool.submit(work, item) for item in items]
                wait(futures)
            except KeyboardInterrupt:
                self.say("Stopping once the calls in flight are recorded.")
                self.sandbox.stopping.set()
                pool.shutdown(cancel_futures=True)
                self.sandbox.stopping.clear()
                raise
        return [future.result() for future in futures]

    @contextmanager
    def progress(self, title: str, total: float, unit: Unit) -> Iterator[None]:
        self._progress = Progress(title, total, unit, self.quiet or self.peek)
        try:
            yield
            self._progress.finish()
        finally:
            self._progress.close()
            self._progress = None

    def counting(self, title: str, total: int, things: str) -> "tqdm[Any]":
        """A bar for work whose cost is not known beforehand."""
        return make_bar(title, total, things, self.quiet)

    def say(self, line: str) -> None:
        if not self.quiet:
            print(line, file=sys.stderr, flush=True)

    def _job(self, leg: Leg, budget: Budget, until: Trigger | None) -> Job:
        check_unit(leg.agent, budget)
        return Job(leg, budget, until, self.store, self.sandbox, self.cap)

    def _drive(self, job: Job) -> Trace:
        if self.dry_run:
            raise DryRun("Dry run: nothing was run.")
        if self._lacks_cap and (tariff := job.leg.agent.tariff) and tariff.dearest_call:
            raise UnstuckError("A paid study needs MAX_SPEND.")
        # Protocols share legs. Of our own threads that want one, all but the first wait here.
        with self._driving.setdefault(job.leg.run, threading.Lock()), self._free_workers:
            if not self._executor:
                return job.run(self._show, self.say)
            run_remotely(self._executor, job, lambda: self._show(self._stored(job.leg)))
        trace, ended = job.recall()
        if not ended:
            raise UnstuckError(f"A worker left {trace.run} unfinished. Run again to go on.")
        return trace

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
