"""Elo at the published study's size against enumerating games, and advice on large tables."""

import itertools
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import choix
import numpy as np
import pandas as pd

from benchmarks.result import Result, seconds
from unstuck.analysis import advise, fleets, self_elo

CHECKPOINTS = 1e5 * 1.5 ** np.arange(19)
REPLICATES, SAMPLED = 500, 10


def measure():
    rng = np.random.default_rng(0)
    paper = table(rng, systems=4, tasks=14, runs=5, costs=CHECKPOINTS)
    ours = seconds(lambda: self_elo(paper, CHECKPOINTS, rng=rng, replicates=REPLICATES))
    groups = fleets(paper, minimize=False)
    theirs = (
        seconds(lambda: [enumerated(groups, rng) for _ in range(SAMPLED)], 1) * REPLICATES / SAMPLED
    )
    detail = f"{ours:.2f} s against {theirs:.0f} s, scaled from {SAMPLED} replicates"
    yield Result("self-Elo at the paper's size, speed-up", theirs / ours, detail, at_least=30)

    small, large = (table(rng, 1, 1, runs, np.arange(1, 1001)) for runs in (100, 1000))
    times = [seconds(lambda rows=rows: advise(rows, minimize=False), 1) for rows in (small, large)]
    detail = f"{times[1]:.1f} s for a million rows against {times[0]:.1f} s"
    yield Result("advice on ten times the rows, time", times[1] / times[0], detail, at_most=12)

    with tempfile.TemporaryDirectory() as folder:
        large.to_csv(path := Path(folder, "runs.csv"), index=False)
        command = [Path(sys.executable).with_name("unstuck"), "advise", path, "--maximize"]
        subprocess.run(command, check=True, capture_output=True)
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 2**20
    yield Result("advise on a million rows, GB", peak, "peak resident memory", at_most=1)


def table(rng, systems, tasks, runs, costs):
    levels = [range(tasks), range(systems), range(runs), costs]
    rows = pd.MultiIndex.from_product(levels, names=["task", "system", "run", "cost"]).to_frame(
        index=False
    )
    return rows.assign(score=rng.normal(size=len(rows)))


def enumerated(groups, rng):
    """One bootstrap replicate, game by game. A tie is one game, won by the first."""
    for system in {fleet.system for fleet in groups}:
        games = []
        for fleet in (fleet for fleet in groups if fleet.system == system):
            best = fleet.best_at(CHECKPOINTS).tolist()
            seen = [
                (run, *entry)
                for run in rng.integers(len(best), size=len(best)).tolist()
                for entry in enumerate(best[run])
            ]
            for (run, player, score), (other_run, rival, other) in itertools.combinations(seen, 2):
                if run != other_run and player != rival:
                    games.append((player, rival) if score >= other else (rival, player))
        choix.ilsr_pairwise(len(CHECKPOINTS), games, alpha=0.01)
