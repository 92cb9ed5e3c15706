"""The kernel machine in plain Python, sharing no code with the simulator that it checks."""

import operator

WORD = 2**32
LIMITS = {"alu": 12, "valu": 6, "load": 2, "store": 2, "flow": 1}
ARITHMETIC = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "//": operator.floordiv,
    "cdiv": lambda a, b: -(-a // b),
    "^": operator.xor,
    "&": operator.and_,
    "|": operator.or_,
    "<<": lambda a, b: a << min(b, 32),
    ">>": operator.rshift,
    "%": operator.mod,
    "<": operator.lt,
    "==": operator.eq,
}


class Fault(Exception):
    pass


def interpret(program, memory, most_bundles=10_000_000):
    """Returns the cycles and the final memory. Each bundle is checked as it is reached."""
    machine = Machine(memory)
    cycles = 0
    for _ in range(most_bundles + 1):
        if machine.next >= len(program):
            return cycles, machine.memory
        bundle = program[machine.next]
        machine.next += 1
        machine.execute(bundle)
        cycles += any(engine != "debug" for engine in bundle)
    raise Fault("it does not stop")


class Machine:
    def __init__(self, memory):
        self.memory, self.scratch, self.next = list(memory), [0] * 1536, 0

    def execute(self, bundle):
        writes = []
        for engine, slots in bundle.items():
            if engine == "debug":
                continue
            if len(slots) > LIMITS.get(engine, -1):
                raise Fault(f"too many slots for {engine}")
            for op, *operands in slots:
                if not all(isinstance(operand, int) for operand in operands):
                    raise Fault("an operand is not an integer")
                try:
                    writes += getattr(self, engine)(op, operands)
                except ZeroDivisionError:
                    raise Fault("division by zero") from None
        for space, address, value in writes:
            space[inside(space, address)] = value % WORD

    def read(self, address):
        return self.scratch[inside(self.scratch, address)]

    def alu(self, op, operands):
        match operands:
            case [dest, a, b] if op in ARITHMETIC:
                return [(self.scratch, dest, ARITHMETIC[op](self.read(a), self.read(b)))]
        raise Fault(op)

    def valu(self, op, operands):
        read = self.read
        match op, operands:
            case "vbroadcast", [dest, source]:
                return [(self.scratch, dest + i, read(source)) for i in range(8)]
            case "multiply_add", [dest, a, b, c]:
                return [
                    (self.scratch, dest + i, read(a + i) * read(b + i) + read(c + i))
                    for i in range(8)
                ]
        return [write for i in range(8) for write in self.alu(op, [x + i for x in operands])]

    def load(self, op, operands):
        def fetch(dest, address):
            return self.scratch, dest, self.memory[inside(self.memory, address)]

        match op, operands:
            case "load", [dest, address]:
                return [fetch(dest, self.read(address))]
            case "load_offset", [dest, address, k]:
                return [fetch(dest + k, self.read(address + k))]
            case "vload", [dest, address]:
                return [fetch(dest + i, self.read(address) + i) for i in range(8)]
            case "const", [dest, value]:
                return [(self.scratch, dest, value)]
        raise Fault(op)

    def store(self, op, operands):
        match op, operands:
            case "store" | "vstore", [address, source]:
                lanes = range(8 if op == "vstore" else 1)
                return [(self.memory, self.read(address) + i, self.read(source + i)) for i in lanes]
        raise Fault(op)

    def flow(self, op, operands):
        read = self.read
        match op, operands:
            case "select" | "vselect", [dest, condition, a, b]:
                return [
                    (self.scratch, dest + i, (read(b + i), read(a + i))[read(condition + i) != 0])
                    for i in range(8 if op == "vselect" else 1)
                ]
            case "add_imm", [dest, a, value]:
                return [(self.scratch, dest, read(a) + value)]
            case "coreid", [dest]:
                return [(self.scratch, dest, 0)]
            case "jump", [target]:
                self.jump(target)
            case "cond_jump", [condition, target]:
                self.jump(target, read(condition))
            case "cond_jump_rel", [condition, offset]:
                self.jump(self.next + offset, read(condition))
            case "jump_indirect", [address]:
                self.jump(read(address))
            case "halt", []:
                self.jump(float("inf"))
            case "trace_write", [source]:
                read(source)
            case "pause", []:
                pass
            case _:
                raise Fault(op)
        return []

    def jump(self, target, taken=True):
        if target < 0:
            raise Fault("a negative target")
        if taken:
            self.next = target


def inside(space, address):
    if not 0 <= address < len(space):
        raise Fault("out of range")
    return address
