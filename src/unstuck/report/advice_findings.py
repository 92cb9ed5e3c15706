"""Advice as plain sentences, and as JSON."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from unstuck.analysis import Estimate
from unstuck.analysis.advice import Advice
from unstuck.analysis.bends import LEAST_CHECKPOINTS, LEAST_RUNS, Bend
from unstuck.analysis.splits import split_rule
from unstuck.report.words import (
    count,
    limit_name,
    number,
    p_value,
    percent,
    score,
    short_names,
    with_interval,
)

MOST_NAMED = 8


def headline(advice: Advice) -> str:
    facts = as_json(advice, None)
    best = "none" if facts["best"] is None else f"{facts['best']:.10g}"
    return (
        f"{facts['system']} on {facts['task']}: {count(facts['runs'], 'run')}, "
        f"{count(facts['submissions'], 'submission')} ({facts['failed']:,} failed), best {best}, "
        f"{'lower' if advice.fleet.minimize else 'higher'} is better."
    )


def findings(advice: Advice, budget: float | None) -> list[str]:
    lines = [_plateaus(advice), _floor(advice), run_length(advice), _split(advice, budget)]
    lines += [f"In {unit}: {_bend(bend, unit)}" for unit, bend in advice.in_other_units.items()]
    return [line for line in (*lines, *cautions(advice)) if line]


def run_length(advice: Advice) -> str:
    if advice.bend is None:
        if (lacking := LEAST_RUNS - len(advice.tested.runs)) > 0:
            return (
                "Run length: too few runs to tell. The test needs "
                f"{count(lacking, 'more run')} of this length, and about 8 in all to be sensitive."
            )
        return (
            f"Run length: too short to tell. The test needs {LEAST_CHECKPOINTS} checkpoints with "
            "scores, so runs about four times as long as it takes to get a first score."
        )
    if advice.at_ceiling:
        return "Run length: most runs end tied at the best score. That looks like a ceiling."
    text = _bend(advice.bend, advice.fleet.unit)
    if (compactions := advice.compactions_by_then) is not None:
        text += f" By then the median run has compacted {number(compactions)} times."
    return f"Run length: {text}"


def many_tests(advice: Sequence[Advice]) -> list[str]:
    tested = sum(each.bend is not None for each in advice)
    if tested < 2 or not any(each.run_length for each in advice):
        return []
    return [
        f"Each of {tested} groups was tested at 5%, so about {tested / 20:.2g} would bend "
        "by chance."
    ]


def cautions(advice: Advice) -> list[str]:
    fleet, tested, found = advice.fleet, advice.tested, []
    if advice.dropped_baseline:
        found.append(
            "Every run opens with the same starter's score, which was left out of the test."
        )
    if advice.stopping_bias:
        place, p = advice.stopping_bias
        found.append(
            "Early stopping: runs that ended early were doing "
            f"{'better' if place > 0.5 else 'worse'} "
            f"than those that went on (p = {p_value(p)}), so the longest are not a fair sample."
        )
    if advice.bend and len(tested.runs) < len(fleet.runs):
        found.append(
            f"The test uses only the {len(tested.runs)} runs that reach "
            f"{number(advice.top)} {fleet.unit}."
        )
    if fleet.branches:
        found.append(f"{count(len(fleet.branches), 'fork')} of these runs were left out.")
    return found


def as_json(advice: Advice, budget: float | None) -> dict[str, Any]:
    fleet, fit = advice.fleet, advice.fit
    scores = np.concatenate([part for run in fleet.runs for part in (run.scores, run.late_scores)])
    return {
        "task": fleet.task,
        "system": fleet.system,
        "runs": len(fleet.runs),
        "submissions": len(scores),
        "failed": int(np.isnan(scores).sum()),
        "best": _finite(scores[fleet.merit(scores).argmax()]) if len(scores) else None,
        "direction": "minimize" if fleet.minimize else "maximize",
        "unit": fleet.unit,
        "plateaued": advice.plateaued,
        "floor": _estimate(fit.floor if fit else None),
        "bend": _bend_json(advice.bend),
        "bend_in": {unit: _bend_json(bend) for unit, bend in advice.in_other_units.items()},
        "split": advice.runs_for(budget) if budget else None,
        "splits_beat_one_run": {runs: _estimate(chance) for runs, chance in advice.splits.items()},
        "tested_runs": len(advice.tested.runs),
        "tested_up_to": advice.top,
        "shared_baseline": advice.dropped_baseline,
        "early_stopping": advice.stopping_bias is not None,
        "at_ceiling": advice.at_ceiling,
    }


def _plateaus(advice: Advice) -> str:
    names, runs = short_names(advice.plateaued), count(len(advice.fleet.runs), "run")
    more = f" and {len(names) - MOST_NAMED} more" * (len(names) > MOST_NAMED)
    named = f" ({', '.join(names[:MOST_NAMED])}{more})" * bool(names)
    return f"On a plateau now: {len(names)} of {runs}{named}."


def _floor(advice: Advice) -> str:
    name, floor = limit_name(advice.fleet), advice.fit.floor if advice.fit else None
    if floor is None:
        return (
            f"Fitted {name} of the mean: not identified, as it has not levelled off or is too "
            "short."
        )
    if floor.has_interval and not floor.is_bounded(advice.fleet.geometric):
        return f"Fitted {name} of the mean: about {score(floor.value)}, but its interval is open."
    return f"Fitted {name} of the mean: {with_interval(floor)}."


def _bend(bend: Bend, unit: str) -> str:
    runs, top = int(bend.curve["runs"].iloc[0]), f"{number(bend.curve['cost'].iloc[-1])} {unit}"
    sure = f"p = {p_value(bend.p_value)}, {count(runs, 'run')}"
    if bend.cost:
        where = with_interval(bend.cost, number, unit)
        if bend.verdict == "bends":
            return f"a long run stops beating fresh ones at {where}; {sure}."
        return f"a long run never beats fresh ones, and falls behind them from {where}; {sure}."
    if bend.doubt:
        return f"these runs fall behind fresh ones ({sure}), but {bend.doubt} alone would do that."
    if bend.verdict == "still above":
        return (
            f"at {top}, a long run is still gaining faster than fresh ones would "
            f"({count(runs, 'run')})."
        )
    text = f"up to {top}, no clear sign that a long run falls behind fresh ones ({sure})."
    if bend.runs_needed > runs:
        text += f" About {bend.runs_needed - runs} more runs would show a halving of the rate."
    return text


def _split(advice: Advice, budget: float | None) -> str:
    unit = advice.fleet.unit
    if not advice.run_length:
        return f"Split of {number(budget)} {unit}: nothing here says to split it." if budget else ""
    total = budget or advice.top
    runs = advice.runs_for(total) or 1
    text = f"Split of {number(total)} {unit}: {count(runs, 'run')} of {number(total / runs)}."
    if advice.run_length.has_interval:
        few, many = (split_rule(total, b) for b in (advice.run_length.high, advice.run_length.low))
        text += f" The interval allows {few} to {many}." * (few < many)
    if total == advice.top and runs in advice.splits:
        chance = with_interval(advice.splits[runs], percent, "of the time")
        text += f" In these runs, that beats one long run {chance}."
    return text


def _bend_json(bend: Bend | None) -> dict[str, Any] | None:
    if bend is None:
        return None
    return {
        "verdict": bend.verdict,
        "p_value": bend.p_value,
        "doubt": bend.doubt or None,
        "cost": _estimate(bend.cost),
        "published_rule": {"cost": bend.published_rule.cost, "kind": bend.published_rule.kind},
        "runs_needed": bend.runs_needed,
    }


def _estimate(estimate: Estimate | None) -> dict[str, float | None] | None:
    if estimate is None:
        return None
    return {name: _finite(getattr(estimate, name)) for name in ("value", "low", "high")}


def _finite(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None
