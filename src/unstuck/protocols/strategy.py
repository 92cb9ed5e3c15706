"""Every protocol by name, with its settings."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

from pydantic import Field, PositiveFloat

from unstuck import stagnation
from unstuck.engine import Budget
from unstuck.errors import UnstuckError, unknown
from unstuck.protocols.campaign import Campaign
from unstuck.protocols.embeddings import stored_embedder
from unstuck.protocols.policies import CONTINUE, POLICIES, RESET
from unstuck.protocols.responses import branch_select, respond_with, run_until_stall
from unstuck.protocols.teams import best_of, lockstep
from unstuck.protocols.triggers import score_stall
from unstuck.settings import Settings

SELECTIONS = ("branch-select", "branch-select-continue", "branch-distill")
TEAMS = ("best-of-n", "breaks", "board", "communication")
NAMES = (*POLICIES, "stop", *SELECTIONS, *TEAMS)
TIMED_DETECTORS = ("score", "fixed", "luby")
DETECTORS = (*TIMED_DETECTORS, "overlap", "confidence", "embedding")
EPISODES = 4  # by default


class Strategy(Settings):
    """How to spend one seed's budget. docs/protocols.md describes each setting."""

    policy: str = "continue"
    detector: str = "score"  # several, with commas, fire when any does
    stall: PositiveFloat | None = None
    threshold: float | None = None
    embedding_model: str | None = None
    embedding_api_base: str | None = None
    branches: int = Field(default=3, ge=0, le=64)
    branch_budget: PositiveFloat | None = None
    runs: int = Field(default=4, ge=2, le=64)
    episode: PositiveFloat | None = None

    def __init__(self, **values: Any) -> None:
        super().__init__(**values)
        if self.policy not in NAMES:
            raise unknown("policy", self.policy, NAMES)
        for name in self.detectors:
            if name not in DETECTORS:
                raise unknown("detector", name, DETECTORS)
        if "embedding" in self.detectors and not self.embedding_model:
            raise UnstuckError("The embedding detector needs --embedding-model.")
        if self.threshold is not None and len(set(self.detectors) - set(TIMED_DETECTORS)) != 1:
            raise UnstuckError(
                "--threshold needs exactly one of the detectors overlap, confidence and embedding."
            )
        timed = set(self.detectors) & set(TIMED_DETECTORS)
        if self.watches and self.stall is None and timed:
            raise UnstuckError(
                f"{self.policy} needs --stall, the spend with no gain that counts as one."
            )
        if self.policy in SELECTIONS and not (self.branch_budget or self.stall):
            raise UnstuckError(f"{self.policy} needs --branch-budget.")

    @cached_property
    def detectors(self) -> list[str]:
        return [name.strip() for name in self.detector.split(",")]

    @property
    def watches(self) -> bool:
        return self.policy not in ("continue", *TEAMS)

    @property
    def width(self) -> int:
        """The most legs that run side by side."""
        if self.policy in SELECTIONS:
            return max(1, self.branches)
        return self.runs if self.policy in TEAMS else 1

    def check(self, budget: Budget) -> None:
        """Refuse settings with which the protocol would never act, or its legs never move."""
        total = f"the budget of {budget.amount:g} {budget.unit}"
        if self.watches and self.stall and self.stall >= budget.amount:
            raise UnstuckError(f"A stall of {self.stall:g} cannot happen within {total}.")
        if budget.unit == "steps" and self.width > 1:
            each = self._episode(budget) if self.policy in TEAMS else self._branch_budget
            if min(each, budget.amount / self.width) < 1:
                raise UnstuckError(
                    f"{self.width} legs would get less than a step each from {total}."
                )

    def play(self, campaign: Campaign) -> None:
        if self.policy == "best-of-n":
            best_of(campaign, self.runs)
        elif self.policy in TEAMS:
            episode, shown = self._episode(campaign.budget), self.policy != "breaks"
            if self.policy == "communication":
                lockstep(campaign, self.runs, episode, "message")
            else:
                lockstep(campaign, self.runs, episode, "status", shown)
        elif self.policy in SELECTIONS:
            policy = CONTINUE if self.policy == "branch-select-continue" else RESET
            sizes = (self.branches, self._branch_budget)
            distill = self.policy == "branch-distill"
            branch_select(campaign, self._detector(campaign), policy, *sizes, distill=distill)
        elif self.policy in ("continue", "stop"):
            run_until_stall(campaign, self._detector(campaign) if self.watches else None)
        else:
            respond_with(campaign, self._detector(campaign), POLICIES[self.policy])

    @property
    def _branch_budget(self) -> float:
        return self.branch_budget or self.stall or 0

    def _episode(self, budget: Budget) -> float:
        default = budget.amount / self.runs / EPISODES
        return self.episode or (max(1, default) if budget.unit == "steps" else default)

    def _detector(self, campaign: Campaign) -> stagnation.Detector:
        stall = self.stall or 0
        threshold = () if self.threshold is None else (self.threshold,)
        server = (self.embedding_model or "", self.embedding_api_base)
        makers: dict[str, Callable[[], stagnation.Detector]] = {
            "score": lambda: score_stall(campaign.first.task.info, stall),
            "fixed": lambda: stagnation.FixedSchedule(stall),
            "luby": lambda: stagnation.LubySchedule(stall),
            "overlap": lambda: stagnation.WordOverlap(*threshold),
            "confidence": lambda: stagnation.ConfidencePlateau(*threshold),
            "embedding": lambda: stagnation.EmbeddingCosine(
                stored_embedder(campaign.lab.store, *server), *threshold
            ),
        }
        return stagnation.any_of(*(makers[name]() for name in self.detectors))
