"""What a new leg inherits from an old one, and what it is told."""

from collections.abc import Sequence

from unstuck.engine import Policy, Trace
from unstuck.engine.trace import Attempt
from unstuck.protocols.wording import say

CONTINUE = Policy("continue", keeps_workspace=True, keeps_context=True)
REPLAN = Policy("replan", keeps_workspace=True, keeps_context=True)
RESET = Policy("reset", keeps_workspace=True, keeps_context=False)
FRESH = Policy("fresh", keeps_workspace=False, keeps_context=False)
INFORMED = Policy("informed", keeps_workspace=False, keeps_context=False)
DISTILL = Policy("distill", keeps_workspace=True, keeps_context=False)

POLICIES = {policy.name: policy for policy in (CONTINUE, RESET, FRESH, INFORMED, REPLAN)}
LESSON_GAINS = 12


def briefing(policy: Policy, past: Sequence[Trace]) -> str:
    """The text that a policy adds, given the legs so far. The harness alone writes it."""
    if policy is INFORMED:
        return say("lesson", gains=gains(past)[-LESSON_GAINS:])
    return say("replan") if policy is REPLAN else ""


def gains(past: Sequence[Trace]) -> list[Attempt]:
    """The attempts that beat all before them."""
    found: list[Attempt] = []
    for trace in past:
        for attempt in trace.attempts:
            if trace.beats(attempt.score, found[-1].score if found else None):
                found.append(attempt)
    return found
