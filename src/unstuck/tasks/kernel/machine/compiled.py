"""The simulator's two hot loops. Each returns a fault code and the bundle at which it arose."""

import numpy as np
from numba import njit
from numpy.typing import NDArray

from .isa import (
    ARITHMETIC,
    END,
    FAR,
    IDLE,
    MAX_BUNDLES,
    MAX_SLOTS,
    OPERATIONS,
    SCRATCH_SIZE,
    SLOT_LIMITS,
    VLEN,
)

Words = NDArray[np.int64]
Rows = NDArray[np.uint32]

FAULTS = (
    "",
    "the encoding is malformed",
    "too many slots for one engine",
    f"a scratch address is outside 0 to {SCRATCH_SIZE - 1}",
    "a jump target is negative",
    f"the program has more than {MAX_SLOTS:,} slots or {MAX_BUNDLES:,} bundles",
    "division by zero",
    "a memory address is out of range",
    f"the program did not stop within {MAX_BUNDLES:,} bundles",
)
FINE, MALFORMED, CROWDED, BAD_SCRATCH, BAD_JUMP, TOO_LONG, BY_ZERO, BAD_MEMORY, ENDLESS = range(9)

MASK = 2**32 - 1
WORD, VECTOR, IMMEDIATE, OFFSET, TARGET, RELATIVE = range(6)
ARITY = np.array([len(operands) for _, _, operands in OPERATIONS] + [0])
KINDS = np.array([["sviktr ".index(kind) for kind in row[2].ljust(4)] for row in OPERATIONS])
ENGINE = np.array([list(SLOT_LIMITS).index(engine) for engine, _, _ in OPERATIONS])
LIMITS = np.array(list(SLOT_LIMITS.values()))
MOST_WRITES = VLEN * sum(SLOT_LIMITS.values())

ADD, SUB, MUL, DIV, CDIV, XOR, AND, OR, SHL, SHR, MOD, LESS, EQUAL = range(len(ARITHMETIC))
FIRST_VALU = len(ARITHMETIC)
(
    VBROADCAST, MULTIPLY_ADD, LOAD, VLOAD, CONST, LOAD_OFFSET, STORE, VSTORE, SELECT, VSELECT,
    ADD_IMM, JUMP, COND_JUMP, COND_JUMP_REL, JUMP_INDIRECT, HALT, PAUSE, COREID, TRACE_WRITE,
) = range(2 * len(ARITHMETIC), IDLE)  # fmt: skip


@njit(cache=True, nogil=True)
def decode(words: Words, rows: Rows, starts: Rows) -> tuple[int, int, int]:
    """Check an untrusted stream and lay it out as one row a slot, with all addresses absolute.

    Bundle b is `rows[starts[b]:starts[b + 1]]`. Also returns the number of rows.
    """
    at = bundle = count = 0
    used = 0  # a byte for each engine's slots in this bundle
    starts[0] = 0
    while at < len(words):
        opcode = words[at]
        at += 1
        if opcode == END:
            if bundle + 1 == len(starts):
                return TOO_LONG, bundle, count
            bundle += 1
            starts[bundle] = count
            used = 0
            continue
        if opcode < 0 or opcode > IDLE or at + ARITY[opcode] >= len(words):
            return MALFORMED, bundle, count
        if count == len(rows):
            return TOO_LONG, bundle, count
        if opcode != IDLE:
            used += 1 << 8 * ENGINE[opcode]
            if used >> 8 * ENGINE[opcode] & 255 > LIMITS[ENGINE[opcode]]:
                return CROWDED, bundle, count
        offset = max(-FAR, min(words[at + 2], FAR)) if opcode == LOAD_OFFSET else 0
        for operand in range(ARITY[opcode]):
            kind, value = KINDS[opcode, operand], words[at + operand]
            if kind <= VECTOR:
                value = max(-4 * FAR, min(value, 4 * FAR)) + offset
                if value < 0 or value > SCRATCH_SIZE - (VLEN if kind == VECTOR else 1):
                    return BAD_SCRATCH, bundle, count
            elif kind >= TARGET:
                value = min(value, MAX_BUNDLES) + (bundle + 1 if kind == RELATIVE else 0)
                if value < 0:
                    return BAD_JUMP, bundle, count
            rows[count, 1 + operand] = value & MASK
        rows[count, 0] = opcode
        at += ARITY[opcode]
        count += 1
    return FINE, bundle, count


@njit(cache=True, nogil=True)
def _arithmetic(op: int, x: int, y: int) -> int:
    """The result, still to be wrapped. It is negative only after a division by zero."""
    if op == ADD:
        return x + y
    if op == XOR:
        return x ^ y
    if op == SHL:
        return (x << y) & MASK if y < 32 else 0
    if op == SHR:
        return x >> y if y < 32 else 0
    if op == SUB:
        return (x - y) & MASK
    if op == MUL:
        return (x * y) & MASK
    if op == AND:
        return x & y
    if op == OR:
        return x | y
    if op == LESS:
        return int(x < y)
    if op == EQUAL:
        return int(x == y)
    if y == 0:
        return -1
    if op == MOD:
        return x % y
    return x // y if op == DIV else (x + y - 1) // y


@njit(cache=True, nogil=True)
def execute(rows: Rows, starts: Rows, state: Words) -> tuple[int, int, int]:
    """Run decoded rows on `state`, which is scratch and then memory. Also returns the cycles."""
    places = np.empty(MOST_WRITES, np.int64)
    values = np.empty(MOST_WRITES, np.int64)
    bundles = len(starts) - 1
    cycles = executed = following = 0
    while following < bundles:
        bundle = following
        following += 1
        executed += 1
        if executed > MAX_BUNDLES:
            return ENDLESS, bundle, cycles
        writes = 0
        for row in range(starts[bundle], starts[bundle + 1]):
            op, a, b, c, d = rows[row, 0], rows[row, 1], rows[row, 2], rows[row, 3], rows[row, 4]
            place, lanes = np.int64(a), 1
            if op < FIRST_VALU:
                values[writes] = _arithmetic(op, state[b], state[c])
                if values[writes] < 0:
                    return BY_ZERO, bundle, cycles
            elif op < VBROADCAST:
                lanes = VLEN
                for i in range(VLEN):
                    values[writes + i] = _arithmetic(op - FIRST_VALU, state[b + i], state[c + i])
                    if values[writes + i] < 0:
                        return BY_ZERO, bundle, cycles
            elif op == CONST:
                values[writes] = b
            elif LOAD <= op <= VSTORE:
                lanes = VLEN if op in (VLOAD, VSTORE) else 1
                address = SCRATCH_SIZE + state[a if op >= STORE else b]
                if address + lanes > len(state):
                    return BAD_MEMORY, bundle, cycles
                source = address
                if op >= STORE:
                    place, source = address, np.int64(b)
                for i in range(lanes):
                    values[writes + i] = state[source + i]
            elif op in (SELECT, VSELECT):
                lanes = VLEN if op == VSELECT else 1
                for i in range(lanes):
                    values[writes + i] = state[c + i] if state[b + i] else state[d + i]
            elif op == MULTIPLY_ADD:
                lanes = VLEN
                for i in range(VLEN):
                    values[writes + i] = state[b + i] * state[c + i] + state[d + i]
            elif op == VBROADCAST:
                lanes = VLEN
                for i in range(VLEN):
                    values[writes + i] = state[b]
            elif op == ADD_IMM:
                values[writes] = state[b] + c
            elif op == COREID:
                values[writes] = 0
            else:
                lanes = 0
                if op == JUMP:
                    following = a
                elif op in (COND_JUMP, COND_JUMP_REL) and state[a]:
                    following = b
                elif op == JUMP_INDIRECT:
                    following = state[a]
                elif op == HALT:
                    following = bundles
            for i in range(lanes):
                places[writes + i] = place + i
            writes += lanes
        for i in range(writes):
            state[places[i]] = values[i] & MASK
        cycles += starts[bundle + 1] > starts[bundle]
    return FINE, following, cycles
