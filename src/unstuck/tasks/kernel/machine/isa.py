"""The instruction set, and a program's encoding as a flat stream of 64-bit words.

The stream holds each slot as its opcode and operands, and `END` after each bundle. This module
needs only the standard library: the grader's child process loads it on every submission.
"""

import operator
from array import array
from typing import Any

VLEN = 8
SCRATCH_SIZE = 1536
SLOT_LIMITS = {"alu": 12, "valu": 6, "load": 2, "store": 2, "flow": 1}
MAX_SLOTS = 2_000_000
MAX_BUNDLES = 10_000_000
MAX_WORDS = 5 * MAX_SLOTS + MAX_BUNDLES
FAR = 2**40  # beyond every address and jump target, and safe to add to itself

ARITHMETIC = ("+", "-", "*", "//", "cdiv", "^", "&", "|", "<<", ">>", "%", "<", "==")
# An operation's place in this table is its opcode. Operands: s a scratch word, v a scratch vector,
# i an immediate, k an offset added to the scratch operands, t a jump target, r a relative one.
OPERATIONS = (
    *(("alu", name, "sss") for name in ARITHMETIC),
    *(("valu", name, "vvv") for name in ARITHMETIC),
    ("valu", "vbroadcast", "vs"),
    ("valu", "multiply_add", "vvvv"),
    ("load", "load", "ss"),
    ("load", "vload", "vs"),
    ("load", "const", "si"),
    ("load", "load_offset", "ssk"),
    ("store", "store", "ss"),
    ("store", "vstore", "sv"),
    ("flow", "select", "ssss"),
    ("flow", "vselect", "vvvv"),
    ("flow", "add_imm", "ssi"),
    ("flow", "jump", "t"),
    ("flow", "cond_jump", "st"),
    ("flow", "cond_jump_rel", "sr"),
    ("flow", "jump_indirect", "s"),
    ("flow", "halt", ""),
    ("flow", "pause", ""),
    ("flow", "coreid", "s"),
    ("flow", "trace_write", "s"),
)
IDLE = len(OPERATIONS)  # an engine with an empty list, which still costs the cycle
END = IDLE + 1

_SHAPES = {
    engine: {
        name: (opcode, 1 + len(operands))
        for opcode, (its_engine, name, operands) in enumerate(OPERATIONS)
        if its_engine == engine
    }
    for engine in SLOT_LIMITS
}
_SEQUENCES = (tuple, list)


class KernelFault(Exception):
    """A program that is malformed, or does something that the machine cannot."""


def encode(program: Any) -> "array[int]":
    """Flatten a list of bundles. Only its shape is checked here: `simulator.load` does the rest."""
    if not isinstance(program, _SEQUENCES):
        raise KernelFault(f"a program is a list of bundles, not a {type(program).__name__}")
    if len(program) > MAX_BUNDLES:
        raise KernelFault(f"the program has more than {MAX_BUNDLES:,} bundles")
    words: list[Any] = []
    for index, bundle in enumerate(program):
        try:
            for engine, slots in bundle.items():
                if engine == "debug":
                    continue
                shapes = _SHAPES[engine]
                if not isinstance(slots, _SEQUENCES):
                    raise TypeError
                if not slots:
                    words.append(IDLE)
                for slot in slots:
                    opcode, size = shapes[slot[0]]
                    if len(slot) != size or not isinstance(slot, _SEQUENCES):
                        raise TypeError
                    words += slot
                    words[-size] = opcode
        except (AttributeError, LookupError, TypeError):
            raise KernelFault(f"bundle {index}: {_malformation(bundle)}") from None
        words.append(END)
        if len(words) > MAX_WORDS:
            raise KernelFault(f"the program has more than {MAX_SLOTS:,} slots")
    try:
        return array("q", words)
    except (TypeError, OverflowError):
        return array("q", _narrowed(words))


def _malformation(bundle: Any) -> str:
    """Say what is wrong with a bundle. It is slow, so it runs only once something is."""
    if not isinstance(bundle, dict):
        return f"a bundle is a dict, not a {type(bundle).__name__}"
    for engine, slots in bundle.items():
        if engine == "debug":
            continue
        if engine not in _SHAPES:
            return f"unknown engine {engine!r:.80}"
        if not isinstance(slots, _SEQUENCES):
            return f"{engine} needs a list of slots"
        for slot in slots:
            if not isinstance(slot, _SEQUENCES) or not slot:
                return f"a slot is a tuple with its operation first, not {slot!r:.80}"
            if not isinstance(slot[0], str) or slot[0] not in _SHAPES[engine]:
                return f"unknown {engine} operation {slot[0]!r:.80}"
            if len(slot) != (size := _SHAPES[engine][slot[0]][1]):
                return f"{slot[0]} takes {size - 1} operands, not {len(slot) - 1}"
    return "it is not plain data"


def _narrowed(words: list[Any]) -> list[int]:
    """The same stream with operands brought within 64 bits, their meaning unchanged."""
    narrowed: list[int] = []
    stream = iter(words)
    for opcode in stream:
        narrowed.append(opcode)
        for kind in OPERATIONS[opcode][2] if opcode < IDLE else "":
            operand: Any = next(stream, None)
            try:
                value = operator.index(operand)
            except TypeError:
                name = OPERATIONS[opcode][1]
                raise KernelFault(f"{name}: operand {operand!r:.80} is not an integer") from None
            narrowed.append(value % 2**32 if kind == "i" else max(-FAR, min(value, FAR)))
    return narrowed
