"""The organisms side by side: their fleets, controls, forks and restart schedules."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from unstuck.analysis import Estimate
from unstuck.analysis.elo import SAMPLING_SLOPE
from unstuck.analysis.summary import FleetSummary
from unstuck.analysis.waits import Waits
from unstuck.organisms.experiments import Experiment
from unstuck.organisms.forks import Escapes
from unstuck.organisms.state import ARMS
from unstuck.report.blocks import Block, figure
from unstuck.report.style import (
    BLACK,
    BLUE,
    GREY,
    PALETTE,
    VERMILION,
    as_chance,
    label_axes,
    panels,
    policy_colour,
    shade_interval,
)
from unstuck.report.words import points

Leads = Mapping[float, Mapping[int, Estimate]]  # by a swept setting, and then by fork budget
STEPS = "steps (log)"


def fleets(summaries: Sequence[FleetSummary], score_names: Sequence[str]) -> Block:
    count = len(summaries)
    with panels(count, 3, height=2.2) as (drawn, grid):
        for at, (summary, name) in enumerate(zip(summaries, score_names, strict=True)):
            (mean, width, ranks), curve = grid[at::count], summary.curve
            mean.fill_between(curve["cost"], curve["p10"], curve["p90"], color=GREY, alpha=0.25)
            mean.plot(curve["cost"], curve["mean"], "o", color=BLUE, ms=2.5)
            if summary.fit:
                fitted = summary.fit.predict(curve["cost"])
                label = f"R² = {summary.fit.r_squared:.3f}"
                mean.plot(curve["cost"], fitted, color=VERMILION, label=label)
                mean.legend(loc="upper right")
            _curve(width, curve, "cost", "width", BLUE)
            _estimates(ranks, summary.ranks.agreement, BLUE)
            label_axes(mean, "", name, log_x=True)
            label_axes(width, "", "width of the band" * (at == 0), log_x=True)
            label_axes(ranks, STEPS, "τ with the final ranks" * (at == 0), log_x=True)
            mean.set_title(summary.fleet.system)
            width.set_ylim(bottom=0)
            ranks.set_ylim(-0.25, 1.05)
        return figure(
            drawn,
            "Each organism's mean and log-sigmoid, its spread, and the stability of its ranks.",
            "Top: the mean best so far (lower is better), its log-sigmoid, and the 10–90% band in "
            "grey. Middle: that band's width. Bottom: Kendall's τ between the ranks then and at "
            "the end. Blue shading is the 95% interval.",
        )


def waits(found: Mapping[str, Waits], controls: Mapping[str, Waits]) -> Block:
    every = (*found.values(), *controls.values())
    highest = max(np.nanmax(each.table["further"].to_numpy(), initial=1) for each in every)
    with panels() as (drawn, grid):
        for axes, group, title in zip(
            grid, (found, controls), ("The organisms", "Controls"), strict=True
        ):
            shades = PALETTE if group is found else PALETTE[::-1][1:]
            for shade, (name, each) in zip(shades, group.items(), strict=False):
                _curve(axes, each.table, "waited", "further", shade, name)
            axes.axhline(1, color=BLACK, lw=0.9, ls="--")
            label_axes(
                axes, "steps since the last improvement", "expected further wait", log_y=True
            )
            axes.set_title(title)
            axes.legend(loc="upper left")
            axes.set_ylim(0.5, 4 * highest)
        return figure(
            drawn,
            "The expected further wait against time already waited, for organisms and controls.",
            "As a multiple of the wait just after an improvement, by Kaplan–Meier, with 95% "
            "intervals shaded. With no memory it stays on the dashed line.",
        )


def elo(curves: pd.DataFrame, longer: Mapping[str, pd.DataFrame]) -> Block:
    with panels() as (drawn, (rating, tripled)):
        for shade, (name, curve) in zip(
            PALETTE, curves.groupby("system", sort=False), strict=False
        ):
            _curve(rating, curve, "cost", "elo", shade, str(name))
        ends = curves["cost"].agg(["min", "max"])
        line = curves["elo"].iloc[0] + SAMPLING_SLOPE * np.log10(ends / ends["min"])
        rating.plot(ends, line, "--", color=BLACK, lw=0.9, label="independent sampling")
        label_axes(rating, STEPS, "self-Elo", log_x=True)
        rating.set_title("A run against shorter runs")
        for shade, (name, curve) in zip(PALETTE[::-1][1:], longer.items(), strict=False):
            _curve(tripled, curve, "steps", "wins", shade, name)
        tripled.axhline(0.5, color=BLACK, lw=0.9, ls="--")
        label_axes(tripled, "the shorter run's steps (log)", "the longer run wins", log_x=True)
        tripled.set(title="Sticky basins, with three times the budget", ylim=(0.45, 0.9))
        tripled.yaxis.set_major_formatter(PercentFormatter(1, 0))
        for axes in (rating, tripled):
            axes.legend()
        return figure(
            drawn,
            "Self-Elo against steps, and how often a sticky run of three times the budget wins.",
            "Where a curve on the left is flatter than the dashed line, fresh runs would gain "
            "more. 95% intervals are shaded.",
        )


def escapes(experiments: Sequence[Experiment]) -> Block:
    with panels(len(experiments), height=3) as (drawn, grid):
        for axes, each in zip(grid, experiments, strict=True):
            arms(axes, each.escapes)
            y = "chance of escape" * (axes is grid[0])
            label_axes(axes, "a fork's steps (log)", y, log_x=True)
            axes.set_title(each.organism.name)
            as_chance(axes)
        drawn.legend(*grid[0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
        return figure(
            drawn,
            "The chance that each arm beats the incumbent, against the fork's budget.",
            "Each run is forked at its first stall. 95% intervals are shaded.",
        )


def arms(axes: Axes, found: Escapes, step_cost: float = 1) -> None:
    for arm in ARMS:
        chances = {budget * step_cost: found.chance(arm, budget) for budget in found.budgets}
        _estimates(axes, chances, policy_colour(arm), arm)


def sweep(by_organism: Mapping[str, Mapping[str, Leads]], setting: str) -> Block:
    leads = {f"{name}: {arm}": own[arm] for name, own in by_organism.items() for arm in own}
    with panels(len(leads), height=2.9) as (drawn, grid):
        for axes, (title, rows) in zip(grid, leads.items(), strict=True):
            cells = [list(row.values()) for row in rows.values()]
            values = [[lead.value for lead in row] for row in cells]
            axes.imshow(values, cmap="RdBu_r", vmin=-0.8, vmax=0.8, origin="lower", aspect="auto")
            for (y, x), _ in np.ndenumerate(values):
                lead = cells[y][x]
                clear = lead.low > 0 or lead.high < 0
                text = points(lead.value) if clear else f"({points(lead.value)})"
                shade = "white" if abs(lead.value) > 0.5 else BLACK
                axes.text(x, y, text, ha="center", va="center", size=8.5, color=shade)
            budgets = list(next(iter(rows.values())))
            axes.set_xticks(range(len(budgets)), list(map(str, budgets)))
            axes.set_yticks(range(len(rows)), [f"{level:g}" for level in rows])
            axes.set(title=title, xlabel="a fork's steps", ylabel=setting * (axes is grid[0]))
            axes.grid(False)
        return figure(
            drawn,
            f"Each arm's lead over continuing, by fork budget and by {setting}.",
            "The lead over continue in the chance of escape, in percentage points. Red is a win "
            "and blue a loss. In brackets, the 95% interval includes zero.",
        )


def schedules(experiments: Sequence[Experiment]) -> Block:
    with panels(len(experiments), height=3.2) as (drawn, grid):
        for axes, each in zip(grid, experiments, strict=True):
            for arm, shift in (("reset", -0.13), ("fresh", 0.13)):
                own = {row.name: row.wins for row in each.schedules if row.arm == arm}
                y, shade = np.arange(len(own)) + shift, policy_colour(arm)
                value, low, high = np.array([(e.value, e.low, e.high) for e in own.values()]).T
                axes.hlines(y, low, high, color=shade)
                axes.plot(value, y, "o", color=shade, ms=4, label=arm)
            axes.axvline(0.5, color=BLACK, lw=0.9, ls="--")
            axes.set_yticks(range(len(own)), [name * (axes is grid[0]) for name in own])
            axes.set(title=each.organism.name, xlim=(0, 1), ylim=(len(own) - 0.5, -0.5))
            axes.set_xlabel("beats never restarting")
            axes.xaxis.set_major_formatter(PercentFormatter(1))
        drawn.legend(*grid[0].get_legend_handles_labels(), loc="outside lower center", ncols=2)
        return figure(
            drawn,
            "How often each restart schedule beats never restarting, at one total budget.",
            "A run's result is the best of all its legs. Periods are in steps, ties count half, "
            "and bars are 95% intervals.",
        )


def _curve(axes: Axes, table: pd.DataFrame, x: str, y: str, shade: str, label: str = "") -> None:
    shade_interval(axes, table, x, y, shade)
    axes.plot(table[x], table[y], color=shade, label=label)


def _estimates(axes: Axes, found: Mapping[float, Estimate], shade: str, label: str = "") -> None:
    rows = [(x, each.value, each.low, each.high) for x, each in found.items()]
    _curve(axes, pd.DataFrame(rows, columns=["x", "y", "y_low", "y_high"]), "x", "y", shade, label)
