"""A leg's identity, and the one operation that starts a leg from a point in another."""

import tempfile
from dataclasses import dataclass
from pathlib import Path

from unstuck.engine.events import Json, Origin, Question, Start
from unstuck.engine.identity import digest
from unstuck.engine.interfaces import Agent, Task
from unstuck.engine.ledger import FORMAT
from unstuck.engine.snapshots import Snapshots
from unstuck.engine.tools import tool_specs
from unstuck.engine.trace import Trace


@dataclass(frozen=True)
class Policy:
    """What a new leg inherits from an old one."""

    name: str
    keeps_workspace: bool
    keeps_context: bool


@dataclass(frozen=True)
class Leg:
    """One stretch of one agent on one workspace. Equal legs have equal names, in any store."""

    task: Task
    agent: Agent
    start: Start

    @property
    def run(self) -> str:
        return self.start.run

    def fork(
        self,
        trace: Trace,
        policy: Policy,
        *,
        step: int | None = None,
        replicate: int = 1,
        text: str = "",
        tree: str | None = None,
        cause: str = "",
        question: Question | None = None,
    ) -> "Leg":
        """A leg that begins at a step of this leg's `trace`, by default its last.

        `text` goes into the new context. `tree` stands in for the workspace at that point, as when
        a selection takes the best one.
        """
        if trace.run != self.run:
            raise ValueError(f"{trace.run} is not the trace of {self.run}")
        point = trace.point(trace.spend.steps if step is None else step)
        origin = Origin(
            parent=self.run,
            step=point.step,
            policy=policy.name,
            keeps_context=policy.keeps_context,
            replicate=replicate,
            prefix=trace.prefix + point.spend,
            cause=cause,
            question=question,
        )
        settings = self.start.settings
        inherited = point.tree if policy.keeps_workspace else settings["starter"]
        opening = "" if policy.keeps_context else self.task.instruction
        start = _start(
            self.task,
            self.agent,
            settings,
            seed=self.start.seed,
            origin=origin,
            prompt="\n\n".join(filter(None, [opening, text])),
            tree=tree or inherited,
            entropy=_entropy(self.start.entropy, point.step, policy.name, replicate),
        )
        return Leg(self.task, self.agent, start)


def first_leg(task: Task, agent: Agent, seed: int, snapshots: Snapshots, restart: bool) -> Leg:
    with tempfile.TemporaryDirectory() as folder:
        task.write_starter(Path(folder))
        starter = snapshots.save(Path(folder))
    settings = {
        "task": task.identity,
        "instruction": digest(task.instruction),
        "starter": starter,
        "agent": agent.identity,
        "tools": tool_specs(agent.command_seconds, restart),
    }
    start = _start(
        task,
        agent,
        settings,
        seed=seed,
        origin=None,
        prompt=task.instruction,
        tree=starter,
        entropy=_entropy(seed),
    )
    return Leg(task, agent, start)


def _start(
    task: Task,
    agent: Agent,
    settings: Json,
    *,
    seed: int,
    origin: Origin | None,
    prompt: str,
    tree: str,
    entropy: int,
) -> Start:
    # Changing what goes into this digest renames every stored leg, which would be paid for again.
    lineage = (
        origin.model_dump(exclude={"prefix", "cause"}, exclude_defaults=True) if origin else None
    )
    identity = digest([settings, seed, lineage, prompt, tree])
    label = f"{origin.policy}{origin.replicate}" if origin else f"seed{seed}"
    return Start(
        format=FORMAT,
        run=f"{label}-{identity[:12]}",
        task=task.info.name,
        minimize=task.info.minimize,
        system=f"{agent.name}@{digest([settings['agent'], settings['tools']])[:6]}",
        seed=seed,
        origin=origin,
        settings=settings,
        prompt=prompt,
        tree=tree,
        entropy=entropy,
    )


def _entropy(*lineage: object) -> int:
    """Seeds a leg's generator. It ignores prompts and source, so rewording keeps the draws."""
    return int(digest(lineage)[:13], 16)
