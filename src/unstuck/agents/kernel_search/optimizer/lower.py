"""Choose machine slots for the groups. Scratch addresses come later, so values live in blocks."""

from .graph import LANES, Group, Operand, Scalar, Value

SCALAR_ENGINES = {"load": "load", "store": "store", "select": "flow"}
VECTOR_FORMS = {
    "load": ("load", "vload"),
    "store": ("store", "vstore"),
    "select": ("flow", "vselect"),
}


class Block:
    """One scratch word, or a vector of them."""

    def __init__(self, size: int) -> None:
        self.size = size


class Slot:
    def __init__(
        self,
        engine: str,
        op: str,
        dest: tuple[Block, int] | None,
        sources: list["Location"],
        immediate: tuple[int, ...] = (),
    ) -> None:
        self.engine = engine
        self.op = op
        self.dest = dest
        self.sources = [(block, lane) for block, lane, _ in sources]
        self.immediate = immediate
        self.needs = [slot for _, _, writers in sources for slot in writers]
        self.position = 0


Location = tuple[Block, int, list[Slot]]  # a block, a lane in it, and the slots that write there


class Lowering:
    def __init__(self, groups: list[Group]) -> None:
        self.slots: dict[Scalar, Slot] = {}
        self.words: dict[Value, Location] = {}
        self.vectors: dict[Operand, Location] = {}
        self.wanted_whole = {arg for group in groups if group.vectorised for arg in group.args}

    def add(self, group: Group) -> None:
        first, lanes = group.lanes[0], group.lanes
        vector = group.vectorised and (group.op not in ("load", "store") or _consecutive(lanes))
        # Scalar results that a vector will read are written side by side, which saves copying.
        block = Block(LANES) if vector or lanes in self.wanted_whole else None
        if vector:
            sources = [
                self.word(arg[0])
                if index == 0 and first.op in ("load", "store")
                else self.vector(arg)
                for index, arg in enumerate(group.args)
            ]
            engine, op = VECTOR_FORMS.get(group.op, ("valu", group.op))
            slots = [Slot(engine, op, _dest(group, block, 0), sources)] * LANES
        else:
            engine = SCALAR_ENGINES.get(group.op, "alu")
            slots = [
                Slot(engine, group.op, _dest(group, block, lane), list(map(self.word, args)))
                for lane, args in enumerate(zip(*group.args, strict=True))
            ]
        for lane, (scalar, slot) in enumerate(zip(lanes, slots, strict=True)):
            self.slots[scalar] = slot
            slot.position = scalar.position
            if slot.dest:
                self.words[scalar] = (slot.dest[0], lane if block else 0, [slot])
        if block:
            self.vectors[lanes] = (block, 0, slots[:1] if vector else slots)

    def word(self, value: Value) -> Location:
        if isinstance(value, int) and value not in self.words:
            block = Block(1)
            self.words[value] = (block, 0, [Slot("load", "const", (block, 0), [], (value,))])
        return self.words[value]

    def vector(self, operand: Operand) -> Location:
        if operand not in self.vectors:
            block = Block(LANES)
            if len(set(operand)) == 1:
                writers = [Slot("valu", "vbroadcast", (block, 0), [self.word(operand[0])])]
            else:
                writers = [
                    Slot("alu", "|", (block, lane), [self.word(value)] * 2)
                    for lane, value in enumerate(operand)
                ]
            self.vectors[operand] = (block, 0, writers)
        return self.vectors[operand]


def _dest(group: Group, block: Block | None, lane: int) -> tuple[Block, int] | None:
    if group.op == "store":
        return None
    return (block, lane) if block else (Block(1), 0)


def _consecutive(accesses: tuple[Scalar, ...]) -> bool:
    base, offset = accesses[0].base, accesses[0].offset
    return offset is not None and all(
        (access.base, access.offset) == (base, offset + lane)
        for lane, access in enumerate(accesses)
    )


def lower(groups: list[Group], scalars: list[Scalar]) -> list[Slot]:
    """The slots that some store depends on, each after all that it needs."""
    lowering = Lowering(groups)
    for group in groups:
        lowering.add(group)
    stores = [slot for slot in lowering.slots.values() if slot.engine == "store"]
    stores.sort(key=lambda store: store.position)
    live = set(_needed_by(stores))
    # An operation that is gone hands its place in the order on to those before it.
    stands_for: dict[Scalar, list[Slot]] = {}
    for scalar in scalars:
        before = [slot for earlier in scalar.after for slot in stands_for[earlier]]
        slot = lowering.slots.get(scalar)
        if slot and slot in live:
            slot.needs += before
            stands_for[scalar] = [slot]
        else:
            stands_for[scalar] = list(dict.fromkeys(before))
    return _needed_by(stores)


def _needed_by(goals: list[Slot]) -> list[Slot]:
    """Depth first, so that a value is made shortly before its use and scratch goes further."""
    order, seen = [], set()
    stack = [(goal, False) for goal in reversed(goals)]
    while stack:
        slot, expanded = stack.pop()
        if expanded:
            order.append(slot)
        elif slot not in seen:
            seen.add(slot)
            stack.append((slot, True))
            stack += [(need, False) for need in reversed(slot.needs) if need not in seen]
    return order
