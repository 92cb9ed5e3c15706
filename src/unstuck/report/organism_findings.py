"""What the organisms show, in sentences computed from their runs."""

from collections.abc import Mapping, Sequence

import pandas as pd

from unstuck.analysis import Estimate
from unstuck.analysis.summary import FleetSummary
from unstuck.analysis.waits import Waits
from unstuck.organisms.experiments import Experiment, Plan
from unstuck.report.organism_figures import Leads
from unstuck.report.words import count, decimal, interval_cell, number, percent, points


def reset_against_continue(leads: Mapping[str, Estimate], plan: Plan) -> str:
    more, less = (f"A reset escapes {how} often than continuing in" for how in ("more", "less"))
    unclear = "Reset and continue do not clearly differ in"
    groups: dict[str, list[str]] = {more: [], less: [], unclear: []}
    for name, lead in leads.items():
        side = more if lead.low > 0 else less if lead.high < 0 else unclear
        interval = f", {points(lead.low)} to {points(lead.high)}" if lead.low < lead.high else ""
        groups[side].append(f"{name} ({points(lead.value)} points{interval})")
    sentences = [f"{side} {_listed(names)}." for side, names in groups.items() if names]
    return (
        f"{' '.join(sentences)} These are forks of {count(plan.fork_budget, 'step')} after a stall "
        f"of {plan.stall}, with 95% intervals."
    )


def regularities(summaries: Mapping[str, FleetSummary]) -> str:
    fits = [f"{s.fit.r_squared:.3f} for {name}" for name, s in summaries.items() if s.fit]
    closing = [name for name, s in summaries.items() if s.spread_change.high < 1]
    rising = [name for name, s in summaries.items() if s.waits.midway[1].low > 1]
    return (
        f"A log-sigmoid fits the mean with an R² of {_listed(fits)}. " * bool(fits)
        + f"The spread clearly narrows in {_listed(closing)}. "
        + f"A long wait predicts a longer one in {_listed(rising)}."
    )


def sizes(experiments: Sequence[Experiment], plan: Plan) -> str:
    def mean(each: Experiment, arm: str) -> str:
        return number(each.escapes.gains_of(arm, plan.fork_budget).mean(), 2)

    pairs = [
        f"{mean(each, 'reset')} against {mean(each, 'continue')} in {each.organism.name}"
        for each in experiments
    ]
    return f"Escapes differ in size. The mean gain of reset against continue is {_listed(pairs)}."


def where_reset_wins(name: str, leads: Leads) -> str:
    cells = [(lead, at, budget) for at, row in leads.items() for budget, lead in row.items()]
    cells.sort(key=lambda cell: cell[0].value)
    worst, best = (
        f"{points(lead.value)} points with forks of {count(budget, 'step')} and basins {at:g} "
        "times as far apart"
        for lead, at, budget in (cells[0], cells[-1])
    )
    return f"Over the sweep of {name}, reset's lead runs from {worst}, to {best}."


def schedules(experiments: Sequence[Experiment]) -> str:
    def wins(each: Experiment, arm: str) -> str:
        chances = [row.wins.value for row in each.schedules if row.arm == arm]
        return f"{min(chances):.0%} to {max(chances):.0%} in {each.organism.name}"

    reset, fresh = (_listed([wins(e, arm) for e in experiments]) for arm in ("reset", "fresh"))
    return (
        f"By schedule, the chance that resets beat never restarting is {reset}. For fresh starts "
        f"it is {fresh}."
    )


def longer_runs(wins: pd.DataFrame) -> str:
    first, last = wins.iloc[0], wins.iloc[-1]
    return (
        f"In sticky basins, a run with three times the budget wins {percent(first['wins'])} of the "
        f"time against one of {count(int(first['steps']), 'step')}, and {percent(last['wins'])} "
        f"({percent(last['wins_low'])} to {percent(last['wins_high'])}) against one of "
        f"{number(last['steps'])}. Independent sampling would win 75% at any budget."
    )


def controls(memoryless: Waits, slowing: Waits) -> list[str]:
    def told(subject: str, waits: Waits) -> str:
        waited, further = waits.midway
        return (
            f"After {number(waited)} steps with no gain, {subject} expects to wait "
            f"{interval_cell(further, decimal)} times as long as just after one."
        )

    lesson = "So a rising wait does not by itself show that basins differ, or that a reset helps."
    return [
        told("one memoryless trap", memoryless),
        told("one basin that slows near its floor", slowing),
        lesson * bool(slowing.midway[1].low > 1),
    ]


def _listed(names: Sequence[str]) -> str:
    if len(names) < 2:
        return names[0] if names else "none of the organisms"
    return f"{', '.join(names[:-1])}, and {names[-1]}"
