"""A progress bar of spend and best score. It is plain text, for a terminal and Jupyter alike."""

import threading
from typing import Any

from tqdm import tqdm

from unstuck.engine.spend import Unit
from unstuck.engine.trace import Trace

LAYOUT = "{desc} {percentage:3.0f}%|{bar:20}| {n:,.0f}/{total:,.0f} {unit}{postfix} [{elapsed}]"


def make_bar(title: str, total: float, unit: str, quiet: bool) -> "tqdm[Any]":
    return tqdm(
        desc=title,
        total=total,
        unit=unit,
        bar_format=LAYOUT,
        mininterval=1,
        miniters=0,
        delay=0.5,  # stored runs are read faster than that, and need no bar
        disable=quiet,
    )


class Progress:
    def __init__(self, title: str, total: float, unit: Unit, quiet: bool) -> None:
        self._bar = make_bar(title, total, unit, quiet)
        self._unit = unit
        self._counted: dict[str, float] = {}
        self._best: float | None = None
        self._lock = threading.Lock()

    def show(self, trace: Trace, new_dollars: float) -> None:
        with self._lock:
            cost = trace.spend.cost(self._unit)
            added = cost - self._counted.get(trace.run, 0.0)
            self._counted[trace.run] = cost
            if trace.best and trace.beats(trace.best.score, self._best):
                self._best = trace.best.score
            notes = [f"best {self._best:,.6g}"] if self._best is not None else []
            notes += [f"${new_dollars:,.2f} newly spent"] if new_dollars else []
            self._bar.set_postfix_str(", ".join(notes), refresh=False)
            # The last call of a leg passes its budget, and the bar must not pass its end.
            self._bar.update(min(added, self._bar.total - self._bar.n))

    def finish(self) -> None:
        """Legs that are shared, or that stop early, need less than was planned."""
        self._bar.total = self._bar.n or self._bar.total

    def close(self) -> None:
        self._bar.close()
