"""The protocols study: every way to spend one budget, each beside its controls."""

from dataclasses import dataclass, field

from pydantic import PositiveFloat

from unstuck.analysis.paired import pairs_needed
from unstuck.engine.events import Json
from unstuck.errors import UnstuckError, unknown
from unstuck.protocols import Strategy, campaign_table, run_campaigns
from unstuck.protocols.campaign import Campaign
from unstuck.report.protocol_report import ProtocolData
from unstuck.studies.setup import Setup


@dataclass(frozen=True)
class Arm:
    family: str
    meaning: str
    controls: tuple[str, ...] = ("continue",)
    settings: Json = field(default_factory=dict)  # beside the policy of the arm's own name


RESPONSES, SCHEDULES = "Responses to a stall", "When to reset"
SELECTION, TEAMS = "Racing branches", "Several runs at once"
SCHEDULED: Json = {"policy": "reset", "threshold": None}
ARMS = {
    "continue": Arm(RESPONSES, "One run with no detector (K = 0).", controls=()),
    "stop": Arm(RESPONSES, "Stop at the first stall."),
    "replan": Arm(RESPONSES, "At each stall, tell the agent to replan."),
    "reset": Arm(RESPONSES, "At each stall, keep the files and drop the context (K = 1)."),
    "fresh": Arm(RESPONSES, "At each stall, start over."),
    "informed": Arm(RESPONSES, "At each stall, start over with notes on what gained."),
    "reset-fixed": Arm(
        SCHEDULES, "Reset at fixed intervals.", ("reset",), SCHEDULED | {"detector": "fixed"}
    ),
    "reset-luby": Arm(
        SCHEDULES, "Reset on Luby's schedule.", ("reset",), SCHEDULED | {"detector": "luby"}
    ),
    "branch-select": Arm(SELECTION, "At each stall, race K reset branches.", ("continue", "reset")),
    "branch-select-continue": Arm(SELECTION, "At each stall, race K continue branches."),
    "branch-distill": Arm(
        SELECTION, "Race K reset branches, and merge their post-mortems.", ("branch-select",)
    ),
    "best-of-n": Arm(TEAMS, "N independent runs."),
    "breaks": Arm(TEAMS, "N runs that pause to post, and read nothing.", controls=()),
    "board": Arm(TEAMS, "N runs that read each other's score and status.", ("breaks",)),
    "communication": Arm(TEAMS, "N runs that read each other's free-form messages.", ("breaks",)),
}


class ProtocolSetup(Setup):
    protocols: list[str] | None = None
    stall: PositiveFloat | None = None
    strategy_settings: Json = {}

    @property
    def arms(self) -> dict[str, Arm]:
        """The protocols that were asked for, with their controls and those controls' own."""
        wanted = list(self.protocols or ARMS)
        for name in wanted:
            if name not in ARMS:
                raise unknown("protocol", name, ARMS)
            wanted += [control for control in ARMS[name].controls if control not in wanted]
        return {name: arm for name, arm in ARMS.items() if name in wanted}

    def strategy(self, name: str) -> Strategy:
        stall = self.stall or self.share_of_budget(self.size.stall)
        return Strategy(
            **{"stall": stall} | self.strategy_settings | {"policy": name} | ARMS[name].settings
        )


def run_protocols(setup: ProtocolSetup) -> ProtocolData:
    arms, legs, info = setup.arms, setup.first_legs(), setup.info
    pairs = [(name, control) for name, arm in arms.items() for control in arm.controls]
    if pairs and len(legs) < (needed := pairs_needed(len(pairs))) and not setup.peek:
        setup.lab.say(
            f"Warning: with under {needed} seeds, no result could show that a protocol differs "
            "from its control. Raise seeds, or name fewer protocols."
        )
    plans = [(name, leg) for name in arms for leg in legs]
    strategies = {name: setup.strategy(name) for name in arms}
    campaigns = run_campaigns(
        setup.lab, [(strategies[name], leg) for name, leg in plans], setup.run_budget
    )
    named = [(name, campaign) for (name, _), campaign in zip(plans, campaigns, strict=True)]
    named, reached = _comparable(named)
    # Campaigns of one seed share their first legs, so take the longest that any of them used.
    traces = sorted((t for c in campaigns for t in c.traces), key=lambda trace: len(trace.events))
    return ProtocolData(
        info=info,
        budget=setup.run_budget.model_copy(update={"amount": reached}),
        strategy=setup.strategy("reset").model_dump(exclude={"policy"}, exclude_none=True),
        table=campaign_table(named, reached),
        meanings={name: arm.meaning for name, arm in arms.items()},
        families={name: arm.family for name, arm in arms.items()},
        pairs=pairs,
        traces=list({trace.run: trace for trace in traces}.values()),
    )


def _comparable(named: list[tuple[str, Campaign]]) -> tuple[list[tuple[str, Campaign]], float]:
    """The seeds in which every protocol has begun, and the spend that they have all reached."""
    waiting = {
        c.first.start.seed for _, c in named if c.is_cut_short and not (c.known_until and c.best)
    }
    if not (begun := [(name, c) for name, c in named if c.first.start.seed not in waiting]):
        raise UnstuckError("No seed has a score under every protocol yet.")
    return begun, min(campaign.known_until for _, campaign in begun)
