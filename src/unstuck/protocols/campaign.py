"""One seed's budget, as a protocol spends it on legs."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from unstuck.engine import Budget, Lab, Leg, Policy, Trace
from unstuck.engine.events import Question, Reply
from unstuck.engine.loop import Trigger
from unstuck.engine.spend import Spend
from unstuck.engine.trace import Attempt
from unstuck.protocols.policies import CONTINUE, gains
from unstuck.protocols.triggers import when_stalled
from unstuck.protocols.wording import say
from unstuck.stagnation import Detector

ONE_STEP = Budget(amount=1, unit="steps")


class NotStored(Exception):
    """A replay has come to the end of what the store holds."""


@dataclass(frozen=True)
class Stretch:
    """A leg, and as much of it as a protocol used."""

    leg: Leg
    trace: Trace

    def fork(self, policy: Policy, **options: object) -> Leg:
        return self.leg.fork(self.trace, policy, **options)  # type: ignore[arg-type]

    def asked(self, question: Question) -> Leg:
        return self.fork(CONTINUE, text=say(question), question=question)

    @property
    def last_words(self) -> str:
        return next((e.text for e in reversed(self.trace.events) if isinstance(e, Reply)), "")


class Campaign:
    """Every leg is charged to the one budget, whether or not its work is kept.

    A campaign that only `replays` drives nothing, and raises `NotStored` where it would have to.
    """

    def __init__(self, lab: Lab, first: Leg, budget: Budget, replays: bool = False) -> None:
        self.lab = lab
        self.first = first
        self.budget = budget
        self.replays = replays
        self.waves: list[list[Trace]] = []  # the legs of a wave run side by side
        self.spend = Spend()
        self.stalls: list[str] = []
        self.is_cut_short = False  # a replay of one that has not ended

    @property
    def traces(self) -> list[Trace]:
        return [trace for wave in self.waves for trace in wave]

    @property
    def best(self) -> Attempt | None:
        return next(reversed(gains(self.traces)), None)

    @property
    def is_over(self) -> bool:
        return self.budget.reached(self.spend) is not None

    @property
    def known_until(self) -> float:
        """The total spend up to which nothing more can happen."""
        if not self.is_cut_short:
            return self.budget.amount
        *done, last = ([trace.spend.cost(self.budget.unit) for trace in w] for w in self.waves)
        return min(self.budget.amount, sum(map(sum, done)) + min(last) * len(last))

    def summary(self) -> str:
        """What happened, and where the best result is."""
        unit, best = self.budget.unit, self.best
        spent = f"{self.spend.cost(unit):,.6g} {unit} in {len(self.traces)} legs"
        lines = [f"seed {self.first.start.seed}: {spent}", *(f"  {stall}" for stall in self.stalls)]
        attempts = [attempt for trace in self.traces for attempt in trace.attempts]
        if not any(attempt.submission.note.strip() for attempt in attempts):
            lines.append("  no submission had a note, so there were no findings to compare")
        if best is None:
            return "\n".join([*lines, "  no score"])
        holder = next(t for t in self.traces if any(attempt is best for attempt in t.attempts))
        return "\n".join([*lines, f"  best {best.score:,.10g}: unstuck checkout {holder.run} DIR"])

    def share(self, legs: int = 1, at_most: float = math.inf) -> Budget | None:
        """An equal part of what is left, or None if that is nothing."""
        whole, spend = self.budget, self.spend
        amount = min(at_most, (whole.amount - spend.cost(whole.unit)) / legs)
        amount = math.floor(amount) if whole.unit == "steps" and legs > 1 else round(amount, 10)
        steps = whole.max_steps and (whole.max_steps - spend.steps) // legs
        seconds = whole.max_seconds and (whole.max_seconds - spend.seconds) / legs
        if any(left is not None and left <= 0 for left in (amount, steps, seconds)):
            return None
        return Budget(amount=amount, unit=whole.unit, max_steps=steps, max_seconds=seconds)

    def race(
        self, legs: Sequence[Leg], budget: Budget, until: Trigger | None = None
    ) -> list[Stretch]:
        """Run legs side by side, each on `budget`."""
        whole = True
        if self.replays:
            recalled = [self.lab.recall(leg, budget, until) for leg in legs]
            traces, whole = [trace for trace, _ in recalled], all(done for _, done in recalled)
        else:
            traces = self.lab.map(lambda leg: self.lab.run(leg, budget, until), legs)
        self.waves.append(traces)
        self.spend = sum((trace.spend for trace in traces), self.spend)
        if not whole:
            raise NotStored
        return list(map(Stretch, legs, traces))

    def until_stall(self, leg: Leg, detector: Detector | None) -> Stretch | None:
        """Run one leg on all that is left. Returns it if it stalled with budget to spare."""
        if (budget := self.share()) is None:
            return None
        incumbent = best.score if (best := self.best) else None
        trigger = detector and when_stalled(detector, budget.unit, incumbent, len(self.stalls))
        [stretch] = self.race([leg], budget, trigger)
        if self.is_over or not trigger or not (stall := trigger(stretch.trace)):
            return None
        self.stalls.append(stall)
        return stretch

    def ask(self, legs: Sequence[Leg]) -> list[Stretch]:
        """Have each answer its question in one step. Empty if the budget cannot cover that."""
        return self.race(legs, ONE_STEP) if self.share(len(legs)) else []
