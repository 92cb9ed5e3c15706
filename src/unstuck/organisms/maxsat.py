"""The problem that two organisms share, and the clause-weighting search on it."""

from typing import ClassVar

import numpy as np
from pydantic import Field

from unstuck.analysis.intervals import Floats
from unstuck.organisms.state import Artifact, State
from unstuck.sat.formula import Formula, Ints, random_formula
from unstuck.sat.weighting import search
from unstuck.settings import Settings


class OnMaxSat(Settings):
    """Seven clauses a variable, as in the maxsat task, but fewer of both, for speed."""

    variables: int = Field(default=120, ge=3, le=5000)
    clauses: int = Field(default=840, ge=1, le=100_000)
    instance: int = 1  # seeds the formula

    score_name: ClassVar[str] = "false clauses"
    margin: ClassVar[float] = 1

    @property
    def formula(self) -> Formula:
        return random_formula(self.variables, self.clauses, self.instance)

    @property
    def arrays(self) -> tuple[Ints, Ints, Ints, Ints]:
        """The formula, as compiled code takes it."""
        formula = self.formula
        return formula.variables, formula.wanted, formula.places, formula.starts

    @property
    def starter(self) -> Artifact[Ints]:
        return self.graded(np.zeros(self.variables, np.int64))

    def graded(self, assignment: Ints) -> Artifact[Ints]:
        return Artifact(assignment.copy(), len(self.formula.unsatisfied(assignment)))


class ClauseWeighting(OnMaxSat):
    """The maxsat agent's search, without the engine. The clause weights are the context."""

    moves: int = Field(default=30, ge=1, le=1_000_000)  # in one step

    name: ClassVar[str] = "clause weighting"

    def blank(self, artifact: Artifact[Ints], rng: np.random.Generator) -> State[Ints, Ints]:
        return State(np.ones(self.clauses, np.int64), artifact.solution, artifact)

    def advance(
        self, state: State[Ints, Ints], steps: int, rng: np.random.Generator
    ) -> tuple[State[Ints, Ints], Floats]:
        weights, position, best = state.context.copy(), state.position.copy(), state.best
        arrays, found, scores = self.arrays, best.solution.copy(), np.empty(steps)
        for step, seed in enumerate(rng.integers(2**31, size=steps).tolist()):
            search(*arrays, weights, position, found, int(best.score), self.moves, seed)
            if found.tobytes() != best.solution.tobytes():
                best = self.graded(found)
            scores[step] = best.score
        return State(weights, position, best), scores
