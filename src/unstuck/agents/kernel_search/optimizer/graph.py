"""Rename a program into a graph of values, and gather like operations into groups."""

from collections import Counter, defaultdict
from collections.abc import Hashable
from typing import Any

Bundle = dict[str, list[tuple[Any, ...]]]
Plan = dict[str, Any]
LANES = 8


class Scalar:
    """One operation of the original program, and the value that it makes."""

    def __init__(self, op: str, args: tuple["Value", ...], position: int) -> None:
        self.op = op
        self.args = args
        self.position = position
        self.after: list[Scalar] = []  # must come first, though no value flows from them
        self.depth = 0
        self.look: Hashable = None  # equal for operations that could share a vector
        # For a load or a store:
        self.base: Scalar | None = None
        self.offset: int | None = None
        self.source: Scalar | None = None  # the store that a load certainly reads
        self.overwritten = False
        self.readers: list[Scalar] = []


Value = Scalar | int  # an int is a constant
Operand = tuple[Value, ...]  # a value for each lane


class Group:
    """Up to eight like operations that do not depend on each other."""

    def __init__(self, lanes: list[Scalar], options: set[str]) -> None:
        self.lanes = tuple(lanes)
        self.op = lanes[0].op
        self.args: list[Operand] = list(zip(*(lane.args for lane in lanes), strict=True))
        self.options = options

    @property
    def vectorised(self) -> bool:
        option = "vector_memory" if self.op in ("load", "store") else "vector_arithmetic"
        return len(self.lanes) == LANES and option in self.options


class Hazards:
    """Orders the reads and writes of each place."""

    def __init__(self) -> None:
        self.writer: dict[Hashable, Scalar] = {}
        self.readers: dict[Hashable, list[Scalar]] = defaultdict(list)

    def read(self, place: Hashable, reader: Scalar) -> None:
        if place in self.writer:
            reader.after.append(self.writer[place])
        self.readers[place].append(reader)

    def write(self, place: Hashable, writer: Scalar) -> None:
        self.read(place, writer)
        writer.after += [reader for reader in self.readers.pop(place) if reader is not writer]
        self.writer[place] = writer


def lift(program: list[Bundle], plan: Plan) -> list[Scalar]:
    """Give each result a name of its own. Without `rename`, a shared register orders them."""
    scalars: list[Scalar] = []
    held: dict[int, Value] = {}
    registers = Hazards()
    repeats: Counter[Hashable] = Counter()
    for bundle in program:
        [(engine, [(op, *operands)])] = bundle.items()
        if op == "const":
            held[operands[0]] = operands[1]
        elif engine == "alu" or op in ("load", "store", "select"):
            dest, sources = (None, operands) if op == "store" else (operands[0], operands[1:])
            args = tuple([held.get(source, 0) for source in sources])
            scalar = Scalar(op, args, len(scalars))
            variables = [s for s, arg in zip(sources, args, strict=True) if type(arg) is Scalar]
            repeats[op, args] += 1
            scalar.look = (op, dest, *variables, repeats[op, args])
            scalars.append(scalar)
            if dest is not None:
                held[dest] = scalar
            if not plan["rename"]:
                for source in variables:
                    registers.read(source, scalar)
                if dest is not None:
                    registers.write(dest, scalar)
        elif op != "pause":
            raise ValueError(f"cannot optimise a program that uses {op}")
    _order_memory([scalar for scalar in scalars if scalar.op in ("load", "store")], plan)
    return scalars


def _order_memory(accesses: list[Scalar], plan: Plan) -> None:
    """With `restrict`, as in C, different base pointers are taken never to overlap."""
    for access in accesses:
        access.base, access.offset = _split_address(access.args[0])
    irregular = {access.base for access in accesses if access.offset is None}
    memory = Hazards()
    for access in accesses:
        exact = plan["restrict"] and access.base not in irregular
        place = (access.base, exact and access.offset) if plan["restrict"] else None
        earlier = memory.writer.get(place)
        if access.op == "load":
            access.source = earlier if exact else None
            if earlier:
                earlier.readers.append(access)
            memory.read(place, access)
        else:
            if earlier:
                earlier.overwritten = exact
            memory.write(place, access)


def _split_address(address: Value) -> tuple[Scalar | None, int | None]:
    """A base pointer, and the offset from it if that is constant. The older addend is the base."""
    if isinstance(address, int):
        return None, address
    pointers = [arg for arg in address.args if isinstance(arg, Scalar)]
    if address.op != "+" or not pointers:
        return address, 0
    base, offset = _split_address(min(pointers, key=lambda pointer: pointer.position))
    if offset is None or len(pointers) > 1:
        return base, None
    return base, offset + sum(arg for arg in address.args if isinstance(arg, int))


def group(scalars: list[Scalar], plan: Plan) -> list[Group]:
    """Groups in an order that respects every dependence. Equal depth means no path between two."""
    alike: dict[tuple[int, Hashable], list[Scalar]] = defaultdict(list)
    for scalar in scalars:
        before = [x.depth for x in (*scalar.args, *scalar.after) if type(x) is Scalar]
        scalar.depth = 1 + max(before, default=0)
        alike[scalar.depth, scalar.look].append(scalar)
    chunks = [
        members[first : first + LANES]
        for members in alike.values()
        for first in range(0, len(members), LANES)
    ]
    chunks.sort(key=lambda lanes: (lanes[0].depth, lanes[0].position))
    regions = [set(options) for options in plan["regions"]]  # equal slices of the program
    return [
        Group(lanes, regions[lanes[0].position * len(regions) // len(scalars)]) for lanes in chunks
    ]
