"""Hill climbing over plans, which learns which kinds of move pay."""

import json
import math
import shlex
from collections import Counter
from pathlib import Path

import numpy as np
from pydantic import Field

from unstuck.agents.kernel_search.moves import MOVES, apply_move, blank_plan
from unstuck.agents.kernel_search.optimizer.graph import Plan
from unstuck.agents.offline import OfflineAgent
from unstuck.engine.events import Event, Reply, Step
from unstuck.engine.identity import shipped_files
from unstuck.engine.interfaces import Turn
from unstuck.engine.tools import tool_call

HOOK = """

class KernelBuilder(KernelBuilder):
    def build_kernel(self, *sizes):
        import json

        from optimizer import optimize

        super().build_kernel(*sizes)
        with open("plan.json") as file:
            self.instrs = optimize(self.instrs, json.load(file))
"""
DRAWS = 50  # tries at a plan that is new, before repeating one


class KernelSearchAgent(OfflineAgent):
    regions: int = Field(default=16, ge=1, le=32)
    reach: int = Field(default=8, ge=1)

    @property
    def name(self) -> str:
        return "kernel-search"

    def blank_context(self) -> "SearchContext":
        return SearchContext(self)


class SearchContext:
    """The plans tried, the best so far and each move's record. The files hold only two plans."""

    def __init__(self, agent: KernelSearchAgent) -> None:
        self.agent = agent
        self.looked = False
        self.found: list[Plan] = []  # in the workspace on arrival, and not yet measured
        self.best = blank_plan(agent.regions)
        self.best_cycles = math.inf
        self.tried: set[str] = set()
        self.gains: Counter[str] = Counter()
        self.misses: Counter[str] = Counter()
        self.pending = Reply()

    def respond(self, turn: Turn) -> Reply:
        if not self.looked:
            return Reply(text="Look around.", calls=(tool_call("bash", command=_setup_script()),))
        if self.found:
            return self._attempt(self.found[0], None, "Measure the plan that is here.")
        for _ in range(DRAWS):
            move = self._choose_move(turn.rng)
            plan, change = apply_move(self.best, move, self.agent.reach, turn.rng)
            if _text(plan) not in self.tried:
                break
        return self._attempt(plan, move, change)

    def observe(self, event: Event) -> None:
        if isinstance(event, Reply):
            self.pending = event
        elif isinstance(event, Step) and not self.looked:
            lines = dict.fromkeys(event.results[0].output.splitlines())
            self.found = [json.loads(line) for line in lines if line.startswith("{")] or [self.best]
            self.looked = True
        elif isinstance(event, Step) and (submission := event.results[-1].submission):
            self._learn(**self.pending.state, cycles=submission.grade.score or math.inf)

    def _learn(self, plan: Plan, move: str | None, cycles: float) -> None:
        self.tried.add(_text(plan))
        if move is None:
            self.found.pop(0)
        else:
            (self.gains if cycles < self.best_cycles else self.misses)[move] += 1
        if cycles <= self.best_cycles and cycles < math.inf:  # a tie is kept: it may open a way
            self.best, self.best_cycles = plan, cycles

    def _choose_move(self, rng: np.random.Generator) -> str:
        """Thompson sampling on each move's chance of a gain."""
        return max(MOVES, key=lambda move: rng.beta(1 + self.gains[move], 1 + self.misses[move]))

    def _attempt(self, plan: Plan, move: str | None, note: str) -> Reply:
        command = _write("plan.json", _text(plan))
        if move:
            command += _write("best_plan.json", _text(self.best))
        chance = (
            (1 + self.gains[move]) / (2 + self.gains[move] + self.misses[move]) if move else None
        )
        calls = (
            tool_call("bash", command=command),
            tool_call("submit", note=note, confidence=chance),
        )
        return Reply(text=note, calls=calls, state={"plan": plan, "move": move})


def _setup_script() -> str:
    """Install the optimiser unless an earlier leg did, and print any plans that it left."""
    files = shipped_files(Path(__file__).with_name("optimizer"))
    install = "".join(_write(f"optimizer/{name}", text) for name, text in files.items())
    hook = f"printf %s {shlex.quote(HOOK)} >> perf_takehome.py\n"
    return f"if mkdir optimizer 2>/dev/null; then\n{install}{hook}else cat *plan.json; fi"


def _write(path: str, text: str) -> str:
    return f"printf %s {shlex.quote(text)} > {path}\n"


def _text(plan: Plan) -> str:
    return json.dumps(plan, sort_keys=True, separators=(",", ":")) + "\n"
