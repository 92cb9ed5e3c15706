"""Check a program once, then run it on any number of memories."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .compiled import ENGINE, FAULTS, MASK, Rows, decode, execute
from .isa import END, IDLE, MAX_BUNDLES, MAX_SLOTS, SCRATCH_SIZE, SLOT_LIMITS, KernelFault, encode


@dataclass(frozen=True)
class Outcome:
    cycles: int
    memory: list[int]


@dataclass(frozen=True)
class Program:
    """A program that has passed every check that does not need it to run."""

    rows: Rows
    starts: Rows

    def run(self, memory: ArrayLike) -> Outcome:
        state = np.concatenate([np.zeros(SCRATCH_SIZE, np.int64), np.asarray(memory, np.int64)])
        state &= MASK
        cycles = _checked(*execute(self.rows, self.starts, state))
        return Outcome(cycles, state[SCRATCH_SIZE:].tolist())

    def slots_by_engine(self) -> dict[str, int]:
        opcodes = self.rows[:, 0]
        counts = np.bincount(ENGINE[opcodes[opcodes != IDLE]], minlength=len(SLOT_LIMITS))
        return dict(zip(SLOT_LIMITS, counts.tolist(), strict=True))


def load(encoded: ArrayLike) -> Program:
    """Validate a stream from `encode`. Nothing about it is trusted."""
    words = np.require(encoded, np.int64, ("C", "W"))
    if len(words) and words[-1] != END:
        raise KernelFault("the encoding is malformed")
    rows = np.empty((min(len(words), MAX_SLOTS), 5), np.uint32)
    starts = np.empty(min(len(words), MAX_BUNDLES) + 1, np.uint32)
    fault, bundles, slots = decode(words, rows, starts)
    return Program(rows[: _checked(fault, bundles, slots)], starts[: bundles + 1])


def simulate(program: Sequence[Any], memory: ArrayLike) -> Outcome:
    """Run a list of bundles on a copy of `memory`. Raises `KernelFault`."""
    return load(encode(program)).run(memory)


def _checked(fault: int, bundle: int, result: int) -> int:
    if fault:
        raise KernelFault(f"bundle {bundle}: {FAULTS[fault]}")
    return result
