"""The sections of the restart report."""

from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np
import pandas as pd

from unstuck.analysis import fisher_exact, mcnemar
from unstuck.analysis.intervals import MIN_RUNS
from unstuck.analysis.paired import pairs_needed
from unstuck.analysis.solves import SCOPES, policy_pairs, restart_use, solve_rates, solved_by_round
from unstuck.bundled import bundled
from unstuck.engine import Budget, Trace
from unstuck.report.blocks import Block, bullets, figure, heading, paragraph, stack, table
from unstuck.report.style import as_chance, label_axes, panels, policy_colour
from unstuck.report.words import SIGNIFICANT, count, interval_cell, number, p_value, percent, points


@dataclass(frozen=True)
class RestartData:
    cells: pd.DataFrame  # as `analysis.solves` describes it
    rounds: int
    cap: Budget
    pilot: bool
    left_out: dict[str, str]  # features, and why
    checks: dict[str, list[str]]  # the audit's, each with what it found wrong
    traces: list[Trace]


@dataclass
class RestartReport:
    data: RestartData
    rng: np.random.Generator

    @cached_property
    def rates(self) -> pd.DataFrame:
        return solve_rates(self.data.cells)

    @cached_property
    def pairs(self) -> pd.DataFrame:
        return policy_pairs(self.data.cells, self.rng)

    @property
    def tiers(self) -> list[str]:
        return list(self.data.cells["system"].unique())

    def answer(self) -> Block:
        data, cells = self.data, self.data.cells
        size = (
            f"{'A pilot of ' * data.pilot}{count(cells['feature'].nunique(), 'feature')} and "
            f"{count(cells['seed'].nunique(), 'seed')}, with up to "
            f"{count(data.rounds, 'round')} of at "
            f"most {number(data.cap.amount)} {data.cap.unit}."
        )
        verdicts = [self._verdict(tier) for tier in self.tiers]
        summary = {"finding": verdicts[-1]}
        if any(data.checks.values()):
            summary["unfinished"] = "The audit failed, so do not rely on these rates."
        return Block(bullets([summary.get("unfinished", ""), *verdicts, size]).html, summary)

    def solved(self) -> Block:
        rows = [
            [policy, *(_range(self.rates.loc[tier, policy]) for tier in self.tiers)]
            for policy in self.data.cells["policy"].unique()
        ]
        return stack([table(["Policy", *self.tiers], rows), self._by_round()])

    def costs(self) -> Block:
        unit = self.data.cap.unit
        rows = [
            [
                *row.Index,
                f"{row.failed:.0f} of {row.cells:.0f}",
                f"{row.plateaus:.0f} of {row.failed:.0f}",
                f"{row.errors:.0f}",
                *map(number, (row.cost_per_solve, row.cost_of_failure)),
            ]
            for row in self.rates.itertuples()
        ]
        header = ["Tier", "Policy", "Failed", "Plateaus", "Harness errors"]
        return table(
            [*header, f"{unit.capitalize()} a solve", f"{unit.capitalize()} a failure"], rows
        )

    def tests(self) -> Block:
        if self.pairs.empty:
            return paragraph("There is one policy, so nothing to compare.")
        header = ["First", "Second", "Only first – only second", "Lead in points (95% interval)"]
        blocks = []
        for tier, pairs in self.pairs.groupby("system", sort=False):
            rows = [
                [
                    *(pair.first, pair.second, f"{pair.wins}–{pair.losses}"),
                    interval_cell(pair.difference, points),
                    *(p_value(pair.p_value), p_value(pair.p_adjusted), pair.unpaired),
                ]
                for pair in pairs.itertuples()
            ]
            blocks += [heading(str(tier)), table([*header, "p", "After Holm", "Unpaired"], rows)]
        return stack(blocks)

    def restarts(self) -> Block:
        use = restart_use(self.data.cells)
        if use.empty or not use["runs"].any():
            return paragraph("No run used the restart tool.")
        rows = [
            [
                row.Index,
                " / ".join(str(getattr(row, scope)) for scope in SCOPES),
                f"{row.solved} of {row.runs}",
                f"{row.other_solved} of {row.other_runs} (p = {p_value(row.own_p)})",
                f"{row.iterate_solved} of {row.matched} (p = {p_value(row.matched_p)})",
            ]
            for row in use.itertuples()
        ]
        between = [
            f"Between {a.Index} and {b.Index}, Fisher's p for the runs with a restart is "
            f"{p_value(fisher_exact([[r.solved, r.runs - r.solved] for r in (a, b)]).p_value)}."
            for a, b in combinations(use.itertuples(), 2)
        ]
        header = ["Tier", "Restarts: file / directory / all", "Solved, with a restart"]
        header += ["Solved, with none", "The same runs under iterate"]
        return stack([table(header, rows), paragraph(*between)])

    def audit(self) -> Block:
        rows = [
            [
                name,
                f"failed: {count(len(found), 'problem')}, such as {found[0]}"
                if found
                else "passed",
            ]
            for name, found in self.data.checks.items()
        ]
        blocks = [table(["Check", "Result"], rows)]
        if self.data.left_out:
            blocks.append(
                table(["Left out before the grid began", "Why"], self.data.left_out.items())
            )
        return stack(blocks)

    def published(self) -> Block:
        rates = pd.read_csv(bundled("data/published/restart-rates.csv"))
        rows = []
        for row in pd.read_csv(bundled("data/published/restart-tests.csv")).itertuples():
            if row.test == "mcnemar":
                counts, test = f"{row.a}–{row.b}", mcnemar(row.a, row.b)
            else:
                counts = f"{row.a} of {row.a + row.b} against {row.c:.0f} of {row.c + row.d:.0f}"
                test = fisher_exact([[row.a, row.b], [int(row.c), int(row.d)]])
            rows.append([row.comparison, counts, f"{test.p_value:.3g}"])
        return stack(
            [
                table(["Published solve rates", *rates.columns[1:]], rates.itertuples(index=False)),
                table(["Comparison", "Published counts", "p, computed here"], rows),
            ]
        )

    def _verdict(self, tier: str) -> str:
        rates = self.rates.loc[tier, "mean"].sort_values(ascending=False, kind="stable")
        listed = ", ".join(f"{policy} {percent(rate)}" for policy, rate in rates.items())
        clear = []
        for pair in self.pairs.itertuples():
            # McNemar takes seeds of one feature to be independent, so the features must agree too.
            agreed = pair.difference.low > 0 or pair.difference.high < 0
            if pair.system == tier and pair.p_adjusted < SIGNIFICANT and agreed:
                (more, ahead), (fewer, behind) = sorted(
                    [(pair.wins, pair.first), (pair.losses, pair.second)]
                )[::-1]
                clear.append(
                    f"{ahead} beats {behind} ({more}–{fewer}, p = {p_value(pair.p_adjusted)})"
                )
        features, seeds = self.data.cells[["feature", "seed"]].nunique()
        needed = pairs_needed(len(self.pairs) // len(self.tiers))
        if features < MIN_RUNS or features * seeds < needed:
            return f"{tier} solves: {listed}. Too few runs to tell the policies apart."
        return f"{tier} solves: {listed}. Clear differences: {'; '.join(clear) or 'none'}."

    def _by_round(self) -> Block:
        shares = solved_by_round(self.data.cells, self.data.rounds)
        with panels(len(self.tiers)) as (drawn, grid):
            for axes, tier in zip(grid, self.tiers, strict=True):
                for at, (policy, row) in enumerate(shares.loc[tier].iterrows()):
                    # Nudged apart, since policies that share a first round start on one spot.
                    x, label = row.index + 0.03 * (at - 2), policy if axes is grid[0] else None
                    axes.plot(x, row, "o-", color=policy_colour(str(policy)), ms=4, label=label)
                label_axes(axes, "rounds", "solved")
                axes.set(title=tier, xticks=shares.columns)
                as_chance(axes)
            drawn.legend(loc="outside lower center", ncols=5)
            return figure(
                drawn,
                "The share of features solved within each number of rounds, by policy and tier.",
                "The share solved within each number of rounds, over all features and seeds.",
            )


def _range(rate: pd.Series) -> str:
    return f"{rate['mean']:.0%} [{100 * rate['min']:.0f}–{100 * rate['max']:.0f}]"
