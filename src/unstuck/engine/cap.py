"""The most that a plan could spend, and the cap that holds while it runs."""

import math
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from unstuck.engine.interfaces import Agent
from unstuck.engine.spend import CREDITS_PER_DOLLAR, Budget, Spend
from unstuck.errors import UnstuckError


def check_unit(agent: Agent, budget: Budget) -> None:
    """Refuse a budget that this agent would never reach."""
    if agent.offline and budget.unit != "steps":
        raise UnstuckError(f"An offline agent spends no {budget.unit}. Count its budget in steps.")
    if budget.unit in ("credits", "dollars") and not (agent.tariff and agent.tariff.dearest_call):
        raise UnstuckError(
            f"{agent.name} has no known price, or is free, so a budget in {budget.unit} would "
            "never run out. Give --price IN,OUT in dollars per million tokens, "
            "or use --unit tokens."
        )


def most_new_dollars(agent: Agent, budget: Budget, spent: Spend | None = None) -> float:
    """The most that a leg can still be billed: what is left, and the call that passes it."""
    spent = spent or Spend()
    if agent.tariff is None or budget.reached(spent):
        return 0.0
    left = budget.amount - spent.cost(budget.unit)
    call = agent.tariff.dearest_call
    step = 2 * call  # a step may need a summary first
    bound = {
        "credits": left / CREDITS_PER_DOLLAR + call,
        "dollars": left + call,
        "tokens": left * agent.tariff.price.dearest / 1e6 + call,
        "steps": math.ceil(left) * step,
    }[budget.unit]
    return min(bound, (budget.max_steps - spent.steps) * step) if budget.max_steps else bound


class SpendCap:
    """New spend across all legs. A call in flight holds its worst case until it is billed."""

    def __init__(self, dollars: float | None) -> None:
        if dollars is not None and not 0 <= dollars < math.inf:
            raise UnstuckError(f"MAX_SPEND must be zero or more dollars, not {dollars}.")
        self.limit = math.inf if dollars is None else dollars
        self.spent = 0.0
        self._held: list[float] = []
        self._changed = threading.Condition()

    @contextmanager
    def hold(self, dollars: float) -> Iterator[None]:
        with self._changed:
            while self.spent + sum(self._held) + dollars > self.limit:
                if not self._held:
                    raise UnstuckError(
                        f"Stopped at the cap of ${self.limit:,.2f}, with ${self.spent:,.2f} spent. "
                        "Run again to go on."
                    )
                self._changed.wait()
            self._held.append(dollars)
        try:
            yield
        finally:
            with self._changed:
                self._held.remove(dollars)
                self._changed.notify_all()

    def charge(self, dollars: float) -> None:
        with self._changed:
            self.spent += dollars
