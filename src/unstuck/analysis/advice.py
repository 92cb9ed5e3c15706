"""All that can be said of how long a system's runs on a task should be."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from unstuck.analysis import guards
from unstuck.analysis.bends import LEAST_CHECKPOINTS, LEAST_RUNS, LEVEL, Bend, find_bend
from unstuck.analysis.elo import grid
from unstuck.analysis.fleet import Fleet, Run, fleets, spans_ratios
from unstuck.analysis.intervals import Estimate
from unstuck.analysis.sigmoid import SigmoidFit, fit_log_sigmoid
from unstuck.analysis.splits import compare_splits, split_rule
from unstuck.errors import UnstuckError

PLATEAU_SHARE = 1 / 3  # of a run's cost with no gain
PLATEAU_ATTEMPTS = 5
SPLITS = (2, 3, 4, 6, 10)


@dataclass(frozen=True)
class Advice:
    fleet: Fleet
    plateaued: list[str]
    fit: SigmoidFit | None
    dropped_baseline: bool
    stopping_bias: tuple[float, float] | None  # only where it stands out; see `guards`
    tested: Fleet  # the fixed set of runs on which the bend is tested
    top: float  # a cost that they all reach
    at_ceiling: bool
    bend: Bend | None  # None with too few runs or checkpoints
    in_other_units: dict[str, Bend]
    splits: dict[int, Estimate]  # the chance that so many runs beat one, at a total of `top`

    @property
    def run_length(self) -> Estimate | None:
        """Where to end a run, if that stands out."""
        return self.bend.cost if self.bend else None

    def runs_for(self, budget: float) -> int | None:
        return split_rule(budget, self.run_length.value) if self.run_length else None

    @property
    def compactions_by_then(self) -> float | None:
        if not self.run_length or not any(len(run.compactions) for run in self.fleet.runs):
            return None
        return float(
            np.median([np.sum(r.compactions <= self.run_length.value) for r in self.tested.runs])
        )


def advise(
    table: pd.DataFrame,
    *,
    minimize: bool | None = None,
    baseline: bool | None = None,
    stall: float | None = None,
    seed: int = 0,
) -> list[Advice]:
    """Advice for each task and system. Each has a generator of its own, so none affects another.

    `baseline` says whether each run's first row is a starter's score; by default it is detected.
    `stall` is the cost with no gain that makes a plateau; by default, a third of the run's.
    """
    if stall is not None and not stall > 0:
        raise UnstuckError(f"The stall must be above zero, not {stall}.")
    found = []
    for _, rows in table.groupby("task", sort=False, dropna=False):
        groups = fleets(rows, minimize=minimize, geometric=spans_ratios(rows))
        others = list(_in_other_units(rows, minimize))
        for fleet in groups:
            shared = guards.shares_baseline(groups) or guards.shares_baseline([fleet])
            twins = [f for f in others if f.system == fleet.system and f.unit != fleet.unit]
            drop = shared if baseline is None else baseline
            found.append(_advise(fleet, twins, drop, stall, np.random.default_rng(seed)))
    return found


def pooled_bend(advice: Sequence[Advice], rng: np.random.Generator) -> Bend | None:
    """One system over several tasks, on the costs that they all cover. It predicts no one task."""
    pooled = [each for each in advice if len(each.tested.runs) >= 2]
    groups = [each.tested for each in pooled]
    costs = grid(groups, min(each.top for each in advice)) if len(groups) > 1 else np.empty(0)
    costs = costs[costs >= np.median([fleet.first_scored for fleet in groups] or [0])]
    if len(costs) < LEAST_CHECKPOINTS:
        return None
    bend = find_bend(groups, costs, rng)
    for each in pooled:
        bend = _guarded(bend, each.stopping_bias, guards.at_ceiling(each.tested, costs[-1]))
    return bend


def _guarded(bend: Bend, bias: tuple[float, float] | None, at_ceiling: bool) -> Bend:
    """Withhold a verdict that something other than the runs' pace would explain."""
    better_stopped, worse_stopped = (bias[0] > 0.5, bias[0] < 0.5) if bias else (False, False)
    # If the better runs stopped, those that went on are the ones that gained late.
    if bend.verdict == "still above" and better_stopped:
        return replace(bend, verdict="unclear")
    # If the worse ones did, those that went on were lucky early, and that luck runs out.
    if bend.cost and (at_ceiling or worse_stopped):
        doubt = "a ceiling" if at_ceiling else "stopping the worse runs early"
        return replace(bend, verdict="unclear", cost=None, doubt=doubt)
    return bend


def _advise(
    fleet: Fleet,
    twins: list[Fleet],
    drop_baseline: bool,
    stall: float | None,
    rng: np.random.Generator,
) -> Advice:
    def prepared(whole: Fleet) -> tuple[Fleet, float]:
        return guards.fixed_set(guards.without_baseline(whole) if drop_baseline else whole)

    def bend_of(tested: Fleet, top: float) -> Bend | None:
        costs = grid([tested], top)
        if len(tested.runs) < LEAST_RUNS or len(costs) < LEAST_CHECKPOINTS:
            return None
        return _guarded(find_bend([tested], costs, rng), bias, guards.at_ceiling(tested, top))

    tested, top = prepared(fleet)
    bias = guards.stopping_bias(fleet)
    bias = bias if bias and bias[1] < LEVEL else None
    splits = {runs: compare_splits(tested, top, runs, 1, rng) for runs in SPLITS}
    return Advice(
        fleet=fleet,
        plateaued=[run.name for run in fleet.runs if _on_plateau(run, stall)],
        fit=fit_log_sigmoid(fleet, rng),
        dropped_baseline=drop_baseline,
        stopping_bias=bias,
        tested=tested,
        top=top,
        at_ceiling=guards.at_ceiling(tested, top),
        bend=bend_of(tested, top),
        in_other_units={twin.unit: bend for twin in twins if (bend := bend_of(*prepared(twin)))},
        splits={runs: chance for runs, chance in splits.items() if chance},
    )


def _on_plateau(run: Run, stall: float | None) -> bool:
    last_gain = np.max(run.improvements, initial=0)
    if stall:
        return bool(run.end - last_gain >= stall)
    idle = np.sum(run.costs > last_gain)
    return bool(run.end - last_gain >= PLATEAU_SHARE * run.end and idle >= PLATEAU_ATTEMPTS)


def _in_other_units(rows: pd.DataFrame, minimize: bool | None) -> Iterator[Fleet]:
    """Caching makes tokens and dollars grow differently, so each gets its own answer."""
    if not {"tokens", "credits"} <= set(rows):
        return
    for _, own in rows.groupby("system", sort=False):
        if own[["tokens", "credits"]].notna().all(axis=None) and own["credits"].max() > 0:
            in_money = "unit" in own and own["unit"].eq("credits").any()
            clocks = {"tokens": own["tokens"]} | (
                {} if in_money else {"dollars": own["credits"] / 100}
            )
            for unit, costs in clocks.items():
                yield from fleets(own.assign(cost=costs, unit=unit), minimize=minimize)
