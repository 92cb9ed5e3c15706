"""What to do when a run stalls: stop, apply a policy, or race branches and keep the best."""

from dataclasses import dataclass

from unstuck.engine import Budget, Leg, Policy
from unstuck.protocols.campaign import Campaign, Stretch
from unstuck.protocols.policies import CONTINUE, DISTILL, RESET, briefing
from unstuck.protocols.wording import say
from unstuck.stagnation import Detector


@dataclass(frozen=True)
class Post:
    score: float | None
    text: str


def run_until_stall(campaign: Campaign, detector: Detector | None) -> None:
    """Stop at the first stall, and leave the rest unspent. With no detector, just run."""
    campaign.until_stall(campaign.first, detector)


def respond_with(campaign: Campaign, detector: Detector, policy: Policy) -> None:
    leg = campaign.first
    while stalled := campaign.until_stall(leg, detector):
        text = briefing(policy, campaign.traces)
        leg = stalled.fork(policy, text=text, cause=campaign.stalls[-1])


def branch_select(
    campaign: Campaign,
    detector: Detector,
    policy: Policy,
    branches: int,
    branch_budget: float,
    distill: bool = False,
) -> None:
    """At each stall, race branches on equal budgets and go on from the best."""
    leg = campaign.first
    while stalled := campaign.until_stall(leg, detector if branches else None):
        cause = campaign.stalls[-1]
        if (budget := campaign.share(branches, branch_budget)) is None:
            leg = stalled.fork(CONTINUE, cause=cause)  # too little is left to go round
            continue
        forks = [stalled.fork(policy, replicate=n + 1, cause=cause) for n in range(branches)]
        ranked = _ranked(campaign.race(forks, budget), budget)
        distilled = _distilled(campaign, ranked, budget) if distill else None
        leg = distilled or _selected(campaign, ranked[0])


def _ranked(branches: list[Stretch], budget: Budget) -> list[Stretch]:
    """Best first, by each one's own best. Of equals, the first stays first."""
    sign = 1 if branches[0].trace.start.minimize else -1

    def standing(branch: Stretch) -> tuple[bool, float]:
        score = _own_best(branch, budget)
        return score is None, sign * (score or 0)

    return sorted(branches, key=standing)


def _own_best(branch: Stretch, budget: Budget) -> float | None:
    return best.score if (best := branch.trace.best_within(budget)) else None


def _selected(campaign: Campaign, winner: Stretch) -> Leg:
    """The winner's context on the best tree, which is the incumbent's if no branch beat it."""
    best = campaign.best
    if best is None or best.submission.tree == winner.trace.points[-1].tree:
        return winner.fork(CONTINUE, cause="selected")
    text = say("restored", best=best.score)
    return winner.fork(CONTINUE, tree=best.submission.tree, text=text, cause="selected")


def _distilled(campaign: Campaign, ranked: list[Stretch], budget: Budget) -> Leg | None:
    """A blank context on the best tree, with a report merged from every branch's post-mortem."""
    answers = campaign.ask([branch.asked("post-mortem") for branch in ranked])
    posts = [
        Post(_own_best(b, budget), a.last_words) for b, a in zip(ranked, answers, strict=False)
    ]
    distiller = ranked[0].fork(RESET, text=say("ranking", posts=posts), question="ranking")
    if not posts or not (reports := campaign.ask([distiller])):
        return None
    best = campaign.best
    text = say("distilled", best=best and best.score, report=reports[0].last_words)
    return ranked[0].fork(DISTILL, tree=best.submission.tree if best else None, text=text)
