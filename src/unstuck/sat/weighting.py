"""Clause-weighting local search, in the style of Breakout and DLM.

A move flips the variable that most lowers the weight of the false clauses. Where no flip lowers it,
the move raises the weight of every false clause. The weights are beliefs that history has built.
"""

from dataclasses import dataclass

import numpy as np
from numba import njit

from unstuck.sat.formula import Formula, Ints


@dataclass(frozen=True)
class Walk:
    """Where a search stands. Its weights and position are its context, and `best` its artifact."""

    weights: Ints
    position: Ints
    best: Ints

    @staticmethod
    def at(formula: Formula, assignment: Ints) -> "Walk":
        return Walk(np.ones(formula.clause_count, np.int64), assignment, assignment)

    def advance(self, formula: Formula, moves: int, seed: int) -> "Walk":
        """The walk after so many more moves. `best` changes only for a strictly better one."""
        after = Walk(self.weights.copy(), self.position.copy(), self.best.copy())
        arrays = (formula.variables, formula.wanted, formula.places, formula.starts)
        to_beat = len(formula.unsatisfied(self.best))
        search(*arrays, after.weights, after.position, after.best, to_beat, moves, seed)
        return after


@njit(inline="always")
def _credit(
    members: Ints, wanted: Ints, position: Ints, gains: Ints, clause: int, weight: int
) -> bool:
    """Add a clause's share to its variables' gains. Returns whether the clause is false."""
    true_count = only_true = 0
    for k in range(3):
        if position[members[clause, k]] == wanted[clause, k]:
            true_count += 1
            only_true = members[clause, k]
    if true_count == 1:
        gains[only_true] -= weight
    elif true_count == 0:
        for k in range(3):
            gains[members[clause, k]] += weight
    return true_count == 0


@njit(cache=True, nogil=True)
def search(
    members: Ints,
    wanted: Ints,
    places: Ints,
    starts: Ints,
    weights: Ints,
    position: Ints,
    best: Ints,
    to_beat: int,
    moves: int,
    seed: int,
) -> Ints:
    """Changes `weights`, `position` and `best` in place. Returns each variable's final gain."""
    gains = np.zeros(len(position), np.int64)
    is_false = np.zeros(len(weights), np.bool_)
    for clause in range(len(weights)):
        is_false[clause] = _credit(members, wanted, position, gains, clause, weights[clause])
    false_count = int(is_false.sum())
    state = seed % 2147483646 + 1
    for _ in range(moves):
        chosen, top, ties = -1, 1, 0
        for variable in range(len(gains)):
            if gains[variable] >= top:
                ties = 1 if gains[variable] > top else ties + 1
                top = gains[variable]
                state = state * 48271 % 2147483647  # Lehmer's generator, the same on every machine
                if state % ties == 0:
                    chosen = variable
        if chosen < 0:
            for clause in range(len(weights)):
                if is_false[clause]:
                    weights[clause] += 1
                    _credit(members, wanted, position, gains, clause, 1)
            continue
        touched = places[starts[chosen] : starts[chosen + 1]]
        for place in touched:
            false_count -= _credit(
                members, wanted, position, gains, place // 3, -weights[place // 3]
            )
        position[chosen] ^= 1
        for place in touched:
            clause = place // 3
            is_false[clause] = _credit(members, wanted, position, gains, clause, weights[clause])
            false_count += is_false[clause]
        if false_count < to_beat:
            to_beat = false_count
            best[:] = position
    return gains
