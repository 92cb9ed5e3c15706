"""The fleet study's figures, each for one fleet."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter

from unstuck.analysis.compare import Comparison
from unstuck.analysis.fleet import Fleet, Run
from unstuck.analysis.summary import FleetSummary
from unstuck.engine import TaskInfo
from unstuck.report import words
from unstuck.report.blocks import Block, figure, paragraph
from unstuck.report.style import (
    BLACK,
    BLUE,
    GREY,
    PALETTE,
    VERMILION,
    colour,
    label_axes,
    panels,
    reference_lines,
    shade_interval,
)

NOTHING_TO_DRAW = paragraph("Too few scores to draw this.")


def trajectories(summary: FleetSummary, info: TaskInfo) -> Block:
    fleet = summary.fleet
    if summary.curve.empty:
        return NOTHING_TO_DRAW
    few = len(fleet.runs) <= len(PALETTE)
    names = words.short_names([run.name for run in fleet.runs])
    with panels(height=4) as (drawn, (linear, log)):
        for axes in (linear, log):
            for index, (run, name) in enumerate(zip(fleet.runs, names, strict=True)):
                style = {"label": name} if few else {"lw": 0.7, "alpha": 0.55}
                _draw_run(axes, run, colour(index, len(fleet.runs)), **style)
            for branch in fleet.branches:
                _draw_run(axes, branch, BLACK, ls="--", lw=0.8)
            reference_lines(axes, info.references)
        label_axes(linear, fleet.unit, info.score_label)
        label_axes(log, f"{fleet.unit} (log)", info.score_name, log_x=True, log_y=fleet.geometric)
        _zoom_on_tail(linear, fleet, info)
        linear.set_title("The long tail, close up")
        log.set_title("The whole climb" if not fleet.minimize else "The whole descent")
        if (entries := log.get_legend_handles_labels())[0]:
            drawn.legend(*entries, loc="outside lower center", ncols=5)
        caption = [
            "Dots are submissions, and lines are each run's best so far.",
            "Ticks along the bottom are failed submissions.",
            "Diamonds are compactions." * any(len(run.compactions) for run in fleet.runs),
            "Hollow points cost more than shown." * any(len(r.late_scores) for r in fleet.runs),
            "Dashed runs share a prefix with another, and are charged for it."
            * bool(fleet.branches),
        ]
        alt = f"Submissions and best so far of {len(fleet.runs)} runs, on linear and log axes."
        return figure(drawn, alt, " ".join(filter(None, caption)))


def mean(summary: FleetSummary, info: TaskInfo) -> Block:
    fleet, curve, fit = summary.fleet, summary.curve, summary.fit
    if len(curve) < 2:
        return NOTHING_TO_DRAW
    cost = curve["cost"]
    with panels(columns=1, height=3.9) as (drawn, (axes,)):
        axes.plot(cost, fleet.best_at(cost).T, color=GREY, lw=0.6, alpha=0.5)
        shade_interval(axes, curve, "cost", "mean", BLUE)
        kind = "geometric mean" if fleet.geometric else "mean"
        axes.plot(cost, curve["mean"], "o", color=BLUE, ms=3.5, label=kind)
        if fit:
            smooth = np.geomspace(cost.min(), cost.max(), 200)
            label = f"log-sigmoid, R² = {fit.r_squared:.3f}"
            axes.plot(smooth, fit.predict(smooth), color=VERMILION, lw=1.8, label=label)
        if fit and fit.floor:
            label = f"implied {words.limit_name(fleet)}: {words.score(fit.floor.value)}"
            axes.axhline(fit.floor.value, color=VERMILION, ls=":", label=label)
        reference_lines(axes, info.references)
        y = info.score_label
        label_axes(axes, f"{fleet.unit} (log)", y, log_x=True, log_y=fleet.geometric)
        axes.legend()
        return figure(
            drawn,
            f"The fleet's {kind} against log cost, with its fitted log-sigmoid.",
            f"The {kind} of the best so far, with its 95% interval shaded. Grey lines are runs.",
        )


def spread(summary: FleetSummary, info: TaskInfo) -> Block:
    fleet, curve = summary.fleet, summary.curve
    if len(curve) < 2 or len(fleet.runs) < 2:
        return NOTHING_TO_DRAW
    cost, x = curve["cost"], f"{fleet.unit} (log)"
    with panels(columns=3, height=3.1) as (drawn, (band, absolute, relative)):
        band.fill_between(cost, curve["p10"], curve["p90"], color=BLUE, alpha=0.25, lw=0)
        band.plot(cost, curve["median"], color=BLUE)
        label_axes(band, x, info.score_name, log_x=True, log_y=fleet.geometric)
        band.set_title("Median and 10–90% band")
        for axes, name, title, y in (
            (absolute, "width", "Its width", info.score_name),
            (relative, "relative_width", "Its relative width", "share of the median"),
        ):
            shade_interval(axes, curve, "cost", name, VERMILION)
            axes.plot(cost, curve[name], color=VERMILION)
            label_axes(axes, x, y, log_x=True)
            axes.set(title=title, ylim=(0, 1.5 * curve[name].max() if curve[name].max() > 0 else 1))
        relative.yaxis.set_major_formatter(PercentFormatter(1))
        return figure(
            drawn,
            "The band between the 10th and 90th percentiles of the runs, and its width.",
            "Runs that converge on one answer close the band. Widths have 95% intervals shaded.",
        )


def ranks(summary: FleetSummary, info: TaskInfo) -> Block:
    fleet, history = summary.fleet, summary.ranks
    if min(history.ranks.shape) < 2:
        return NOTHING_TO_DRAW
    costs, x = list(history.agreement), f"{fleet.unit} (log)"
    order = [run.name for run in fleet.runs]
    with panels() as (drawn, (places, agreement)):
        for name, row in history.ranks.iterrows():
            shade = colour(order.index(str(name)), len(order))
            style = (
                {"marker": "o", "ms": 4}
                if len(order) <= len(PALETTE)
                else {"lw": 0.7, "alpha": 0.5}
            )
            places.plot(costs, row, color=shade, **style)
        label_axes(places, x, "rank (1 is best)", log_x=True)
        places.yaxis.set_major_locator(MaxNLocator(integer=True))
        places.invert_yaxis()
        places.set_title("Each run's rank")
        value, low, high = zip(
            *((t.value, t.low, t.high) for t in history.agreement.values()), strict=True
        )
        agreement.fill_between(costs, low, high, color=BLUE, alpha=0.15, lw=0)
        agreement.plot(costs, value, "o-", color=BLUE, ms=4)
        agreement.axhline(0, color=BLACK, lw=0.8)
        label_axes(agreement, x, "Kendall's τ", log_x=True)
        agreement.set(
            ylim=(-1.05, 1.05), xlim=places.get_xlim(), title="Agreement with the final ranks"
        )
        return figure(
            drawn,
            "Each run's rank at checkpoints, and how well those agree with the final ranks.",
            "Tied runs share a rank, and a run with no score yet ranks last. A τ of 1 means that "
            "the order is settled, and 0 that it says nothing. The 95% interval is shaded.",
        )


def waits(summary: FleetSummary, info: TaskInfo) -> Block:
    unit, table = summary.fleet.unit, summary.waits.table
    if len(table) < 2:
        return paragraph("Too few improvements to draw their waiting times.")
    waited, x = table["waited"], f"{unit} since the last improvement"
    with panels() as (drawn, (hazard, further)):
        for axes, name in ((hazard, "hazard"), (further, "further")):
            shade_interval(axes, table, "waited", name, BLUE)
            axes.plot(waited, table[name], "o-", color=BLUE, ms=4)
        further.axhline(1, color=BLACK, lw=0.9, ls="--", label="one memoryless trap")
        further.legend(loc="upper left")
        label_axes(hazard, x, f"improvements per {unit.removesuffix('s')}")
        label_axes(further, x, "times the wait after an improvement")
        hazard.set(title="Rate of improvement", ylim=(0, None))
        further.set(title="Expected further wait", ylim=(0, 2 * table["further"].max()))
        return figure(
            drawn,
            "The rate of improvement and the expected further wait, against time already waited.",
            "Kaplan–Meier estimates over all runs, with 95% intervals shaded.",
        )


def systems(summaries: list[FleetSummary], result: Comparison, info: TaskInfo) -> Block:
    first = summaries[0].fleet
    if all(summary.curve.empty for summary in summaries):
        return NOTHING_TO_DRAW
    with panels(height=3.8) as (drawn, (means, finals)):
        for index, summary in enumerate(summaries):
            fleet, curve, shade = summary.fleet, summary.curve, PALETTE[index % len(PALETTE)]
            dashes = "-" if index < len(PALETTE) else "--"
            shade_interval(means, curve, "cost", "mean", shade)
            means.plot(
                curve["cost"],
                curve["mean"],
                color=shade,
                ls=dashes,
                label=f"{index + 1}. {fleet.system}",
            )
            best = fleet.best_at([result.cost])[:, 0]
            finals.plot(
                index + 1 + np.linspace(-0.15, 0.15, len(best)), best, "o", color=shade, ms=4
            )
        y = info.score_label
        label_axes(means, f"{first.unit} (log)", y, log_x=True, log_y=first.geometric)
        label_axes(finals, "system", info.score_name, log_y=first.geometric)
        means.set_title("Fleet means")
        finals.set_title(f"Each run's best at {words.number(result.cost)} {first.unit}")
        finals.set(xticks=range(1, len(summaries) + 1), xlim=(0.5, len(summaries) + 0.5))
        drawn.legend(loc="outside lower center", ncols=2)
        return figure(
            drawn,
            "Each system's mean against cost, and each run's best score at one common cost.",
            "Means have 95% intervals shaded.",
        )


def _draw_run(axes: Axes, run: Run, shade: str, **style: object) -> None:
    shift = run.prefix or 0.0
    costs = np.append(run.costs, run.end)
    axes.step(costs + shift, run.best_at(costs), where="post", color=shade, **style)  # type: ignore[arg-type]
    axes.plot(run.costs + shift, run.scores, ".", color=shade, ms=4.5, alpha=0.45, mew=0)
    failed = run.costs[np.isnan(run.scores)] + shift
    floor = axes.get_xaxis_transform()
    axes.plot(failed, np.full(len(failed), 0.015), "|", color=shade, ms=5, transform=floor)
    axes.plot(run.compactions + shift, run.best_at(run.compactions), "d", color=shade, ms=4)
    late = np.full(len(run.late_scores), run.end + shift)
    axes.plot(late, run.late_scores, "o", mec=shade, mfc="none", ms=5)


def _zoom_on_tail(axes: Axes, fleet: Fleet, info: TaskInfo) -> None:
    """Show the scores of the second half of the runs, which the first steps would flatten."""
    shown = [*fleet.best_at([fleet.horizon / 2, fleet.horizon]).flat]
    shown += [score for run in fleet.runs for score in (*run.best[-1:], *run.late_scores)]
    low, high = np.nanmin(shown), np.nanmax(shown)
    room = 0.1 * (high - low) or 0.05 * abs(high) or 1
    near = [line for line in info.references.values() if low - 5 * room < line < high + 5 * room]
    axes.set_ylim(min([low, *near]) - room, max([high, *near]) + room)
