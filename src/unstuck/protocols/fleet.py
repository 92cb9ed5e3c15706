"""Independent seeds of one or more agents on one task."""

from collections.abc import Sequence

from unstuck.engine import Agent, Budget, Lab, Task, Trace
from unstuck.errors import UnstuckError


def run_fleet(
    lab: Lab, task: Task, agents: Sequence[Agent], seeds: int, budget: Budget
) -> list[Trace]:
    """Run seeds 1 to `seeds` of each agent, each on its own `budget`."""
    if seeds < 1:
        raise UnstuckError(f"A fleet needs at least one seed, not {seeds}.")
    legs = [lab.leg(task, agent, seed) for agent in agents for seed in range(1, seeds + 1)]
    if len({leg.run for leg in legs}) < len(legs):
        raise UnstuckError("Two of the systems have the same settings. Tell them apart by a tag.")
    return lab.run_all(legs, budget, title=task.info.name)
