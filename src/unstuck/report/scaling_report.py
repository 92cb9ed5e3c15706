"""The sections of the scaling report, which `unstuck advise --html` shares."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from unstuck.analysis import Estimate
from unstuck.analysis.advice import Advice, pooled_bend
from unstuck.analysis.bends import PRIOR
from unstuck.analysis.elo import rate
from unstuck.bundled import bundled
from unstuck.report import advice_findings, scaling_figures
from unstuck.report.blocks import Block, bullets, heading, paragraph, stack, table
from unstuck.report.words import count, interval_cell, number, p_value, percent

METHOD = (
    "A system at a checkpoint is a player. Every run's best so far there plays every "
    "other run's at "
    "every other checkpoint, and a Bradley–Terry fit gives Elo. Keeping the best of independent "
    "attempts gains 400 for each tenfold cost, so where a run gains less, fresh ones "
    "would do better.",
    "A small fleet's curve is noisy and too flat, so it is tested against 1,000 "
    "simulated fleets of "
    "its own size that only sample, with one statistic for the whole curve. A bend is "
    "claimed below "
    "p = 0.05, for each system and task apart, and placed by a fit of two joined lines. "
    "The test uses "
    "a fixed set of runs, and leaves out a starter's score that they all share.",
    "A run is on a plateau if it has had no gain over the last third of its cost and at least five "
    "attempts, unless a stall was given. Intervals resample whole runs.",
)


@dataclass(frozen=True)
class Trial:
    """A split of `total`, tried on seeds that had no part in choosing it."""

    total: float
    unit: str
    runs: int
    advised: int | None  # None where nothing stood out
    against: dict[int, Estimate | None]  # by the other side's number of runs
    seeds: int


@dataclass
class ScalingReport:
    advice: Sequence[Advice]
    budget: float | None
    notes: Sequence[str]
    rng: np.random.Generator

    def answer(self) -> Block:
        def section(advice: Advice) -> Block:
            lines = bullets(advice_findings.findings(advice, self.budget))
            return stack([paragraph(advice_findings.headline(advice)), lines])

        blocks = [
            *map(section, self.advice),
            *(
                paragraph(note, kind="aside")
                for note in (*self.notes, *advice_findings.many_tests(self.advice))
            ),
        ]
        return Block(stack(blocks).html, {"finding": advice_findings.run_length(self.advice[0])})

    def curves(self) -> Block:
        def section(advice: Advice) -> Block:
            if advice.bend is None:
                return paragraph(advice_findings.run_length(advice))
            bends = {advice.fleet.unit: advice.bend} | advice.in_other_units
            rule = advice.bend.published_rule
            published = paragraph(
                "The published rule, the last local maximum above the line, has no test. It gives",
                f"{number(rule.cost)} {advice.fleet.unit}: “{rule.kind}”.",
            )
            return stack(
                [*(scaling_figures.elo_and_slope(b, unit) for unit, b in bends.items()), published]
            )

        return self._each(section)

    def splits(self) -> Block:
        def section(advice: Advice) -> Block:
            if not advice.splits:
                return paragraph("Too few runs to compare splits: that needs three or more.")
            return scaling_figures.splits(
                advice.splits, f"{number(advice.top)} {advice.fleet.unit}"
            )

        return self._each(section)

    def across(self) -> Block:
        """Systems on one scale for each task, and each system pooled over its tasks."""
        blocks = []
        for (task, unit), group in self._grouped(lambda a: (a.fleet.task, a.fleet.unit)):
            curves = rate([a.tested for a in group], None, PRIOR, self.rng, joint=True)
            blocks += [heading(f"All systems on {task}"), scaling_figures.joint(curves, unit)]
        for (system, unit), group in self._grouped(lambda a: (a.fleet.system, a.fleet.unit)):
            if bend := pooled_bend(group, self.rng):
                verdict = "falls" if bend.cost else "does not clearly fall"
                blocks += [
                    heading(f"{system}, pooled over {count(len(group), 'task')}"),
                    paragraph(
                        f"It {verdict} behind independent sampling (p = {p_value(bend.p_value)}).",
                        bend.doubt and f"Such a fall could come from {bend.doubt} alone.",
                    ),
                    scaling_figures.elo_and_slope(bend, unit),
                ]
        by_unit = self._grouped(lambda a: (a.fleet.unit, ""))
        for (unit, _), group in by_unit:
            systems, tasks = ({getattr(a.fleet, key) for a in group} for key in ("system", "task"))
            # Systems meet only within a task, so without one that has them all no scale is shared.
            most_on_one = max(Counter(a.fleet.task for a in group).values())
            if len(tasks) > 1 and most_on_one == len(systems) > 1:
                curves = rate([a.tested for a in group], None, PRIOR, self.rng, joint=True)
                blocks += [
                    heading("All systems, pooled over tasks"),
                    scaling_figures.joint(curves, unit),
                ]
        return stack(blocks or [paragraph("No two groups of runs can be put on one scale.")])

    def trial(self, trial: Trial | None) -> Block:
        if trial is None:
            return paragraph(
                "There is no trial: these runs came from files, or its own have not ended."
            )
        split = f"{count(trial.runs, 'run')} of {number(trial.total / trial.runs)} {trial.unit}"
        if trial.advised == trial.runs:
            opening = f"The advice was {split}."
        elif trial.advised:
            advised = count(trial.advised, "run")
            opening = f"The advice was {advised}. The nearest split that is tried is {split}."
        else:
            opening = f"The fleet gave no ground for a split, so the mildest, {split}, was tried."
        rows = [
            [
                f"{count(runs, 'run')} of {number(trial.total / runs)} {trial.unit}",
                interval_cell(chance, percent) if chance else "",
                _verdict(chance),
            ]
            for runs, chance in trial.against.items()
        ]
        return stack(
            [
                paragraph(opening, f"It was run on {count(trial.seeds, 'new seed')}."),
                table(["Against", "Chance that the split wins (95% interval)", ""], rows),
            ]
        )

    def beside_published(self) -> Block:
        curves = pd.read_csv(bundled("data/published/inflections.csv"))
        rows = [
            [f"Published: {row.system}", f"{row.tokens:,} tokens", row.note]
            for row in curves.itertuples()
        ]
        rows += [
            [
                f"This study: {a.fleet.system} on {a.fleet.task}",
                f"{number(a.bend.published_rule.cost)} {a.fleet.unit}",
                a.bend.published_rule.kind,
            ]
            for a in self.advice
            if a.bend
        ]
        source = paragraph(
            "The published figures are from “When Agents Slow Down” (arXiv 2609.15309). "
            "There, three",
            "runs that shared 100M tokens beat one run by 264 Elo, an 82% win rate, and "
            "ten runs by 355.",
        )
        return stack([source, table(["", "Last local maximum", ""], rows)])

    def method(self) -> Block:
        return stack(map(paragraph, METHOD))

    def _each(self, section: Callable[[Advice], Block]) -> Block:
        if len(self.advice) == 1:
            return section(self.advice[0])
        return stack(
            stack([heading(f"{a.fleet.system} on {a.fleet.task}"), section(a)]) for a in self.advice
        )

    def _grouped(
        self, key: Callable[[Advice], tuple[str, str]]
    ) -> list[tuple[tuple[str, str], list[Advice]]]:
        groups: dict[tuple[str, str], list[Advice]] = {}
        for advice in self.advice:
            if advice.tested.first_scored <= advice.top:
                groups.setdefault(key(advice), []).append(advice)
        return [(name, group) for name, group in groups.items() if len(group) > 1]


def _verdict(chance: Estimate | None) -> str:
    if chance is None or not chance.has_interval:
        return "too few runs to tell"
    return (
        "the split wins"
        if chance.low > 0.5
        else "the split loses"
        if chance.high < 0.5
        else "no clear difference"
    )
