"""Tasks and agents by the names that users type."""

from collections.abc import Callable
from dataclasses import dataclass

from unstuck.agents.kernel_search import KernelSearchAgent
from unstuck.agents.llm import LLMAgent
from unstuck.engine import Agent, Task
from unstuck.engine.events import Json
from unstuck.errors import unknown
from unstuck.tasks.kernel import KernelTask


@dataclass(frozen=True)
class Profile:
    """How large a study is. A run's budget is in steps offline, and in credits with a model."""

    task_settings: Json
    seeds: int
    steps: int
    credits: float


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
            "quick": Profile({"height": 4, "rounds": 4, "walkers": 32}, 8, steps=110, credits=500),
            "paper": Profile({}, 8, steps=300, credits=105_000),
            "tiny": Profile({"height": 2, "rounds": 2, "walkers": 8}, 4, steps=12, credits=5),
        },
    ),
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
    if name not in TASKS:
        raise unknown("task", name, TASKS)
    return TASKS[name]
