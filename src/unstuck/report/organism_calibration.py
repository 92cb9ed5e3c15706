"""The calibrated simulation: how well it matches a fleet, and its what-if beside measured forks."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from unstuck.analysis.intervals import mean_of
from unstuck.engine import TaskInfo
from unstuck.organisms.calibration import Calibration
from unstuck.organisms.experiments import WhatIf
from unstuck.organisms.state import ARMS
from unstuck.report import organism_figures
from unstuck.report.blocks import Block, figure, heading, paragraph, stack, table
from unstuck.report.style import BLACK, VERMILION, as_chance, label_axes, panels, policy_colour
from unstuck.report.words import count, interval_cell, number, percent

MATCHED = {
    "mean": "mean",
    "fall": "gains between checkpoints",
    "spread": "spread",
    "waits": "waits",
}
POOR = 2  # standard errors
ASSUMPTION = (
    "This is a what-if, not a measurement. It assumes that a reset draws a whole new basin, as a "
    "new seed does, and keeps the artifact at no cost. A fleet without forks cannot show that. If "
    "only a share of resets leave their basin, reset's lead over continue, or its lag, shrinks to "
    "that share. No advice is taken from it."
)


@dataclass
class CalibrationReport:
    what_ifs: Sequence[WhatIf]
    notes: Sequence[str]  # why a fleet has none
    measured: pd.DataFrame  # `point, arm, escaped`, for the forks of the one fleet, if any
    info: TaskInfo
    rng: np.random.Generator

    def findings(self) -> list[str]:
        return [*map(self._finding, self.what_ifs), *self.notes]

    def sections(self) -> Block:
        blocks = [paragraph(ASSUMPTION, kind="banner")] if self.what_ifs else []
        for found in self.what_ifs:
            fleet = found.calibration.fleet
            blocks += [
                heading(f"{fleet.system} on {fleet.task}"),
                paragraph(_fit(found.calibration), _verdict(found.calibration)),
                self._figure(found),
                self._chances(found),
            ]
        return stack([*blocks, *map(paragraph, self.notes)])

    def _finding(self, found: WhatIf) -> str:
        fleet = found.calibration.fleet
        chances = (f"{a} {percent(found.escapes.chance(a, found.budget).value)}" for a in ARMS)
        sentence = (
            f"What if a reset redraws the basin? Traps matched to {count(len(fleet.runs), 'run')} "
            f"of {fleet.system} on {fleet.task} give these chances of escape: "
            f"{', '.join(chances)}. {_verdict(found.calibration)}"
        )
        counts = [f"{arm} {self._counted(arm)}" for arm in ARMS if arm in set(self.measured["arm"])]
        return sentence + f" The fork study measured {', '.join(counts)}." * bool(counts)

    def _chances(self, found: WhatIf) -> Block:
        def row(arm: str) -> list[str]:
            others = [each.chance(arm, found.budget).value for each in found.refitted]
            span = f"{percent(min(others))} to {percent(max(others))}" if others else ""
            value = percent(found.escapes.chance(arm, found.budget).value)
            return [arm, value, span, self._measured(arm)]

        unit, step = found.calibration.fleet.unit, found.calibration.step_cost
        opening = (
            f"Runs are forked after {number(found.stall * step)} {unit} with no gain, for "
            f"{number(found.budget * step)} {unit}."
        )
        source = (
            "No forks of this fleet were found. The fork study measures them, on our own runs."
            if self.measured.empty
            else f"The measured forks are at {count(self.measured['point'].nunique(), 'point')}, "
            "which their intervals resample."
        )
        refits = f"Range over {count(len(found.refitted), 'refit')} to resampled runs"
        header = ["Arm", "What-if chance of escape", refits, "Measured (95% interval)"]
        return stack([paragraph(opening, source), table(header, map(row, ARMS))])

    def _counted(self, arm: str) -> str:
        escaped = self.measured.loc[self.measured["arm"] == arm, "escaped"]
        return f"{escaped.sum()} of {len(escaped)}"

    def _measured(self, arm: str) -> str:
        if (rows := self.measured[self.measured["arm"] == arm]).empty:
            return "not run"
        by_point = rows.groupby("point")["escaped"].mean().to_numpy(float)
        chance = mean_of(by_point, self.rng)
        return f"{self._counted(arm)}: {interval_cell(chance, percent)}"

    def _figure(self, found: WhatIf) -> Block:
        calibration, name = found.calibration, self.info.score_name
        fleet, cost = calibration.fleet, f"{calibration.fleet.unit} (log)"
        with panels(2, 2, height=2.9) as (drawn, (mean, spread, waits, forks)):
            for axes, kind in ((mean, "mean"), (spread, "spread"), (waits, "waits")):
                _overlay(axes, calibration, kind)
            label_axes(mean, cost, name, log_x=True, log_y=fleet.geometric)
            label_axes(spread, cost, f"log {name}" if fleet.geometric else name, log_x=True)
            waited = f"{fleet.unit} since the last gain (log)"
            label_axes(waits, waited, "chance of a gain in a step", log_x=True)
            organism_figures.arms(forks, found.escapes, calibration.step_cost)
            for arm, chance in self.measured.groupby("arm")["escaped"].mean().items():
                at, shade = found.budget * calibration.step_cost, policy_colour(str(arm))
                forks.plot(at, chance, "D", color=shade, mec=BLACK, clip_on=False)
            label_axes(forks, f"a fork's {cost}", "chance of escape", log_x=True)
            as_chance(forks)
            mean.set_title("Mean")
            spread.set(title="Standard deviation over runs", ylim=(0, None))
            waits.set(title="Waits", ylim=(0, None))
            forks.set_title("The what-if")
            for axes in (mean, forks):
                axes.legend()
            return figure(
                drawn,
                "The fleet's mean, spread and waits beside the fitted traps', and the what-if.",
                "Bars are two standard errors of the fleet. The what-if's shading is only the "
                "simulation's own error; the table has that of the fit."
                + " Diamonds are the measured forks."
                * (not self.measured.empty),
            )


def _overlay(axes: Axes, calibration: Calibration, kind: str) -> None:
    rows = calibration.match[calibration.match["kind"] == kind]
    seen, room = rows["fleet"].to_numpy(), 2 * rows["error"].to_numpy()
    values = np.array([seen, seen - room, seen + room, rows["model"]])
    x = calibration.costs[rows["step"] - 1]
    if kind == "mean":
        values = calibration.in_scores(values)
    if kind == "waits":
        x, values = rows["step"].to_numpy() * calibration.step_cost, values.clip(0, 1) ** 2
    axes.vlines(x, values[1], values[2], color=BLACK, lw=1)
    axes.plot(x, values[0], "o", color=BLACK, ms=4, label="the fleet")
    axes.plot(x, values[3], color=VERMILION, label="fitted traps")


def _fit(calibration: Calibration) -> str:
    traps, fleet = calibration.traps, calibration.fleet
    reach = np.array([-1, 1]) * traps.floor_spread
    low, high = sorted(calibration.in_scores(traps.floor + reach))
    return (
        f"The fit to {count(len(fleet.runs), 'run')} has two thirds of its basins ending between "
        f"{number(low)} and {number(high)}, with rate {number(traps.rate, 2)}, rate spread "
        f"{number(traps.rate_spread, 2)}, slowing {number(traps.slowing, 2)} and stride "
        f"{number(traps.stride, 2)}. Other parameters may fit as well."
    )


def _verdict(calibration: Calibration) -> str:
    misfits = {name: calibration.misfit(kind) for kind, name in MATCHED.items()}
    if poor := [f"{name} by {miss:.1f}" for name, miss in misfits.items() if miss > POOR]:
        return f"The match is poor. In standard errors, it misses the fleet's {', '.join(poor)}."
    return (
        "It matches the fleet's mean, spread and waits, each to "
        f"{max(misfits.values()):.1f} standard errors or better."
    )
