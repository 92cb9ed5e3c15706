"""A tidy table as fleets of runs, each run a step function of cost."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from unstuck.analysis.intervals import Floats
from unstuck.errors import UnstuckError

REQUIRED = ("task", "system", "run", "cost", "score")
NOT_ATTEMPTS = ("end", "compaction", "error")  # an error is the harness's fault, not an attempt's


@dataclass(frozen=True)
class Run:
    name: str
    costs: Floats  # of each attempt, rising
    scores: Floats  # NaN where the attempt failed
    best: Floats  # the best so far after each attempt; NaN before the first score
    end: float  # the last known cost
    late_scores: Floats  # outcomes whose cost is only known to be beyond `end`
    compactions: Floats
    errors: int
    prefix: float | None  # the cost that it shares with a parent; None for an independent seed

    def best_at(self, costs: ArrayLike) -> Floats:
        """NaN before the first score, and after the run's end."""
        costs = np.asarray(costs, float)
        best = np.concatenate([[np.nan], self.best])[np.searchsorted(self.costs, costs, "right")]
        return np.where(costs <= self.end, best, np.nan)

    @property
    def improvements(self) -> Floats:
        """The costs at which the best changed, the first score included."""
        changed = self.best != np.concatenate([[np.nan], self.best[:-1]])
        return np.unique(self.costs[changed & ~np.isnan(self.best)])


@dataclass(frozen=True)
class Fleet:
    """One system's runs on one task. Statistics use `runs`; `branches` share a prefix."""

    task: str
    system: str
    unit: str
    minimize: bool
    geometric: bool
    runs: tuple[Run, ...]
    branches: tuple[Run, ...] = ()

    def best_at(self, costs: ArrayLike) -> Floats:
        """Runs down, costs across."""
        return np.array([run.best_at(costs) for run in self.runs]).reshape(len(self.runs), -1)

    @cached_property
    def horizon(self) -> float:
        """The greatest cost that at least half of the runs reach."""
        return sorted(run.end for run in self.runs)[len(self.runs) // 2]

    @cached_property
    def milestones(self) -> Floats:
        """A few checkpoints, at which runs are ranked."""
        return self.checkpoints(9)

    @property
    def midway(self) -> float:
        """The checkpoint half way along the curve in log cost, which stands for "early"."""
        return float(self.checkpoints(3)[-2:][0]) if len(self.milestones) else np.nan

    def reaching(self, cost: float) -> "Fleet":
        return replace(self, runs=tuple(run for run in self.runs if run.end >= cost))

    def checkpoints(self, count: int) -> Floats:
        """Even in log cost, from where half of the runs have a score to the horizon."""
        firsts = sorted(np.min(run.improvements, initial=np.inf) for run in self.runs)
        costs = np.concatenate([run.costs for run in self.runs])
        first = max(firsts[(len(firsts) - 1) // 2], np.min(costs[costs > 0], initial=np.inf))
        if first > self.horizon:
            return np.empty(0)
        grid = np.geomspace(first, self.horizon, count)
        if np.all(costs % 1 == 0):
            grid[:-1] = grid[:-1].round().clip(max=self.horizon)
        return np.unique(grid)

    def to_scale(self, scores: ArrayLike) -> Floats:
        """The scale on which scores are averaged."""
        return np.log(scores) if self.geometric else np.asarray(scores, float)

    def from_scale(self, values: ArrayLike) -> Floats:
        with np.errstate(over="ignore"):
            return np.exp(values) if self.geometric else np.asarray(values, float)

    def merit(self, scores: ArrayLike) -> Floats:
        """Scores turned so that higher is better, with no score the worst of all."""
        signed = np.asarray(scores, float) * (-1 if self.minimize else 1)
        return np.where(np.isnan(signed), -np.inf, signed)


def fleets(
    table: pd.DataFrame, *, minimize: bool | None = None, geometric: bool = False
) -> list[Fleet]:
    """A fleet for each task and system. The direction comes from `minimize`, or else the table."""
    if missing := [column for column in REQUIRED if column not in table]:
        raise UnstuckError(f"The table has no column named {missing[0]!r}.")
    if geometric and (table["score"] <= 0).any():
        raise UnstuckError("A geometric mean needs scores above zero.")
    found = []
    for (task, system), rows in table.groupby(["task", "system"], sort=False, dropna=False):
        lower = minimize
        if lower is None and (direction := _only(rows, "direction")):
            lower = direction == "minimize"
        if lower is None:
            raise UnstuckError(f"Say whether lower scores are better on {task}: set minimize.")
        groups = rows.groupby("run", sort=False, dropna=False)
        runs = [_run(str(name), run_rows, lower) for name, run_rows in groups]
        seeds = tuple(run for run in runs if run.prefix is None)
        branches = tuple(run for run in runs if run.prefix is not None)
        if seeds:
            unit = _only(rows, "unit") or "cost"
            found.append(Fleet(str(task), str(system), unit, lower, geometric, seeds, branches))
    if not found:
        raise UnstuckError("The table has no independent runs.")
    return found


def _only(rows: pd.DataFrame, column: str) -> str | None:
    values = rows[column].dropna().unique() if column in rows else []
    if len(values) > 1:
        raise UnstuckError(f"One fleet has more than one {column}: {', '.join(map(str, values))}.")
    return str(values[0]) if len(values) else None


def _run(name: str, rows: pd.DataFrame, minimize: bool) -> Run:
    order = np.argsort(rows["cost"].to_numpy(float), kind="stable")
    costs, scores = (rows[column].to_numpy(float)[order] for column in ("cost", "score"))
    status = rows["status"].to_numpy(object)[order] if "status" in rows else np.full(len(rows), "")
    scores = np.where(np.isfinite(scores) & (status != "rejected"), scores, np.nan)
    known = ~np.isnan(costs)
    attempt = np.all([status != other for other in NOT_ATTEMPTS], axis=0)
    prefix = None
    if "parent" in rows and rows["parent"].notna().any():
        prefix = float(rows["prefix_cost"].max()) if "prefix_cost" in rows else 0.0
    return Run(
        name=name,
        costs=costs[attempt & known],
        scores=scores[attempt & known],
        best=(np.fmin if minimize else np.fmax).accumulate(scores[attempt & known]),
        end=float(np.max(costs[known], initial=0)),
        late_scores=scores[attempt & ~known & ~np.isnan(scores)],
        compactions=costs[status == "compaction"],
        errors=int(np.sum(status == "error")),
        prefix=prefix,
    )
