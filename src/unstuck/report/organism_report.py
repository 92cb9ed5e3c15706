"""The sections of the organisms report."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from unstuck.analysis import Estimate, fleets, self_elo, summarise, waiting_times
from unstuck.analysis.summary import FleetSummary
from unstuck.analysis.waits import Waits
from unstuck.bundled import bundled
from unstuck.engine import TaskInfo
from unstuck.errors import unknown
from unstuck.organisms import Organism, StickyBasins, Traps, simulate
from unstuck.organisms.experiments import SWEPT, Experiment, Plan
from unstuck.organisms.forks import Escapes
from unstuck.organisms.state import ARMS
from unstuck.organisms.sticky import longer_run_wins
from unstuck.organisms.traps import single_trap
from unstuck.report import fleet_figures, fleet_findings, organism_figures, organism_findings
from unstuck.report.blocks import Block, bullets, paragraph, stack, table
from unstuck.report.organism_calibration import CalibrationReport
from unstuck.report.organism_figures import Leads
from unstuck.report.words import count, decimal, interval_cell, number, percent

TRIPLINGS = 9


@dataclass
class OrganismReport:
    experiments: Sequence[Experiment]
    plan: Plan
    calibrated: CalibrationReport
    rng: np.random.Generator

    @cached_property
    def summaries(self) -> dict[str, FleetSummary]:
        found = (fleets(each.table)[0] for each in self.experiments)
        return {fleet.system: summarise(fleet, self.rng) for fleet in found}

    @cached_property
    def leads(self) -> dict[str, Estimate]:
        """Reset's over continue, at the plan's fork budget."""
        return {
            each.organism.name: each.escapes.lead("reset", self.plan.fork_budget, self.rng)
            for each in self.experiments
        }

    @cached_property
    def by_basins(self) -> dict[str, dict[str, Leads]]:
        return self._swept({each.organism.name: each.by_basins for each in self.experiments})

    @cached_property
    def longer(self) -> dict[str, pd.DataFrame]:
        sticky = (e.organism for e in self.experiments if isinstance(e.organism, StickyBasins))
        basins = next(sticky, StickyBasins())
        kinds = {"basins all alike": basins.with_basins_apart(0), "basins that differ": basins}
        runs = min(5 * self.plan.runs, 1000)
        return {name: longer_run_wins(o, runs, TRIPLINGS, self.rng) for name, o in kinds.items()}

    def banner(self, of_fleet: Block) -> Block:
        agent = "Model organisms, not language models."
        size = f"Each has {count(self.plan.runs, 'run')} of {self.plan.steps} steps."
        opening = paragraph(agent, size, "The what-if alone rests on a real fleet:", kind="banner")
        return Block(stack([opening, of_fleet]).html, {"agent": agent})

    def answer(self) -> Block:
        headline = organism_findings.reset_against_continue(self.leads, self.plan)
        lines = [
            organism_findings.sizes(self.experiments, self.plan),
            *(
                organism_findings.where_reset_wins(name, leads["reset"])
                for name, leads in self.by_basins.items()
            ),
            organism_findings.regularities(self.summaries),
            organism_findings.schedules(self.experiments),
            organism_findings.longer_runs(self.longer["basins that differ"]),
            *self.calibrated.findings(),
        ]
        return Block(stack([paragraph(headline), bullets(lines)]).html, {"finding": headline})

    def fleets(self) -> Block:
        def row(summary: FleetSummary) -> list[str]:
            early = summary.ranks.agreement[summary.fleet.midway]
            return [
                summary.fleet.system,
                f"{summary.fit.r_squared:.3f}" if summary.fit else "no fit",
                *(interval_cell(each, decimal) for each in (summary.spread_change, early)),
            ]

        summaries = list(self.summaries.values())
        at = f"step {number(summaries[0].fleet.midway)}"
        header = ["", "R²", f"Final spread over that at {at}", f"τ of {at} with the end"]
        names = [each.organism.score_name for each in self.experiments]
        return stack(
            [organism_figures.fleets(summaries, names), table(header, map(row, summaries))]
        )

    def close_up(self, name: str) -> Block:
        """One organism, in the fleet study's own words and figures."""
        known = {each.organism.name: each.organism for each in self.experiments}
        if name not in known:
            raise unknown("organism", name, known)
        summary, info = self.summaries[name], TaskInfo(name, known[name].score_name, minimize=True)
        told = (fleet_findings.plateau, fleet_findings.spread, fleet_findings.ranks)
        return stack(
            [
                paragraph(f"A close-up of {name}.", *(tell(summary, info) for tell in told)),
                *(draw(summary, info) for draw in (fleet_figures.mean, fleet_figures.waits)),
            ]
        )

    def waits(self) -> Block:
        def of(organism: Organism) -> Waits:
            [fleet] = fleets(simulate(organism, self.plan.runs, self.plan.steps, self.rng))
            return waiting_times(fleet, self.rng)

        controls = {
            "one memoryless trap": of(single_trap()),
            "one basin, slowing near its floor": of(Traps().with_basins_apart(0)),
        }
        found = {name: summary.waits for name, summary in self.summaries.items()}
        sentences = organism_findings.controls(*controls.values())
        return stack([organism_figures.waits(found, controls), paragraph(*sentences)])

    def elo(self) -> Block:
        curves = self_elo(pd.concat(each.table for each in self.experiments), rng=self.rng)
        return organism_figures.elo(curves, self.longer)

    def forks(self) -> Block:
        budget = self.plan.fork_budget

        def rows(each: Experiment) -> list[list[str]]:
            found = each.escapes
            gains = (found.mean_gain(arm, budget, self.rng) for arm in ARMS)
            return [
                [
                    f"{each.organism.name}, {count(found.points, 'point')}",
                    "escapes",
                    *(interval_cell(found.chance(arm, budget), percent) for arm in ARMS),
                ],
                ["", "mean gain", *(interval_cell(gain, decimal) for gain in gains)],
            ]

        header = [f"In {budget} steps (95% interval)", "", *ARMS]
        cells = [row for each in self.experiments for row in rows(each)]
        return stack([organism_figures.escapes(self.experiments), table(header, cells)])

    def sweeps(self) -> Block:
        by_stall = self._swept({each.organism.name: each.by_stall for each in self.experiments})
        settings = {"how much basins differ": self.by_basins, "steps without a gain": by_stall}
        blocks = [organism_figures.sweep(leads, name) for name, leads in settings.items() if leads]
        size = f"Each row is {SWEPT * self.plan.runs:,} runs, of which those that stall are forked."
        return stack([*blocks, paragraph(size if blocks else "None of these has such a setting.")])

    def schedules(self) -> Block:
        return organism_figures.schedules(self.experiments)

    def beside_published(self) -> Block:
        rows = []
        for row in pd.read_csv(bundled("data/published/organisms.csv")).itertuples():
            if row.figure == "r_squared":
                fit = self.summaries[row.subject].fit if row.subject in self.summaries else None
                label, ours = f"R², {row.subject}", f"{fit.r_squared:.3f}" if fit else ""
            else:
                label = f"Calibrated chance of escape, {row.subject}"
                found = self.calibrated.what_ifs
                ours = ", ".join(
                    decimal(w.escapes.chance(row.subject, w.budget).value) for w in found
                )
            rows.append([label, ours or "none", f"{row.value:g}"])
        return table(["", "This study", "Published"], rows)

    def method(self) -> Block:
        def settings(organism: Organism) -> str:
            return ", ".join(f"{name} = {value}" for name, value in vars(organism).items())

        rows = [[each.organism.name, settings(each.organism)] for each in self.experiments]
        return table(["Organism", "Settings"], rows)

    def _swept(self, sweeps: dict[str, dict[float, Escapes]]) -> dict[str, dict[str, Leads]]:
        """Leads over continue, by organism and arm."""

        def leads(swept: dict[float, Escapes], arm: str) -> Leads:
            return {
                level: {budget: found.lead(arm, budget, self.rng) for budget in found.budgets}
                for level, found in swept.items()
            }

        return {
            name: {arm: leads(swept, arm) for arm in ("reset", "fresh")}
            for name, swept in sweeps.items()
            if swept
        }
