"""The machine and the workload, for your own scripts. The grader has its own copy of both."""

import operator
import random
from collections.abc import Iterator
from typing import Any, Literal

Engine = Literal["alu", "valu", "load", "store", "flow", "debug"]
Instruction = dict[str, list[tuple[Any, ...]]]

SLOT_LIMITS = {"alu": 12, "valu": 6, "load": 2, "store": 2, "flow": 1, "debug": 64}
VLEN = 8
N_CORES = 1
SCRATCH_SIZE = 1536

# (first, operand, join, shift, distance) replaces a with (a first operand) join (a shift distance).
HASH_STAGES = [
    ("+", 0x7ED55D16, "+", "<<", 12),
    ("^", 0xC761C23C, "^", ">>", 19),
    ("+", 0x165667B1, "+", "<<", 5),
    ("+", 0xD3A2646C, "^", "<<", 9),
    ("+", 0xFD7046C5, "+", "<<", 3),
    ("^", 0xB55A4F09, "^", ">>", 16),
]
_APPLY = {"+": operator.add, "^": operator.xor, "<<": operator.lshift, ">>": operator.rshift}


def cdiv(a: int, b: int) -> int:
    return -(-a // b)


def myhash(a: int) -> int:
    for first, operand, join, shift, distance in HASH_STAGES:
        a = _APPLY[join](_APPLY[first](a, operand), _APPLY[shift](a, distance)) % 2**32
    return a


class DebugInfo:
    def __init__(self, scratch_map: dict[int, Any] | None = None) -> None:
        self.scratch_map = scratch_map or {}


class Machine:
    """Runs a program to its end. The first run in a process takes a few seconds to compile.

    To try one program on many inputs, call `run` again after setting `mem`. Pauses, debug slots and
    tracing options are accepted and ignored.
    """

    def __init__(self, mem_dump: list[int], program: list[Instruction], *_: Any, **__: Any) -> None:
        from unstuck.tasks.kernel.machine import isa, simulator

        self.mem = list(mem_dump)
        self.program = program
        self.loaded = simulator.load(isa.encode(program))
        self.cycle = 0
        self._result: list[int] | None = None

    def run(self) -> None:
        if self.mem is not self._result:  # scripts that expect to stop at a pause call this twice
            outcome = self.loaded.run(self.mem)
            self.cycle = outcome.cycles
            self.mem = self._result = outcome.memory


class Tree:
    def __init__(self, height: int, values: list[int]) -> None:
        self.height, self.values = height, values

    @staticmethod
    def generate(height: int) -> "Tree":
        return Tree(height, [random.getrandbits(30) for _ in range((2 << height) - 1)])


class Input:
    def __init__(self, indices: list[int], values: list[int], rounds: int) -> None:
        self.indices, self.values, self.rounds = indices, values, rounds

    @staticmethod
    def generate(forest: Tree, batch_size: int, rounds: int) -> "Input":
        return Input([0] * batch_size, [random.getrandbits(30) for _ in range(batch_size)], rounds)


def build_mem_image(tree: Tree, walkers: Input) -> list[int]:
    n_nodes, count = len(tree.values), len(walkers.values)
    header = [walkers.rounds, n_nodes, count, tree.height, 7, 7 + n_nodes, 7 + n_nodes + count]
    return header + tree.values + walkers.indices + walkers.values


def reference_kernel(tree: Tree, walkers: Input) -> None:
    """Do the work in Python, changing `walkers`."""
    for walker, (node, value) in enumerate(zip(walkers.indices, walkers.values, strict=True)):
        for _ in range(walkers.rounds):
            value = myhash(value ^ tree.values[node])
            node = 2 * node + 1 + value % 2
            node = node if node < len(tree.values) else 0
        walkers.indices[walker], walkers.values[walker] = node, value


def reference_kernel2(mem: list[int], trace: Any = None) -> Iterator[list[int]]:
    """Do the work on a memory image, yielding it before and after."""
    rounds, n_nodes, count, height, tree_at, nodes_at, values_at = mem[:7]
    yield mem
    nodes, values = slice(nodes_at, nodes_at + count), slice(values_at, values_at + count)
    walkers = Input(mem[nodes], mem[values], rounds)
    reference_kernel(Tree(height, mem[tree_at : tree_at + n_nodes]), walkers)
    mem[nodes], mem[values] = walkers.indices, walkers.values
    yield mem
