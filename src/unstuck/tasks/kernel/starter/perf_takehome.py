"""Your solution. The grader calls `KernelBuilder().build_kernel(...)` and runs `.instrs`."""

from problem import HASH_STAGES, SCRATCH_SIZE, Instruction


class KernelBuilder:
    def __init__(self) -> None:
        self.instrs: list[Instruction] = []
        self.used = 0
        self.constants: dict[int, int] = {}

    def emit(self, engine: str, *slot: str | int) -> None:
        """Add a bundle that holds a single slot."""
        self.instrs.append({engine: [slot]})

    def allocate(self, words: int = 1) -> int:
        self.used += words
        assert self.used <= SCRATCH_SIZE, "out of scratch"
        return self.used - words

    def constant(self, value: int) -> int:
        """The scratch address of a constant, which is loaded when first asked for."""
        if value not in self.constants:
            self.constants[value] = self.allocate()
            self.emit("load", "const", self.constants[value], value)
        return self.constants[value]

    def build_kernel(self, forest_height: int, n_nodes: int, batch_size: int, rounds: int) -> None:
        emit, constant = self.emit, self.constant
        address, node, value, left, right = (self.allocate() for _ in range(5))
        header = [self.allocate() for _ in range(7)]
        for index, word in enumerate(header):
            emit("load", "const", address, index)
            emit("load", "load", word, address)
        _, node_count, _, _, tree_at, nodes_at, values_at = header
        emit("flow", "pause")

        for _ in range(rounds):
            for walker in range(batch_size):
                emit("alu", "+", address, nodes_at, constant(walker))
                emit("load", "load", node, address)
                emit("alu", "+", address, values_at, constant(walker))
                emit("load", "load", value, address)
                emit("alu", "+", address, tree_at, node)
                emit("load", "load", left, address)

                emit("alu", "^", value, value, left)
                for first, operand, join, shift, distance in HASH_STAGES:
                    emit("alu", first, left, value, constant(operand))
                    emit("alu", shift, right, value, constant(distance))
                    emit("alu", join, value, left, right)

                emit("alu", "%", left, value, constant(2))
                emit("alu", "==", left, left, constant(0))
                emit("flow", "select", right, left, constant(1), constant(2))
                emit("alu", "*", node, node, constant(2))
                emit("alu", "+", node, node, right)
                emit("alu", "<", left, node, node_count)
                emit("flow", "select", node, left, node, constant(0))

                emit("alu", "+", address, nodes_at, constant(walker))
                emit("store", "store", address, node)
                emit("alu", "+", address, values_at, constant(walker))
                emit("store", "store", address, value)
        emit("flow", "pause")
