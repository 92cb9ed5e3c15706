"""The sections of the fleet report, for one fleet or several."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from unstuck.analysis import Estimate, compare_systems
from unstuck.analysis.compare import Comparison
from unstuck.analysis.summary import FleetSummary
from unstuck.bundled import bundled
from unstuck.engine import TaskInfo
from unstuck.report import fleet_figures as figures
from unstuck.report import fleet_findings as findings
from unstuck.report import words
from unstuck.report.blocks import Block, bullets, heading, paragraph, stack, table

Finding = Callable[[FleetSummary, TaskInfo], str]
FINDINGS = (findings.outcome, findings.plateau, findings.spread, findings.ranks, findings.waits)


@dataclass
class FleetReport:
    summaries: Sequence[FleetSummary]
    info: TaskInfo
    rng: np.random.Generator

    def answer(self) -> Block:
        contrasts = [
            sentence
            for group, result in self._comparisons
            for sentence in findings.contrast(result, group[0].fleet.unit)
        ]
        each = self._each(lambda s, info: bullets(finding(s, info) for finding in FINDINGS))
        first = self.summaries[0]
        headline = contrasts[0] if contrasts else findings.outcome(first, self.info)
        blocks = [bullets(contrasts), each] if contrasts else [each]
        return Block(stack(blocks).html, {"finding": headline})

    def trajectories(self) -> Block:
        def section(summary: FleetSummary, info: TaskInfo) -> Block:
            counted = paragraph(findings.coverage(summary, info))
            return stack([figures.trajectories(summary, info), counted])

        return self._each(section)

    def mean(self) -> Block:
        return self._each(figures.mean)

    def spread(self) -> Block:
        return self._each(figures.spread)

    def ranks(self) -> Block:
        return self._each(figures.ranks)

    def waits(self) -> Block:
        return self._each(figures.waits)

    def comparison(self) -> Block:
        if not self._comparisons:
            return paragraph(
                "This study has one system, so there is nothing to compare. Name several models, "
                "separated by commas, or list their settings under the parameter “systems”."
            )
        return stack(self._compared(group, result) for group, result in self._comparisons)

    def beside_published(self, task: str | None) -> Block:
        published = pd.read_csv(bundled("data/published/fleets.csv"), dtype=str)
        published = published[published["task"] == task]
        if published.empty:
            return paragraph("The project holds no published fleet for this task.")
        ours = [self._own_figures(summary) for summary in self.summaries]
        rows = [
            [name, value, *(figures[name] for figures in ours)]
            for name, value in zip(published["figure"], published["value"], strict=True)
        ]
        header = ["", "Published", *["This study"] * len(ours)]
        source = paragraph(
            "The published figures are from “Stuck Agents: Plateaus & Context Resets”.",
            "Where the agent, the instance or the budget differs, compare shapes and not scores.",
        )
        return stack([source, table(header, rows)])

    def _each(self, section: Callable[[FleetSummary, TaskInfo], Block]) -> Block:
        if len(self.summaries) == 1:
            return section(self.summaries[0], self.info)
        return stack(
            stack([heading(f"{s.fleet.system} on {s.fleet.task}"), section(s, self.info)])
            for s in self.summaries
        )

    @cached_property
    def _comparisons(self) -> list[tuple[list[FleetSummary], Comparison]]:
        tasks: dict[str, list[FleetSummary]] = {}
        for summary in self.summaries:
            tasks.setdefault(summary.fleet.task, []).append(summary)
        return [
            (group, compare_systems([summary.fleet for summary in group], self.rng))
            for group in tasks.values()
            if len(group) > 1
        ]

    def _compared(self, group: list[FleetSummary], result: Comparison) -> Block:
        means = [(name, mean.n, words.with_interval(mean)) for name, mean in result.means.items()]
        pairs = [
            (
                f"{pair.first} against {pair.second}",
                words.with_interval(
                    Estimate(pair.wins, pair.wins_low, pair.wins_high, 0), words.percent
                ),
                words.p_value(pair.p_adjusted),
            )
            for pair in result.pairs.itertuples()
        ]
        return stack(
            [
                heading(group[0].fleet.task),
                figures.systems(group, result, self.info),
                table(["System", "Runs with a score", f"Mean {self.info.score_name}"], means),
                table(["Pair", "Chance that the first wins", "p, after Holm's correction"], pairs),
            ]
        )

    def _own_figures(self, summary: FleetSummary) -> dict[str, str]:
        fleet, fit, ranks = summary.fleet, summary.fit, summary.ranks.ranks
        compactions = [len(run.compactions) for run in fleet.runs]
        leader = change = words.TOO_FEW
        if len(ranks) > 1 and fleet.midway in ranks:
            early = ranks[fleet.midway]
            final = ranks.loc[early == early.min()].iloc[:, -1].mean()
            leader = f"{words.number(final)} of {len(ranks)}"
            if (early == early.min()).sum() > 1:
                leader = "no single run led"
            if not np.isfinite(summary.spread_change.value):
                change = "none early on"
        if summary.spread_change.has_interval and np.isfinite(summary.spread_change.value):
            change = f"{words.number(summary.spread_change.value, 2)} times its early share"
        return {
            "Agent": fleet.system,
            "Instance": fleet.task,
            "Runs": str(len(fleet.runs)),
            "Budget of a run": f"{words.number(fleet.horizon)} {fleet.unit}",
            "R² of the log-sigmoid": f"{fit.r_squared:.3f}" if fit else "no fit",
            "Implied limit": (
                f"{words.score(fit.floor.value)} {self.info.score_name}"
                if fit and fit.floor
                else "not identified"
            ),
            "Spread": change,
            "Early leader's final rank": leader,
            "Compactions a run": f"{min(compactions)} to {max(compactions)}"
            if any(compactions)
            else "0",
        }
