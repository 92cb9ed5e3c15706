"""Rounds on a feature task: work, one grading, and then a policy, until the tests pass."""

from dataclasses import dataclass, field, replace

from unstuck.engine import Budget, Grade, Lab, Leg, Trace
from unstuck.engine.diff import changed_paths
from unstuck.engine.events import Event, Reply, Step
from unstuck.engine.interfaces import Turn
from unstuck.engine.legs import Policy
from unstuck.engine.tools import tool_call
from unstuck.errors import UnstuckError
from unstuck.protocols.campaign import ONE_STEP, NotStored
from unstuck.protocols.policies import CONTINUE, FRESH, INFORMED, RESET
from unstuck.protocols.wording import say

# agent-decides differs from iterate only in its first leg, which has the restart tool.
ROUND_POLICIES = {
    "iterate": CONTINUE,
    "restart-fresh": FRESH,
    "restart-informed": INFORMED,
    "agent-decides": CONTINUE,
    "reset": RESET,
}
GRADING = Policy("grading", keeps_workspace=True, keeps_context=False)
GRADING_TRIES = 3


@dataclass(frozen=True)
class Round:
    trace: Trace
    grade: Grade
    tree: str  # the one that was graded
    touched: list[str]  # the files in which it differs from the starter
    graded_by: str  # the run whose ledger holds the grade

    @property
    def solved(self) -> bool:
        return self.grade.score == 1

    @property
    def passed(self) -> int:
        return int(self.grade.details.get("passed", 0))

    @property
    def restarts(self) -> list[str]:
        steps = (event for event in self.trace.events if isinstance(event, Step))
        return [result.restarted for step in steps for result in step.results if result.restarted]


@dataclass
class Rounds:
    """One cell of the grid: a feature, an agent, a seed and a policy."""

    lab: Lab
    first: Leg
    policy: str
    most: int
    cap: Budget  # of each round
    done: list[Round] = field(default_factory=list)
    error: str | None = None  # the harness's, which is no failure of the agent's

    @property
    def tier(self) -> str:
        return self.first.agent.name

    @property
    def solved(self) -> bool:
        return bool(self.done) and self.done[-1].solved

    def play(self, replays: bool = False) -> None:
        """If it only `replays`, it raises `NotStored` where it would have to drive a leg."""
        self.done, leg = [], self.first
        while len(self.done) < self.most and not self.solved:
            leg = self._next(leg) if self.done else leg
            trace = self._run(leg, self.cap, replays)
            graded = self._graded(leg, trace, replays)
            made = graded.attempts[0].submission
            touched = changed_paths(
                self.lab.store.snapshots, leg.start.settings["starter"], made.tree
            )
            self.done.append(Round(trace, made.grade, made.tree, touched, graded.run))

    def _next(self, leg: Leg) -> Leg:
        policy, last = ROUND_POLICIES[self.policy], self.done[-1]
        text = ""
        if policy is INFORMED:
            text = say("attempts", rounds=self.done)
        elif policy.keeps_context:
            has_seen = last.graded_by == last.trace.run
            text = say("next-round", feedback="" if has_seen else last.grade.feedback)
        return leg.fork(last.trace, policy, text=text, cause="a failed round")

    def _graded(self, leg: Leg, trace: Trace, replays: bool) -> Trace:
        """The trace that holds the round's grade. The harness submits if the agent has not."""
        graded, tries, fresh = trace, 0, 0
        while not graded.attempts or graded.attempts[0].submission.grade.status == "error":
            tries += 1
            grading = leg.fork(trace, GRADING, replicate=tries)
            # Stored errors are passed over, so each new command tries afresh.
            fresh += self.lab.store.read(grading.run) is None
            if fresh > GRADING_TRIES:
                raise UnstuckError(graded.attempts[0].submission.grade.feedback)
            graded = self._run(replace(grading, agent=_Submitter()), ONE_STEP, replays)
        return graded

    def _run(self, leg: Leg, budget: Budget, replays: bool) -> Trace:
        if not replays:
            return self.lab.run(leg, budget, round_is_over)
        trace, whole = self.lab.recall(leg, budget, round_is_over)
        if not whole:
            raise NotStored
        return trace


def round_is_over(trace: Trace) -> str | None:
    if trace.attempts:
        return "submitted"
    reply = next((event for event in reversed(trace.events) if isinstance(event, Reply)), None)
    said_done = reply and not reply.calls and reply.state.get("finish") != "length"
    return "said it was done" if said_done else None


class _Submitter:
    """Stands in for the agent, so that a grading by the harness is a leg like any other."""

    name, identity, offline, tariff, command_seconds = (
        "harness",
        {"name": "harness"},
        True,
        None,
        0.0,
    )

    def served(self) -> None:
        return None

    def blank_context(self) -> "_Submitter":
        return self

    def observe(self, event: Event) -> None:
        pass

    def respond(self, turn: Turn) -> Reply:
        return Reply(
            text="The round is over, so the harness submits.", calls=(tool_call("submit"),)
        )
