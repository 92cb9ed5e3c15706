"""The sections of the protocols report."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from unstuck.analysis import Estimate, Fleet, fleets
from unstuck.analysis.curves import chained_mean, mean_at
from unstuck.analysis.paired import paired_contrasts, pairs_needed
from unstuck.engine import Budget, TaskInfo, Trace
from unstuck.report.blocks import Block, bullets, figure, paragraph, stack, table
from unstuck.report.style import label_axes, panels, policy_colour
from unstuck.report.words import (
    SIGNIFICANT,
    TOO_FEW,
    count,
    interval_cell,
    number,
    p_value,
    percent,
    score,
    with_interval,
)


@dataclass(frozen=True)
class ProtocolData:
    info: TaskInfo
    budget: Budget
    strategy: dict[str, object]
    table: pd.DataFrame  # as `protocols.campaign_table` gives it
    meanings: dict[str, str]
    families: dict[str, str]
    pairs: list[tuple[str, str]]  # a protocol and one of its controls
    traces: list[Trace]


@dataclass
class ProtocolReport:
    data: ProtocolData
    rng: np.random.Generator

    @cached_property
    def systems(self) -> dict[str, Fleet]:
        return self._on_clock("cost")

    @cached_property
    def means(self) -> dict[str, Estimate]:
        """Of the best score at the whole budget, best first. Seeds with no score count against."""
        means = {
            name: mean_at(f, self.data.budget.amount, self.rng) for name, f in self.systems.items()
        }
        merits = {name: (m.n, self.systems[name].merit(m.value)) for name, m in means.items()}
        return {name: means[name] for name in sorted(means, key=merits.__getitem__, reverse=True)}

    @cached_property
    def contrasts(self) -> pd.DataFrame:
        data = self.data
        return paired_contrasts(
            list(self.systems.values()), data.pairs, data.budget.amount, self.rng
        )

    def answer(self) -> Block:
        budget, (leader, mean) = self.data.budget, next(iter(self.means.items()))
        headline = f"No protocol got a score within {number(budget.amount)} {budget.unit}."
        if mean.n:
            seeds = count(len(self.systems[leader].runs), "seed")
            headline = (
                f"At a total of {number(budget.amount)} {budget.unit} a seed, {leader} ranks "
                f"first, with a mean of {with_interval(mean, unit=self.data.info.score_name)}; "
                f"{mean.n} of {seeds} got a score."
            )
        return Block(bullets([headline, *self._verdicts()]).html, {"finding": headline})

    def ranking(self) -> Block:
        data = self.data
        ends = (
            data.table[data.table["status"] == "end"].groupby("system")[["spent", "stalls"]].mean()
        )
        rows = [
            [
                name,
                data.meanings[name],
                interval_cell(mean, score),
                mean.n,
                *map(number, ends.loc[name]),
            ]
            for name, mean in self.means.items()
        ]
        header = ["Protocol", "What it does", "Mean best (95% interval)", "Seeds with a score"]
        settings = ", ".join(f"{name} = {value}" for name, value in data.strategy.items())
        return stack(
            [
                self._ranking_figure(),
                table([*header, f"Mean {data.budget.unit} spent", "Mean stalls"], rows),
                paragraph(
                    f"Settings, in which K is branches and N is runs: {settings}.", kind="aside"
                ),
            ]
        )

    def against_controls(self) -> Block:
        rows = [
            [
                row.system,
                row.control,
                interval_cell(row.lead, self._lead),
                f"{row.wins} / {row.ties} / {row.losses}",
                p_value(row.p_adjusted),
            ]
            for row in self.contrasts.itertuples()
        ]
        header = [
            "Protocol",
            "Control",
            "Better by (95% interval)",
            "Seeds won / tied / lost",
            "p, after Holm",
        ]
        return table(header, rows)

    def clocks(self) -> Block:
        data, unit = self.data, self.data.budget.unit
        families = list(dict.fromkeys(data.families.values()))
        clocks = {
            f"total {unit}": self.systems,
            f"{unit} along one lineage": self._on_clock("lineage_cost"),
        }
        with panels(2, len(families), height=2.6) as (drawn, grid):
            for family, left, right in zip(families, grid[::2], grid[1::2], strict=True):
                members = [name for name in data.families if data.families[name] == family]
                names = dict.fromkeys([*(c for n, c in data.pairs if n in members), *members])
                for axes, (label, systems) in zip((left, right), clocks.items(), strict=True):
                    self._draw_means(axes, [systems[name] for name in names])
                    label_axes(axes, label, data.info.score_name if axes is left else "")
                left.set_title(family)
                right.set_ylim(left.get_ylim())
                right.legend(loc="center left", bbox_to_anchor=(1, 0.5))
            return figure(
                drawn,
                "Each protocol's mean best score, against total spend and against one lineage's.",
                "Left, everything is charged. Right, a leg is charged only for itself and its "
                "ancestors, which is nearer to the time that you wait, and flatters wide "
                "protocols. "
                "The first descent runs off the scale.",
            )

    def _on_clock(self, column: str) -> dict[str, Fleet]:
        timed = self.data.table.assign(cost=self.data.table[column])
        return {fleet.system: fleet for fleet in fleets(timed, geometric=self.data.info.geometric)}

    def _verdicts(self) -> list[str]:
        if self.contrasts.empty:
            return []
        seeds = len(next(iter(self.systems.values())).runs)
        if seeds < (needed := pairs_needed(len(self.contrasts))):
            return [f"Whether any differs from its control: {TOO_FEW}. That needs {needed} seeds."]
        groups: dict[str, list[str]] = {
            "Better": [],
            "Worse": [],
            "No clear difference": [],
        }
        for row in self.contrasts.itertuples():
            if row.p_adjusted >= SIGNIFICANT:
                groups["No clear difference"].append(f"{row.system} against {row.control}")
            else:
                groups["Better" if row.wins > row.losses else "Worse"].append(
                    f"{row.system} against {row.control} ({row.wins} seeds won and {row.losses} "
                    f"lost, mean lead {self._lead(row.lead.value)}, p = {p_value(row.p_adjusted)})"
                )
        return [f"{name}: {'; '.join(items) or 'none'}." for name, items in groups.items()]

    def _lead(self, lead: float) -> str:
        if not self.data.info.geometric:
            return number(lead, 2)
        return percent(-np.expm1(-lead) if self.data.info.minimize else np.expm1(lead))

    def _ranking_figure(self) -> Block:
        data = self.data
        with panels(1, height=1 + 0.24 * len(self.means)) as (drawn, (axes,)):
            for row, (name, mean) in enumerate(self.means.items()):
                best = self.systems[name].best_at([data.budget.amount])[:, 0]
                shade = policy_colour(name)
                axes.plot(
                    best, row + np.linspace(-0.25, 0.25, len(best)), ".", color=shade, alpha=0.3
                )
                axes.plot([mean.low, mean.high], [row, row], color=shade, lw=2)
                axes.plot(mean.value, row, "o", color=shade)
            label_axes(
                axes,
                data.info.score_label,
                "",
                log_x=data.info.geometric and next(iter(self.means.values())).n > 0,
            )
            axes.set_yticks(range(len(self.means)), list(self.means))
            axes.invert_yaxis()
            return figure(
                drawn,
                "Each protocol's mean best score at equal total spend, best first.",
                "Means with 95% intervals. Small dots are seeds.",
            )

    def _draw_means(self, axes: Axes, systems: list[Fleet]) -> None:
        tails = []
        for fleet in systems:
            costs = np.linspace(0, fleet.horizon, 161)
            best = fleet.best_at(costs)
            mean = fleet.from_scale(chained_mean(fleet.to_scale(best)))
            mean[np.isnan(best).mean(axis=0) > 0.5] = np.nan
            axes.plot(costs, mean, color=policy_colour(fleet.system), label=fleet.system)
            tails += list(mean[len(costs) // 4 :])
        if np.isfinite(tails).any():
            low, high = np.nanmin(tails), np.nanmax(tails)
            room = 0.15 * (high - low) or 1
            axes.set_ylim(low - room, high + room)
        axes.set_xlim(0, self.data.budget.amount)
