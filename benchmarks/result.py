"""A measured figure beside its target."""

import time
from dataclasses import dataclass


@dataclass
class Result:
    name: str
    value: float
    detail: str
    at_least: float = float("-inf")
    at_most: float = float("inf")

    @property
    def met(self):
        return self.at_least <= self.value <= self.at_most

    def __str__(self):
        target = f">= {self.at_least:g}" if self.at_least > 0 else f"<= {self.at_most:g}"
        verdict = "ok" if self.met else "MISSED"
        return f"{verdict:6} {self.name}: {self.value:,.2f} (target {target}; {self.detail})"


def seconds(work, repeats=3):
    """The best of a few timings."""
    timings = []
    for _ in range(repeats):
        began = time.perf_counter()
        work()
        timings.append(time.perf_counter() - began)
    return min(timings)
