"""Random inputs and their right answers, as the grader computes them."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Words = NDArray[np.uint32]
HEADER_WORDS = 7


@dataclass(frozen=True)
class Case:
    memory: Words
    expected: dict[str, tuple[int, Words]]  # an array's name: its address and its final words


def mix(a: Words) -> Words:
    """The workload's hash. The arrays wrap at 32 bits by themselves."""
    a = (a + np.uint32(0x7ED55D16)) + (a << np.uint32(12))
    a = (a ^ np.uint32(0xC761C23C)) ^ (a >> np.uint32(19))
    a = (a + np.uint32(0x165667B1)) + (a << np.uint32(5))
    a = (a + np.uint32(0xD3A2646C)) ^ (a << np.uint32(9))
    a = (a + np.uint32(0xFD7046C5)) + (a << np.uint32(3))
    return (a ^ np.uint32(0xB55A4F09)) ^ (a >> np.uint32(16))


def make_case(tree: Words, values: Words, rounds: int) -> Case:
    nodes = np.zeros_like(values)
    nodes_at = HEADER_WORDS + len(tree)
    values_at = nodes_at + len(values)
    height = len(tree).bit_length() - 1
    header = [rounds, len(tree), len(values), height, HEADER_WORDS, nodes_at, values_at]
    memory = np.concatenate([np.array(header, np.uint32), tree, nodes, values])
    for _ in range(rounds):
        values = mix(values ^ tree[nodes])
        nodes = 2 * nodes + 1 + values % 2
        nodes[nodes >= len(tree)] = 0
    return Case(memory, {"values": (values_at, values), "nodes": (nodes_at, nodes)})


def draw_case(rng: np.random.Generator, nodes: int, walkers: int, rounds: int) -> Case:
    tree = rng.integers(2**30, size=nodes, dtype=np.uint32)
    return make_case(tree, rng.integers(2**30, size=walkers, dtype=np.uint32), rounds)
