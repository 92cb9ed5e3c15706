"""Elo against cost, and splits of a budget."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.ticker import PercentFormatter

from unstuck.analysis import Estimate
from unstuck.analysis.bends import Bend
from unstuck.analysis.elo import SAMPLING_SLOPE
from unstuck.report.blocks import Block, figure
from unstuck.report.style import (
    BLACK,
    BLUE,
    GREY,
    PALETTE,
    VERMILION,
    label_axes,
    panels,
    shade_interval,
)


def elo_and_slope(bend: Bend, unit: str) -> Block:
    curve, x = bend.curve, f"{unit} (log)"
    with panels() as (drawn, (elo, slope)):
        shade_interval(elo, curve, "cost", "null", GREY)
        elo.plot(
            curve["cost"], curve["null"], "--", color=BLACK, lw=0.9, label="independent sampling"
        )
        slope.axhline(SAMPLING_SLOPE, ls="--", color=BLACK, lw=0.9)
        for axes, name in ((elo, "elo"), (slope, "slope")):
            shade_interval(axes, curve, "cost", name, BLUE)
            axes.plot(curve["cost"], curve[name], "o-", color=BLUE, ms=4, label="these runs")
            if bend.cost:
                axes.axvline(bend.cost.value, color=VERMILION, lw=1.2, label="fitted bend")
        if bend.cost and bend.cost.has_interval:
            elo.axvspan(bend.cost.low, bend.cost.high, color=VERMILION, alpha=0.08, lw=0)
        label_axes(elo, x, "self-Elo", log_x=True)
        label_axes(slope, x, "Elo per tenfold cost", log_x=True)
        elo.set_title("A run against shorter runs")
        slope.set_title("Local slope, against 400")
        elo.legend(loc="upper left")
        return figure(
            drawn,
            "Self-Elo and its local slope against cost, beside what independent sampling "
            "would give.",
            "Blue shading is the 95% interval. The grey band holds 95% of simulated fleets of this "
            "size that only sample independently. What counts is the slope, and not the height.",
        )


def joint(curves: pd.DataFrame, unit: str) -> Block:
    with panels(1, height=4.2) as (drawn, (axes,)):
        for index, (system, curve) in enumerate(curves.groupby("system", sort=False)):
            shade, dashes = PALETTE[index % len(PALETTE)], "-" if index < len(PALETTE) else "--"
            shade_interval(axes, curve, "cost", "elo", shade)
            axes.plot(curve["cost"], curve["elo"], color=shade, ls=dashes, label=str(system))
        label_axes(axes, f"{unit} (log)", "joint Elo", log_x=True)
        drawn.legend(loc="outside right center")
        return figure(
            drawn,
            "Every system's Elo against cost, on one scale.",
            "All systems play in one tournament, so heights compare. A lead of 400 is "
            "odds of ten to one.",
        )


def splits(chances: Mapping[int, Estimate], total: str) -> Block:
    with panels(1, height=2.8) as (drawn, (axes,)):
        for at, chance in enumerate(chances.values()):
            axes.plot([at, at], [chance.low, chance.high], color=BLUE, lw=2)
            axes.plot(at, chance.value, "o", color=BLUE)
        axes.axhline(0.5, ls="--", color=BLACK, lw=0.9)
        label_axes(axes, f"runs that share {total}", "chance of beating one long run")
        axes.set_xticks(np.arange(len(chances)), list(map(str, chances)))
        axes.set(ylim=(-0.03, 1.03), xlim=(-0.5, len(chances) - 0.5))
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        return figure(
            drawn,
            "The chance that the best of several short runs beats one long run, at one total cost.",
            "The best of several runs, each cut at its share, against another run in "
            "full. Bars are "
            "95% intervals, where there are runs enough.",
        )
