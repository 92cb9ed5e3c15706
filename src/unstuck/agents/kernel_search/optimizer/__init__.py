"""An optimiser for straight-line scalar programs. A plan says which transformations to apply where.

The search agent copies this folder into its workspace. It knows the machine and nothing of any
workload, and it imports only the standard library.
"""

from .graph import Bundle, Plan, group, lift
from .lower import lower
from .rewrite import rewrite
from .schedule import allocate, schedule


def optimize(program: list[Bundle], plan: Plan) -> list[Bundle]:
    scalars = lift(program, plan)
    groups = rewrite(group(scalars, plan), plan)
    return allocate(schedule(lower(groups, scalars), plan))
