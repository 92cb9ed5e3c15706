"""What self-Elo looks like under independent sampling, at a given fleet size.

A small fleet's curve is noisy and, through the prior, too flat, so 400 a decade is the wrong
yardstick for it. This simulation is the right one.
"""

from collections.abc import Sequence

import numpy as np

from unstuck.analysis.elo import BASE_ELO
from unstuck.analysis.intervals import Floats
from unstuck.analysis.tournament import batches, bradley_terry

FLEETS = 1000
MOST_RUNS = 200  # a larger fleet is judged as if it had this many, which errs towards no claim


def sampling_null(
    run_counts: Sequence[int], costs: Floats, prior: float, rng: np.random.Generator
) -> Floats:
    """Simulated fleets by checkpoints. `run_counts` has the number of runs on each task."""
    wins = sum(_wins(min(runs, MOST_RUNS), costs, rng) for runs in run_counts)
    return bradley_terry(np.asarray(wins), prior) + BASE_ELO


def _wins(runs: int, costs: Floats, rng: np.random.Generator) -> Floats:
    size = len(costs)
    wins = np.empty((FLEETS, size, size))
    for batch in batches(FLEETS, runs * size * size):
        count = batch.stop - batch.start
        # The best of n draws is a Gumbel variable shifted by log n, whatever their distribution.
        fresh = rng.gumbel(size=(count, runs, size)) + np.log(np.diff(costs, prepend=0))
        best = np.maximum.accumulate(fresh, axis=2).reshape(count, -1)
        ranked = np.eye(size, dtype=np.float32)[np.argsort(best, axis=1, kind="stable") % size]
        wins[batch] = ranked.swapaxes(1, 2) @ np.cumsum(ranked, axis=1)
    # In that order, a run beats its own earlier checkpoints, and those are not games.
    return wins - runs * np.tri(size)
