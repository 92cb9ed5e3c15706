"""What the organisms study does to each organism: a fleet, forks, sweeps and restart schedules."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Self
from zlib import crc32

import numpy as np
import pandas as pd
from pydantic import Field, PositiveInt, model_validator

from unstuck.analysis import Estimate
from unstuck.analysis.elo import resampled
from unstuck.analysis.intervals import MIN_RUNS, REPLICATES, Floats, limits
from unstuck.analysis.tournament import count_wins
from unstuck.errors import UnstuckError
from unstuck.organisms.calibration import Calibration
from unstuck.organisms.forks import Escapes, NoStall, escape_chances
from unstuck.organisms.runs import Trigger, best_scores, simulate, stall_trigger
from unstuck.organisms.state import HasBasins, Organism, check_size
from unstuck.settings import Settings
from unstuck.stagnation import FixedSchedule, LubySchedule

BASINS_APART = (0, 0.5, 1, 2, 4)  # times the organism's own
SCALES = (0.5, 1, 2, 4)  # of the stall
CUT_OFFS = (1 / 16, 1 / 4)  # of a run's budget
LUBY_UNIT = 1 / 16
SWEPT = 3  # a sweep has so many times the runs, since its organisms cost next to nothing
WHAT_IF_RUNS = 500


class Plan(Settings):
    """How much of each organism is run. All but `runs` are in steps."""

    runs: int = Field(default=200, ge=MIN_RUNS, le=10_000)
    steps: int = Field(default=80, ge=16)
    stall: PositiveInt = 10
    fork_budget: PositiveInt = 20

    @model_validator(mode="after")
    def _fits(self) -> Self:
        check_size(SWEPT * self.runs, max(self.steps, *self.fork_budgets))
        if self.stall >= self.steps:
            raise UnstuckError(f"A stall of {self.stall} cannot happen in {self.steps} steps.")
        return self

    @property
    def fork_budgets(self) -> list[int]:
        return budgets_around(self.fork_budget)


@dataclass(frozen=True)
class Schedule:
    name: str
    arm: str
    wins: Estimate  # against a run that never restarts, with ties counting half


@dataclass(frozen=True)
class Experiment:
    organism: Organism
    table: pd.DataFrame  # the fleet that never restarts
    escapes: Escapes
    # Both are empty without `HasBasins`, and leave out settings at which no run stalls.
    by_basins: dict[float, Escapes]
    by_stall: dict[float, Escapes]
    schedules: list[Schedule]


@dataclass(frozen=True)
class WhatIf:
    """Forks of a calibrated trap mixture, if a reset draws a whole new basin."""

    calibration: Calibration
    stall: int  # this and `budget` are in the model's steps
    budget: int
    escapes: Escapes
    refitted: list[Escapes]


def budgets_around(budget: int) -> list[int]:
    return sorted({max(1, round(budget * share)) for share in (0.1, 0.25, 0.5, 1, 2)})


def experiment(organism: Organism, plan: Plan, seed: int) -> Experiment:
    """Its result does not depend on which other organisms are studied."""
    rng = np.random.default_rng([seed, crc32(organism.name.encode())])
    table = simulate(organism, plan.runs, plan.steps, rng)
    escapes = escape_chances(organism, plan.runs, plan.steps, plan.stall, plan.fork_budgets, rng)
    by_basins, by_stall = {}, {}
    if isinstance(organism, HasBasins):
        apart = {times: (organism.with_basins_apart(times), plan.stall) for times in BASINS_APART}
        stalls = {max(1, round(scale * plan.stall)) for scale in SCALES}
        by_basins = _sweep(dict(apart), plan, seed)
        by_stall = _sweep({stall: (organism, stall) for stall in sorted(stalls)}, plan, seed)
    never = table.groupby("run")["score"].min().to_numpy()
    schedules = []
    for name, trigger in _triggers(organism, plan).items():
        for arm in ("reset", "fresh"):
            finals = best_scores(organism, plan.runs, plan.steps, rng, trigger, arm)[:, -1]
            schedules.append(Schedule(name, arm, _wins(finals, never, rng)))
    return Experiment(organism, table, escapes, by_basins, by_stall, schedules)


def what_if(
    calibration: Calibration, stall: float, budget: float, rng: np.random.Generator
) -> WhatIf:
    """`stall` and `budget` are in the fleet's unit of cost."""
    steps, patience, fork = len(calibration.costs), *map(calibration.in_steps, (stall, budget))
    budgets = budgets_around(fork)
    escapes = escape_chances(calibration.traps, 4 * WHAT_IF_RUNS, steps, patience, budgets, rng)
    refitted = []
    for traps in calibration.refits:
        with suppress(NoStall):
            refitted.append(escape_chances(traps, WHAT_IF_RUNS, steps, patience, budgets, rng))
    return WhatIf(calibration, patience, fork, escapes, refitted)


def _sweep(
    settings: dict[float, tuple[Organism, int]], plan: Plan, seed: int
) -> dict[float, Escapes]:
    found = {}
    for level, (organism, stall) in settings.items():
        rng = np.random.default_rng(seed)  # so that two sweeps agree where they cross
        with suppress(NoStall):
            found[level] = escape_chances(
                organism, SWEPT * plan.runs, plan.steps, stall, plan.fork_budgets, rng
            )
    return found


def _triggers(organism: Organism, plan: Plan) -> dict[str, Trigger]:
    periods = [round(share * plan.steps) for share in CUT_OFFS]
    unit = round(LUBY_UNIT * plan.steps)
    triggers: dict[str, Trigger] = {f"every {period}": FixedSchedule(period) for period in periods}
    triggers[f"Luby, unit {unit}"] = LubySchedule(unit)
    return triggers | {f"stall of {plan.stall}": stall_trigger(organism, plan.stall)}


def _wins(ours: Floats, theirs: Floats, rng: np.random.Generator) -> Estimate:
    runs = len(ours)
    first, second = (resampled(runs, REPLICATES, rng) for _ in range(2))
    wins = count_wins(-ours[:, None], first, -theirs[:, None], second)[:, 0, 0] / runs**2
    low, high = limits(wins[1:], runs)
    return Estimate(float(wins[0]), float(low), float(high), runs)
