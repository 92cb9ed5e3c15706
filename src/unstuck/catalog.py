"""Tasks and agents by the names that users type."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from unstuck.agents.cifar_search import CifarSearchAgent
from unstuck.agents.clause_weighting import ClauseWeightingAgent
from unstuck.agents.kernel_search import KernelSearchAgent
from unstuck.agents.llm import LLMAgent
from unstuck.engine import Agent, Task
from unstuck.engine.events import Json
from unstuck.errors import UnstuckError, unknown
from unstuck.tasks.cifar import CifarTask
from unstuck.tasks.kernel import KernelTask
from unstuck.tasks.maxsat import MaxSatTask
from unstuck.tasks.own import load_task


@dataclass(frozen=True)
class Profile:
    """How large a study is. A run's budget is in steps offline, and in credits with a model."""

    task_settings: Json
    seeds: int
    steps: int
    credits: float
    stall: float = 0.1  # this and a fork's budget are shares of a run's budget
    fork: float = 0.1
    points: int = 4  # to fork at, besides the control
    forks: int = 3  # in each arm, at each point


@dataclass(frozen=True)
class Entry:
    task: Callable[..., Task]
    offline_agent: Callable[..., Agent]
    profiles: dict[str, Profile]


TASKS = {
    "kernel": Entry(
        KernelTask,
        KernelSearchAgent,
        {
            "quick": Profile(
                {"height": 4, "rounds": 4, "walkers": 32},
                8,
                steps=110,
                credits=500,
                stall=3 / 22,
                fork=0.29,
                points=4,
                forks=3,
            ),
            "paper": Profile(
                {}, 8, steps=300, credits=105_000, stall=0.1, fork=0.1, points=8, forks=3
            ),
            "tiny": Profile(
                {"height": 2, "rounds": 2, "walkers": 8},
                4,
                steps=12,
                credits=5,
                stall=1 / 4,
                fork=1 / 2,
                points=2,
                forks=2,
            ),
        },
    ),
    "cifar": Entry(
        CifarTask,
        CifarSearchAgent,
        {
            "quick": Profile(
                {"samples": 6400, "margin": 0.001},
                4,
                steps=12,
                credits=500,
                stall=1 / 4,
                fork=1 / 3,
                points=2,
                forks=2,
            ),
            "paper": Profile({"samples": 2_000_000}, 8, steps=100, credits=50_000, points=8),
            "tiny": Profile(
                {"samples": 640, "margin": 0.0001},
                2,
                steps=4,
                credits=5,
                stall=1 / 4,
                fork=1 / 2,
                points=1,
                forks=1,
            ),
        },
    ),
    "maxsat": Entry(
        MaxSatTask,
        ClauseWeightingAgent,
        {
            "quick": Profile(
                {}, 20, steps=80, credits=100, stall=1 / 8, fork=1 / 4, points=12, forks=4
            ),
            "paper": Profile(
                {}, 100, steps=80, credits=1000, stall=1 / 8, fork=1 / 4, points=60, forks=5
            ),
            "tiny": Profile(
                {"variables": 60, "clauses": 420},
                4,
                steps=24,
                credits=12,
                stall=1 / 6,
                fork=1 / 4,
                points=2,
                forks=2,
            ),
        },
    ),
}
OWN_PROFILES = {
    "quick": Profile({}, 4, steps=60, credits=300, stall=0.2, fork=0.25, points=3, forks=2),
    "paper": Profile({}, 8, steps=300, credits=10_000, points=8, forks=3),
    "tiny": Profile({}, 2, steps=8, credits=8, stall=1 / 4, fork=1 / 4, points=2, forks=1),
}


def make_task(name: str, settings: Json) -> Task:
    return _entry(name).task(**settings)


def make_agent(task: str, settings: Json) -> Agent:
    """The model that `settings` names, or else the task's offline agent."""
    return (LLMAgent if "model" in settings else _entry(task).offline_agent)(**settings)


def find_profile(task: str, name: str) -> Profile:
    profiles = _entry(task).profiles
    if name not in profiles:
        raise unknown("profile", name, profiles)
    return profiles[name]


def _entry(name: str) -> Entry:
    if name in TASKS:
        return TASKS[name]
    if not Path(name).expanduser().is_dir():
        raise unknown("task", name, [*TASKS, "or a task's folder"])
    return Entry(partial(load_task, name), _no_offline_agent, OWN_PROFILES)


def _no_offline_agent(**settings: object) -> Agent:
    raise UnstuckError("A task of your own has no offline agent. Give it a model.")
