"""Pack slots into cycles, then give each block a scratch address."""

from collections import defaultdict
from heapq import heappop, heappush

from .graph import Bundle, Plan
from .lower import Block, Slot

SLOT_LIMITS = {"alu": 12, "valu": 6, "load": 2, "store": 2, "flow": 1}
SCRATCH_SIZE = 1536


def schedule(slots: list[Slot], plan: Plan) -> list[list[Slot]]:
    """List scheduling, which looks at most `window` slots past the oldest that has not run."""
    index = {slot: at for at, slot in enumerate(slots)}
    users: list[list[int]] = [[] for _ in slots]
    for at, slot in enumerate(slots):
        for need in slot.needs:
            users[index[need]].append(at)
    rank = _ranks(slots, users, plan["priority"])
    waiting = [len(slot.needs) for slot in slots]
    unblocked = [at for at, count in enumerate(waiting) if not count]
    ready: dict[str, list[tuple[int, int]]] = {engine: [] for engine in SLOT_LIMITS}
    done = [False] * len(slots)
    cycles, oldest = [], 0
    while oldest < len(slots):
        while unblocked and unblocked[0] < oldest + plan["window"]:
            at = heappop(unblocked)
            heappush(ready[slots[at].engine], (rank[at], at))
        issued = [
            heappop(queue)[1]
            for engine, queue in ready.items()
            if queue
            for _ in range(min(len(queue), SLOT_LIMITS[engine]))
        ]
        for at in issued:
            done[at] = True
            for user in users[at]:
                waiting[user] -= 1
                if not waiting[user]:
                    heappush(unblocked, user)
        while oldest < len(slots) and done[oldest]:
            oldest += 1
        cycles.append([slots[at] for at in issued])
    return cycles


def _ranks(slots: list[Slot], users: list[list[int]], priority: str) -> list[int]:
    """Of the slots that are ready, the lowest rank goes first."""
    if priority == "first needed":
        return list(range(len(slots)))
    if priority == "source order":
        return [slot.position for slot in slots]
    longest_path = [0] * len(slots)
    for at in reversed(range(len(slots))):
        longest_path[at] = 1 + max([longest_path[user] for user in users[at]], default=0)
    return [-length for length in longest_path]


def allocate(cycles: list[list[Slot]]) -> list[Bundle]:
    """Linear scan: a block's words are free again from the cycle after its last use."""
    last_use = {
        block: cycle
        for cycle, slots in enumerate(cycles)
        for slot in slots
        for block, _ in _operands(slot)
    }
    expiring: dict[int, list[Block]] = defaultdict(list)
    for block, cycle in last_use.items():
        expiring[cycle].append(block)
    address: dict[Block, int] = {}
    free: dict[int, list[int]] = defaultdict(list)
    used, program = 0, []
    for cycle, slots in enumerate(cycles):
        bundle: Bundle = {}
        for slot in slots:
            if slot.dest and (block := slot.dest[0]) not in address:
                if not free[block.size]:
                    free[block.size].append(used)
                    used += block.size
                address[block] = free[block.size].pop()
            operands = [address[block] + lane for block, lane in _operands(slot)]
            bundle.setdefault(slot.engine, []).append((slot.op, *operands, *slot.immediate))
        if used > SCRATCH_SIZE:
            raise MemoryError(f"this plan needs more than {SCRATCH_SIZE} words of scratch")
        for block in expiring.get(cycle, ()):
            free[block.size].append(address[block])
        program.append(bundle)
    return program


def _operands(slot: Slot) -> list[tuple[Block, int]]:
    return [slot.dest, *slot.sources] if slot.dest else slot.sources
