"""The one loop that drives every leg."""

import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from unstuck.engine.cap import SpendCap
from unstuck.engine.events import Event, Garbled, Reply, Step, Stop
from unstuck.engine.interfaces import Context, Turn
from unstuck.engine.ledger import Ledger
from unstuck.engine.legs import Leg
from unstuck.engine.process import Interrupted
from unstuck.engine.tools import Toolbox
from unstuck.engine.trace import Trace
from unstuck.errors import UnstuckError

# Says why a leg should end now, or None. It sees only the past, so it can be replayed on a ledger.
Trigger = Callable[[Trace], str | None]
MAX_GARBLED = 3


@dataclass
class Driver:
    leg: Leg
    trace: Trace
    context: Context
    toolbox: Toolbox
    ledger: Ledger
    cap: SpendCap
    on_event: Callable[[Trace], None]

    def run(self, ended: Trigger) -> None:
        try:
            while self.trace.unanswered or not (reason := ended(self.trace)):
                self.step()
        except Exception as error:
            self.record(Stop(state="failed", reason=str(error)))
            raise
        except (Interrupted, KeyboardInterrupt):
            self.record(Stop(state="interrupted", reason="stopped"))
            raise
        self.record(Stop(state="finished", reason=reason))

    def step(self) -> None:
        """Run the reply that is already paid for, or else ask for one."""
        if self.toolbox.sandbox.stopping.is_set():
            raise Interrupted
        if self.trace.unanswered:
            self.execute(self.trace.unanswered)
        else:
            self.query()

    def query(self) -> None:
        start, tariff = self.leg.start, self.leg.agent.tariff
        # A generator for each step makes a resumed leg draw what a straight one does.
        rng = np.random.default_rng([start.entropy, self.trace.spend.steps])
        turn = Turn(start.settings["tools"], rng, self.toolbox.sandbox.stopping)
        with self.cap.hold(tariff.dearest_call if tariff else 0.0):
            began = time.monotonic()
            call = self.context.respond(turn)
            self.cap.charge(call.spend.dollars or 0.0)
        self.record(call.model_copy(update={"seconds": _since(began)}))
        recent = self.trace.events[-MAX_GARBLED:]
        if isinstance(call, Garbled) and all(isinstance(event, Garbled) for event in recent):
            raise UnstuckError(f"{MAX_GARBLED} responses in a row were unreadable: {call.problem}")

    def execute(self, reply: Reply) -> None:
        began = time.monotonic()
        results, tree = self.toolbox.run_all(reply.calls, self.trace.points[-1].tree)
        self.record(Step(results=tuple(results), tree=tree, seconds=_since(began)))

    def record(self, event: Event) -> None:
        self.ledger.append(event)
        self.trace.add(event)
        self.context.observe(event)
        self.on_event(self.trace)


def _since(began: float) -> float:
    return round(time.monotonic() - began, 3)
